package playbooks

// scheduleRenewal adds the timers that renew certificates.
func (b *builder) scheduleRenewal() {}
