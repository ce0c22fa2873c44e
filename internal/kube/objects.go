package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/settings"
)

// Objects returns the step that keeps the objects of a manifest in the cluster, in order.
//
// It applies as `kubectl apply` does on the client's side, which every supported API server
// allows: fields that others have set stay, and those that the manifest has dropped go.
func (a *API) Objects(manifest []byte, patches ...addon.Patch) engine.Step {
	return a.EditedObjects(manifest, nil, patches...)
}

// Edit completes a wanted object from the one that the cluster has.
type Edit func(want, live *unstructured.Unstructured) error

// EditedObjects is Objects with an edit, if that is not nil, for each object that exists.
// The operator's patches come last, so that they win over what the edit keeps. None may delete an object.
func (a *API) EditedObjects(manifest []byte, edit Edit, patches ...addon.Patch) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		objects, err := decode(manifest)
		if err != nil {
			return nil, err
		}
		live, changes := make([]*unstructured.Unstructured, len(objects)), make([][]engine.Change, len(objects))
		var reading, planning errgroup.Group
		for i, want := range objects {
			reading.Go(func() (err error) { live[i], err = a.lookupAndEdit(ctx, want, edit); return err })
		}
		if err := reading.Wait(); err != nil {
			return nil, Pending(err)
		}
		if objects, err = addon.Patches(patches).Apply(objects); err != nil {
			return nil, err
		}
		for i, want := range objects {
			planning.Go(func() (err error) { changes[i], err = PlanObject(ctx, a.clientOf(want), want, live[i]); return err })
		}
		err = planning.Wait()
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

// lookupAndEdit returns the cluster's copy of want, or nil, and completes want from it.
func (a *API) lookupAndEdit(ctx context.Context, want *unstructured.Unstructured, edit Edit) (*unstructured.Unstructured, error) {
	live, err := Lookup(ctx, a.clientOf(want), want.GetName())
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", objectName(want), err)
	}
	if live != nil && edit != nil {
		if err := edit(want, live); err != nil {
			return nil, fmt.Errorf("%s: %w", objectName(want), err)
		}
	}
	return live, nil
}

// Lookup returns the object of that name, or nil if it does not exist.
func Lookup(ctx context.Context, client dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	live, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return live, nil
}

func objectName(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + path.Join(object.GetNamespace(), object.GetName())
}

// PlanObject returns the change that makes live, which is nil if it does not exist, what is wanted.
func PlanObject(ctx context.Context, client dynamic.ResourceInterface, want, live *unstructured.Unstructured) ([]engine.Change, error) {
	name := objectName(want)
	d, err := newDesired(ctx, client, want, live)
	if err != nil {
		return nil, err
	}
	change := engine.Change{Summary: "create " + name, Apply: retrying(name, d.apply)}
	var before []byte
	result := want
	if live != nil {
		seen := project(live.Object, want.Object)
		if d.wasApplied(live) && reflect.DeepEqual(seen, want.Object) {
			return d.noteSecrets(live), nil
		}
		change.Summary = "update " + name
		// The API server alone knows that 1000m is 1, that it drops an empty list, and what a list that is replaced loses.
		if patched, refused := d.patch(ctx, live, metav1.DryRunAll); refused == nil {
			old := content(live)
			if result, seen = content(patched), old.Object; d.wasApplied(live) && reflect.DeepEqual(result.Object, seen) {
				return d.noteSecrets(live), nil
			}
			change.Effects, change.Kind = objectEffects(old, result), rollsPods(old, result)
		} else if applied := lastApplied(live); applied != nil { // only that shows a field that is dropped
			seen = project(live.Object, want.Object, applied)
		}
		if before, err = yaml.Marshal(seen); err != nil {
			return nil, err
		}
	}
	after, err := yaml.Marshal(result.Object)
	// A new definition is thousands of lines that say nothing of the cluster.
	if kind := want.GetKind(); kind != "Secret" && (live != nil || kind != "CustomResourceDefinition") {
		secrets := secretsBetween(ctx, live, before, after)
		change.Diff, change.Effects = secrets.Diff(strings.ReplaceAll(name, " ", "/"), before, after), secrets.RedactAll(change.Effects)
	}
	return []engine.Change{change}, err
}

// WasApplied reports whether want is what was last applied to live, whatever others have changed since.
func WasApplied(want, live *unstructured.Unstructured) bool {
	wanted, err := json.Marshal(want)
	return err == nil && live.GetAnnotations()[corev1.LastAppliedConfigAnnotation] == string(wanted)
}

func lastApplied(live *unstructured.Unstructured) (applied map[string]any) {
	_ = json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) // most have none
	return applied
}

