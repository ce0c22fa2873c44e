package removal

import (
	"cmp"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/node"
)

// Add adds the nodes that drain the leavers, take them out of etcd, reset them with the teardown's roles, and delete their Nodes.
func Add(g *graph.Builder, leavers []*Leaver, asked spec.Removal, teardown []graph.Resetter) {
	const drain, leave, retire, gone = "remove/drain", "remove/etcd", "remove/apiserver", "remove/node"
	// Dead members go first: that is the order in which each removal keeps the quorum.
	rank := func(l *Leaver) int { return vars.If(l.Member != nil && !l.Member.Healthy(), 0, 1) }
	slices.SortStableFunc(leavers, func(a, b *Leaver) int { return cmp.Compare(rank(a), rank(b)) })
	var cordons, drains, leaves, deletions []engine.Step
	for _, l := range leavers {
		if l.Node {
			cordons, drains = append(cordons, g.API.Drain(l.NodeName, spec.DrainPolicy{})), append(drains, drainToRemove(g, l, asked)...)
			deletions = append(deletions, node.Delete(g.API, l.NodeName))
		}
		if l.Member != nil {
			leaves = append(leaves, etcd.For(g).Leave(l.Member))
		}
	}
	if len(cordons) < 2 { // else pods would move from one leaver to the next
		cordons = nil
	}
	g.AddOnce(drain, slices.Concat(cordons, drains)...).Serves(graph.Resize).First()
	g.AddOnce(leave, leaves...).Serves(graph.Resize).AfterAll(graph.APIServerUp).AfterSettled(graph.PlaneSettled, graph.ProxyUp)
	if len(leaves) > 0 {
		etcd.SaveMembers(g, "remove/members", leave)
	}
	deletion := g.AddOnce(gone, deletions...).Serves(graph.Resize).AfterAll(leave)
	for _, l := range leavers {
		if has := g.Survey.Host(l.Name); l.Reset {
			g.Intents[l.Name] = graph.Converge
			g.AddOn(l.Name, retire, controlplane.StopAPIServer(has.Machine, g.Cluster.API.Port)).AfterAll(leave)
			g.Reset(has, teardown...).After(retire)
			deletion.AfterOn(graph.Erased, l.Name)
		}
	}
}

// drainToRemove returns the steps that drain a leaver, and wait for its volumes to detach.
func drainToRemove(g *graph.Builder, l *Leaver, asked spec.Removal) []engine.Step {
	d := g.Cluster.Rollout.Drain
	// The kubelet of a superseded host listens to its own API server, so no eviction would end.
	d.Enabled, d.FailOnFailure = !g.Survey.Host(l.Name).Superseded(), !asked.Ungraceful
	if asked.Ungraceful || !d.Enabled {
		return graph.Do(g.API.Drain(l.NodeName, d))
	}
	return graph.Do(g.API.Drain(l.NodeName, d), node.VolumesDetached(g.API, l.NodeName, d.Timeout))
}
