package survey

import (
	"bytes"
	"slices"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// parseDefaults reads layout.DefaultsFile. Anything but the two stored words counts as no record.
func parseDefaults(file []byte) spec.Defaults {
	if d := spec.Defaults(bytes.TrimSpace(file)); d == spec.SafeDefaults || d == spec.KeptDefaults {
		return d
	}
	return ""
}

// Defaults returns the defaults that the cluster has in this run.
func (r *State) Defaults() spec.Defaults {
	s := r.Survey
	recorded := func(d spec.Defaults) bool { return len(s.Reachable(func(h *Host) bool { return h.defaults == d })) > 0 }
	switch {
	case recorded(spec.SafeDefaults):
		return spec.SafeDefaults
	case recorded(spec.KeptDefaults), len(s.Reachable(func(h *Host) bool { return h.IsCore() && (h.TakenOver || h.NotTakenOver()) })) > 0:
		return spec.KeptDefaults
	case s.restored != "":
		return s.restored
	case r.AdoptsDefaults, s.isNew():
		return spec.SafeDefaults
	}
	return spec.EarlierDefaults
}

// isNew reports whether the cluster is yet to be made, or is being made.
func (s *Survey) isNew() bool { return !s.Recovering && (!s.Exists() || s.Founding != nil) }

// kubeletsSigned reports whether the API servers can verify the kubelets without cutting one off.
func (r *State) kubeletsSigned() bool {
	verifies := func(h *Host) bool { return flag(h.APIServer, "kubelet-certificate-authority") != "" }
	// A dry run shows where the whole run ends.
	if r.Survey.isNew() || len(r.Survey.Reachable(verifies)) > 0 || r.DryRun && r.everyNode {
		return true
	}
	unsigned := r.Machines(func(m spec.Machine) bool {
		h := r.Survey.Host(m.Name)
		return m.IsNode() && (!h.Reachable() || h.Joined && (!h.Started["kubelet"] || h.kubeletListener().File != layout.KubeletSignedServingCert))
	})
	return len(unsigned) == 0 && !slices.ContainsFunc(r.Strays(), func(s Stray) bool { return s.Node })
}
