package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

// Recover restarts an etcd that has lost its quorum from the newest data on its hosts. dead are hosts that the
// operator has made sure are off. from, if set, names data that was set aside, which then replaces the cluster's.
func Recover(ctx context.Context, s *run.Session, dead []string, from string) (*engine.Recap, error) {
	return runRecovery(ctx, s, "etcd recover", recovery{dead: dead, aside: from}, func(ctx context.Context, v *recovery) error {
		c, err := v.firstSpec(release.Version{})
		if err != nil {
			return err
		}
		rebuild := v.rebuild(c)
		survivors, err := v.survivors(ctx, c, rebuild)
		if err != nil {
			return err
		}
		if err := v.prepare(ctx, c, v.describeRecovery(c, survivors)...); err != nil {
			return err
		}
		// Data that is in use can be read only when its member has stopped. Any other is tried out before anything stops.
		if v.aside == "" {
			if err := v.halt(ctx, c); err != nil {
				return err
			}
		}
		newest, err := v.salvage(ctx, rebuild, survivors)
		if err != nil {
			return err
		}
		if v.encryption, err = v.encryptionOf(ctx, newest); err != nil {
			return err
		}
		var built etcd.Built
		if err := v.buildData(ctx, newest.Host, rebuild.From(newest, &built), &built); err != nil {
			return err
		}
		if v.aside != "" {
			if err := v.halt(ctx, c); err != nil {
				return err
			}
		}
		return v.replace(ctx, c, rebuild, newest.Host)
	})
}

// describeRecovery says which data the recovery goes on from, and what that costs.
func (v *recovery) describeRecovery(c *spec.Cluster, survivors []*etcd.Survivor) []string {
	var names []string
	for _, s := range survivors {
		names = append(names, s.Host.Name)
	}
	holders := strings.Join(slices.Compact(names), ", ")
	if v.aside != "" {
		return []string{fmt.Sprintf("Recovery goes back to the newest %s on %s. That undoes every change to the cluster since it was set aside.", v.aside, holders)}
	}
	what := []string{fmt.Sprintf("Recovery goes on from the newest data on %s. Writes that only lost members had are lost.", holders)}
	intact := v.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdData && !h.Superseded() })
	switch e := v.earlier; {
	case v.isLastResort(survivors[0]):
		what = append(what, "No host that answers has the data that the cluster last ran on. This data is older: it is from a backup, or from before a restore or recovery.")
	case e != nil && e.RestoresOlderData() && v.Survey.ReachedAPIServer(e):
		what = append(what, "That is the data of the unfinished restore, since the cluster has run on it. --from brings back what the restore has set aside.")
	case e != nil && e.RestoresOlderData():
		what = append(what, "That undoes the unfinished restore: its data is not used.")
	case e == nil && len(v.Live.Etcd.Corrupt) == 0 && len(intact) > (len(c.EtcdHosts())+len(v.dead))/2:
		what = append(what, "Most members still have their data. If they are only stopped, `spray cluster` starts them again.")
	}
	return what
}

// requireNoQuorum fails if etcd has a quorum. It waits out an election, where enough members answer to hold one.
// After an unfinished attempt it checks nothing: a recovery is then the way on.
func (v *recovery) requireNoQuorum(ctx context.Context, patience time.Duration) error {
	if v.record.RestoresOlderData() || v.earlier != nil && !v.Survey.ReachedAPIServer(v.earlier) {
		return nil
	}
	client, err := v.Survey.EtcdClient()
	if err != nil {
		return err
	}
	state := &etcdclient.State{}
	_ = engine.Await(ctx, "an election in etcd", patience, func(context.Context) error { // none is an answer too
		state = client.State(ctx)
		voters, _ := state.Voters()
		answering := slices.DeleteFunc(slices.Clone(state.Members), func(m *etcdclient.Member) bool { return m.Learner || m.Version.IsZero() })
		if !state.HasQuorum() && len(answering) > voters/2 {
			return errors.New("there is no leader")
		}
		return nil
	})
	voters, healthy := state.Voters()
	if healthy == 0 || state.HasSoundMember() { // it then takes no writes that could be lost
		return ctx.Err()
	}
	if e := v.earlier; e != nil && e.RestoresOlderData() {
		advice := fmt.Sprintf("a restore is unfinished, and the cluster has begun to run on its data; finish it with `%s`", e.Command())
		if aside := v.replacedBy(e); aside != "" {
			advice += fmt.Sprintf(", or go back to the data from before with `%s`", (&survey.Recovery{From: aside, Dead: v.dead}).Command())
		}
		return errors.New(advice)
	}
	if len(state.Corrupt) > 0 {
		return errors.New(strings.Join(state.Problems(), "\n"))
	}
	return fmt.Errorf("etcd has a quorum (%d of %d members serve), so a recovery could only lose writes or make a second cluster; "+
		"`spray cluster` repairs a member, and `spray remove-node` takes a dead one out", healthy, voters)
}

