package etcd

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/survey"
)

// Quota returns the size at which the member on a host stops taking writes.
func Quota(has *survey.Host) int64 { return quotaOf(has.Etcd.Settings) }

// Crowded reports whether that size is four fifths of the quota or more.
func Crowded(size, quota int64) bool { return size >= quota-quota/5 }

// Sparse reports whether so little is in use that a defragmented database would stay uncrowded for some time.
func Sparse(inUse, quota int64) bool { return inUse <= quota/5*3 }

// RoomyQuota returns a larger quota, under which a database of that size is far from crowded.
func RoomyQuota(size, quota int64) int64 { return 2 * max(size, quota) }

// FreeSpace returns the step that defragments each member whose database is crowded by unused pages.
// Where etcd has stopped taking writes, it compacts first, defragments all, and lifts the alarm.
func (r Steps) FreeSpace() engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (changes []engine.Change, _ error) {
		suspect := r.Members.OutOfSpace()
		for _, has := range r.Hosts { // a database's file is never smaller than what etcd counts
			suspect = suspect || Crowded(has.Etcd.Size, Quota(has))
		}
		if !suspect {
			return nil, nil
		}
		state := r.Client.State(ctx)
		// A member that is defragmented does not serve, which the others must be able to spare.
		if len(state.Members) == 0 || slices.ContainsFunc(state.Members, func(m *etcdclient.Member) bool { return !m.Healthy() || m.Learner }) {
			return nil, nil
		}
		full := state.OutOfSpace()
		if full {
			changes = append(changes, engine.Change{Summary: "compact etcd's history", Apply: func(ctx context.Context, _ engine.Target) error {
				return r.Client.Compact(ctx, state.Members[0])
			}})
		}
		for _, m := range state.Members {
			size, inUse, err := r.Client.Space(ctx, m)
			if err != nil {
				return nil, err
			}
			if quota := r.quotaFor(m); full || Crowded(size, quota) && Sparse(inUse, quota) {
				changes = append(changes, engine.Change{Summary: "defragment etcd on " + m.String(), Kind: engine.Disruptive,
					Apply: func(ctx context.Context, _ engine.Target) error { return r.Client.Defragment(ctx, m) }})
			}
		}
		if full {
			changes = append(changes, engine.Change{Summary: "lift etcd's NOSPACE alarm", Apply: func(ctx context.Context, _ engine.Target) error {
				return r.disarm(ctx, state.Members)
			}})
		}
		return changes, nil
	})
}

// quotaFor returns the quota that the run gives a member. It is etcd's own for one whose host was not surveyed.
func (r Steps) quotaFor(m *etcdclient.Member) int64 {
	for _, h := range r.Cluster.EtcdHosts() {
		if h.Name == m.Host && h.Facts != nil {
			return quotaOf(r.tuning(h))
		}
	}
	return etcdsQuota
}

// disarm refuses while the next write would raise the alarm again.
func (r Steps) disarm(ctx context.Context, members []*etcdclient.Member) error {
	for _, m := range members {
		size, _, err := r.Client.Space(ctx, m)
		if err != nil {
			return err
		}
		if quota := r.quotaFor(m); size >= quota {
			return fmt.Errorf("the database on %s still has %d bytes, and a quota of %d; set etcd_quota_backend_bytes to %d, and run again", m, size, quota, RoomyQuota(size, quota))
		}
	}
	for _, m := range members {
		if err := r.Client.Disarm(ctx, m); err != nil {
			return err
		}
	}
	return nil
}
