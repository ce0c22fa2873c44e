package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
)

// removeUnwanted returns the step that removes the add-ons that spray has installed, and the inventory no longer has.
func (in *Installer) removeUnwanted() engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (changes []engine.Change, err error) {
		all, err := in.allRecords(ctx)
		if err != nil {
			return nil, kube.Pending(err)
		}
		gone := slices.DeleteFunc(all.list(), func(r record) bool {
			return r.Lasting || slices.Contains(Of(in.Cluster).Held, r.Name) || in.index(r.Name) >= 0
		})
		slices.SortFunc(gone, func(a, b record) int { return cmp.Or(b.Place-a.Place, cmp.Compare(a.Name, b.Name)) })
		for _, r := range gone {
			a := addon.Addon{Name: r.Name}
			objects, errObjects := in.pruneObjects(ctx, a)
			release, errRelease := in.planUninstall(ctx, a)
			if err := cmp.Or(errObjects, errRelease); err != nil {
				return nil, kube.Pending(fmt.Errorf("remove %s: %w", r.Name, err))
			}
			changes = append(slices.Concat(changes, objects, release), engine.Change{
				Summary: "remove the add-on " + r.Name, Kind: engine.Disruptive,
				Apply: func(ctx context.Context, _ engine.Target) error { return in.forget(ctx, r.Name) },
			})
		}
		return changes, nil
	})
}

// pruneObjects deletes what an add-on's record has and its manifests do not, in the reverse of their order.
func (in *Installer) pruneObjects(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	r, err := in.record(ctx, a.Name)
	if err != nil {
		return nil, err
	}
	own, err := in.chosen(ctx, a, func(*addon.Object) bool { return true })
	if err != nil {
		return nil, err
	}
	stale := slices.DeleteFunc(r.Objects, func(ref addon.Ref) bool {
		return slices.ContainsFunc(own, func(p placed) bool { return addon.RefOf(p.Object) == ref })
	})
	if len(stale) == 0 {
		return nil, nil
	}
	slices.Reverse(stale)
	changes, err := in.planDeletes(ctx, stale, func(live *addon.Object) (bool, error) {
		if owner(live) != a.Name {
			return false, nil
		}
		// It may only have another API version now, or have moved to another add-on.
		wanted, err := in.wantedBy(ctx, in.wanted, live)
		return !wanted, err
	})
	if err != nil {
		return nil, err
	}
	noted, err := in.note(ctx, a, func(r *record) {
		r.Objects = slices.DeleteFunc(r.Objects, func(ref addon.Ref) bool { return slices.Contains(stale, ref) })
		for _, ref := range stale {
			delete(r.Jobs, ref.String())
		}
	})
	return append(changes, noted...), err
}

// wantedBy reports whether the manifests of one of the add-ons have an object.
func (in *Installer) wantedBy(ctx context.Context, list []addon.Addon, live *addon.Object) (bool, error) {
	for _, a := range list {
		objects, err := in.objects(ctx, a)
		if err != nil {
			return false, err
		}
		for _, o := range objects {
			here := live.GetNamespace() == "" || live.GetNamespace() == cmp.Or(o.GetNamespace(), a.Namespace, metav1.NamespaceDefault)
			if here && o.GetKind() == live.GetKind() && o.GetName() == live.GetName() {
				return true, nil
			}
		}
	}
	return false, nil
}

// existing returns the objects that refs name, leaving out those that are gone or going.
func (in *Installer) existing(ctx context.Context, refs []addon.Ref) ([]placed, error) {
	found, err := each(refs, func(ref addon.Ref) (p placed, err error) {
		kind, err := in.kinds.FindAny(ctx, ref.APIVersion, ref.Kind)
		if errors.Is(err, kube.ErrUnknownKind) {
			return p, nil
		}
		if err == nil {
			p.client = kind.In(ref.Namespace)
			p.Object, err = kube.Lookup(ctx, p.client, ref.Name)
		}
		return p, err
	})
	return slices.DeleteFunc(found, func(p placed) bool { return p.Object == nil || p.GetDeletionTimestamp() != nil }), err
}

func (in *Installer) planDeletes(ctx context.Context, refs []addon.Ref, unwanted func(live *addon.Object) (bool, error)) (changes []engine.Change, err error) {
	found, err := in.existing(ctx, refs)
	if err != nil {
		return nil, err
	}
	for i, p := range found {
		if goes, err := unwanted(p.Object); err != nil {
			return nil, err
		} else if !goes || addon.HoldsData(p.GetKind()) || slices.ContainsFunc(found[:i], func(other placed) bool { return other.GetUID() == p.GetUID() }) {
			continue
		}
		name := addon.RefOf(p.Object).String()
		changes = append(changes, engine.Change{Summary: "delete " + name, Apply: func(ctx context.Context, _ engine.Target) error {
			if err := in.detachClaims(ctx, p.Object); err != nil {
				return err
			}
			return kube.Retry(ctx, "the deletion of "+name, func(ctx context.Context) error { return kube.Delete(ctx, p.client, p.Object) })
		}})
	}
	return changes, nil
}

// detachClaims keeps the claims that an object owns from being collected with it.
func (in *Installer) detachClaims(ctx context.Context, o *addon.Object) error {
	if o.GetKind() != "StatefulSet" && !addon.Custom(o) {
		return nil
	}
	return kube.Retry(ctx, "the volumes of "+addon.RefOf(o).String(), func(ctx context.Context) error {
		claims, err := in.API.CoreV1().PersistentVolumeClaims(o.GetNamespace()).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, claim := range claims.Items {
			owners := len(claim.OwnerReferences)
			claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == o.GetUID() })
			if len(claim.OwnerReferences) < owners {
				if _, err := in.API.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, &claim, metav1.UpdateOptions{}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
