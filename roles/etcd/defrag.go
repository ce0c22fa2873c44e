package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/survey"
)

// Defragment returns the step of `spray etcd defrag`. It needs no spec, and so works whoever installed etcd.
func Defragment(r *survey.State, client *etcdclient.Client) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		state := client.State(ctx)
		if err := allServe(state); err != nil {
			return nil, err
		}
		return defragmenter{client, func(m *etcdclient.Member) int64 { return MemberQuota(r, m) }}.plan(ctx, state, true)
	})
}

// MemberQuota returns the quota that a member runs with. It is etcd's own for one whose host was not surveyed.
func MemberQuota(r *survey.State, m *etcdclient.Member) int64 {
	if has := r.Survey.Host(m.Host); has.Reachable() {
		return hostQuota(has)
	}
	return defaultQuota
}

// allServe fails unless every member serves. One that is being defragmented does not, which the others must be able to spare.
func allServe(state *etcdclient.State) error {
	if len(state.Members) == 0 {
		return errors.New(state.Problems()[0])
	}
	var down []string
	for _, m := range state.Members {
		if !m.Healthy() {
			down = append(down, m.Fault())
		}
	}
	if down != nil {
		return errors.New(strings.Join(down, "\n"))
	}
	return nil
}

// defragmenter shrinks the members' databases.
type defragmenter struct {
	client *etcdclient.Client
	quota  func(*etcdclient.Member) int64
}

// plan returns the changes that defragment all members, or only those that are crowded by unused pages, with the leader last.
// Where etcd has stopped taking writes, they compact first, defragment all, and lift the alarm.
func (d defragmenter) plan(ctx context.Context, state *etcdclient.State, all bool) (changes []engine.Change, _ error) {
	full := state.OutOfSpace()
	if full {
		changes = append(changes, engine.Change{Summary: "compact etcd's history", Apply: func(ctx context.Context, _ engine.Target) error {
			return d.client.Compact(ctx, state.Members[0])
		}})
	}
	members := slices.Clone(state.Members)
	if i := slices.IndexFunc(members, func(m *etcdclient.Member) bool { return m.Leader }); i >= 0 {
		members = append(slices.Delete(members, i, i+1), state.Members[i])
	}
	for _, m := range members {
		size, inUse, err := d.client.Space(ctx, m)
		if err != nil {
			return nil, err
		}
		if quota := d.quota(m); all || full || crowded(size, quota) && sparse(inUse, quota) {
			changes = append(changes, engine.Change{Summary: "defragment etcd on " + m.String(), Kind: engine.Disruptive,
				Apply: func(ctx context.Context, _ engine.Target) error { return d.defragment(ctx, m) }})
		}
	}
	if full {
		changes = append(changes, engine.Change{Summary: "lift etcd's NOSPACE alarm", Apply: func(ctx context.Context, _ engine.Target) error {
			return d.disarm(ctx, members)
		}})
	}
	return changes, nil
}

// defragment shrinks one member's database, and waits until all members serve again.
func (d defragmenter) defragment(ctx context.Context, m *etcdclient.Member) error {
	if err := d.client.Defragment(ctx, m); err != nil {
		return err
	}
	return engine.Await(ctx, "every etcd member to serve", gateTimeout, func(ctx context.Context) error { return allServe(d.client.State(ctx)) })
}

// disarm lifts the alarm NOSPACE, unless the next write would raise it again. It fails while a database is nearly full.
func (d defragmenter) disarm(ctx context.Context, members []*etcdclient.Member) (nearlyFull error) {
	for _, m := range members {
		size, _, err := d.client.Space(ctx, m)
		if err != nil {
			return err
		}
		quota := d.quota(m)
		if size >= quota-quota/20 {
			nearlyFull = fmt.Errorf("the database on %s still has %d bytes, and a quota of %d; set etcd_quota_backend_bytes to %d, and run `spray cluster`", m, size, quota, roomyQuota(size, quota))
		}
		if size >= quota {
			return nearlyFull
		}
	}
	for _, m := range members {
		if err := d.client.Disarm(ctx, m); err != nil {
			return err
		}
	}
	return nearlyFull
}
