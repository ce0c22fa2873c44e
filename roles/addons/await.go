package addons

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
)

// await waits for an add-on's workloads, Jobs and APIServices.
func (in *Installer) await(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	awaited := func(o *addon.Object) bool {
		return (isWorkload(o) || isJob(o) || o.GetKind() == "APIService") && awaits(a, o)
	}
	choose := in.chosen
	if a.Chart != nil {
		choose = in.released
	}
	objects, err := choose(ctx, a, awaited)
	if err != nil {
		return nil, err
	}
	w := &watch{Installer: in, restarts: map[types.UID]int32{}}
	wait := engine.Until(a.Name, spec.RolloutTimeout(in.Cluster), func(ctx context.Context, _ engine.Observer) error {
		return w.check(ctx, objects)
	})
	changes, err := graph.OnError(wait, func(ctx context.Context, _ engine.Target, err error) error {
		return fmt.Errorf("%w%s", err, w.logTail(ctx))
	}).Plan(ctx, nil)
	if err == nil && len(changes) > 0 && in.hasNoNetwork(ctx) {
		engine.Warn(ctx, a.Name+" is not awaited, since no node is Ready until you install a network plugin")
		return nil, nil
	}
	return changes, err
}

func isJob(o *addon.Object) bool { return o.GetKind() == "Job" && !addon.Custom(o) }

// noteJobs records the Jobs of a manifest that has come up.
func (in *Installer) noteJobs(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	jobs, err := in.chosen(ctx, a, isJob)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	return in.note(ctx, a, func(r *record) {
		r.Jobs = map[string]string{}
		for _, job := range jobs {
			r.Jobs[addon.RefOf(job.Object).String()] = digest(job.Object)
		}
	})
}

// hasNoNetwork reports whether the operator's own network plugin is still to come, from outside the inventory.
func (in *Installer) hasNoNetwork(ctx context.Context) bool {
	if plugin := in.Cluster.Network.Plugin; plugin != "cni" && plugin != "none" {
		return false
	}
	nodes, err := in.API.Nodes(ctx)
	return err == nil && !slices.ContainsFunc(slices.Collect(maps.Values(nodes)), func(n *corev1.Node) bool { return kube.NodeReady(n) == nil })
}

// watch is the state of one wait for an add-on.
type watch struct {
	*Installer
	restarts map[types.UID]int32 // as first seen
	// pod and container are those that were last seen not to be ready.
	pod       *corev1.Pod
	container string
}

func (w *watch) check(ctx context.Context, objects []placed) error {
	found, err := each(objects, func(p placed) (*addon.Object, error) { return p.live(ctx) })
	if err != nil {
		return err
	}
	for i, live := range found {
		switch {
		case live == nil && isJob(objects[i].Object): // it has cleaned up after itself
		case live == nil:
			err = errors.New("it does not exist")
		case isWorkload(live):
			err = w.checkWorkload(ctx, live)
		case isJob(live) && checkCondition(live, "Failed") == nil:
			err = engine.Permanent(errors.New("it has failed; delete it to have it run again"))
		case isJob(live):
			if err = checkCondition(live, "Complete"); err != nil {
				err = cmp.Or(w.checkPods(ctx, live), err)
			}
		default:
			err = checkCondition(live, "Available")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", addon.RefOf(objects[i].Object), err)
		}
	}
	return nil
}

// checkCondition returns nil if the object's condition is true, and otherwise why it is not.
func checkCondition(live *addon.Object, condition string) error {
	for _, c := range addon.Items(live, "status", "conditions") {
		if message, _ := c["message"].(string); c["type"] == condition && c["status"] == "True" {
			return nil
		} else if c["type"] == condition && message != "" {
			return errors.New(message)
		}
	}
	return fmt.Errorf("it is not %s yet", condition)
}

// workload has the fields in which a Deployment, DaemonSet or StatefulSet reports its progress.
type workload struct {
	Spec struct {
		Replicas       *int32                           `json:"replicas"`
		Selector       *metav1.LabelSelector            `json:"selector"`
		UpdateStrategy appsv1.StatefulSetUpdateStrategy `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64 `json:"observedGeneration"`
		Replicas               int32 `json:"replicas"`
		UpdatedReplicas        int32 `json:"updatedReplicas"`
		ReadyReplicas          int32 `json:"readyReplicas"`
		DesiredNumberScheduled int32 `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled int32 `json:"updatedNumberScheduled"`
		NumberReady            int32 `json:"numberReady"`
	} `json:"status"`
}

