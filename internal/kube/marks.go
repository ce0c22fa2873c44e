package kube

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RecordKeys lists the keys in the annotation mark, and returns those that it held and now does not.
func RecordKeys(node *corev1.Node, mark string, keys []string) (dropped []string) {
	dropped = slices.DeleteFunc(strings.Fields(node.Annotations[mark]), func(key string) bool { return slices.Contains(keys, key) })
	if delete(node.Annotations, mark); len(keys) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, mark, strings.Join(slices.Compact(slices.Sorted(slices.Values(keys))), " "))
	}
	return dropped
}

// SetLabels gives a Node the labels, and takes off those that an earlier call with the same mark has set.
func SetLabels(node *corev1.Node, mark string, labels map[string]string) {
	for _, key := range RecordKeys(node, mark, slices.Collect(maps.Keys(labels))) {
		delete(node.Labels, key)
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
}

// SetAnnotations is SetLabels for annotations.
func SetAnnotations(node *corev1.Node, mark string, annotations map[string]string) {
	for _, key := range RecordKeys(node, mark, slices.Collect(maps.Keys(annotations))) {
		delete(node.Annotations, key)
	}
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
	}
}
