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
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// Plugin is a network plugin that spray can install. Only Name and Configure are required.
type Plugin struct {
	// Name is its value of kube_network_plugin.
	Name string
	// Agent is the k8s-app label of its pod on each node, if that is known.
	Agent string
	// Sign tells the survey how to find a running copy, whoever has installed that.
	Sign survey.PluginSign
	// Variables are those of Kubespray's that it does not declare.
	Variables vars.PluginNames
	Traces    Traces

	// Configure reads its variables when it is the chosen one, and fills in c.Network.
	Configure func(r *spec.Reader, c *spec.Cluster)
	// ReplacesProxy reports whether the inventory has it do kube-proxy's work, even if spray leaves it alone.
	ReplacesProxy func(r *spec.Reader) bool
	// Prepare returns what a node needs before its kubelet starts. It is called whichever plugin is chosen.
	Prepare func(g *graph.Builder, h *spec.Host) []engine.Step
	// Own is set for a plugin whose objects are spray's. Any other is its publisher's, as an add-on.
	Own *Own
}

// Own has the steps of a plugin that is no add-on.
type Own struct {
	DaemonSet string
	Install   func(g *graph.Builder) []engine.Step
	// Attach connects a registered node.
	Attach func(g *graph.Builder, h *spec.Host) []engine.Step
}

// plugins are those that New was given.
var plugins []*Plugin

// Role connects the pods, with the plugin that the inventory chooses.
type Role struct{}

// New makes the plugins known, and returns the role. It is called once. The first is the default.
func New(all ...*Plugin) Role {
	var names []string
	for _, p := range all {
		p.Sign.Plugin, p.Variables.Plugin, names = p.Name, p.Name, append(names, p.Name)
		survey.KnowPlugins(p.Sign)
		vars.DeclarePlugin(p.Variables)
		spec.EmptiedByReset("a network plugin's directory", p.Traces.Files...)
		traces.add(p.Traces)
	}
	plugins = all
	survey.KnowPlugins(otherPlugins...)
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
	n, wanted := &c.Network, Chosen.Get(r)
	choosePlugin(r, n, c.Release.Kubernetes)
	n.ReplacesProxy = routerReplaces.Get(r) && wanted == "kube-router"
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
	if n.Agent == "" { // spray cannot know which of the standard programs the plugin calls, or brings itself
		for _, h := range r.Nodes() {
			h.Downloads.CNI.Members, h.Downloads.CNI.Loose = release.CNIPlugins(), true
		}
	}
}

// Addon returns the chosen plugin as an add-on, for the plugin to complete.
func Addon(c *spec.Cluster) *addon.Addon {
	n := &c.Network
	n.Addons = []addon.Addon{{Name: n.Plugin, Namespace: metav1.NamespaceSystem, Adopt: n.Adopt, Early: true, Lasting: true}}
	return &n.Addons[0]
}

// claimed adds to the steps that apply a plugin the one that records it as spray's. A new plugin is recorded
// first, so that half of one is finished; another's last, so that an adoption that is refused leaves no trace.
func claimed(c *spec.Cluster, api *kube.API, apply []engine.Step) []engine.Step {
	claim := []engine.Step{api.Objects(fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system}, data: {plugin: %s}}\n",
		layout.PluginRecord, c.Network.Plugin))}
	if c.Network.Adopt {
		return slices.Concat(apply, claim)
	}
	return slices.Concat(claim, apply)
}

func SetPullPolicy(pod *corev1.PodSpec, policy string) {
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			list[i].ImagePullPolicy = corev1.PullPolicy(policy)
		}
	}
}
