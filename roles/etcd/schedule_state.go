package etcd

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// BackupState is how a host's scheduled backups stand, by its own clock.
type BackupState struct {
	// Newest is the latest backup's file, or empty, and Age its age.
	Newest string
	Age    time.Duration
	// Late is how long ago the next one was due. It is zero until then.
	Late time.Duration
}

// backupStateScript prints the time, the time at which the backup after the newest was due, and that one's time and
// name. Without a backup, the timer's file stands for it. Before systemd 244 only a timer that has fired tells of a due time.
const backupStateScript = `program=%s file=%s timer=%s
[ -e "$program" ] && [ -e "$file" ] || exit 0
eval "$(grep -m 1 '^bin=' "$program")"
newest=$(ls -t "$dir/spray-etcd-$host"-????????T??????Z.tar.gz 2>/dev/null | head -n 1)
made=$(stat -c %Y "${newest:-$file}") since=$(stat -c %Y "$file")
[ "$since" -gt "$made" ] || since=$made
due=$(systemd-analyze calendar --base-time="@$since" "$(sed -n 's/^OnCalendar=//p' "$file")" 2>/dev/null | sed -n 's/^ *\(Next elapse\|(in UTC)\): //p' | tail -n 1)
[ -n "$due" ] || due=$(TZ=UTC systemctl show --property=LastTriggerUSec "$timer" | sed 's/.*=//')
[ -n "$due" ] && due=$(date -d "$due" +%%s 2>/dev/null) && [ "$due" -gt "$since" ] || due=0
echo "$(date +%%s) $due $made $newest"`

// ObserveBackups returns nil for a host that has no schedule.
func ObserveBackups(ctx context.Context, host engine.Observer) (*BackupState, error) {
	out, err := host.Query(ctx, engine.Sh(backupStateScript, backupProgram, backups.File(".timer"), string(BackupTimer)))
	fields := strings.SplitN(strings.TrimSuffix(out, "\n"), " ", 4)
	if err != nil || len(fields) < 4 {
		return nil, err
	}
	at := func(field string) time.Time {
		seconds, _ := strconv.ParseInt(field, 10, 64)
		return time.Unix(seconds, 0)
	}
	now, state := at(fields[0]), &BackupState{Newest: fields[3]}
	if state.Newest != "" {
		state.Age = now.Sub(at(fields[2]))
	}
	if fields[1] != "0" {
		state.Late = max(0, now.Sub(at(fields[1])))
	}
	return state, nil
}
