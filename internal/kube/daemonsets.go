package kube

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/engine"
)

// replaceStalled deletes old pods of a DaemonSet whose controller will not, and so lets it make new ones.
func (a *API) replaceStalled(ctx context.Context, name string, dead map[string]bool) error {
	const system = metav1.NamespaceSystem
	set, err := a.AppsV1().DaemonSets(system).Get(ctx, name, metav1.GetOptions{})
	if err != nil || set.Status.ObservedGeneration < set.Generation {
		return err
	}
	own := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)}
	revisions, err := a.AppsV1().ControllerRevisions(system).List(ctx, own)
	if err != nil {
		return err
	}
	var newest appsv1.ControllerRevision
	for _, revision := range revisions.Items {
		if metav1.IsControlledBy(&revision, set) && revision.Revision > newest.Revision {
			newest = revision
		}
	}
	pods, err := a.CoreV1().Pods(system).List(ctx, own)
	if err != nil || newest.Revision == 0 {
		return err
	}
	for _, pod := range stalled(set, newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], pods.Items, dead) {
		engine.Warn(ctx, fmt.Sprintf("dead nodes hold up the rollout of %s, so spray replaces its pods on the others", name))
		if err := a.CoreV1().Pods(system).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}); IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// stalled returns the pods to delete now. The controller counts a dead node's pod as unavailable, which in
// a small cluster is all that it may spend. The same number go here, and only while all others are available.
func stalled(set *appsv1.DaemonSet, revision string, pods []corev1.Pod, dead map[string]bool) (old []corev1.Pod) {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil {
		return nil
	}
	budget, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, int(set.Status.DesiredNumberScheduled), true)
	lost, served := map[string]bool{}, map[string]bool{}
	for _, pod := range pods {
		served[pod.Spec.NodeName] = true
		switch {
		case dead[pod.Spec.NodeName]:
			lost[pod.Spec.NodeName] = true
		case !available(&pod, time.Duration(set.Spec.MinReadySeconds)*time.Second):
			return nil
		case pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] != revision:
			old = append(old, pod)
		}
	}
	// A node without a pod is between its old one and its new one.
	if err != nil || len(lost) < budget || len(served) < int(set.Status.DesiredNumberScheduled) {
		return nil
	}
	return old[:min(budget, len(old))]
}

func available(pod *corev1.Pod, after time.Duration) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && after > 0 && time.Since(c.LastTransitionTime.Time) < after {
			return false
		}
	}
	return PodProblem(pod) == nil
}
