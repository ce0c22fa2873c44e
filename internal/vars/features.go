package vars

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
)

// feature has the settings of something that spray does not build or tune. They are harmless while it is off.
type feature struct {
	// switches turn it on, any one of them: name by being true, name! also by being unset, and name=a|b by having such a value.
	switches string
	// names are as for Refused, and a * matches any text.
	names string
	// fix is the way out. Where it is empty, that of the switch applies, which spray does not support either.
	fix string
}

// featureOf returns the feature that the variable is a setting of, or nil.
func featureOf(name string) (f *feature, usual string) {
	if _, known := unsupportedByName[name]; known || Declared[name] != nil || harmless(name) != "" {
		return nil, ""
	}
	for i := range features {
		if usual, found := listed(name, features[i].names); found {
			return &features[i], usual
		}
	}
	return nil, ""
}

// CheckFeatures reports the settings of each feature that is on. Those of a network plugin are checked with that.
// They share one warning, which is that of the switch if it has one.
func (p *Pass) CheckFeatures() {
	type group struct{ by, fix string }
	unread := map[group][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Origins)) {
		f, usual := featureOf(name)
		if f == nil || pluginOf(name).Plugin != "" || p.feeds[name] {
			continue
		}
		found, by := p.asksOfFeature(f, name, usual)
		if by == "" {
			continue
		}
		finding := Finding{Status: Unsupported, Origin: found.Origin, GoesWith: by, Reason: "spray does not read this setting of " + by, Fix: f.fix}
		if whole, unmet := p.unmet[by]; unmet {
			finding.Reason, finding.Fix = "it goes with "+by+": "+whole.Reason, cmp.Or(f.fix, whole.Fix)
		} else if own := (Problem{Origin: found.Origin, Variable: name, Cause: finding.Reason, Fix: f.fix}); p.Accepts(own) {
			p.Warnings.Add(own)
		} else {
			unread[group{by, f.fix}] = append(unread[group{by, f.fix}], name)
		}
		p.unmet[name] = finding
	}
	for g, names := range unread {
		p.Warnings.Add(Problem{Origin: p.unmet[names[0]].Origin, Variable: g.by, Cause: "of its settings, spray does not read " + prose.Some(names, 3), Fix: g.fix})
	}
}

// asksOfFeature returns a feature's setting on the first host on which it asks for something, and the switch that is on there, or "".
func (p *Pass) asksOfFeature(f *feature, name, usual string) (_ Setting, by string) {
	for s := range p.EveryHost {
		if by := f.turnedOn(s); by != "" {
			if found := s.Named(name); found.Set() && !found.isUsual(usual, s) {
				return found, by
			}
		}
	}
	return Setting{}, ""
}

// turnedOn returns the switch that has the feature on for a host, or "". One that cannot be read yet may turn out to be on.
func (f *feature) turnedOn(s *Scope) string {
	for name, values := range entries(f.switches) {
		name, byDefault := strings.CutSuffix(name, "!")
		found := s.Named(name)
		if found.Set() && (found.Waits || found.Err != nil || accepts(cmp.Or(values, "on"), s, found.Value)) || !found.Set() && byDefault {
			return name
		}
	}
	return ""
}
