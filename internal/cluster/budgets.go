package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// BlockingBudgets describes the disruption budgets that could never let a pod leave a node that
// is to be drained, even with all of their pods healthy. policyAPI is the version that the cluster serves.
func (a *API) BlockingBudgets(ctx context.Context, policyAPI, podSelector string, drained func(node string) bool) ([]string, error) {
	objects, err := a.list(ctx, policyAPI, "poddisruptionbudgets")
	if err != nil {
		return nil, err
	}
	var problems []string
	for _, object := range objects {
		var budget policyv1.PodDisruptionBudget // v1beta1 has the same fields
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &budget); err != nil {
			return nil, err
		}
		if !neverAllows(budget.Status) {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			return nil, fmt.Errorf("the disruption budget %s/%s: %w", budget.Namespace, budget.Name, err)
		}
		pods, err := a.CoreV1().Pods(budget.Namespace).List(ctx, metav1.ListOptions{LabelSelector: podSelector})
		if err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			if selector.Matches(labels.Set(pod.Labels)) && drained(pod.Spec.NodeName) && evicted(&pod) {
				problems = append(problems, fmt.Sprintf("the disruption budget %s/%s needs %d of its %d pods, so the pod %s could never leave %s",
					budget.Namespace, budget.Name, budget.Status.DesiredHealthy, budget.Status.ExpectedPods, pod.Name, pod.Spec.NodeName))
				break
			}
		}
	}
	return problems, nil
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
