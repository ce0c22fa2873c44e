package runtime

import (
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// classMark is on each RuntimeClass that spray has made. It deletes no other.
const classMark = layout.MarkPrefix + "runtime-class"

// everyNode says that a cluster's spec has the settings of all of its nodes.
type everyNode bool

// Classes returns the handler of each RuntimeClass that some surveyed node serves.
func Classes(c *spec.Cluster) map[string]string {
	all := map[string]string{}
	for _, h := range spec.Surveyed(c.Nodes()) {
		if own := Of(h).Classes; own != nil {
			maps.Copy(all, own(h))
		}
	}
	return all
}

// classes returns the step that makes the RuntimeClasses which the cluster lacks. It deletes those that no node serves any more,
// but only in a run that has seen every node.
func classes(g *graph.Builder) engine.Step {
	wanted, prunes, version := Classes(g.Cluster), bool(*spec.Part[everyNode](g.Cluster)), g.Cluster.Release.Kubernetes
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		if !version.AtLeast(1, 14) || len(wanted) == 0 && (!prunes || g.Live.APIErr != nil || g.Survey.Founding != nil) {
			return nil, nil
		}
		kind := schema.GroupVersionKind{Group: "node.k8s.io", Version: vars.If(version.AtLeast(1, 20), "v1", "v1beta1"), Kind: "RuntimeClass"}
		changes, err := planClasses(ctx, (&kube.Kinds{API: g.API}).Guess(kind, false).In(""), kind, wanted, prunes)
		return changes, kube.Pending(kube.IgnoreNotFound(err)) // the API can be turned off
	})
}

func planClasses(ctx context.Context, client dynamic.ResourceInterface, kind schema.GroupVersionKind, wanted map[string]string, prunes bool) (changes []engine.Change, _ error) {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	missing := maps.Clone(wanted)
	for _, live := range list.Items {
		name, marks := live.GetName(), live.GetAnnotations()
		delete(missing, name) // another's class may have a node selector or an overhead, so it stays as it is
		if prunes && wanted[name] == "" && marks[classMark] != "" && marks[layout.AddonMark] == "" {
			changes = append(changes, engine.Change{Summary: "delete RuntimeClass " + name, Apply: func(ctx context.Context, _ engine.Target) error {
				return kube.Retry(ctx, "the deletion of RuntimeClass "+name, func(ctx context.Context) error { return kube.Delete(ctx, client, &live) })
			}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		class := &unstructured.Unstructured{Object: map[string]any{"handler": missing[name]}}
		class.SetGroupVersionKind(kind)
		class.SetName(name)
		class.SetAnnotations(map[string]string{classMark: "true"})
		create, failed := kube.PlanObject(ctx, client, class, nil)
		changes, err = append(changes, create...), errors.Join(err, failed)
	}
	return changes, err
}
