package vars

import (
	"cmp"
	"maps"
	"slices"
	"strings"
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
// Kubespray's default is always usual. names are words, and one of the form name=a|b has usual values of its own.
// Among those, off stands for false and for anything empty, on for true, * for any value, and =name for the value of another variable.
// fix names what gives the same effect, or says how to do without.
func Refused(names, usual, cause, fix string) { unsupported{names, usual, true, cause, fix}.declare() }

// Ignored is Refused for variables that only warn.
func Ignored(names, usual, cause, fix string) { unsupported{names, usual, false, cause, fix}.declare() }

func (u unsupported) declare() {
	unsupportedSets = append(unsupportedSets, u)
	for name, usual := range entries(u.names) {
		unsupportedByName[name] = unsupported{name, cmp.Or(usual, u.usual), u.fatal, u.cause, u.fix}
	}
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
		if usual == "*" || usual == strings.ReplaceAll(written, " ", "") || usual == string(v.JSON) && !v.IsText() || usual == "on" && on || usual == "off" && (isBool && !on || v.Unfolded().Is("[]", "{}")) {
			return true
		}
	}
	return false
}

// isUsual reports whether a variable that is set has been read, and has Kubespray's default or one of the usual values.
func (found Setting) isUsual(usual string, s *Scope) bool {
	if found.Err != nil || found.Waits {
		return false
	}
	return accepts(usual, s, found.Value) || s.hasDefault(found)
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

// noteUnmet keeps a variable's first such problem for the Report, which goes by the static pass alone.
func (p *Pass) noteUnmet(problem Problem) {
	if _, noted := p.unmet[problem.Variable]; p.Static && !noted {
		p.unmet[problem.Variable] = Finding{Status: Unsupported, Origin: problem.Origin, Reason: problem.Cause, Fix: problem.Fix}
	}
}
