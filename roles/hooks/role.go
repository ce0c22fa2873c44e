package hooks

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Install adds the operator's steps before all else on a host, and after its roles. A node is marked
// as joined only after its hooks, so that `scale` comes back for those that a killed run left out.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Hosts() {
		add := func(name graph.Milestone, list []spec.Hook) *graph.Node {
			return g.Add(h, name, leaveToServices(g, h, list, Install(h, list))...).Tags("hooks")
		}
		own := g.Cluster.Hooks[h.Name]
		if len(own.BeforeInstall) > 0 {
			add("hooks/before-install", own.BeforeInstall).First()
		}
		if len(own.AfterInstall) == 0 {
			continue
		}
		if after := add("hooks/after-install", own.AfterInstall); h.IsNode() {
			after.AfterSettled(graph.RolledOut).JustBefore(graph.NodeJoined)
		} else {
			after.After(graph.EtcdUp)
		}
	}
}

// Mark is how far the hooks of a node's latest upgrade have come.
type Mark struct {
	Upgrade
	Owed bool
}

// Marks has those of the nodes that have hooks around their upgrade, by host.
type Marks map[string]Mark

// ReadMarks asks those nodes as a hop begins, and keeps the answers in it.
func ReadMarks(ctx context.Context, s *survey.State, hop *graph.Hop) error {
	hosts := slices.DeleteFunc(s.Members(hop.Cluster.Nodes()), func(h *spec.Host) bool { return !aroundUpgrade(hop.Cluster, h) || !s.Selects(h.Name) })
	var mu sync.Mutex
	marks := *spec.SetPart(hop, Marks{})
	return errors.Join(parallel.Map(s.Forks, hosts, func(h *spec.Host) error {
		latest, owed, err := Latest(ctx, s.Survey.Host(h.Name).Target)
		mu.Lock()
		defer mu.Unlock()
		marks[h.Name] = Mark{latest, owed}
		return err
	})...)
}

func aroundUpgrade(c *spec.Cluster, h *spec.Host) bool {
	return len(c.Hooks[h.Name].BeforeUpgrade)+len(c.Hooks[h.Name].AfterUpgrade) > 0
}

// UpgradeNode adds the hooks around a node's upgrade. None is disruptive, so they begin no unit.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	marks := *spec.Part[Marks](g.Hop)
	own, mark := g.Cluster.Hooks[h.Name], marks[h.Name]
	// A node whose hooks are owed goes first, so that a hook that keeps failing keeps the roll stopped.
	for _, other := range slices.Sorted(maps.Keys(marks)) {
		if !mark.Owed && marks[other].Owed && g.Cluster.Host(other).ControlPlane == h.ControlPlane {
			u.After = append(u.After, other)
		}
	}
	if !aroundUpgrade(g.Cluster, h) {
		return
	}
	runs, planned := g.Versions[h.Name], g.Hop.Node[h.Name]
	move := Upgrade{From: runs.Kubelet, To: planned.Kubelet, Containerd: planned.Containerd}
	moves := planned.Moves() && (runs.Kubelet != planned.Kubelet || len(planned.ContainerdSteps) > 0)
	same := mark.To == move.To && mark.Containerd == move.Containerd
	var before, after []engine.Step
	switch {
	case mark.Owed && !moves:
		after = mark.After(h, own)
	case mark.Owed && same:
		before, after = mark.Before(h, own), mark.After(h, own)
	case mark.Owed: // for another move, whose hooks are finished before this one's begin
		before, after = append(whileOwed(mark.Upgrade, mark.After(h, own)), move.Before(h, own)...), move.After(h, own)
	case moves && !same:
		before, after = move.Before(h, own), move.After(h, own)
	}
	u.Hooks, u.Finish = append(u.Hooks, before...), append(u.Finish, after...)
}

// whileOwed makes steps do nothing once the host's mark has moved on from that upgrade.
func whileOwed(u Upgrade, steps []engine.Step) (guarded []engine.Step) {
	for _, step := range steps {
		guarded = append(guarded, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			if latest, owed, err := Latest(ctx, host); err != nil || !owed || latest != u {
				return nil, err
			}
			return step.Plan(ctx, host)
		}))
	}
	return guarded
}

// leaveToServices has the hooks' steps only create such a file. Its service changes it, in a roll and with a rollback.
func leaveToServices(g *graph.Builder, h *spec.Host, hooks []spec.Hook, hookSteps []engine.Step) []engine.Step {
	var read steps.Files
	for _, role := range spec.RolesWith[graph.Consumer](g.Source) {
		read = append(read, role.HookedFiles(g, h)...)
	}
	for i, hook := range hooks {
		file, write := path.Clean(hook.File.Path), hookSteps[i]
		if !slices.ContainsFunc(read, func(f steps.File) bool { return f.Path == file }) {
			continue
		}
		hookSteps[i] = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			if found, err := host.Stat(ctx, file); err != nil || len(found) > 0 {
				return nil, err
			}
			return write.Plan(ctx, host)
		})
	}
	return hookSteps
}
