package upgrade

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// PlanOffline plans from a version, without contacting a host. With no source, the settings are the defaults.
func PlanOffline(source *spec.Source, from release.Version, request release.Request) (*Plan, error) {
	var pins release.Pins
	if source != nil {
		pins = release.Pins(source.Pins())
	}
	state, err := release.Uniform(from, pins)
	if err != nil {
		return nil, spec.Usage(err)
	}
	var start *spec.Cluster
	if source != nil {
		start = source.AssumedHosts(from)
		state.Hosts = assumedHosts(start, state.Hosts[0])
	}
	plan, err := release.Upgrade(state, release.Request{To: request.To, Via: request.Via, Pins: pins})
	if err != nil {
		return nil, spec.Usage(err)
	}
	clusters := make([]*spec.Cluster, len(plan.Hops))
	for i, h := range plan.Hops {
		if source == nil {
			break
		}
		if clusters[i], err = source.Assume(h.Components); err != nil {
			return nil, spec.Usage(fmt.Errorf("at %s: %w", h.To, err))
		}
	}
	shown, err := describePlan(plan, pins, clusters)
	if err != nil || len(plan.Hops) == 0 {
		return shown, err
	}
	shown.Unknown = unknownOffline(source != nil)
	if source != nil {
		shown.assume(source, start, clusters)
	}
	return shown, nil
}

// assumedHosts gives each of the inventory's hosts the versions of a host that has every role.
func assumedHosts(c *spec.Cluster, all release.Host) (hosts []release.Host) {
	for _, h := range c.Hosts {
		has := release.Host{Name: h.Name}
		if h.ControlPlane {
			has.APIServer = all.APIServer
		}
		if h.EtcdMember {
			has.Etcd = all.Etcd
		}
		if h.IsNode() {
			has.Kubelet = all.Kubelet
		}
		if h.IsNode() && !h.Runtime.Foreign() {
			has.Containerd = all.Containerd
		}
		hosts = append(hosts, has)
	}
	return hosts
}

// assume adds what depends on who built the cluster, which only its hosts can tell.
func (p *Plan) assume(source *spec.Source, start *spec.Cluster, clusters []*spec.Cluster) {
	drivesDocker := slices.ContainsFunc(start.Nodes(), func(h *spec.Host) bool { return h.Runtime.Dockershim() })
	for i := range p.Hops {
		h, c := &p.Hops[i], clusters[i]
		if n := c.Network; n.Managed {
			h.Network = fmt.Sprintf("%s is left alone, unless spray has installed or adopted it; then it is %s", n.Plugin, describeNetwork(n))
		}
		if drivesDocker && !c.Release.Dockershim {
			p.Warnings = append(p.Warnings, fmt.Sprintf("the upgrade is refused while a kubelet drives Docker itself, which it cannot in %s: "+
				"move each node to containerd first, with `spray remove-node`, and then `spray scale` with container_manager: containerd", h.To.Line()))
			drivesDocker = false
		}
	}
	p.describeTakeover(start, source.EtcdInDocker(), func(string, string) bool { return true })
	for i := range p.Hops {
		if h := &p.Hops[i]; len(h.TakesOver) > 0 {
			h.TakesOver = append(h.TakesOver, "(unless spray has built these hosts, or taken them over already)")
		}
	}
}

func unknownOffline(hasInventory bool) []string {
	unknown := []string{
		"the versions that run; every host is taken to be at --from, with the etcd and containerd that spray would give it",
		"who built the cluster, and so whether its files are rewritten, and its network plugin, DNS and add-ons are upgraded",
		"flags that are not in the inventory; a kubelet keeps those that it had before spray",
		"whether the gates pass: health, disk space, downloads, disruption budgets, and the use of removed APIs",
	}
	if !hasInventory {
		return append(unknown, "everything that the inventory sets; this plan is for containerd and flannel, and -i gives it yours")
	}
	return append(unknown, "each node's runtime, which is taken from container_manager, and variables that need a host's facts")
}
