package survey

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Recovery is the record of one attempt to replace etcd's data, by a restore or a recovery. Every
// control plane and etcd host holds it from before anything is stopped until the cluster is whole again.
type Recovery struct {
	// ID is the time at which it began. It is in the name of the data that it sets aside.
	ID string `json:"id"`
	// Earlier are the unfinished attempts that it follows.
	Earlier []string `json:"earlier,omitempty"`
	// Snapshot is the digest of what is restored; it is empty for a recovery.
	Snapshot string `json:"snapshot,omitempty"`
	// From names the data that was set aside, and that a recovery brings back.
	From string   `json:"from,omitempty"`
	Dead []string `json:"dead,omitempty"`
	// Undo says that the snapshot is that of the last hop, and that the programs go back with it.
	Undo bool `json:"undo,omitempty"`
	// LastResort are the etcd clusters whose data a recovery takes only if there is no other, whatever its revision:
	// those that were superseded, and those that this attempt or an earlier one has made from a backup or from data that was set aside.
	LastResort []EtcdClusterID `json:"last_resort,omitempty"`
	// Resumed are the control planes that start again from the manifests that they had, since spray has not taken them all over.
	Resumed []string `json:"resumed,omitempty"`

	// These are what the stopped control planes can no longer tell.
	Kubernetes release.Version `json:"kubernetes"`
	Etcd       release.Version `json:"etcd"`
	Settings   Settings        `json:"settings"`

	// Placed is set once no host has old data in use, and Seed has the new. Nothing starts before that.
	Placed time.Time `json:"placed,omitzero"`
	Seed   string    `json:"seed,omitempty"`
	// Cluster is that of the new data, once it is built.
	Cluster EtcdClusterID `json:"cluster,omitempty"`
	// Bumped says that the new data begins at a higher revision than any that a client has seen.
	Bumped bool `json:"bumped,omitempty"`
}

// Settings is the stored form of as much of spec.Live as etcd, the control planes and their kubelets start from.
type Settings struct {
	Name          string       `json:"name,omitempty"`
	DNSDomain     string       `json:"dns_domain,omitempty"`
	DNSServiceIP  netip.Addr   `json:"dns_address,omitzero"`
	CacheIP       netip.Addr   `json:"dns_cache,omitzero"`
	Services      netip.Prefix `json:"services,omitzero"`
	Pods          netip.Prefix `json:"pods,omitzero"`
	NodePrefix    int          `json:"node_prefix,omitempty"`
	NoNodeRanges  bool         `json:"no_node_ranges,omitempty"`
	NetworkPlugin string       `json:"plugin,omitempty"`
	OtherPlugins  []string     `json:"other_plugins,omitempty"`
	KubeProxyMode string       `json:"proxy_mode,omitempty"`
	APIPort       int          `json:"api_port,omitempty"`

	SecondServices   netip.Prefix `json:"second_services,omitzero"`
	SecondPods       netip.Prefix `json:"second_pods,omitzero"`
	SecondNodePrefix int          `json:"second_node_prefix,omitempty"`
}

// SettingsOf returns the stored form of a cluster's settings. Recall is its inverse.
func SettingsOf(l *spec.Live) Settings {
	return Settings{l.Name, l.DNSDomain, l.DNSServiceIP, l.Network.Cache.IP, l.Services, l.Pods, l.NodePrefix,
		l.Network.NoNodeRanges, l.NetworkPlugin, l.Network.Others, l.KubeProxyMode, l.APIPort, l.Second.Services, l.Second.Pods, l.Second.NodePrefix}
}

// Recall returns the settings of a cluster that is stopped.
func (s *Survey) Recall(stored Settings) *spec.Live {
	return &spec.Live{
		Name: stored.Name, DNSDomain: stored.DNSDomain, DNSServiceIP: stored.DNSServiceIP, Services: stored.Services, Pods: stored.Pods,
		NodePrefix: stored.NodePrefix, NetworkPlugin: stored.NetworkPlugin, KubeProxyMode: stored.KubeProxyMode, APIPort: stored.APIPort,
		Second:  spec.Ranges{Services: stored.SecondServices, Pods: stored.SecondPods, NodePrefix: stored.SecondNodePrefix},
		Network: spec.LiveNetwork{Others: stored.OtherPlugins, NoNodeRanges: stored.NoNodeRanges, Cache: spec.LiveCache{IP: stored.CacheIP}, Resolvers: s.podResolvers},
	}
}

