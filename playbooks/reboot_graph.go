package playbooks

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/reboot"
)

// The stages of a reboot. Each begins once the one before has ended well.
const (
	rebootDone     = "reboot/done"    // by an interrupted run, which may not have seen them come up
	rebootDrained  = "reboot/drained" // by such a run
	rebootCore     = "reboot/core"
	rebootWatchers = "reboot/watchers"
	rebootWorker   = "reboot/worker"
	rebootFinish   = "reboot/finish"
)

// reboots adds a unit for each chosen host. done names those that only have to be seen to work.
func (b *builder) reboots(done []string, step func(*spec.Host) engine.Step) {
	stages := map[string][]*spec.Host{}
	for _, h := range b.chosen() {
		stage := rebootWorker
		switch node := b.live.Nodes[h.NodeName]; {
		case slices.Contains(done, h.Name):
			stage = rebootDone
		case node != nil && kube.CordonedBySpray(node):
			stage = rebootDrained
		case isCore(h.Machine):
			stage = rebootCore
		}
		stages[stage] = append(stages[stage], h)
	}
	// A member that is down goes first: no healthy one can be spared until it is back.
	down := func(h *spec.Host) bool {
		member := b.memberOf(h.Machine)
		_, answers := b.live.APIServers[h.Name]
		return member != nil && !member.Healthy() || h.ControlPlane && !answers
	}
	core := stages[rebootCore]
	stages[rebootCore] = slices.Concat(slices.DeleteFunc(slices.Clone(core), func(h *spec.Host) bool { return !down(h) }), slices.DeleteFunc(core, down))

	var after []engine.Need
	for _, stage := range []string{rebootDone, rebootDrained, rebootCore, rebootWorker} {
		if len(stages[stage]) == 0 {
			continue
		}
		if stage == rebootWorker && slices.ContainsFunc(b.chosen(), func(h *spec.Host) bool { return h.ControlPlane }) {
			b.add(rebootWatchers, "", "", b.watchersBack(), after...)
			after = []engine.Need{engine.AfterAll(rebootWatchers)}
		}
		for _, h := range stages[stage] {
			b.rebootUnit(stage, h, step(h), after)
		}
		after = []engine.Need{engine.AfterAll(stage)}
	}
	for _, h := range b.chosen() {
		b.add(rebootFinish, h.Name, "", do(reboot.Finish()), after...)
	}
}

func (b *builder) rebootUnit(name string, h *spec.Host, restart engine.Step, needs []engine.Need) {
	has, roll, steps := b.survey.Host(h.Name), &engine.Roll{}, do(restart)
	member, node := h.EtcdMember && has.EtcdData, has.Joined && b.live.Nodes[h.NodeName] != nil
	if h.IsNode() || !member {
		roll = b.nodeRoll(h)
	}
	gates := roll.Before
	if member {
		roll.Budgets, gates = append(roll.Budgets, b.etcdBudget), append(slices.Clone(gates), b.etcd.CanSpare(h))
		// With fewer than three the gate refuses nothing, and takes a snapshot.
		if voters, _ := b.live.Etcd.Voters(); voters >= 3 {
			roll.Before = gates
		}
		steps = append(steps, engine.Until("etcd", b.c.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
			return b.etcd.Client.Serves(ctx, h.Name)
		}))
	}
	if has.APIServer != nil {
		steps = append(steps, b.planeServes(h))
	}
	if !node {
		roll.Before = gates
		b.add(name, h.Name, "", steps, needs...).Roll = roll
		return
	}
	policy := b.c.Rollout
	drain, uncordon := b.drainAround(h)
	// The gates come before the drain, which is in vain if they refuse; and again after it, since it may take minutes.
	roll.Before = slices.Concat(roll.Before, do(b.hold("reboot "+h.Name, policy.ConfirmBefore, policy.PauseBefore), drain), gates)
	steps = slices.Concat(steps, do(reboot.Reported(b.api, h.NodeName, b.c.StartTimeout)), b.ready(h))
	// The DNS is asked after the uncordon, since it may have had no other node to run on.
	var back atomic.Bool
	steps = append(steps, engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{{Kind: engine.Wait, Apply: func(context.Context, engine.Target) error { back.Store(true); return nil }}}, nil
	}))
	roll.After = do(uncordon)
	for _, resolves := range b.resolves(h) {
		roll.After = append(roll.After, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			if !back.Load() {
				return nil, nil
			}
			return resolves.Plan(ctx, host)
		}))
	}
	b.add(name, h.Name, "", steps, needs...).Roll = roll
}

// planeServes waits for a control plane's three pods.
func (b *builder) planeServes(h *spec.Host) engine.Step {
	role, _ := b.plane(h)
	runs := role.Cluster.Release
	return engine.Until("the control plane", b.c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		if err := b.api.Ready(ctx, h.Name, runs); err != nil {
			return err
		}
		if err := probe.Health(ctx, host, runs.ControllerManagerHealth.URL()); err != nil {
			return err
		}
		return probe.Health(ctx, host, runs.SchedulerHealth.URL())
	})
}
