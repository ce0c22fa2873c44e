package vars

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine/secret"
)

// Reader reads variables for one host, or for the cluster on all of its control planes.
// It records faults and carries on with defaults, so that one pass finds them all.
type Reader struct {
	*Pass
	Scopes []*Scope
	Host   string // empty for the cluster
	// doubted are the variables whose value is faulty or waits for facts. Checks that involve them are skipped.
	doubted map[*Declaration]bool
}

// From is a Reader, or a type that embeds one.
type From interface{ base() *Reader }

func (r *Reader) base() *Reader { return r }

// Lookup returns the variable's value and whether the inventory sets it.
func (v *Variable[T]) Lookup(from From) (T, bool) {
	r := from.base()
	if !r.Mentions(v.Declaration) {
		return v.standard(r), false
	}
	var result T
	var first *Scope
	var anySet bool
	for _, s := range r.Scopes {
		mine, set, ok := v.on(r, s)
		switch {
		case !ok:
			continue
		case first == nil:
			result, first = mine, s
		case !reflect.DeepEqual(result, mine):
			r.disagree(v.Declaration, first, s)
		}
		anySet = anySet || set
	}
	if first == nil {
		r.unanswered(v.Declaration)
		return v.standard(r), false
	}
	return result, anySet
}

// on reads the variable on one host. It is not ok if the value is faulty or waits for facts.
func (v *Variable[T]) on(r *Reader, s *Scope) (result T, set, ok bool) {
	found := s.Find(v.Declaration)
	switch {
	case found.Waits:
		return result, false, false
	case found.Err == nil && found.Value.Blank():
		return v.standard(r), false, true
	case found.Err == nil:
		if v.Secret && found.Value.Unfolded().IsText() {
			whole, _ := found.Value.Scalar()
			r.Hide(whole)
		}
		if result, found.Err = v.Parse(found.Value); found.Err == nil {
			if v.onCommandLine {
				r.checkArguments(found)
			}
			return result, true, true
		}
	}
	p, secrets := Problem{Origin: found.Origin, Variable: found.Name, Cause: found.Err.Error()}, r.SecretsIn(found.Value)
	if m, isMisfit := errors.AsType[*ValueError](found.Err); isMisfit {
		p.Cause, p.Fix = m.redacted(v.Secret, secrets != nil), m.Fix
	}
	p.Cause = secret.RedactWords(p.Cause, secrets...)
	if v.Section.PerHost {
		p.Hosts = []string{s.Host}
	}
	r.Problems.Add(p)
	r.doubt(v.Declaration)
	return result, false, false
}

// standard returns the default: what the running cluster has, or else the declared one.
func (v *Variable[T]) standard(r *Reader) T {
	written, observed := r.Observed[v.Declaration]
	if !observed {
		if !strings.Contains(v.Fallback, "{{") {
			return v.Preset
		}
		written = r.expand(v.Declaration)
	}
	// What a default names has been checked under its own name.
	result, _ := v.Parse(ValueOf(written))
	return result
}

// expand fills in the variables that d's default names.
func (r *Reader) expand(d *Declaration) string {
	before, rest, found := strings.Cut(d.Fallback, "{{ ")
	if !found {
		return d.Fallback
	}
	name, after, _ := strings.Cut(rest, " }}")
	other := Declared[name]
	if other.Check(r); r.doubted[other] {
		r.doubt(d)
	} else {
		for _, s := range r.Scopes { // that of a host which was not reached may wait for facts
			if written, _ := s.Find(other).Value.Scalar(); written != "" {
				return before + written + after
			}
		}
	}
	return before + cmp.Or(r.Observed[other], r.expand(other)) + after
}

// Union returns the items that any of the hosts has, for a list on which they need not agree.
func Union(from From, v *Variable[[]string]) []string {
	r := from.base()
	var all []string
	answered := false
	for _, s := range r.Scopes {
		items, _, ok := v.on(r, s)
		all, answered = append(all, items...), answered || ok
	}
	// A dead host must not keep its own removal from running.
	if !answered && !r.Static {
		r.Warn("needs the facts of a host that was not reached, so this run leaves it out", "give it a value that needs none", v.Declaration)
	}
	return SortedSet(all)
}

// Peek returns the variable's value on the first host. One that waits for facts is no fault, and reads as the zero value.
func (v *Variable[T]) Peek(from From) T {
	result, _, _ := v.on(from.base(), from.base().Scopes[0])
	return result
}

func (r *Reader) doubt(d *Declaration) {
	if r.doubted == nil {
		r.doubted = map[*Declaration]bool{}
	}
	r.doubted[d] = true
}

// Doubts reports whether the variable's value is faulty, or waits for facts.
func (r *Reader) Doubts(v Var) bool { return r.doubted[v.Decl()] }

// Doubted returns how many variables are faulty or wait for facts.
func (r *Reader) Doubted() int { return len(r.doubted) }

