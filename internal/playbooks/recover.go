package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/roles/etcd"
	"github.com/spray/spray/internal/spec"
)

// Recover restarts an etcd that has lost its quorum from the newest data on its hosts.
// dead are hosts that the operator has made sure are off.
func Recover(ctx context.Context, s *Session, dead []string) (*engine.Recap, error) {
	return s.revive(ctx, "etcd recover", dead, nil, func(ctx context.Context, v *revival) error {
		c, err := v.firstSpec(release.Version{})
		if err != nil {
			return err
		}
		rebuild := v.rebuild(c)
		survivors, err := v.survivors(ctx, c, rebuild)
		if err != nil {
			return err
		}
		var holders []string
		for _, s := range survivors {
			holders = append(holders, s.Host.Name)
		}
		what := []string{fmt.Sprintf("Recovery goes on from the newest data on %s. Writes that only lost members had are lost.", strings.Join(slices.Compact(holders), ", "))}
		if intact := v.survey.Reachable(func(h *cluster.Host) bool { return h.EtcdData }); len(intact) > (len(c.EtcdHosts())+len(v.dead))/2 && v.earlier == nil {
			what = append(what, "Most members still have their data. If they are only stopped, `spray cluster` starts them again.")
		}
		if err := v.prepare(ctx, c, what...); err != nil {
			return err
		}
		if err := v.halt(ctx, c); err != nil {
			return err
		}
		newest, err := v.salvage(ctx, rebuild, survivors)
		if err != nil {
			return err
		}
		build := engine.Node{Name: revivalBuild, Host: newest.Host.Name, Steps: do(rebuild.From(newest, &v.record.Bumped))}
		if err := v.execute(ctx, []engine.Node{build}, v.options()); err != nil {
			return err
		}
		return v.replace(ctx, c, rebuild, newest.Host)
	})
}

// requireNoQuorum also waits out an election, where enough members answer to hold one.
// After an unfinished attempt it asks nothing: a recovery is then the way on.
func (v *revival) requireNoQuorum(ctx context.Context, patience time.Duration) error {
	if v.from != nil || v.earlier != nil && !v.survey.Revived(v.earlier) {
		return nil
	}
	client, err := v.survey.EtcdClient()
	if err != nil {
		return err
	}
	state := &cluster.EtcdState{}
	_ = engine.Await(ctx, "an election in etcd", patience, func(context.Context) error { // none is an answer too
		state = client.State(ctx)
		voters, _ := state.Voters()
		answering := slices.DeleteFunc(slices.Clone(state.Members), func(m *cluster.Member) bool { return m.Learner || m.Version.IsZero() })
		if !state.HasQuorum() && len(answering) > voters/2 {
			return errors.New("there is no leader")
		}
		return nil
	})
	if voters, healthy := state.Voters(); healthy > 0 {
		return fmt.Errorf("etcd has a quorum (%d of %d members serve), so a recovery could only lose writes or make a second cluster; "+
			"`spray cluster` repairs a member, and `spray remove-node` takes a dead one out", healthy, voters)
	}
	return ctx.Err()
}

// survivors lists the data on the etcd hosts, and checks that each has room to work on it.
func (v *revival) survivors(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild) (all []*etcd.Survivor, err error) {
	for _, h := range c.EtcdHosts() {
		host := v.survey.Host(h.Name).Target
		own, err := rebuild.Survivors(ctx, host, h)
		var size int64
		for _, s := range own {
			size += s.Size
		}
		if err == nil && len(own) > 0 {
			err = rebuild.Room(ctx, host, h, size)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	if len(all) == 0 {
		return nil, errors.New("no reachable etcd host has any data; `spray etcd restore FILE` brings back a backup")
	}
	return all, nil
}

// salvage reads every survivor, and returns the one to go on from.
func (v *revival) salvage(ctx context.Context, rebuild etcd.Rebuild, survivors []*etcd.Survivor) (*etcd.Survivor, error) {
	var nodes []engine.Node
	for _, s := range survivors {
		if len(nodes) == 0 || nodes[len(nodes)-1].Host != s.Host.Name {
			nodes = append(nodes, engine.Node{Name: revivalSalvage, Host: s.Host.Name})
		}
		nodes[len(nodes)-1].Steps = append(nodes[len(nodes)-1].Steps, rebuild.Salvage(s))
	}
	if err := v.execute(ctx, nodes, v.options()); err != nil {
		return nil, err
	}
	if v.DryRun {
		v.UI.Info(fmt.Sprintf("Only a real run can tell which data is the newest. This one takes %s.", survivors[0]))
		return survivors[0], nil
	}
	for _, s := range survivors {
		switch {
		case s.Condition == etcd.Unreadable:
			v.UI.Warn(fmt.Sprintf("%s cannot be read: %s", s, s.Fault))
		case s.Revision <= 1:
			v.UI.Info(fmt.Sprintf("%s is empty.", s))
		case s.Condition == etcd.Corrupt:
			v.UI.Warn(fmt.Sprintf("%s has revision %d, but etcd has found it corrupt", s, s.Revision))
		case s.Condition == etcd.Unreplayed:
			v.UI.Warn(fmt.Sprintf("%s has revision %d in its database, which may lack the last writes; its log could not be replayed: %s", s, s.Revision, s.Fault))
		default:
			v.UI.Info(fmt.Sprintf("%s has revision %d.", s, s.Revision))
		}
	}
	newest := etcd.Newest(survivors)
	if newest == nil {
		return nil, errors.New("no member's data can be used, and none has been changed; `spray etcd restore FILE` brings back a backup")
	}
	v.UI.Info(fmt.Sprintf("Going on from %s.", newest))
	return newest, nil
}
