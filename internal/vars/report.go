package vars

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spray/spray/internal/prose"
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
	// Nearest is the name that an unknown variable was probably meant to have.
	Nearest string `json:"nearest,omitempty"`
	// Reason explains the status, and Fix says what to do; either may be empty.
	Reason string `json:"reason,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Report says of each variable that is set what spray makes of it, by name.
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
	const inTemplate = "another variable's template uses it"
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
		return Finding{Status: Honoured, Reason: inTemplate}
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
		p.Warnings.Add(Problem{Cause: fmt.Sprintf("spray does not know %s", prose.Some(others, 3)), Fix: "spray check lists what it makes of each variable"})
	}
}
