package py

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Literal parses s as ast.literal_eval does. With jsonNames, it also reads true, false and null.
// Sets, complex numbers and integers beyond 64 bits are not literals here, so they stay text.
func Literal(s string, jsonNames bool) (any, bool) {
	p := literalParser{rest: s, jsonNames: jsonNames}
	items, comma, ok := p.items("")
	switch {
	case !ok || len(items) == 0:
		return nil, false
	case comma:
		return NewTuple(items...), true
	}
	return items[0], true
}

type literalParser struct {
	rest      string
	depth     int
	jsonNames bool
}

func (p *literalParser) skip() {
	for {
		p.rest = strings.TrimLeft(p.rest, " \t\r\n\f")
		if !strings.HasPrefix(p.rest, "#") {
			return
		}
		_, p.rest, _ = strings.Cut(p.rest, "\n")
	}
}

// take consumes token; the empty token is the end of the text.
func (p *literalParser) take(token string) (ok bool) {
	p.skip()
	if token == "" {
		return p.rest == ""
	}
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *literalParser) items(end string) (items []any, comma, ok bool) {
	for !p.take(end) {
		v, ok := p.value()
		if !ok {
			return nil, false, false
		}
		items = append(items, v)
		if !p.take(",") {
			return items, comma, p.take(end)
		}
		comma = true
	}
	return items, comma, true
}

func (p *literalParser) dict() (any, bool) {
	d := NewDict()
	for !p.take("}") {
		k, ok := p.value()
		if !ok || !IsScalar(k) || !p.take(":") {
			return nil, false
		}
		v, ok := p.value()
		if !ok {
			return nil, false
		}
		d.Set(k, v)
		if !p.take(",") {
			return d, p.take("}")
		}
	}
	return d, true
}

var (
	numberPattern = regexp.MustCompile(`^[-+]?[ \t]*(?:0[xX](?:_?[0-9a-fA-F])+|0[oO](?:_?[0-7])+|0[bB](?:_?[01])+|` +
		`(?:\d(?:_?\d)*(?:\.(?:\d(?:_?\d)*)?)?|\.\d(?:_?\d)*)(?:[eE][-+]?\d+)?)`)
	stringPattern = regexp.MustCompile(`^([rRuUbB]?)("""(?s:\\.|[^\\])*?"""|'''(?s:\\.|[^\\])*?'''|"(?s:\\.|[^"\\\n])*"|'(?s:\\.|[^'\\\n])*')`)
)

func (p *literalParser) value() (any, bool) {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > MaxDepth:
		return nil, false
	case p.take("["):
		items, _, ok := p.items("]")
		return NewList(items...), ok
	case p.take("("):
		items, comma, ok := p.items(")")
		if len(items) == 1 && !comma {
			return items[0], ok
		}
		return NewTuple(items...), ok
	case p.take("{"):
		return p.dict()
	case p.take("True"), p.jsonNames && p.take("true"):
		return true, true
	case p.take("False"), p.jsonNames && p.take("false"):
		return false, true
	case p.take("None"), p.jsonNames && p.take("null"):
		return nil, true
	}
	if text := numberPattern.FindString(p.rest); text != "" {
		p.rest = p.rest[len(text):]
		return number(strings.Join(strings.Fields(text), ""))
	}
	return p.strings()
}

// strings reads adjacent string literals as one.
func (p *literalParser) strings() (any, bool) {
	var b strings.Builder
	for found := false; ; found = true {
		m := stringPattern.FindStringSubmatch(p.rest)
		if m == nil {
			return b.String(), found
		}
		p.rest = p.rest[len(m[0]):]
		p.skip()
		width := 1
		if len(m[2]) >= 6 && m[2][0] == m[2][1] {
			width = 3
		}
		body := m[2][width : len(m[2])-width]
		if !strings.EqualFold(m[1], "r") {
			body = Unescape(body)
		}
		b.WriteString(body)
	}
}

func number(text string) (any, bool) {
	digits := strings.TrimLeft(text, "+-")
	prefixed := strings.ContainsAny(digits, "xXoObB")
	if !prefixed && strings.ContainsAny(digits, ".eE") {
		f, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		return f, err == nil || errors.Is(err, strconv.ErrRange)
	}
	if !prefixed && digits[0] == '0' && strings.Trim(digits, "0_") != "" {
		return nil, false
	}
	n, err := strconv.ParseInt(text, 0, 64)
	return int(n), err == nil
}

var (
	yamlInt   = regexp.MustCompile(`^[-+]?(?:0b[01_]+|0[0-7_]+|0|[1-9][0-9_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(?::[0-5]?[0-9])+)$`)
	yamlFloat = regexp.MustCompile(`^(?:[-+]?[0-9][0-9_]*\.[0-9_]*(?:[eE][-+][0-9]+)?|\.[0-9][0-9_]*(?:[eE][-+][0-9]+)?|[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*)$`)
)

// YAMLScalar resolves an unquoted scalar by the rules of YAML 1.1 as PyYAML has them.
// Dates, and integers beyond 64 bits, stay text.
func YAMLScalar(s string) any {
	switch s {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1)
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1)
	case ".nan", ".NaN", ".NAN":
		return math.NaN()
	}
	if !strings.Contains("0123456789+-.", s[:1]) || strings.Count(s, ".") > 1 {
		return s
	}
	isInt := yamlInt.MatchString(s)
	if !isInt && !yamlFloat.MatchString(s) {
		return s
	}
	plain := strings.ReplaceAll(s, "_", "")
	if strings.Contains(s, ":") {
		f := sexagesimal(plain)
		switch {
		case !isInt:
			return f
		case math.Abs(f) < 1<<53:
			return int(f)
		}
		return s
	}
	if !isInt {
		f, _ := strconv.ParseFloat(plain, 64) // out of range is infinite, as in Python
		return f
	}
	if n, err := strconv.ParseInt(plain, 0, 64); err == nil {
		return int(n)
	}
	return s
}

func sexagesimal(s string) (total float64) {
	for part := range strings.SplitSeq(strings.TrimLeft(s, "+-"), ":") {
		f, _ := strconv.ParseFloat(part, 64)
		total = total*60 + f
	}
	if s[0] == '-' {
		return -total
	}
	return total
}
