package kubeproxy

import (
	"context"
	"fmt"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// WatchersBack holds a drain back after API servers have restarted. Each kube-proxy has lost its watch, perhaps several
// times, and waits out client-go's back-off. Until then it would send traffic to pods that the drain has ended.
// So it would while the controller managers choose a new leader. With a single node there is no other pod to send it to.
func WatchersBack(g *graph.Builder) []engine.Step {
	// The back-off is below a minute. Whatever is behind for longer has another fault, which is no reason to stop.
	const patience, usualBackOff = 75 * time.Second, 30 * time.Second
	if len(g.Cluster.Nodes()) < 2 || !g.Cluster.Rollout.Drain.Enabled {
		return nil
	}
	wait := func(ctx context.Context, _ engine.Target) error {
		nodes := g.Survey.Targets(func(h *survey.Host) bool {
			node := g.Live.Nodes[h.NodeName]
			return node != nil && kube.NodeReady(node) == nil
		})
		least := time.After(usualBackOff) // for where the probe itself is refused, as by an admission policy
		if err := g.API.AwaitWatchers(ctx, nodes, g.Survey.Keys.Cluster, g.Cluster.API.Port, g.Forks, patience); err != nil && ctx.Err() == nil {
			engine.Warn(ctx, fmt.Sprintf("Services may lag behind the drains: %v", err))
			select {
			case <-least:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	return graph.Do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{{Summary: "check that Services follow their pods", Kind: engine.Bookkeeping, Apply: wait}}, nil
	}))
}

const app = "kube-proxy"

// Install applies kube-proxy's objects, after the network's and the DNS's. Another installer's may name a control plane, so a takeover does too.
func (Role) Install(g *graph.Builder) { apply(g).Serves(graph.TakeOver) }

// Upgrade applies them last of all, so that their version shows that a hop is over.
func (Role) Upgrade(g *graph.Builder) { apply(g).AfterSettled(graph.AddonsInstalled) }

func apply(g *graph.Builder) *graph.Node {
	var all []engine.Step
	if g.Cluster.KubeProxy.Enabled {
		all = Install(g.Cluster, g.API)
		all[0] = g.RetryCrashing(app, all[0])
	}
	return g.AddOnce(graph.KubeProxyApplied, all...).Tags(app).AfterAPI().AfterSettled(graph.NetworkApplied, graph.DNSApplied)
}

// Rollouts waits until none of its pods is left from older settings.
func (Role) Rollouts(g *graph.Builder) []engine.Step {
	return vars.If(g.Cluster.KubeProxy.Enabled, graph.Do(RolledOut(g.Cluster, g.API)), nil)
}

// Supply names its image.
func (Role) Supply(g *graph.Builder, _ *spec.Host, s *graph.Supplies) {
	if g.Cluster.KubeProxy.Enabled {
		s.Daemons = append(s.Daemons, g.Cluster.Images.KubeProxy)
	}
}

// Workloads names its DaemonSet.
func (Role) Workloads(_ context.Context, w *health.Workloads) error {
	w.System("DaemonSet", app, graph.KubeProxyApplied, w.Own && w.Cluster.KubeProxy.Enabled)
	return nil
}

// Reset clears its tables.
func (Role) Reset(t *graph.Teardown) { t.Network = append(t.Network, Teardown()...) }
