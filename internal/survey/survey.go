// Package survey finds out what the hosts and their cluster have now. It changes nothing.
package survey

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Survey is the state of some hosts, and of the cluster that they run.
type Survey struct {
	Connect func(spec.Machine) engine.Conn
	Forks   int
	Caller  kube.Caller
	// Directories is spec.Source.Directories. Without it, each Machine's are final.
	Directories func(map[string]*facts.Facts) (map[string]layout.Paths, map[string]error)

	// hosts are kept in the order of their names, since roles list them once for each of thousands of hosts.
	hosts []*Host
	// Keys are gathered from all hosts. They are empty where no cluster exists.
	Keys pki.Keys
	// Founding is set while a cluster is being made.
	Founding *Founding
	// Rotation is set while keys are being replaced. Keys are then those of its stage.
	Rotation *Rotation
	// Retired holds the certificates and public keys that rotations have replaced.
	Retired []byte
	// restored are the defaults of the backup that is being restored, for hosts that do not tell.
	restored spec.Defaults
	// Recovering is set by the commands that finish a Recovery. For all others, an unfinished one is an error.
	Recovering bool
}

// Add surveys the machines that it has not seen yet. One that cannot be surveyed is kept, with its error.
func (s *Survey) Add(ctx context.Context, machines ...spec.Machine) {
	var added []*Host
	for _, m := range machines {
		if s.Host(m.Name) == nil {
			added = append(added, s.add(m))
		}
	}
	s.observe(ctx, added)
}

// Refresh surveys again the hosts that keep holds for.
func (s *Survey) Refresh(ctx context.Context, keep func(*Host) bool) {
	s.observe(ctx, slices.DeleteFunc(s.Hosts(), func(h *Host) bool { return !keep(h) }))
}

func (s *Survey) observe(ctx context.Context, hosts []*Host) {
	s.observeEach(ctx, hosts)
	s.observeEach(ctx, s.settleDirectories(hosts))
	s.FindSuperseded()
}

// settleDirectories gives the hosts the directories that follow from their facts, and returns those that were surveyed under others.
func (s *Survey) settleDirectories(hosts []*Host) (moved []*Host) {
	if s.Directories == nil || len(hosts) == 0 {
		return nil
	}
	known := map[string]*facts.Facts{}
	for _, h := range s.Reachable(nil) {
		known[h.Name] = h.Facts
	}
	paths, faults := s.Directories(known)
	for _, h := range hosts {
		if err := faults[h.Name]; err != nil {
			*h = Host{Machine: h.Machine, Target: h.Target, wanted: h.wanted, Err: err}
		} else if wanted, settled := paths[h.Name]; settled && wanted != h.wanted {
			h.wanted, moved = wanted, append(moved, h)
		}
	}
	return moved
}

func (s *Survey) observeEach(ctx context.Context, hosts []*Host) {
	parallel.Each(s.Forks, hosts, func(h *Host) {
		*h = Host{Machine: h.Machine, Target: h.Target, wanted: h.wanted}
		h.Paths = h.wanted
		if err := h.observe(ctx); err != nil {
			*h = Host{Machine: h.Machine, Target: h.Target, wanted: h.wanted, Err: err}
		}
	})
}

// AddFailed adds a machine that is known to be out of reach, without trying it again.
func (s *Survey) AddFailed(m spec.Machine, err error) { s.add(m).Err = err }

func (s *Survey) add(m spec.Machine) *Host {
	h := &Host{Machine: m, Target: engine.NewTarget(m.Name, s.Connect(m)), wanted: m.Paths}
	s.put(h)
	return h
}

// put stores a host, in place of any of the same name.
func (s *Survey) put(h *Host) {
	s.Forget(h.Name)
	i, _ := s.find(h.Name)
	s.hosts = slices.Insert(s.hosts, i, h)
}

func (s *Survey) find(name string) (index int, found bool) {
	return slices.BinarySearchFunc(s.hosts, name, func(h *Host, name string) int { return strings.Compare(h.Name, name) })
}

// Forget drops a host that turned out to be no part of the cluster.
func (s *Survey) Forget(name string) {
	if i, found := s.find(name); found {
		s.hosts = slices.Delete(s.hosts, i, i+1)
	}
}

// Host returns the host of that name, or nil if it has not been added.
func (s *Survey) Host(name string) *Host {
	if i, found := s.find(name); found {
		return s.hosts[i]
	}
	return nil
}

// Hosts returns all hosts that have been added, sorted by name.
func (s *Survey) Hosts() []*Host { return slices.Clone(s.hosts) }

// Reachable returns the surveyed hosts that keep holds for, sorted by name. A nil keep holds for all.
func (s *Survey) Reachable(keep func(*Host) bool) (kept []*Host) {
	for _, h := range s.hosts {
		if h.Reachable() && (keep == nil || keep(h)) {
			kept = append(kept, h)
		}
	}
	return kept
}

// Exists reports whether any host has a cluster's keys.
func (s *Survey) Exists() bool { return len(s.Keys.Cluster.Cert) > 0 || len(s.Keys.Etcd.Cert) > 0 }

// Targets returns the connections to the surveyed hosts that keep holds for.
func (s *Survey) Targets(keep func(*Host) bool) (targets []engine.Target) {
	for _, h := range s.Reachable(keep) {
		targets = append(targets, h.Target)
	}
	return targets
}
