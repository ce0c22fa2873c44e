package fromdocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/runtime"
	"github.com/spray/spray/roles/traffic"
)

const (
	downloaded graph.Milestone = "docker/download"
	watched    graph.Milestone = "docker/watchers"
	moved      graph.Milestone = "docker/move"
)

// movers returns the nodes that move, in their order: one that an interrupted run has drained, the workers, the control planes.
// So a fault that all of them have shows where it costs least.
func movers(g *graph.Builder) []*spec.Host {
	rank := func(h *spec.Host) int {
		if n := g.Live.Nodes[h.NodeName]; n != nil && kube.CordonedBySpray(n) {
			return 0
		}
		return vars.If(h.IsCore(), 2, 1)
	}
	hosts := slices.DeleteFunc(g.Nodes(), func(h *spec.Host) bool { return !h.Runtime.FromDocker() })
	slices.SortStableFunc(hosts, func(a, b *spec.Host) int { return cmp.Compare(rank(a), rank(b)) })
	return hosts
}

// Add adds the nodes of the move. Every host has its programs before the first is drained, and a host that fails stops the rest.
func Add(g *graph.Builder) {
	g.AddOnce(watched, kubeproxy.AwaitWatchers(g)...).AfterAll(downloaded)
	previous := ""
	for _, h := range movers(g) {
		var fetch steps.Group
		for _, d := range runtime.Of(h).Downloads(h) {
			fetch = append(fetch, d)
		}
		g.Add(h, downloaded, fetch, preinstall.Modules(g.Cluster, h))
		all, roll := unit(g, h)
		if n := g.Add(h, moved, all...).AfterAll(watched).Roll(roll); previous != "" {
			n.AfterOn(moved, previous)
		}
		previous = h.Name
	}
}

// unit returns the steps that move h, and the roll around them. Its pods stay on Docker until containerd has their images.
func unit(g *graph.Builder, h *spec.Host) ([]engine.Step, *engine.Roll) {
	measure, reachable := traffic.AroundMove(g, h)
	begin := engine.Change{Summary: "move " + h.Name + " from Docker to containerd", Kind: engine.Disruptive, Apply: func(context.Context, engine.Target) error { return nil }}
	all := slices.Concat(graph.Do(graph.Always(begin)), runtime.Of(h).Service(g.Cluster, h), images(g, h))
	for _, step := range kubelet.For(g).Move(h, works(g, h, spec.ContainerdRuntime, reachable), works(g, h, spec.DockerRuntime, nil)) {
		all = append(all, graph.OnError(step, sayWhere(h)))
	}
	all = append(all, node.NoteRuntime(g, h), steps.Purge{Paths: []string{"/var/lib/dockershim"}})

	roll, policy := g.NodeRoll(h), g.Cluster.Rollout
	gates := roll.Before
	if usesDockerForEtcd(g, h) {
		gates = append(slices.Clone(gates), etcd.For(g).CanSpare(h))
	}
	// With this mark, `spray cluster` lifts a cordon that an interrupted move has left.
	mark := func(summary string, edit func(*corev1.Node)) engine.Step {
		return graph.OfKind(engine.Bookkeeping, g.API.EditNode(h.NodeName, summary, edit, nil))
	}
	drain, uncordon := node.DrainAround(g, h)
	// The gates come before the drain, which is in vain if they refuse; and again after it, since it may take minutes.
	roll.Before = slices.Concat(roll.Before, graph.Do(
		awaitReady(g, h), node.ConfirmOrPause(g, "move "+h.Name+" to containerd", policy.ConfirmBefore, policy.PauseBefore), measure,
		mark("note why "+h.NodeName+" is drained", func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, layout.RepinMark, "true") }), drain,
	), gates)
	roll.After = graph.Do(uncordon, mark("forget why "+h.NodeName+" was drained", func(n *corev1.Node) {
		if !kube.CordonedBySpray(n) {
			delete(n.Annotations, layout.RepinMark)
		}
	}))
	return all, roll
}

// usesDockerForEtcd reports whether h's member may be a container: a static pod, or a service that spray has not taken over.
func usesDockerForEtcd(g *graph.Builder, h *spec.Host) bool {
	return h.EtcdMember && (h.Paths.StackedEtcd || g.Survey.Host(h.Name).Inherited("etcd"))
}

