package addons

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Owns reports whether an object belongs to an add-on that spray has installed, from a manifest or from a chart.
func (in *Installer) Owns(ctx context.Context, object metav1.Object) (bool, error) {
	notes := object.GetAnnotations()
	if notes[ownerMark] != "" {
		return true, nil
	}
	all, err := in.allRecords(ctx)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(all.list(), func(r record) bool {
		return r.Release != nil && notes["meta.helm.sh/release-name"] == r.Name && notes["meta.helm.sh/release-namespace"] == r.Release.Namespace
	}), nil
}
