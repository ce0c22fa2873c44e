package jinja

import (
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

func constant(v any) expr { return func(*run) any { return v } }

func (r *run) all(exprs []expr) []any {
	values := make([]any, len(exprs))
	for i, e := range exprs {
		values[i] = e(r)
	}
	return values
}

// sequence parses items with commas between them, up to end.
func (p *parser) sequence(end string, item func()) {
	for !p.take(end) {
		item()
		if !p.take(",") {
			p.expect(end)
			return
		}
	}
}

func (p *parser) tuple(item func() expr) expr {
	items := []expr{item()}
	if !p.at(",") {
		return items[0]
	}
	for p.take(",") && p.peek().kind != tokenEnd && !p.at(")") {
		items = append(items, item())
	}
	return func(r *run) any { return py.NewTuple(r.all(items)...) }
}

func (p *parser) expression() expr {
	defer p.restore(p.depth)
	p.nest()
	e := p.or()
	for p.take("if") {
		p.nest()
		then, test := e, p.or()
		otherwise := constant(&Undefined{Err: Undefinedf("an inline if was false and has no else").Err, blank: true})
		if p.take("else") {
			otherwise = p.expression()
		}
		e = func(r *run) any {
			if truth(test(r)) {
				return then(r)
			}
			return otherwise(r)
		}
	}
	return e
}

func (p *parser) or() expr  { return p.logical("or", true, p.and) }
func (p *parser) and() expr { return p.logical("and", false, p.not) }

func (p *parser) logical(word string, decisive bool, operand func() expr) expr {
	operands := []expr{operand()}
	for p.take(word) {
		operands = append(operands, operand())
	}
	last := len(operands) - 1
	if last == 0 {
		return operands[0]
	}
	return func(r *run) any {
		for _, e := range operands[:last] {
			if v := e(r); truth(v) == decisive {
				return v
			}
		}
		return operands[last](r)
	}
}

func (p *parser) not() expr {
	if !p.take("not") {
		return p.comparison()
	}
	defer p.restore(p.depth)
	p.nest()
	e := p.not()
	return func(r *run) any { return !truth(e(r)) }
}

func (p *parser) operator(choices ...string) string {
	for _, op := range choices {
		if p.take(strings.Fields(op)...) {
			return op
		}
	}
	return ""
}

func (p *parser) comparison() expr {
	first := p.binary(0)
	var ops []string
	var operands []expr
	for {
		op := p.operator("==", "!=", "<=", ">=", "<", ">", "in", "not in")
		if op == "" {
			break
		}
		ops, operands = append(ops, op), append(operands, p.binary(0))
	}
	if ops == nil {
		return first
	}
	return func(r *run) any {
		left := first(r)
		for i, op := range ops {
			right := operands[i](r)
			if !r.compare(op, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

var binaryLevels = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) binary(level int) expr {
	if level == len(binaryLevels) {
		return p.filtered(p.unary())
	}
	defer p.restore(p.depth)
	e := p.binary(level + 1)
	for {
		op := p.operator(binaryLevels[level]...)
		if op == "" {
			return e
		}
		p.nest()
		left, right := e, p.binary(level+1)
		e = func(r *run) any { return r.made(r.arithmetic(op, left(r), right(r))) }
	}
}

func (p *parser) unary() expr {
	op := p.operator("-", "+")
	if op == "" {
		return p.postfix(p.primary())
	}
	defer p.restore(p.depth)
	p.nest()
	e := p.unary()
	return func(r *run) any { return r.arithmetic(op, 0, e(r)) }
}

func (p *parser) primary() expr {
	switch t := p.peek(); {
	case t.kind == tokenName:
		return p.variable(p.name())
	case t.kind == tokenValue:
		v := p.next().value
		for isString(v) && isString(p.peek().value) {
			v = v.(string) + p.next().value.(string)
		}
		return constant(v)
	case p.take("(", ")"):
		return func(*run) any { return py.NewTuple() }
	case p.take("("):
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.take("["):
		var items []expr
		p.sequence("]", func() { items = append(items, p.expression()) })
		return func(r *run) any { return py.NewList(r.all(items)...) }
	case p.take("{"):
		return p.dict()
	}
	p.unexpected("a value")
	return nil
}

func (p *parser) variable(name string) expr {
	switch name {
	case "true", "True", "false", "False":
		return constant(len(name) == len("true"))
	case "none", "None":
		return constant(nil)
	}
	if f := globals[name]; f != nil && p.at("(") && !p.bound[name] {
		if isLookup := name == "lookup" || name == "query" || name == "q"; isLookup && p.tokens[p.pos+1].value == "vars" {
			p.useLiteral(3)
		}
		return constant(f)
	}
	if !p.bound[name] {
		p.used[name] = true
	}
	// hostvars[host].x and vars.x name x.
	if name == "vars" {
		p.useMember(0)
	} else if name == "hostvars" && p.at("[") {
		p.useMember(p.afterBrackets())
	}
	return func(r *run) any { return r.resolve(name) }
}

func (p *parser) ahead(n int) token { return p.tokens[min(p.pos+n, len(p.tokens)-1)] }

func (p *parser) useLiteral(n int) {
	if s, ok := p.ahead(n).value.(string); ok && slices.Contains([]string{"]", ")", ","}, p.ahead(n+1).text) {
		p.used[s] = true
	}
}

func (p *parser) useMember(n int) {
	if p.ahead(n).text == "[" {
		p.useLiteral(n + 1)
	} else if p.ahead(n).text == "." && p.ahead(n+1).kind == tokenName && p.ahead(n+2).text != "(" {
		p.used[p.ahead(n+1).text] = true
	}
}

func (p *parser) afterBrackets() (n int) {
	for open := 0; n == 0 || open > 0 && n < 100; n++ {
		switch p.ahead(n).text {
		case "[":
			open++
		case "]":
			open--
		}
	}
	return n
}

func (p *parser) dict() expr {
	var pairs []expr
	p.sequence("}", func() {
		key := p.expression()
		p.expect(":")
		pairs = append(pairs, key, p.expression())
	})
	return func(r *run) any {
		d := py.NewDict()
		for pair := range slices.Chunk(r.all(pairs), 2) {
			d.Set(key(pair[0]), pair[1])
		}
		return d
	}
}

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
	return func(r *run) any { return r.made(slice(target(r), append(r.all(bounds), nil))) }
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
		names = append(names, ShortName(p.dottedName()))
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
	name := ShortName(p.dottedName())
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

// ShortName drops the collection from the name of a filter, test or look-up, if it is one whose plugins are known.
func ShortName(name string) string {
	for _, collection := range []string{"ansible.builtin.", "ansible.legacy.", "ansible.utils.", "ansible.netcommon.", "community.general."} {
		if short, ok := strings.CutPrefix(name, collection); ok {
			return short
		}
	}
	return name
}
