package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/removal"
)

// RemoveNode takes hosts out of the cluster, whether they are alive or dead, and in the inventory or not.
func RemoveNode(ctx context.Context, s *run.Session, names []string) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		asked, err := r.Source.Removal()
		names := removal.InventoryNames(r.State, slices.Concat(names, asked.Nodes))
		if err == nil && len(names) == 0 {
			err = spec.Usage(errors.New("name the hosts to remove: spray remove-node HOST"))
		}
		if err == nil && r.Limit != nil {
			err = spec.Usage(errors.New("remove-node does not take --limit: every host that names a leaving one must be updated"))
		}
		if err == nil {
			err = r.RefuseTags("remove-node")
		}
		if err != nil {
			return err
		}
		// Another machine at a leaver's address is no reason to stop, so the leavers are surveyed later.
		if err := r.Open(ctx, r.Machines(func(m spec.Machine) bool { return m.IsCore() && !slices.Contains(names, m.Name) })); err != nil {
			return err
		}
		r.WaitForStartingServices(ctx, false)
		var visit func(context.Context, []spec.Machine) error
		if asked.ResetNodes {
			visit = r.Visit
		}
		leavers, err := removal.Find(ctx, r.State, names, visit)
		if err != nil {
			return err
		}
		if err := removal.Check(r.State, leavers); err != nil {
			return err
		}
		if err := stopOtherEtcd(ctx, r, leavers, asked); err != nil {
			return err
		}
		if err := removal.CheckPlugins(ctx, r.State, leavers); err != nil {
			return err
		}
		g, err := removalGraph(ctx, r, leavers, asked)
		if err != nil {
			return err
		}
		if err := r.Confirm(asked.RemoveConfirmed, describeLeavers(r, leavers)...); err != nil {
			return err
		}
		if err := r.Execute(ctx, g.Build(), r.Options()); err != nil || r.DryRun {
			return err
		}
		var erased []string
		for _, l := range leavers {
			if l.Reset {
				erased = append(erased, l.Name)
			}
		}
		leftovers.ListKept(ctx, r.State, erased)
		r.Info("If the inventory still has " + strings.Join(names, ", ") + ", delete that now, or the next `spray cluster` or `spray scale` will add it again.")
		return nil
	})
}

// stopOtherEtcd stops each leaver's etcd that is another cluster than that of the hosts that stay. The API servers send
// it a share of their requests, so until then nothing that they answer can be trusted, and no drain would end.
func stopOtherEtcd(ctx context.Context, r *run.Run, leavers []*removal.Leaver, asked spec.Removal) error {
	staying := map[survey.EtcdClusterID]bool{}
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdCluster() != "" }) {
		if !slices.ContainsFunc(leavers, func(l *removal.Leaver) bool { return l.Name == h.Name }) {
			staying[h.EtcdCluster()] = true
		}
	}
	var nodes []engine.Node
	for _, l := range leavers {
		if h := r.Survey.Host(l.Name); l.Reset && len(staying) > 0 && !h.Superseded() && h.EtcdCluster() != "" && !staying[h.EtcdCluster()] {
			nodes = append(nodes, engine.Node{Name: "remove/other-etcd", Host: l.Name, Steps: etcd.Stop(h.Machine)})
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	if err := r.Confirm(asked.RemoveConfirmed, describeLeavers(r, leavers)...); err != nil {
		return err
	}
	if err := r.Execute(ctx, nodes, r.Options()); err != nil || r.DryRun {
		return err
	}
	// The members and the API servers that stay are still the same.
	live := r.Survey.Look(ctx)
	live.Etcd, live.APIServers, r.Live = r.Live.Etcd, r.Live.APIServers, live
	for _, l := range leavers {
		l.Node = live.Nodes[l.NodeName] != nil
	}
	return nil
}

// removalGraph returns a graph that drains the leavers, then has every other host forget them, and only then stops them.
func removalGraph(ctx context.Context, r *run.Run, leavers []*removal.Leaver, asked spec.Removal) (*graph.Builder, error) {
	names := spec.Names(leavers)
	c, err := openForMembership(ctx, r, names)
	if err != nil {
		return nil, err
	}
	for _, h := range r.Survey.Hosts() {
		switch {
		case h.Reachable() || slices.Contains(names, h.Name):
		case h.Superseded():
			r.Warn(h.Err.Error())
		default:
			r.Warn(fmt.Sprintf("%s cannot be reached (%v); when it is back, `spray scale` brings it up to date", h.Name, h.WhyUnreachable()))
		}
	}
	// A leaving control plane still serves while those that stay restart.
	if r.Live.API, err = r.Survey.APIClient(c.API.Port); err != nil {
		return nil, err
	}
	g, err := r.SteadyGraph(c, names)
	if err != nil {
		return nil, err
	}
	inherited := hostsToTakeOver(r.State, c, slices.ContainsFunc(leavers, func(l *removal.Leaver) bool { return l.IsCore() }))
	if err := takeOver(ctx, r, c, inherited, false, describeLeavers(r, leavers)...); err != nil {
		return nil, err
	}
	resize(g, func(*spec.Host) bool { return false }, inherited)
	removal.Add(g, leavers, asked, teardown)
	return g, nil
}

// describeLeavers returns the lines that tell the operator what the removal will do.
func describeLeavers(r *run.Run, leavers []*removal.Leaver) []string {
	var lines []string
	var erased []*survey.Host
	for _, l := range leavers {
		var what []string
		if l.Node {
			what = append(what, "drain it and delete its Node")
		}
		if l.Member != nil {
			what = append(what, "take it out of etcd")
		}
		if l.Reset {
			what, erased = append(what, "erase Kubernetes and its data from it"), append(erased, r.Survey.Host(l.Name))
		}
		lines = append(lines, fmt.Sprintf("Remove %s: %s.", l.Name, cmp.Or(strings.Join(what, ", "), "the cluster has nothing of it")))
	}
	return append(lines, run.DescribeErasure(erased)...)
}
