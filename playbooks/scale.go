package playbooks

import (
	"context"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
)

// Scale adds the hosts that the inventory has and the cluster lacks. On the others it
// changes only what names the control planes and etcd members, and only if those have changed.
func Scale(ctx context.Context, s *run.Session) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		joins := func(h *spec.Host) bool { return isNew(r.State, h) }
		c, err := openForMembership(ctx, r, nil)
		r.ReportUnreachable()
		if err != nil {
			return err
		}
		if err := r.StaleVersion(); err != nil {
			r.Warn(err.Error())
		}
		showWarnings(r.State, c)
		if err := preflight.CheckChanges(r.State, c); err != nil {
			return err
		}
		showAddresses(r.State, c)
		if err := Preflight(ctx, r, c, joins); err != nil {
			return err
		}
		inherited := hostsToTakeOver(r.State, c, false)
		if err := takeOver(ctx, r, c, inherited, false); err != nil {
			return err
		}
		if slices.ContainsFunc(spec.Surveyed(c.Hosts), joins) {
			if err := confirmFirstChange(r, "It adds the new hosts, and leaves the others as they are."); err != nil {
				return err
			}
		}
		g, err := r.SteadyGraph(c, nil)
		if err != nil {
			return err
		}
		resize(g, joins, inherited)
		return r.Execute(ctx, g.Build(), r.Narrowed())
	})
}

// openForMembership surveys the core hosts, and of the workers only those that the cluster
// shows to need something. It returns the spec without the given hosts.
func openForMembership(ctx context.Context, r *run.Run, without []string) (*spec.Cluster, error) {
	if r.Live == nil {
		if err := r.Open(ctx, r.Machines(spec.Machine.IsCore)); err != nil {
			return nil, err
		}
		r.WaitForStartingServices(ctx, false)
	}
	if err := r.RequireClusterAndCore(); err != nil {
		return nil, err
	}
	if err := r.RequireAPI(); err != nil {
		return nil, err
	}
	c, err := r.SteadySpec(without)
	if err != nil {
		return nil, err
	}
	r.Survey.Add(ctx, workersToUpdate(ctx, r.State, c)...)
	// A firewall knows each other node by its address, so where there is one, every worker may need a rule.
	if len(r.Survey.Reachable(func(h *survey.Host) bool { return h.Facts.Firewall != "" })) > 0 {
		r.Survey.Add(ctx, r.Machines(func(m spec.Machine) bool { return r.Selects(m.Name) && !slices.Contains(without, m.Name) })...)
	}
	if err := r.Identify(); err != nil {
		return nil, err
	}
	if err := r.RequireKeys(); err != nil {
		return nil, err
	}
	r.ReadVersions(ctx, false)
	return r.SteadySpec(without)
}

// workersToUpdate returns the workers that are new, unfinished, behind on their endpoints, or silent.
// A silent one may be a blank machine under an old name.
func workersToUpdate(ctx context.Context, r *survey.State, c *spec.Cluster) []spec.Machine {
	current := node.EndpointsDigest(c, spec.Machine{Worker: true})
	var workers []spec.Machine
	for _, h := range c.Nodes() {
		if !h.IsCore() && r.Selects(h.Name) {
			workers = append(workers, h.Machine)
		}
	}
	return parallel.Filter(r.Forks, workers, func(m spec.Machine) bool {
		return node.JoinedWith(r.Live.Nodes[m.NodeName]) != current || !r.Live.API.KubeletAnswers(ctx, m.NodeName)
	})
}

// isNew reports whether a surveyed host lacks any of its roles, or has not finished taking one.
func isNew(r *survey.State, h *spec.Host) bool {
	has := r.Survey.Host(h.Name)
	if member := r.Live.Etcd.Member(h.Name, ""); h.EtcdMember && (!has.EtcdData || member == nil || member.Learner || !member.Started) {
		return true
	}
	registered := r.Live.Nodes[h.NodeName]
	unfinished := registered == nil || node.JoinedWith(registered) == "" && !has.Inherited("kubelet")
	return h.IsNode() && (!has.Joined || unfinished) || h.ControlPlane && has.APIServer == nil
}

// resize adds the roles for a change of members. Hosts that join are installed, and those that are behind learn the new endpoints.
func resize(g *graph.Builder, joins func(*spec.Host) bool, takenOver []*spec.Host) {
	g.Intents = map[string]graph.Intent{"": graph.Resize}
	for _, h := range g.Hosts() {
		has, mark, intent := g.Survey.Host(h.Name), node.JoinedWith(g.Live.Nodes[h.NodeName]), graph.Resize
		if joins(h) {
			intent |= graph.Converge
		}
		if has.Joined && (has.APIServer != nil) == h.ControlPlane && mark != "" && mark != node.EndpointsDigest(g.Cluster, h.Machine) {
			intent |= graph.UpdateEndpoints
		}
		if g.Intents[h.Name] = intent; h.IsCore() && intent != graph.Resize {
			g.Intents[""] |= graph.UpdateEndpoints
		}
	}
	for _, h := range takenOver {
		g.Intents[h.Name] |= graph.TakeOver
		g.Intents[""] |= graph.TakeOver
	}
	g.Install(Install...)
}
