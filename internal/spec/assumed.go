package spec

import "github.com/spray/spray/internal/release"

// Assume returns the cluster at these versions as far as the inventory alone gives it, or the faults that a run would
// find in it. Each node is taken to run the runtime that the inventory names. Like Outline's, the result is not for running.
func (s *Source) Assume(components release.Components) (*Cluster, error) {
	p := s.newPass(Observed{Components: components}, true)
	p.assumed = true
	c := p.cluster()
	if err := p.problems.err(); err != nil {
		return nil, err
	}
	for key := range s.warnings {
		delete(p.warnings, key)
	}
	c.Warnings = p.warnings.lines()
	return c, nil
}

// EtcdInDocker reports whether the inventory has Kubespray run etcd in Docker.
func (s *Source) EtcdInDocker() bool { return s.etcdInDocker }

// assumedRuntime is what Kubespray gives a node for the runtime of that name.
func (h hostReader) assumedRuntime(name string) Runtime {
	switch {
	case name == CRIORuntime:
		return Runtime{Name: name, Endpoint: "unix:///var/run/crio/crio.sock", InUse: true}
	case name == DockerRuntime && !h.Release.Dockershim:
		return Runtime{Name: name, Endpoint: "unix:///var/run/cri-dockerd.sock", InUse: true}
	case name == DockerRuntime:
		return Runtime{Name: name, InUse: true}
	}
	return Runtime{Name: ContainerdRuntime, Endpoint: ContainerdEndpoint}
}

// AssumedHosts returns the hosts, with their roles and runtimes, of a cluster at that version. The inventory may be
// written for a later one, so its faults at this one do not count.
func (s *Source) AssumedHosts(kubernetes release.Version) *Cluster {
	rel, _ := release.For(kubernetes) // the caller has planned from it
	p := s.newPass(Observed{Components: rel.Components}, true)
	p.assumed = true
	return p.cluster()
}
