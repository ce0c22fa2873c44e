// Package upgradeplan lays out the plan of an upgrade, as text and as JSON.
package upgradeplan

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// kubeletEnv is the name of the file that holds the kubelet's flags.
const kubeletEnv = "kubelet.env"

// Plan is an upgrade as it is shown.
type Plan struct {
	From     release.Version `json:"from"`
	To       release.Version `json:"to"`
	Hops     []Hop           `json:"hops"`
	Warnings []string        `json:"warnings"`
	// Unknown is what a plan cannot tell without the hosts.
	Unknown []string `json:"unknown,omitempty"`
}

// Hop is one hop of a Plan.
type Hop struct {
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

// DescribeTakeover adds to each hop the files that it takes over from another installer.
// inherited says whether a host runs a service from such files.
func (p *Plan) DescribeTakeover(c *spec.Cluster, etcdInDocker bool, inherited func(host, service string) bool) {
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
		add(vars.If(etcdInDocker, "etcd moves out of Docker, to a systemd service, on %s", "etcd's settings are rewritten on %s"), members)
		add("the control plane's manifests are rewritten on %s", planes)
		for _, n := range h.Nodes {
			if n.Moves() && inherited(n.Name, "kubelet") && !slices.Contains(taken, n.Name) {
				nodes, taken = append(nodes, n.Name), append(taken, n.Name)
			}
		}
		add(kubeletEnv+" and the kubelet's configuration are rewritten on %s", nodes)
	}
}

// Assume adds, for a plan without a survey, what depends on who built the cluster, which only its hosts can tell.
func (p *Plan) Assume(source *spec.Source, start *spec.Cluster, clusters []*spec.Cluster) {
	drivesDocker := slices.ContainsFunc(start.Nodes(), func(h *spec.Host) bool { return h.Runtime.Dockershim() })
	for i := range p.Hops {
		h, c := &p.Hops[i], clusters[i]
		if n := c.Network; n.Managed {
			h.Network = fmt.Sprintf("%s is left alone, unless spray has installed or adopted it; then it is %s", n.Plugin, DescribeNetwork(n))
		}
		if drivesDocker && !c.Release.Dockershim {
			p.Warnings = append(p.Warnings, fmt.Sprintf("the upgrade is refused while a kubelet drives Docker itself, which it cannot in %s: "+
				"set `container_manager: containerd`, and `spray upgrade` moves each node to containerd before its first hop", h.To.Line()))
			drivesDocker = false
		}
	}
	p.DescribeTakeover(start, source.EtcdInDocker(), func(string, string) bool { return true })
	for i := range p.Hops {
		if h := &p.Hops[i]; len(h.TakesOver) > 0 {
			h.TakesOver = append(h.TakesOver, "(unless spray has built these hosts, or taken them over already)")
		}
	}
}

// UnknownOffline lists what a plan cannot know without the hosts.
func UnknownOffline(hasInventory bool) []string {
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

// DescribeNetwork returns the network plugin with its version, or says that it is left alone.
func DescribeNetwork(n spec.Network) string {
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

func (h Hop) lines() []string {
	var lines []string
	line := func(label string, items []string, separator string) {
		if len(items) > 0 {
			lines = append(lines, fmt.Sprintf("  %-12s %s", label, strings.Join(prose.FirstFew(items, 8), separator)))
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
	c := h.Components
	line("components", []string{"etcd " + c.Etcd.Bare(), "CNI plugins " + c.CNI.Bare(), "pause " + c.Pause}, ", ")
	for _, runtime := range h.Runtimes {
		line("runtime", []string{h.describeRuntime(runtime)}, "")
	}
	line("network", []string{h.Network}, "")
	for addons := range slices.Chunk(h.Addons, 4) {
		line("add-ons", addons, ", ")
	}
	line("takes over", h.TakesOver, indent)
	line("etcd goes to", etcd, ", then ")
	line("drained", drained, ", ")
	line("not drained", waiting, ", ")
	line(kubeletEnv, env, indent)
	for _, ending := range h.Ends {
		line("ends", []string{ending.Message}, "")
	}
	return lines
}

func (h Hop) describeRuntime(name string) string {
	if c := h.Components; name == spec.ContainerdRuntime {
		return fmt.Sprintf("containerd %s, runc %s, crictl %s", c.Containerd.Bare(), c.Runc.Bare(), c.Crictl.Bare())
	}
	return name + " is left as it is"
}
