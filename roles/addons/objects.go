package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
)

// placed is a copy of an object, in the namespace where it belongs.
type placed struct {
	*addon.Object
	client dynamic.ResourceInterface
	// undefined says that its kind is among the add-on's definitions, which the API does not serve yet.
	undefined bool
}

// place looks up the objects' kinds, and gives each its namespace and client. beside are the objects that may define the kinds.
func (in *Installer) place(ctx context.Context, namespace string, objects, beside []*addon.Object) ([]placed, error) {
	return each(objects, func(o *addon.Object) (p placed, err error) {
		kind, err := in.kinds.Find(ctx, o.GetAPIVersion(), o.GetKind())
		for _, definition := range beside {
			if defines, namespaced := addon.Defines(definition, o); defines && errors.Is(err, kube.ErrUnknownKind) {
				kind, p.undefined, err = in.kinds.Guess(o.GroupVersionKind(), namespaced), true, nil
			}
		}
		if errors.Is(err, kube.ErrUnknownKind) {
			err = fmt.Errorf("%w; check its spelling, or install its definition first", err)
		}
		if err != nil {
			return p, err
		}
		if p.Object = o.DeepCopy(); !kind.Namespaced {
			p.SetNamespace("")
		} else if p.GetNamespace() == "" {
			p.SetNamespace(namespace)
		}
		p.client = kind.In(p.GetNamespace())
		return p, nil
	})
}

// chosen returns the add-on's objects that choose selects, placed.
func (in *Installer) chosen(ctx context.Context, a addon.Addon, choose func(*addon.Object) bool) ([]placed, error) {
	all, err := in.objects(ctx, a)
	if err != nil {
		return nil, err
	}
	return in.place(ctx, a.Namespace, slices.DeleteFunc(slices.Clone(all), func(o *addon.Object) bool { return !choose(o) }), all)
}

func (p placed) live(ctx context.Context) (*addon.Object, error) {
	if p.undefined {
		return nil, nil
	}
	live, err := kube.Lookup(ctx, p.client, p.GetName())
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", addon.RefOf(p.Object), err)
	}
	return live, nil
}

func (in *Installer) planFoundations(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	return in.planSome(ctx, a, addon.IsPrerequisite)
}

// awaitKinds waits until the API serves the kinds of an add-on's custom resources. An earlier add-on's pods may define them.
func (in *Installer) awaitKinds(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	objects, err := in.objects(ctx, a)
	if err != nil {
		return nil, err
	}
	custom := slices.DeleteFunc(slices.Clone(objects), func(o *addon.Object) bool { return !addon.Custom(o) })
	return engine.Until("the kinds of "+a.Name, 30*time.Second, func(ctx context.Context, _ engine.Observer) error {
		_, err := in.place(ctx, a.Namespace, custom, nil)
		return err
	}).Plan(ctx, nil)
}

// waitsForWebhook reports whether an add-on's custom resources are to wait for its webhook. Where no pod is awaited, they go in before it.
func waitsForWebhook(a addon.Addon, objects []*addon.Object) bool {
	return slices.ContainsFunc(objects, addon.Webhook) &&
		slices.ContainsFunc(objects, func(o *addon.Object) bool { return isWorkload(o) && awaits(a, o) })
}

func awaits(a addon.Addon, o *addon.Object) bool {
	return a.Awaits == nil || a.Awaits(o.GetKind(), o.GetName())
}

// planBody applies all but the namespaces, the CRDs and what must wait for the add-on's webhook.
func (in *Installer) planBody(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	all, err := in.objects(ctx, a)
	if err != nil {
		return nil, err
	}
	late := waitsForWebhook(a, all)
	return in.planSome(ctx, a, func(o *addon.Object) bool { return !addon.IsPrerequisite(o) && (!late || !addon.Custom(o)) })
}

// planLate applies the custom resources that had to wait for the add-on's webhook.
func (in *Installer) planLate(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	all, err := in.objects(ctx, a)
	if err != nil || !waitsForWebhook(a, all) {
		return nil, err
	}
	changes, err := in.planSome(ctx, a, addon.Custom)
	if len(changes) > 0 && in.hasNoNetwork(ctx) {
		engine.Warn(ctx, a.Name+" takes its settings only once its pods run; run again when the nodes are Ready")
		return nil, nil
	}
	return changes, err
}

