package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// gateTimeout lets a member that another step is repairing come back.
const gateTimeout = 30 * time.Second

// CanSpare returns the gate before h's member restarts: every other member must be healthy.
// One that is not serving may always restart. With fewer than three members an outage cannot be
// avoided, so it is announced, and a snapshot taken.
func (r Steps) CanSpare(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		state := r.Client.State(ctx)
		own := state.Member(h.Name, PeerURL(h))
		if own != nil && own.Learner {
			return nil, nil
		}
		changes := []engine.Change{{Summary: "check that etcd can spare " + h.Name, Kind: engine.Wait, Apply: func(ctx context.Context, _ engine.Target) error {
			return engine.Await(ctx, "etcd to be able to spare "+h.Name, gateTimeout, func(ctx context.Context) error { return r.spare(ctx, h) })
		}}}
		if voters, _ := state.Voters(); voters >= 3 || own == nil || !own.Healthy() {
			return changes, nil
		}
		engine.Warn(ctx, fmt.Sprintf("etcd has fewer than three members, so the API pauses while %s restarts", h.Name))
		snapshot, err := r.saveSnapshot(h, "").Plan(ctx, host)
		return append(changes, snapshot...), err
	})
}

// spare says why etcd cannot do without h's member now, or returns nil.
func (r Steps) spare(ctx context.Context, h *spec.Host) error {
	state := r.Client.State(ctx)
	own := state.Member(h.Name, PeerURL(h))
	// Asked twice: one slow answer must not pass for a member that is down.
	if (own == nil || !own.Healthy()) && r.Client.Serves(ctx, h.Name) != nil {
		return nil
	}
	if faults := faults(state, own); len(faults) > 0 || own == nil {
		return errors.New(strings.Join(append(faults, h.Name+" is needed for the quorum"), "; "))
	}
	return nil
}

// Healthy returns the step that waits until all members serve, as one cluster and without alarms.
func (r Steps) Healthy() engine.Step {
	return engine.Until("etcd to be healthy", gateTimeout, func(ctx context.Context, _ engine.Observer) error {
		if problems := r.Client.State(ctx).Problems(); len(problems) > 0 {
			return errors.New(strings.Join(problems, "; "))
		}
		return nil
	})
}

// awaitAgreed returns the step that waits until the cluster as a whole has moved to the line of v.
func (r Steps) awaitAgreed(v release.Version) engine.Step {
	return engine.Until("etcd to agree on version "+v.Line(), r.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		agreed, err := r.Client.ClusterVersion(ctx)
		if err == nil && !agreed.AtLeast(v.Major, v.Minor) {
			err = fmt.Errorf("it is still at %s", agreed.Line())
		}
		return err
	})
}
