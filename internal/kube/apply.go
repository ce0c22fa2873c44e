package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/client-go/dynamic"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
)

// desired is an object as it is sent, with the annotation that says what was applied.
type desired struct {
	client     dynamic.ResourceInterface
	object     *unstructured.Unstructured
	key, value string
	marks      secret.Marks
}

// newDesired annotates a copy of want with what is applied, and with the marks of its secrets, among them those that only live's
// marks tell of. A Secret needs no marks, since no part of it is shown. live may be nil.
func newDesired(ctx context.Context, client dynamic.ResourceInterface, want, live *unstructured.Unstructured) (desired, error) {
	wanted, err := json.Marshal(want)
	if err != nil {
		return desired{}, err
	}
	d := desired{client: client, object: want.DeepCopy(), key: corev1.LastAppliedConfigAnnotation, value: string(wanted)}
	// An object's annotations may take 256 KiB in all.
	if len(wanted) > 240<<10 {
		d.key, d.value = layout.InputsMark, layout.Digest(d.value)
	}
	err = unstructured.SetNestedField(d.object.Object, d.value, "metadata", "annotations", d.key)
	if err != nil || want.GetKind() == "Secret" {
		return d, err
	}
	secrets := secret.From(ctx)
	if live != nil && live.GetAnnotations()[secretsMark] != "" {
		old, err := json.Marshal(live)
		if err != nil {
			return d, err
		}
		secrets.Recall(old, secret.Marks(live.GetAnnotations()[secretsMark]))
	}
	d.marks = secrets.Mark(wanted)
	return d, unstructured.SetNestedField(d.object.Object, string(d.marks), "metadata", "annotations", secretsMark)
}

func (d desired) wasApplied(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[d.key] == d.value
}

// patch sends a three-way merge patch, as `kubectl apply` does, and returns the resulting object.
func (d desired) patch(ctx context.Context, live *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	want := d.object.DeepCopy()
	// A patch replaces a list whole, and would lose the CA that a controller has put in it.
	for _, hook := range addon.Items(want, "webhooks") {
		for _, old := range addon.Items(live, "webhooks") {
			config, ok := hook["clientConfig"].(map[string]any)
			if bundle, has, _ := unstructured.NestedString(old, "clientConfig", "caBundle"); ok && has && old["name"] == hook["name"] && config["caBundle"] == nil {
				config["caBundle"] = bundle
			}
		}
	}
	// The server's default for the one strategy is not valid with the other.
	if strategy, _, _ := unstructured.NestedString(want.Object, "spec", "strategy", "type"); strategy == "Recreate" && want.GetKind() == "Deployment" {
		_ = unstructured.SetNestedField(want.Object, nil, "spec", "strategy", "rollingUpdate") // the path has just been read
	}
	modified, errWant := json.Marshal(want)
	current, errLive := json.Marshal(live)
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), modified, current)
	if err = errors.Join(errWant, errLive, err); err != nil {
		return nil, engine.Permanent(err)
	}
	return d.client.Patch(ctx, want.GetName(), types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
}

// replaceable are the kinds that have fields that cannot be changed, and that hold no state.
var replaceable = []string{"Job", "StorageClass", "RoleBinding", "ClusterRoleBinding", "IngressClass", "PriorityClass"}

// apply patches or creates the object. It replaces one of a replaceable kind if only the patch is invalid.
func (d desired) apply(ctx context.Context) error {
	live, err := Lookup(ctx, d.client, d.object.GetName())
	if err != nil {
		return err
	}
	if live != nil {
		if _, err = d.patch(ctx, live); !apierrors.IsInvalid(err) || !slices.Contains(replaceable, d.object.GetKind()) {
			return err
		}
		// An object is validated before its name is found to be taken.
		if _, invalid := d.client.Create(ctx, d.object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsAlreadyExists(invalid) {
			return err
		}
		if err := Delete(ctx, d.client, live); err != nil {
			return err
		}
	}
	_, err = d.client.Create(ctx, d.object, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) && !addon.Custom(d.object) { // a custom kind takes a moment to reach every server
		return engine.Permanent(fmt.Errorf("%w; add it to the manifest", err))
	}
	return err
}

// Delete deletes the object with live's UID, and what it owns.
func Delete(ctx context.Context, client dynamic.ResourceInterface, live *unstructured.Unstructured) error {
	return IgnoreNotFound(client.Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
}

// secretsMark holds the secret.Marks of an object. One that lacks it was written by another tool, or by an earlier release.
const secretsMark = layout.MarkPrefix + "secrets"

// noteSecrets returns the change that marks the secrets of an object that is otherwise as it should be.
func (d desired) noteSecrets(live *unstructured.Unstructured) []engine.Change {
	if secret.Marks(live.GetAnnotations()[secretsMark]).Include(d.marks) {
		return nil
	}
	name, patch := objectName(live), fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, secretsMark, d.marks)
	note := retrying(name, func(ctx context.Context) error {
		_, err := d.client.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		return IgnoreNotFound(err)
	})
	return []engine.Change{{Summary: "note which parts of " + name + " are secret", Kind: engine.Bookkeeping, Apply: note}}
}

// secretsBetween returns what to mask in the change of an object, given the YAML of its two states. live may be nil.
func secretsBetween(ctx context.Context, live *unstructured.Unstructured, before, after []byte) *secret.Set {
	const format = "object.yaml"
	if live != nil {
		if _, marked := live.GetAnnotations()[secretsMark]; !marked {
			return secret.From(ctx).ComparingUnmarked(format, before, after)
		}
	}
	return secret.From(ctx).Comparing(format, before, after)
}
