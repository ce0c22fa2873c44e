package kube

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
)

var deprecatedMetric = regexp.MustCompile(`(?m)^apiserver_requested_deprecated_apis\{group="(.*?)",.*?resource="(.*?)",.*?version="(.*?)"\} 1`)

// Requested returns the deprecated APIs, as "group/version/resource", that a client
// has asked any API server for since that started. Servers before 1.19 do not tell.
func (a *API) Requested(ctx context.Context) map[string]bool {
	requested := map[string]bool{}
	for _, server := range a.Servers {
		metrics, _ := a.get(ctx, server.host.Name(), "/metrics") // one that is down has another gate
		for _, m := range deprecatedMetric.FindAllSubmatch(metrics, -1) {
			requested[fmt.Sprintf("%s/%s/%s", m[1], m[3], m[2])] = true
		}
	}
	return requested
}

// each calls take for every object of a resource, a page at a time. There are none if it is not served or cannot be listed.
func (a *API) each(ctx context.Context, groupVersion, resource string, take func(*unstructured.Unstructured) error) error {
	gv, err := schema.ParseGroupVersion(groupVersion)
	if err != nil {
		return err
	}
	err = Each(ctx, a.dynamic.Resource(gv.WithResource(resource)).List, metav1.ListOptions{}, take)
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return nil
	}
	return err
}

// Dependents names the objects that an API's removal concerns: those whose manifests use it,
// or all of them if it has no successor. spray's own are left out, since it rewrites them.
func (a *API) Dependents(ctx context.Context, api release.RemovedAPI) ([]string, error) {
	// Through the successor where there is one, or this look would itself count as a use.
	through := api.GroupVersion
	if _, err := a.Discovery().ServerResourcesForGroupVersion(api.Successor); api.Successor != "" && err == nil {
		through = api.Successor
	}
	var names []string
	err := a.each(ctx, through, api.Resource, func(object *unstructured.Unstructured) error {
		own := object.GetNamespace() == metav1.NamespaceSystem && object.GetName() == "coredns"
		if !own && (api.Successor == "" || lastApplied(object)["apiVersion"] == api.GroupVersion) {
			names = append(names, strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/"))
		}
		return nil
	})
	return prose.FirstFew(names, 5), err
}

// Users names the nodes or pods that depend on something that a minor ends.
func (a *API) Users(ctx context.Context, ending release.Ending, nodes map[string]*corev1.Node) (users []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		if ending.Kind == release.EndsDockershim && strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "docker:") ||
			ending.Kind == release.EndsDynamicKubelet && node.Spec.ConfigSource != nil { //nolint:staticcheck // it is looked for because it is deprecated
			users = append(users, "node "+name)
		}
	}
	if ending.Kind != release.EndsNodeLabel && ending.Kind != release.EndsStaticPodAPIRefs {
		return prose.FirstFew(users, 5), nil
	}
	err = Each(ctx, a.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) error {
		if ending.Kind == release.EndsNodeLabel && needsLabel(pod.Spec, ending.Name) || ending.Kind == release.EndsStaticPodAPIRefs && staticWithReferences(pod) {
			users = append(users, "pod "+pod.Namespace+"/"+pod.Name)
		}
		return nil
	})
	return prose.FirstFew(users, 5), err
}

// needsLabel reports whether the pod can run only on nodes that have the label.
func needsLabel(pod corev1.PodSpec, key string) bool {
	if _, selects := pod.NodeSelector[key]; selects || pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return selects
	}
	required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return required != nil && !slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == key && (e.Operator == corev1.NodeSelectorOpExists || e.Operator == corev1.NodeSelectorOpIn)
		})
	})
}

func staticWithReferences(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) && (pod.Spec.ServiceAccountName != "" ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Secret != nil || v.ConfigMap != nil }))
}
