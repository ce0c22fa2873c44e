package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// BlockingBudgets describes the disruption budgets that could never let a pod leave a node that
// is to be drained, even with all of their pods healthy. policyAPI is the version that the cluster serves.
func (a *API) BlockingBudgets(ctx context.Context, policyAPI, podSelector string, drained func(node string) bool) ([]string, error) {
	budgets := map[string][]*policyv1.PodDisruptionBudget{}
	if err := a.each(ctx, policyAPI, "poddisruptionbudgets", func(object *unstructured.Unstructured) error {
		budget := &policyv1.PodDisruptionBudget{} // v1beta1 has the same fields
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, budget)
		if budget.Status.ExpectedPods > 0 {
			budgets[budget.Namespace] = append(budgets[budget.Namespace], budget)
		}
		return err
	}); err != nil {
		return nil, err
	}
	var problems []string
	for _, namespace := range slices.Sorted(maps.Keys(budgets)) {
		own, err := a.blockingIn(ctx, budgets[namespace], podSelector, drained)
		if err != nil {
			return nil, err
		}
		problems = append(problems, own...)
	}
	return problems, nil
}

// blockingIn is BlockingBudgets for the budgets of one namespace.
func (a *API) blockingIn(ctx context.Context, budgets []*policyv1.PodDisruptionBudget, podSelector string, drained func(node string) bool) (_ []string, err error) {
	selectors, problems := make([]labels.Selector, len(budgets)), make([]string, len(budgets))
	name := func(i int) string { return budgets[i].Namespace + "/" + budgets[i].Name }
	for i, budget := range budgets {
		if selectors[i], err = metav1.LabelSelectorAsSelector(budget.Spec.Selector); err != nil {
			return nil, fmt.Errorf("the disruption budget %s: %w", name(i), err)
		}
	}
	err = Each(ctx, a.CoreV1().Pods(budgets[0].Namespace).List, metav1.ListOptions{LabelSelector: podSelector}, func(pod *corev1.Pod) error {
		other := ""
		for i, budget := range budgets {
			if !drained(pod.Spec.NodeName) || !evicted(pod) || !selectors[i].Matches(labels.Set(pod.Labels)) {
				continue
			}
			if s := budget.Status; s.DesiredHealthy >= s.ExpectedPods {
				problems[i] = cmp.Or(problems[i], fmt.Sprintf("the disruption budget %s needs %d of its %d pods, so the pod %s could never leave %s",
					name(i), s.DesiredHealthy, s.ExpectedPods, pod.Name, pod.Spec.NodeName))
			} else if other != "" {
				problems[i] = cmp.Or(problems[i], fmt.Sprintf("the disruption budgets %s and %s both cover the pod %s, and the API evicts no such pod", other, name(i), pod.Name))
			}
			other = name(i)
		}
		return nil
	})
	return slices.DeleteFunc(problems, func(problem string) bool { return problem == "" }), err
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
