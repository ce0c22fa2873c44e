package jinja

import (
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

func (p *parser) postfix(e expr) expr {
	defer p.restore(p.depth)
	for {
		p.nest()
		target := e
		switch {
		case p.at(".") && p.ahead(1).kind == tokenValue:
			p.next()
			i := p.next().value
			e = func(r *run) any { return r.item(target(r), i) }
		case p.take("."):
			e = p.member(target, p.name())
		case p.take("["):
			e = p.subscript(target)
		case p.at("("):
			args := p.arguments()
			e = func(r *run) any { return r.invoke(target(r), args(r)) }
		default:
			return e
		}
	}
}

func (p *parser) member(target expr, name string) expr {
	if !p.at("(") {
		return func(r *run) any { return r.item(target(r), name) }
	}
	p.mutates = p.mutates || slices.Contains(mutatingMethods, name)
	args := p.arguments()
	return func(r *run) any { return r.method(target(r), name, args(r)) }
}

func (p *parser) subscript(target expr) expr {
	var bounds []expr
	for len(bounds) == 0 || len(bounds) < 3 && p.take(":") {
		if p.at(":") || len(bounds) > 0 && p.at("]") {
			bounds = append(bounds, constant(nil))
		} else {
			bounds = append(bounds, p.expression())
		}
	}
	p.expect("]")
	if len(bounds) == 1 {
		return func(r *run) any { return r.item(target(r), bounds[0](r)) }
	}
	return func(r *run) any {
		whole := target(r)
		return r.derived(slice(whole, append(r.all(bounds), nil)), whole, arguments{})
	}
}

// arguments parses "(a, b, c=d)" if it is there.
func (p *parser) arguments() func(*run) arguments {
	var steps []func(*run, *arguments)
	if p.take("(") {
		p.sequence(")", func() { steps = append(steps, p.argument()) })
	}
	return func(r *run) (a arguments) {
		for _, step := range steps {
			step(r, &a)
		}
		return a
	}
}

func (p *parser) argument() func(*run, *arguments) {
	switch {
	case p.take("*"):
		e := p.expression()
		return func(r *run, a *arguments) { a.list = append(a.list, r.items(e(r))...) }
	case p.take("**"):
		e := p.expression()
		return func(r *run, a *arguments) {
			d := r.dict(e(r))
			for _, k := range d.Keys() {
				a.set(py.Str(k), d.At(k))
			}
		}
	case p.peek().kind == tokenName && p.ahead(1).text == "=":
		name := p.name()
		p.next()
		e := p.expression()
		return func(r *run, a *arguments) { a.set(name, e(r)) }
	}
	// map('extract', hostvars, 'x') names x.
	if p.at("hostvars", ",") {
		p.useLiteral(2)
	}
	e := p.expression()
	return func(r *run, a *arguments) { a.list = append(a.list, e(r)) }
}

func (p *parser) dottedName() string {
	name := p.name()
	for p.take(".") {
		name += "." + p.name()
	}
	return name
}

func (p *parser) filtered(e expr) expr {
	defer p.restore(p.depth)
	for {
		p.nest()
		input := e
		var apply func(*run, any) any
		switch {
		case p.take("|"):
			apply = p.filterChain()
		case p.take("is"):
			apply = p.test()
		default:
			return e
		}
		e = func(r *run) any { return apply(r, input(r)) }
	}
}

// filterChain parses "a(x) | b". An unknown filter is a fault only when it is reached.
func (p *parser) filterChain() func(*run, any) any {
	var names []string
	var args []func(*run) arguments
	for len(names) == 0 || p.take("|") {
		names = append(names, shortName(p.dottedName()))
		args = append(args, p.arguments())
	}
	return func(r *run, v any) any {
		for i, name := range names {
			v = r.filter(name, v, args[i](r))
		}
		return v
	}
}

func (p *parser) test() func(*run, any) any {
	negated := p.take("not")
	name := shortName(p.dottedName())
	var args func(*run) arguments
	t := p.peek()
	if t.kind == tokenValue || p.at("[") || p.at("{") || t.kind == tokenName && !slices.Contains([]string{"else", "or", "and", "if", "is"}, t.text) {
		e := p.postfix(p.primary())
		args = func(r *run) arguments { return arguments{list: []any{e(r)}} }
	} else {
		args = p.arguments()
	}
	return func(r *run, v any) any { return r.test(name, v, args(r)) != negated }
}

// shortName drops the collection from the name of a filter, test or look-up, if it is one whose plugins are known.
func shortName(name string) string {
	for _, collection := range []string{"ansible.builtin.", "ansible.legacy.", "ansible.utils.", "ansible.netcommon.", "community.general."} {
		if short, ok := strings.CutPrefix(name, collection); ok {
			return short
		}
	}
	return name
}
