package spec

import "github.com/spray/spray/internal/release"

// Assume returns the cluster at these versions as far as the inventory alone gives it, or the faults that a run would
// find in it. Each node is taken to run the runtime that the inventory names. Like Outline's, the result is not for running.
func (s *Source) Assume(components release.Components) (*Cluster, error) {
	p := s.newPass(Observed{Components: components}, true)
	p.Assumed = true
	c := p.cluster()
	if err := p.Problems.Err(); err != nil {
		return nil, err
	}
	for key := range s.warnings {
		delete(p.Warnings, key)
	}
	c.Warnings = p.Warnings.Lines()
	return c, nil
}

// EtcdInDocker reports whether the inventory has Kubespray run etcd in Docker.
func (s *Source) EtcdInDocker() bool { return s.etcdInDocker }

// AssumedHosts returns the hosts, with their roles and runtimes, of a cluster at that version. The inventory may be
// written for a later one, so its faults at this one do not count.
func (s *Source) AssumedHosts(kubernetes release.Version) *Cluster {
	rel, _ := release.For(kubernetes) // the caller has planned from it
	p := s.newPass(Observed{Components: rel.Components}, true)
	p.Assumed = true
	return p.cluster()
}