// survivors lists the data to choose from, and checks that each host has room to work on its own.
func (v *recovery) survivors(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild) (all []*etcd.Survivor, err error) {
	dirs := []string{layout.MemberDir}
	for _, id := range v.record.Earlier {
		dirs = append(dirs, layout.AsidePrefix+id)
	}
	if v.aside != "" {
		if known := v.setAside(); !slices.Contains(known, v.aside) {
			return nil, spec.Usage(fmt.Errorf("--from names %s, but the data that is set aside on the reachable etcd hosts is: %s", v.aside, cmp.Or(strings.Join(known, ", "), "none")))
		}
		dirs = []string{v.aside}
	}
	for _, h := range c.EtcdHosts() {
		own, err := etcd.Survivors(ctx, v.Survey.Host(h.Name).Target, h, dirs...)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	if len(all) == 0 {
		return nil, errors.New("no reachable etcd host has any data; `spray etcd restore FILE` brings back a backup")
	}
	// A restore raises the revision, so its data would pass for the newest.
	if better := slices.DeleteFunc(slices.Clone(all), v.isLastResort); len(better) > 0 {
		all = better
	}
	sizes := map[*spec.Host]int64{}
	for _, s := range all {
		sizes[s.Host] += s.Size
	}
	for h, size := range sizes {
		err = errors.Join(err, rebuild.Room(ctx, v.Survey.Host(h.Name).Target, h, size))
	}
	return all, err
}

// isLastResort reports whether the data is from a backup, or from before a restore or recovery.
func (v *recovery) isLastResort(s *etcd.Survivor) bool {
	id := v.Survey.Host(s.Host.Name).Etcd.Clusters[s.Dir]
	return id != "" && slices.Contains(v.record.LastResort, id)
}

// setAside returns the names of the data that is set aside on the etcd hosts, from the oldest on.
func (v *recovery) setAside() (dirs []string) {
	for _, h := range v.Survey.EtcdHosts() {
		dirs = slices.AppendSeq(dirs, maps.Keys(h.Etcd.Clusters))
	}
	slices.Sort(dirs)
	return slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool { return dir == layout.MemberDir })
}

// replacedBy returns the name under which the cluster's last data was set aside by an attempt or by those that it follows, or "".
func (v *recovery) replacedBy(r *survey.Recovery) string {
	for _, id := range slices.Backward(append(slices.Clone(r.Earlier), r.ID)) {
		for _, h := range v.Survey.EtcdHosts() {
			if of, has := h.Etcd.Clusters[layout.AsidePrefix+id]; has && !slices.Contains(r.LastResort, of) {
				return layout.AsidePrefix + id
			}
		}
	}
	return ""
}

// salvage reads every survivor, and returns the one to go on from.
func (v *recovery) salvage(ctx context.Context, rebuild etcd.Rebuild, survivors []*etcd.Survivor) (*etcd.Survivor, error) {
	var nodes []engine.Node
	for _, s := range survivors {
		if len(nodes) == 0 || nodes[len(nodes)-1].Host != s.Host.Name {
			nodes = append(nodes, engine.Node{Name: nodeSalvage, Host: s.Host.Name})
		}
		nodes[len(nodes)-1].Steps = append(nodes[len(nodes)-1].Steps, rebuild.Salvage(s))
	}
	if err := v.Execute(ctx, nodes, v.Options()); err != nil {
		return nil, err
	}
	if v.DryRun {
		v.Info(fmt.Sprintf("Only a real run can tell which data is the newest. This one takes %s.", survivors[0]))
		return survivors[0], nil
	}
	for _, s := range survivors {
		switch {
		case s.Condition == etcd.Unreadable:
			v.Warn(fmt.Sprintf("%s cannot be read: %s", s, s.Fault))
		case s.Revision <= 1:
			v.Info(fmt.Sprintf("%s is empty.", s))
		case s.Condition == etcd.Corrupt:
			v.Warn(fmt.Sprintf("%s has revision %d, but etcd has found it corrupt", s, s.Revision))
		case s.Condition == etcd.Unreplayed:
			v.Warn(fmt.Sprintf("%s has revision %d in its database, which may lack the last writes; its log could not be replayed: %s", s, s.Revision, s.Fault))
		default:
			v.Info(fmt.Sprintf("%s has revision %d.", s, s.Revision))
		}
	}
	newest := etcd.Newest(survivors)
	if newest == nil {
		return nil, errors.New("no member's data can be used, and none has been changed; `spray etcd restore FILE` brings back a backup")
	}
	v.Info(fmt.Sprintf("Going on from %s.", newest))
	return newest, nil
}
