package etcd

import (
	_ "embed"
	"fmt"
	"path"
	"strconv"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/timer"
)

// BackupTimer runs the scheduled backups.
const BackupTimer = steps.Unit(backupName + ".timer")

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

// Schedule returns the step that runs the timer which the inventory asks of h, or that removes one. Its backups stay.
func Schedule(h *spec.Host) engine.Step {
	calendar := Of(h).Schedule
	if calendar == "" {
		return backups.RemoveOwn("")
	}
	return backups.Install(timer.Files{
		Script: []byte(backupScript(h, Of(h).Scheduled)), Service: []byte(backupServiceText), Timer: fmt.Appendf(nil, backupTimerText, calendar), Calendar: calendar,
	})
}

// EncryptionFile is where a control plane has the API server's encryption configuration.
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
