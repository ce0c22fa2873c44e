package jinja

import (
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

// run is the state of one rendering.
type run struct {
	ctx     Context
	budget  *Budget
	frame   *frame
	out     *output
	calls   int
	mutates bool
	copies  frame // the outermost frame: the copies of outside values that the template may change
	// keptText is the last result of a filter such as to_json, which Ansible does not turn back into data.
	keptText string
}

type frame struct {
	parent *frame
	vars   map[string]any
}

func (f *frame) set(name string, v any) {
	if f.vars == nil {
		f.vars = map[string]any{}
	}
	f.vars[name] = v
}

func (r *run) within(f *frame, do func()) {
	outer := r.frame
	r.frame = f
	do()
	r.frame = outer
}

func (r *run) exec(body []stmt) {
	r.spend(1 + len(body))
	for _, s := range body {
		s(r)
	}
}

func (r *run) resolve(name string) any {
	for f := r.frame; f != nil; f = f.parent {
		if v, ok := f.vars[name]; ok {
			return v
		}
	}
	r.spend(10)
	v := r.copyIfMutating(must(r.ctx.Resolve(name)))
	if r.mutates {
		r.copies.set(name, v)
	}
	return v
}

// copyIfMutating copies a value from outside if the template may change it, since other hosts share it.
func (r *run) copyIfMutating(v any) any {
	if !r.mutates {
		return v
	}
	return must(py.Map(v, func(leaf any) (any, error) {
		r.spend(1)
		r.hold(itemBytes)
		return leaf, nil
	}))
}

func (r *run) assign(names []string, v any) {
	if len(names) == 1 {
		r.frame.set(names[0], v)
		return
	}
	items := r.items(v)
	if len(items) != len(names) {
		fail("cannot unpack %d values into %s", len(items), strings.Join(names, ", "))
	}
	for i, name := range names {
		r.frame.set(name, items[i])
	}
}

// output collects what a template writes. It holds the first piece as a value, so that a lone list need not go through text.
type output struct {
	pieces int
	first  any
	kept   bool
	text   strings.Builder
}

func (r *run) write(v any, keepText bool) {
	if u, ok := v.(*Undefined); v == nil || ok && u.blank {
		v = ""
	}
	v = r.charge(r.plain(v))
	o := r.out
	if o.pieces++; o.pieces == 1 {
		o.first, o.kept = v, keepText
		return
	}
	if o.pieces == 2 {
		o.text.WriteString(py.Str(o.first))
	}
	o.text.WriteString(py.Str(v))
	checkText(o.text.Len())
}

func (o *output) String() string {
	if o.pieces == 1 {
		return py.Str(o.first)
	}
	return o.text.String()
}

func (r *run) capture(body []stmt) string {
	outer, inner := r.out, &output{}
	r.out = inner
	r.exec(body)
	r.out = outer
	return inner.String()
}

func (r *run) finish(newlines int) any {
	o := r.out
	if o.pieces == 1 && (isDict(o.first) || py.TypeName(o.first) == "list") {
		return o.first
	}
	s := o.String()
	if (o.pieces > 1 || !o.kept) && (strings.HasPrefix(s, "[") || strings.HasPrefix(s, "{") || s == "True" || s == "False") {
		checkItems(strings.Count(s, ","))
		if v, ok := py.Literal(s, true); ok {
			return v
		}
	}
	if missing := newlines - (len(s) - len(strings.TrimRight(s, "\n"))); missing > 0 {
		s += strings.Repeat("\n", missing)
	}
	return s
}

// plain returns v as py values alone, and refuses what is undefined, endless or too large.
func (r *run) plain(v any) any {
	if py.IsScalar(v) {
		return v
	}
	return r.flatten(v, 0, &py.Size{})
}

func (r *run) flatten(v any, depth int, size *py.Size) any {
	checkDepth(depth)
	r.spend(1)
	size.Values++
	checkItems(size.Values)
	switch v := defined(v).(type) {
	case string:
		size.Bytes += len(v)
		checkText(size.Bytes)
	case *py.List:
		r.hold(itemBytes * (1 + len(v.Items)))
		out := &py.List{Items: make([]any, len(v.Items)), Tuple: v.Tuple}
		for i, item := range v.Items {
			out.Items[i] = r.flatten(item, depth+1, size)
		}
		return out
	case *py.Dict, Mapping:
		in, out := r.dict(v), py.NewDict()
		r.hold(entryBytes * (2 + len(in.Keys())))
		for _, k := range in.Keys() {
			out.Set(r.flatten(k, depth+1, size), r.flatten(in.At(k), depth+1, size))
		}
		return out
	case function, *namespace:
		fail("a function or namespace is used as a value")
	}
	return v
}

// namespace is the result of namespace(), or the variable loop of a for loop.
type namespace struct {
	attributes map[string]any
	items      []any
	position   int
}

func (n *namespace) get(name string) (any, bool) {
	if n.attributes != nil {
		v, ok := n.attributes[name]
		return v, ok
	}
	i, length := n.position, len(n.items)
	switch {
	case name == "index":
		return i + 1, true
	case name == "index0":
		return i, true
	case name == "revindex":
		return length - i, true
	case name == "revindex0":
		return length - i - 1, true
	case name == "first":
		return i == 0, true
	case name == "last":
		return i == length-1, true
	case name == "length":
		return length, true
	case name == "previtem" && i > 0:
		return n.items[i-1], true
	case name == "nextitem" && i+1 < length:
		return n.items[i+1], true
	case name == "cycle":
		return function(func(_ *run, a arguments) any { return a.need(i%max(1, len(a.list)), "value") }), true
	}
	return nil, false
}

type forLoop struct {
	names           []string
	source, test    expr
	body, otherwise []stmt
}

func (l *forLoop) run(r *run) {
	items := slices.Clone(r.items(l.source(r)))
	r.hold(itemBytes * len(items))
	inner, mark := &frame{parent: r.frame}, r.budget.Held()
	r.within(inner, func() {
		if l.test != nil {
			items = slices.DeleteFunc(items, func(item any) bool {
				r.collect(mark)
				r.assign(l.names, item)
				return !truth(l.test(r))
			})
		}
		loop := &namespace{items: items}
		for i, item := range items {
			r.spend(5)
			clear(inner.vars)
			loop.position = i
			inner.set("loop", loop)
			r.collect(mark)
			r.assign(l.names, item)
			r.exec(l.body)
		}
		if len(items) == 0 {
			r.exec(l.otherwise)
		}
	})
}

type macro struct {
	name       string
	parameters []string
	defaults   []expr
	body       []stmt
}

func (m *macro) closure(home *frame) function {
	return func(r *run, a arguments) (text any) {
		if r.calls++; r.calls > py.MaxDepth {
			fail("the macro %s calls itself more than %d deep", m.name, py.MaxDepth)
		}
		r.spend(20)
		r.within(&frame{parent: home}, func() {
			for i, name := range m.parameters {
				v, ok := a.lookup(i, name)
				if !ok && m.defaults[i] != nil {
					v = m.defaults[i](r)
				} else if !ok {
					v = Undefinedf("%s was not given %s", m.name, name)
				}
				r.frame.set(name, v)
			}
			text = r.capture(m.body)
		})
		r.calls--
		return text
	}
}
