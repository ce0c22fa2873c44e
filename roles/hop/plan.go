package hop

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/upgradeplan"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
)

// PlanOffline plans from a version, without contacting a host. With no source, the settings are the defaults.
func PlanOffline(source *spec.Source, from release.Version, request release.Request) (*upgradeplan.Plan, error) {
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
	shown, err := Describe(plan, pins, clusters)
	if err != nil || len(plan.Hops) == 0 {
		return shown, err
	}
	shown.Unknown = upgradeplan.UnknownOffline(source != nil)
	if source != nil {
		shown.Assume(source, start, clusters)
	}
	return shown, nil
}

// assumedHosts gives each of the inventory's hosts the versions of a host that has every role.
func assumedHosts(c *spec.Cluster, all release.Host) (hosts []release.Host) {
	var none release.Version
	for _, h := range c.Hosts {
		hosts = append(hosts, release.Host{
			Name:       h.Name,
			APIServer:  vars.If(h.ControlPlane, all.APIServer, none),
			Etcd:       vars.If(h.EtcdMember, all.Etcd, none),
			Kubelet:    vars.If(h.IsNode(), all.Kubelet, none),
			Containerd: vars.If(h.IsNode() && !h.Runtime.Foreign(), all.Containerd, none),
		})
	}
	return hosts
}

// Describe returns a plan as it is shown. clusters has the cluster after each hop; where those are nil, the settings are the defaults.
func Describe(plan release.Plan, pins release.Pins, clusters []*spec.Cluster) (*upgradeplan.Plan, error) {
	shown := &upgradeplan.Plan{From: plan.From, To: plan.To, Hops: []upgradeplan.Hop{}, Warnings: append([]string{}, plan.Warnings...)}
	for i, h := range plan.Hops {
		from, err := release.For(h.From)
		if err != nil {
			return nil, err
		}
		from, _ = from.Pin(pins) // the plan has its warnings
		to, err := h.Release()
		if err != nil {
			return nil, err
		}
		hop := upgradeplan.Hop{Hop: h, Ends: []release.Ending{}}
		if !h.From.SameLine(h.To) {
			hop.Ends = append(hop.Ends, to.Ends()...)
		}
		describeHop(&hop, from, to, clusters[i])
		shown.Hops = append(shown.Hops, hop)
	}
	if target, err := release.For(plan.To); err == nil && target.EndOfLifeWarning(time.Now()) != "" {
		shown.Warnings = append(shown.Warnings, target.EndOfLifeWarning(time.Now()))
	}
	if len(clusters) > 0 && clusters[len(clusters)-1] != nil {
		shown.Warnings = append(shown.Warnings, clusters[len(clusters)-1].Warnings...)
	}
	return shown, nil
}

// describeHop fills in what depends on the cluster's settings. c may be nil.
func describeHop(h *upgradeplan.Hop, from, to release.Release, c *spec.Cluster) {
	runtimes, pauseRepo := []spec.Runtime{{Name: spec.ContainerdRuntime, Endpoint: spec.ContainerdEndpoint}}, release.DefaultKubeRepo+"/pause"
	h.Addons = []string{"CoreDNS " + to.CoreDNS.Bare(), "kube-proxy " + h.To.Bare(), "nginx " + to.Nginx}
	h.Network = "flannel " + to.Flannel.Bare()
	if c != nil {
		runtimes, pauseRepo = nil, strings.TrimSuffix(surveyedOrAll(c.Nodes())[0].Runtime.Pause, ":"+to.Pause)
		for _, host := range surveyedOrAll(c.Nodes()) {
			if runtime := (spec.Runtime{Name: host.Runtime.Name, Endpoint: host.Runtime.Endpoint}); !slices.Contains(runtimes, runtime) {
				runtimes = append(runtimes, runtime)
			}
		}
		h.Addons, h.Network = describeAddons(c), upgradeplan.DescribeNetwork(c.Network)
	}
	var before, after []string
	for _, runtime := range runtimes {
		h.Runtimes = append(h.Runtimes, runtime.Name)
		before = append(before, kubeletconfig.Without(kubelet.VersionedFlags(from, runtime, pauseRepo), before)...)
		after = append(after, kubeletconfig.Without(kubelet.VersionedFlags(to, runtime, pauseRepo), after)...)
	}
	h.Runtimes = slices.Compact(slices.Sorted(slices.Values(h.Runtimes)))
	h.KubeletEnv = upgradeplan.FlagChanges{Added: kubeletconfig.Without(after, before), Removed: kubeletconfig.Without(before, after)}
}

// surveyedOrAll returns the hosts whose settings are complete. Without a survey, all are as complete as they can be.
func surveyedOrAll(hosts []*spec.Host) []*spec.Host {
	if some := spec.Surveyed(hosts); len(some) > 0 {
		return some
	}
	return hosts
}

// describeAddons lists what a hop applies besides the network plugin, with the versions that are known.
func describeAddons(c *spec.Cluster) (list []string) {
	add := func(on bool, name, version string) {
		if on {
			list = append(list, strings.TrimSpace(name+" "+version))
		}
	}
	add(dns.Of(c).CoreDNS, "CoreDNS", c.Release.CoreDNS.Bare())
	add(dns.Of(c).Cache != nil, "the DNS cache", "")
	add(c.KubeProxy.Enabled, "kube-proxy", c.Release.Kubernetes.Bare())
	add(c.API.Proxy, "nginx", c.Release.Nginx)
	for _, a := range addons.Of(c).List {
		version := ""
		if sources := a.Sources(); len(sources) > 0 {
			version = sources[0].Version
		}
		add(true, a.Name, version)
	}
	return list
}
