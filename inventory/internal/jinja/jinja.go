// Package jinja evaluates Jinja templates as Ansible does in variables: with Python's values,
// Ansible's filters and tests, and names that are resolved only when they are reached.
package jinja

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

// Omit is the value of Ansible's omit.
const Omit = "__omit_place_holder__"

// Context supplies what a template does not hold itself.
type Context interface {
	// Resolve returns a py value, a Mapping or an *Undefined.
	Resolve(name string) (any, error)
	// Lookup runs a look-up plugin.
	Lookup(plugin string, terms []any, options map[string]any) ([]any, error)
	// PerHost says that the result must not be reused for another host.
	PerHost()
	// Derived is told what a filter, a method or a slice has made of its subject and arguments.
	Derived(result, subject any, arguments []any)
}

// Mapping is a dict whose values are computed on demand.
type Mapping interface {
	// Keys returns the keys in order.
	Keys() []any
	// Get returns an *Undefined for a missing key.
	Get(key any) (any, error)
}

// ErrUndefined is matched by the error for the use of something that is not set.
var ErrUndefined = errors.New("undefined variable")

// Undefined stands for something that is not set. It may be tested and defaulted; any other use fails with Err.
type Undefined struct {
	Err   error
	blank bool // the value of "a if false", which prints as nothing
}

// Undefinedf makes an Undefined. Most are only tested, so the message is formatted on demand.
func Undefinedf(format string, args ...any) *Undefined {
	return &Undefined{Err: &undefinedError{format, args}}
}

type undefinedError struct {
	format string
	args   []any
}

func (e *undefinedError) Error() string        { return fmt.Sprintf(e.format, e.args...) }
func (e *undefinedError) Is(target error) bool { return target == ErrUndefined }

// Template is a parsed template. It is safe for concurrent use.
type Template struct {
	body     []stmt
	names    []string
	onlyName string
	mutates  bool
	tokens   int
	newlines int // at the end of the source
}

// IsTemplate reports whether s has anything to evaluate.
func IsTemplate(s string) bool {
	return strings.Contains(s, "{{") || strings.Contains(s, "{%") || strings.Contains(s, "{#")
}

var onlyName = regexp.MustCompile(`^\{\{\s*(\w+)\s*\}\}\n?$`)

// Parse parses source.
func Parse(source string) (t *Template, err error) {
	defer catch(&err)
	p := parser{tokens: lex(strings.TrimSuffix(source, "\n")), used: map[string]bool{}, bound: map[string]bool{}}
	t = &Template{tokens: len(p.tokens), newlines: len(source) - len(strings.TrimRight(source, "\n"))}
	t.body, _ = p.body()
	t.mutates = p.mutates
	t.names = slices.Sorted(maps.Keys(p.used))
	if m := onlyName.FindStringSubmatch(source); m != nil {
		t.onlyName = m[1]
	}
	return t, nil
}

// Names returns the variables that the template names, sorted.
func (t *Template) Names() []string { return t.names }

// Tokens returns the number of names, literals, operators and pieces of text in the template.
func (t *Template) Tokens() int { return t.tokens }

// OnlyName returns x if the template is just "{{ x }}", and otherwise "".
func (t *Template) OnlyName() string { return t.onlyName }

// Render returns text, or the list, dict or boolean that the text spells, as Ansible does.
func (t *Template) Render(ctx Context, budget *Budget) (v any, err error) {
	defer catch(&err)
	r := &run{ctx: ctx, budget: budget, mutates: t.mutates, out: &output{}}
	r.frame = &frame{parent: &r.copies}
	mark := budget.Held()
	r.exec(t.body)
	v = r.finish(t.newlines)
	budget.Release(mark)
	r.hold(py.SizeOf(v).Memory())
	return v, nil
}

// failure carries an error up the recursive parser and evaluator to catch, as encoding/json does.
type failure struct{ err error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return v
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.err
	default:
		panic(r)
	}
}
