package etcd

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"strconv"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// BackupTimer runs the scheduled backups.
const BackupTimer = steps.Unit("spray-etcd-backup.timer")

const (
	backupService = steps.Unit("spray-etcd-backup.service")
	backupProgram = steps.StateDir + "/etcd-backup.sh"

	backupTimerFile   = "/etc/systemd/system/" + string(BackupTimer)
	backupServiceFile = "/etc/systemd/system/" + string(backupService)
)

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

// Schedule returns the steps that run the timer which the inventory asks of h, or that remove one.
func (r Steps) Schedule(h *spec.Host) []engine.Step {
	settings := Of(h)
	if settings.Schedule == "" {
		return []engine.Step{Unschedule()}
	}
	files := steps.Files{
		{Path: backupProgram, Content: []byte(backupScript(h, settings.Scheduled))},
		{Path: backupServiceFile, Content: []byte(backupServiceText)},
		{Path: backupTimerFile, Content: fmt.Appendf(nil, backupTimerText, settings.Schedule)},
	}
	timer := string(BackupTimer)
	start := steps.Run("start "+timer, engine.Sh("systemctl daemon-reload && systemctl enable --quiet --no-reload %s && systemctl restart %s", timer, timer))
	return []engine.Step{engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		// Before systemd 236 there is no such check, and the timer then fails to start.
		state, err := host.Query(ctx, engine.Sh(`if systemd-analyze calendar daily >/dev/null 2>&1; then systemd-analyze calendar %s >/dev/null || exit; fi
systemctl show --property ActiveState,UnitFileState,NeedDaemonReload %s | sort`, settings.Schedule, timer))
		if err != nil {
			return nil, fmt.Errorf("etcd_backup_schedule: %w", err)
		}
		changes, err := files.Plan(ctx, host)
		if len(changes) > 0 || state != "ActiveState=active\nNeedDaemonReload=no\nUnitFileState=enabled\n" {
			changes = append(changes, start)
		}
		return changes, err
	})}
}

// Unschedule returns the step that removes the timer. Its backups stay.
func Unschedule() engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		// The program is the first to come and the last to go.
		if found, err := host.Read(ctx, backupProgram); err != nil || len(found) == 0 {
			return nil, err
		}
		changes, err := steps.Group{BackupTimer.Stopped(), backupService.Stopped(), steps.Purge{Paths: []string{backupTimerFile, backupServiceFile}}}.Plan(ctx, host)
		return append(changes, steps.Run("delete "+backupProgram, engine.Sh("systemctl daemon-reload && rm -f %s", backupProgram))), err
	})
}

// EncryptionFile is where a control plane has the API server's encryption configuration.
func EncryptionFile(p layout.Paths) string { return path.Join(p.Certs, backup.EncryptionName) }

func backupScript(h *spec.Host, kept int) string {
	authority, admin := layout.EtcdAuthority(h.Paths), spec.EtcdAdminPair(h.Machine)
	secrets := []string{"etcd-ca.crt", authority.Cert, "etcd-ca.key", authority.Key}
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
		"https://"+layout.Loopback(layout.EtcdClientPort), authority.Cert, admin.Cert, admin.Key).Script +
		"set -- " + engine.QuoteAll(secrets) + "\n" + roomCommand(h).Script + backupText
}
