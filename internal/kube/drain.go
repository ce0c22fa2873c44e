package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// CordonMark is on a Node that spray has cordoned, so that a later run can tell that cordon from the operator's.
const CordonMark = layout.MarkPrefix + "cordoned"

// CordonedBySpray reports whether a run has cordoned the node and not finished with it.
func CordonedBySpray(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, CordonMark)
}

func cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, CordonMark, "true")
	}
}

func uncordon(node *corev1.Node) {
	if CordonedBySpray(node) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, CordonMark)
	}
}

// Uncordon returns the step that lifts spray's own cordon, and never the operator's.
func (a *API) Uncordon(name string) engine.Step {
	return a.EditNode(name, "uncordon "+name, uncordon, nil)
}

// Drain returns the step that cordons a node and evicts its pods, within their disruption budgets.
// The pods of a node whose kubelet is gone cannot end, so that one is only cordoned.
func (a *API) Drain(name string, d spec.DrainPolicy) engine.Step {
	return engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		summary, kind := "drain "+name, engine.Disruptive
		if !d.Enabled {
			summary, kind = "cordon "+name, engine.Plain
		}
		return []engine.Change{{Summary: summary, Kind: kind, Apply: func(ctx context.Context, _ engine.Target) error {
			return a.drain(ctx, name, d)
		}}}, nil
	})
}

func (a *API) drain(ctx context.Context, name string, d spec.DrainPolicy) error {
	if err := a.UpdateNode(ctx, name, cordon); err != nil || !d.Enabled {
		return err
	}
	if alive, err := a.kubeletAlive(ctx, name); err != nil {
		return err
	} else if !alive {
		engine.Warn(ctx, fmt.Sprintf("the kubelet of %s is gone, so its pods cannot be evicted", name))
		return nil
	}
	err := a.evict(ctx, name, d, false)
	if err != nil && d.Fallback && ctx.Err() == nil {
		engine.Warn(ctx, fmt.Sprintf("deleting the pods of %s in spite of their disruption budgets, as drain_fallback_enabled asks", name))
		d.GracePeriod, d.Timeout, d.Retries = d.FallbackGracePeriod, d.FallbackTimeout, d.FallbackRetries
		err = a.evict(ctx, name, d, true)
	}
	switch {
	case err == nil:
		return nil
	case !d.FailOnFailure:
		engine.Warn(ctx, fmt.Sprintf("going on although %s could not be drained: %v", name, err))
		return nil
	case d.UncordonOnFailure:
		err = errors.Join(err, a.UpdateNode(ctx, name, uncordon))
	}
	return fmt.Errorf("%w\nlet the pods move, or override their budgets with -e drain_fallback_enabled=true, and run again", err)
}

// kubeletAlive reports whether a node's kubelet is running. Only the API's own word counts against it: that the node is not Ready,
// or that its heartbeat has stood still. Silence of the API does not.
func (a *API) kubeletAlive(ctx context.Context, name string) (alive bool, err error) {
	const twoBeats = 21 * time.Second
	var last, since time.Time
	err = engine.Await(ctx, "a sign of life from "+name, 2*time.Minute, func(ctx context.Context) error {
		if alive = a.KubeletAnswers(ctx, name); alive {
			return nil
		}
		node, err := a.Node(ctx, name)
		if err != nil || NodeReady(node) != nil {
			return err
		}
		beat, err := a.Heartbeat(ctx, name, true)
		if apierrors.IsNotFound(err) {
			beat, err = a.Heartbeat(ctx, name, false)
		}
		switch {
		case err != nil:
			since = time.Time{}
			return err
		case since.IsZero():
			last, since = beat, time.Now()
		case !beat.Equal(last) || time.Since(since) > twoBeats:
			alive = !beat.Equal(last)
			return nil
		}
		return errors.New("its kubelet does not answer")
	})
	return alive, err
}

// evict evicts a node's pods, or with force deletes them, until none is left. It gives up after the timeout times the number of tries.
// Like kubectl, it leaves pods that come later: one that tolerates the cordon, or names the node, would return for ever.
func (a *API) evict(ctx context.Context, name string, d spec.DrainPolicy, force bool) error {
	limit := d.Timeout + time.Duration(d.Retries)*(d.Timeout+d.RetryDelay)
	var first map[types.UID]bool
	var core *metav1.APIResourceList
	return engine.Await(ctx, "the pods of "+name+" to leave", limit, func(ctx context.Context) error {
		pods, err := a.leaving(ctx, name, d.PodSelector)
		if err != nil {
			return err
		}
		if first == nil {
			if core, err = a.Discovery().ServerResourcesForGroupVersion("v1"); err != nil {
				return err
			}
			first = map[types.UID]bool{}
			for _, pod := range pods {
				first[pod.UID] = true
			}
		}
		var left []string
		for _, pod := range pods {
			var err error
			options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
			if seconds := int64(d.GracePeriod.Seconds()); seconds >= 0 {
				options.GracePeriodSeconds = &seconds
			}
			switch {
			case !first[pod.UID]:
				continue
			case pod.DeletionTimestamp != nil:
			case force:
				err = a.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
			default:
				err = a.evictPod(ctx, core, pod, options)
			}
			left = append(left, pod.Namespace+"/"+pod.Name+refusal(IgnoreNotFound(err)))
		}
		if len(left) > 0 {
			return errors.New("still there: " + strings.Join(left, ", "))
		}
		return nil
	})
}

// leaving returns the pods that a drain takes from a node. As with kubectl, those are all but the static ones and those that a DaemonSet keeps running.
func (a *API) leaving(ctx context.Context, node, selector string) (pods []*corev1.Pod, _ error) {
	err := Each(ctx, a.CoreV1().Pods("").List, metav1.ListOptions{LabelSelector: selector, FieldSelector: "spec.nodeName=" + node}, func(pod *corev1.Pod) error {
		if metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) {
			return nil
		}
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if owner := metav1.GetControllerOf(pod); !ended && owner != nil && owner.Kind == "DaemonSet" {
			if _, err := a.AppsV1().DaemonSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return err
			}
		}
		pods = append(pods, pod)
		return nil
	})
	return pods, err
}

// evictPod asks for an eviction, in the version that the cluster's core API names. That is v1beta1 before Kubernetes 1.22.
func (a *API) evictPod(ctx context.Context, core *metav1.APIResourceList, pod *corev1.Pod, options metav1.DeleteOptions) error {
	pods, named := a.CoreV1().Pods(pod.Namespace), metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	if slices.ContainsFunc(core.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/eviction" && r.Version == "v1" }) {
		return pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: named, DeleteOptions: &options})
	}
	return pods.EvictV1beta1(ctx, &policyv1beta1.Eviction{ObjectMeta: named, DeleteOptions: &options})
}

func refusal(err error) string {
	if err == nil {
		return ""
	}
	reason := err.Error()
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		reason = cause.Message
	}
	return " (" + reason + ")"
}
