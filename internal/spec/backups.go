package spec

// Backups holds the settings of each surveyed etcd host, by name.
type Backups map[string]Backup

// Backup says what a host keeps in its Etcd.BackupDir.
type Backup struct {
	// Schedule is a systemd calendar event, or empty. Scheduled is how many of its backups are kept.
	Schedule  string
	Scheduled int
	// Snapshots is how many of those before a change are kept, or 0 for all.
	Snapshots int
}

func (r *reader) backups(c *Cluster) Backups {
	all := Backups{}
	for _, h := range c.EtcdHosts() {
		if h.Facts == nil && !r.static {
			continue
		}
		own := r.hostReader(h.Name)
		b := Backup{Schedule: backupSchedule.get(own), Scheduled: backupsKept.get(own)}
		if kept := snapshotsKept.get(own); kept >= 0 {
			b.Snapshots = max(kept, 1)
		}
		all[h.Name] = b
	}
	return all
}
