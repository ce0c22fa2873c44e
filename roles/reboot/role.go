package reboot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/node"
)

// The stages of a reboot. Each begins once the one before has ended well.
const (
	stageDone    graph.Milestone = "reboot/done"    // by an interrupted run, which may not have seen them come up
	stageDrained graph.Milestone = "reboot/drained" // by such a run
	stageCore    graph.Milestone = "reboot/core"
	stageWorker  graph.Milestone = "reboot/worker"
)

func chosen(g *graph.Builder) []*spec.Host {
	return slices.DeleteFunc(g.Hosts(), func(h *spec.Host) bool { return !g.Selects(h.Name) })
}

// Add adds a unit for each chosen host. done names those that only have to be seen to work.
func Add(g *graph.Builder, done []string, step Restarter) {
	stages := map[graph.Milestone][]*spec.Host{}
	for _, h := range chosen(g) {
		stage := stageWorker
		switch n := g.Live.Nodes[h.NodeName]; {
		case slices.Contains(done, h.Name):
			stage = stageDone
		case n != nil && kube.CordonedBySpray(n):
			stage = stageDrained
		case h.IsCore():
			stage = stageCore
		}
		stages[stage] = append(stages[stage], h)
	}
	// A member that is down goes first: no healthy one can be spared until it is back.
	down := func(h *spec.Host) bool {
		member := g.MemberOf(h.Machine)
		_, answers := g.Live.APIServers[h.Name]
		return member != nil && !member.Healthy() || h.ControlPlane && !answers
	}
	core := stages[stageCore]
	stages[stageCore] = slices.Concat(slices.DeleteFunc(slices.Clone(core), func(h *spec.Host) bool { return !down(h) }), slices.DeleteFunc(core, down))

	var after []graph.Milestone
	for _, stage := range []graph.Milestone{stageDone, stageDrained, stageCore, stageWorker} {
		if len(stages[stage]) == 0 {
			continue
		}
		if stage == stageWorker && slices.ContainsFunc(chosen(g), (*spec.Host).IsControlPlane) {
			const watchers = "reboot/watchers"
			g.AddOnce(watchers, kubeproxy.AwaitWatchers(g)...).AfterAll(after...)
			after = []graph.Milestone{watchers}
		}
		for _, h := range stages[stage] {
			all, roll := unit(g, h, step(h))
			g.Add(h, stage, all...).AfterAll(after...).Roll(roll)
		}
		after = []graph.Milestone{stage}
	}
	for _, h := range chosen(g) {
		g.Add(h, "reboot/finish", clearMark()).AfterAll(after...)
	}
}

// unit returns the steps that reboot h and wait for each of its roles, and the roll around them.
func unit(g *graph.Builder, h *spec.Host, reboot engine.Step) ([]engine.Step, *engine.Roll) {
	has, roll, all := g.Survey.Host(h.Name), &engine.Roll{}, append(restart(h, reboot), awaitCore(g, h)...)
	member := h.EtcdMember && has.EtcdData
	if h.IsNode() || !member {
		roll = g.NodeRoll(h)
	}
	gates := roll.Before
	if member {
		roll.Budgets, gates = append(roll.Budgets, g.EtcdBudget), append(slices.Clone(gates), etcd.For(g).CanSpare(h))
		// With fewer than three the gate refuses nothing, and takes a snapshot.
		if voters, _ := g.Live.Etcd.Voters(); voters >= 3 {
			roll.Before = gates
		}
	}
	if !has.Joined || g.Live.Nodes[h.NodeName] == nil {
		roll.Before = gates
		return all, roll
	}
	policy := g.Cluster.Rollout
	drain, uncordon := node.DrainAround(g, h)
	// The gates come before the drain, which is in vain if they refuse; and again after it, since it may take minutes.
	roll.Before = slices.Concat(roll.Before, graph.Do(node.ConfirmOrPause(g, "reboot "+h.Name, policy.ConfirmBefore, policy.PauseBefore), drain), gates)
	// The DNS is asked after the uncordon, since it may have had no other node to run on.
	var back atomic.Bool
	isBack := graph.Always(engine.Change{Kind: engine.Wait, Apply: func(context.Context, engine.Target) error { back.Store(true); return nil }})
	roll.After = graph.Do(uncordon)
	for _, resolves := range dns.AwaitDNS(g, h) {
		roll.After = append(roll.After, graph.When(func(context.Context, engine.Observer) (bool, error) { return back.Load(), nil }, resolves))
	}
	return slices.Concat(all, graph.Do(reported(g.API, h.NodeName, g.Cluster.StartTimeout)), node.AwaitReady(g, h), graph.Do(isBack)), roll
}

