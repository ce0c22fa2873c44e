package spec

import (
	"maps"
	"slices"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
)

// Kept holds what a host runs with, or ran with before spray took it over. It ranks above
// spray's defaults and below the inventory. The spec returns the part that is to be kept further.
type Kept struct {
	// Kubelet holds fields of its configuration. A null stands for a field that it runs without.
	Kubelet kubeletconfig.Document
	// KubeletInForce is set until the kubelet is taken over. It holds all its fields, also those that flags give.
	KubeletInForce kubeletconfig.Document
	// ResolvConf is the file that its kubelet gives to pods now, or empty if it has no kubelet.
	ResolvConf string
	// Containerd is TOML. Limits are lines of its unit.
	Containerd []byte
	Limits     settings.Map
	// RunningContainerd is its configuration as it is now, whoever wrote that.
	RunningContainerd settings.Map
	// Flags has those of the control plane's programs, by program.
	Flags map[string]settings.Map
	// Programs has the installed versions, by the name of the download. Pause and Nginx are tags.
	Programs     map[string]release.Version
	Pause, Nginx string
}

// keepFlags gives args the values that any control plane has kept for the flags of these variables, where those are unset.
// It returns the flags that it has set.
func (r *reader) keepFlags(c *Cluster, program string, args map[string]string, variables map[string]*declaration) map[string]string {
	kept := map[string]string{}
	for _, h := range c.ControlPlanes() {
		running := r.seen.Kept[h.Name].Flags[program]
		for name, d := range variables {
			if value := running[name]; value != "" && kept[name] == "" && !r.isSet(d) && !settings.Same(value, args[name]) {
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
func keepableFlags(p program, args map[string]string) map[string]*declaration {
	variables := map[string]*declaration{"profiling": profiling.declaration}
	bindings := p.flags
	if p.name == release.APIServer {
		variables["bind-address"], variables["anonymous-auth"] = apiBind.declaration, anonymousAuth.declaration
		if args["audit-log-path"] != "" {
			bindings = slices.Concat(bindings, auditFlags)
		}
	}
	for _, b := range bindings {
		variables[b.target] = b.declaration
	}
	// Kubespray 2.8 turns on an alpha API here that later API servers refuse.
	delete(variables, "runtime-config")
	return variables
}
