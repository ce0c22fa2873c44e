package spec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/spray/spray/engine/secret"
)

// reader reads variables for one host, or for the cluster on all of its control planes.
// It records faults and carries on with defaults, so that one pass finds them all.
type reader struct {
	*pass
	scopes []*scope
	host   string // empty for the cluster
	// doubted are the variables whose value is faulty or waits for facts. Checks that involve them are skipped.
	doubted map[*declaration]bool
}

// lookup returns the variable's value and whether the inventory sets it.
func (v *variable[T]) lookup(r *reader) (T, bool) {
	if !r.mentions(v.declaration) {
		return v.standard(r), false
	}
	var result T
	var first *scope
	var anySet bool
	for _, s := range r.scopes {
		mine, set, ok := v.on(r, s)
		switch {
		case !ok:
			continue
		case first == nil:
			result, first = mine, s
		case !reflect.DeepEqual(result, mine):
			r.disagree(v.declaration, first, s)
		}
		anySet = anySet || set
	}
	if first == nil {
		r.unanswered(v.declaration)
		return v.standard(r), false
	}
	return result, anySet
}

// on reads the variable on one host. It is not ok if the value is faulty or waits for facts.
func (v *variable[T]) on(r *reader, s *scope) (result T, set, ok bool) {
	found := s.find(v.declaration)
	switch {
	case found.waits:
		return result, false, false
	case found.err == nil && found.value.blank():
		return v.standard(r), false, true
	case found.err == nil:
		if whole, _ := found.value.scalar(); v.secret && found.value.unfolded().isText() {
			r.hide(whole)
		}
		if result, found.err = v.parse(found.value); found.err == nil {
			r.checkArguments(v.declaration, found)
			return result, true, true
		}
	}
	p, secrets := Problem{Origin: found.origin, Variable: found.name, Cause: found.err.Error()}, r.secretsIn(found.value)
	if m, isMisfit := errors.AsType[*misfit](found.err); isMisfit {
		p.Cause, p.Fix = m.discreetly(v.secret, secrets != nil), m.fix
	}
	p.Cause = secret.RedactWords(p.Cause, secrets...)
	if v.section.perHost {
		p.Hosts = []string{s.host}
	}
	r.problems.add(p)
	r.doubt(v.declaration)
	return result, false, false
}

// standard returns the default: what the running cluster has, or else the declared one.
func (v *variable[T]) standard(r *reader) T {
	written, observed := r.observed[v.declaration]
	if !observed {
		if !strings.Contains(v.fallback, "{{") {
			return v.preset
		}
		written = r.expand(v.declaration)
	}
	// What a default names has been checked under its own name.
	result, _ := v.parse(valueOf(written))
	return result
}

// expand fills in the variables that d's default names.
func (r *reader) expand(d *declaration) string {
	before, rest, found := strings.Cut(d.fallback, "{{ ")
	if !found {
		return d.fallback
	}
	name, after, _ := strings.Cut(rest, " }}")
	other := declared[name]
	if other.check(r); r.doubted[other] {
		r.doubt(d)
	} else if written, _ := r.setting(other).value.scalar(); written != "" {
		return before + written + after
	}
	return before + cmp.Or(r.observed[other], r.expand(other)) + after
}

// union returns the items that any of the hosts has, for a list on which they need not agree.
func union(r *reader, v *variable[[]string]) []string {
	var all []string
	answered := false
	for _, s := range r.scopes {
		items, _, ok := v.on(r, s)
		all, answered = append(all, items...), answered || ok
	}
	// A dead host must not keep its own removal from running.
	if !answered && !r.static {
		r.warn("needs the facts of a host that was not reached, so this run leaves it out", "give it a value that needs none", v.declaration)
	}
	return sortedSet(all)
}

func (r *reader) doubt(d *declaration) {
	if r.doubted == nil {
		r.doubted = map[*declaration]bool{}
	}
	r.doubted[d] = true
}

// unanswered handles a variable that no host could evaluate. Before the survey that is no fault.
func (r *reader) unanswered(d *declaration) {
	if !r.static && !r.doubted[d] {
		r.refuse("needs the facts of a host that was not reached", "give it a value that needs none", d)
	}
	r.doubt(d)
}

func (r *reader) disagree(d *declaration, a, b *scope) {
	show := func(s *scope) string {
		switch found := s.find(d); {
		case found.value.blank():
			return s.host + " has the default"
		case d.secret || found.value.mayHoldLogin() || r.secretsIn(found.value) != nil:
			return fmt.Sprintf("%s has the value of %s", s.host, found.origin)
		default:
			return fmt.Sprintf("%s has %s (%s)", s.host, found.value, found.origin)
		}
	}
	r.refuse(fmt.Sprintf("is one setting for the whole cluster, but %s and %s", show(a), show(b)), "give every control plane the same value", d)
	r.doubt(d)
}

// setting returns where and how d is set, on the first host that sets it.
func (r *reader) setting(d *declaration) setting {
	for _, s := range r.scopes {
		if found := s.find(d); found.set() {
			return found
		}
	}
	return setting{name: d.name}
}

func (r *reader) isSet(d *declaration) bool { return r.mentions(d) && r.setting(d).set() }

// refuse reports a fault, at the first of the involved variables that is set.
func (r *reader) refuse(cause, fix string, involved ...*declaration) {
	r.blame(r.problems, cause, fix, involved)
}

// warn is refuse for what does not stop a run.
func (r *reader) warn(cause, fix string, involved ...*declaration) {
	r.blame(r.warnings, cause, fix, involved)
}

func (r *reader) blame(into problems, cause, fix string, involved []*declaration) {
	var culprit setting
	for _, d := range involved {
		if r.doubted[d] {
			return
		}
		found := r.setting(d)
		if secrets := r.secretsIn(found.value); secrets != nil { // the value may have been split, and cause may quote a part
			cause = secret.RedactWords(cause, secrets...)
		}
		if culprit.name == "" || !culprit.set() && found.set() {
			culprit = found
		}
	}
	r.record(into, Problem{Origin: culprit.origin, Variable: culprit.name, Cause: cause, Fix: fix})
}

func (r *reader) record(into problems, p Problem) {
	if r.host != "" {
		p.Hosts = []string{r.host}
	}
	into.add(p)
}
