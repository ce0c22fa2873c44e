package etcd

import (
	"fmt"
	"math"
	"strconv"

	"github.com/spray/spray/internal/spec"
)

const (
	quotaSetting = "ETCD_QUOTA_BACKEND_BYTES"
	// etcdsQuota is what etcd takes when it is given none, or 0.
	etcdsQuota = 2 << 30
)

// quotaOf returns the quota that the settings give a member.
func quotaOf(settings map[string]string) int64 {
	switch quota, _ := strconv.ParseInt(settings[quotaSetting], 10, 64); {
	case quota < 0:
		return math.MaxInt64
	case quota == 0:
		return etcdsQuota
	default:
		return quota
	}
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

// CheckQuota refuses to give a member a quota that its database has outgrown. One that it has already may stay.
func (r Steps) CheckQuota(h *spec.Host) error {
	size, present := r.database(h)
	if quotaOf(Of(h).Env) == present {
		return nil
	}
	return QuotaHolds(h, size)
}

// QuotaHolds says why the inventory's quota for h is too low for a database of that size, or returns nil.
func QuotaHolds(h *spec.Host, size int64) error {
	if quota := quotaOf(Of(h).Env); Of(h).Given[quotaSetting] && quota <= size {
		return fmt.Errorf("the inventory gives etcd on %s a quota of %d bytes, but the database has %d, so etcd would refuse every write; "+
			"raise etcd_quota_backend_bytes, or remove it", h.Name, quota, size)
	}
	return nil
}
