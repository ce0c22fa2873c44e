package jinja

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

type (
	function func(r *run, a arguments) any
	filter   func(r *run, v any, a arguments) any
	test     func(r *run, v any, a arguments) bool
)

// The tables are filled in init, because filters such as map refer back to them.
var (
	globals map[string]function
	filters = map[string]filter{}
	tests   map[string]test
)

func register(more map[string]filter) { maps.Copy(filters, more) }

type arguments struct {
	list  []any
	named *py.Dict
}

func (a *arguments) set(name string, v any) {
	if a.named == nil {
		a.named = py.NewDict()
	}
	a.named.Set(name, v)
}

// byName is the position of an argument that can only be given by name.
const byName = -1

func (a arguments) lookup(position int, name string) (any, bool) {
	if position >= 0 && position < len(a.list) {
		return a.list[position], true
	}
	if a.named == nil {
		return nil, false
	}
	return a.named.Get(name)
}

func (a arguments) get(position int, name string, fallback any) any {
	if v, ok := a.lookup(position, name); ok {
		return v
	}
	return fallback
}

func (a arguments) need(position int, name string) any {
	v, ok := a.lookup(position, name)
	if !ok {
		fail("the argument %s is missing", name)
	}
	return v
}

func (a arguments) flag(position int, name string) bool { return truth(a.get(position, name, false)) }

// from drops the first n positional arguments.
func (a arguments) from(n int) arguments { return arguments{a.list[min(n, len(a.list)):], a.named} }

func (a arguments) options() map[string]any {
	options := map[string]any{}
	if a.named != nil {
		for _, k := range a.named.Keys() {
			options[py.Str(k)] = a.named.At(k)
		}
	}
	return options
}

func (r *run) invoke(f any, a arguments) any {
	call, ok := defined(f).(function)
	if !ok {
		fail("a %s cannot be called", py.TypeName(f))
	}
	return r.charge(call(r, a))
}

func (r *run) filter(name string, v any, a arguments) any {
	f := filters[name]
	if f == nil {
		fail("the filter %s is not supported", name)
	}
	switch name {
	case "default", "d", "mandatory", "type_debug":
	default:
		v = defined(v)
	}
	r.spend(2)
	v = r.derived(f(r, v, a), v, a)
	switch name {
	case "string", "to_json", "to_nice_json", "to_yaml", "to_nice_yaml":
		r.keptText = v.(string)
	default:
		r.keptText = ""
	}
	return v
}

// derived charges for result and tells the context that it was computed from subject.
func (r *run) derived(result, subject any, a arguments) any {
	r.ctx.Derived(r.charge(result), subject, a.list)
	return result
}

func (r *run) test(name string, v any, a arguments) bool {
	t := tests[name]
	if t == nil {
		fail("the test %s is not supported", name)
	}
	r.spend(2)
	defer r.budget.Release(r.budget.Held())
	return t(r, v, a)
}

func init() {
	query := func(r *run, a arguments) any { return py.NewList(r.lookup(a)...) }
	globals = map[string]function{
		"range":     rangeOf,
		"dict":      newDict,
		"namespace": func(r *run, a arguments) any { return &namespace{attributes: a.options()} },
		"query":     query,
		"q":         query,
		"undef": func(r *run, a arguments) any {
			return Undefinedf("%s", r.str(a.get(0, "hint", "a mandatory variable has not been set")))
		},
		"lookup": func(r *run, a arguments) any {
			found := r.lookup(a)
			switch {
			case a.flag(byName, "wantlist"):
			case found == nil:
				return nil
			case len(found) == 1:
				return found[0]
			case len(found) > 0 && !slices.ContainsFunc(found, func(v any) bool { return !isString(v) }):
				return r.join(found, ",")
			}
			return py.NewList(found...)
		},
	}
}

// lookup runs a look-up plugin. It returns nil for an error that the template asks to ignore.
func (r *run) lookup(a arguments) []any {
	plugin := shortName(r.str(a.need(0, "name")))
	r.spend(1000)
	options := a.options()
	for name, v := range options {
		if !is[*Undefined](v) { // default=undef() makes a missing value an error
			options[name] = r.plain(v)
		}
	}
	found, err := r.ctx.Lookup(plugin, r.items(r.plain(py.NewList(a.from(1).list...))), options)
	if err != nil && !errors.Is(err, ErrUndefined) && a.get(byName, "errors", "strict") != "strict" {
		return nil
	}
	return append([]any{}, r.items(r.copyIfMutating(py.NewList(must(found, err)...)))...)
}

func rangeOf(r *run, a arguments) any {
	start, stop, step := 0, integer(a.need(0, "stop")), integer(a.get(2, "step", 1))
	if len(a.list) > 1 {
		start, stop = stop, integer(a.list[1])
	}
	if step == 0 {
		fail("a range's step cannot be zero")
	}
	checkItems(int(max(0, min((float64(stop)-float64(start))/float64(step), maxItems+1))))
	var items []any
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		items = append(items, i)
		checkItems(len(items))
	}
	return py.NewList(items...)
}

func newDict(r *run, a arguments) any {
	d := py.NewDict()
	if from := a.get(0, "", py.NewList()); isDict(from) {
		d = r.dict(from).Clone()
	} else {
		for _, item := range r.items(from) {
			pair := r.items(item)
			if len(pair) != 2 {
				fail("a dict is made of pairs, not of lists of %d", len(pair))
			}
			d.Set(key(pair[0]), pair[1])
		}
	}
	if a.named != nil {
		update(d, a.named)
	}
	return d
}

func update(d, from *py.Dict) {
	for _, k := range from.Keys() {
		d.Set(k, from.At(k))
	}
}

func (r *run) join(items []any, separator string) string {
	var b strings.Builder
	for i, item := range items {
		if i > 0 {
			b.WriteString(separator)
		}
		b.WriteString(r.str(item))
		checkText(b.Len())
	}
	return b.String()
}
