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
		e = func(r *run) any { return r.charge(r.arithmetic(op, left(r), right(r))) }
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
