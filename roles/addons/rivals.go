package addons

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
)

// Ours reports whether spray may manage an add-on: it does so already, or that makes no second copy.
func (in *Installer) Ours(ctx context.Context, a addon.Addon) (bool, error) {
	if r, err := in.record(ctx, a.Name); err != nil || r.Name != "" {
		return err == nil, err
	}
	rivals, err := in.rivals.get(a.Name, func() ([]*addon.Object, error) { return in.findRivals(ctx, a) })
	if err != nil {
		return false, err
	}
	if a.Adopt {
		err := in.fits(ctx, a, rivals)
		return err == nil, err
	}
	var copied string
	if len(rivals) > 0 {
		copied = addon.RefOf(rivals[0]).String()
	} else if a.Chart != nil {
		release, err := in.release(ctx, a.Namespace, a.Name)
		if err != nil || release == nil {
			return err == nil, err
		}
		copied = "a Helm release in " + a.Namespace
	} else {
		return true, nil
	}
	engine.Warn(ctx, fmt.Sprintf("%s runs already, as %s, so spray leaves it alone; to have spray manage it, list it in addons_adopt", a.Name, copied))
	return false, nil
}

// findRivals returns the workloads of a copy that spray did not install, known by their images or their names.
func (in *Installer) findRivals(ctx context.Context, a addon.Addon) ([]*addon.Object, error) {
	if len(a.Signs) == 0 {
		return nil, nil
	}
	lists, err := each(workloadKinds, func(name string) (found []*addon.Object, err error) {
		kind, err := in.kind().Find(ctx, "apps/v1", name)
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
			if owner(o) == "" || slices.ContainsFunc(in.Wanted, func(other addon.Addon) bool { return other.Name == owner(o) && other.Name != a.Name }) {
				found = append(found, o)
			}
		}
		return found, nil
	})
	if err != nil {
		return nil, err
	}
	rivals := slices.DeleteFunc(slices.Concat(lists...), func(o *addon.Object) bool { return !slices.ContainsFunc(addon.Images(o), a.Marks) })
	if len(rivals) > 0 || a.Chart != nil {
		return rivals, nil
	}
	own, err := in.chosen(ctx, a, rolls)
	return slices.DeleteFunc(slices.Concat(lists...), func(o *addon.Object) bool { return !among(own, o) }), err
}

func among(objects []placed, live *addon.Object) bool {
	return slices.ContainsFunc(objects, func(p placed) bool { return addon.RefOf(p.Object).String() == addon.RefOf(live).String() })
}

// fits refuses to adopt a copy whose workloads would stay beside spray's.
func (in *Installer) fits(ctx context.Context, a addon.Addon, rivals []*addon.Object) error {
	own, err := in.chosen(ctx, a, rolls)
	if err != nil {
		return err
	}
	for _, rival := range rivals {
		name, notes := addon.RefOf(rival).String(), rival.GetAnnotations()
		released := a.Chart != nil && notes["meta.helm.sh/release-name"] == a.Name && notes["meta.helm.sh/release-namespace"] == a.Namespace
		if !released && !among(own, rival) && !slices.ContainsFunc(a.Replaces, func(r addon.Ref) bool { return r.String() == name }) {
			return fmt.Errorf("cannot adopt %s, since spray's copy would run beside it; set the add-on's namespace to match, or delete that copy, or do not adopt it", name)
		}
	}
	return nil
}