// awaitReady returns the gate that the node works now, without which nothing would tell that it has come back.
func awaitReady(g *graph.Builder, h *spec.Host) engine.Step {
	if g.Skips(graph.NodesGate) || g.Interrupted(g.Survey.Host(h.Name), "kubelet") {
		return graph.Always()
	}
	return engine.Until("the node to be Ready on Docker", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		n, err := g.API.Node(ctx, h.NodeName)
		if err == nil && kube.NodeReady(n) != nil {
			err = fmt.Errorf("%w (to move it regardless: --skip-gate %s)", kube.NodeReady(n), graph.NodesGate)
		}
		return err
	})
}

// works returns the check that the node reports that runtime, that the pods which stay on it and are ready now are so again, and
// that its API server and its member serve. last, if not nil, follows all that.
func works(g *graph.Builder, h *spec.Host, name string, last func(context.Context) error) kubelet.Check {
	list := func(ctx context.Context) (*corev1.PodList, error) {
		return g.API.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + h.NodeName})
	}
	return func(ctx context.Context) func(context.Context) error {
		var before []corev1.Pod
		if pods, err := list(ctx); err == nil { // with the API down, the rest of the check must do
			before = pods.Items
		}
		return func(ctx context.Context) error {
			n, err := g.API.Node(ctx, h.NodeName)
			if err != nil {
				return err
			}
			if reported := n.Status.NodeInfo.ContainerRuntimeVersion; !strings.HasPrefix(reported, name+":") {
				return errors.New("its node still reports " + reported)
			}
			now, err := list(ctx)
			if err != nil {
				return err
			}
			if err := podsAreBack(before, now.Items, name); err != nil {
				return err
			}
			if err := serves(ctx, g, h); err != nil || last == nil {
				return err
			}
			return last(ctx)
		}
	}
}

func serves(ctx context.Context, g *graph.Builder, h *spec.Host) error {
	if usesDockerForEtcd(g, h) {
		if err := g.Etcd.Serves(ctx, h.Name); err != nil {
			return err
		}
	}
	if c, _ := g.Plane(h); h.ControlPlane {
		return g.API.Ready(ctx, h.Name, c.Release)
	}
	return nil
}

// podsAreBack fails unless each static pod and DaemonSet that had a ready pod has one in that runtime. Until the kubelet
// reports, a pod passes for ready by the containers that it had.
func podsAreBack(before, now []corev1.Pod, runtime string) error {
	identity := func(pod *corev1.Pod) string {
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
			return "the DaemonSet " + path.Join(pod.Namespace, owner.Name)
		}
		return "the static pod " + path.Join(pod.Namespace, pod.Name)
	}
	problems := map[string]error{}
	for i := range now {
		pod := &now[i]
		problem := kube.PodProblem(pod)
		if problem == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !strings.HasPrefix(c.ContainerID, runtime+":") }) {
			problem = fmt.Errorf("pod %s has not started in %s yet", pod.Name, runtime)
		}
		if earlier, seen := problems[identity(pod)]; !seen || earlier != nil {
			problems[identity(pod)] = problem
		}
	}
	for i := range before {
		pod := &before[i]
		if !staysOnNode(pod) || kube.PodProblem(pod) != nil {
			continue
		}
		if problem, exists := problems[identity(pod)]; !exists {
			return errors.New(identity(pod) + " has no pod on the node")
		} else if problem != nil {
			return problem
		}
	}
	return nil
}

// sayWhere returns the handler that adds to a failure which runtime the kubelet is left on.
func sayWhere(h *spec.Host) func(context.Context, engine.Target, error) error {
	return func(ctx context.Context, host engine.Target, cause error) error {
		_, err := host.Query(ctx, engine.Sh(`grep -qx After=docker.service' .*' /etc/systemd/system/kubelet.service`))
		if err != nil {
			return cause
		}
		return fmt.Errorf("%w\n%s is on Docker again, and the move has stopped; `journalctl -u containerd` there may say why", cause, h.Name)
	}
}