// project cuts decoded JSON down to the fields that one of wanted has, leaving out the server's defaults.
func project(live any, wanted ...any) any {
	switch live := live.(type) {
	case map[string]any:
		seen := map[string]any{}
		for key, value := range live {
			var fields []any
			for _, want := range wanted {
				want, _ := want.(map[string]any)
				if field, ok := want[key]; ok {
					fields = append(fields, field)
				}
			}
			if fields != nil {
				seen[key] = project(value, fields...)
			}
		}
		return seen
	case []any:
		seen := slices.Clone(live)
		for i := range live {
			var items []any
			for _, want := range wanted {
				if want, _ := want.([]any); i < len(want) {
					items = append(items, want[i])
				}
			}
			if items != nil {
				seen[i] = project(live[i], items...)
			}
		}
		return seen
	}
	return live
}

// content returns a copy of an object without its status and the server's records.
func content(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	object.SetGeneration(0)
	annotations := object.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, secretsMark)
	delete(annotations, "deprecated.daemonset.template.generation")
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)
	return object
}

// rollsPods returns Disruptive for a change that replaces a workload's pods.
func rollsPods(before, after *unstructured.Unstructured) engine.Kind {
	old, _, _ := unstructured.NestedFieldNoCopy(before.Object, "spec", "template")
	now, _, _ := unstructured.NestedFieldNoCopy(after.Object, "spec", "template")
	strategy, _, _ := unstructured.NestedString(after.Object, "spec", "updateStrategy", "type")
	if reflect.DeepEqual(old, now) || strategy == "OnDelete" {
		return engine.Plain
	}
	return engine.Disruptive
}

// objectEffects describes what differs between two states of an object. A Secret's data and a definition's schema are left out.
func objectEffects(before, after *unstructured.Unstructured) []string {
	if kind := after.GetKind(); kind == "Secret" || kind == "CustomResourceDefinition" {
		return nil
	}
	return settings.Changes(after.GetKind()+" "+after.GetName(), objectSettings(before), objectSettings(after))
}

func objectSettings(object *unstructured.Unstructured) settings.Map {
	m := settings.From(object.Object)
	if fields, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec"); found {
		var pod corev1.PodSpec
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod) == nil {
			m = m.Without("spec.template.spec.")
			m.Add("", settings.FromPod(pod))
		}
	}
	data, _, _ := unstructured.NestedStringMap(object.Object, "data")
	for key, text := range data {
		if parts := fileSettings(key, text); len(parts) > 0 {
			delete(m, "data."+key)
			m.Add("", parts)
		}
	}
	const template = "spec.template.metadata.annotations."
	return m.Without("metadata.annotations."+layout.MarkPrefix, template+layout.MarkPrefix, template+"checksum/", template+"createdby", "metadata.annotations.createdby")
}

// fileSettings reads a ConfigMap's file, if its format is known. kubeadm spells out every zero, which is left out here.
func fileSettings(name, text string) settings.Map {
	switch {
	case name == "Corefile":
		return settings.FromCorefile(text)
	case !slices.Contains([]string{".conf", ".yaml", ".yml", ".json"}, path.Ext(name)):
		return nil
	}
	m := settings.Map{}
	m.Add(name+" ", settings.FromYAML([]byte(text)).Without("contexts"))
	maps.DeleteFunc(m, func(_, value string) bool { return slices.Contains([]string{"0", "0s", "false"}, value) })
	return m
}

// SortedYAML returns a document with its keys in order and in one style, so that a diff shows only values.
func SortedYAML(content []byte) []byte {
	data, err := yaml.YAMLToJSON(content)
	if err == nil {
		data, err = yaml.JSONToYAML(data)
	}
	if err != nil {
		return content
	}
	return data
}

// Absent returns the step that deletes the objects of a manifest, the last one first.
func (a *API) Absent(manifest []byte) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (changes []engine.Change, _ error) {
		objects, err := decode(manifest)
		for _, object := range slices.Backward(objects) {
			client := a.clientOf(object)
			live, err := Lookup(ctx, client, object.GetName())
			if err != nil {
				return nil, Pending(err)
			}
			if name := objectName(object); live != nil {
				remove := func(ctx context.Context) error { return Delete(ctx, client, live) }
				changes = append(changes, engine.Change{Summary: "delete " + name, Apply: retrying(name, remove)})
			}
		}
		return changes, err
	})
}

// clientOf returns the client for an object of one of Kubernetes' own kinds.
func (a *API) clientOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return a.dynamic.Resource(plural).Namespace(object.GetNamespace())
}
