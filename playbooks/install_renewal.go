package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/roles/renewal"
)

// scheduleRenewal adds the timers that renew certificates.
func (b *builder) scheduleRenewal() {
	for _, h := range surveyed(b.c.ControlPlanes()) {
		b.add("controlplane/renewal", h.Name, planeTags, renewal.Timer(b.c, h), engine.After(planeConfig), engine.After(tools))
	}
}
