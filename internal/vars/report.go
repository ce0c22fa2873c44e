package vars

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/suggest"
)

// Problem is one fault in the inventory.
type Problem struct {
	// Origin is file:line, or empty if the fault has no single place.
	Origin   string `json:"origin,omitempty"`
	Variable string `json:"variable,omitempty"`
	// Hosts are those that the fault bears on; none if it is the cluster's.
	Hosts []string `json:"hosts,omitempty"`
	Cause string   `json:"cause"`
	Fix   string   `json:"fix,omitempty"`
}

// String returns the problem as one line.
func (p Problem) String() string {
	subject := p.Variable
	if len(p.Hosts) > 0 && subject != "" {
		subject += " on "
	}
	subject += prose.Some(p.Hosts, 3)
	parts := slices.DeleteFunc([]string{p.Origin, subject, p.Cause}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ") + If(p.Fix == "", "", "; "+p.Fix)
}

// Error holds every fault that was found in an inventory.
type Error struct{ Problems []Problem }

// Error lists the problems, one on each line.
func (e *Error) Error() string {
	if len(e.Problems) == 1 {
		return e.Problems[0].String()
	}
	lines := []string{fmt.Sprintf("the inventory has %d problems:", len(e.Problems))}
	for _, p := range e.Problems {
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n  ")
}

// Problems gathers faults, listing once one that many hosts share.
type Problems map[[4]string][]string

// Add records a problem, or adds its hosts to an equal one.
func (ps Problems) Add(p Problem) {
	key := [4]string{p.Origin, p.Variable, p.Cause, p.Fix}
	ps[key] = append(ps[key], p.Hosts...)
}

// List returns the problems, sorted by origin.
func (ps Problems) List() []Problem {
	var all []Problem
	for key, hosts := range ps {
		all = append(all, Problem{key[0], key[1], SortedSet(hosts), key[2], key[3]})
	}
	slices.SortFunc(all, func(a, b Problem) int {
		return cmp.Or(compareOrigins(a.Origin, b.Origin), cmp.Compare(a.Variable, b.Variable), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Fix, b.Fix))
	})
	return all
}

// Lines returns List as text.
func (ps Problems) Lines() []string {
	var lines []string
	for _, p := range ps.List() {
		lines = append(lines, p.String())
	}
	return lines
}

// Err returns the problems as an *Error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return &Error{ps.List()}
}

// compareOrigins sorts line 9 before line 10.
func compareOrigins(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// SortedSet returns the items in order, without repeats and empty ones.
func SortedSet(items []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(items))), func(s string) bool { return s == "" })
}

// Status says what spray makes of a variable.
type Status string

// The statuses of a Finding.
const (
	Honoured    Status = "honoured"
	Harmless    Status = "harmless"
	Unsupported Status = "unsupported"
	Unknown     Status = "unknown"
)

// Finding is what spray makes of one variable that the inventory sets.
type Finding struct {
	Variable string `json:"variable"`
	Status   Status `json:"status"`
	// Origin is the place that Status is about, or else the first; AlsoAt are the other places that set it.
	Origin string   `json:"origin"`
	AlsoAt []string `json:"alsoAt,omitempty"`
	// Nearest is the name that an unknown variable was probably meant to have.
	Nearest string `json:"nearest,omitempty"`
	// Reason explains the status, and Fix says what to do; either may be empty.
	Reason string `json:"reason,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Report returns what spray makes of each variable that is set, sorted by name.
func (s *Index) Report() []Finding {
	// used has the variables that templates name, and whether one of those is honoured.
	used := map[string]bool{}
	for user, names := range s.Uses {
		for name := range names {
			used[name] = used[name] || Declared[user] != nil
		}
	}
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(s.Origins)) {
		f := s.classify(name, used)
		f.Variable, f.Origin = name, cmp.Or(f.Origin, s.Origins[name][0])
		for _, origin := range s.Origins[name] {
			if origin != f.Origin {
				f.AlsoAt = append(f.AlsoAt, origin)
			}
		}
		findings = append(findings, f)
	}
	return findings
}

func (s *Index) classify(name string, used map[string]bool) Finding {
	if p, unmet := s.unmet[name]; unmet {
		return Finding{Status: Unsupported, Origin: p.Origin, Reason: p.Cause, Fix: p.Fix}
	}
	if Declared[name] != nil {
		return Finding{Status: Honoured}
	}
	counts, named := used[name]
	if _, known := unsupportedByName[name]; known && !counts {
		return Finding{Status: Harmless, Reason: "its value asks for nothing that spray does not do"}
	}
	if why := harmless(name); why != "" && !counts {
		return Finding{Status: Harmless, Reason: why}
	}
	if f, _ := featureOf(name); f != nil && !counts {
		return Finding{Status: Harmless, Reason: "it is a setting of something that is off, or has Kubespray's default"}
	}
	if plugin := pluginOf(name).Plugin; plugin != "" && !counts {
		return Finding{Status: Harmless, Reason: "it is for " + plugin + ", which is not the chosen plugin, or it has Kubespray's default"}
	}
	if named {
		return Finding{Status: Honoured, Reason: "another variable's template uses it"}
	}
	f := Finding{Status: Unknown, Reason: "spray knows no such variable, and no template uses it", Fix: "remove it, unless another tool reads it"}
	if f.Nearest = cmp.Or(suggest.Nearest(name, maps.Keys(Declared)), suggest.Nearest(name, maps.Keys(unsupportedByName))); f.Nearest != "" {
		f.Fix = "did you mean " + f.Nearest + "?"
	}
	return f
}

// CheckUnknown warns of each likely misspelling, and of the other unknown variables together.
func (p *Pass) CheckUnknown() {
	var others []string
	for _, f := range p.Report() {
		switch {
		case f.Status != Unknown:
		case f.Nearest != "":
			p.Warnings.Add(Problem{Origin: f.Origin, Variable: f.Variable, Cause: "spray knows no such variable", Fix: f.Fix})
		default:
			others = append(others, f.Variable)
		}
	}
	if len(others) > 0 {
		p.Warnings.Add(Problem{Cause: "spray does not know " + prose.Some(others, 3), Fix: "spray check lists what it makes of each variable"})
	}
}
