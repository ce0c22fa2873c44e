package kube

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestOnlyAStalledRolloutIsHelped(t *testing.T) {
	// A word for each node, which are named a, b, c and so on.
	for nodes, want := range map[string]string{
		"dead old old":                  "b",
		"dead new old":                  "c",
		"dead new new":                  "",
		"dead starting old":             "",
		"dead none old":                 "",
		"old old old":                   "",
		"dead old old old old":          "", // the controller has a second pod to spend
		"dead dead old old old old old": "cd",
	} {
		var set appsv1.DaemonSet
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("25%"))}
		var pods []corev1.Pod
		dead := map[string]bool{}
		for i, state := range strings.Fields(nodes) {
			var pod corev1.Pod
			pod.Spec.NodeName, pod.Labels = string(rune('a'+i)), map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: state}
			if state == "old" || state == "new" {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			set.Status.DesiredNumberScheduled++
			if dead[pod.Spec.NodeName] = state == "dead"; state != "none" {
				pods = append(pods, pod)
			}
		}
		var got string
		for _, pod := range stalled(&set, "new", pods, dead) {
			got += pod.Spec.NodeName
		}
		if got != want {
			t.Errorf("%s: deletes the pods of %q, want %q", nodes, got, want)
		}
	}
}