// awaitCore returns the steps that wait for h's etcd member and its control plane, as far as it has those.
func awaitCore(g *graph.Builder, h *spec.Host) (all []engine.Step) {
	has := g.Survey.Host(h.Name)
	if h.EtcdMember && has.EtcdData {
		all = append(all, engine.Until("etcd", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error { return g.Etcd.Serves(ctx, h.Name) }))
	}
	if has.APIServer != nil {
		all = append(all, planeServes(g, h))
	}
	return all
}

// planeServes returns the step that waits for a control plane's three pods.
func planeServes(g *graph.Builder, h *spec.Host) engine.Step {
	c, _ := g.Plane(h)
	runs := c.Release
	return engine.Until("the control plane", g.Cluster.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		if err := g.API.Ready(ctx, h.Name, runs); err != nil {
			return err
		}
		if err := probe.Health(ctx, host, runs.ControllerManagerHealth.URL()); err != nil {
			return err
		}
		return probe.Health(ctx, host, runs.SchedulerHealth.URL())
	})
}

// reported returns the step that waits until what the API says of a node and its DaemonSets' pods is from after the reboot. A quick
// host is back before anything has noticed that it was gone.
func reported(api *kube.API, name string, timeout time.Duration) engine.Step {
	return engine.Until("the kubelet to report from the new boot", timeout, func(ctx context.Context, host engine.Observer) error {
		state, err := readState(ctx, host)
		if err != nil {
			return err
		}
		node, err := api.Node(ctx, name)
		if err != nil {
			return err
		}
		if node.Status.NodeInfo.BootID != state.BootID {
			return errors.New("its node still has the old boot ID")
		}
		pods, err := api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
		if err != nil {
			return err
		}
		for i := range pods.Items {
			if pod := &pods.Items[i]; stale(pod, state.Asked) {
				return fmt.Errorf("the pod %s/%s has not started again", pod.Namespace, pod.Name)
			}
		}
		return nil
	})
}

// stale reports whether a DaemonSet's pod passes for ready by a container that the reboot has ended.
func stale(pod *corev1.Pod, asked time.Time) bool {
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "DaemonSet" || kube.PodProblem(pod) != nil {
		return false
	}
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil && !c.State.Running.StartedAt.After(asked)
	})
}

// Rebooted names the chosen hosts that an unfinished command has rebooted already.
func Rebooted(ctx context.Context, g *graph.Builder) (done []string, _ error) {
	type answer struct {
		bootState
		err error
	}
	hosts := chosen(g)
	for i, a := range parallel.Map(g.Forks, hosts, func(h *spec.Host) (a answer) {
		a.bootState, a.err = readState(ctx, g.Survey.Host(h.Name).Target)
		return a
	}) {
		if a.err != nil {
			return nil, a.err
		} else if a.Done {
			done = append(done, hosts[i].Name)
		}
	}
	if len(done) > 0 {
		g.Info("Carrying on from an unfinished run, which has rebooted " + strings.Join(done, ", ") + ".")
	}
	return done, nil
}

// Check runs the gates that can be judged before the first host goes down.
func Check(ctx context.Context, g *graph.Builder, done []string) error {
	if err := RefuseOwnHost(g.State, chosen(g)); err != nil {
		return err
	}
	drained := map[string]bool{}
	for _, h := range chosen(g) {
		drained[h.NodeName] = !slices.Contains(done, h.Name)
	}
	for _, m := range g.Source.Machines() {
		if node := g.Live.Nodes[m.NodeName]; node != nil && kube.CordonedBySpray(node) && !g.Selects(m.Name) {
			g.Warn(m.Name + " is still cordoned by an earlier run; finish that command, or reboot it too")
		}
	}
	policy := g.Cluster.Rollout.Drain
	if !policy.Enabled || policy.Fallback || !policy.FailOnFailure || g.Skips(node.GateBudgets) {
		return nil
	}
	problems, err := g.API.BlockingBudgets(ctx, g.Cluster.Release.PolicyAPI, policy.PodSelector, func(node string) bool { return drained[node] })
	if err != nil || len(problems) == 0 {
		return err
	}
	return fmt.Errorf("%s\nadd replicas, loosen the budget, or override it with -e drain_fallback_enabled=true\n(to go on regardless: --skip-gate %s)",
		strings.Join(problems, "\n"), node.GateBudgets)
}
