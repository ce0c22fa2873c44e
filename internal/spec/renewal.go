package spec

import "time"

// Renewal says where a timer renews certificates.
type Renewal struct {
	// Calendars has systemd's OnCalendar for each control plane that has the timer, by host.
	Calendars map[string]string
}

func (r *reader) renewal(c *Cluster) Renewal {
	// Two first Mondays are up to five weeks apart.
	const longestGap = 36 * 24 * time.Hour
	calendars := map[string]string{}
	for _, h := range c.ControlPlanes() {
		own := r.hostReader(h.Name)
		if !autoRenew.get(own) {
			continue
		}
		if r.knowsVersion() && !c.Release.Kubernetes.AtLeast(1, 15) {
			own.warn("kubeadm renews no kubeconfig before 1.15, so no timer is installed", "use `spray certs renew` until then", autoRenew.declaration)
			continue
		}
		calendar, set := renewCalendar.lookup(own)
		if !set && c.ControlPlane.CertValidity < longestGap {
			own.warn("certificates may expire between two of the timer's monthly runs", "set auto_renew_certificates_systemd_calendar", autoRenew.declaration)
		}
		calendars[h.Name] = calendar
	}
	return Renewal{Calendars: calendars}
}
