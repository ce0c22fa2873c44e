package etcd

import (
	"maps"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/spec"
)

// isSetting leaves out etcdctl's variables, and those that count only at a member's first start.
func isSetting(variable string) bool {
	return strings.HasPrefix(variable, "ETCD_") && !strings.HasPrefix(variable, "ETCD_INITIAL_CLUSTER")
}

// Inputs returns the files that h's member reads by its settings.
func (r Steps) Inputs(h *spec.Host) steps.Inputs {
	env := r.env(h)
	maps.DeleteFunc(env, func(variable, _ string) bool { return !isSetting(variable) })
	return drift.UnitInputs(r.Cluster, h, unit, drift.Named(drift.Flags(env)))
}
