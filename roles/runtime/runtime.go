// Package runtime gives each node its container runtime, and pulls images through it. Each runtime has a folder below this one.
package runtime

import (
	"context"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// Runtime is a container runtime. One without an Endpoint is used as it is, and needs only the next four fields.
type Runtime struct {
	// Names are its values of container_manager, and the names of its systemd units.
	Names []string
	// Downloads returns the steps that stage a node's programs.
	Downloads func(h *spec.Host) []steps.Download
	// Service returns the steps that follow those, and end when it answers.
	Service func(c *spec.Cluster, h *spec.Host) []engine.Step
	// Teardown returns the steps that follow the end of a node's pods.
	Teardown func(m spec.Machine, found spec.Runtime) []engine.Step

	// Endpoint is the CRI socket of one that spray installs.
	Endpoint string
	// Configure reads its variables. It is called for every node.
	Configure func(h spec.HostReader, c *spec.Cluster)
	// Inputs returns the drop-ins that the inventory's hooks give it.
	Inputs func(c *spec.Cluster, h *spec.Host) steps.Inputs
	// Import returns the step that loads images from h's supply, and Unpin the one that lets the kubelet collect all but those.
	Import, Unpin func(h *spec.Host, images ...string) engine.Step
	// Fixed returns the settings that its pods depend on.
	Fixed func(ctx context.Context, host engine.Observer, h *spec.Host) ([]survey.FixedSetting, error)
}

// runtimes are those that New was given.
var runtimes []*Runtime

// New makes the runtimes known, and returns the role. It is called once. The first is the default.
func New(all ...*Runtime) Role {
	var names []string
	for _, r := range all {
		if names = append(names, r.Names...); r.Endpoint != "" {
			spec.InstalledRuntimes[r.Names[0]] = r.Endpoint
		}
	}
	runtimes = all
	containerManager = vars.Declare(spec.ContainerdVars, vars.OneOf(names...), "container_manager", names[0],
		"The container runtime. spray installs only containerd. A node keeps the runtime that it has; a new one uses Docker or CRI-O only if this names it and it runs there.")
	return Role{}
}

// Of returns the runtime that h has.
func Of(h *spec.Host) *Runtime { return named(h.Runtime.Name) }

func named(name string) *Runtime {
	return runtimes[max(0, slices.IndexFunc(runtimes, func(r *Runtime) bool { return slices.Contains(r.Names, name) }))]
}
