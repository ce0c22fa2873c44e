package spec

import (
	"maps"
	"strings"

	"github.com/spray/spray/internal/vars"
)

var acceptedWarnings = vars.Declare(RolloutVars, vars.ListOf("a list of names and phrases", vars.Text), vars.AcceptedName, "",
	"The warnings that you have read and [accepted](commands.md#accepted-warnings), which no command shows again: each is a variable's name, or a phrase of the warning.")

// Verdict is all that can be said of an inventory without a host. No fault is also among the warnings.
type Verdict struct {
	// Faults stop a run, or one that builds a new cluster.
	Faults             []vars.Problem
	Warnings, Accepted []vars.Problem
	// Unknown are the variables that are like no known one, and that the operator has not accepted.
	Unknown []string
}

// Check returns the Verdict's faults as an *Error, or nil. A run can ask the hosts, and so needs only Open's.
func (s *Source) Check() error {
	if faults := s.Verdict().Faults; len(faults) > 0 {
		return &vars.Error{Problems: faults}
	}
	return nil
}

// Verdict judges the inventory as a run on blank hosts would.
func (s *Source) Verdict() Verdict {
	p := s.Static()
	p.NewCluster, p.environments, p.Secrets = true, s.environments, s.secrets
	p.cluster()

	faults := maps.Clone(s.IfNew)
	p.ShowValues(faults)
	maps.Copy(faults, s.problems)
	// A variable that is at fault already may be so in other words here.
	reported := map[[2]string]bool{}
	for _, fault := range faults.List() {
		reported[[2]string{fault.Origin, fault.Variable}] = true
	}
	p.ShowValues(p.Problems)
	for _, fault := range p.Problems.List() {
		if fault.Variable != "" && !reported[[2]string{fault.Origin, fault.Variable}] {
			fault.Fix = strings.TrimPrefix(fault.Fix+"; if the cluster runs already, set kube_version and its ranges to what it has", "; ")
			faults.Add(fault)
		}
	}

	v, said := Verdict{Faults: faults.List(), Unknown: s.unknown}, map[[3]string]bool{}
	for _, fault := range v.Faults {
		said[[3]string{fault.Origin, fault.Variable, fault.Cause}] = true
	}
	for _, warning := range s.warnings.List() {
		switch {
		case said[[3]string{warning.Origin, warning.Variable, warning.Cause}]:
		case s.Accepts(warning):
			v.Accepted = append(v.Accepted, warning)
		default:
			v.Warnings = append(v.Warnings, warning)
		}
	}
	return v
}
