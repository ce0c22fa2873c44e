package network

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// Install applies the plugin, and attaches each registered node.
func (r Role) Install(g *graph.Builder) {
	r.Upgrade(g)
	for _, h := range g.Nodes() {
		var attach []engine.Step
		if p := named(g.Cluster.Network.Plugin); p.Attach != nil {
			attach = graph.WithSkipHint(p.Attach(g, h)...)
		}
		g.Add(h, graph.NodeAttached, attach...).Tags("network flannel").After(graph.NodeRegistered, graph.DaemonImagesReady).AfterAll(graph.NetworkApplied)
	}
}

// Upgrade applies the plugin.
func (Role) Upgrade(g *graph.Builder) {
	var apply []engine.Step
	p := named(g.Cluster.Network.Plugin)
	for _, a := range pluginAddons(g) {
		apply = addons.For(g).Apply(a)
	}
	if p.Finish != nil {
		apply = append(apply, p.Finish(g)...)
	}
	if p.Own != nil {
		apply = p.Own.Install(g)
	} else if g.Cluster.Network.Managed {
		apply = withRecord(g.Cluster, g.API, apply)
	}
	n := g.AddOnce(graph.NetworkApplied, apply...).Tags("network policy-controller").Tags(strings.Join(g.Cluster.Network.Known, " ")).AfterAPI()
	n.Serves(g.FollowsEndpoint() | vars.If(g.Cluster.Network.NamesNodes, graph.Resize, 0))
	if g.Cluster.Network.Adopt { // the old pods must not wait for a pull
		n.AfterSettled(graph.DaemonImagesReady)
	}
}

// Manifests implements addons.Patchable.
func (Role) Manifests(c *spec.Cluster) map[string][]byte {
	if own := named(c.Network.Plugin).Own; own != nil {
		return map[string][]byte{c.Network.Plugin: own.Manifest(c)}
	}
	return nil
}

// withRecord adds the step that records the plugin as spray's to those that apply it. A new plugin is recorded first, so that
// a rerun finishes a partial install; an adopted one last, so that a refused adoption leaves no trace.
func withRecord(c *spec.Cluster, api *kube.API, apply []engine.Step) []engine.Step {
	record := []engine.Step{api.Objects(fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system}, data: {plugin: %s}}\n",
		layout.PluginRecord, c.Network.Plugin))}
	if c.Network.Adopt {
		return slices.Concat(apply, record)
	}
	return slices.Concat(record, apply)
}

// pluginAddons returns the plugin if it is an add-on. If the operator skips the network gate, the add-on waits for none of its pods.
func pluginAddons(g *graph.Builder) []addon.Addon {
	list := slices.Clone(g.Cluster.Network.Addons)
	if len(list) > 0 && g.Skips(graph.NetworkGate) {
		list[0].Awaits = addon.Nothing
	}
	return list
}

// Rollouts waits until none of the plugin's pods is left from older settings.
func (Role) Rollouts(g *graph.Builder) (waits []engine.Step) {
	if own := named(g.Cluster.Network.Plugin).Own; own != nil && !g.Skips(graph.NetworkGate) {
		waits = graph.Do(g.API.DaemonSetRolledOut(own.DaemonSet, g.Cluster.Network.Agent, spec.RolloutTimeout(g.Cluster)))
	}
	for _, a := range pluginAddons(g) {
		waits = addons.For(g).Await(a)
	}
	return graph.WithSkipHint(waits...)
}

// Prepare returns what the plugins need on h before its kubelet starts.
func Prepare(g *graph.Builder, h *spec.Host) (all []engine.Step) {
	for _, p := range plugins {
		if p.Prepare != nil {
			all = append(all, p.Prepare(g, h)...)
		}
	}
	return all
}

// Ready returns the wait for the plugin's pod on h, where spray knows which that is.
func Ready(g *graph.Builder, h *spec.Host) []engine.Step {
	// Until it has been applied, which in an upgrade comes last, another installer's copy may have other labels.
	if n := g.Cluster.Network; n.Agent != "" && !n.Adopt {
		return graph.Do((&kube.Pods{API: g.API, App: n.Agent, Node: h.NodeName, NeedsRange: n.NodeRanges}).Ready(g.Cluster.StartTimeout))
	}
	return nil
}

// Agents returns the k8s-app label of each plugin's pod on a node.
func Agents() (labels []string) {
	for _, p := range plugins {
		if p.Agent != "" {
			labels = append(labels, p.Agent)
		}
	}
	return labels
}

// Supply names the images of a plugin that is no add-on. An add-on's are in its manifests.
func (Role) Supply(g *graph.Builder, _ *spec.Host, s *graph.Supplies) {
	if n := g.Cluster.Network; len(n.Addons) == 0 {
		s.Daemons = append(s.Daemons, n.Images...)
	}
}

// Stage names the images that an add-on runs on every node.
func (Role) Stage(g *graph.Builder, _ *graph.Hop, _ *spec.Host, s *graph.Staging) {
	if n := g.Cluster.Network; len(n.Addons) > 0 {
		s.NetworkImages = append(s.NetworkImages, n.Images...)
	}
}

// Examine finds a Ready node whose pods the other nodes have no route to.
func (Role) Examine(e *health.Exam) {
	if e.Cluster == nil || e.Node == nil || !e.Report.Ready || !e.Cluster.Network.Managed || e.Cluster.Network.Adopt {
		return
	}
	if p := named(e.Cluster.Network.Plugin); p.Announced != nil && !p.Announced(e.Node) {
		e.Check(p.Name, func(context.Context) ([]health.Finding, error) {
			text := p.Name + " has not announced " + e.Has.Name + ", so pods on other nodes cannot reach its pods"
			return []health.Finding{health.Problem(e.Has.Name, p.Name, text, health.Runs(health.ClusterCommand, "%s has it announced again"))}, nil
		})
	}
}

// Workloads names the DaemonSet of a plugin that is no add-on, and those of plugins that spray did not install.
func (Role) Workloads(ctx context.Context, w *health.Workloads) error {
	for _, p := range plugins {
		if p.Own != nil {
			w.System("DaemonSet", p.Own.DaemonSet, graph.NetworkApplied, w.Own && w.Cluster.Network.Plugin == p.Name)
		}
	}
	if len(w.Live.Settings.Network.Others) == 0 {
		return nil
	}
	sets, err := w.Live.API.AppsV1().DaemonSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	for i := range sets.Items {
		if plugin := survey.PluginOf(&sets.Items[i]); plugin != "" {
			w.List = append(w.List, health.Workload{Ref: kube.ReadinessOf(&sets.Items[i]).Ref, Component: plugin})
		}
	}
	return err
}
