package vars

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/spray/spray/internal/suggest"
)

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
	// GoesWith is the variable that turns on the feature of which an unsupported one is a setting.
	GoesWith string `json:"goesWith,omitempty"`
	// Nearest is the name that an unknown variable was probably meant to have.
	Nearest string `json:"nearest,omitempty"`
	// Reason explains the status, and Fix says what to do; either may be empty.
	Reason string `json:"reason,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Report returns what spray makes of each variable that is set, sorted by name.
func (s *Index) Report() []Finding {
	named := map[string]bool{}
	for _, names := range s.Uses {
		maps.Copy(named, names)
	}
	findings := make([]Finding, 0, len(s.Origins))
	for _, name := range slices.Sorted(maps.Keys(s.Origins)) {
		f := s.classify(name, named[name])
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

// classify judges one variable. named says that some template names it.
func (s *Index) classify(name string, named bool) Finding {
	if f, unmet := s.unmet[name]; unmet {
		return f
	}
	if Declared[name] != nil {
		return Finding{Status: Honoured}
	}
	if why := whyIdle(name); why != "" && !s.feeds[name] {
		return Finding{Status: Harmless, Reason: why}
	}
	if named {
		return Finding{Status: Honoured, Reason: "another variable's template uses it"}
	}
	f := Finding{Status: Unknown, Reason: "spray knows no such variable, and no template uses it", Fix: "if another tool reads it, list it in " + AcceptedName}
	if f.Nearest = cmp.Or(honouredNames().Nearest(name), otherNames().Nearest(name)); f.Nearest != "" {
		f.Fix = "did you mean " + f.Nearest + "?"
	}
	return f
}

// whyIdle says why an undeclared variable that no check has reported needs no action. It returns "" for one that spray does not know.
func whyIdle(name string) string {
	if _, known := unsupportedByName[name]; known {
		return "its value asks for nothing that spray does not do"
	}
	if why := harmless(name); why != "" {
		return why
	}
	if f, _ := featureOf(name); f != nil {
		return "it is a setting of something that is off, or has Kubespray's default"
	}
	if plugin := pluginOf(name).Plugin; plugin != "" {
		return "it is for " + plugin + ", which is not the chosen plugin, or it has Kubespray's default"
	}
	return ""
}

// These are the names that a misspelt one may have been meant as.
var (
	honouredNames = sync.OnceValue(func() suggest.Names { return suggest.Among(maps.Keys(Declared)) })
	otherNames    = sync.OnceValue(func() suggest.Names {
		return suggest.Among(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(unsupportedByName)), maps.Keys(kubesprayLines()))))
	})
)

// CheckUnknown warns of each likely misspelling, and returns the other unknown variables, unless the operator has accepted them.
func (p *Pass) CheckUnknown() (others []string) {
	for _, f := range p.Report() {
		warning := Problem{Origin: f.Origin, Variable: f.Variable, Cause: "spray knows no such variable", Fix: If(f.Nearest != "", f.Fix, "")}
		switch {
		case f.Status != Unknown:
		case f.Nearest != "" || p.Accepts(warning):
			p.Warnings.Add(warning)
		default:
			others = append(others, f.Variable)
		}
	}
	return others
}
