package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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

// pluginNames says what becomes of a chosen plugin's variables that are not declared. A * matches any ending.
type pluginNames struct {
	all string
	// idle ask for nothing, whatever their value.
	idle string
	// usual has the values that ask for nothing, where those are not just false or empty.
	usual map[string]string
	// grave bear on security, data or topology.
	grave string
	fix   string
}

var undeclaredOf = map[string]pluginNames{
	"flannel": {all: "flannel_*", idle: "flannel_init_* flannel_cni_*", fix: "remove it"},
	"calico": {
		all:  "calico* typha_* peer_with_* ipip",
		idle: "calicoctl_* calico_ctl_* calico_typha_* calico_apiserver_image_* calico_flexvol_* calico_ip6_* typha_replicas typha_max_* typha_prometheus*",
		usual: map[string]string{
			"calico_datastore": "kdd", "calico_cni_pool": "on", "calico_ipam_autoallocateblocks": "on", "calico_bgp_listen_port": "179", "calico_nftable_mode": "Disabled",
			"calico_cni_version": "=calico_version", "calico_policy_version": "=calico_version",
		},
		grave: "calico_datastore calico_bpf_enabled calico_ipam_host_local calico_advertise_* peer_with_* ipip",
		fix:   "remove it; calico_node_extra_envs sets any of Felix's options, and your own manifests can add BGP peers and pools",
	},
	"cilium": {
		all:   "cilium*",
		idle:  "cilium_cli_* ciliumcli_* cilium_init_image_* cilium_hubble_install cilium_hubble_tls_generate cilium_enable_hubble_metrics cilium_hubble_certgen_*",
		usual: map[string]string{"cilium_enable_ipv4": "on", "cilium_enable_ipv4_masquerade": "on", "cilium_identity_allocation_mode": "crd", "cilium_cgroup_auto_mount": "on"},
		grave: "cilium_enable_ipv4 cilium_enable_ipv6 cilium_identity_allocation_mode cilium_ipsec_* cilium_deploy_additionally",
		fix:   "remove it, and give the chart's value in cilium_extra_values",
	},
	"weave": {
		all: "weave_*", usual: map[string]string{"weave_seed": "uninitialized", "weave_peers": "uninitialized", "weave_checkpoint_disable": "on off"},
		grave: "weave_mode_seed weave_trusted_subnets", fix: "remove it",
	},
	"custom_cni": {all: "custom_cni_*", idle: "custom_cni_chart_repository_name", fix: "remove it"},
}

func matchesAny(name, patterns string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		start, open := strings.CutSuffix(pattern, "*")
		return name == pattern || open && strings.HasPrefix(name, start)
	})
}

// checkUndeclared reports each variable that asks of the plugin what spray does not pass on.
func (r *reader) checkUndeclared(plugin string) {
	names := undeclaredOf[plugin]
	for _, name := range slices.Sorted(maps.Keys(r.source.origins)) {
		if declared[name] != nil || !matchesAny(name, names.all) || matchesAny(name, names.idle) || r.source.feedsDeclared(name) {
			continue
		}
		for _, m := range r.source.machines {
			s := r.scope(m.Name, r.seen.Components)
			found := s.named(name)
			usual, special := names.usual[name]
			if !found.set() || found.err == nil && !found.waits && (unbuilt{usual: choose(special, usual, "off")}).accepts(s, found.value) {
				continue
			}
			p := Problem{Origin: found.origin, Variable: name, Cause: "spray does not pass it on to " + plugin, Fix: names.fix}
			// Before the survey the plugin may yet turn out to be another's, whose settings are not spray's matter.
			if !matchesAny(name, names.grave) {
				r.warnings.add(p)
			} else if p.Cause += ", and refuses to install or change that without it"; r.static {
				r.warnings.add(p)
			} else {
				r.problems.add(p)
			}
			if r.static {
				r.source.noteUnmet(p)
			}
			break
		}
	}
}

// feedsDeclared reports whether an honoured variable's template uses the name.
func (s *Source) feedsDeclared(name string) bool {
	for user, names := range s.uses {
		if names[name] && declared[user] != nil {
			return true
		}
	}
	return false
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
