package controlplane

import (
	"maps"
	"slices"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// keepFlags gives args the values that any control plane has kept for the flags of these variables, where those are unset.
// It returns the flags that it has set.
func keepFlags(r *spec.Reader, c *spec.Cluster, program string, args map[string]string, variables map[string]vars.Var) map[string]string {
	kept := map[string]string{}
	for _, h := range c.ControlPlanes() {
		running := r.Seen.Kept[h.Name].Flags[program]
		for name, d := range variables {
			if value := running[name]; value != "" && kept[name] == "" && !r.IsSet(d) && !settings.Same(value, args[name]) {
				kept[name] = value
			}
		}
	}
	// Health checks and the host's own kubelet reach each program through the loopback address.
	if !slices.Contains([]string{"0.0.0.0", "::", "127.0.0.1"}, kept["bind-address"]) || program == release.APIServer && kept["bind-address"] == "127.0.0.1" {
		delete(kept, "bind-address")
	}
	maps.Copy(args, kept)
	return kept
}

// keepableFlags returns the flags of a program whose running values are kept, with their variables.
func keepableFlags(p program, args map[string]string) map[string]vars.Var {
	variables := map[string]vars.Var{"profiling": profiling}
	bindings := p.flags
	if p.name == release.APIServer {
		variables["bind-address"], variables["anonymous-auth"] = spec.APIBind, anonymousAuth
		if args["audit-log-path"] != "" {
			bindings = slices.Concat(bindings, auditFlags)
		}
	}
	for _, b := range bindings {
		variables[b.Target] = b
	}
	// Kubespray 2.8 turns on an alpha API here that later API servers refuse.
	delete(variables, "runtime-config")
	return variables
}
