package etcd

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const (
	quotaSetting = "ETCD_QUOTA_BACKEND_BYTES"
	// defaultQuota is what etcd takes when it is given none, or 0.
	defaultQuota = 2 << 30
)

// quotaOf returns the quota that the settings give a member.
func quotaOf(settings map[string]string) int64 {
	quota, _ := strconv.ParseInt(settings[quotaSetting], 10, 64)
	if quota < 0 {
		return math.MaxInt64
	}
	return cmp.Or(quota, defaultQuota)
}

// database returns the size of the largest member's database, which any member may be sent,
// and the quota that h has now. That of a new member is the others' highest.
func (r Steps) database(h *spec.Host) (size, quota int64) {
	for _, has := range r.Hosts {
		if size = max(size, has.Etcd.Size); len(has.Etcd.Settings) > 0 {
			quota = max(quota, quotaOf(has.Etcd.Settings))
		}
	}
	if has := r.Hosts[h.Name]; has != nil && len(has.Etcd.Settings) > 0 {
		quota = quotaOf(has.Etcd.Settings)
	}
	return size, quota
}

// fitQuota raises a quota that the inventory has not asked for, where it would leave the database little or no room.
func (r Steps) fitQuota(h *spec.Host, env map[string]string) {
	size, present := r.database(h)
	wanted, roomy := quotaOf(env), size+size/4
	if Of(h).Given[quotaSetting] || roomy <= wanted {
		return
	}
	quota := max(wanted, present)
	if quota <= size {
		for quota < roomy {
			quota *= 2
		}
	}
	if quota != wanted {
		env[quotaSetting] = strconv.FormatInt(quota, 10)
	}
}

// checkQuota refuses to give a member a quota that its database has outgrown. One that it has already may stay.
func (r Steps) checkQuota(h *spec.Host) error {
	size, present := r.database(h)
	if quotaOf(Of(h).Env) == present {
		return nil
	}
	return CheckQuota(h, size)
}

// CheckQuota says why the inventory's quota for h is too low for a database of that size, or returns nil.
func CheckQuota(h *spec.Host, size int64) error {
	if quota := quotaOf(Of(h).Env); Of(h).Given[quotaSetting] && quota <= size {
		return fmt.Errorf("the inventory gives etcd on %s a quota of %d bytes, but the database has %d, so etcd would refuse every write; "+
			"raise etcd_quota_backend_bytes, or remove it", h.Name, quota, size)
	}
	return nil
}

// hostQuota returns the size at which the member on a host stops taking writes.
func hostQuota(has *survey.Host) int64 { return quotaOf(has.Etcd.Settings) }

// crowded reports whether that size is four fifths of the quota or more.
func crowded(size, quota int64) bool { return size >= quota-quota/5 }

// sparse reports whether so little is in use that a defragmented database would stay uncrowded for some time.
func sparse(inUse, quota int64) bool { return inUse <= quota/5*3 }

// roomyQuota returns a larger quota, under which a database of that size is far from crowded.
func roomyQuota(size, quota int64) int64 { return 2 * max(size, quota) }

// freeSpace returns the step that defragments each member whose database is crowded by unused pages.
// Where etcd has stopped taking writes, it compacts first, defragments all, and lifts the alarm.
func (r Steps) freeSpace() engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		suspect := r.Members.OutOfSpace()
		for _, has := range r.Hosts { // a database's file is never smaller than what etcd counts
			suspect = suspect || crowded(has.Etcd.Size, hostQuota(has))
		}
		if !suspect {
			return nil, nil
		}
		state := r.Client.State(ctx)
		// A member that is defragmented does not serve, which the others must be able to spare.
		if len(state.Members) == 0 || slices.ContainsFunc(state.Members, func(m *etcdclient.Member) bool { return !m.Healthy() || m.Learner }) {
			return nil, nil
		}
		return defragmenter{r.Client, r.quotaFor}.plan(ctx, state, false)
	})
}

// quotaFor returns the quota that the run gives a member. It is etcd's own for one whose host was not surveyed.
func (r Steps) quotaFor(m *etcdclient.Member) int64 {
	for _, h := range r.Cluster.EtcdHosts() {
		if h.Name == m.Host && h.Facts != nil {
			return quotaOf(r.tuning(h))
		}
	}
	return defaultQuota
}
