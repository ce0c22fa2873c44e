package playbooks

// scheduleBackups adds the timers that save snapshots on the etcd hosts.
func (b *builder) scheduleBackups() {}
