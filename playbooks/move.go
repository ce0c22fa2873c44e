package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/runtime"
	"github.com/spray/spray/roles/runtime/fromdocker"
)

// Move has the Docker of each node that a run moves to containerd, by host. It is empty in most runs.
type Move map[string]*fromdocker.Docker

// PlanMove finds the selected nodes that the inventory takes off Docker, and checks that they can move. It changes nothing.
func PlanMove(ctx context.Context, r *run.Run) (Move, error) {
	hosts := r.Survey.Reachable(func(h *survey.Host) bool {
		return h.IsNode() && r.Selects(h.Name) && !slices.Contains(r.Dropped, h.Name) && runtime.Leaves(r.Source, h)
	})
	if len(hosts) == 0 {
		return nil, nil
	}
	type answer struct {
		docker *fromdocker.Docker
		err    error
	}
	m, faults := Move{}, []error{}
	for i, a := range parallel.Map(r.Forks, hosts, func(h *survey.Host) (a answer) { a.docker, a.err = fromdocker.Read(ctx, h.Target); return a }) {
		if m[hosts[i].Name] = a.docker; a.err != nil {
			faults = append(faults, fmt.Errorf("%s cannot move to containerd, since %w", hosts[i].Name, a.err))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	g, err := m.builder(r)
	if err != nil {
		return nil, err
	}
	fromdocker.Check(g, m)
	if err = r.Execute(ctx, g.Build(), r.Options()); err != nil {
		r.Info("No node has been moved from Docker to containerd.")
	}
	return m, err
}

// builder returns an empty graph whose spec has the nodes on containerd. The run's other specs keep them on Docker.
func (m Move) builder(r *run.Run) (*graph.Builder, error) {
	m.mark(r)
	defer func() {
		for name := range m {
			r.Survey.Host(name).Kept.Docker = nil
		}
	}()
	c, err := r.SteadySpec(nil)
	if err != nil {
		return nil, err
	}
	return r.SteadyGraph(c, nil)
}

func (m Move) mark(r *run.Run) {
	for name, d := range m {
		r.Survey.Host(name).Kept.Docker = &d.Docker
	}
}

// Graph returns the graph of the move.
func (m Move) Graph(r *run.Run) ([]engine.Node, error) {
	g, err := m.builder(r)
	if err != nil {
		return nil, err
	}
	fromdocker.Add(g)
	return g.Build(), nil
}

// Describe returns the lines that tell the operator of the move, if there is one.
func (m Move) Describe() []string {
	if len(m) == 0 {
		return nil
	}
	return fromdocker.Describe(m)
}

// Assume has the run's survey show the nodes as moved, so that what follows the move can be planned and checked before it begins.
func (m Move) Assume(r *run.Run) error {
	if len(m) == 0 {
		return nil
	}
	m.mark(r)
	c, err := r.SteadySpec(nil)
	if err != nil {
		return err
	}
	for name := range m {
		h, runs := c.Host(name), r.Versions[name]
		runs.Containerd = h.Release.Containerd
		r.Versions[name] = runs
		if node := r.Live.Nodes[h.NodeName]; node != nil {
			node.Status.NodeInfo.ContainerRuntimeVersion = "containerd://" + runs.Containerd.Bare()
		}
	}
	return nil
}

// Run moves the nodes, after it has taken over those that another installer's files still run. It surveys before and after.
func (m Move) Run(ctx context.Context, r *run.Run) error {
	if err := r.Resurvey(ctx); err != nil {
		return err
	}
	if !r.DryRun {
		if err := takeOverNodes(ctx, r); err != nil {
			return err
		}
	}
	// A node whose move a dead run has left unconfirmed counts as on Docker, so all of them still do.
	nodes, err := m.Graph(r)
	if err == nil {
		err = r.Execute(ctx, nodes, r.Options())
	}
	if err != nil || r.DryRun {
		return err
	}
	return r.Resurvey(ctx)
}

// takeOverNodes replaces another installer's files on the nodes, at the running versions and on the running runtimes.
// A move then changes only the runtime, and goes back to files that have worked.
func takeOverNodes(ctx context.Context, r *run.Run) error {
	c, err := r.SteadySpec(nil)
	if err != nil {
		return err
	}
	hosts := hostsToTakeOver(r.State, c, true)
	if len(hosts) == 0 {
		return nil
	}
	if err := takeOver(ctx, r, c, hosts, false); err != nil {
		return err
	}
	g, err := r.SteadyGraph(c, nil)
	if err != nil {
		return err
	}
	g.Intents = map[string]graph.Intent{"": graph.TakeOver}
	for _, h := range hosts {
		g.Intents[h.Name] = graph.TakeOver
	}
	g.Install(Install...)
	if err := r.Execute(ctx, g.Build(), r.Options()); err != nil {
		return err
	}
	return r.Resurvey(ctx)
}
