package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spray/spray/inventory/internal/py"
)

// layout is one field of % or of str.format.
type layout struct {
	fill      string
	align     byte // <, >, ^, or = to pad after the sign
	sign      bool
	width     int
	precision string
	verb      string
}

func (l layout) pad(s string) string {
	checkText(l.width)
	checkText(l.width * len(l.fill))
	gap := max(0, l.width, utf8.RuneCountInString(s)) - utf8.RuneCountInString(s)
	left, at := gap, 0
	switch l.align {
	case '<':
		left = 0
	case '^':
		left = gap / 2
	case '=':
		at = min(1, len(s)-len(strings.TrimLeft(s, "+-")))
	}
	return s[:at] + strings.Repeat(l.fill, left) + s[at:] + strings.Repeat(l.fill, gap-left)
}

func (r *run) field(l layout, v any) string {
	v = r.plain(v)
	precision, err := strconv.Atoi(l.precision)
	if err != nil {
		precision = -1
	}
	checkItems(precision)
	var s string
	switch l.verb {
	case "", "s":
		if s = py.Str(v); precision >= 0 {
			s = string(sliceOf([]rune(s), []any{nil, precision, nil}))
		}
	case "r":
		s = py.Repr(v)
	case "d", "i":
		if f, ok := v.(float64); ok {
			v = int(f)
		}
		s = strconv.Itoa(integer(v))
	case "x", "X", "o", "b":
		s = strconv.FormatInt(int64(integer(v)), map[string]int{"x": 16, "X": 16, "o": 8, "b": 2}[l.verb])
		if l.verb == "X" {
			s = strings.ToUpper(s)
		}
	case "f", "e", "g":
		if precision < 0 {
			precision = 6
		}
		s = strconv.FormatFloat(number(v), l.verb[0], precision, 64)
	default:
		fail("the format type %q is not supported", l.verb)
	}
	if l.sign && !strings.HasPrefix(s, "-") {
		s = "+" + s
	}
	return l.pad(s)
}

// substitute replaces every match of re by what f makes of its groups.
func substitute(re *regexp.Regexp, s string, f func(groups []string) string) string {
	size := len(s)
	return re.ReplaceAllStringFunc(s, func(match string) string {
		text := f(re.FindStringSubmatch(match))
		size += len(text)
		checkText(size)
		return text
	})
}

var percentField = regexp.MustCompile(`(?s)%(?:\(([^)]*)\))?([-+0]*)(\d*)(?:\.(\d+))?(.)`)

func (r *run) percent(format string, values any) string {
	rest := []any{values}
	if l, ok := values.(*py.List); ok && l.Tuple {
		rest = l.Items
	}
	s := substitute(percentField, format, func(m []string) string {
		if m[5] == "%" {
			return "%"
		}
		l := layout{fill: " ", align: '>', sign: strings.Contains(m[2], "+"), precision: m[4], verb: m[5]}
		l.width, _ = strconv.Atoi(m[3])
		if strings.Contains(m[2], "-") {
			l.align = '<'
		} else if strings.Contains(m[2], "0") && l.verb != "s" {
			l.fill, l.align = "0", '='
		}
		if m[1] != "" {
			return r.field(l, r.item(values, m[1]))
		}
		if len(rest) == 0 {
			fail("the format has more fields than values")
		}
		v := rest[0]
		rest = rest[1:]
		return r.field(l, v)
	})
	if len(rest) > 0 && !isDict(values) {
		fail("the format has fewer fields than values")
	}
	return s
}

var (
	braceField = regexp.MustCompile(`\{\{|\}\}|\{([^{}:!]*)(?:!([rs]))?(?::([^{}]*))?\}`)
	braceSpec  = regexp.MustCompile(`^(?:(.)?([<>^=]))?(\+?)(0?)(\d*)(?:\.(\d+))?([a-zA-Z]?)$`)
)

func (r *run) format(format string, a arguments) string {
	next := 0
	return substitute(braceField, format, func(m []string) string {
		if m[0] == "{{" || m[0] == "}}" {
			return m[0][:1]
		}
		position, err := strconv.Atoi(m[1])
		if m[1] == "" {
			position = next
			next++
		} else if err != nil {
			position = byName
		}
		v := a.need(position, m[1])
		spec := braceSpec.FindStringSubmatch(m[3])
		if spec == nil {
			fail("the format %q is not supported", m[3])
		}
		l := layout{fill: " ", align: '>', sign: spec[3] != "", precision: spec[6], verb: m[2] + spec[7]}
		l.width, _ = strconv.Atoi(spec[5])
		if spec[4] != "" {
			l.fill, l.align = "0", '='
		}
		if spec[1] != "" {
			l.fill = spec[1]
		}
		if spec[2] != "" {
			l.align = spec[2][0]
		} else if isString(v) {
			l.align = '<'
		}
		return r.field(l, v)
	})
}
