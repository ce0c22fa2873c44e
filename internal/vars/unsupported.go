package vars

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
)

// unsupported is a set of Kubespray's variables that ask for something that spray does not do.
type unsupported struct {
	names, usual string
	fatal        bool
	cause, fix   string
}

var (
	unsupportedSets   []unsupported
	unsupportedByName = map[string]unsupported{}
)

// Refused declares variables that spray does not support, and that bear on security, data or topology: a value other than the usual ones is an error.
//
// names are words, and one of the form name=a|b has usual values of its own, mostly Kubespray's default.
// Among those, off stands for false and for anything empty, on for true, and =name for the value of another variable.
func Refused(names, usual, cause, fix string) { unsupported{names, usual, true, cause, fix}.declare() }

// Ignored is Refused for variables that only warn.
func Ignored(names, usual, cause, fix string) { unsupported{names, usual, false, cause, fix}.declare() }

func (u unsupported) declare() {
	unsupportedSets = append(unsupportedSets, u)
	for name, usual := range entries(u.names) {
		unsupportedByName[name] = unsupported{name, cmp.Or(usual, u.usual), u.fatal, u.cause, u.fix}
	}
}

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

// MatchesAny reports whether a list of words has the name. A * matches any ending.
func MatchesAny(name, list string) bool {
	_, found := listed(name, list)
	return found
}

// harmless says why a variable needs no action whatever its value, or returns "".
func harmless(name string) string {
	for _, set := range harmlessVars {
		if MatchesAny(name, set.names) {
			return set.why
		}
	}
	return ""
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

// accepts reports whether v is one of the usual values, which are written without their spaces.
func accepts(usual string, s *Scope, v Value) bool {
	written, _ := v.Scalar()
	on, isBool := ParseBool(written)
	for usual := range strings.FieldsSeq(usual) {
		other, refers := strings.CutPrefix(usual, "=")
		if refers {
			same, _, err := s.Vars.Lookup(other)
			return err != nil || strings.TrimPrefix(same.Text, "v") == strings.TrimPrefix(written, "v")
		}
		if usual == strings.ReplaceAll(written, " ", "") || usual == "on" && on || usual == "off" && (isBool && !on || v.Unfolded().Is("[]", "{}")) {
			return true
		}
	}
	return false
}

// isUsual reports whether a variable that is set has been read, and has one of the usual values.
func (found Setting) isUsual(usual string, s *Scope) bool {
	return found.Err == nil && !found.Waits && accepts(usual, s, found.Value)
}

// CheckUnsupported reports each value that asks for something that spray does not do. After the survey, it looks at those that needed facts.
func (p *Pass) CheckUnsupported() {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(unsupportedByName)), func(name string) bool {
		return p.Origins[name] == nil || !p.Static && !p.needFacts[name]
	})
	if len(names) == 0 {
		return
	}
	for s := range p.EveryHost {
		for _, name := range names {
			u, found := unsupportedByName[name], s.Named(name)
			if p.Static && (found.Waits || strings.HasPrefix(u.usual, "=")) { // the other variable may need some
				p.needFacts[name] = true
			}
			if !found.Set() || found.Waits || found.isUsual(u.usual, s) {
				continue
			}
			problem := Problem{Origin: found.Origin, Variable: name, Cause: u.cause, Fix: u.fix}
			if found.Err != nil {
				problem.Cause, problem.Fix = found.Err.Error(), "correct or remove it"
			}
			p.noteUnmet(problem)
			If(u.fatal, p.Problems, p.Warnings).Add(problem)
		}
	}
}

// CheckFeatures warns, once for each feature that is on, of its settings. Those of a network plugin are checked with that.
func (p *Pass) CheckFeatures() {
	ignored := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Origins)) {
		f, usual := featureOf(name)
		if f == nil || pluginOf(name).Plugin != "" || p.feedsDeclared(name) {
			continue
		}
		for s := range p.EveryHost {
			by := f.turnedOn(s)
			if by == "" {
				continue
			}
			if found := s.Named(name); found.Set() && !found.isUsual(usual, s) {
				p.noteUnmet(Problem{Origin: found.Origin, Variable: name, Cause: "it goes with " + by + ", and spray does not read it", Fix: "remove it"})
				ignored[by] = append(ignored[by], name)
				break
			}
		}
	}
	for by, names := range ignored {
		p.Warnings.Add(Problem{Origin: p.unmet[names[0]].Origin, Cause: fmt.Sprintf("of the settings that go with %s, spray does not read %s", by, prose.Some(names, 3))})
	}
}

