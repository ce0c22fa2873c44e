package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/drain"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// CordonMark is on a Node that spray has cordoned, so that a later run can tell that cordon from the operator's.
const CordonMark = layout.MarkPrefix + "cordoned"

// CordonedBySpray reports whether a run has cordoned the node and not finished with it.
func CordonedBySpray(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, CordonMark)
}

func cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, CordonMark, "true")
	}
}

func uncordon(node *corev1.Node) {
	if CordonedBySpray(node) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, CordonMark)
	}
}

// Uncordon returns the step that lifts spray's own cordon, and never the operator's.
func (a *API) Uncordon(name string) engine.Step {
	return a.EditNode(name, "uncordon "+name, uncordon, nil)
}

// Drain returns the step that cordons a node and evicts its pods, within their disruption budgets.
// The pods of a node whose kubelet is gone cannot end, so that one is only cordoned.
func (a *API) Drain(name string, d spec.DrainPolicy) engine.Step {
	return engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		summary, kind := "drain "+name, engine.Disruptive
		if !d.Enabled {
			summary, kind = "cordon "+name, engine.Plain
		}
		return []engine.Change{{Summary: summary, Kind: kind, Apply: func(ctx context.Context, _ engine.Target) error {
			return a.drain(ctx, name, d)
		}}}, nil
	})
}

func (a *API) drain(ctx context.Context, name string, d spec.DrainPolicy) error {
	if err := a.UpdateNode(ctx, name, cordon); err != nil || !d.Enabled {
		return err
	}
	if alive, err := a.kubeletAlive(ctx, name); err != nil {
		return err
	} else if !alive {
		engine.Warn(ctx, fmt.Sprintf("the kubelet of %s is gone, so its pods cannot be evicted", name))
		return nil
	}
	err := a.evict(ctx, name, d, false)
	if err != nil && d.Fallback && ctx.Err() == nil {
		engine.Warn(ctx, fmt.Sprintf("deleting the pods of %s in spite of their disruption budgets, as drain_fallback_enabled asks", name))
		d.GracePeriod, d.Timeout, d.Retries = d.FallbackGracePeriod, d.FallbackTimeout, d.FallbackRetries
		err = a.evict(ctx, name, d, true)
	}
	switch {
	case err == nil:
		return nil
	case !d.FailOnFailure:
		engine.Warn(ctx, fmt.Sprintf("going on although %s could not be drained: %v", name, err))
		return nil
	case d.UncordonOnFailure:
		err = errors.Join(err, a.UpdateNode(ctx, name, uncordon))
	}
	return fmt.Errorf("%w\nlet the pods move, or override their budgets with -e drain_fallback_enabled=true, and run again", err)
}

// kubeletAlive reports whether a node's kubelet is running. Only the API's own word counts against it: that the node is not Ready,
// or that its heartbeat has stood still. Silence of the API does not.
func (a *API) kubeletAlive(ctx context.Context, name string) (alive bool, err error) {
	const twoBeats = 21 * time.Second
	var last, since time.Time
	err = engine.Await(ctx, "a sign of life from "+name, 2*time.Minute, func(ctx context.Context) error {
		if alive = a.KubeletAnswers(ctx, name); alive {
			return nil
		}
		node, err := a.Node(ctx, name)
		if err != nil || NodeReady(node) != nil {
			return err
		}
		beat, err := a.Heartbeat(ctx, name, true)
		if apierrors.IsNotFound(err) {
			beat, err = a.Heartbeat(ctx, name, false)
		}
		switch {
		case err != nil:
			since = time.Time{}
			return err
		case since.IsZero():
			last, since = beat, time.Now()
		case !beat.Equal(last) || time.Since(since) > twoBeats:
			alive = !beat.Equal(last)
			return nil
		}
		return errors.New("its kubelet does not answer")
	})
	return alive, err
}

