package kube

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/layout"
)

// secretsMark holds the secret.Marks of an object. One that lacks it was written by another tool, or by an earlier release.
const secretsMark = layout.MarkPrefix + "secrets"

// mark gives the wanted object the marks of its secrets, among them those that only live's marks tell of.
// A Secret needs none, since no part of it is shown.
func (d *desired) mark(ctx context.Context, want, live *unstructured.Unstructured) error {
	if want.GetKind() == "Secret" {
		return nil
	}
	secrets := secret.From(ctx)
	if live != nil && live.GetAnnotations()[secretsMark] != "" {
		old, err := json.Marshal(live)
		if err != nil {
			return err
		}
		secrets.Recall(old, secret.Marks(live.GetAnnotations()[secretsMark]))
	}
	wanted, err := json.Marshal(want)
	if err != nil {
		return err
	}
	d.marks = secrets.Mark(wanted)
	return unstructured.SetNestedField(d.object.Object, string(d.marks), "metadata", "annotations", secretsMark)
}

// noteSecrets returns the change that marks the secrets of an object that is otherwise as it should be.
func (d desired) noteSecrets(live *unstructured.Unstructured) []engine.Change {
	if secret.Marks(live.GetAnnotations()[secretsMark]).Include(d.marks) {
		return nil
	}
	name, patch := objectName(live), fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, secretsMark, d.marks)
	return []engine.Change{{Summary: "note which parts of " + name + " are secret", Kind: engine.Bookkeeping, Apply: func(ctx context.Context, _ engine.Target) error {
		return Retry(ctx, name, func(ctx context.Context) error {
			_, err := d.client.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
			return IgnoreNotFound(err)
		})
	}}}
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
