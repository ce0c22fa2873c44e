package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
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
		for _, h := range v.survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane && h.Joined && h.APIServer != nil }) {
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

// resumesForFaults reports whether the control planes start from their own files only because of the inventory's faults.
func (v *revival) resumesForFaults() bool {
	return len(v.record.Resumed) > 0 && len(v.survey.Reachable(func(h *survey.Host) bool {
		return h.ControlPlane && (h.Inherited("kubelet") || controlplane.RunsInheritedPods(h))
	})) == 0
}

func (v *revival) whyResumed() string {
	if v.resumesForFaults() {
		return "Because of errors in the inventory it changes only etcd, and starts the control planes again as they are."
	}
	return "spray has not taken over this cluster. It takes over only etcd, and starts the control planes again as they are."
}

// keepAddons removes no add-on while it is in doubt which are wanted.
func (b *builder) keepAddons() {
	if b.c.Faults.Of(spec.ForAddons) != nil {
		b.amend(addonsRemove, func(n *engine.Node) { n.Steps = nil })
	}
}

// warnOfFaults says what the revival leaves out because of the inventory's faults.
func (v *revival) warnOfFaults(c *spec.Cluster) {
	const advice = " stay as they are because of errors in the inventory; correct those that `spray check` lists, and run `spray cluster`"
	switch {
	case v.resumesForFaults():
		v.UI.Warn("the nodes and the cluster's objects" + advice)
	case c.Faults.Of(spec.ForAddons) != nil:
		v.UI.Warn("the add-ons" + advice)
	}
}
