package kube

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
)

// Standing is how many of a workload's pods are ready.
type Standing struct {
	addon.Ref
	Wanted, Ready int32
	Selector      string
}

// StandingOf returns that of a DaemonSet.
func StandingOf(set *appsv1.DaemonSet) *Standing {
	ref := addon.Ref{Kind: "DaemonSet", Namespace: set.Namespace, Name: set.Name}
	return &Standing{ref, set.Status.DesiredNumberScheduled, set.Status.NumberReady, metav1.FormatLabelSelector(set.Spec.Selector)}
}

// Standing returns that of a DaemonSet, Deployment or StatefulSet, or nil if it does not exist.
func (a *API) Standing(ctx context.Context, ref addon.Ref) (*Standing, error) {
	switch apps := a.AppsV1(); ref.Kind {
	case "DaemonSet":
		set, err := apps.DaemonSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		return StandingOf(set), nil
	case "Deployment":
		d, err := apps.Deployments(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		return &Standing{ref, *d.Spec.Replicas, d.Status.ReadyReplicas, metav1.FormatLabelSelector(d.Spec.Selector)}, nil
	case "StatefulSet":
		set, err := apps.StatefulSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		return &Standing{ref, *set.Spec.Replicas, set.Status.ReadyReplicas, metav1.FormatLabelSelector(set.Spec.Selector)}, nil
	}
	return nil, fmt.Errorf("%s has no pods", ref)
}

// PodsWhere reads a namespace's pods a page at a time, and returns those that keep holds for.
func (a *API) PodsWhere(ctx context.Context, namespace, selector string, keep func(*corev1.Pod) bool) (kept []*corev1.Pod, _ error) {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return a.CoreV1().Pods(namespace).List(ctx, o)
	})
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: selector}, func(o runtime.Object) error {
		if pod := o.(*corev1.Pod); keep(pod) {
			kept = append(kept, pod)
		}
		return nil
	})
	return kept, err
}

// Retried has a step that changes the objects of these pods also delete those that are crashing.
// They would else wait up to five minutes to try what has been mended.
func (p *Pods) Retried(step engine.Step) engine.Step {
	crashing := func(pod *corev1.Pod) bool {
		return PodProblem(pod) != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Running == nil && c.LastTerminationState.Terminated != nil
		})
	}
	retry := engine.Change{Summary: "replace the crashing pods of " + p.App, Kind: engine.Bookkeeping, Apply: func(ctx context.Context, _ engine.Target) error {
		return Retry(ctx, "the pods of "+p.App, func(ctx context.Context) error {
			pods, err := p.API.PodsWhere(ctx, metav1.NamespaceSystem, "k8s-app="+p.App, crashing)
			for _, pod := range pods {
				if err := p.API.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); IgnoreNotFound(err) != nil {
					return err
				}
			}
			return err
		})
	}}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		if len(changes) == 0 {
			return nil, err
		}
		return append(changes, retry), err
	})
}
