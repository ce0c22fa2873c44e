package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// NewGraph returns an empty graph for the spec, with its clients.
func (r *Run) NewGraph(c *spec.Cluster) (g *graph.Builder, err error) {
	if err := r.RequireOneEtcd(c); err != nil {
		return nil, err
	}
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

// ExecutePart runs the nodes that keep holds for, with all that they need. has is nil for a node of the cluster.
func (r *Run) ExecutePart(ctx context.Context, nodes []engine.Node, o engine.Options, keep func(name graph.Milestone, has *survey.Host) bool) error {
	const tag = "part"
	nodes, o.Tags = slices.Clone(nodes), []string{tag}
	for i, n := range nodes {
		if keep(graph.Milestone(n.Name), r.Survey.Host(n.Host)) {
			nodes[i].Tags = append(slices.Clone(n.Tags), tag)
		}
	}
	return r.Execute(ctx, nodes, o)
}
