package jinja

import (
	"maps"
	"slices"
	"strconv"

	"github.com/spray/spray/inventory/internal/py"
)

// The parser compiles straight to closures; there is no tree to walk.
type (
	stmt func(*run)
	expr func(*run) any
)

type parser struct {
	tokens  []token
	pos     int
	depth   int
	used    map[string]bool // names that the template does not bind itself
	bound   map[string]bool
	mutates bool
}

func (p *parser) peek() token { return p.tokens[p.pos] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != tokenEOF {
		p.pos++
	}
	return t
}

// at reports whether the next tokens are these names or operators.
func (p *parser) at(words ...string) bool {
	for i, w := range words {
		if t := p.tokens[p.pos+i]; t.text != w || t.kind != tokenName && t.kind != tokenOperator {
			return false
		}
	}
	return true
}

func (p *parser) take(words ...string) bool {
	ok := p.at(words...)
	if ok {
		p.pos += len(words)
	}
	return ok
}

func (p *parser) unexpected(wanted string) {
	found := strconv.Quote(p.peek().text)
	if p.peek().kind == tokenValue {
		found = "a literal" // which may be a secret
	}
	syntaxError("expected %s, found %s", wanted, found)
}

func (p *parser) expect(word string) {
	if !p.take(word) {
		p.unexpected(strconv.Quote(word))
	}
}

func (p *parser) name() string {
	if p.peek().kind != tokenName {
		p.unexpected("a name")
	}
	return p.next().text
}

func (p *parser) endTag() {
	if p.peek().kind != tokenEnd {
		p.unexpected("the end of the tag")
	}
	p.next()
}

// nest counts one level, until the caller restores p.depth. Chains count too, since they nest closures.
func (p *parser) nest() {
	if p.depth++; p.depth > 5*py.MaxDepth {
		syntaxError("it is nested too deeply")
	}
}

func (p *parser) restore(depth int) { p.depth = depth }

// body parses up to one of the tags ends, and returns which.
func (p *parser) body(ends ...string) (body []stmt, end string) {
	defer p.restore(p.depth)
	p.nest()
	for {
		switch t := p.next(); t.kind {
		case tokenEOF:
			if len(ends) > 0 {
				syntaxError("{%% %s %%} is missing", ends[len(ends)-1])
			}
			return body, ""
		case tokenText:
			body = append(body, func(r *run) { r.write(t.text, false) })
		case tokenPrint:
			body = append(body, p.print())
		default:
			tag := p.name()
			if slices.Contains(ends, tag) {
				return body, tag
			}
			body = append(body, p.statement(tag))
		}
	}
}

// block parses the rest of a tag, its body and its closing tag.
func (p *parser) block(end string) []stmt {
	p.endTag()
	body, _ := p.body(end)
	p.endTag()
	return body
}

func (p *parser) print() stmt {
	e := p.tuple(p.expression)
	p.endTag()
	return func(r *run) {
		v := e(r)
		s, isString := v.(string)
		r.write(v, isString && s == r.keptText && s != "")
	}
}

func (p *parser) statement(tag string) stmt {
	switch tag {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "with":
		return p.withStatement()
	case "macro":
		return p.macroStatement()
	case "filter":
		apply := p.filterChain()
		body := p.block("endfilter")
		return func(r *run) { r.write(apply(r, r.capture(body)), false) }
	case "do":
		e := p.tuple(p.expression)
		p.endTag()
		return func(r *run) { e(r) }
	}
	syntaxError("the tag %q is unknown or out of place", tag)
	return nil
}

func (p *parser) ifStatement() stmt {
	defer p.restore(p.depth)
	p.nest()
	test := p.tuple(p.or)
	p.endTag()
	then, end := p.body("elif", "else", "endif")
	var otherwise []stmt
	switch end {
	case "elif":
		otherwise = []stmt{p.ifStatement()}
	case "else":
		otherwise = p.block("endif")
	default:
		p.endTag()
	}
	return func(r *run) {
		if truth(test(r)) {
			r.exec(then)
		} else {
			r.exec(otherwise)
		}
	}
}

// targets parses "a", "a, b" or "(a, b)".
func (p *parser) targets() []string {
	parenthesised := p.take("(")
	names := []string{p.name()}
	for p.take(",") {
		names = append(names, p.name())
	}
	if parenthesised {
		p.expect(")")
	}
	return names
}

// bind marks names as the template's own, until the function that it returns is called.
func (p *parser) bind(names ...string) (unbind func()) {
	var added []string
	for _, name := range names {
		if !p.bound[name] {
			p.bound[name] = true
			added = append(added, name)
		}
	}
	return func() {
		maps.DeleteFunc(p.bound, func(name string, _ bool) bool { return slices.Contains(added, name) })
	}
}

func (p *parser) forStatement() stmt {
	loop := &forLoop{names: p.targets()}
	p.expect("in")
	loop.source = p.tuple(p.or)
	defer p.bind(append([]string{"loop"}, loop.names...)...)()
	if p.take("if") {
		loop.test = p.expression()
	}
	p.endTag()
	var end string
	if loop.body, end = p.body("else", "endfor"); end == "else" {
		loop.otherwise = p.block("endfor")
	} else {
		p.endTag()
	}
	return loop.run
}

func (p *parser) setStatement() stmt {
	names, attribute := p.targets(), ""
	if len(names) == 1 && p.take(".") {
		attribute = p.name()
	}
	var value expr
	if p.take("=") {
		value = p.tuple(p.expression)
		p.endTag()
	} else {
		apply := func(_ *run, v any) any { return v }
		if p.take("|") {
			apply = p.filterChain()
		}
		body := p.block("endset")
		value = func(r *run) any { return apply(r, r.capture(body)) }
	}
	p.bind(names...)
	if attribute == "" {
		return func(r *run) { r.assign(names, value(r)) }
	}
	return func(r *run) {
		ns, ok := r.resolve(names[0]).(*namespace)
		if !ok {
			fail("cannot set %s.%s: only a namespace() takes attributes", names[0], attribute)
		}
		ns.attributes[attribute] = value(r)
	}
}

func (p *parser) withStatement() stmt {
	var names []string
	var values []expr
	for p.peek().kind == tokenName {
		names = append(names, p.name())
		p.expect("=")
		values = append(values, p.expression())
		p.take(",")
	}
	defer p.bind(names...)()
	body := p.block("endwith")
	return func(r *run) {
		inner := &frame{parent: r.frame}
		for i, name := range names {
			inner.set(name, values[i](r))
		}
		r.within(inner, func() { r.exec(body) })
	}
}

func (p *parser) macroStatement() stmt {
	m := &macro{name: p.name()}
	p.bind(m.name)
	p.expect("(")
	p.sequence(")", func() {
		m.parameters = append(m.parameters, p.name())
		var fallback expr
		if p.take("=") {
			fallback = p.expression()
		}
		m.defaults = append(m.defaults, fallback)
	})
	defer p.bind(m.parameters...)()
	m.body = p.block("endmacro")
	return func(r *run) { r.frame.set(m.name, m.closure(r.frame)) }
}
