package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
)

// RotatedMark is on a pod template or a token Secret that a rotation has had renewed.
const RotatedMark = layout.MarkPrefix + "rotated"

// Holder is a workload, or a pod without one, that has been given the cluster's CA or a token. A program may read those only at its start.
type Holder struct {
	addon.Ref
	Pods int
	// Rolls says that a change of its template replaces its pods. Own says that it is in kube-system, or an add-on's.
	Rolls, Own bool
}

func rotatedAt(since time.Time) string { return since.UTC().Format(time.RFC3339) }

// Holders returns those that have ready pods from no later than since. With a zero time, all count.
func (a *API) Holders(ctx context.Context, since time.Time) ([]Holder, error) {
	pods, err := a.PodsWhere(ctx, "", "", func(pod *corev1.Pod) bool {
		// One in kube-system that is not ready may be so for want of the new CA.
		counts := PodProblem(pod) == nil || pod.Namespace == metav1.NamespaceSystem && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
		return counts && (since.IsZero() || isOld(pod, since)) && holdsCredentials(pod.Spec)
	})
	if err != nil {
		return nil, err
	}
	byOwner, found := map[types.UID]*Holder{}, map[string]*Holder{}
	for _, pod := range pods {
		owner := cmp.Or(metav1.GetControllerOf(pod), &metav1.OwnerReference{Kind: "Pod", Name: pod.Name, UID: pod.UID})
		if byOwner[owner.UID] == nil {
			h, err := a.holder(ctx, addon.Ref{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name})
			if IgnoreNotFound(err) != nil {
				return nil, err
			}
			found[h.String()] = cmp.Or(found[h.String()], &h)
			byOwner[owner.UID] = found[h.String()]
		}
		byOwner[owner.UID].Pods++
	}
	var all []Holder
	for _, name := range slices.Sorted(maps.Keys(found)) {
		all = append(all, *found[name])
	}
	return all, nil
}

func holdsCredentials(pod corev1.PodSpec) bool {
	projects := func(p corev1.VolumeProjection) bool {
		return p.ServiceAccountToken != nil || p.ConfigMap != nil && p.ConfigMap.Name == rootCA
	}
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, projects) || v.ConfigMap != nil && v.ConfigMap.Name == rootCA
	}) || slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/var/run/secrets/kubernetes.io/serviceaccount" })
	})
}

// holder describes a pod's owner, or that one's Deployment.
func (a *API) holder(ctx context.Context, ref addon.Ref) (Holder, error) {
	apps, get := a.AppsV1(), metav1.GetOptions{}
	describe := func(o metav1.ObjectMeta, rolls bool, err error) (Holder, error) {
		return Holder{Ref: ref, Rolls: rolls && err == nil, Own: ref.Namespace == metav1.NamespaceSystem || o.Annotations[layout.AddonMark] != ""}, err
	}
	switch ref.Kind {
	case "ReplicaSet":
		set, err := apps.ReplicaSets(ref.Namespace).Get(ctx, ref.Name, get)
		if owner := metav1.GetControllerOf(set); err == nil && owner != nil {
			return a.holder(ctx, addon.Ref{Kind: owner.Kind, Namespace: ref.Namespace, Name: owner.Name})
		}
		return describe(set.ObjectMeta, false, err)
	case "Deployment":
		d, err := apps.Deployments(ref.Namespace).Get(ctx, ref.Name, get)
		return describe(d.ObjectMeta, !d.Spec.Paused, err)
	case "DaemonSet":
		d, err := apps.DaemonSets(ref.Namespace).Get(ctx, ref.Name, get)
		return describe(d.ObjectMeta, d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType, err)
	case "StatefulSet":
		s, err := apps.StatefulSets(ref.Namespace).Get(ctx, ref.Name, get)
		rolling := s.Spec.UpdateStrategy.RollingUpdate
		partial := rolling != nil && rolling.Partition != nil && *rolling.Partition > 0
		return describe(s.ObjectMeta, s.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType && !partial, err)
	}
	return describe(metav1.ObjectMeta{}, false, nil)
}

// Restart returns the change that has a workload replace its pods from before since, as `kubectl rollout restart` does. It does not wait.
func (a *API) Restart(h Holder, since time.Time) engine.Change {
	client := a.dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(strings.ToLower(h.Kind) + "s")).Namespace(h.Namespace)
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, RotatedMark, rotatedAt(since))
	return engine.Change{Summary: "restart the pods of " + h.String(), Kind: engine.Disruptive, Apply: retrying(h.String(), func(ctx context.Context) error {
		_, err := client.Patch(ctx, h.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return IgnoreNotFound(err)
	})}
}

// AwaitRestarted returns the step that waits until a workload has no pod from before since, and as many ready ones as it had.
// timeout is that for one pod.
func (a *API) AwaitRestarted(h Holder, since time.Time, timeout time.Duration) engine.Step {
	return engine.Until("the new pods of "+h.String(), timeout*time.Duration(h.Pods), func(ctx context.Context, _ engine.Observer) error {
		s, err := a.Standing(ctx, h.Ref)
		if err != nil || s == nil {
			return err
		}
		pods, err := a.PodsWhere(ctx, h.Namespace, s.Selector, func(pod *corev1.Pod) bool { return PodProblem(pod) == nil })
		if err != nil {
			return err
		}
		fresh := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return isOld(pod, since) })
		if len(fresh) < min(h.Pods, int(s.Wanted)) || len(fresh) < len(pods) && len(fresh) < int(s.Wanted) {
			return fmt.Errorf("%d of %d are ready", len(fresh), s.Wanted)
		}
		return nil
	})
}

// isOld reports whether a pod is from no later than since. The mark settles it where the API servers' clocks differ.
func isOld(pod *corev1.Pod, since time.Time) bool {
	return !pod.CreationTimestamp.After(since) && pod.Annotations[RotatedMark] != rotatedAt(since)
}
