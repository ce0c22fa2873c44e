package kube

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
			if neverAllows(budget.Status) {
				problem = cmp.Or(problem, fmt.Sprintf("the disruption budget %s needs %d of its %d pods, so the pod %s could never leave %s",
					name, budget.Status.DesiredHealthy, budget.Status.ExpectedPods, pod.Name, pod.Spec.NodeName))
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

func neverAllows(s policyv1.PodDisruptionBudgetStatus) bool {
	return s.ExpectedPods > 0 && s.DesiredHealthy >= s.ExpectedPods
}

// evicted reports whether a drain would have to evict the pod.
func evicted(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil &&
		!metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) && (owner == nil || owner.Kind != "DaemonSet")
}
