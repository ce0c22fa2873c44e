package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// drainAround returns the steps before and after a node's upgrade. A node that is down is not drained.
// One that the operator has cordoned may still run pods, so it is drained too, and stays cordoned.
func (b *builder) drainAround(host *spec.Host) (drain, uncordon engine.Step) {
	policy := b.c.Rollout
	var failed atomic.Bool // the drain has then done with the cordon what the inventory asks
	drain = engine.StepFunc(func(ctx context.Context, observer engine.Observer) ([]engine.Change, error) {
		n, err := b.api.Node(ctx, host.NodeName)
		if err != nil || !policy.AlwaysCordon && !kube.CordonedBySpray(n) && kube.NodeReady(n) != nil {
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
		if !host.ControlPlane || err != nil {
			return changes, err
		}
		if busy, err := b.api.RunsWorkloads(ctx, host.NodeName); err != nil || !busy && !host.Worker {
			return changes, err
		}
		// Its drain follows another control plane's restart.
		first, err := steps.Group(b.watchersBack()).Plan(ctx, observer)
		return append(first, changes...), err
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

// letWatchersReturn stands between the control planes and the workers' drains. It does not ask
// whether this run has restarted an API server: an interrupted one may have, a moment ago.
func (b *builder) letWatchersReturn(h *hop) []engine.Step {
	if !slices.ContainsFunc(h.c.Nodes(), func(host *spec.Host) bool { return !host.ControlPlane && h.nodes[host.Name].Moves() }) {
		return nil
	}
	return b.watchersBack()
}

// watchersBack holds a drain back after API servers have restarted. Each kube-proxy has lost its watch, perhaps several
// times, and waits out client-go's back-off. Until then it would send traffic to pods that the drain has ended.
// So it would while the controller managers choose a new leader. With a single node there is no other pod to send it to.
func (b *builder) watchersBack() []engine.Step {
	// The back-off is below a minute. Whatever is behind for longer has another fault, which is no reason to stop.
	const patience, usualBackOff = 75 * time.Second, 30 * time.Second
	if len(b.c.Nodes()) < 2 || !b.c.Rollout.Drain.Enabled {
		return nil
	}
	wait := func(ctx context.Context, _ engine.Target) error {
		nodes := b.survey.Targets(func(h *survey.Host) bool {
			node := b.live.Nodes[h.NodeName]
			return node != nil && kube.NodeReady(node) == nil
		})
		least := time.After(usualBackOff) // for where the probe itself is refused, as by an admission policy
		if err := b.api.AwaitWatchers(ctx, nodes, b.survey.Keys.Cluster, b.c.API.Port, b.Forks, patience); err != nil && ctx.Err() == nil {
			engine.Warn(ctx, fmt.Sprintf("Services may lag behind the drains: %v", err))
			select {
			case <-least:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	return do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{{Summary: "check that Services follow their pods", Kind: engine.Bookkeeping, Apply: wait}}, nil
	}))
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
