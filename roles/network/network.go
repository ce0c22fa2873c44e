// Package network connects the pods of all nodes. Each plugin has a folder below this one.
package network

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// Plugin is a network plugin that spray can install. Only Name and Configure are required.
type Plugin struct {
	// Name is its value of kube_network_plugin.
	Name string
	// Agent is the k8s-app label of its pod on each node, if that is known.
	Agent string
	// Sign tells the survey how to find a running copy, whoever installed it.
	Sign survey.PluginSign
	// Variables are Kubespray's variables for it that spray does not declare.
	Variables vars.PluginNames
	Traces    Traces

	// Configure reads its variables when it is the chosen plugin, and fills in c.Network.
	Configure func(r *spec.Reader, c *spec.Cluster)
	// ReplacesProxy reports whether the inventory has it do kube-proxy's work, even if spray leaves it alone.
	ReplacesProxy func(r *spec.Reader) bool
	// Prepare returns what a node needs before its kubelet starts. It is called whichever plugin is chosen.
	Prepare func(g *graph.Builder, h *spec.Host) []engine.Step
	// Attach returns the steps that connect a registered node. Finish returns those that follow the plugin's objects.
	Attach func(g *graph.Builder, h *spec.Host) []engine.Step
	Finish func(g *graph.Builder) []engine.Step
	// Announced reports whether the other nodes can learn from a Ready Node how to reach its pods.
	Announced func(*corev1.Node) bool
	// Own is set for a plugin whose objects are spray's. Any other is its publisher's, as an add-on.
	Own *Own
}

// Own has the steps of a plugin whose objects are spray's own, not an add-on's.
type Own struct {
	DaemonSet string
	Manifest  func(c *spec.Cluster) []byte
	Install   func(g *graph.Builder) []engine.Step
}

// plugins are those that New was given.
var plugins []*Plugin

// Role connects the pods, with the plugin that the inventory chooses.
type Role struct{}

// New registers the plugins and returns the role. It is called once. The first plugin is the default.
func New(all ...*Plugin) Role {
	var names []string
	for _, p := range all {
		p.Sign.Plugin, p.Variables.Plugin, names = p.Name, p.Name, append(names, p.Name)
		survey.RegisterPlugins(p.Sign)
		vars.DeclarePlugin(p.Variables)
		spec.EmptiedByReset("a network plugin's directory", p.Traces.Files...)
		AddTraces(p.Traces)
	}
	plugins = all
	survey.RegisterPlugins(otherPlugins...)
	Chosen = declareChosen(names)
	return Role{}
}

// named returns the plugin of that name, or an empty one for any that spray does not install.
func named(name string) *Plugin {
	if i := slices.IndexFunc(plugins, func(p *Plugin) bool { return p.Name == name }); i >= 0 {
		return plugins[i]
	}
	return &Plugin{}
}

// Configure chooses the plugin, and has it read its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	n, wanted := &c.Network, wantedPlugin(r)
	choosePlugin(r, n, wanted, c.Release.Kubernetes)
	for _, p := range plugins {
		n.Known, n.Links = append(n.Known, p.Name), append(n.Links, p.Traces.Unmanaged...)
		if p.ReplacesProxy != nil && p.ReplacesProxy(r) && wanted == p.Name {
			n.ReplacesProxy = true
		}
	}
	p := named(n.Plugin)
	if n.Managed = p.Name != ""; n.Managed {
		n.Agent = p.Agent
		p.Configure(r, c)
		r.CheckUndeclared(p.Variables)
	}
	if p == plugins[0] && !r.IsSet(Chosen) {
		r.CheckUnchosen()
	}
	checkCapacity(r, c)
	if n.Agent == "" || Multus.Get(r) { // spray cannot know which of the standard programs the plugin calls, or brings itself
		for _, h := range r.Nodes() {
			h.Downloads.CNI.Members, h.Downloads.CNI.Loose = release.CNIPlugins(), true
		}
	}
}

// otherPlugins are the plugins that the survey can detect, and that spray does not install.
var otherPlugins = []survey.PluginSign{
	{Plugin: "canal", DaemonSet: "canal", File: "canal"},
	{Plugin: "kube-ovn", DaemonSet: "kube-ovn-cni", File: "kube-ovn"}, {Plugin: "contiv", DaemonSet: "contiv-netplugin", File: "contiv"},
	{Plugin: "antrea", DaemonSet: "antrea-agent", File: "antrea"}, {Plugin: "kindnet", DaemonSet: "kindnet", File: "kindnet"},
}

func installable(name string) bool { return named(name).Name != "" }

