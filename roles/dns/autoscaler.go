package dns

import (
	"context"
	_ "embed"
	"encoding/json"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

const autoscalerName = "dns-autoscaler"

var (
	//go:embed autoscaler.yaml
	autoscalerText   string
	renderAutoscaler = render.Template[autoscalerData](autoscalerText)
)

type autoscalerData struct {
	*spec.Cluster
	Servers                     []Server
	Pod                         podFields
	Image, Linear, Mark, Digest string
}

// AutoscalerManifest returns the autoscaler's objects. Its ConfigMap is among them, since it reads its flags only while it has none.
func AutoscalerManifest(c *spec.Cluster) []byte {
	a := Of(c).Autoscaler
	linear := asJSON(a.Parameters)
	return renderAutoscaler(autoscalerData{
		Cluster: c, Servers: Of(c).Servers, Pod: a.Pods.fields(c), Image: a.Image, Linear: linear, Mark: layout.InputsMark, Digest: layout.Digest(linear),
	})
}

// installAutoscaler returns the step that keeps the autoscaler's objects in the cluster.
func installAutoscaler(c *spec.Cluster, api *kube.API) engine.Step {
	a := Of(c).Autoscaler
	workload := keep(c, a.Pods, vars.If(a.Pinned, nil, []kube.KeptField{{Path: "container.image"}})...)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		return api.EditedObjects(AutoscalerManifest(c), func(want, live *unstructured.Unstructured) error {
			if want.GetKind() == "ConfigMap" {
				return a.keepParameters(ctx, want, live)
			}
			return workload(want, live)
		}, addons.PatchesOf(c, autoscalerName)...).Plan(ctx, host)
	})
}

// keepParameters edits the wanted ConfigMap so that it keeps those parameters of another installer's autoscaler that the inventory does not set.
func (a *Autoscaler) keepParameters(ctx context.Context, want, live *unstructured.Unstructured) error {
	if _, ladder, _ := unstructured.NestedString(live.Object, "data", "ladder"); ladder { // it refuses to work with both modes
		if len(a.Given) > 0 {
			engine.Warn(ctx, "the ConfigMap "+live.GetName()+" has a ladder, so the inventory's numbers do not reach the autoscaler; delete that ConfigMap to use them")
		}
		delete(want.Object, "data")
		return nil
	}
	decode := func(linear any) map[string]json.RawMessage {
		text, _ := linear.(string)
		parameters := map[string]json.RawMessage{}
		_ = json.Unmarshal([]byte(text), &parameters) // of what the autoscaler cannot read, nothing is kept
		return parameters
	}
	return kube.KeepFields(want, live, live.GetAnnotations()[layout.InputsMark] == "", kube.KeptField{
		Path: "data.linear",
		Reduce: func(running, _ any) any {
			kept := decode(running)
			maps.DeleteFunc(kept, func(name string, value json.RawMessage) bool {
				return slices.Contains(a.Given, name) || string(value) == string(a.Parameters[name])
			})
			return vars.If(len(kept) > 0, asJSON(kept), "")
		},
		Combine: func(kept, wanted any) any {
			all := decode(wanted)
			maps.Copy(all, decode(kept))
			return asJSON(all)
		},
	})
}

// removeAutoscaler returns the step that deletes the autoscaler. Its rights go first, so that its pod scales nothing while it stops,
// and its Deployment last, since the next run knows it by that.
func removeAutoscaler(api *kube.API) engine.Step {
	return api.Absent(slices.Concat(
		reference("apps/v1", "Deployment", autoscalerName), reference("v1", "ConfigMap", autoscalerName),
		reference("apps/v1", "Deployment", autoscalerName+secondary), reference("v1", "ConfigMap", autoscalerName+secondary),
		reference("v1", "ServiceAccount", autoscalerName),
		reference(rbacAPI, "ClusterRole", "system:"+autoscalerName), reference(rbacAPI, "ClusterRoleBinding", "system:"+autoscalerName)))
}

// autoscalerRuns returns the step that waits for a pod of the autoscaler.
func autoscalerRuns(c *spec.Cluster, api *kube.API) engine.Step {
	pods := &kube.Pods{API: api, App: autoscalerName}
	return pods.Until("the DNS autoscaler", c.StartTimeout, func(ctx context.Context, _ engine.Observer) error { return pods.Check(ctx) })
}

// withoutReplicas returns the record of what was last applied to a Deployment, less its number of pods. It is empty if that has none.
func withoutReplicas(annotations map[string]string) string {
	var applied map[string]any
	_ = json.Unmarshal([]byte(annotations[corev1.LastAppliedConfigAnnotation]), &applied) // without a record there is no such number
	if _, has, _ := unstructured.NestedFieldNoCopy(applied, "spec", "replicas"); !has {
		return ""
	}
	unstructured.RemoveNestedField(applied, "spec", "replicas")
	return asJSON(applied)
}

// releaseReplicas returns the change, if one is needed, after which a manifest without a number of pods leaves that number as it is.
// Otherwise the Deployment would drop to one pod, just as that is being replaced.
func releaseReplicas(api *kube.API, live *appsv1.Deployment) []engine.Change {
	record := withoutReplicas(live.Annotations)
	if record == "" {
		return nil
	}
	patch := `{"metadata": {"annotations": ` + asJSON(map[string]string{corev1.LastAppliedConfigAnnotation: record}) + "}}"
	return []engine.Change{{Summary: "leave the number of pods of " + live.Name + " to the autoscaler", Kind: engine.Bookkeeping,
		Apply: func(ctx context.Context, _ engine.Target) error {
			_, err := api.AppsV1().Deployments(live.Namespace).Patch(ctx, live.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			return err
		}}}
}
