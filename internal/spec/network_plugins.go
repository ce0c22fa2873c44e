package spec

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/release"
)

// installable are the plugins that spray manages. detectable are the values of the variable that the survey can tell.
var (
	installable = []string{"flannel", "calico", "cilium", "weave", "custom_cni"}
	detectable  = []string{"flannel", "calico", "cilium", "weave", "canal", "kube-router", "kube-ovn", "contiv"}
)

// choosePlugin settles which plugin spray manages, if any. One that it did not install stays the operator's, under the name cni.
func (r *reader) choosePlugin(n *Network, kubernetes release.Version) {
	d := networkPlugin.declaration
	wanted, running, others := networkPlugin.get(r), r.observed[d], r.liveNetwork().Others
	n.Plugin = wanted
	switch {
	case running == "cni":
		if i := slices.IndexFunc(others, r.adopts); i >= 0 && !r.isSet(d) {
			wanted = others[i]
		}
		runs := slices.Contains(others, wanted)
		if slices.Contains(installable, wanted) && r.adopts(wanted) && (runs || wanted == "custom_cni") {
			n.Plugin, n.Adopt = wanted, true
			others = slices.DeleteFunc(slices.Clone(others), func(other string) bool { return other == wanted || !runs })
			break
		}
		if !runs && slices.Contains(detectable, wanted) && len(others) > 0 && slices.Contains(detectable, others[0]) {
			r.refuse(fmt.Sprintf("cannot change on a running cluster, which has %s while the inventory has %s", others[0], wanted),
				fmt.Sprintf("put %s back, or reset the cluster and build it anew", others[0]), d)
		}
		n.Plugin = "cni"
	case running != "":
		r.keep(d, wanted)
		n.Plugin = running
	case !n.Managed() && wanted != "cni" && wanted != "none":
		if n.Plugin = "cni"; r.seen.Live == nil {
			r.refuseRun(fmt.Sprintf("spray does not install %s: it leaves it alone on a running cluster, and refuses to build a new one", wanted),
				"for a new cluster set custom_cni with its manifests, or set cni and install it yourself", d)
		}
	}
	for _, other := range others {
		p := Problem{Cause: fmt.Sprintf("spray did not install %s, and leaves it as it is", other), Fix: "see that it supports Kubernetes " + kubernetes.Line()}
		if !n.Managed() && slices.Contains(installable, other) {
			p.Fix += ", or list it in addons_adopt"
		}
		r.warnings.add(p)
	}
}

// pluginVersion never goes back from the running version unless the inventory asks for that.
func (r *reader) pluginVersion(name string, known release.Plugin, v *variable[release.Version], running, kubernetes release.Version) release.Version {
	standard := known.For(kubernetes)
	pinned, set := v.lookup(r)
	switch {
	case !set && standard.IsZero() && running.IsZero() && !r.static:
		r.refuse(fmt.Sprintf("spray knows no %s for Kubernetes %s", name, kubernetes.Line()), "set "+v.name+", or choose another plugin", networkPlugin.declaration)
	case set && r.knowsVersion() && !known.Suits(pinned, kubernetes):
		r.warn(fmt.Sprintf("%s %s is not meant for Kubernetes %s", name, pinned.Line(), kubernetes.Line()), "remove it, to get "+standard.Bare(), v.declaration)
	}
	if set {
		return pinned
	}
	return release.Newer(standard, running)
}

// Port is one that a plugin listens on, on every node.
type Port struct {
	Number int
	UDP    bool
	// Local says that no other node connects to it.
	Local bool
}

// Ports returns those of the plugin that spray manages.
func (n Network) Ports() (ports []Port) {
	add := func(needed bool, p Port) {
		if needed {
			ports = append(ports, p)
		}
	}
	switch n.Plugin {
	case "flannel":
		add(n.UsesVXLAN(), Port{Number: n.Flannel.Port, UDP: true})
	case "calico":
		add(n.UsesVXLAN(), Port{Number: n.Calico.Port, UDP: true})
		add(n.Calico.Backend == "bird", Port{Number: 179})
		add(n.Calico.WireGuard, Port{Number: 51820, UDP: true})
		add(true, Port{Number: 9099, Local: true})
	case "cilium":
		add(n.UsesVXLAN(), Port{Number: 8472, UDP: true})
		add(n.Cilium.Tunnel == "geneve", Port{Number: 6081, UDP: true})
		add(n.Cilium.WireGuard, Port{Number: 51871, UDP: true})
		add(true, Port{Number: 4240})
	case "weave":
		ports = []Port{{Number: 6783}, {Number: 6783, UDP: true}, {Number: 6784, UDP: true}}
	}
	return ports
}

// UsesVXLAN reports whether the plugin that spray manages cannot work without it.
func (n Network) UsesVXLAN() bool {
	return n.Flannel.Backend == "vxlan" || n.Plugin == "calico" && n.Calico.Pool.VXLAN != never || n.Cilium.Tunnel == "vxlan"
}

// cniPlugins gives a host all the standard programs where spray cannot know which the plugin calls, or brings itself.
func (h hostReader) cniPlugins(n Network) {
	if !n.Managed() || n.Plugin == "custom_cni" {
		h.Downloads.CNI.Members, h.Downloads.CNI.Loose = release.CNIPlugins(), true
	}
}
