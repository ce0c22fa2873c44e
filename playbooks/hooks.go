package playbooks

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/hooks"
)

const (
	hooksBefore = "hooks/before-install"
	hooksAfter  = "hooks/after-install"
	hookTags    = "hooks"
)

// installHooks adds the operator's own steps before and after an install.
func (b *builder) installHooks() {
	var added []engine.Node
	add := func(name string, h *spec.Host, list []spec.Hook, needs ...engine.Need) {
		steps := b.leaveToServices(h, list, hooks.Install(h, list))
		added = append(added, engine.Node{Name: name, Host: h.Name, Tags: []string{hookTags}, Steps: steps, Needs: needs})
	}
	afterNeeds := map[string][]engine.Need{}
	for i := range b.nodes {
		n := &b.nodes[i]
		own := b.c.Hooks[n.Host]
		if len(own.BeforeInstall) > 0 {
			n.Needs = append(slices.Clone(n.Needs), engine.After(hooksBefore))
		}
		// A node is marked as joined only after its hooks, so that `scale` comes back for those that a killed run left out.
		if len(own.AfterInstall) > 0 && n.Name == nodeJoined {
			afterNeeds[n.Host], n.Needs = append(slices.Clone(n.Needs), engine.AfterSettled(addonsRollout)), append(slices.Clone(n.Needs), engine.After(hooksAfter))
		}
	}
	for _, h := range surveyed(b.c.Hosts) {
		own := b.c.Hooks[h.Name]
		if len(own.BeforeInstall) > 0 {
			add(hooksBefore, h, own.BeforeInstall)
		}
		if !h.IsNode() {
			afterNeeds[h.Name] = []engine.Need{engine.After(etcdService)}
		}
		if len(own.AfterInstall) > 0 {
			add(hooksAfter, h, own.AfterInstall, afterNeeds[h.Name]...)
		}
	}
	b.nodes = append(b.nodes, added...)
}

// hookMark is how far the hooks of a node's latest upgrade have come.
type hookMark struct {
	hooks.Upgrade
	owed bool
}

// readHookMarks asks the nodes that have hooks around their upgrade.
func (r *run) readHookMarks(ctx context.Context, h *hop) error {
	h.marks = map[string]hookMark{}
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for _, host := range r.members(h.c.Nodes()) {
		if own := h.c.Hooks[host.Name]; len(own.BeforeUpgrade)+len(own.AfterUpgrade) == 0 || !r.selects(host.Name) {
			continue
		}
		g.Go(func() error {
			latest, owed, err := hooks.Latest(ctx, r.survey.Host(host.Name).Target)
			mu.Lock()
			defer mu.Unlock()
			h.marks[host.Name] = hookMark{latest, owed}
			return err
		})
	}
	return g.Wait()
}

// upgradeHooks adds those around each node's upgrade. None is disruptive, so they begin no unit.
func (b *builder) upgradeHooks(h *hop) {
	b.amend(upgradeNode, func(n *engine.Node) {
		own, mark := h.c.Hooks[n.Host], h.marks[n.Host]
		if n.Roll == nil {
			return
		}
		host := hostIn(h.c, n.Host)
		// A node whose hooks are owed goes first, so that a hook that keeps failing keeps the roll stopped.
		for _, other := range h.c.Nodes() {
			if !mark.owed && h.marks[other.Name].owed && other.ControlPlane == host.ControlPlane {
				n.Needs = append(n.Needs, engine.AfterOn(upgradeNode, other.Name))
			}
		}
		if len(own.BeforeUpgrade)+len(own.AfterUpgrade) == 0 {
			return
		}
		runs, planned := b.versions[n.Host], h.nodes[n.Host]
		move := hooks.Upgrade{From: runs.Kubelet, To: planned.Kubelet, Containerd: planned.Containerd}
		moves := planned.Moves() && (runs.Kubelet != planned.Kubelet || len(planned.ContainerdSteps) > 0)
		same := mark.To == move.To && mark.Containerd == move.Containerd
		var before, after []engine.Step
		switch {
		case mark.owed && !moves:
			after = mark.After(host, own)
		case mark.owed && same:
			before, after = mark.Before(host, own), mark.After(host, own)
		case mark.owed: // for another move, whose hooks are finished before this one's begin
			before, after = mark.After(host, own), move.After(host, own)
			before = append(whileOwed(mark.Upgrade, before), move.Before(host, own)...)
		case moves && !same:
			before, after = move.Before(host, own), move.After(host, own)
		}
		n.Steps = slices.Concat(n.Steps, after)
		// The drain is last. A node that is down has no unit, so the node's own steps begin with the hooks too.
		n.Roll.Before = slices.Insert(n.Roll.Before, len(n.Roll.Before)-1, before...)
		if !b.DryRun {
			n.Steps = slices.Concat(before, n.Steps)
		}
	})
}

// whileOwed makes steps do nothing once the host's mark has moved on from that upgrade.
func whileOwed(u hooks.Upgrade, steps []engine.Step) (guarded []engine.Step) {
	for _, step := range steps {
		guarded = append(guarded, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			if latest, owed, err := hooks.Latest(ctx, host); err != nil || !owed || latest != u {
				return nil, err
			}
			return step.Plan(ctx, host)
		}))
	}
	return guarded
}
