package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
)

// ErrNoPodRange is the state of a new Node. It can last a minute after the API servers have restarted.
var ErrNoPodRange = errors.New("the controller manager has not given the node a pod range")

// PodProblem returns why a pod is not ready, or nil.
func PodProblem(pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return fmt.Errorf("pod %s is terminating", pod.Name)
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return nil
		}
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return fmt.Errorf("pod %s cannot be scheduled: %s", pod.Name, c.Message)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := c.State.Waiting; w != nil {
			return fmt.Errorf("pod %s: %s %s", pod.Name, w.Reason, w.Message)
		}
	}
	return fmt.Errorf("pod %s is not ready", pod.Name)
}

// Pods watches the pods of one of spray's workloads in kube-system come up.
type Pods struct {
	API *API
	App string // their k8s-app label
	// Node, if set, narrows them to that node's.
	Node string
	// NeedsRange says that they crash until that Node has its pod range, so those crashes do not count.
	NeedsRange bool
	// Needs, if set, are pods without which these cannot work. Their problem is named first, with their log.
	Needs *Pods

	mu       sync.Mutex
	restarts map[string]int32 // as first seen
}

// Check returns why no pod is ready, or nil. Once it has seen a pod crash twice, its error is permanent.
func (p *Pods) Check(ctx context.Context) error {
	if p.Needs != nil {
		if err := p.Needs.Check(ctx); err != nil {
			return err
		}
	}
	pods, err := p.list(ctx)
	if err != nil {
		return err
	}
	ready, problem := false, fmt.Errorf("no %s pod has been created yet", p.App)
	for _, pod := range pods.Items {
		err := PodProblem(&pod)
		if err == nil {
			ready = true
			continue
		}
		if err := p.checkRange(ctx, &pod); err != nil {
			return err
		}
		if problem = err; p.crashing(&pod) {
			return engine.Permanent(fmt.Errorf("pod %s keeps crashing", pod.Name))
		}
	}
	if ready {
		return nil
	}
	return problem
}

// checkRange fails if the pod has crashed on a Node that lacks the range which it needs.
func (p *Pods) checkRange(ctx context.Context, pod *corev1.Pod) error {
	if has := pod.Status.ContainerStatuses; !p.NeedsRange || len(has) == 0 || has[0].RestartCount == 0 {
		return nil
	}
	node, err := p.API.Node(ctx, p.Node)
	if err == nil && node.Spec.PodCIDR == "" {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.restarts, pod.Name)
		return ErrNoPodRange
	}
	return err
}

func (p *Pods) list(ctx context.Context) (*corev1.PodList, error) {
	options := metav1.ListOptions{LabelSelector: "k8s-app=" + p.App}
	if p.Node != "" {
		options.FieldSelector = "spec.nodeName=" + p.Node
	}
	return p.API.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, options)
}

func (p *Pods) crashing(pod *corev1.Pod) bool {
	if len(pod.Status.ContainerStatuses) == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	count := pod.Status.ContainerStatuses[0].RestartCount
	if _, seen := p.restarts[pod.Name]; !seen {
		if p.restarts == nil {
			p.restarts = map[string]int32{}
		}
		p.restarts[pod.Name] = count
	}
	return count-p.restarts[pod.Name] >= 2 && pod.Status.ContainerStatuses[0].State.Running == nil
}

// logTail returns the end of one pod's log, preferring a pod that is not ready.
func (p *Pods) logTail(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if p.Needs != nil && p.Needs.Check(ctx) != nil {
		return p.Needs.logTail(ctx)
	}
	pods, err := p.list(ctx)
	if err != nil || len(pods.Items) == 0 {
		return ""
	}
	pod := pods.Items[max(0, slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return PodProblem(&pod) != nil }))]
	log, err := p.API.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(15))}).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("\nthe end of the log of %s:\n%s", pod.Name, bytes.TrimSpace(log))
}