// noteUnmet keeps a variable's first such problem for the Report, which goes by the static pass alone.
func (p *Pass) noteUnmet(problem Problem) {
	if _, noted := p.unmet[problem.Variable]; p.Static && !noted {
		p.unmet[problem.Variable] = problem
	}
}

// feedsDeclared reports whether an honoured variable's template uses the name.
func (s *Index) feedsDeclared(name string) bool {
	for user, names := range s.Uses {
		if names[name] && Declared[user] != nil {
			return true
		}
	}
	return false
}

// PluginNames says what becomes of a network plugin's variables that are not declared. Each list has words, as in Refused.
type PluginNames struct {
	Plugin, All string
	// Usual has the values that ask for nothing, where those are not just false or empty.
	Usual string
	// Fatal lists those that bear on security, data or topology. Encrypting lists those, declared or not, that promise encrypted traffic.
	Fatal, Encrypting string
	Fix               string
	// KubesprayDefault says that Kubespray builds this plugin while the inventory names none.
	KubesprayDefault bool
}

var plugins []PluginNames

// DeclarePlugin registers a network plugin's variables.
func DeclarePlugin(names PluginNames) { plugins = append(plugins, names) }

// pluginOf returns the plugin that a variable is for, or the zero value.
func pluginOf(name string) PluginNames {
	for _, names := range plugins {
		if MatchesAny(name, names.All) {
			return names
		}
	}
	return PluginNames{}
}

// asksOfPlugin returns where a plugin's variable asks for something, on the first host on which it does.
func (r *Reader) asksOfPlugin(name string) (_ Setting, asks bool) {
	usual, _ := listed(name, pluginOf(name).Usual)
	if d := Declared[name]; d != nil {
		if on, isBool := ParseBool(d.Fallback); isBool {
			usual = If(on, "on ", "off ")
		}
		usual += " " + d.Fallback
	}
	f, _ := featureOf(name)
	for s := range r.EveryHost {
		if found := s.Named(name); found.Set() && !found.isUsual(cmp.Or(strings.TrimSpace(usual), "off"), s) && (f == nil || f.turnedOn(s) != "") {
			return found, true
		}
	}
	return Setting{}, false
}

// CheckUndeclared reports each variable that asks of the plugin what spray does not pass on.
func (r *Reader) CheckUndeclared(names PluginNames) {
	for _, name := range slices.Sorted(maps.Keys(r.Origins)) {
		if Declared[name] != nil || !MatchesAny(name, names.All) || harmless(name) != "" || r.feedsDeclared(name) {
			continue
		}
		found, asks := r.asksOfPlugin(name)
		if !asks {
			continue
		}
		p := Problem{Origin: found.Origin, Variable: name, Cause: "spray does not pass it on to " + names.Plugin, Fix: names.Fix}
		fatal := MatchesAny(name, names.Fatal)
		if fatal {
			p.Cause += ", and refuses to install or change that without it"
		}
		// Before the survey the plugin may yet turn out to be another's, whose settings are not spray's matter.
		If(fatal && !r.Static, r.Problems, r.Warnings).Add(p)
		r.noteUnmet(p)
	}
}

// CheckUnchosen reports what the inventory asks of another plugin while it names none: Kubespray would choose Calico, and spray chooses flannel.
func (r *Reader) CheckUnchosen() {
	var lesser []string
	for _, name := range slices.Sorted(maps.Keys(r.Origins)) {
		names := pluginOf(name)
		plugin, encrypts := names.Plugin, MatchesAny(name, names.Encrypting)
		if !names.KubesprayDefault && !encrypts || harmless(name) != "" {
			continue
		}
		found, asks := r.asksOfPlugin(name)
		if !asks {
			continue
		}
		p := Problem{Origin: found.Origin, Variable: name, Cause: "is for " + plugin + ", but without kube_network_plugin spray builds flannel",
			Fix: "set kube_network_plugin: " + plugin + ", or remove it"}
		switch {
		case !encrypts && !MatchesAny(name, names.Fatal):
			lesser = append(lesser, name)
		case r.Static:
			r.IfNew.Add(p)
		default:
			r.Problems.Add(p)
		}
		r.noteUnmet(p)
	}
	if len(lesser) > 0 {
		r.Warnings.Add(Problem{Cause: "without kube_network_plugin a new cluster gets flannel, which does not read " + prose.Some(lesser, 3), Fix: "name the plugin"})
	}
}