// Recovery returns the attempt that is under way, or nil. A record that a member with data lacks, although
// it was not dead, is none: either nothing has been stopped yet, or the others have since finished.
func (s *Survey) Recovery() *Recovery {
	var records []*Recovery
	for _, h := range s.Reachable(func(h *Host) bool { return h.Recovery != nil }) {
		if len(s.Reachable(func(other *Host) bool {
			return other.EtcdMember && other.EtcdData && other.Recovery == nil && !slices.Contains(h.Recovery.Dead, other.Name)
		})) == 0 {
			records = append(records, h.Recovery)
		}
	}
	records = slices.DeleteFunc(slices.Clone(records), func(r *Recovery) bool {
		return slices.ContainsFunc(records, func(later *Recovery) bool { return slices.Contains(later.Earlier, r.ID) })
	})
	if len(records) == 0 {
		return nil
	}
	return slices.MaxFunc(records, func(a, b *Recovery) int { return cmp.Or(strings.Compare(a.ID, b.ID), a.Placed.Compare(b.Placed)) })
}

// HasRecord reports whether the host has the record of that attempt.
func (h *Host) HasRecord(r *Recovery) bool {
	return h.Reachable() && h.Recovery != nil && h.Recovery.ID == r.ID
}

// ReachedAPIServer reports whether the attempt has got as far as an API server. Any command can go on from there.
func (s *Survey) ReachedAPIServer(r *Recovery) bool {
	return !r.Placed.IsZero() && len(s.Reachable(func(h *Host) bool { return h.HasRecord(r) && h.APIServer != nil })) > 0
}

// RestoresOlderData reports whether the attempt puts older data in the place of the cluster's.
func (r *Recovery) RestoresOlderData() bool { return r.Snapshot != "" || r.From != "" }

// Command returns the command that finishes the attempt.
func (r *Recovery) Command() string {
	command := "spray etcd recover"
	switch {
	case r.Undo:
		command = "spray upgrade --undo"
	case r.Snapshot != "":
		command = "spray etcd restore FILE"
	case r.From != "":
		command += " --from " + r.From
	}
	if len(r.Dead) > 0 {
		command += " --dead " + strings.Join(r.Dead, ",")
	}
	return command
}

// LastResort returns the LastResort clusters of an unfinished attempt. Where the record does not name the cluster that it has
// restored, that is found in the place of the data which it has set aside.
func (s *Survey) LastResort(r *Recovery) []EtcdClusterID {
	clusters := slices.Clone(r.LastResort)
	for _, h := range s.Reachable(func(h *Host) bool { return r.RestoresOlderData() && r.Cluster == "" && h.EtcdCluster() != "" }) {
		if _, replaced := h.Etcd.Clusters[layout.AsidePrefix+r.ID]; replaced || h.Name == r.Seed {
			clusters = append(clusters, h.EtcdCluster())
		}
	}
	return clusters
}

// canUndo reports whether a reachable host has the data that an unfinished attempt was about to replace.
func (s *Survey) canUndo(r *Recovery) bool {
	lastResort := s.LastResort(r)
	for _, h := range s.Reachable(nil) {
		for dir, id := range h.Etcd.Clusters {
			attempt := strings.TrimPrefix(dir, layout.AsidePrefix)
			if (dir == layout.MemberDir || attempt == r.ID || slices.Contains(r.Earlier, attempt)) && !slices.Contains(lastResort, id) {
				return true
			}
		}
	}
	return false
}

// unfinishedRecovery fails while a restore or recovery is unfinished. Other commands must not start members then, since some may
// have old data and some new.
func (s *Survey) unfinishedRecovery() error {
	r := s.Recovery()
	switch {
	case s.Recovering || r == nil || s.ReachedAPIServer(r):
		return s.onlySuperseded()
	case !r.RestoresOlderData():
		return fmt.Errorf("a recovery of etcd is unfinished; run `%s` again", r.Command())
	case r.Undo:
		return errors.New("the undo of an upgrade is unfinished; run `spray upgrade --undo` again")
	case !s.canUndo(r):
		return fmt.Errorf("a restore of etcd is unfinished; run `%s` again", r.Command())
	}
	return fmt.Errorf("a restore of etcd is unfinished; run `%s` again, or undo it with `%s`, which goes on from the data that the cluster had before",
		r.Command(), (&Recovery{Dead: r.Dead}).Command())
}

// Supply adds a backup's keys and records to those of the hosts. It fails if they are another cluster's.
// A key that a rotation has retired does not come back.
func (s *Survey) Supply(b *backup.Backup) error {
	for _, a := range cas {
		switch has, offered := a.of(&s.Keys), a.of(&b.Keys); {
		case len(offered.Cert) == 0:
		case len(has.Cert) == 0, SameCA(*has, *offered):
			if len(has.Key) == 0 {
				*has = *offered
			}
		case !pki.ShareKey(offered.Cert, s.Retired):
			return fmt.Errorf("its %s is %s, but that of the hosts is %s", a.name, Fingerprint(offered.Cert), Fingerprint(has.Cert))
		case len(has.Key) == 0:
			return fmt.Errorf("its %s has been rotated since, and no reachable host has the key of the new one", a.name)
		}
	}
	s.restored = parseDefaults(b.Defaults)
	s.retire(b.Retired)
	return nil
}
