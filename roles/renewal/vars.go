package renewal

import (
	"time"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	autoRenew = vars.Declare(spec.RenewalVars, vars.Boolean, "auto_renew_certificates", "false",
		"Give the control plane a timer that [renews its certificates](certificates.md).")
	renewCalendar = vars.Declare(spec.RenewalVars, vars.Matching("a calendar event of systemd", `[\w*~][\w *~,.:/+-]*`), "auto_renew_certificates_systemd_calendar",
		"Mon *-*-1,2,3,4,5,6,7 03:00:00", "When it fires. Control planes with the same time take turns.")
)

// Settings says where a timer renews certificates.
type Settings struct {
	// Calendars has systemd's OnCalendar for each control plane that has the timer, by host.
	Calendars map[string]string
}

// Role keeps the timers.
type Role struct{}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	// Two first Mondays are up to five weeks apart.
	const longestGap = 36 * 24 * time.Hour
	calendars := map[string]string{}
	for _, h := range c.ControlPlanes() {
		own := r.On(h.Name)
		if !autoRenew.Get(own) {
			continue
		}
		if r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 15) {
			own.Warn("kubeadm renews no kubeconfig before 1.15, so no timer is installed", "use `spray certs renew` until then", autoRenew)
			continue
		}
		calendar, set := renewCalendar.Lookup(own)
		if !set && c.CertValidity < longestGap {
			own.Warn("certificates may expire between two of the timer's monthly runs", "set auto_renew_certificates_systemd_calendar", autoRenew)
		}
		calendars[h.Name] = calendar
	}
	spec.SetPart(c, Settings{Calendars: calendars})
}