// Until is engine.Until for something that these pods bring about. If it fails, its error holds their log.
func (p *Pods) Until(what string, timeout time.Duration, check func(context.Context, engine.Observer) error) engine.Step {
	return p.withLog(engine.Until(what, timeout, check))
}

// Watch is Until for something that shows in the pod of one Node, or in that Node.
func (p *Pods) Watch(timeout time.Duration, check func(context.Context, engine.Observer) error) engine.Step {
	return p.withLog(engine.Watch(p.App, timeout, p.API.WatchNode(p.Node), check))
}

func (p *Pods) withLog(step engine.Step) engine.Step {
	return wrapApply(step, func(ctx context.Context, host engine.Target, wait engine.Change) error {
		if err := wait.Apply(ctx, host); err != nil {
			return fmt.Errorf("%w%s", err, p.logTail(ctx))
		}
		return nil
	})
}

// wrapApply returns a step that plans the same changes, and applies each through apply.
func wrapApply(step engine.Step, apply func(context.Context, engine.Target, engine.Change) error) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		for i, change := range changes {
			changes[i].Apply = func(ctx context.Context, host engine.Target) error { return apply(ctx, host, change) }
		}
		return changes, err
	})
}

// Ready returns the step that waits for a ready pod on the Node.
func (p *Pods) Ready(timeout time.Duration) engine.Step {
	return p.Watch(timeout, func(ctx context.Context, _ engine.Observer) error { return p.Check(ctx) })
}

// RestartCrashing wraps a step that changes the objects of these pods, so that it also deletes the crashing ones. They would else wait up
// to five minutes to try the fix.
func (p *Pods) RestartCrashing(step engine.Step) engine.Step {
	crashing := func(pod *corev1.Pod) bool {
		return PodProblem(pod) != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Running == nil && c.LastTerminationState.Terminated != nil
		})
	}
	remove := retrying("the pods of "+p.App, func(ctx context.Context) error {
		pods, err := p.API.PodsWhere(ctx, metav1.NamespaceSystem, "k8s-app="+p.App, crashing)
		for _, pod := range pods {
			if err := p.API.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); IgnoreNotFound(err) != nil {
				return err
			}
		}
		return err
	})
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		if len(changes) == 0 {
			return nil, err
		}
		return append(changes, engine.Change{Summary: "replace the crashing pods of " + p.App, Kind: engine.Bookkeeping, Apply: remove}), err
	})
}

// Readiness counts a workload's wanted and ready pods.
type Readiness struct {
	addon.Ref
	Wanted, Ready int32
	Selector      string
}

// ReadinessOf returns the Readiness of a DaemonSet.
func ReadinessOf(set *appsv1.DaemonSet) *Readiness {
	ref := addon.Ref{Kind: "DaemonSet", Namespace: set.Namespace, Name: set.Name}
	return &Readiness{ref, set.Status.DesiredNumberScheduled, set.Status.NumberReady, metav1.FormatLabelSelector(set.Spec.Selector)}
}

// Standing returns the Readiness of a DaemonSet, Deployment or StatefulSet, or nil if it does not exist.
func (a *API) Standing(ctx context.Context, ref addon.Ref) (*Readiness, error) {
	switch apps := a.AppsV1(); ref.Kind {
	case "DaemonSet":
		set, err := apps.DaemonSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		return ReadinessOf(set), nil
	case "Deployment":
		d, err := apps.Deployments(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		return &Readiness{ref, *d.Spec.Replicas, d.Status.ReadyReplicas, metav1.FormatLabelSelector(d.Spec.Selector)}, nil
	case "StatefulSet":
		set, err := apps.StatefulSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		return &Readiness{ref, *set.Spec.Replicas, set.Status.ReadyReplicas, metav1.FormatLabelSelector(set.Spec.Selector)}, nil
	}
	return nil, fmt.Errorf("%s has no pods", ref)
}