// evict evicts a node's pods, or with force deletes them, until none is left. It gives up after the timeout times the number of tries.
// Like kubectl, it leaves pods that come later: one that tolerates the cordon, or names the node, would return for ever.
func (a *API) evict(ctx context.Context, name string, d spec.DrainPolicy, force bool) error {
	limit := d.Timeout + time.Duration(d.Retries)*(d.Timeout+d.RetryDelay)
	var first map[types.UID]bool
	return engine.Await(ctx, "the pods of "+name+" to leave", limit, func(ctx context.Context) error {
		helper := &drain.Helper{
			Ctx: ctx, Client: a.Interface, Out: io.Discard, ErrOut: io.Discard,
			Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, DisableEviction: force,
			GracePeriodSeconds: int(d.GracePeriod.Seconds()), PodSelector: d.PodSelector,
		}
		list, errs := helper.GetPodsForDeletion(name)
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
		evictions, err := drain.CheckEvictionSupport(a.Interface)
		if err != nil {
			return err
		}
		if first == nil {
			first = map[types.UID]bool{}
			for _, pod := range list.Pods() {
				first[pod.UID] = true
			}
		}
		// The helper's own loop waits 5 s after each refusal, and does not say what it is waiting for.
		var left []string
		for _, pod := range list.Pods() {
			var err error
			switch {
			case !first[pod.UID]:
				continue
			case pod.DeletionTimestamp != nil:
			case force:
				err = helper.DeletePod(pod)
			default:
				err = helper.EvictPod(pod, evictions)
			}
			left = append(left, pod.Namespace+"/"+pod.Name+refusal(IgnoreNotFound(err)))
		}
		if len(left) > 0 {
			return errors.New("still there: " + strings.Join(left, ", "))
		}
		return nil
	})
}

func refusal(err error) string {
	if err == nil {
		return ""
	}
	reason := err.Error()
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		reason = cause.Message
	}
	return " (" + reason + ")"
}

// BlockingBudgets describes the disruption budgets that could never let a pod leave a node that
// is to be drained, even with all of their pods healthy. policyAPI is the version that the cluster serves.
func (a *API) BlockingBudgets(ctx context.Context, policyAPI, podSelector string, drained func(node string) bool) ([]string, error) {
	objects, err := a.list(ctx, policyAPI, "poddisruptionbudgets")
	if err != nil {
		return nil, err
	}
	var problems []string
	podsIn, budgetOf := map[string][]corev1.Pod{}, map[string]string{}
	for _, object := range objects {
		var budget policyv1.PodDisruptionBudget // v1beta1 has the same fields
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &budget); err != nil {
			return nil, err
		}
		name := budget.Namespace + "/" + budget.Name
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			return nil, fmt.Errorf("the disruption budget %s: %w", name, err)
		}
		if _, listed := podsIn[budget.Namespace]; !listed {
			pods, err := a.CoreV1().Pods(budget.Namespace).List(ctx, metav1.ListOptions{LabelSelector: podSelector})
			if err != nil {
				return nil, err
			}
			podsIn[budget.Namespace] = pods.Items
		}
		var problem string
		for _, pod := range podsIn[budget.Namespace] {
			if budget.Status.ExpectedPods == 0 || !selector.Matches(labels.Set(pod.Labels)) || !drained(pod.Spec.NodeName) || !evicted(&pod) {
				continue
			}
			key := pod.Namespace + "/" + pod.Name
			if s := budget.Status; s.ExpectedPods > 0 && s.DesiredHealthy >= s.ExpectedPods {
				problem = cmp.Or(problem, fmt.Sprintf("the disruption budget %s needs %d of its %d pods, so the pod %s could never leave %s",
					name, s.DesiredHealthy, s.ExpectedPods, pod.Name, pod.Spec.NodeName))
			} else if other := budgetOf[key]; other != "" {
				problem = cmp.Or(problem, fmt.Sprintf("the disruption budgets %s and %s both cover the pod %s, and the API evicts no such pod", other, name, pod.Name))
			}
			budgetOf[key] = name
		}
		if problem != "" {
			problems = append(problems, problem)
		}
	}
	return problems, nil
}

// BudgetsOf returns the names of the disruption budgets in kube-system that cover the pods with this k8s-app label.
func (a *API) BudgetsOf(ctx context.Context, policyAPI, app string) (names []string, _ error) {
	version, err := schema.ParseGroupVersion(policyAPI)
	if err != nil {
		return nil, err
	}
	list, err := a.dynamic.Resource(version.WithResource("poddisruptionbudgets")).Namespace(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	for _, object := range list.Items {
		var budget policyv1.PodDisruptionBudget
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &budget); err != nil {
			return nil, err
		}
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set{"k8s-app": app}) {
			names = append(names, budget.Name)
		}
	}
	return names, nil
}

// evicted reports whether a drain would have to evict the pod.
func evicted(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil &&
		!metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) && (owner == nil || owner.Kind != "DaemonSet")
}
