package survey

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Replacement says which etcd cluster the last restore or recovery has made. Workers hold it too, so that
// hosts which return with older data are known for that even while they are the only members that answer.
type Replacement struct {
	// ID is that of the Recovery. A later one sorts after an earlier one.
	ID      string        `json:"id"`
	Cluster EtcdClusterID `json:"cluster"`
	// CA is the fingerprint of etcd's CA. The record says nothing of data under another.
	CA   string   `json:"authority"`
	Dead []string `json:"dead,omitempty"`
}

func (h *Host) observeReplacement(ctx context.Context) error {
	out, err := h.Target.Query(ctx, engine.Sh("[ ! -e %s ] || cat %s", layout.ReplacementFile, layout.ReplacementFile))
	if err != nil || out == "" {
		return err
	}
	if err := json.Unmarshal([]byte(out), &h.Etcd.Replacement); err != nil {
		return fmt.Errorf("%s is damaged (%w); delete it, and `spray cluster` copies it from another host", layout.ReplacementFile, err)
	}
	return nil
}

// Replacement returns the latest Replacement that a reachable host knows of, or nil. It is nil too if a host that took part in it
// has other data now: someone has then replaced the data without spray.
func (s *Survey) Replacement() (latest *Replacement) {
	holders := s.Reachable(func(h *Host) bool { return h.Etcd.Replacement != nil })
	for _, h := range holders {
		if latest == nil || h.Etcd.Replacement.ID > latest.ID {
			latest = h.Etcd.Replacement
		}
	}
	for _, h := range holders {
		if h.Etcd.Replacement.ID == latest.ID && h.EtcdCluster() != "" && h.EtcdCluster() != latest.Cluster {
			return nil
		}
	}
	return latest
}

// FindSuperseded marks the hosts whose etcd data a restore or a recovery has replaced since. Each gets an Err, so that
// a command goes on treating it as dead unless it calls Admit. A restore and a recovery admit them all.
func (s *Survey) FindSuperseded() {
	replacement := s.Replacement()
	members := s.Reachable(func(h *Host) bool { return h.EtcdCluster() != "" })
	for _, h := range members {
		if h.Superseded() || !replacement.supersedes(h) && (replacement != nil || !setAsideElsewhere(h, members)) {
			continue
		}
		if h.Etcd.superseded = true; !s.Recovering {
			h.Err = fmt.Errorf("%s has come back with etcd data from before a restore or recovery, which is another etcd cluster (%s); "+
				"`spray cluster` stops that, sets the data aside and joins the host again", h.Name, h.EtcdCluster())
		}
	}
}

func (r *Replacement) supersedes(h *Host) bool {
	return r != nil && h.EtcdCluster() != r.Cluster && Fingerprint(h.Keys.Etcd.Cert) == r.CA
}

// setAsideElsewhere reports whether another member has set the data of h's cluster aside for its own, and no member of
// h's cluster has done the reverse. That tells where no host has a Replacement.
func setAsideElsewhere(h *Host, members []*Host) bool {
	replaced := func(old, by EtcdClusterID) bool {
		return slices.ContainsFunc(members, func(m *Host) bool {
			return m.EtcdCluster() == by && SameCA(m.Keys.Etcd, h.Keys.Etcd) && slices.Contains(slices.Collect(maps.Values(m.Etcd.Clusters)), old)
		})
	}
	return slices.ContainsFunc(members, func(other *Host) bool {
		return replaced(h.EtcdCluster(), other.EtcdCluster()) && !replaced(other.EtcdCluster(), h.EtcdCluster())
	})
}

// Superseded reports whether the host has etcd data that a restore or a recovery has replaced. Neither its member
// nor its API server is ever asked. Until Admit it is not Reachable, and Err says what it is and how to mend it.
func (h *Host) Superseded() bool { return h != nil && h.Etcd.superseded }

// Admit makes a superseded host Reachable, for a command that is about to stop its member. It leaves other hosts as they are.
func (h *Host) Admit() {
	if h.Superseded() {
		h.Err = nil
	}
}

// Superseded returns the superseded hosts, sorted by name.
func (s *Survey) Superseded() []*Host {
	return slices.DeleteFunc(s.Hosts(), func(h *Host) bool { return !h.Superseded() })
}

// onlySuperseded fails if the only etcd data that answers is superseded, unless a restore or recovery is running.
func (s *Survey) onlySuperseded() error {
	old := s.Superseded()
	if s.Recovering || len(old) == 0 || len(slices.DeleteFunc(s.Reachable(func(h *Host) bool { return h.EtcdData }), (*Host).Superseded)) > 0 {
		return nil
	}
	return fmt.Errorf("the etcd data on %s is from before a restore or recovery, and no host with the newer data answers; bring one back. "+
		"If they are lost, run `spray etcd restore FILE`, or go on from the older data with `spray etcd recover`", strings.Join(spec.Names(old), ", "))
}

// checkOneEtcd fails if those of the named hosts that answer have the data of several etcd clusters.
// An API server that used them all would answer now from one, and now from another.
func (s *Survey) checkOneEtcd(names []string) error {
	holders := map[EtcdClusterID][]*Host{}
	for _, h := range s.Reachable(func(h *Host) bool { return h.EtcdCluster() != "" && slices.Contains(names, h.Name) }) {
		holders[h.EtcdCluster()] = append(holders[h.EtcdCluster()], h)
	}
	if len(holders) < 2 {
		return nil
	}
	var sides []string
	for id, hosts := range holders {
		sides = append(sides, fmt.Sprintf("%s of %s", strings.Join(spec.Names(hosts), ", "), id))
	}
	slices.Sort(sides)
	return errors.New("the hosts have the data of different etcd clusters: " + strings.Join(sides, ", but ") + "; " +
		"keep a copy of the data that is not the cluster's, take all of its hosts out with one `spray remove-node`, and add them again with `spray scale`")
}
