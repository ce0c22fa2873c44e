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
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/timer"
)

// backupTimer runs the scheduled backups.
const backupTimer = steps.Unit(backupName + ".timer")

const (
	backupName    = "spray-etcd-backup"
	backupProgram = steps.StateDir + "/etcd-backup.sh"
	// keysDir holds what a backup needs of the control planes, on a member that is none.
	keysDir = steps.StateDir + "/backup-keys"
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
Persistent=true

[Install]
WantedBy=timers.target
`

// readSchedule returns the calendar of a member's backups, or "" for none, and whether it has them only by default.
func readSchedule(r *spec.Reader) (calendar string, unasked bool) {
	calendar, set := backupSchedule.Lookup(r)
	on, isSwitch := vars.ParseBool(calendar)
	switch {
	case !set: // an empty value says none too
		unasked = r.Seen.Defaults.Timers() && r.Scopes[0].Named(backupSchedule.Name).Origin == ""
		return vars.If(unasked, calendar, ""), unasked
	case calendar == "never" || isSwitch:
		return vars.If(on, backupSchedule.Preset, ""), false
	}
	return calendar, false
}

// scheduleBackups returns the step that runs the timer which the inventory asks of h, or that removes one. Its backups stay.
func scheduleBackups(g *graph.Builder, h *spec.Host) engine.Step {
	calendar := Of(h).Schedule
	if calendar == "" {
		return steps.Group{backups.RemoveOwn(""), steps.Purge{Paths: []string{keysDir, uploadDir}}}
	}
	return steps.Group{offsitePackages(h), copyKeys(g, h), uploadFiles(h), backups.Install(timer.Files{
		Script: []byte(backupScript(h, "")), Service: []byte(backupServiceText), Timer: fmt.Appendf(nil, backupTimerText, calendar), Calendar: calendar,
	})}
}

// BackUpNow returns the steps that write a backup with that label on h, unless it is there. No count removes it.
func BackUpNow(g *graph.Builder, h *spec.Host, label string) []engine.Step {
	file := path.Join(Of(h).BackupDir, "spray-etcd-"+h.NodeName+"-"+label+".tar.gz"+vars.If(len(Of(h).Offsite.Recipients) > 0, backup.EncryptedSuffix, ""))
	save := steps.Command{Summary: "back up the cluster as " + file, Unless: engine.Sh("[ -e %s ]", file), Run: engine.Command{Script: backupScript(h, file)}}
	return graph.Do(offsitePackages(h), copyKeys(g, h), save, scheduleBackups(g, h))
}

// kubernetesKeys returns the files of Kubernetes' own keys that h's backups hold, in the order of Keys.Parts without etcd's.
func kubernetesKeys(h *spec.Host) (pairs []layout.PairFiles, encryption string) {
	p := h.Paths
	if !h.ControlPlane {
		p.Certs = keysDir
	}
	return []layout.PairFiles{layout.KubePair(p, "ca"), layout.KubePair(p, "front-proxy-ca"), layout.ServiceAccountPair(p)}, path.Join(p.Certs, backup.EncryptionName)
}

// copyKeys returns the step that gives a member that is no control plane the keys without which its backups could not be restored alone.
func copyKeys(g *graph.Builder, h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if h.ControlPlane {
			return nil, nil
		}
		var files steps.Files
		pairs, encryption := kubernetesKeys(h)
		for i, pair := range []pki.Pair{g.Survey.Keys.Cluster, g.Survey.Keys.FrontProxy, g.Survey.Keys.ServiceAccount} {
			files = append(files, certfile.PairFiles(pairs[i], pair)...)
		}
		for _, role := range spec.RolesWith[graph.Encrypter](g.Source) {
			if keys := role.EncryptionKeys(ctx, g); keys != nil {
				files = append(files, steps.File{Path: encryption, Content: keys, Secret: true})
			}
		}
		return files.Plan(ctx, host)
	})
}

// deleteUnaskedBackups deletes the backups that a host has taken only by default. They hold the keys of a cluster that goes on without it.
var deleteUnaskedBackups = steps.Command{
	Summary: "delete the daily backups, which hold the cluster's keys",
	Unless:  engine.Sh(findUnasked+`[ ! -e "$1" ]`, backupProgram),
	Run:     engine.Sh(findUnasked+`rm -f "$@"`, backupProgram),
}

const findUnasked = `unasked=; eval "$(grep -sm 1 '^bin=' %s)"; [ -n "$unasked" ] || exit 0
set -- "$dir/spray-etcd-$host"-????????T??????Z.tar.gz*
`

// backupScript returns the script that writes a backup to the file, or without one the next of the schedule.
func backupScript(h *spec.Host, file string) string {
	ca, admin := layout.EtcdCA(h.Paths), spec.EtcdAdminPair(h.Machine)
	pairs, encryption := kubernetesKeys(h)
	members := []string{"etcd-ca.crt", ca.Cert, "etcd-ca.key", ca.Key}
	for _, pair := range pairs {
		members = append(members, path.Base(pair.Cert), pair.Cert, path.Base(pair.Key), pair.Key)
	}
	return engine.Sh(`# Written by spray, from the inventory.
bin=%s dir=%s host=%s kept=%s unasked=%s
file=%s database=%s
recipients=%s upload=%s failed=%s
mark=%s format=%s snapshot=%s sums=%s encryption=%s defaults=%s retired=%s
ctl() { ETCDCTL_API=3 "$bin/etcdctl" --endpoints %s --cacert %s --cert %s --key %s "$@"; }
`, h.Paths.Bin, Of(h).BackupDir, h.NodeName, strconv.Itoa(Of(h).Scheduled), vars.If(Of(h).Unasked, "yes", ""), file, layout.EtcdDatabase(h.Paths),
		strings.Join(Of(h).Offsite.Recipients, "\n"), uploadScript, uploadFailed,
		backup.MarkName, backup.Format, backup.SnapshotName, backup.SumsName, encryption, layout.DefaultsFile, layout.RetiredFile,
		"https://"+layout.Loopback(layout.EtcdClientPort), ca.Cert, admin.Cert, admin.Key).Script +
		"set -- " + engine.QuoteAll(members) + "\n" + backupText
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
newest=$(ls -t "$dir/spray-etcd-$host"-????????T??????Z.tar.gz* 2>/dev/null | head -n 1)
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
