package addons

import (
	"context"
	"slices"

	"github.com/spray/spray/internal/addon"
)

// Workloads returns the DaemonSets, Deployments and StatefulSets of each installed add-on, by its name.
// It goes by the cluster's records, and fetches no manifest. Of a Wanted add-on it has only those that are awaited.
func (in *Installer) Workloads(ctx context.Context) (map[string][]addon.Ref, error) {
	all, err := in.allRecords(ctx)
	if err != nil {
		return nil, err
	}
	records := all.list()
	lists, err := each(records, func(r record) ([]addon.Ref, error) {
		if r.Release == nil {
			return slices.Clone(r.Objects), nil
		}
		live, err := in.release(ctx, r.Release.Namespace, r.Name)
		if err != nil || live == nil {
			return nil, err
		}
		return refs(live.Manifest, r.Release.Namespace)
	})
	workloads := map[string][]addon.Ref{}
	for i, r := range records {
		var a addon.Addon
		if j := slices.IndexFunc(in.Wanted, func(wanted addon.Addon) bool { return wanted.Name == r.Name }); j >= 0 {
			a = in.Wanted[j]
		}
		for _, ref := range lists[i] {
			o := &addon.Object{}
			o.SetAPIVersion(ref.APIVersion)
			o.SetKind(ref.Kind)
			o.SetName(ref.Name)
			if rolls(o) && awaits(a, o) {
				workloads[r.Name] = append(workloads[r.Name], ref)
			}
		}
	}
	return workloads, err
}
