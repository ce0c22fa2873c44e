package release

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

var (
	gateRemovedIn = minorsByName(gatesRemoved)
	// gateLockedFrom is keyed by the value that a gate is locked to.
	gateLockedFrom = map[bool]map[string]int{true: minorsByName(gatesLockedOn), false: minorsByName(gatesLockedOff)}
)

// CheckFeatureGates finds gates that this minor has removed, or has locked to the other
// value. It does not know every gate, so a name that it has never heard of passes.
func (r Release) CheckFeatureGates(gates map[string]bool) []Problem {
	var problems []Problem
	v := r.Kubernetes
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		span := Span{Removed: gateRemovedIn[name], RemovedUnconfirmed: v.Minor < gatesConfirmedFrom}
		if !span.Has(v) {
			problems = append(problems, span.check(v, name, "the feature gate "+name, "remove it")...)
		} else if from, locked := gateLockedFrom[!gates[name]][name]; locked && v.Minor >= from {
			problems = append(problems, Problem{name, fmt.Sprintf("in Kubernetes %s the feature gate %s can only be %t: remove it", v.Line(), name, !gates[name]), true})
		}
	}
	return problems
}

// checkGatesFlag checks the value of --feature-gates.
func (r Release) checkGatesFlag(value string) []Problem {
	var problems []Problem
	gates := map[string]bool{}
	for _, pair := range commaList(strings.ReplaceAll(value, " ", "")) {
		name, setting, _ := strings.Cut(pair, "=")
		on, err := strconv.ParseBool(setting)
		if err != nil {
			problems = append(problems, Problem{name, fmt.Sprintf("the feature gate %q has no value that Kubernetes can read: write %s=true or %[2]s=false", pair, name), true})
			continue
		}
		gates[name] = on
	}
	return append(problems, r.CheckFeatureGates(gates)...)
}
