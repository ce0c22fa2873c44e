package upgrade

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
)

// Plan is an upgrade as it is shown.
type Plan struct {
	From     release.Version `json:"from"`
	To       release.Version `json:"to"`
	Hops     []PlannedHop    `json:"hops"`
	Warnings []string        `json:"warnings"`
	// Unknown is what a plan cannot tell without the hosts.
	Unknown []string `json:"unknown,omitempty"`
}

// PlannedHop is one hop of an UpgradePlan.
type PlannedHop struct {
	release.Hop
	// KubeletEnv is how the flags in kubelet.env change.
	KubeletEnv FlagChanges `json:"kubeletEnv"`
	// Ends is what works before the hop and not after it.
	Ends []release.Ending `json:"ends"`
	// Network is the plugin after the hop.
	Network string `json:"network,omitempty"`
	// Runtimes are the nodes' container runtimes, and Addons what else the hop applies.
	Runtimes []string `json:"runtimes"`
	Addons   []string `json:"addons,omitempty"`
	// TakesOver describes the files of another installer that the hop replaces.
	TakesOver []string `json:"takesOver,omitempty"`
}

// FlagChanges lists flags with their values. One whose value changes is in both.
type FlagChanges struct {
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
}

// describePlan shows a plan with the cluster after each hop. Where those are nil, the settings are the defaults.
func describePlan(plan release.Plan, pins release.Pins, clusters []*spec.Cluster) (*Plan, error) {
	shown := &Plan{From: plan.From, To: plan.To, Hops: []PlannedHop{}, Warnings: append([]string{}, plan.Warnings...)}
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
		hop := PlannedHop{Hop: h, Ends: []release.Ending{}}
		if !h.From.SameLine(h.To) {
			hop.Ends = append(hop.Ends, to.Ends()...)
		}
		hop.describe(from, to, clusters[i])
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

// describe fills in what depends on the cluster's settings. c may be nil.
func (h *PlannedHop) describe(from, to release.Release, c *spec.Cluster) {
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
		h.Addons, h.Network = describeAddons(c), describeNetwork(c.Network)
	}
	var before, after []string
	for _, runtime := range runtimes {
		h.Runtimes = append(h.Runtimes, runtime.Name)
		before = append(before, kubeletconfig.Without(kubelet.VersionedFlags(from, runtime, pauseRepo), before)...)
		after = append(after, kubeletconfig.Without(kubelet.VersionedFlags(to, runtime, pauseRepo), after)...)
	}
	h.Runtimes = slices.Compact(slices.Sorted(slices.Values(h.Runtimes)))
	h.KubeletEnv = FlagChanges{kubeletconfig.Without(after, before), kubeletconfig.Without(before, after)}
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

// describeTakeover adds to each hop the files that it takes over from another installer.
// inherited says whether a host runs a service from such files.
func (p *Plan) describeTakeover(c *spec.Cluster, etcdInDocker bool, inherited func(host, service string) bool) {
	var taken []string
	for i := range p.Hops {
		h := &p.Hops[i]
		add := func(format string, hosts []string) {
			if len(hosts) > 0 {
				h.TakesOver = append(h.TakesOver, fmt.Sprintf(format, prose.Some(hosts, 4)))
			}
		}
		var members, planes, nodes []string
		for _, host := range c.Hosts {
			if i == 0 && host.EtcdMember && inherited(host.Name, "etcd") {
				members = append(members, host.Name)
			}
			if i == 0 && host.ControlPlane && inherited(host.Name, release.APIServer) {
				planes = append(planes, host.Name)
			}
		}
		if etcdInDocker {
			add("etcd moves out of Docker, to a systemd service, on %s", members)
		} else {
			add("etcd's settings are rewritten on %s", members)
		}
		add("the control plane's manifests are rewritten on %s", planes)
		for _, n := range h.Nodes {
			if n.Moves() && inherited(n.Name, "kubelet") && !slices.Contains(taken, n.Name) {
				nodes, taken = append(nodes, n.Name), append(taken, n.Name)
			}
		}
		add(kubelet.EnvName+" and the kubelet's configuration are rewritten on %s", nodes)
	}
}

// Write prints the plan for people.
func (p *Plan) Write(w io.Writer) error {
	var lines []string
	if len(p.Hops) == 0 {
		lines = append(lines, fmt.Sprintf("The cluster is at %s already.", p.To))
	}
	for i, h := range p.Hops {
		lines = append(lines, fmt.Sprintf("Hop %d of %d: %s -> %s", i+1, len(p.Hops), h.From, h.To))
		lines = append(lines, h.lines()...)
	}
	if len(p.Unknown) > 0 {
		lines = append(lines, "Without the hosts, this plan cannot know:")
	}
	for _, unknown := range p.Unknown {
		lines = append(lines, "  - "+unknown)
	}
	for _, warning := range p.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

func (h PlannedHop) lines() []string {
	var lines []string
	line := func(label string, items []string, separator string) {
		const shown = 8
		if len(items) > shown {
			items = append(items[:shown:shown], fmt.Sprintf("%d more", len(items)-shown))
		}
		if len(items) > 0 {
			lines = append(lines, fmt.Sprintf("  %-12s %s", label, strings.Join(items, separator)))
		}
	}
	var etcd, drained, waiting, env []string
	for _, v := range h.EtcdSteps {
		etcd = append(etcd, v.Bare())
	}
	for _, n := range h.Nodes {
		if n.Moves() {
			drained = append(drained, n.Name)
		} else {
			waiting = append(waiting, n.Name)
		}
	}
	for _, flag := range h.KubeletEnv.Removed {
		env = append(env, "- "+flag)
	}
	for _, flag := range h.KubeletEnv.Added {
		env = append(env, "+ "+flag)
	}
	const indent = "\n               "
	line("components", h.programs(), ", ")
	for _, runtime := range h.Runtimes {
		line("runtime", []string{h.describeRuntime(runtime)}, "")
	}
	line("network", []string{h.Network}, "")
	for addons := range slices.Chunk(h.Addons, 4) {
		line("add-ons", addons, ", ")
	}
	line("takes over", h.TakesOver, indent)
	line("etcd takes", etcd, ", then ")
	line("drained", drained, ", ")
	line("not drained", waiting, ", ")
	line(kubelet.EnvName, env, indent)
	for _, ending := range h.Ends {
		line("ends", []string{ending.Message}, "")
	}
	return lines
}

func (h PlannedHop) programs() []string {
	return []string{"etcd " + h.Components.Etcd.Bare(), "CNI plugins " + h.Components.CNI.Bare(), "pause " + h.Components.Pause}
}

func (h PlannedHop) describeRuntime(name string) string {
	if c := h.Components; name == spec.ContainerdRuntime {
		return fmt.Sprintf("containerd %s, runc %s, crictl %s", c.Containerd.Bare(), c.Runc.Bare(), c.Crictl.Bare())
	}
	return name + " is left as it is"
}

func describeNetwork(n spec.Network) string {
	switch {
	case !n.Managed:
		return "the plugin is not spray's, and is left alone"
	case n.Version.IsZero():
		return n.Plugin
	case n.Adopt:
		return n.Plugin + " " + n.Version.Bare() + ", adopted"
	}
	return n.Plugin + " " + n.Version.Bare()
}

// showPlan prints the plan of a real cluster, and what else the operator should know of it.
func showPlan(r *run.Run, plan release.Plan, hops []*graph.Hop) error {
	var clusters []*spec.Cluster
	for _, h := range hops {
		clusters = append(clusters, h.Cluster)
	}
	shown, err := describePlan(plan, release.Pins(r.Source.Pins()), clusters)
	if err != nil {
		return err
	}
	shown.describeTakeover(hops[0].Cluster, r.Source.EtcdInDocker(), func(name, service string) bool {
		has := r.Survey.Host(name)
		return has.Reachable() && r.Selects(name) && has.Inherited(service)
	})
	var text strings.Builder
	err = shown.Write(&text)
	ui.Announce(r.UI, struct {
		Event string `json:"event"`
		*Plan
	}{"plan", shown}, text.String())
	return err
}
