package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/jinja"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

// evaluation is the rendering of one variable for one host. It implements jinja.Context.
type evaluation struct {
	scope    *Scope
	variable *variable
	parent   *evaluation
	depth    int
	budget   *jinja.Budget
	result   *result
}

// variableError ties a failure to the variable in which it arose.
type variableError struct {
	variable *variable
	err      error
}

func (e *variableError) Error() string { return e.variable.name + ": " + e.err.Error() }
func (e *variableError) Unwrap() error { return e.err }

// placeError gives err the origin of the definition at fault, which may be one that asked refers to.
func placeError(asked *variable, err error) error {
	cause, ok := errors.AsType[*variableError](err)
	if !ok || cause.variable == asked {
		return &Error{Origin: asked.origin, Err: err}
	}
	if cause.variable.isDefault {
		return asked.origin.errorf("%s: %w", asked.name, cause)
	}
	return cause.variable.origin.errorf("%w (needed for %s)", cause, asked.name)
}

// evaluate renders v, or returns its cached result. Even with an error there is a result, which lists the names read so far.
func (s *Scope) evaluate(v *variable, parent *evaluation) (*result, error) {
	if v.fixed != nil {
		return v.fixed, nil
	}
	if r := s.cached(v); r != nil && (parent == nil || r.holdsWithin()) {
		return r, r.err
	}
	e := &evaluation{scope: s, variable: v, parent: parent, result: &result{}}
	if parent != nil {
		e.depth, e.budget = parent.depth+1, parent.budget
	} else {
		e.budget = jinja.NewBudget(s.inv.ctx)
	}
	r := e.result
	if r.err = e.run(); r.err != nil {
		if _, placed := errors.AsType[*variableError](r.err); !placed {
			r.err = &variableError{v, r.err}
		}
		r.value = nil
	}
	// A limit may have been reached through what the parent took before.
	if parent == nil || r.holdsWithin() && !errors.Is(r.err, jinja.ErrLimit) {
		s.remember(v, r)
	}
	return r, r.err
}

// run renders the variable into e.result, within the limits.
func (e *evaluation) run() (err error) {
	if full := e.scope.envCache.full.Load(); full != nil {
		return full
	}
	if err := cmp.Or(e.checkRecursion(), checkSize(e.variable.size)); err != nil {
		return err
	}
	defer e.budget.Release(e.budget.Held())
	if e.result.value, err = e.render(e.variable.raw); err != nil {
		return err
	}
	e.result.size = py.SizeOf(e.result.value)
	return e.scope.envCache.addResult(e.variable, e.result.size)
}

func (e *evaluation) checkRecursion() error {
	if e.depth > maxRecursion {
		return fmt.Errorf("templates refer to each other more than %d deep", maxRecursion)
	}
	for p := e.parent; p != nil; p = p.parent {
		if p.variable == e.variable && p.scope.host.name == e.scope.host.name {
			names := []string{p.variable.name}
			for q := e; q != p; q = q.parent {
				names = slices.Insert(names, 1, q.variable.name)
			}
			return fmt.Errorf("it refers to itself: %s", strings.Join(names, " -> "))
		}
	}
	return nil
}

// render evaluates every template in raw, and decrypts what is encrypted.
func (e *evaluation) render(raw any) (any, error) {
	switch raw := raw.(type) {
	case yamldoc.Unsafe:
		return string(raw), nil
	case *yamldoc.Vault:
		return e.scope.inv.decryptValue(raw.Ciphertext)
	case *py.List, *py.Dict:
		return py.Map(raw, e.render)
	case string:
		if jinja.IsTemplate(raw) {
			value, err := e.renderTemplate(raw)
			e.scope.inv.recordRendered(raw, value)
			return value, e.scope.inv.withoutTemplate(raw, err)
		}
	}
	return raw, nil
}

func (e *evaluation) renderTemplate(source string) (any, error) {
	t, err := e.scope.inv.template(source)
	if err != nil {
		return nil, err
	}
	value, err := t.Render(e, e.budget)
	if err != nil || t.OnlyName() == "" {
		return value, err
	}
	// A lone "{{ other }}" keeps a number or null that other holds directly, and its spelling.
	other := e.scope.find(t.OnlyName())
	if other == nil {
		return value, nil
	}
	if r, err := e.scope.evaluate(other, e); err == nil && e.variable.raw == source {
		e.result.typed = r.typed
	}
	switch other.raw.(type) {
	case nil, int, float64:
		return other.raw, nil
	}
	return value, nil
}

func (e *evaluation) note(rd read) {
	if !e.result.perHost && !slices.Contains(e.result.reads, rd) {
		e.result.reads = append(e.result.reads, rd)
	}
}

// PerHost keeps the result from being shared.
func (e *evaluation) PerHost() { e.result.perHost = true }

// Resolve gives a template the value of a name.
func (e *evaluation) Resolve(name string) (any, error) {
	if name == "vars" {
		return hostView{e, e.scope, true}, nil
	}
	return e.resolveIn(e.scope, name, true)
}

// resolveIn looks name up for the host of s. Only with own does the outcome tie the result to
// that host: a host that is reached through hostvars is the same for whoever asks.
func (e *evaluation) resolveIn(s *Scope, name string, own bool) (any, error) {
	if name == "hostvars" {
		return hostVars{e}, nil
	}
	if value, perHost, ok := s.magic(name); ok {
		e.result.perHost = e.result.perHost || own && perHost
		return value, nil
	}
	if s.host.err != nil {
		return nil, s.host.err
	}
	v := s.find(name)
	if isFact(name) && s.inv.extra[name] == nil || v == nil && s.envCache.env.Facts != nil {
		value, ok, known := s.fact(name)
		e.result.perHost = e.result.perHost || own && (ok || isFact(name))
		if ok {
			return value, nil
		}
		if !known && v == nil && isFact(name) {
			return nil, fmt.Errorf("it needs %s of %s: %w", name, s.host.name, ErrNeedsFacts)
		}
	}
	if own {
		e.note(read{name, v})
	}
	if v == nil {
		if own {
			return jinja.Undefinedf("%s is not defined", name), nil
		}
		return jinja.Undefinedf("%s is not defined for %s", name, s.host.name), nil
	}
	r, err := s.evaluate(v, e)
	if own {
		e.result.perHost = e.result.perHost || r.perHost
		for _, rd := range r.reads {
			e.note(rd)
		}
	}
	// As in Ansible, a variable that needs an undefined one is itself undefined, so default() covers it.
	if errors.Is(err, ErrUndefined) {
		return &jinja.Undefined{Err: err}, nil
	}
	return r.value, err
}
