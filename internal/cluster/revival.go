package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// RevivalFile holds a host's Revival.
const RevivalFile = steps.StateDir + "/revival.json"

// HaltedDir holds the manifests of a control plane that is among a Revival's Resumed.
const HaltedDir = steps.StateDir + "/halted"

// Revival is the record of one attempt to replace etcd's data, by a restore or a recovery. Every
// control plane and etcd host holds it from before anything is stopped until the cluster is whole again.
type Revival struct {
	// ID is the time at which it began. It is in the name of the data that it sets aside.
	ID string `json:"id"`
	// Earlier are the unfinished attempts that it follows.
	Earlier []string `json:"earlier,omitempty"`
	// Snapshot is the digest of what is restored; it is empty for a recovery.
	Snapshot string   `json:"snapshot,omitempty"`
	Dead     []string `json:"dead,omitempty"`
	// Resumed are the control planes that start again from the manifests that they had, since spray has not taken them all over.
	Resumed []string `json:"resumed,omitempty"`

	// These are what the stopped control planes can no longer tell.
	Kubernetes release.Version `json:"kubernetes"`
	Etcd       release.Version `json:"etcd"`
	Settings   Settings        `json:"settings"`

	// Placed is set once no host has old data in use, and Seed has the new. Nothing starts before that.
	Placed time.Time `json:"placed,omitzero"`
	Seed   string    `json:"seed,omitempty"`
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
}

// SettingsOf is the inverse of Recall.
func SettingsOf(l *spec.Live) Settings {
	return Settings{l.Name, l.DNSDomain, l.DNSServiceIP, l.Network.Cache.IP, l.Services, l.Pods, l.NodePrefix,
		l.Network.NoNodeRanges, l.NetworkPlugin, l.Network.Others, l.KubeProxyMode, l.APIPort}
}

// Recall returns the settings of a cluster that is stopped.
func (s *Survey) Recall(stored Settings) *spec.Live {
	return &spec.Live{
		Name: stored.Name, DNSDomain: stored.DNSDomain, DNSServiceIP: stored.DNSServiceIP, Services: stored.Services, Pods: stored.Pods,
		NodePrefix: stored.NodePrefix, NetworkPlugin: stored.NetworkPlugin, KubeProxyMode: stored.KubeProxyMode, APIPort: stored.APIPort,
		Network: spec.LiveNetwork{Others: stored.OtherPlugins, NoNodeRanges: stored.NoNodeRanges, Cache: spec.LiveCache{IP: stored.CacheIP}, Resolvers: s.podResolvers},
	}
}

// Revival returns the attempt that is under way, or nil. A record that a member with data lacks, although
// it was not dead, is none: either nothing has been stopped yet, or the others have since finished.
func (s *Survey) Revival() *Revival {
	var records []*Revival
	for _, h := range s.Reachable(func(h *Host) bool { return h.Revival != nil }) {
		if len(s.Reachable(func(other *Host) bool {
			return other.EtcdMember && other.EtcdData && other.Revival == nil && !slices.Contains(h.Revival.Dead, other.Name)
		})) == 0 {
			records = append(records, h.Revival)
		}
	}
	records = slices.DeleteFunc(slices.Clone(records), func(r *Revival) bool {
		return slices.ContainsFunc(records, func(later *Revival) bool { return slices.Contains(later.Earlier, r.ID) })
	})
	if len(records) == 0 {
		return nil
	}
	return slices.MaxFunc(records, func(a, b *Revival) int { return cmp.Or(strings.Compare(a.ID, b.ID), a.Placed.Compare(b.Placed)) })
}

// Takes reports whether the host has the record of that attempt.
func (h *Host) Takes(r *Revival) bool {
	return h.Reachable() && h.Revival != nil && h.Revival.ID == r.ID
}

// Revived reports whether the attempt has got as far as an API server. Any command can go on from there.
func (s *Survey) Revived(r *Revival) bool {
	return !r.Placed.IsZero() && len(s.Reachable(func(h *Host) bool { return h.Takes(r) && h.APIServer != nil })) > 0
}

// unfinishedRevival keeps other commands from starting members, of which some may have old data and some new.
func (s *Survey) unfinishedRevival() error {
	switch r := s.Revival(); {
	case s.Reviving || r == nil || s.Revived(r):
		return nil
	case r.Snapshot == "":
		return errors.New("a recovery of etcd is unfinished; run `spray etcd recover` again")
	}
	return errors.New("a restore of etcd is unfinished; run `spray etcd restore FILE` again, or go on from the newest data on the hosts with `spray etcd recover`")
}

// Supply adds a backup's keys to those of the hosts. It fails if they are another cluster's.
func (s *Survey) Supply(keys pki.Keys) error {
	for _, a := range authorities {
		switch has, offered := a.of(&s.Keys), a.of(&keys); {
		case len(offered.Cert) == 0:
		case len(has.Cert) > 0 && !SameAuthority(*has, *offered):
			return fmt.Errorf("its %s is %s, but that of the hosts is %s", a.name, Fingerprint(offered.Cert), Fingerprint(has.Cert))
		case len(has.Key) == 0:
			*has = *offered
		}
	}
	return nil
}