func workloadOf(live *addon.Object) (w workload, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &w)
	return w, err
}

// progress returns how many pods there should be, and how many of them are old or not ready.
func (w workload) progress() (wanted, behind int32) {
	s := w.Status
	wanted, updated, ready := s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberReady
	if w.Spec.Replicas != nil {
		wanted, updated, ready = *w.Spec.Replicas, s.UpdatedReplicas, s.ReadyReplicas
	}
	old := max(wanted, s.Replicas) - updated
	// Some leave old pods until the operator deletes them.
	if u := w.Spec.UpdateStrategy; u.Type == appsv1.OnDeleteStatefulSetStrategyType {
		old = 0
	} else if u.RollingUpdate != nil && u.RollingUpdate.Partition != nil {
		old -= *u.RollingUpdate.Partition
	}
	return wanted, max(0, old, wanted-ready)
}

func (w *watch) checkWorkload(ctx context.Context, live *addon.Object) error {
	load, err := workloadOf(live)
	if err != nil {
		return err
	}
	if load.Status.ObservedGeneration < live.GetGeneration() {
		return errors.New("its controller has not seen it yet")
	}
	wanted, behind := load.progress()
	if behind == 0 {
		return nil
	}
	// A dead node fails its own check. Its pod neither ends nor becomes ready.
	dead, err := w.API.DeadNodes(ctx)
	if err != nil {
		return err
	}
	if behind < wanted && int(behind) <= len(dead) {
		return nil
	}
	// A StatefulSet's pod does not move, since the node may come back with it.
	if live.GetKind() == "StatefulSet" && len(dead) > 0 {
		stranded, err := w.podsOn(ctx, live.GetNamespace(), load.Spec.Selector, dead)
		if err != nil {
			return err
		}
		if int(behind) <= len(stranded) {
			engine.Warn(ctx, fmt.Sprintf("%s starts again only when its node is back, or is taken out with `spray remove-node`", strings.Join(stranded, ", ")))
			return nil
		}
	}
	return cmp.Or(w.checkPods(ctx, live), fmt.Errorf("%d of %d pods are new and ready", max(0, wanted-behind), wanted))
}

// podsOn names the selected pods that are on those nodes.
func (w *watch) podsOn(ctx context.Context, namespace string, selector *metav1.LabelSelector, nodes map[string]bool) (names []string, _ error) {
	pods, err := w.API.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	for _, pod := range pods.Items {
		if nodes[pod.Spec.NodeName] {
			names = append(names, fmt.Sprintf("the pod %s/%s on %s", namespace, pod.Name, pod.Spec.NodeName))
		}
	}
	return names, err
}

// checkPods returns why a pod is not ready. The error is permanent once a pod has restarted three times during the wait.
func (w *watch) checkPods(ctx context.Context, live *addon.Object) (problem error) {
	load, err := workloadOf(live)
	if err != nil {
		return err
	}
	pods, err := w.API.CoreV1().Pods(live.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(load.Spec.Selector)})
	if err != nil {
		return err
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		err := kube.PodProblem(pod)
		if err == nil || pod.DeletionTimestamp != nil {
			continue
		}
		problem, w.pod, w.container = err, pod, ""
		var restarts int32
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if restarts = max(restarts, c.RestartCount); !c.Ready && w.container == "" {
				w.container = c.Name
			}
		}
		if first, seen := w.restarts[pod.UID]; !seen {
			w.restarts[pod.UID] = restarts
		} else if restarts-first >= 3 {
			return engine.Permanent(fmt.Errorf("pod %s keeps crashing", pod.Name))
		}
	}
	return problem
}

func (w *watch) logTail(ctx context.Context) string {
	if w.container == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	log, err := w.API.CoreV1().Pods(w.pod.Namespace).GetLogs(w.pod.Name, &corev1.PodLogOptions{Container: w.container, TailLines: new(int64(15))}).DoRaw(ctx)
	if log = bytes.TrimSpace(log); err != nil || len(log) == 0 {
		return ""
	}
	return fmt.Sprintf("\nthe end of the log of %s:\n%s", w.pod.Name, log)
}
