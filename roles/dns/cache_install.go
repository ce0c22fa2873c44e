package dns

import (
	"context"
	"errors"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// InstallCache returns the step that keeps the cache's objects in the cluster.
func InstallCache(c *spec.Cluster, api *kube.API) engine.Step {
	cache := Of(c).Cache
	fields := []kube.KeptField{kube.KeptItems("container.ports", "name")}
	if !cache.Sized {
		fields = append(fields, keptResources)
	}
	if !cache.Pinned { // an old image takes fewer flags
		fields = append(fields, kube.KeptField{Path: "container.image"}, kube.KeptField{Path: "container.args"})
	}
	edit := func(want, live *unstructured.Unstructured) error {
		if err := keep(c, fields...)(want, live); err != nil || want.GetKind() != "DaemonSet" {
			return err
		}
		return spareRunningPods(want, live)
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		live, err := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, layout.CacheName, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return nil, kube.Pending(err)
		}
		return api.EditedObjects(cacheManifest(c, upstreamsOf(c, live.Spec.Template.Spec.Volumes)), edit).Plan(ctx, host)
	})
}

// spareRunningPods keeps a takeover from replacing the cache's pods, since each node would be without DNS for some
// seconds. They are replaced while their nodes are drained, or once the inventory changes what they run.
func spareRunningPods(want, live *unstructured.Unstructured) error {
	strategy, _, _ := unstructured.NestedString(live.Object, "spec", "updateStrategy", "type")
	_, takenOver := live.GetAnnotations()[kube.KeptMark]
	if strategy != string(appsv1.OnDeleteDaemonSetStrategyType) && (takenOver || live.GetLabels()[kube.KubesprayLabel] == "") {
		return nil
	}
	wanted, running := addon.Items(want, "spec", "template", "spec", "containers"), addon.Items(live, "spec", "template", "spec", "containers")
	if len(running) == 0 {
		return nil
	}
	for _, field := range []string{"image", "args", "resources"} {
		if !reflect.DeepEqual(wanted[0][field], running[0][field]) {
			return nil
		}
	}
	// The Corefile, which they reload, may name a new port for their probe or a new variable.
	before, after := settings.From(running[0]), settings.From(wanted[0])
	for _, name := range []string{"livenessProbe.httpGet.port", "env[NODE_IP].valueFrom.fieldRef.fieldPath"} {
		if after[name] != "" && after[name] != before[name] {
			return nil
		}
	}
	return unstructured.SetNestedField(want.Object, string(appsv1.OnDeleteDaemonSetStrategyType), "spec", "updateStrategy", "type")
}

// ReplaceSparedCache returns the step that replaces a drained node's cache, if spareRunningPods has left it behind.
// first must show that the DaemonSet's controller is at work, or the node would wait for one without DNS.
func ReplaceSparedCache(c *spec.Cluster, api *kube.API, h *spec.Host, first engine.Step) engine.Step {
	pods := api.CoreV1().Pods(metav1.NamespaceSystem)
	outdated := func(ctx context.Context) (names []string, _ error) {
		set, err := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, layout.CacheName, metav1.GetOptions{})
		if err != nil || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
			return nil, kube.IgnoreNotFound(err)
		}
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector), FieldSelector: "spec.nodeName=" + h.NodeName})
		for _, pod := range list.Items {
			if pod.Labels["pod-template-generation"] != set.Annotations[appsv1.DeprecatedTemplateGeneration] {
				names = append(names, pod.Name)
			}
		}
		return names, err
	}
	replace := func(ctx context.Context, _ engine.Target) error {
		return engine.Await(ctx, "the new DNS cache", c.StartTimeout, func(ctx context.Context) error {
			names, err := outdated(ctx)
			if err != nil {
				return err
			}
			if len(names) == 0 { // an answer could still be the old process's
				return (&kube.Pods{API: api, App: Of(c).Cache.App, Node: h.NodeName}).Check(ctx)
			}
			return errors.Join(kube.IgnoreNotFound(pods.Delete(ctx, names[0], metav1.DeleteOptions{})), errors.New("the old one is stopping"))
		})
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if names, err := outdated(ctx); err != nil || len(names) == 0 {
			return nil, kube.Pending(err)
		}
		changes, err := first.Plan(ctx, host)
		return append(changes, engine.Change{Summary: "restart the DNS cache", Kind: engine.Disruptive, Apply: replace}), err
	})
}
