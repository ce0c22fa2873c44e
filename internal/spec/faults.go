package spec

import (
	"slices"

	"github.com/spray/spray/internal/vars"
)

// Faults are an inventory's problems. A faulty variable reads as its default, so what depends on one must not be used.
type Faults struct {
	source *Source
	all    []vars.Problem
}

// Of returns those in the variables of u as an *Error, or nil. With hosts, it leaves out the faults that only other machines have.
func (f Faults) Of(u Use, hosts ...string) error {
	if within, _ := f.split(u, hosts); len(within) > 0 {
		return &vars.Error{Problems: within}
	}
	return nil
}

func (f Faults) split(u Use, hosts []string) (within, others []vars.Problem) {
	// A host without a role, such as the bastion, may be on the way to any.
	counts := func(host string) bool {
		return slices.Contains(hosts, host) || !slices.ContainsFunc(f.source.machines, func(m Machine) bool { return m.Name == host })
	}
	for _, p := range f.all {
		if (len(hosts) == 0 || len(p.Hosts) == 0 || slices.ContainsFunc(p.Hosts, counts)) && f.source.Needs(u, p.Variable) {
			within = append(within, p)
		} else {
			others = append(others, p)
		}
	}
	return within, others
}

// Narrow readies the Source for a command that depends only on u, and only on these hosts, or on all if none is given.
// It returns the faults that stop that command, in place of Open's error, and the others, which each Build leaves in Cluster.Faults.
func (s *Source) Narrow(u Use, hosts ...string) (tolerated []vars.Problem, _ error) {
	s.use, s.usedHosts = u, hosts
	faults := Faults{s, s.problems.List()}
	_, tolerated = faults.split(u, hosts)
	return tolerated, faults.Of(u, hosts...)
}

// tolerate gives c the faults of the pass and of Open, unless one stops the command.
func (p *Reader) tolerate(c *Cluster) error {
	s := p.Source
	if err := (Faults{s, p.Problems.List()}).Of(s.use, s.usedHosts...); err != nil {
		return err
	}
	for key, hosts := range s.problems {
		p.Problems[key] = append(p.Problems[key], hosts...)
	}
	if len(p.Problems) == 0 {
		return nil
	}
	c.Faults = Faults{s, p.Problems.List()}
	return nil
}

// Faulty reports whether a variable of that section is at fault on the host, in this pass or in Open.
func (h HostReader) Faulty(in *vars.Section) bool {
	if h.Static {
		return false
	}
	all := slices.Concat(h.Problems.List(), h.Source.problems.List())
	return Faults{h.Source, all}.Of(only(in), h.Name) != nil
}
