package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// Each calls take for every object of a list. It reads a page at a time, so the memory that it needs does not grow with the cluster.
func Each[L, T runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, take func(T) error) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	pages.PageBufferSize = 1
	return pages.EachListItemWithAlloc(ctx, options, func(o runtime.Object) error { return take(o.(T)) })
}

// PodsWhere returns those of a namespace's pods that keep holds for.
func (a *API) PodsWhere(ctx context.Context, namespace, selector string, keep func(*corev1.Pod) bool) (kept []*corev1.Pod, _ error) {
	err := Each(ctx, a.CoreV1().Pods(namespace).List, metav1.ListOptions{LabelSelector: selector}, func(pod *corev1.Pod) error {
		if keep(pod) {
			kept = append(kept, pod)
		}
		return nil
	})
	return kept, err
}

// Nodes returns all Nodes by name, without their lists of images and the records of who has set each field. Those are most of their size.
func (a *API) Nodes(ctx context.Context) (map[string]*corev1.Node, error) {
	nodes := map[string]*corev1.Node{}
	return nodes, Each(ctx, a.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) error {
		node.Status.Images, node.ManagedFields, nodes[node.Name] = nil, nil, node
		return nil
	})
}

// DeadNodes returns the names of the Nodes whose kubelets no longer report.
func (a *API) DeadNodes(ctx context.Context) (map[string]bool, error) {
	dead := map[string]bool{}
	return dead, Each(ctx, a.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) error {
		if statusUnknown(node) {
			dead[node.Name] = true
		}
		return nil
	})
}
