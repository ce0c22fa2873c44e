package hooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// markFile records how far the hooks of the node's latest upgrade have come:
// a heading, a line for each command that has succeeded, and at last markEnd.
const (
	markFile = stateDir + "/upgrade"
	markEnd  = "end"
)

// Upgrade is one node's change of versions. Its hooks fire once for it.
type Upgrade struct {
	From, To   release.Version // the kubelet's
	Containerd release.Version // where that ends
}

func (u Upgrade) heading() string {
	return fmt.Sprintf("upgrade %s %s %s", u.From.Bare(), u.To.Bare(), u.Containerd.Bare())
}

// Mark says how far the hooks of a node's latest upgrade have come. Owed is set until all have run.
type Mark struct {
	Upgrade
	Owed bool
}

// Marks has the Mark of each node that has hooks around its upgrade, by host.
type Marks map[string]Mark

// ReadMarks reads the nodes' Marks as a hop begins, and stores them in the hop.
func ReadMarks(ctx context.Context, s *survey.State, hop *graph.Hop) error {
	hosts := slices.DeleteFunc(s.Members(hop.Cluster.Nodes()), func(h *spec.Host) bool { return !aroundUpgrade(hop.Cluster, h) || !s.Selects(h.Name) })
	var mu sync.Mutex
	marks := *spec.SetPart(hop, Marks{})
	return errors.Join(parallel.Map(s.Forks, hosts, func(h *spec.Host) error {
		latest, owed, err := latestUpgrade(ctx, s.Survey.Host(h.Name).Target)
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
		after = mark.afterSteps(h, own)
	case mark.Owed && same:
		before, after = mark.beforeSteps(h, own), mark.afterSteps(h, own)
	case mark.Owed: // for another move, whose hooks are finished before this one's begin
		before, after = append(whileOwed(mark.Upgrade, mark.afterSteps(h, own)), move.beforeSteps(h, own)...), move.afterSteps(h, own)
	case moves && !same:
		before, after = move.beforeSteps(h, own), move.afterSteps(h, own)
	}
	u.Hooks, u.Finish = append(u.Hooks, before...), append(u.Finish, after...)
}

// whileOwed makes steps do nothing once the host's mark has moved on from that upgrade.
func whileOwed(u Upgrade, steps []engine.Step) (guarded []engine.Step) {
	for _, step := range steps {
		guarded = append(guarded, graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
			latest, owed, err := latestUpgrade(ctx, host)
			return owed && latest == u, err
		}, step))
	}
	return guarded
}

// latestUpgrade returns the upgrade whose hooks last began on the host, and whether some are still owed. It is zero if there was none.
func latestUpgrade(ctx context.Context, host engine.Observer) (u Upgrade, owed bool, err error) {
	lines, err := readMark(ctx, host)
	if err != nil || lines[0] == "" {
		return u, false, err
	}
	fields := strings.Fields(lines[0])
	for i, v := range []*release.Version{&u.From, &u.To, &u.Containerd} {
		if len(fields) != 4 {
			return u, false, fmt.Errorf("%s on %s is damaged; delete it, and run by hand any hooks that the last upgrade left out", markFile, host.Name())
		}
		*v, _ = release.ParseVersion(fields[i+1]) // one that was unknown stays so
	}
	return u, !slices.Contains(lines, markEnd), nil
}

func readMark(ctx context.Context, host engine.Observer) ([]string, error) {
	files, err := host.Read(ctx, markFile)
	return strings.Split(string(files[markFile].Content), "\n"), err
}

// beforeSteps returns the steps that note the upgrade on the host, and run its first hooks. They are no reason to drain.
func (u Upgrade) beforeSteps(h *spec.Host, hooks spec.HostHooks) []engine.Step {
	begin := editMark(func(lines []string) []string {
		if lines[0] == u.heading() {
			return lines
		}
		return []string{u.heading(), ""}
	})
	return append([]engine.Step{begin}, u.steps(h, "before", hooks.BeforeUpgrade)...)
}

// afterSteps returns the steps that run the upgrade's last hooks, and note that none is owed.
func (u Upgrade) afterSteps(h *spec.Host, hooks spec.HostHooks) []engine.Step {
	end := editMark(func(lines []string) []string {
		if lines[0] != u.heading() || slices.Contains(lines, markEnd) {
			return lines
		}
		return append(slices.Clone(lines[:len(lines)-1]), markEnd, "")
	})
	return append(u.steps(h, "after", hooks.AfterUpgrade), end)
}

func (u Upgrade) steps(h *spec.Host, point string, hooks []spec.Hook) []engine.Step {
	env := environment(h, u.To.Bare())
	env["SPRAY_KUBE_VERSION_FROM"] = u.From.Bare()
	return stepsOf(h, hooks, command{env: env, heading: u.heading(), point: point})
}

func editMark(edit func(lines []string) []string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		lines, err := readMark(ctx, host)
		if err != nil || slices.Equal(edit(lines), lines) {
			return nil, err
		}
		write := steps.Run("note how far the hooks have come", engine.Sh(`umask 077; mkdir -p %s && printf %%s %s > %s && sync %s && mv -fT %s %s`,
			stateDir, strings.Join(edit(lines), "\n"), markFile+".new", markFile+".new", markFile+".new", markFile))
		write.Kind = engine.Bookkeeping
		return []engine.Change{write}, nil
	})
}
