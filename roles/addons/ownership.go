package addons

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
)

// MayManage reports whether spray may manage an add-on: it does so already, or that makes no second copy.
func (in *Installer) MayManage(ctx context.Context, a addon.Addon) (bool, error) {
	if r, err := in.record(ctx, a.Name); err != nil || r.Name != "" {
		return err == nil, err
	}
	unmanaged, err := in.unmanaged.get(a.Name, func() ([]*addon.Object, error) { return in.findUnmanaged(ctx, a) })
	if err != nil {
		return false, err
	}
	if a.Adopt {
		err := in.checkAdoptable(ctx, a, unmanaged)
		return err == nil, err
	}
	copied := "a Helm release in " + a.Namespace
	if len(unmanaged) > 0 {
		copied = addon.RefOf(unmanaged[0]).String()
	} else if a.Chart == nil {
		return true, nil
	} else if release, err := in.release(ctx, a.Namespace, a.Name); err != nil || release == nil {
		return err == nil, err
	}
	engine.Warn(ctx, fmt.Sprintf("%s runs already, as %s, so spray leaves it alone; to have spray manage it, list it in addons_adopt", a.Name, copied))
	return false, nil
}

// findUnmanaged returns the objects by which a copy that spray did not install is known.
func (in *Installer) findUnmanaged(ctx context.Context, a addon.Addon) ([]*addon.Object, error) {
	refs := slices.Clone(a.Copies)
	if a.Definitions {
		definitions, err := in.chosen(ctx, a, addon.IsDefinition)
		if err != nil {
			return nil, err
		}
		for _, p := range definitions {
			refs = append(refs, addon.RefOf(p.Object))
		}
	}
	named, err := in.existing(ctx, refs)
	if err != nil {
		return nil, err
	}
	found, err := in.findWorkloads(ctx, a)
	for _, p := range named {
		if owner(p.Object) != a.Name {
			found = append(found, p.Object)
		}
	}
	return found, err
}

// findWorkloads returns the workloads of a copy that spray did not install, known by their images or their names.
func (in *Installer) findWorkloads(ctx context.Context, a addon.Addon) ([]*addon.Object, error) {
	if len(a.Signs) == 0 {
		return nil, nil
	}
	lists, err := each(workloadKinds, func(name string) (found []*addon.Object, err error) {
		kind, err := in.kinds.Find(ctx, "apps/v1", name)
		if err != nil {
			return nil, err
		}
		list, err := kind.In("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			// Another add-on's copy counts while that add-on stays.
			o := &list.Items[i]
			if owner(o) == "" || owner(o) != a.Name && in.index(owner(o)) >= 0 {
				found = append(found, o)
			}
		}
		return found, nil
	})
	if err != nil {
		return nil, err
	}
	unmanaged := slices.DeleteFunc(slices.Concat(lists...), func(o *addon.Object) bool {
		return !slices.ContainsFunc(addon.Images(o), a.MatchesImage)
	})
	if len(unmanaged) > 0 || a.Chart != nil {
		return unmanaged, nil
	}
	own, err := in.chosen(ctx, a, isWorkload)
	return slices.DeleteFunc(slices.Concat(lists...), func(o *addon.Object) bool { return !among(own, o) }), err
}

func among(objects []placed, live *addon.Object) bool {
	return slices.ContainsFunc(objects, func(p placed) bool { return addon.RefOf(p.Object).String() == addon.RefOf(live).String() })
}

// checkAdoptable returns an error if a workload of the copy to adopt would stay beside spray's.
func (in *Installer) checkAdoptable(ctx context.Context, a addon.Addon, unmanaged []*addon.Object) error {
	own, err := in.chosen(ctx, a, isWorkload)
	if err != nil {
		return err
	}
	for _, other := range unmanaged {
		name := addon.RefOf(other).String()
		if slices.Contains(a.Copies, addon.RefOf(other)) && a.CheckCopy != nil {
			if err := a.CheckCopy(other); err != nil {
				return fmt.Errorf("cannot adopt %s: %w", name, err)
			}
			continue
		}
		released := a.Chart != nil && inRelease(other, a.Namespace, a.Name)
		if !released && !among(own, other) && !addon.IsDefinition(other) {
			return fmt.Errorf("cannot adopt %s, since spray's copy would run beside it; set the add-on's namespace to match, or delete that copy, or do not adopt it", name)
		}
	}
	return nil
}

// Owns reports whether an object belongs to an add-on that spray has installed, from a manifest or from a chart.
func (in *Installer) Owns(ctx context.Context, object metav1.Object) (bool, error) {
	if object.GetAnnotations()[ownerMark] != "" {
		return true, nil
	}
	all, err := in.allRecords(ctx)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(all.list(), func(r record) bool {
		return r.Release != nil && inRelease(object, r.Release.Namespace, r.Name)
	}), nil
}

func inRelease(object metav1.Object, namespace, name string) bool {
	notes := object.GetAnnotations()
	return notes["meta.helm.sh/release-name"] == name && notes["meta.helm.sh/release-namespace"] == namespace
}
