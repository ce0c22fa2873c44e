package kubeproxy

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
)

// UpgradeAhead returns the steps that upgrade kube-proxy before the workers are drained. Its new pods watch the API at once,
// so AwaitWatchers has little to wait for. New settings stay for the end of the hop, since they may need the upgraded workers.
func UpgradeAhead(g *graph.Builder) []engine.Step {
	from, data := g.Live.KubeProxy, manifestDataOf(g.Cluster)
	if !g.Cluster.KubeProxy.Enabled || from.IsZero() || !from.Before(g.Hop.To) {
		return nil
	}
	data.HopMark, data.HopFrom = layout.HopMark, from.String()
	sameSettings := func(ctx context.Context, _ engine.Observer) (bool, error) {
		live, err := g.API.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, app, metav1.GetOptions{})
		return live.Spec.Template.Annotations[data.Mark] == data.Digest, kube.Pending(kube.IgnoreNotFound(err))
	}
	return append(graph.Do(graph.When(sameSettings, objects(g, renderManifest(data)))), Role{}.Rollouts(g)...)
}

// AwaitWatchers returns the step that delays a drain until each kube-proxy watches Services again. A restart of the API servers ends
// its watch, perhaps several times, and it waits out client-go's back-off. Until then, and while the controller managers elect a leader,
// it would send traffic to pods that the drain has ended. With a single node there is no other pod to send it to.
func AwaitWatchers(g *graph.Builder) []engine.Step {
	// A back-off is below a minute. There can be two: before the next watch, and before the list that follows if that watch is refused as too old.
	// Whatever is behind for longer has another fault, which is no reason to stop.
	const timeout, usualBackOff = 130 * time.Second, 30 * time.Second
	if len(g.Cluster.Nodes()) < 2 || !g.Cluster.Rollout.Drain.Enabled {
		return nil
	}
	wait := func(ctx context.Context, _ engine.Target) error {
		nodes := g.Survey.Targets(func(h *survey.Host) bool {
			node := g.Live.Nodes[h.NodeName]
			return node != nil && kube.NodeReady(node) == nil
		})
		least := time.After(usualBackOff) // for where the probe itself is refused, as by an admission policy
		if err := g.API.AwaitWatchers(ctx, nodes, g.Survey.Keys.Cluster, g.Cluster.API.Port, g.Forks, timeout); err != nil && ctx.Err() == nil {
			engine.Warn(ctx, fmt.Sprintf("Services may lag behind the drains: %v", err))
			select {
			case <-least:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	return graph.Do(graph.Always(engine.Change{Summary: "check that Services follow their pods", Kind: engine.Bookkeeping, Apply: wait}))
}