// planSome enters the chosen objects in the add-on's record, and then applies them.
func (in *Installer) planSome(ctx context.Context, a addon.Addon, choose func(*addon.Object) bool) ([]engine.Change, error) {
	objects, err := in.chosen(ctx, a, choose)
	if err != nil {
		return nil, err
	}
	old, err := in.record(ctx, a.Name)
	if err != nil {
		return nil, err
	}
	files, err := in.keep(ctx, a, old.Files)
	if err != nil {
		return nil, err
	}
	changes, err := in.note(ctx, a, func(r *record) {
		r.Files = files
		for _, p := range objects {
			if ref := addon.RefOf(p.Object); !addon.HoldsData(ref.Kind) && !slices.Contains(r.Objects, ref) {
				r.Objects = append(r.Objects, ref)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	planned, err := each(objects, func(p placed) ([]engine.Change, error) { return in.planObject(ctx, a, old, p) })
	return append(changes, slices.Concat(planned...)...), err
}

func (in *Installer) planObject(ctx context.Context, a addon.Addon, r record, p placed) ([]engine.Change, error) {
	live, err := p.live(ctx)
	if err != nil {
		return nil, err
	}
	if live == nil && r.Jobs[addon.RefOf(p.Object).String()] == digest(p.Object) {
		return nil, nil
	}
	want := p.DeepCopy()
	if err := in.claim(ctx, a, want, live); err != nil {
		return nil, err
	}
	if err := keepSelector(want, live); err != nil {
		return nil, err
	}
	if a.Complete != nil {
		if err := a.Complete(want, live); err != nil {
			return nil, fmt.Errorf("%s: %w", addon.RefOf(want), err)
		}
	}
	if slices.Contains(a.Shared, want.GetKind()) && live != nil && kube.WasApplied(want, live) {
		return nil, nil
	}
	return kube.PlanObject(ctx, p.client, want, live)
}

func digest(o *addon.Object) string {
	content, _ := o.MarshalJSON() // it came from JSON
	return layout.Digest(string(content))
}

// claim marks an object as the add-on's, which lets it be pruned. One that was there before is only changed, unless it is adopted.
func (in *Installer) claim(ctx context.Context, a addon.Addon, want, live *addon.Object) error {
	// Such a CRD is never pruned either. Its mark tells it from another's when the add-on is turned on again.
	if a.Definitions && addon.IsDefinition(want) {
		return unstructured.SetNestedField(want.Object, a.Name, "metadata", "annotations", ownerMark)
	}
	if addon.HoldsData(want.GetKind()) || slices.Contains(a.Shared, want.GetKind()) || live != nil && owner(live) == "" && !a.Adopt {
		return nil
	}
	if live != nil && owner(live) != a.Name {
		others := slices.DeleteFunc(slices.Clone(in.wanted), func(other addon.Addon) bool { return other.Name != owner(live) })
		if shared, err := in.wantedBy(ctx, others, live); err != nil {
			return err
		} else if shared {
			return fmt.Errorf("%s is also in %s; keep it in one of them", addon.RefOf(want), owner(live))
		}
	}
	return unstructured.SetNestedField(want.Object, a.Name, "metadata", "annotations", ownerMark)
}

func owner(live *addon.Object) string { return live.GetAnnotations()[ownerMark] }

// keepSelector leaves a workload the selector that it was made with, which cannot be changed.
func keepSelector(want, live *addon.Object) error {
	if live == nil || !isWorkload(want) {
		return nil
	}
	selector, _, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	needed, _, _ := unstructured.NestedStringMap(selector, "matchLabels")
	for key, value := range needed {
		label := []string{"spec", "template", "metadata", "labels", key}
		if own, has, _ := unstructured.NestedString(want.Object, label...); has && own != value {
			return fmt.Errorf("%s selects its pods by %s=%s, which cannot become %s; delete it, and run again", addon.RefOf(want), key, value, own)
		}
		if err := unstructured.SetNestedField(want.Object, value, label...); err != nil {
			return err
		}
	}
	return unstructured.SetNestedMap(want.Object, selector, "spec", "selector")
}

var workloadKinds = []string{"Deployment", "DaemonSet", "StatefulSet"}

// isWorkload reports whether o keeps pods running.
func isWorkload(o *addon.Object) bool {
	return slices.Contains(workloadKinds, o.GetKind()) && !addon.Custom(o)
}
