package vars

import (
	"cmp"
	"fmt"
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
}

func (p Problem) String() string {
	subject := p.Variable
	if len(p.Hosts) > 0 && subject != "" {
		subject += " on "
	}
	subject += prose.Some(p.Hosts, 3)
	parts := slices.DeleteFunc([]string{p.Origin, subject, p.Cause}, func(s string) bool { return s == "" })
	if p.Fix == "" {
		return strings.Join(parts, ": ")
	}
	return strings.Join(parts, ": ") + "; " + p.Fix
}

// Error holds every fault that was found in an inventory.
type Error struct{ Problems []Problem }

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

func (ps Problems) Add(p Problem) {
	key := [4]string{p.Origin, p.Variable, p.Cause, p.Fix}
	ps[key] = append(ps[key], p.Hosts...)
}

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

func (ps Problems) Lines() []string {
	var lines []string
	for _, p := range ps.List() {
		lines = append(lines, p.String())
	}
	return lines
}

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
