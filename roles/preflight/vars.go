package preflight

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	ignoreChecks = vars.Declare(spec.SystemVars, vars.Boolean, "ignore_assert_errors", "false", "Failed host checks only warn. Faults in the inventory still stop a run.")
	probePorts   = vars.Declare(spec.SystemVars, vars.Boolean, "ping_access_ip", "true", "Probe the cluster's ports between hosts before installing.")
)

// settings are the settings of one host's checks.
type settings struct {
	// IgnoreChecks has those that fail only warn.
	IgnoreChecks bool
	ProbePorts   bool
}

// Role checks the hosts.
type Role struct{}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Hosts(nil) {
		spec.SetPart(h.Host, settings{IgnoreChecks: ignoreChecks.Get(h), ProbePorts: probePorts.Get(h)})
	}
}
