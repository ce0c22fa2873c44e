package playbooks

import (
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/spec"
)

// A faulty variable stops a revival only where a host cannot come back without it. A control plane that has its manifests
// can: it starts again from those, as one that has not been taken over does, and the nodes stay as they are.

// usableSpec is steadySpec without the dead hosts. It fails if the revival would write something that depends on a faulty variable.
func (v *revival) usableSpec() (*spec.Cluster, error) {
	c, err := v.steadySpec(v.dead)
	if err != nil {
		return nil, err
	}
	if c.Faults.Of(spec.ForAddons) != nil {
		c.Addons.List, c.Addons.Own = nil, 0
	}
	var names []string
	for _, h := range surveyed(c.Hosts) {
		names = append(names, h.Name)
	}
	faults := c.Faults.Of(spec.ForHosts, names...)
	if faults == nil {
		return c, nil
	}
	if len(v.record.Resumed) == 0 {
		for _, h := range v.survey.Reachable(func(h *cluster.Host) bool { return h.ControlPlane && h.Joined && h.APIServer != nil }) {
			v.record.Resumed = append(v.record.Resumed, h.Name)
		}
	}
	if len(v.record.Resumed) == 0 {
		return nil, faults
	}
	for _, h := range core(c) {
		needs := spec.ForHosts
		if v.spares(v.survey.Host(h.Name)) {
			needs = spec.ForEtcd
		} else if !h.IsNode() {
			needs = spec.ForEtcdHost
		}
		if err := c.Faults.Of(needs, h.Name); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// whyResumed says why the control planes start again from their own files.
func (v *revival) whyResumed(c *spec.Cluster) string {
	inherited := func(h *cluster.Host) bool { return h.ControlPlane && h.NotTakenOver() }
	if c.Faults.Of(spec.ForHosts) != nil && len(v.survey.Reachable(inherited)) == 0 {
		return "The inventory has errors, so it changes only etcd, and starts the control planes again as they are."
	}
	return "spray has not taken over this cluster. It takes over only etcd, and starts the control planes again as they are."
}

// keepAddons removes no add-on while it is in doubt which are wanted.
func (b *builder) keepAddons() {
	if b.c.Faults.Of(spec.ForAddons) != nil {
		b.amend(addonsRemove, func(n *engine.Node) { n.Steps = nil })
	}
}

// warnOfFaults says what the revival has left out for the inventory's faults.
func (v *revival) warnOfFaults(c *spec.Cluster) {
	left := "the add-ons"
	if c.Faults.Of(spec.ForHosts) != nil && slices.ContainsFunc(c.ControlPlanes(), func(h *spec.Host) bool { return v.resumes(h.Name) }) {
		left = "the nodes and the cluster's objects"
	} else if c.Faults.Of(spec.ForAddons) == nil {
		return
	}
	v.UI.Warn(fmt.Sprintf("%s stay as they are, since the inventory has errors; correct those that `spray check` lists, and run `spray cluster`", left))
}
