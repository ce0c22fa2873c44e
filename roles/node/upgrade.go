package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubeproxy"
)

// GateBudgets refuses drains that a disruption budget would never allow.
var GateBudgets = graph.NewGate("disruption-budgets")

// CheckUpgrade adds the gates that every node is Ready, can be drained, and stays within the version skew.
func (Role) CheckUpgrade(g *graph.Builder, hops []*graph.Hop) {
	g.ClusterGate("skew", func(context.Context) ([]string, error) { return checkSkew(g.State, hops[len(hops)-1]), nil })
	g.ClusterGate(graph.NodesGate, func(ctx context.Context) ([]string, error) { return checkNodes(ctx, g) })
	g.ClusterGate(GateBudgets, func(ctx context.Context) ([]string, error) { return checkBudgets(ctx, g, hops) })
}

// Upgrade takes the control planes' nodes, and then the workers. Once the cluster's objects have followed, all must be Ready.
func (Role) Upgrade(g *graph.Builder) {
	const planesDone = "upgrade/controlplane-nodes"
	between := g.AddOnce(planesDone, awaitWatchers(g)...)
	for _, h := range g.Members(g.Cluster.Nodes()) {
		if h.ControlPlane {
			upgrade(g, h).AfterAll(graph.PlaneUpgraded)
			between.AfterOn(graph.NodeUpgraded, h.Name)
		} else {
			upgrade(g, h).AfterAll(planesDone)
		}
		if g.Selects(h.Name) && !g.Skips(graph.NodesGate) {
			g.Add(h, graph.NodeReady, append(AwaitReady(g, h), dns.AwaitDNS(g, h)...)...).AfterAll(graph.RolledOut)
		}
	}
}

// upgrade adds the unit that drains a node once for all that moves on it. One that stays as it is still gets the labels of the new
// version, and loses a cordon that an interrupted run left.
func upgrade(g *graph.Builder, h *spec.Host) *graph.Node {
	if !g.Selects(h.Name) || g.Live.Nodes[h.NodeName] == nil {
		return g.Add(h, graph.NodeUpgraded)
	}
	var u graph.Unit
	for _, role := range spec.RolesWith[graph.UnitUpgrader](g.Source) {
		role.UpgradeNode(g, h, &u)
	}
	all := slices.Concat(u.Programs, u.Pods, u.System)
	if !g.DryRun { // a node that is down has no unit, so its own steps begin with the hooks too
		all = slices.Concat(u.Hooks, all)
	}
	if g.Hop.Moves(h) {
		if all = slices.Concat(all, AwaitReady(g, h), u.Verify); JoinedWith(g.Live.Nodes[h.NodeName]) == "" { // it was inherited, and is now spray's
			all = append(all, joined(g, h)...)
		}
	}
	policy, roll := g.Cluster.Rollout, g.NodeRoll(h)
	drain, uncordon := DrainAround(g, h)
	roll.Budgets, roll.After = append(roll.Budgets, u.Budgets...), graph.Do(uncordon)
	roll.Before = slices.Concat(roll.Before, u.Gates, graph.Do(ConfirmOrPause(g, "upgrade "+h.Name, policy.ConfirmBefore, policy.PauseBefore)), u.Hooks, graph.Do(drain))
	n := g.Add(h, graph.NodeUpgraded, slices.Concat(all, graph.Do(label(g, h)), u.Finish)...).Roll(roll)
	for _, other := range u.After {
		n.AfterOn(graph.NodeUpgraded, other)
	}
	return n
}

// DrainAround returns the steps before and after a node's upgrade. A node that is down is not drained.
// One that the operator has cordoned may still run pods, so it is drained too, and stays cordoned.
func DrainAround(g *graph.Builder, host *spec.Host) (drain, uncordon engine.Step) {
	policy := g.Cluster.Rollout
	var failed atomic.Bool // the drain has then done with the cordon what the inventory asks
	drain = engine.StepFunc(func(ctx context.Context, observer engine.Observer) ([]engine.Change, error) {
		n, err := g.API.Node(ctx, host.NodeName)
		if err != nil || !policy.AlwaysCordon && !kube.CordonedBySpray(n) && kube.NodeReady(n) != nil {
			return nil, err
		}
		changes, err := graph.OnError(g.API.Drain(host.NodeName, policy.Drain), func(_ context.Context, _ engine.Target, err error) error {
			failed.Store(true)
			return err
		}).Plan(ctx, observer)
		if !host.ControlPlane || err != nil {
			return changes, err
		}
		if busy, err := g.API.RunsWorkloads(ctx, host.NodeName); err != nil || !busy && !host.Worker {
			return changes, err
		}
		// Its drain follows another control plane's restart.
		first, err := steps.Group(kubeproxy.AwaitWatchers(g)).Plan(ctx, observer)
		return append(first, changes...), err
	})
	uncordon = engine.StepFunc(func(ctx context.Context, observer engine.Observer) ([]engine.Change, error) {
		changes, err := g.API.Uncordon(host.NodeName).Plan(ctx, observer)
		if len(changes) == 0 || failed.Load() {
			return nil, err
		}
		hold, err := ConfirmOrPause(g, "uncordon "+host.Name, policy.ConfirmAfter, policy.PauseAfter).Plan(ctx, observer)
		return append(hold, changes...), err
	})
	return drain, uncordon
}

