package spec

import "slices"

// Faults are an inventory's problems. A faulty variable reads as its default, so what depends on one must not be used.
type Faults struct {
	source *Source
	all    []Problem
}

// Of returns those in the variables of u as an *Error, or nil. With hosts, it leaves out the faults that only other machines have.
func (f Faults) Of(u Use, hosts ...string) error {
	if within, _ := f.split(u, hosts); len(within) > 0 {
		return &Error{within}
	}
	return nil
}

func (f Faults) split(u Use, hosts []string) (within, others []Problem) {
	// A host without a role, such as the bastion, may be on the way to any.
	counts := func(host string) bool {
		return slices.Contains(hosts, host) || !slices.ContainsFunc(f.source.machines, func(m Machine) bool { return m.Name == host })
	}
	for _, p := range f.all {
		if (len(hosts) == 0 || len(p.Hosts) == 0 || slices.ContainsFunc(p.Hosts, counts)) && f.source.needs(u, p.Variable) {
			within = append(within, p)
		} else {
			others = append(others, p)
		}
	}
	return within, others
}

// Narrow readies the Source for a command that depends only on u, and only on these hosts, or on all if none is given.
// It returns the faults that stop that command, in place of Open's error, and the others, which each Build leaves in Cluster.Faults.
func (s *Source) Narrow(u Use, hosts ...string) (tolerated []Problem, _ error) {
	s.use, s.usedHosts = u, hosts
	faults := Faults{s, s.problems.list()}
	_, tolerated = faults.split(u, hosts)
	return tolerated, faults.Of(u, hosts...)
}

// tolerate gives c the faults of the pass and of Open, unless one stops the command.
func (p *pass) tolerate(c *Cluster) error {
	s := p.source
	if err := (Faults{s, p.problems.list()}).Of(s.use, s.usedHosts...); err != nil {
		return err
	}
	for key, hosts := range s.problems {
		p.problems[key] = append(p.problems[key], hosts...)
	}
	if len(p.problems) == 0 {
		return nil
	}
	c.Faults = Faults{s, p.problems.list()}
	for _, h := range c.Hosts {
		// No renewal is left to a kubelet whose settings are in doubt.
		if c.Faults.Of(only(kubeletVars), h.Name) != nil {
			h.Kubelet.RotateCertificates = false
		}
	}
	return nil
}
