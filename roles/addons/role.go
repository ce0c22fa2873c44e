// Package addons installs, changes and prunes add-ons: manifests and Helm releases.
package addons

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Role installs the add-ons of its catalog, and the operator's own.
type Role struct{ Catalog []Builtin }

const tags = "apps addons"

// All returns every add-on that the inventory asks for, the network plugin first.
func All(c *spec.Cluster) []addon.Addon { return slices.Concat(c.Network.Addons, Of(c).List) }

// For returns the installer of a graph's add-ons.
func For(g *graph.Builder) *Installer {
	return graph.Shared(g, func() *Installer {
		return &Installer{
			Cluster: g.Cluster, API: g.API, CA: g.Survey.Keys.Cluster,
			wanted: All(g.Cluster), fetcher: addonFetcher(g), kinds: &kube.Kinds{API: g.API},
		}
	})
}

// Install removes the add-ons that go, and then installs the others, which may need their names.
// All but the early ones wait for the nodes.
func (Role) Install(g *graph.Builder) {
	const remove = "addons/remove"
	// None is removed while it is in doubt which are wanted.
	g.AddOnce(remove, vars.If(g.Cluster.Faults.Of(spec.ForAddons) == nil, graph.Do(For(g).removeUnwanted()), nil)...).Tags(tags).AfterAPI()
	apply(g, func(a addon.Addon, n *graph.Node) {
		if n.AfterSettled(remove, graph.KubeProxyApplied); !a.Early {
			n.AfterSettled(graph.NodeReady)
		}
	})
	makeHostDirs(g)
	installKrew(g)
	enabled := Of(g.Cluster).Helm.Enabled
	for _, h := range g.ControlPlanes() {
		helm := g.Add(h, "download/helm", vars.If(enabled, installHelm(g.Cluster, h), nil)...).Tags(tags + " helm download").After(graph.FetcherReady).Before(graph.NodeJoined)
		if enabled { // two at once would share one download's files
			helm.Precedes(graph.NetworkApplied).Precedes(remove)
		}
	}
}

// makeHostDirs gives each node the directories that the add-ons' pods mount, before a runtime would make them for all to read.
func makeHostDirs(g *graph.Builder) {
	for _, a := range Of(g.Cluster).List {
		var dirs []engine.Step
		for _, dir := range a.HostDirs {
			dirs = append(dirs, steps.Directory(dir))
		}
		if dirs == nil {
			continue
		}
		for _, h := range g.Nodes() {
			g.Add(h, graph.Milestone("addons/"+a.Name+"-directories"), dirs...).Tags(tagsOf(a)).Before(graph.KubeletUp)
		}
	}
}

func tagsOf(a addon.Addon) string {
	return tags + " " + a.Name + " " + strings.ReplaceAll(a.Name, "-", "_")
}

// Upgrade fetches the add-ons' next versions before the hop stops anything, and applies them after the network and the DNS.
func (Role) Upgrade(g *graph.Builder) {
	var fetch []engine.Step
	for _, a := range All(g.Cluster) {
		fetch = append(fetch, For(g).prefetch(a))
	}
	g.AddOnce("addons/fetch", fetch...).BeforeAll(graph.SnapshotTaken)
	apply(g, func(_ addon.Addon, n *graph.Node) { n.AfterSettled(graph.NetworkApplied, graph.DNSApplied) })
}

// apply adds the nodes that install the built-in add-ons all at once, then the operator's one by one, and the node that waits
// for the pods of the other roles. order adds what else each add-on waits for.
func apply(g *graph.Builder, order func(addon.Addon, *graph.Node)) {
	in, s := For(g), Of(g.Cluster)
	var earlier []graph.Milestone
	for i, a := range s.List {
		name := graph.Milestone(health.AddonComponent + a.Name)
		n := g.AddOnce(name, slices.Concat(in.Apply(a), in.Await(a))...).Tags(tagsOf(a)).AfterAPI()
		if a.Definitions { // the network plugin may look for its kinds, and all the other add-ons follow that
			n.Precedes(graph.NetworkApplied)
		} else {
			order(a, n)
		}
		for _, first := range a.After {
			n.AfterSettled(graph.Milestone(health.AddonComponent + first))
		}
		if i >= s.Own {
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

// Supply names helm and krew, where a control plane may need them.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if d, ok := Of(g.Cluster).Krew.Downloads[h.Name]; ok {
		s.Programs = append(s.Programs, d)
	}
	helm := Of(g.Cluster).Helm
	if d, ok := helm.Downloads[h.Name]; ok && (helm.Enabled || slices.ContainsFunc(All(g.Cluster), hasChart)) {
		s.Programs = append(s.Programs, d)
	}
}

// Workloads lists the workloads of each installed add-on for the health check, even if no run waits for them.
// Only a network plugin has parts that need not be up. It goes by the cluster's records, and fetches no manifest.
func (Role) Workloads(ctx context.Context, w *health.Workloads) error {
	in := &Installer{API: w.Live.API}
	all, err := in.allRecords(ctx)
	if err != nil {
		return err
	}
	records := all.list()
	slices.SortFunc(records, func(a, b record) int { return strings.Compare(a.Name, b.Name) })
	lists, err := each(records, func(r record) ([]addon.Ref, error) {
		if r.Release == nil {
			return r.Objects, nil
		}
		live, err := in.release(ctx, r.Release.Namespace, r.Name)
		if err != nil || live == nil {
			return nil, err
		}
		return refs(live.Manifest, r.Release.Namespace)
	})
	for i, r := range records {
		own := health.Workload{Component: health.AddonComponent + r.Name, Node: graph.Milestone(health.AddonComponent + r.Name), Required: true, MayBeEmpty: true}
		var a addon.Addon
		if c := w.Cluster; c != nil && len(c.Network.Addons) > 0 && c.Network.Addons[0].Name == r.Name {
			a, own.Component, own.Node = c.Network.Addons[0], r.Name, graph.NetworkApplied
		}
		for _, ref := range lists[i] {
			o := &addon.Object{}
			o.SetAPIVersion(ref.APIVersion)
			o.SetKind(ref.Kind)
			o.SetName(ref.Name)
			if isWorkload(o) && awaits(a, o) {
				own.Ref = ref
				w.List = append(w.List, own)
			}
		}
	}
	return err
}
