package hop

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/runtime"
)

// Stages returns each set of versions that a host has at some time of an upgrade from start, or of an install if the request has no target.
func Stages(s *survey.Request, start release.Components, request release.Request) (all []release.Components, _ error) {
	pins := release.Pins(s.Source.Pins())
	if request.To.IsZero() {
		components, err := s.Components(cmp.Or(pins.Kubernetes, release.Default()))
		return append(all, components), err
	}
	state, err := release.Uniform(start.Kubernetes, pins)
	if err != nil {
		return nil, err
	}
	for i := range state.Hosts {
		h := &state.Hosts[i]
		if h.Containerd = cmp.Or(start.Containerd, h.Containerd); !h.Etcd.IsZero() {
			h.Etcd = cmp.Or(start.Etcd, h.Etcd)
		}
	}
	plan, err := release.Upgrade(state, release.Request{To: request.To, Via: request.Via, Pins: pins})
	if err != nil {
		return nil, err
	}
	if len(plan.Hops) == 0 {
		return nil, fmt.Errorf("there is no upgrade from %s to %s; give the version that the cluster runs with --from, or leave out --to to pack an install", plan.From, plan.To)
	}
	// Nodes that are on Docker move to containerd before the first hop, at the versions that they run.
	if from, _ := release.For(plan.From); from.Dockershim && runtime.Asked(s.Source) { // the planner has accepted it
		components, err := s.Components(plan.From)
		if err != nil {
			return nil, err
		}
		components.Etcd = plan.Hops[0].Components.Etcd
		all = append(all, components)
	}
	before := state.Hosts[0].Etcd
	for _, h := range plan.Hops {
		add := func(etcd, containerd release.Version) {
			components := h.Components
			if components.Etcd, components.Containerd = etcd, containerd; !slices.Contains(all, components) {
				all = append(all, components)
			}
		}
		add(h.Components.Etcd, h.Components.Containerd)
		for _, v := range h.EtcdSteps {
			if etcd.RefusesV2(v) && !etcd.RefusesV2(before) { // members that have served v2 restart on the old version first
				add(before, h.Components.Containerd)
			}
			add(v, h.Components.Containerd)
			before = v
		}
		for _, n := range h.Nodes {
			for _, v := range append(slices.Clone(n.ContainerdSteps), n.Containerd) {
				add(h.Components.Etcd, v)
			}
		}
	}
	return all, nil
}
