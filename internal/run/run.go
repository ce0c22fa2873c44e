// Package run carries out one command: it locks and surveys the hosts, builds the spec, asks the operator, runs graphs, and retries.
package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Session is what every command is given.
type Session struct {
	survey.Request
	Console
	Planning Planning
}

// Run is one attempt at a command.
type Run struct {
	*survey.State
	*Console
	Recap *engine.Recap
	// stop is closed by an interrupt, or when a lock is lost.
	stop     <-chan struct{}
	lockLost func()
	// Agreed says that the operator has said yes, in this attempt or in an earlier one.
	Agreed   *bool
	Supplies supplies
}

// NewRun begins a run. One that changes hosts is begun by Change.
func (s *Session) NewRun() *Run {
	state := survey.NewState(s.Request, &s.Console, func(m spec.Machine) engine.Conn { return s.Pool.Conn(m.SSH) })
	return &Run{State: state, Console: &s.Console, Recap: &engine.Recap{DryRun: s.DryRun}, stop: s.Interrupt, Agreed: new(bool)}
}

// ErrStopped ends a command whose recap has the reason.
var ErrStopped = errors.New("stopped")

// Options returns the engine's options for a graph that changes hosts and shows its progress.
func (r *Run) Options() engine.Options {
	warned := map[[2]string]bool{}
	show := func(e engine.Event) {
		if e.Kind == engine.EventWarning { // once for a host, however many of its steps have the same to say
			if warned[[2]string{e.Host, e.Message}] {
				return
			}
			warned[[2]string{e.Host, e.Message}] = true
		}
		if e.Kind == engine.EventChange && r.changing() && !e.DryRun {
			r.beginRecord()
			r.History.Add(e)
		}
		r.witness.Add(e)
		r.UI.Event(e)
	}
	return engine.Options{
		Connect: func(host string) engine.Conn { return r.Pool.Conn(r.Survey.Host(host).SSH) },
		Forks:   r.Forks, DryRun: r.DryRun, Holder: r.Start.Holder(), Interrupt: r.stop,
		Redact: r.Redactor.Redact, Events: show,
	}
}

// Narrowed returns Options with the operator's tags and limit.
func (r *Run) Narrowed() engine.Options {
	o := r.Options()
	o.Tags, o.SkipTags, o.Limit = r.Tags, r.SkipTags, r.Limit
	return o
}

// Execute runs the nodes, and adds the outcome to the recap. It returns ErrStopped if a node fails or the run is interrupted.
func (r *Run) Execute(ctx context.Context, nodes []engine.Node, o engine.Options) error {
	if gates := r.SupplyGates(nodes); len(gates) > 0 {
		if err := r.Perform(ctx, gates, r.Options()); err != nil {
			return err
		}
	}
	return r.Perform(ctx, nodes, o)
}

// Perform is Execute without the gates of SupplyGates.
func (r *Run) Perform(ctx context.Context, nodes []engine.Node, o engine.Options) error {
	if o.DryRun {
		ctx = r.Live.PlanContext(ctx)
	}
	recap, err := Graph(ctx, nodes, o)
	r.Recap.Merge(recap)
	if err == nil && (recap.Err() != nil || recap.Interrupted) {
		return ErrStopped
	}
	return err
}

// Graph runs the nodes as one graph, and returns its recap.
func Graph(ctx context.Context, nodes []engine.Node, o engine.Options) (*engine.Recap, error) {
	var g engine.Graph
	g.Add(nodes...)
	return engine.Run(ctx, &g, o)
}

// Preview plans the nodes without any output, and returns the changes that they would make.
func (r *Run) Preview(ctx context.Context, nodes []engine.Node, o engine.Options) (changes []engine.Event, err error) {
	o.DryRun = true
	o.Events = func(e engine.Event) {
		if e.Kind == engine.EventChange {
			changes = append(changes, e)
		}
	}
	_, err = Graph(r.Live.PlanContext(ctx), nodes, o)
	return changes, err
}

// NewGraph returns an empty graph for the spec, with its clients.
func (r *Run) NewGraph(c *spec.Cluster) (g *graph.Builder, err error) {
	if err := r.RequireOneEtcd(c); err != nil {
		return nil, err
	}
	r.Survey.Keys = r.Survey.Keys.Issuing(c.KeyAlgorithm)
	g = graph.New(r.State, c)
	if g.Etcd, err = r.Survey.EtcdClient(); err != nil {
		return nil, err
	}
	if g.API = r.Live.API; g.API == nil {
		g.API, err = r.Survey.APIClient(c.API.Port)
	}
	return g, err
}

// SteadyGraph is NewGraph for a command that moves no version. without are the hosts that c leaves out.
func (r *Run) SteadyGraph(c *spec.Cluster, without []string) (*graph.Builder, error) {
	g, err := r.NewGraph(c)
	if err != nil {
		return nil, err
	}
	for _, h := range c.ControlPlanes() {
		version := g.PlaneVersion(h)
		if own, host := g.Plane(h); own.Release.Kubernetes == version && host.Release.Kubernetes == version {
			continue
		}
		// The host's kubelet, or the other control planes, are at another version than its API server.
		components, err := r.Components(version)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		if g.Planes[version], err = r.BuildSpec(r.Observed(components, without)); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// ExecutePart runs the nodes that keep selects, with all that they need. has is nil for a node of the cluster.
func (r *Run) ExecutePart(ctx context.Context, nodes []engine.Node, o engine.Options, keep func(name graph.Milestone, has *survey.Host) bool) error {
	nodes, o = r.Part(nodes, o, keep)
	return r.Execute(ctx, nodes, o)
}

// Part returns the nodes and options that ExecutePart runs.
func (r *Run) Part(nodes []engine.Node, o engine.Options, keep func(name graph.Milestone, has *survey.Host) bool) ([]engine.Node, engine.Options) {
	const tag = "part"
	nodes, o.Tags = slices.Clone(nodes), []string{tag}
	for i, n := range nodes {
		if keep(graph.Milestone(n.Name), r.Survey.Host(n.Host)) {
			nodes[i].Tags = append(slices.Clone(n.Tags), tag)
		}
	}
	return nodes, o
}
