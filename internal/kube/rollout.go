package kube

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/engine"
)

// rollout is how far a workload has got in replacing its pods.
type rollout struct {
	observed          bool // its controller has seen the newest template
	updated, existing int32
}

// rolledOut returns the step that waits until no pod is left from an older template. Whether pods are ready is asked node by node,
// so that a dead node fails only its own check. unstall, if set, is called while there is such a node.
func (a *API) rolledOut(name, app string, timeout time.Duration, get func(context.Context) (rollout, error),
	unstall func(ctx context.Context, dead map[string]bool) error,
) engine.Step {
	pods := &Pods{API: a, App: app}
	return pods.Until("the rollout of "+name, timeout, func(ctx context.Context, _ engine.Observer) error {
		r, err := get(ctx)
		if err != nil || r.observed && r.updated >= r.existing {
			return err
		}
		// The old pod of a dead node never ends.
		dead, err := a.DeadNodes(ctx)
		if err != nil || r.observed && int(r.existing-r.updated) <= len(dead) {
			return err
		}
		if err := pods.Check(ctx); err != nil {
			return err
		}
		if len(dead) > 0 && unstall != nil {
			if err := unstall(ctx, dead); err != nil {
				return err
			}
		}
		return fmt.Errorf("%d of %d pods are new", r.updated, r.existing)
	})
}

// DeploymentRolledOut returns the step that waits until a Deployment in kube-system has replaced its pods.
func (a *API) DeploymentRolledOut(name, app string, timeout time.Duration) engine.Step {
	return a.rolledOut(name, app, timeout, func(ctx context.Context) (rollout, error) {
		d, err := a.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		return rollout{d.Status.ObservedGeneration >= d.Generation, d.Status.UpdatedReplicas, d.Status.Replicas}, err
	}, nil)
}

// DaemonSetRolledOut returns the step that waits until a DaemonSet in kube-system has replaced its pods.
func (a *API) DaemonSetRolledOut(name, app string, timeout time.Duration) engine.Step {
	var waiting atomic.Bool // a plan must delete nothing
	step := a.rolledOut(name, app, timeout, func(ctx context.Context) (rollout, error) {
		d, err := a.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType { // it has no rollout
			return rollout{observed: true}, err
		}
		return rollout{d.Status.ObservedGeneration >= d.Generation, d.Status.UpdatedNumberScheduled, d.Status.DesiredNumberScheduled}, err
	}, func(ctx context.Context, dead map[string]bool) error {
		if !waiting.Load() {
			return nil
		}
		return a.replaceStalled(ctx, name, dead)
	})
	return wrapApply(step, func(ctx context.Context, host engine.Target, wait engine.Change) error {
		waiting.Store(true)
		defer waiting.Store(false)
		return wait.Apply(ctx, host)
	})
}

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
