package controlplane

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
)

var (
	gateAPIServers = graph.NewGate("api-servers")
	gateAPIs       = graph.NewGate("removed-apis")
	gateEndings    = graph.NewGate("endings")
	gateFlags      = graph.NewGate("control-plane-flags")
)

// Upgrade replaces each control plane's three pods as one unit, and renews their certificates with them.
// The cluster's configuration is recorded after all nodes are upgraded.
func (Role) Upgrade(g *graph.Builder) {
	// The new version's access rules come first: its certificates may have no rights without them.
	g.AddOnce(graph.AccessGranted, For(g).access()...).AfterAll(graph.UpstreamsMounted)
	for _, h := range g.Members(g.Cluster.ControlPlanes()) {
		if !g.Selects(h.Name) || g.Ahead(g.Hop, h) {
			g.Add(h, graph.PlaneUpgraded).AfterAll(graph.AccessGranted)
			continue
		}
		s, e, roll := For(g), etcd.For(g), g.NodeRoll(h)
		s.Renew, roll.Before = slices.Contains(g.Hop.ControlPlanes, h.Name), append(graph.Do(e.Healthy()), roll.Before...)
		apiServer, manager, scheduler := s.pods(h)
		all := slices.Concat(s.storeCAs(h), s.inputs(h), graph.Do(s.kubeadmFile(h), apiServer, manager, scheduler, e.Healthy()))
		g.Add(h, graph.PlaneUpgraded, all...).AfterAll(graph.AccessGranted).Roll(roll)
	}
	g.AddOnce(graph.ClusterRecorded, For(g).record()).AfterAll(graph.NodeUpgraded)
}

// UpgradeNode waits for the three pods, which a new kubelet may restart.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if g.Hop.Moves(h) && h.ControlPlane && !g.Ahead(g.Hop, h) {
		apiServer, manager, scheduler := For(g).pods(h)
		u.Pods = append(u.Pods, apiServer, manager, scheduler)
	}
}

// CheckUpgrade adds the gates that every API server is ready, that nothing uses what a hop removes, and that no flag is lost.
func (Role) CheckUpgrade(g *graph.Builder, hops []*graph.Hop) {
	g.ClusterGate(gateAPIServers, func(ctx context.Context) ([]string, error) { return checkAPIServers(ctx, g) })
	g.ClusterGate(gateAPIs, func(ctx context.Context) ([]string, error) { return checkAPIs(ctx, g, hops) })
	g.ClusterGate(gateEndings, func(ctx context.Context) ([]string, error) { return checkEndings(ctx, g, hops) })
	for _, h := range g.Chosen(g.Cluster.Hosts) {
		GateFlags(g, hops[0].Cluster, h.Name)
	}
}

// GateFlags adds the gate that the host's inherited pods lose no flag with c's settings.
func GateFlags(g *graph.Builder, c *spec.Cluster, host string) {
	g.HostGate(host, gateFlags, func(context.Context, engine.Observer) ([]string, error) {
		return LostFlags(c, g.Survey.Host(host)), nil
	})
}

func checkAPIServers(ctx context.Context, g *graph.Builder) (problems []string, _ error) {
	for _, h := range g.Cluster.ControlPlanes() {
		has := g.Survey.Host(h.Name)
		if !has.Reachable() {
			problems = append(problems, h.Name+" cannot be reached")
			continue
		}
		runs, _ := release.For(g.Versions[h.Name].APIServer) // the planner has accepted it
		if has.APIServer == nil || g.Interrupted(has, release.APIServer) {
			continue
		}
		if err := graph.Patiently(ctx, "the API server of "+h.Name, func(ctx context.Context) error { return g.API.Ready(ctx, h.Name, runs) }); err != nil {
			problems = append(problems, fmt.Sprintf("%v; `spray cluster` repairs it", err))
		}
	}
	return problems, nil
}

// checkAPIs looks for clients that still use what a hop stops serving, and for objects that have no successor.
func checkAPIs(ctx context.Context, g *graph.Builder, hops []*graph.Hop) (problems []string, _ error) {
	var used map[string]bool
	for _, h := range hops {
		if h.From.SameLine(h.To) {
			continue
		}
		for _, api := range h.Cluster.Release.RemovedAPIs() {
			if used == nil {
				used = g.API.Requested(ctx)
			}
			name := api.GroupVersion + "/" + api.Resource
			objects, err := g.API.Dependents(ctx, api)
			switch {
			case err != nil:
				return nil, err
			case len(objects) > 0 && api.Successor == "":
				problems = append(problems, fmt.Sprintf("%s ends %s; delete %s first", h.To.Line(), name, strings.Join(objects, ", ")))
			case len(objects) > 0:
				problems = append(problems, fmt.Sprintf("%s stops serving %s, through which %s was last applied; go no further than %s, and there apply it as %s",
					h.To.Line(), name, strings.Join(objects, ", "), h.From.Line(), api.Successor))
			case !used[name] || api.Successor == "":
			// Kubernetes' own parts use an old version until the minor before its end, and the only one of a group to the last.
			case h.From.SameLine(hops[0].From) && !strings.HasPrefix(name, "extensions/"):
				problems = append(problems, fmt.Sprintf("%s stops serving %s, which a client has asked for; the audit log shows which, and %s replaces it", h.To.Line(), name, api.Successor))
			default:
				engine.Warn(ctx, fmt.Sprintf("%s stops serving %s, which has been asked for, perhaps by Kubernetes itself", h.To.Line(), name))
			}
		}
	}
	return problems, nil
}

// checkEndings looks for use of what a hop ends. The spec and the host checks cover cgroups, proxy modes and cloud providers.
func checkEndings(ctx context.Context, g *graph.Builder, hops []*graph.Hop) (problems []string, _ error) {
	for _, h := range hops {
		if h.From.SameLine(h.To) {
			continue
		}
		for _, ending := range h.Cluster.Release.Ends() {
			users, err := g.API.Users(ctx, ending, g.Live.Nodes)
			if err != nil {
				return nil, err
			}
			if len(users) > 0 {
				problems = append(problems, fmt.Sprintf("%s; in use by %s", ending.Message, strings.Join(users, ", ")))
			}
		}
	}
	return problems, nil
}
