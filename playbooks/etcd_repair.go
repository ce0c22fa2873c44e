package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preflight"
)

// RepairEtcd brings back the members that a change of version has left unable to start. It comes before all gates.
// One whose program is of another line than the cluster gets that line. One whose data etcd
// cannot start on joins anew, if the others have a quorum.
func RepairEtcd(ctx context.Context, r *run.Run) error {
	if r.Survey.Founding != nil || len(r.Survey.MissingKeys()) > 0 {
		return nil
	}
	awaitRestartingMembers(ctx, r)
	moved, replaced, err := findStuck(ctx, r)
	if err != nil || len(moved)+len(replaced) == 0 {
		return err
	}
	for name, v := range moved {
		has := r.Versions[name]
		has.Etcd = v
		r.Versions[name] = has
	}
	g, err := etcdGraph(r)
	if err != nil {
		return err
	}
	for _, h := range g.Members(g.Cluster.EtcdHosts()) {
		steps := slices.Concat(graph.Do(etcd.Download(h)), etcd.For(g).Keys(h))
		if slices.Contains(replaced, h.Name) {
			aside := etcd.SetAside(h.Machine, time.Now().UTC().Format(etcd.AsideTime))
			steps = slices.Concat(steps, etcd.Stop(h.Machine), graph.Do(aside))
		} else if moved[h.Name].IsZero() {
			continue
		}
		g.Add(h, "etcd/mend", append(steps, etcd.For(g).Service(h)...)...)
	}
	if len(replaced) > 0 {
		etcd.SaveMembers(g, "etcd/members", "etcd/mend")
	}
	if err := r.Execute(ctx, g.Build(), r.Options()); err != nil || r.DryRun {
		return err
	}
	// An API server that stays down is for the command itself to repair, or to refuse.
	_ = r.AwaitAPI(ctx)
	return ctx.Err()
}

// etcdGraph returns an empty graph at the running versions, unless the inventory asks for a change that cannot be made in place.
func etcdGraph(r *run.Run) (*graph.Builder, error) {
	c, err := r.SteadySpec(nil)
	if err == nil {
		err = preflight.CheckChanges(r.State, c)
	}
	if err != nil {
		return nil, err
	}
	return r.NewGraph(c)
}

// awaitRestartingMembers waits briefly for the members that an interrupted run was restarting.
func awaitRestartingMembers(ctx context.Context, r *run.Run) {
	restarting := func() bool {
		return slices.ContainsFunc(r.SilentMembers(), func(h *survey.Host) bool { return r.Interrupted(h, "etcd") })
	}
	client, err := r.Survey.EtcdClient()
	if err != nil || !restarting() {
		return
	}
	_ = engine.Await(ctx, "etcd to start", 10*time.Second, func(context.Context) error { // one that does not may be stuck
		if r.Live.Etcd = client.State(ctx); restarting() {
			return errors.New("a member does not answer")
		}
		return nil
	})
	r.ReadVersions(ctx, false)
}

// findStuck returns the members that must take another version, and those that must be replaced.
func findStuck(ctx context.Context, r *run.Run) (moved map[string]release.Version, replaced []string, _ error) {
	moved = map[string]release.Version{}
	for _, h := range r.SilentMembers() {
		has := r.Versions[h.Name].Etcd
		if _, begun := h.Started["etcd"]; !begun || has.IsZero() {
			continue
		}
		agreed, err := etcd.AgreedVersion(ctx, r.State, h)
		if err != nil {
			return nil, nil, err
		}
		differs, unconfirmed := !agreed.IsZero() && !agreed.SameLine(has), r.Interrupted(h, "etcd")
		// One that has served on a newer line than the cluster's may only have been stopped.
		stuck := differs && (unconfirmed || has.Before(agreed))
		m := r.Live.Etcd.Member(h.Name, "")
		replaceable := m != nil && m.Started && !m.Learner && r.Live.Etcd.HasQuorum()
		if !stuck && (differs || unconfirmed && replaceable) {
			if stuck, err = cannotStart(ctx, r, h.Name); err != nil {
				return nil, nil, err
			}
		}
		switch {
		case stuck && differs:
			moved[h.Name] = agreed
			r.Info(fmt.Sprintf("The etcd member %s does not start on %s, and the cluster is at %s. It gets etcd %s.", h.Name, has.Bare(), agreed.Line(), agreed.Bare()))
		case stuck && len(replaced) == 0: // etcd takes one new member at a time
			replaced = append(replaced, h.Name)
			r.Info(fmt.Sprintf("etcd does not start on the data of %s. That is set aside, and the member gets the others' data.", h.Name))
		}
	}
	return moved, replaced, nil
}

// cannotStart reports whether the etcd that the host has fails on a copy of its data. A dry run makes no copy.
func cannotStart(ctx context.Context, r *run.Run, host string) (cannot bool, _ error) {
	g, err := etcdGraph(r)
	if err != nil {
		return false, err
	}
	g.AddOn(host, "etcd/stuck-trial", etcd.For(g).Diagnose(g.Cluster.Host(host), &cannot))
	err = r.Execute(ctx, g.Build(), r.Options())
	return cannot, cmp.Or(err, ctx.Err())
}

// retireSuperseded stops the member and the control plane of each host that has come back with superseded data, and sets
// that data aside. The command then finds a member that has lost its data, and joins it. A dry run ends here.
func retireSuperseded(ctx context.Context, r *run.Run) error {
	hosts := slices.DeleteFunc(r.Survey.Superseded(), func(h *survey.Host) bool { return !r.Selects(h.Name) })
	if len(hosts) == 0 || len(r.Tags)+len(r.SkipTags) > 0 {
		return nil
	}
	if err := r.StaleVersion(); err != nil {
		return spec.Usage(err)
	}
	c, err := r.SteadySpec(nil)
	if err != nil {
		return err
	}
	keys, err := controlplane.CurrentEncryption(ctx, r.State, func(h *survey.Host) bool { return h.APIServer != nil })
	if err != nil {
		return err
	}
	names := spec.Names(hosts)
	var nodes []engine.Node
	id := time.Now().UTC().Format(etcd.AsideTime)
	for _, h := range hosts {
		h.Admit()
		nodes = append(nodes, controlplane.SupersededNodes(h, etcd.Endpoints(c), keys, id)...)
	}
	if err := errors.Join(r.Identify(), r.CheckEtcdDirectories()); err != nil {
		return err
	}
	what := fmt.Sprintf("The etcd data on %s is from before a restore or recovery. This stops etcd and the control plane there, sets the data aside as %s, "+
		"and joins each host again. What was written only to that data is not in the cluster.", strings.Join(names, ", "), layout.AsidePrefix+id)
	// Like a roll, it asks only where it can. The answer does not stand for what the run asks later.
	agreed := *r.Agreed
	if err := r.Confirm(!r.UI.Interactive(), what); err != nil {
		return err
	}
	*r.Agreed = agreed
	if err := r.Execute(ctx, nodes, r.Options()); err != nil {
		return err
	}
	if r.DryRun {
		r.Info("It would then join them, and bring all nodes in line with the inventory.")
		return run.ErrStopped
	}
	r.Survey.Refresh(ctx, func(h *survey.Host) bool { return slices.Contains(names, h.Name) })
	return r.OpenAll(ctx, nil)
}
