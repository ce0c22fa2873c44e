package vars

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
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
	// Value is the variable's as it was written, where Cause does not show that, and it is no secret.
	Value string `json:"value,omitempty"`
}

// String returns the problem as one line.
func (p Problem) String() string {
	subject := p.Variable
	if len(p.Hosts) > 0 && subject != "" {
		subject += " on "
	}
	subject += prose.Some(p.Hosts, 3)
	parts := slices.DeleteFunc([]string{p.Origin, subject, p.Cause}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ") + If(p.Fix == "", "", "; "+p.Fix) + If(p.Value == "", "", " (it is set to "+p.Value+")")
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
type Problems map[[5]string][]string

// Add records a problem, or adds its hosts to an equal one.
func (ps Problems) Add(p Problem) {
	key := [5]string{p.Origin, p.Variable, p.Cause, p.Fix, p.Value}
	ps[key] = append(ps[key], p.Hosts...)
}

// List returns the problems, sorted by origin.
func (ps Problems) List() []Problem {
	var all []Problem
	for key, hosts := range ps {
		all = append(all, Problem{key[0], key[1], SortedSet(hosts), key[2], key[3], key[4]})
	}
	slices.SortFunc(all, func(a, b Problem) int {
		return cmp.Or(compareOrigins(a.Origin, b.Origin), cmp.Compare(a.Variable, b.Variable), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Fix, b.Fix))
	})
	return all
}

// Err returns the problems as an *Error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return &Error{ps.List()}
}

// ShowValues gives each of the problems its Value. It must follow End, since any variable may declare a value secret.
func (p *Pass) ShowValues(ps Problems) {
	found := ps.List()
	clear(ps)
	for _, problem := range found {
		written := p.literals[[2]string{problem.Variable, problem.Origin}]
		if p.mayShow(problem.Variable, written) && !hasWord(problem.Cause, written) {
			problem.Value = written
		}
		ps.Add(problem)
	}
}

// hasWord reports whether the text has the word, other than as a part of a longer one.
func hasWord(text, word string) bool {
	return regexp.MustCompile(`(^|[^\w.])` + regexp.QuoteMeta(word) + `\.?($|[^\w.])`).MatchString(text)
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
