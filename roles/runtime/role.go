// Package runtime gives each node its container runtime, and pulls images through it. Each runtime has a folder below this one.
package runtime

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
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
	// Extras returns the programs of a node's optional runtimes, and Classes the handler of each RuntimeClass that it serves.
	Extras  func(h *spec.Host) []spec.Download
	Classes func(h *spec.Host) map[string]string
	// Inputs returns the drop-ins that the inventory's hooks give it.
	Inputs func(c *spec.Cluster, h *spec.Host) steps.Inputs
	// Import returns the step that loads images from h's supply, and Unpin the one that lets the kubelet collect all but those.
	Import, Unpin func(h *spec.Host, images ...string) engine.Step
	// Fixed returns the settings that its pods depend on.
	Fixed func(ctx context.Context, host engine.Observer, h *spec.Host) ([]survey.FixedSetting, error)
}

// CNIDir holds the CNI plugins.
const CNIDir = "/opt/cni/bin"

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
		"The container runtime. spray installs only containerd, and uses a Docker or CRI-O that a host runs. "+
			"Set to `containerd`, it [moves nodes off Docker](runtimes.md#from-docker-to-containerd). Unset, each node keeps the runtime that it has.")
	return Role{}
}

// Of returns the runtime that h has.
func Of(h *spec.Host) *Runtime {
	if h.Runtime.Unmanaged {
		return runtimes[slices.IndexFunc(runtimes, func(r *Runtime) bool { return r.Endpoint == "" })]
	}
	return named(h.Runtime.Name)
}

func named(name string) *Runtime {
	return runtimes[max(0, slices.IndexFunc(runtimes, func(r *Runtime) bool { return slices.Contains(r.Names, name) }))]
}

// Role runs each node's runtime.
type Role struct{}

// Configure chooses each node's runtime, and has every runtime read its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	spec.SetPart(c, everyNode(r.Seen.EveryNode))
	for _, h := range r.Nodes() {
		h.Runtime = choose(h)
		h.Runtime.Pause, h.Runtime.SystemdCgroup = c.Images.PauseRepo+":"+h.Release.Pause, systemdCgroups(h)
		for _, runtime := range runtimes {
			if runtime.Configure != nil {
				runtime.Configure(h, c)
			}
		}
	}
}

const tags = "container-engine containerd"

// Install downloads the programs, each in a node of its own, starts the runtime, and applies the RuntimeClasses.
func (r Role) Install(g *graph.Builder) {
	canary := g.Canary()
	for _, h := range g.Nodes() {
		var downloads []graph.Milestone
		for i, d := range Of(h).Downloads(h) {
			program, _, _ := strings.Cut(d.ID, " ")
			downloads = append(downloads, graph.RuntimeDownloaded+graph.Milestone("-"+program))
			g.Add(h, downloads[i], d).Tags("download " + tags).After(graph.FetcherReady)
		}
		g.Add(h, graph.RuntimeDownloaded).Tags("download " + tags).After(downloads...)
		roll := g.NodeRoll(h)
		roll.Budgets = append(roll.Budgets, canary)
		// containerd looks for apparmor_parser only once, so the packages come first.
		g.Add(h, graph.RuntimeUp, Of(h).Service(g.Cluster, h)...).Tags(tags).After(graph.RuntimeDownloaded, graph.PackagesReady, graph.SystemReady).Roll(roll)
	}
	r.Upgrade(g)
}

// Upgrade applies the RuntimeClasses.
func (Role) Upgrade(g *graph.Builder) {
	g.AddOnce("containerd/classes", classes(g)).Tags(tags + " container-runtimes crun gvisor").AfterAPI().
		Serves(vars.If(len(Classes(g.Cluster)) > 0, graph.Resize, 0))
}

// Supply names the runtime's programs, and the sandbox's image.
func (Role) Supply(_ *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if d := h.Downloads; h.IsNode() {
		s.Programs, s.First = append(s.Programs, d.Containerd, d.Runc, d.CNI, d.Crictl), append(s.First, h.Runtime.Pause)
		if extras := Of(h).Extras; extras != nil {
			s.Programs = append(s.Programs, extras(h)...)
		}
	}
}

// Stage names the programs of each version that h runs in the hop.
func (Role) Stage(_ *graph.Builder, hop *graph.Hop, h *spec.Host, s *graph.Staging) {
	for _, at := range versionsIn(hop, h.Name) {
		s.Downloads = append(s.Downloads, Of(at).Downloads(at)...)
	}
}

// UpgradeNode takes the runtime through each version that h runs in the hop.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	for _, at := range versionsIn(g.Hop, h.Name) {
		u.Programs = append(u.Programs, Of(at).Service(g.Cluster, at)...)
	}
}

// versionsIn returns the host as it is at each containerd that it runs in the hop, the last being where it ends.
func versionsIn(h *graph.Hop, name string) (hosts []*spec.Host) {
	n := h.Node[name]
	if host := h.Cluster.Host(name); host.Runtime.Foreign() && n.Moves() {
		return []*spec.Host{host}
	}
	versions := n.ContainerdSteps
	if len(versions) == 0 && n.Moves() && !n.Containerd.IsZero() {
		versions = append(versions, n.Containerd) // its pause image and tools move with the kubelet
	}
	for _, v := range versions {
		hosts = append(hosts, h.AtRuntime[v].Host(name))
	}
	return hosts
}

// HookedFiles returns the runtime's drop-ins.
func (Role) HookedFiles(g *graph.Builder, h *spec.Host) steps.Files {
	if !h.IsNode() || h.Runtime.Foreign() {
		return nil
	}
	return Of(h).Inputs(g.Cluster, h).Files
}

// Fixed returns the runtime's settings that pods depend on.
func (Role) Fixed(ctx context.Context, has *survey.Host, h *spec.Host) ([]survey.FixedSetting, error) {
	if h.Runtime.Foreign() {
		return nil, nil
	}
	return Of(h).Fixed(ctx, has.Target, h)
}

// Examine checks the runtime's unit.
func (Role) Examine(e *health.Exam) {
	if e.Has.Joined {
		e.Service(health.ComponentRuntime, e.RuntimeUnit(), !e.Has.Inherited("kubelet") && !e.Has.Runtime().Foreign())
	}
}

// Reset ends the node's pods, and then removes what the cluster has of its runtime.
func (Role) Reset(t *graph.Teardown) {
	found := installed("")
	if t.Has.Runtime().InUse {
		found = t.Has.Runtime()
	}
	t.Pods, t.Runtime = append(t.Pods, StopPods()...), named(found.Name).Teardown(t.Machine, found)
	// A node that has begun to leave Docker has something in both.
	if len(t.Has.Kept.DockerRecord) > 0 {
		docker, own := spec.Runtime{Name: spec.DockerRuntime}, installed("")
		t.Runtime = slices.Concat(named(docker.Name).Teardown(t.Machine, docker), named(own.Name).Teardown(t.Machine, own))
	}
}