// unanswered handles a variable that no host could evaluate. Before the survey that is no fault.
func (r *Reader) unanswered(d *Declaration) {
	if !r.Static && !r.doubted[d] {
		r.Refuse("needs the facts of a host that was not reached", "give it a value that needs none", d)
	}
	r.doubt(d)
}

func (r *Reader) disagree(d *Declaration, a, b *Scope) {
	show := func(s *Scope) string {
		switch found := s.Find(d); {
		case found.Value.Blank():
			return s.Host + " has the default"
		case d.Secret || found.Value.mayHoldLogin() || r.SecretsIn(found.Value) != nil:
			return fmt.Sprintf("%s has the value of %s", s.Host, found.Origin)
		default:
			return fmt.Sprintf("%s has %s (%s)", s.Host, found.Value, found.Origin)
		}
	}
	r.Refuse(fmt.Sprintf("is one setting for the whole cluster, but %s and %s", show(a), show(b)), "give every control plane the same value", d)
	r.doubt(d)
}

// Setting returns where and how d is set, on the first host that sets it.
func (r *Reader) Setting(v Var) Setting {
	d := v.Decl()
	for _, s := range r.Scopes {
		if found := s.Find(d); found.Set() {
			return found
		}
	}
	return Setting{Name: d.Name}
}

// IsSet reports whether the inventory sets the variable on any of the hosts.
func (r *Reader) IsSet(d Var) bool { return r.Mentions(d) && r.Setting(d).Set() }

// Refuse reports a fault, at the first of the involved variables that is set.
func (r *Reader) Refuse(cause, fix string, involved ...Var) {
	r.reportAt(r.Problems, cause, fix, involved)
}

// Warn is Refuse for what does not stop a run.
func (r *Reader) Warn(cause, fix string, involved ...Var) {
	r.reportAt(r.Warnings, cause, fix, involved)
}

func (r *Reader) reportAt(into Problems, cause, fix string, involved []Var) {
	var place Setting
	for _, d := range involved {
		if r.Doubts(d) {
			return
		}
		found := r.Setting(d)
		if secrets := r.SecretsIn(found.Value); secrets != nil { // the value may have been split, and cause may quote a part
			cause = secret.RedactWords(cause, secrets...)
		}
		if place.Name == "" || !place.Set() && found.Set() {
			place = found
		}
	}
	r.Add(into, Problem{Origin: place.Origin, Variable: place.Name, Cause: cause, Fix: fix})
}

// Add records p, for the reader's host if it has one.
func (r *Reader) Add(into Problems, p Problem) {
	if r.Host != "" {
		p.Hosts = []string{r.Host}
	}
	into.Add(p)
}

// At returns a problem at the place that sets the variable.
func (r *Reader) At(v Var, cause, fix string) Problem {
	found := r.Setting(v)
	return Problem{Origin: found.Origin, Variable: found.Name, Cause: cause, Fix: fix}
}

// RefuseRun reports what spray cannot build but can look at: check fails, and other commands warn until their survey.
func (r *Reader) RefuseRun(cause, fix string, d Var) {
	if !r.Static {
		r.Refuse(cause, fix, d)
		return
	}
	r.Warn(cause, fix, d)
	r.reportAt(r.IfNew, cause, fix, []Var{d})
	r.noteUnmet(r.At(d, cause, fix))
}

// Lacks reports a file or a login that a right setting needs, and that this machine does not have. A run stops.
// check only warns, since it may run on another machine than the run will.
func (r *Reader) Lacks(cause, fix string, d Var) {
	r.RefuseOrWarn(!r.Static, cause+If(r.Static, ", so a run would stop", ""), fix, d)
}

// Knows reports whether the variable has its final value. Before the survey, a running cluster may yet supply one that is unset.
func (r *Reader) Knows(v Var) bool { return !r.Static || r.NewCluster || r.IsSet(v) }

// RefuseChange refuses a value other than the running cluster's.
func (r *Reader) RefuseChange(d Var, wanted string) {
	if running, known := r.Observed[d.Decl()]; known && running != wanted && r.IsSet(d) {
		r.Refuse(fmt.Sprintf("cannot change on a running cluster, which has %s while the inventory has %s", running, wanted),
			fmt.Sprintf("put %s back, or reset the cluster and build it again", running), d)
	}
}

// RefuseOrWarn reports a fault if it binds, and else a warning. A limit of per-node pod ranges, for one, may not bind
// where another plugin hands out addresses in its own way, or where a running cluster may yet supply the range.
func (r *Reader) RefuseOrWarn(binds bool, cause, fix string, involved ...Var) {
	r.reportAt(If(binds, r.Problems, r.Warnings), cause, fix, involved)
}

// YAML returns v as a YAML document.
func (r *Reader) YAML(v Value) []byte {
	data, err := yaml.JSONToYAML(v.JSON)
	if err != nil {
		r.Refuse("a setting cannot be written as YAML: "+err.Error(), "")
	}
	return data
}
