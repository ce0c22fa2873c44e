package controlplane

import (
	"slices"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/spec"
)

// Hooked returns the files of h's hooks that a component's flags name, or that are in one of its extra volumes.
// The latter are how one file comes to name another, as an admission configuration does.
func Hooked(c *spec.Cluster, h *spec.Host, settings Component) steps.Files {
	named := drift.Named(drift.Flags(settings.Args))
	return drift.Hooked(c, h, func(file string) bool {
		return slices.Contains(named, file) || slices.ContainsFunc(settings.Volumes, func(v spec.Volume) bool {
			_, mounted := drift.Below(file, v.HostPath)
			return mounted
		})
	})
}
