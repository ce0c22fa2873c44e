package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
)

// DeclareDead returns the step that does at once what the node controller does after most of a minute of silence:
// the Node takes no new pods, and Services drop those that it has. Its kubelet undoes that, should it report again.
func (a *API) DeclareDead(name string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		node, err := a.Node(ctx, name)
		if err != nil {
			return nil, IgnoreNotFound(err)
		}
		pods, err := a.podsOn(ctx, name)
		if err != nil || statusUnknown(node) && edited(node, taintUnreachable) == nil && !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return readyCondition(&p) != nil }) {
			return nil, err
		}
		return []engine.Change{{Summary: "mark the node " + name + " as unreachable", Apply: func(ctx context.Context, _ engine.Target) error {
			if err := Retry(ctx, "the status of "+name, func(ctx context.Context) error { return a.markUnknown(ctx, name) }); err != nil {
				return err
			}
			// After the status, or the node controller would take the taint off again.
			return a.UpdateNode(ctx, name, taintUnreachable)
		}}}, nil
	})
}

func (a *API) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	pods, err := a.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	return pods.Items, err
}

func taintUnreachable(node *corev1.Node) {
	taint := corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// readyCondition returns the condition by which a pod is ready, or nil if it is not.
func readyCondition(pod *corev1.Pod) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// markUnknown sets a Node's Ready condition to Unknown, and marks its pods as not ready. The node controller marks the pods only
// when it is the one to change the Node.
func (a *API) markUnknown(ctx context.Context, name string) error {
	node, err := a.Node(ctx, name)
	if err != nil {
		return err
	}
	if !statusUnknown(node) {
		unknown := corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.Now(),
			Reason: "NodeStatusUnknown", Message: "The host was declared dead when etcd's data was replaced.",
		}
		node.Status.Conditions = append(slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }), unknown)
		if _, err := a.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	pods, err := a.podsOn(ctx, name)
	for _, pod := range pods {
		if ready := readyCondition(&pod); ready != nil {
			ready.Status, ready.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
			if _, err := a.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{}); IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return err
}

// MoveDeployments returns the step that deletes a dead node's pods of the chosen Deployments, which then make new ones
// elsewhere. It deletes no other pod: a StatefulSet's must not start again while the host may still come back with it.
func (a *API) MoveDeployments(node string, chosen func(context.Context, *appsv1.Deployment) (bool, error)) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (changes []engine.Change, _ error) {
		pods, err := a.podsOn(ctx, node)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			deployment, err := a.deploymentOf(ctx, &pod)
			move := false
			if deployment != nil {
				move, err = chosen(ctx, deployment)
			}
			if err != nil {
				return nil, err
			}
			if move {
				changes = append(changes, a.deleteNow(&pod))
			}
		}
		return changes, nil
	})
}

// deploymentOf returns the Deployment that owns a pod, or nil if none does.
func (a *API) deploymentOf(ctx context.Context, pod *corev1.Pod) (*appsv1.Deployment, error) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "ReplicaSet" {
		return nil, nil
	}
	// A Deployment gives its ReplicaSets its own name, and the digest of their template.
	name, named := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !named {
		return nil, nil
	}
	deployment, err := a.AppsV1().Deployments(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return deployment, nil
}

func (a *API) deleteNow(pod *corev1.Pod) engine.Change {
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	remove := retrying("the deletion of "+pod.Name, func(ctx context.Context) error {
		return IgnoreNotFound(a.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, now))
	})
	return engine.Change{Summary: fmt.Sprintf("move the pod %s/%s off %s", pod.Namespace, pod.Name, pod.Spec.NodeName), Apply: remove}
}