// detectable reports whether name is a value of kube_network_plugin that the survey can detect.
func detectable(name string) bool {
	_, err := Chosen.Parse(vars.ValueOf(name))
	return err == nil && (named(name).Sign.DaemonSet != "" || slices.ContainsFunc(otherPlugins, func(s survey.PluginSign) bool { return s.Plugin == name }))
}

// wantedPlugin returns the plugin that the inventory names, else the running one. A new cluster whose inventory
// only tunes Kubespray's default plugin gets that, as it would there.
func wantedPlugin(r *spec.Reader) string {
	if !r.IsSet(Chosen) && r.Observed[Chosen.Decl()] == "" {
		for _, p := range plugins {
			if p.Variables.KubesprayDefault && r.Tunes(p.Variables) {
				return p.Name
			}
		}
	}
	return Chosen.Get(r)
}

// choosePlugin decides which plugin spray manages, if any. One that it did not install stays the operator's, under the name cni.
func choosePlugin(r *spec.Reader, n *spec.Network, wanted string, kubernetes release.Version) {
	running, others := r.Observed[Chosen.Decl()], r.LiveNetwork().Others
	n.Plugin = wanted
	switch {
	case running == "cni":
		if i := slices.IndexFunc(others, func(name string) bool { return addons.Adopts(r, name) }); i >= 0 && !r.IsSet(Chosen) {
			wanted = others[i]
		}
		runs := slices.Contains(others, wanted)
		if installable(wanted) && addons.Adopts(r, wanted) && (runs || !detectable(wanted)) {
			n.Plugin, n.Adopt = wanted, true
			others = slices.DeleteFunc(slices.Clone(others), func(other string) bool { return other == wanted || !runs })
			break
		}
		if !runs && detectable(wanted) && len(others) > 0 && detectable(others[0]) {
			r.Refuse(fmt.Sprintf("cannot change on a running cluster, which has %s while the inventory has %s", others[0], wanted),
				fmt.Sprintf("put %s back, or reset the cluster and build it again", others[0]), Chosen)
		}
		n.Plugin = "cni"
	case running != "":
		r.RefuseChange(Chosen, wanted)
		n.Plugin = running
	case !installable(wanted) && wanted != "cni" && wanted != "none":
		if n.Plugin = "cni"; r.Seen.Live == nil {
			r.RefuseRun(fmt.Sprintf("spray does not install %s: it leaves it alone on a running cluster, and refuses to build a new one", wanted),
				"for a new cluster set custom_cni with its manifests, or set cni and install it yourself", Chosen)
		}
	}
	for _, other := range others {
		p := vars.Problem{Cause: fmt.Sprintf("spray did not install %s, and leaves it as it is", other), Fix: "see that it supports Kubernetes " + kubernetes.Line()}
		if !installable(n.Plugin) && installable(other) {
			p.Fix += ", or list it in addons_adopt"
		}
		r.Warnings.Add(p)
	}
}

// checkCapacity checks that every node can get a pod range.
func checkCapacity(r *spec.Reader, c *spec.Cluster) {
	nodes := len(c.Nodes())
	for _, f := range c.Network.Families() {
		_, pods, prefix := f.Vars()
		if spare := f.NodePrefix - f.Pods.Bits(); spare >= 0 && spare <= 16 && nodes > 1<<spare {
			r.RefuseOrWarn(c.Network.NodeRanges && (!r.Static || r.IsSet(pods)),
				fmt.Sprintf("the pod range %s has room for %d nodes of /%d, and there are %d", f.Pods, 1<<spare, f.NodePrefix, nodes),
				"widen it, or give each node a smaller range", pods, prefix)
		}
	}
}

// RefuseIPv6 is for a plugin that has only IPv4.
func RefuseIPv6(r *spec.Reader, c *spec.Cluster) {
	if c.Network.IPv6().Used() {
		r.Refuse(c.Network.Plugin+" gives pods no IPv6 addresses", "choose flannel, calico, cilium or kube-router", Chosen, spec.IPv6Stack)
	}
}

// Addon returns the chosen plugin as an add-on, for the plugin to complete.
func Addon(c *spec.Cluster) *addon.Addon {
	n := &c.Network
	n.Addons = []addon.Addon{{Name: n.Plugin, Namespace: metav1.NamespaceSystem, Adopt: n.Adopt, Early: true, Lasting: true}}
	return &n.Addons[0]
}

// SetPullPolicy sets the image pull policy of every container of the pod.
func SetPullPolicy(pod *corev1.PodSpec, policy string) {
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			list[i].ImagePullPolicy = corev1.PullPolicy(policy)
		}
	}
}
