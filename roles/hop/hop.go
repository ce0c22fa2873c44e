// Package hop describes the hops of an upgrade, builds their specs, and checks their outcome.
package hop

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/runtime"
)

// StateOf returns the running versions, for the planner. Nodes that were not surveyed count too: they bound the skew.
func StateOf(r *survey.State) release.State {
	state := release.State{KubeProxy: r.Live.KubeProxy, CoreDNS: r.Live.CoreDNS}
	seen, unmanaged := map[string]bool{}, runtime.Unmanaged(r.Source)
	for _, name := range slices.Sorted(maps.Keys(r.Versions)) {
		runs := r.Versions[name]
		if unmanaged[name] {
			runs.Containerd = release.Version{}
		}
		state.Hosts, seen[r.Survey.Host(name).NodeName] = append(state.Hosts, runs), true
	}
	for _, name := range slices.Sorted(maps.Keys(r.Live.Nodes)) {
		if kubelet, err := release.ParseVersion(r.Live.Nodes[name].Status.NodeInfo.KubeletVersion); err == nil && !seen[name] {
			state.Hosts = append(state.Hosts, release.Host{Name: name, Kubelet: kubelet})
		}
	}
	return state
}

// Specify returns the plan's hops, each with a spec for every set of versions that it passes through.
func Specify(r *survey.State, plan release.Plan, usedV2 bool, buildSpec func(spec.Observed) (*spec.Cluster, error)) ([]*graph.Hop, error) {
	var hops []*graph.Hop
	for _, planned := range plan.Hops {
		h := &graph.Hop{Hop: planned, AtEtcd: map[release.Version]*spec.Cluster{}, AtRuntime: map[release.Version]*spec.Cluster{}, Node: map[string]release.Node{}}
		h.EtcdRuns = map[string]release.Version{}
		for name, v := range r.Versions {
			h.EtcdRuns[name] = v.Etcd
		}
		var err error
		build := func(edit func(*release.Components)) *spec.Cluster {
			components := h.Components
			edit(&components)
			c, problem := buildSpec(r.Observed(components, nil))
			err = cmp.Or(err, problem)
			return c
		}
		h.Cluster = build(func(*release.Components) {})
		// A member that runs the new version, but was never confirmed in it, takes its last step again. So does an inherited one.
		unconfirmed := r.Survey.Reachable(func(has *survey.Host) bool {
			return has.EtcdData && r.Interrupted(has, "etcd") || has.Inherited("etcd")
		})
		if len(hops) == 0 && len(h.EtcdSteps) == 0 && len(unconfirmed) > 0 {
			h.EtcdSteps = []release.Version{h.Components.Etcd}
		}
		if usedV2 {
			etcd.PlanV2Clearing(r, h, hops)
		}
		for _, v := range h.EtcdSteps {
			h.AtEtcd[v] = build(func(c *release.Components) { c.Etcd = v })
		}
		for _, n := range h.Nodes {
			// A node that an interrupted run has left cordoned may not have passed its checks.
			if has := r.Survey.Host(n.Name); len(hops) == 0 && has != nil && n.Kubelet == h.To && r.Selects(n.Name) {
				node := r.Live.Nodes[has.NodeName]
				n.KubeletMoves = n.KubeletMoves || node != nil && kube.CordonedBySpray(node)
			}
			h.Node[n.Name] = n
			for _, v := range append(slices.Clone(n.ContainerdSteps), n.Containerd) {
				if n.Moves() && !v.IsZero() && h.AtRuntime[v] == nil {
					h.AtRuntime[v] = build(func(c *release.Components) { c.Containerd = v })
				}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", h.To, err)
		}
		hops = append(hops, h)
	}
	return hops, nil
}

// CheckVersions returns an error that names each component which the hop was to upgrade, and which does not run the new version.
func CheckVersions(h *graph.Hop, r *survey.State) error {
	var behind []string
	check := func(host, component string, runs, want release.Version) {
		if runs != want {
			behind = append(behind, fmt.Sprintf("the %s of %s runs %s, not %s", component, host, cmp.Or(health.VersionText(runs), "nothing"), want))
		}
	}
	for _, host := range r.Members(h.Cluster.Hosts) {
		v, n := r.Versions[host.Name], h.Node[host.Name]
		if slices.Contains(h.ControlPlanes, host.Name) {
			check(host.Name, "API server", r.Live.APIServers[host.Name], h.To)
			check(host.Name, "controller manager", cmp.Or(v.ControllerManager, h.To), h.To)
			check(host.Name, "scheduler", cmp.Or(v.Scheduler, h.To), h.To)
		}
		if host.EtcdMember && len(h.EtcdSteps) > 0 {
			check(host.Name, "etcd", v.Etcd, h.Components.Etcd)
		}
		if n.KubeletMoves {
			check(host.Name, "kubelet", v.Kubelet, n.Kubelet)
		}
		if len(n.ContainerdSteps) > 0 {
			check(host.Name, "containerd", v.Containerd, n.Containerd)
		}
	}
	if len(behind) > 0 {
		return errors.New(strings.Join(behind, "; "))
	}
	return nil
}
