package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
)

// Objects returns the step that keeps the objects of a manifest in the cluster, in order.
//
// It applies as `kubectl apply` does on the client's side, which every supported API server
// allows: fields that others have set stay, and those that the manifest has dropped go.
func (a *API) Objects(manifest []byte) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		objects, err := decode(manifest)
		if err != nil {
			return nil, err
		}
		changes := make([][]engine.Change, len(objects))
		var g errgroup.Group
		for i, object := range objects {
			g.Go(func() (err error) { changes[i], err = a.planObject(ctx, object); return err })
		}
		err = g.Wait()
		return slices.Concat(changes...), Pending(err)
	})
}

func decode(manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := k8syaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifest), 4096); ; {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("read a manifest: %w", err)
		case object.Object != nil:
			objects = append(objects, object)
		}
	}
}

func (a *API) resource(object *unstructured.Unstructured) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return a.dynamic.Resource(plural).Namespace(object.GetNamespace())
}

func (a *API) planObject(ctx context.Context, want *unstructured.Unstructured) ([]engine.Change, error) {
	name := want.GetKind() + " " + path.Join(want.GetNamespace(), want.GetName())
	wanted, err := json.Marshal(want)
	if err != nil {
		return nil, err
	}
	change := engine.Change{Summary: "create " + name, Apply: func(ctx context.Context, _ engine.Target) error {
		return Persist(ctx, name, func(ctx context.Context) error { return a.apply(ctx, want, string(wanted)) })
	}}
	var before []byte
	switch live, err := a.resource(want).Get(ctx, want.GetName(), metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", name, err)
	default:
		seen := project(live.Object, want.Object)
		if reflect.DeepEqual(seen, want.Object) && live.GetAnnotations()[corev1.LastAppliedConfigAnnotation] == string(wanted) {
			return nil, nil
		}
		change.Summary = "update " + name
		// Where all that differs is a dropped field, only what was last applied shows it.
		var applied map[string]any
		if json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) == nil && reflect.DeepEqual(seen, want.Object) {
			seen = project(live.Object, applied)
		}
		if before, err = yaml.Marshal(seen); err != nil {
			return nil, err
		}
	}
	after, err := yaml.JSONToYAML(wanted)
	if want.GetKind() != "Secret" {
		change.Diff = engine.Diff(strings.ReplaceAll(name, " ", "/"), before, after)
	}
	return []engine.Change{change}, err
}

func (a *API) apply(ctx context.Context, want *unstructured.Unstructured, wanted string) error {
	want = want.DeepCopy()
	if err := unstructured.SetNestedField(want.Object, wanted, "metadata", "annotations", corev1.LastAppliedConfigAnnotation); err != nil {
		return err
	}
	live, err := a.resource(want).Get(ctx, want.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = a.resource(want).Create(ctx, want, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	modified, errWant := json.Marshal(want)
	current, errLive := json.Marshal(live)
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), modified, current)
	if err = errors.Join(errWant, errLive, err); err != nil {
		return engine.Permanent(err)
	}
	_, err = a.resource(want).Patch(ctx, want.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// project cuts decoded JSON down to the fields that want has, leaving out the server's defaults.
func project(live, want any) any {
	switch live := live.(type) {
	case map[string]any:
		want, _ := want.(map[string]any)
		seen := map[string]any{}
		for key := range want {
			if value, ok := live[key]; ok {
				seen[key] = project(value, want[key])
			}
		}
		return seen
	case []any:
		want, _ := want.([]any)
		seen := slices.Clone(live)
		for i := range min(len(live), len(want)) {
			seen[i] = project(live[i], want[i])
		}
		return seen
	}
	return live
}
