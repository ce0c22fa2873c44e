package traffic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Install has a pod on each joining node and a pod on one other node reach each other, before the node counts as joined.
func (Role) Install(g *graph.Builder) {
	if !g.Cluster.Network.Managed || g.Skips(gateTraffic) || g.Skips(graph.NetworkGate) {
		return
	}
	var serving, joining []*spec.Host
	for _, h := range g.Nodes() {
		switch node := g.Live.Nodes[h.NodeName]; {
		case node == nil || !metav1.HasAnnotation(node.ObjectMeta, layout.JoinedMark) && !g.Survey.Host(h.Name).Inherited("kubelet"):
			if g.Selects(h.Name) && g.Intends(h.Name, graph.Converge) {
				joining = append(joining, h)
			}
		case kube.NodeReady(node) == nil:
			serving = append(serving, h)
		}
	}
	// Without the API, a node that has long been there looks new.
	if len(joining)+len(serving) < 2 || g.Live.API == nil && g.Survey.Founding == nil {
		return
	}
	peer := &sharedPod{Builder: g}
	var choose sync.Once
	for _, h := range joining {
		check := bookkeeping("check that pods reach another node's", func(ctx context.Context, _ engine.Target) error {
			// In a new cluster the peer is the first node to be ready, so that no one host's failure holds up the rest.
			if choose.Do(func() { peer.host = slices.Concat(serving, []*spec.Host{h})[0] }); peer.host == h {
				return nil
			}
			return checkJoin(ctx, peer, h, serving)
		})
		g.Add(h, "traffic/pods", check).Tags("node").After(graph.NodeReady).Before(graph.NodeJoined)
	}
}

// checkJoin fails unless pods on h and on the peer reach each other. Where those of two nodes that serve already do not either,
// as under a policy that denies all, the test says nothing about h.
func checkJoin(ctx context.Context, peer *sharedPod, h *spec.Host, serving []*spec.Host) error {
	err := peer.exchange(ctx, h)
	if errors.Is(err, errNoAnswer) && len(serving) > 1 && errors.Is(peer.control(ctx, serving[1]), errNoAnswer) {
		err = fmt.Errorf("%w: those on %s and %s do not reach each other either", errNoTestPod, peer.host.Name, serving[1].Name)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, errNoTestPod):
		engine.Warn(ctx, fmt.Sprintf("pods' traffic is not checked: %v", err))
		return nil
	}
	return fmt.Errorf("%w\nThe firewalls of both hosts must trust the pods' range %s, and all between them must pass the traffic of %s. Mend that, and run the same command again.\n"+
		"(to go on regardless: --skip-gate %s)", err, peer.Cluster.Network.Pods, peer.Cluster.Network.Plugin, gateTraffic)
}

// sharedPod is a test pod that exists while any check uses it.
type sharedPod struct {
	*graph.Builder
	host *spec.Host

	mu    sync.Mutex
	users int
	pod   *corev1.Pod

	controlOnce sync.Once
	controlErr  error
}

// control returns the outcome of one exchange with a node that serves already.
func (s *sharedPod) control(ctx context.Context, h *spec.Host) error {
	s.controlOnce.Do(func() { s.controlErr = s.exchange(ctx, h) })
	return s.controlErr
}

// use calls fn with the pod, which may have no address yet.
func (s *sharedPod) use(ctx context.Context, fn func(*corev1.Pod) error) (err error) {
	s.mu.Lock()
	if s.users == 0 {
		s.pod, err = createTestPod(ctx, s.API, s.host)
	}
	if err != nil {
		s.mu.Unlock()
		return err
	}
	pod := s.pod
	s.users++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users--; s.users == 0 {
			err = errors.Join(err, removeTestPods(ctx, s.API, s.host))
		}
	}()
	return fn(pod)
}

// exchange has the pod and a new one on h call each other, at each of their addresses.
func (s *sharedPod) exchange(ctx context.Context, h *spec.Host) error {
	return s.use(ctx, func(there *corev1.Pod) error {
		return withTestPod(ctx, s.API, h, s.Cluster.StartTimeout, func(here *corev1.Pod) error {
			there, err := awaitAddress(ctx, s.API, there, s.Cluster.StartTimeout)
			if err != nil {
				return fmt.Errorf("on %s: %w", s.host.Name, err)
			}
			if err := s.call(ctx, h, here, there); err != nil {
				return err
			}
			return s.call(ctx, s.host, there, here)
		})
	})
}

var errNoAnswer = errors.New("pods on different nodes cannot reach each other")

// callScript connects from the network of the pod whose UID matches a pattern, to each of its arguments.
// Nothing listens there, so a refusal is the answer. A firewall gives silence, or "No route to host".
const callScript = `for f in $(grep -lsE %s /proc/[0-9]*/cgroup); do
	if read -r name <"${f%%/*}/comm" && [ "$name" = pause ]; then net=${f%%/*}/ns/net; fi
done 2>/dev/null
[ -n "$net" ] || { echo its runtime hides its network; exit 3; }
command -v bash >/dev/null || { echo the host has no bash to connect with; exit 3; }
for address; do
	said=$(LC_ALL=C nsenter --net="$net" timeout 2 bash -c ': <"/dev/tcp/$0/9"' "$address" 2>&1)
	case $said in *'Connection refused'*) ;; *) said=${said##*: }; echo "$address: ${said:-no answer}"; exit 1 ;; esac
done`

// call waits until a pod on h gets an answer from another. The other nodes take a moment to learn a new node's range.
func (s *sharedPod) call(ctx context.Context, h *spec.Host, from, to *corev1.Pod) error {
	const timeout, untestable = 45 * time.Second, 3
	addresses := []string{to.Status.PodIP}
	for _, ip := range to.Status.PodIPs {
		addresses = append(addresses, ip.IP)
	}
	cmd := engine.Sh(callScript, "pod"+strings.ReplaceAll(string(from.UID), "-", "[-_]"))
	cmd.Script = "set -- " + engine.QuoteAll(slices.Compact(addresses)) + "\n" + cmd.Script
	var last error
	err := engine.Await(ctx, "a pod on "+from.Spec.NodeName+" to reach one on "+to.Spec.NodeName, timeout, func(ctx context.Context) error {
		_, err := s.Survey.Host(h.Name).Target.Query(ctx, cmd)
		switch exit, ran := errors.AsType[*engine.ExitError](err); {
		case ran && exit.Status == untestable:
			last = fmt.Errorf("%w on %s: %w", errNoTestPod, h.Name, err)
			return engine.Permanent(last)
		case ran:
			last = fmt.Errorf("%w: from %s to %s at %w", errNoAnswer, from.Spec.NodeName, to.Spec.NodeName, err)
		}
		return err
	})
	if err != nil && last != nil && ctx.Err() == nil {
		return last
	}
	return err
}
