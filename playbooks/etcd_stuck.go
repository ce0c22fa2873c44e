package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

const (
	stuckTrial = "etcd/stuck-trial"
	stuckMend  = "etcd/mend"
)

// silentMembers returns the hosts that have etcd data, and whose member does not answer.
func (r *run) silentMembers() []*survey.Host {
	return r.survey.Reachable(func(h *survey.Host) bool {
		m := r.live.Etcd.Member(h.Name, "")
		return h.EtcdMember && h.EtcdData && r.selects(h.Name) && (m == nil || m.Version.IsZero())
	})
}

// agreedEtcd returns a version of the line that etcd as a whole is at, or zero if that is unknown.
// It is the one that other members run, else the inventory's, else the newest.
func (r *run) agreedEtcd(ctx context.Context, h *survey.Host) (release.Version, error) {
	client, err := r.survey.EtcdClient()
	if err != nil {
		return release.Version{}, err
	}
	line, err := etcd.Role{Client: client}.AgreedLine(ctx, h.Target, h.Machine)
	candidates := []release.Version{r.versions[h.Name].Etcd}
	for _, other := range r.survey.Hosts() {
		candidates = append(candidates, r.versions[other.Name].Etcd)
	}
	candidates = append(candidates, r.Source.Pins().Etcd)
	if rel, err := r.components(r.versions[h.Name].APIServer); err == nil {
		candidates = append(candidates, rel.Etcd)
	}
	if i := slices.IndexFunc(candidates, line.SameLine); i >= 0 {
		return candidates[i], err
	}
	return release.NewestEtcd(line), err
}

// mendEtcd brings back the members that a change of version has left unable to start. It comes before all gates.
// One whose program is of another line than the cluster gets that line. One whose data etcd
// cannot start on joins anew, if the others have a quorum.
func (r *run) mendEtcd(ctx context.Context) error {
	if r.survey.Founding != nil || len(r.survey.MissingKeys()) > 0 {
		return nil
	}
	r.letMembersStart(ctx)
	moved, replaced, err := r.findStuck(ctx)
	if err != nil || len(moved)+len(replaced) == 0 {
		return err
	}
	for name, v := range moved {
		has := r.versions[name]
		has.Etcd = v
		r.versions[name] = has
	}
	b, err := r.etcdBuilder()
	if err != nil {
		return err
	}
	for _, h := range b.members(b.c.EtcdHosts()) {
		steps := slices.Concat(do(etcd.Download(h)), b.etcd.Keys(h))
		if slices.Contains(replaced, h.Name) {
			aside := etcd.SetAside(h.Machine, time.Now().UTC().Format(asideTime))
			steps = slices.Concat(steps, etcd.Stop(h.Machine), do(aside))
		} else if moved[h.Name].IsZero() {
			continue
		}
		b.add(stuckMend, h.Name, "", append(steps, b.etcd.Service(h)...))
	}
	if err := r.execute(ctx, b.nodes, r.options()); err != nil || r.DryRun {
		return err
	}
	// An API server that stays down is for the command itself to repair, or to refuse.
	_ = engine.Await(ctx, "the API", time.Minute, r.lookAgain)
	return ctx.Err()
}

func (r *run) etcdBuilder() (*builder, error) {
	c, err := r.steadySpec(nil)
	if err == nil {
		err = r.checkChanges(c)
	}
	if err != nil {
		return nil, err
	}
	return r.newBuilder(c)
}

// letMembersStart gives a moment to those that an interrupted run was just restarting.
func (r *run) letMembersStart(ctx context.Context) {
	restarting := func() bool {
		return slices.ContainsFunc(r.silentMembers(), func(h *survey.Host) bool { return r.atWork(h, "etcd") })
	}
	client, err := r.survey.EtcdClient()
	if err != nil || !restarting() {
		return
	}
	_ = engine.Await(ctx, "etcd to start", 10*time.Second, func(context.Context) error { // one that does not may be stuck
		if r.live.Etcd = client.State(ctx); restarting() {
			return errors.New("a member does not answer")
		}
		return nil
	})
	r.readVersions(ctx, false)
}

// findStuck returns the members that must take another version, and those that must be replaced.
func (r *run) findStuck(ctx context.Context) (moved map[string]release.Version, replaced []string, _ error) {
	moved = map[string]release.Version{}
	for _, h := range r.silentMembers() {
		has := r.versions[h.Name].Etcd
		if _, begun := h.Started["etcd"]; !begun || has.IsZero() {
			continue
		}
		agreed, err := r.agreedEtcd(ctx, h)
		if err != nil {
			return nil, nil, err
		}
		differs, unconfirmed := !agreed.IsZero() && !agreed.SameLine(has), r.atWork(h, "etcd")
		// One that has served on a newer line than the cluster's may only have been stopped.
		stuck := differs && (unconfirmed || has.Before(agreed))
		m := r.live.Etcd.Member(h.Name, "")
		replaceable := m != nil && m.Started && !m.Learner && r.live.Etcd.HasQuorum()
		if !stuck && (differs || unconfirmed && replaceable) {
			if stuck, err = r.cannotStart(ctx, h.Name); err != nil {
				return nil, nil, err
			}
		}
		switch {
		case stuck && differs:
			moved[h.Name] = agreed
			r.UI.Info(fmt.Sprintf("The etcd member %s does not start on %s, and the cluster is at %s. It gets etcd %s.", h.Name, has.Bare(), agreed.Line(), agreed.Bare()))
		case stuck && len(replaced) == 0: // etcd takes one new member at a time
			replaced = append(replaced, h.Name)
			r.UI.Info(fmt.Sprintf("etcd does not start on the data of %s. That is set aside, and the member gets the others' data.", h.Name))
		}
	}
	return moved, replaced, nil
}

// cannotStart reports whether the etcd that the host has fails on a copy of its data. A dry run makes no copy.
func (r *run) cannotStart(ctx context.Context, host string) (cannot bool, _ error) {
	b, err := r.etcdBuilder()
	if err != nil {
		return false, err
	}
	b.add(stuckTrial, host, "", do(b.etcd.Diagnose(hostIn(b.c, host), &cannot)))
	err = r.execute(ctx, b.nodes, r.options())
	return cannot, cmp.Or(err, ctx.Err())
}
