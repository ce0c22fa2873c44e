package addons

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const tags = "apps addons"

// All returns every add-on that the inventory asks for, the network plugin first.
func All(c *spec.Cluster) []addon.Addon { return slices.Concat(c.Network.Addons, Of(c).List) }

// For returns the installer of a graph's add-ons.
func For(g *graph.Builder) *Installer {
	return graph.Shared(g, func() *Installer {
		return &Installer{Cluster: g.Cluster, API: g.API, CA: g.Survey.Keys.Cluster, Wanted: All(g.Cluster), Fetcher: addonFetcher(g)}
	})
}

// Install first removes the add-ons that go, since a successor may need their names. All but the early ones wait for the nodes.
func (Role) Install(g *graph.Builder) {
	const remove = "addons/remove"
	// None is removed while it is in doubt which are wanted.
	g.AddOnce(remove, vars.If(g.Cluster.Faults.Of(spec.ForAddons) == nil, graph.Do(For(g).Remove()), nil)...).Tags(tags).AfterAPI()
	apply(g, func(a addon.Addon, n *graph.Node) {
		if n.AfterSettled(remove, graph.KubeProxyApplied); !a.Early {
			n.AfterSettled(graph.NodeReady)
		}
	})
	enabled := Of(g.Cluster).Helm.Enabled
	for _, h := range g.ControlPlanes() {
		helm := g.Add(h, "download/helm", vars.If(enabled, InstallHelm(g.Cluster, h), nil)...).Tags(tags + " helm download").After(graph.FetcherReady).Before(graph.NodeJoined)
		if enabled { // two at once would share one download's files
			helm.Precedes(graph.NetworkApplied).Precedes(remove)
		}
	}
}

// Upgrade stops a hop, before it stops anything, if an add-on's next version cannot be had. The add-ons follow the network and the DNS.
func (Role) Upgrade(g *graph.Builder) {
	var fetch []engine.Step
	for _, a := range All(g.Cluster) {
		fetch = append(fetch, For(g).Fetch(a))
	}
	g.AddOnce("addons/fetch", fetch...).BeforeAll(graph.SnapshotTaken)
	apply(g, func(_ addon.Addon, n *graph.Node) { n.AfterSettled(graph.NetworkApplied, graph.DNSApplied) })
}

// apply installs the add-ons that spray knows all at once, and then the operator's one by one. order adds what else each waits for.
// It also waits for the pods of the other roles.
func apply(g *graph.Builder, order func(addon.Addon, *graph.Node)) {
	in, s := For(g), Of(g.Cluster)
	var earlier []graph.Milestone
	for i, a := range s.List {
		name := graph.Milestone(health.AddonComponent + a.Name)
		n := g.AddOnce(name, slices.Concat(in.Apply(a), in.Settle(a))...).Tags(tags).Tags(a.Name).Tags(strings.ReplaceAll(a.Name, "-", "_")).AfterAPI()
		if order(a, n); i >= s.Own {
			n.AfterSettled(earlier...)
		}
		if i > s.Own {
			n.AfterAll(earlier[i-1])
		}
		earlier = append(earlier, name)
	}
	g.AddOnce(graph.AddonsInstalled).Tags(tags).AfterSettled(earlier...)
	var rollouts []engine.Step
	for _, role := range spec.RolesWith[graph.Roller](g.Source) {
		rollouts = append(rollouts, role.Rollouts(g)...)
	}
	g.AddOnce(graph.RolledOut, rollouts...).Tags("apps").AfterAll(graph.NetworkApplied, graph.DNSApplied, graph.KubeProxyApplied)
}

// Supply names helm, where a control plane may need it.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if helm, needed := Helm(g.Cluster, h, All(g.Cluster)); needed {
		s.Programs = append(s.Programs, helm)
	}
}

// Workloads names those of each installed add-on. One that no run waits for is checked all the same; only a plugin has parts that need not be up.
func (Role) Workloads(ctx context.Context, w *health.Workloads) error {
	var plugins []addon.Addon
	if w.Cluster != nil {
		plugins = w.Cluster.Network.Addons
	}
	installed, err := (&Installer{API: w.Live.API, Wanted: plugins}).Workloads(ctx)
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		own := health.Workload{Component: health.AddonComponent + name, Node: graph.Milestone(health.AddonComponent + name), Required: true, MayIdle: true}
		if len(plugins) > 0 && plugins[0].Name == name {
			own.Component, own.Node = name, graph.NetworkApplied
		}
		for _, own.Ref = range installed[name] {
			w.List = append(w.List, own)
		}
	}
	return err
}
