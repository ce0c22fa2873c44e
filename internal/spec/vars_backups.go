package spec

import "math"

var backupVars = &section{title: "Backups", perHost: true}

var (
	backupSchedule = declare(backupVars, matching("a systemd calendar event such as daily or *-*-* 00/6:00", `[\w*][\w*:,./~+ -]*`), "etcd_backup_schedule", "",
		"When a timer on the etcd host writes a [backup](backup.md) into `etcd_backup_prefix`. Unset, there is no timer.")
	backupsKept   = declare(backupVars, positive, "etcd_backup_schedule_count", "7", "How many of the timer's backups are kept.")
	snapshotsKept = declare(backupVars, between("a number, or -1", -1, math.MaxInt), "etcd_backup_retention_count", "5",
		"How many of the snapshots that spray takes before a change are kept; -1 is all. The newest always stays.")
)