// awaitWatchers returns the waits between the control planes' upgrades and the workers' drains. It does not ask whether this run has
// restarted an API server: an interrupted one may have, a moment ago.
func awaitWatchers(g *graph.Builder) []engine.Step {
	if !slices.ContainsFunc(g.Hop.Cluster.Nodes(), func(h *spec.Host) bool { return !h.ControlPlane && g.Hop.Moves(h) }) {
		return nil
	}
	return append(kubeproxy.UpgradeAhead(g), kubeproxy.AwaitWatchers(g)...)
}

// ConfirmOrPause returns the step that asks the operator whether to go on, or else pauses.
func ConfirmOrPause(g *graph.Builder, next string, ask bool, pause time.Duration) engine.Step {
	if !ask && pause == 0 {
		return graph.Always()
	}
	wait := func(ctx context.Context, _ engine.Target) error {
		if !ask {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			return ctx.Err()
		}
		if yes, err := g.Ask(fmt.Sprintf("Go on and %s?", next)); err != nil || !yes {
			return cmp.Or(err, errors.New("the operator stopped here; the same command carries on"))
		}
		return nil
	}
	return graph.Always(engine.Change{Summary: "hold before the step to " + next, Kind: engine.Wait, Apply: wait})
}

func checkNodes(ctx context.Context, g *graph.Builder) (problems []string, _ error) {
	if g.Live.APIErr != nil {
		return nil, g.Live.APIErr
	}
	for _, h := range g.Cluster.Nodes() {
		node, has := g.Live.Nodes[h.NodeName], g.Survey.Host(h.Name)
		switch {
		case !g.Selects(h.Name):
		case node == nil || !has.Joined:
			engine.Warn(ctx, h.Name+" has not joined, so it is left out; `spray scale` adds it at the version that the cluster runs")
		case kube.CordonedBySpray(node) || g.Interrupted(has, "kubelet", "containerd"):
		case kube.NodeReady(node) != nil:
			problems = append(problems, fmt.Sprintf("%s is not Ready (%v); repair it with `spray cluster`, or take it out with `spray remove-node %[1]s`", h.Name, kube.NodeReady(node)))
		}
	}
	return problems, nil
}

// checkSkew refuses to leave behind a member that spray cannot upgrade, where the skew would not allow it.
func checkSkew(r *survey.State, last *graph.Hop) (problems []string) {
	for _, s := range r.Strays() {
		behind := false
		if s.Node {
			kubelet, _ := release.ParseVersion(r.Live.Nodes[s.Name].Status.NodeInfo.KubeletVersion)
			rel, err := release.For(kubelet)
			behind = err != nil || kubelet.Minor+rel.KubeletSkew < last.To.Minor
		}
		if behind || s.ControlPlane || s.Member != nil {
			problems = append(problems, s.String())
		} else {
			r.Warn(s.String() + "; it is not upgraded")
		}
	}
	return problems
}

func checkBudgets(ctx context.Context, g *graph.Builder, hops []*graph.Hop) ([]string, error) {
	drained := map[string]bool{}
	for _, h := range hops {
		for _, host := range h.Cluster.Nodes() {
			drained[host.NodeName] = drained[host.NodeName] || h.Moves(host)
		}
	}
	runs, err := release.For(hops[0].From)
	if err != nil {
		return nil, err
	}
	return BlockingBudgets(ctx, g, runs.PolicyAPI, drained)
}

// BlockingBudgets describes the disruption budgets that would stop a drain of those nodes, for the gate GateBudgets.
func BlockingBudgets(ctx context.Context, g *graph.Builder, policyAPI string, drained map[string]bool) ([]string, error) {
	policy := g.Cluster.Rollout.Drain
	if !policy.Enabled || policy.Fallback || !policy.FailOnFailure || !slices.Contains(slices.Collect(maps.Values(drained)), true) {
		return nil, nil
	}
	problems, err := g.API.BlockingBudgets(ctx, policyAPI, policy.PodSelector, func(node string) bool { return drained[node] })
	if len(problems) > 0 {
		problems = append(problems, "add replicas, loosen the budget, or override it with -e drain_fallback_enabled=true")
	}
	return problems, err
}

// HopBack returns the hop that takes each node from what it runs back to the spec, and leaves the control plane alone.
func HopBack(r *survey.State, c *spec.Cluster) *graph.Hop {
	hop := &graph.Hop{Cluster: c, AtRuntime: map[release.Version]*spec.Cluster{}, Node: map[string]release.Node{}}
	hop.From, hop.To, hop.Components = r.NewestPlane(), c.Release.Kubernetes, c.Release.Components
	for _, h := range r.Members(c.Nodes()) {
		runs, live := r.Versions[h.Name], r.Live.Nodes[h.NodeName]
		n := release.Node{Name: h.Name, Kubelet: h.Release.Kubernetes}
		n.KubeletMoves = runs.Kubelet != n.Kubelet || live != nil && kube.CordonedBySpray(live) || r.Interrupted(r.Survey.Host(h.Name), "kubelet", "containerd")
		if !runs.Containerd.IsZero() && !h.Runtime.Foreign() {
			if n.Containerd, hop.AtRuntime[h.Release.Containerd] = h.Release.Containerd, c; runs.Containerd != n.Containerd {
				n.ContainerdSteps = []release.Version{n.Containerd}
			}
		}
		hop.Node[h.Name], hop.Nodes = n, append(hop.Nodes, n)
	}
	return hop
}
