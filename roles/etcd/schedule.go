package etcd

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/timer"
)

// backupTimer runs the scheduled backups.
const backupTimer = steps.Unit(backupName + ".timer")

const (
	backupName    = "spray-etcd-backup"
	backupProgram = steps.StateDir + "/etcd-backup.sh"
)

var backups = timer.Timer{Name: backupName, Script: backupProgram}

//go:embed backup.sh
var backupText string

const backupServiceText = `[Unit]
Description=Back up etcd

[Service]
Type=oneshot
ExecStart=/bin/sh ` + backupProgram + `
TimeoutStartSec=1h
Nice=10
IOSchedulingClass=best-effort
IOSchedulingPriority=7
`

const backupTimerText = `[Unit]
Description=Back up etcd on a schedule

[Timer]
OnCalendar=%s
AccuracySec=1s

[Install]
WantedBy=timers.target
`

// scheduleBackups returns the step that runs the timer which the inventory asks of h, or that removes one. Its backups stay.
func scheduleBackups(h *spec.Host) engine.Step {
	calendar := Of(h).Schedule
	if calendar == "" {
		return backups.RemoveOwn("")
	}
	return backups.Install(timer.Files{
		Script: []byte(backupScript(h, Of(h).Scheduled)), Service: []byte(backupServiceText), Timer: fmt.Appendf(nil, backupTimerText, calendar), Calendar: calendar,
	})
}

// EncryptionFile returns the path of the API server's encryption configuration.
func EncryptionFile(p layout.Paths) string { return path.Join(p.Certs, backup.EncryptionName) }

func backupScript(h *spec.Host, kept int) string {
	ca, admin := layout.EtcdCA(h.Paths), spec.EtcdAdminPair(h.Machine)
	secrets := []string{"etcd-ca.crt", ca.Cert, "etcd-ca.key", ca.Key}
	if h.ControlPlane {
		for _, pair := range []layout.PairFiles{layout.KubePair(h.Paths, "ca"), layout.KubePair(h.Paths, "front-proxy-ca"), layout.ServiceAccountPair(h.Paths)} {
			secrets = append(secrets, path.Base(pair.Cert), pair.Cert, path.Base(pair.Key), pair.Key)
		}
	}
	return engine.Sh(`# Written by spray, from the inventory.
bin=%s dir=%s host=%s kept=%s
mark=%s format=%s snapshot=%s sums=%s encryption=%s
ctl() { ETCDCTL_API=3 "$bin/etcdctl" --endpoints %s --cacert %s --cert %s --key %s "$@"; }
`, h.Paths.Bin, Of(h).BackupDir, h.NodeName, strconv.Itoa(kept), backup.MarkName, backup.Format, backup.SnapshotName, backup.SumsName, EncryptionFile(h.Paths),
		"https://"+layout.Loopback(layout.EtcdClientPort), ca.Cert, admin.Cert, admin.Key).Script +
		"set -- " + engine.QuoteAll(secrets) + "\n" + roomCommand(h).Script + backupText
}

// backupState is how a host's scheduled backups stand, by its own clock.
type backupState struct {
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

// observeBackups returns the state of a host's scheduled backups, or nil if it has no schedule.
func observeBackups(ctx context.Context, host engine.Observer) (*backupState, error) {
	out, err := host.Query(ctx, engine.Sh(backupStateScript, backupProgram, backups.File(".timer"), string(backupTimer)))
	fields := strings.SplitN(strings.TrimSuffix(out, "\n"), " ", 4)
	if err != nil || len(fields) < 4 {
		return nil, err
	}
	at := func(field string) time.Time {
		seconds, _ := strconv.ParseInt(field, 10, 64)
		return time.Unix(seconds, 0)
	}
	now, state := at(fields[0]), &backupState{Newest: fields[3]}
	if state.Newest != "" {
		state.Age = now.Sub(at(fields[2]))
	}
	if fields[1] != "0" {
		state.Late = max(0, now.Sub(at(fields[1])))
	}
	return state, nil
}
