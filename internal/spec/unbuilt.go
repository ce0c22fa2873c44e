package spec

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
)

// entries yields each name of a list, with the usual values that it has of its own, as words.
func entries(list string) iter.Seq2[string, string] {
	return func(yield func(name, usual string) bool) {
		for entry := range strings.FieldsSeq(list) {
			name, usual, _ := strings.Cut(entry, "=")
			if !yield(name, strings.ReplaceAll(usual, "|", " ")) {
				return
			}
		}
	}
}

// listed finds a name among the entries of a list, in which a * matches any ending.
func listed(name, list string) (usual string, found bool) {
	for pattern, usual := range entries(list) {
		if start, open := strings.CutSuffix(pattern, "*"); name == pattern || open && strings.HasPrefix(name, start) {
			return usual, true
		}
	}
	return "", false
}

func matchesAny(name, list string) bool {
	_, found := listed(name, list)
	return found
}

var unbuiltByName = func() map[string]unbuilt {
	byName := map[string]unbuilt{}
	for _, u := range unbuiltVars {
		for name, usual := range entries(u.names) {
			byName[name] = unbuilt{name, cmp.Or(usual, u.usual), u.fatal, u.cause, u.fix}
		}
	}
	return byName
}()

// harmless says why a variable needs no action whatever its value, or returns "".
func harmless(name string) string {
	for _, set := range harmlessVars {
		if matchesAny(name, set.names) {
			return set.why
		}
	}
	return ""
}

// featureOf returns the feature that the variable is a setting of, or nil.
func featureOf(name string) (f *feature, usual string) {
	if _, known := unbuiltByName[name]; known || declared[name] != nil || harmless(name) != "" {
		return nil, ""
	}
	for i := range features {
		if usual, found := listed(name, features[i].names); found {
			return &features[i], usual
		}
	}
	return nil, ""
}

// turnedOn returns the switch that has the feature on for a host, or "". One that cannot be read yet may turn out to be on.
func (f *feature) turnedOn(s *scope) string {
	for name, values := range entries(f.switches) {
		name, byDefault := strings.CutSuffix(name, "!")
		found := s.named(name)
		if found.set() && (found.waits || found.err != nil || accepts(cmp.Or(values, "on"), s, found.value)) || !found.set() && byDefault {
			return name
		}
	}
	return ""
}

// accepts reports whether v is one of the usual values, which are written without their spaces.
func accepts(usual string, s *scope, v value) bool {
	written, _ := v.scalar()
	on, isBool := parseBool(written)
	for usual := range strings.FieldsSeq(usual) {
		other, refers := strings.CutPrefix(usual, "=")
		if refers {
			same, _, err := s.vars.Lookup(other)
			return err != nil || strings.TrimPrefix(same.Text, "v") == strings.TrimPrefix(written, "v")
		}
		if usual == strings.ReplaceAll(written, " ", "") || usual == "on" && on || usual == "off" && (isBool && !on || v.unfolded().is("[]", "{}")) {
			return true
		}
	}
	return false
}

// isUsual reports whether a variable that is set has been read, and has one of the usual values.
func (found setting) isUsual(usual string, s *scope) bool {
	return found.err == nil && !found.waits && accepts(usual, s, found.value)
}

// checkUnbuilt reports each value that asks for something that spray does not do. After the survey, it looks at those that needed facts.
func (p *pass) checkUnbuilt() {
	source := p.source
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(unbuiltByName)), func(name string) bool {
		return source.origins[name] == nil || !p.static && !source.needFacts[name]
	})
	if len(names) == 0 {
		return
	}
	for _, m := range source.machines {
		s := p.scope(m.Name, p.seen.Components)
		for _, name := range names {
			u, found := unbuiltByName[name], s.named(name)
			if p.static && (found.waits || strings.HasPrefix(u.usual, "=")) { // the other variable may need some
				source.needFacts[name] = true
			}
			if !found.set() || found.waits || found.isUsual(u.usual, s) {
				continue
			}
			problem := Problem{Origin: found.origin, Variable: name, Cause: u.cause, Fix: u.fix}
			if found.err != nil {
				problem.Cause, problem.Fix = found.err.Error(), "correct or remove it"
			}
			if p.static {
				source.noteUnmet(problem)
			}
			if u.fatal {
				p.problems.add(problem)
			} else {
				p.warnings.add(problem)
			}
		}
	}
}

// checkFeatures warns, once for each feature that is on, of its settings. Those of a network plugin are checked with that.
func (p *pass) checkFeatures() {
	ignored := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.source.origins)) {
		f, usual := featureOf(name)
		if f == nil || pluginOf(name) != "" || p.source.feedsDeclared(name) {
			continue
		}
		for _, m := range p.source.machines {
			s := p.scope(m.Name, p.seen.Components)
			by := f.turnedOn(s)
			if by == "" {
				continue
			}
			if found := s.named(name); found.set() && !found.isUsual(usual, s) {
				p.source.noteUnmet(Problem{Origin: found.origin, Variable: name, Cause: "it goes with " + by + ", and spray does not read it", Fix: "remove it"})
				ignored[by] = append(ignored[by], name)
				break
			}
		}
	}
	for by, names := range ignored {
		p.warnings.add(Problem{Origin: p.source.unmet[names[0]].Origin, Cause: fmt.Sprintf("of the settings that go with %s, spray does not read %s", by, prose.Some(names, 3))})
	}
}

func (s *Source) noteUnmet(p Problem) {
	if _, noted := s.unmet[p.Variable]; !noted {
		s.unmet[p.Variable] = p
	}
}

// feedsDeclared reports whether an honoured variable's template uses the name.
func (s *Source) feedsDeclared(name string) bool {
	for user, names := range s.uses {
		if names[name] && declared[user] != nil {
			return true
		}
	}
	return false
}
