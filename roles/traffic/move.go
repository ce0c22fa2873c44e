package traffic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
)

// AroundMove returns the step that notes whether a new pod on h gets an address and is reached from another node, and the check
// that this still holds once h has another runtime. The check waits by itself, so its error is final.
func AroundMove(g *graph.Builder, h *spec.Host) (measure engine.Step, verify func(context.Context) error) {
	const timeout, mostPeers = time.Minute, 3
	t := &nodeCheck{Builder: g, host: h}
	for _, peer := range g.Members(g.Cluster.Nodes()) {
		if peer != h && len(t.peers) < mostPeers {
			t.peers = append(t.peers, g.Survey.Host(peer.Name))
		}
	}
	measure = bookkeeping("note whether pods' traffic works", func(ctx context.Context, host engine.Target) error {
		if g.Skips(gateTraffic) {
			return nil
		}
		return t.measure(ctx, host)
	})
	return measure, func(ctx context.Context) error {
		if !slices.Contains(t.worked, checkAddress) {
			return nil
		}
		err := withTestPod(ctx, t.API, h, timeout, func(pod *corev1.Pod) error {
			if !slices.Contains(t.worked, checkReach) {
				return nil
			}
			return t.awaitReach(ctx, pod.Status.PodIP, timeout)
		})
		if err == nil || errors.Is(err, errNoTestPod) {
			return err
		}
		return engine.Permanent(fmt.Errorf("%w\nThis worked on the old runtime.\n(to go on regardless: --skip-gate %s)", err, gateTraffic))
	}
}
