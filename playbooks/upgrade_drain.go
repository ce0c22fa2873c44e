package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/spec"
)

// drainAround returns the steps before and after a node's upgrade. A node that is down is not drained.
// One that the operator has cordoned may still run pods, so it is drained too, and stays cordoned.
func (b *builder) drainAround(host *spec.Host) (drain, uncordon engine.Step) {
	policy := b.c.Rollout
	var failed atomic.Bool // the drain has then done with the cordon what the inventory asks
	drain = engine.StepFunc(func(ctx context.Context, observer engine.Observer) ([]engine.Change, error) {
		n, err := b.api.Node(ctx, host.NodeName)
		if err != nil || !policy.AlwaysCordon && !cluster.CordonedBySpray(n) && cluster.NodeReady(n) != nil {
			return nil, err
		}
		changes, err := b.api.Drain(host.NodeName, policy.Drain).Plan(ctx, observer)
		for i, change := range changes {
			changes[i].Apply = func(ctx context.Context, target engine.Target) error {
				err := change.Apply(ctx, target)
				failed.Store(err != nil)
				return err
			}
		}
		return changes, err
	})
	uncordon = engine.StepFunc(func(ctx context.Context, observer engine.Observer) ([]engine.Change, error) {
		changes, err := b.api.Uncordon(host.NodeName).Plan(ctx, observer)
		if len(changes) == 0 || failed.Load() {
			return nil, err
		}
		hold, err := b.hold("uncordon "+host.Name, policy.ConfirmAfter, policy.PauseAfter).Plan(ctx, observer)
		return append(hold, changes...), err
	})
	return drain, uncordon
}

// letWatchersReturn holds the workers' drains back after the API servers have restarted. Each kube-proxy has lost its
// watch several times, and waits out client-go's back-off, of which nothing tells. Until then it sends traffic to pods
// that a drain has ended. With a single worker there is no other pod to send it to.
func (b *builder) letWatchersReturn(h *hop) []engine.Step {
	const backOff = 30 * time.Second
	var workers int
	var planeMoves, workerMoves bool
	for _, host := range h.c.Nodes() {
		if host.Worker {
			workers++
		}
		moves := h.nodes[host.Name].Moves()
		planeMoves, workerMoves = planeMoves || moves && host.ControlPlane, workerMoves || moves && !host.ControlPlane
	}
	if workers < 2 || !workerMoves || !planeMoves && !h.ControlPlaneMoves || !h.c.Rollout.Drain.Enabled {
		return nil
	}
	return do(b.hold("drain the workers", false, backOff))
}

// hold asks the operator, or else pauses.
func (b *builder) hold(next string, ask bool, pause time.Duration) engine.Step {
	wait := func(ctx context.Context, _ engine.Target) error {
		if !ask {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			return ctx.Err()
		}
		b.asking.Lock()
		defer b.asking.Unlock()
		if yes, err := b.UI.Confirm(b.Stdin, fmt.Sprintf("Go on and %s?", next)); err != nil || !yes {
			return cmp.Or(err, errors.New("the operator stopped here; the same command carries on"))
		}
		return nil
	}
	return engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		if !ask && pause == 0 {
			return nil, nil
		}
		return []engine.Change{{Summary: "hold before the step to " + next, Kind: engine.Wait, Apply: wait}}, nil
	})
}
