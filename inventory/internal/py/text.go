package py

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Str formats v as Python's str() does.
func Str(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case nil:
		return "None"
	case bool:
		if v {
			return "True"
		}
		return "False"
	case int:
		return strconv.Itoa(v)
	case float64:
		return floatText(v)
	case *List, *Dict:
		return Repr(v)
	case fmt.Stringer:
		return v.String()
	}
	return "<object>"
}

// Repr formats v as Python's repr() does.
func Repr(v any) string {
	var b strings.Builder
	writeRepr(&b, v)
	return b.String()
}

func writeRepr(b *strings.Builder, v any) {
	switch v := v.(type) {
	case string:
		writeQuoted(b, v)
	case *List:
		open, end := "[", "]"
		if v.Tuple {
			open, end = "(", ")"
			if len(v.Items) == 1 {
				end = ",)"
			}
		}
		b.WriteString(open)
		for i, item := range v.Items {
			if i > 0 {
				b.WriteString(", ")
			}
			writeRepr(b, item)
		}
		b.WriteString(end)
	case *Dict:
		b.WriteByte('{')
		for i, k := range v.keys {
			if i > 0 {
				b.WriteString(", ")
			}
			writeRepr(b, k)
			b.WriteString(": ")
			writeRepr(b, v.values[k])
		}
		b.WriteByte('}')
	default:
		b.WriteString(Str(v))
	}
}

func writeQuoted(b *strings.Builder, s string) {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	b.WriteRune(quote)
	for _, r := range s {
		switch {
		case r == quote || r == '\\':
			b.WriteByte('\\')
			b.WriteRune(r)
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\r':
			b.WriteString(`\r`)
		case r == '\t':
			b.WriteString(`\t`)
		case unicode.IsPrint(r):
			b.WriteRune(r)
		case r < 0x100:
			fmt.Fprintf(b, `\x%02x`, r)
		case r < 0x10000:
			fmt.Fprintf(b, `\u%04x`, r)
		default:
			fmt.Fprintf(b, `\U%08x`, r)
		}
	}
	b.WriteRune(quote)
}

func floatText(f float64) string {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case abs != 0 && (abs < 1e-4 || abs >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	s := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(s, ".") {
		s += ".0"
	}
	return s
}

// Unescape reads the backslash escapes of a string literal. Unknown ones stay as they are.
func Unescape(s string) string {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, `\`)
		b.WriteString(before)
		if !found {
			return b.String()
		}
		s = after
		octal := min(3, len(s)-len(strings.TrimLeft(s, "01234567")))
		switch {
		case s == "":
			b.WriteByte('\\')
		case s[0] == '\n':
			s = s[1:]
		case s[0] == '\'' || s[0] == '"':
			b.WriteByte(s[0])
			s = s[1:]
		case octal > 0:
			n, _ := strconv.ParseInt(s[:octal], 8, 32)
			b.WriteRune(rune(n))
			s = s[octal:]
		default:
			r, _, tail, err := strconv.UnquoteChar(`\`+s[:min(len(s), 9)], 0)
			if err != nil {
				b.WriteByte('\\')
				continue
			}
			b.WriteRune(r)
			s = s[min(len(s), 9)-len(tail):]
		}
	}
}

// JSON writes values as Python's json.dumps does.
type JSON struct {
	Indent       string // empty for one line
	Comma, Colon string // empty for Python's defaults
	SortKeys     bool
	ASCII        bool
	Strict       bool // quote Infinity and NaN, which JSON lacks
}

// RawJSON is text that is already encoded.
type RawJSON string

// Append adds v to out, as if it stood depth levels deep.
func (j JSON) Append(out []byte, v any, depth int) []byte {
	switch v := v.(type) {
	case RawJSON:
		return append(out, v...)
	case nil, bool, int:
		return append(out, KeyText(v)...)
	case float64:
		text := strings.NewReplacer("inf", "Infinity", "nan", "NaN").Replace(Str(v))
		if j.Strict && (math.IsInf(v, 0) || math.IsNaN(v)) {
			return j.quote(out, text)
		}
		return append(out, text...)
	case *List:
		return j.collection(out, "[]", v.Items, depth, func(out []byte, item any) []byte { return j.Append(out, item, depth+1) })
	case *Dict:
		keys := v.keys
		if j.SortKeys {
			keys = SortedKeys(v)
		}
		j.Colon = cmp.Or(j.Colon, ": ")
		return j.collection(out, "{}", keys, depth, func(out []byte, k any) []byte {
			return j.Append(append(j.quote(out, KeyText(k)), j.Colon...), v.values[k], depth+1)
		})
	}
	return j.quote(out, Str(v))
}

// SortedKeys returns the keys of d, with integers ordered by value and the rest by their text.
func SortedKeys(d *Dict) []any {
	return slices.SortedStableFunc(slices.Values(d.keys), func(a, b any) int {
		x, aIsInt := a.(int)
		if y, bIsInt := b.(int); aIsInt && bIsInt {
			return x - y
		}
		return strings.Compare(KeyText(a), KeyText(b))
	})
}

func (j JSON) collection(out []byte, brackets string, items []any, depth int, write func([]byte, any) []byte) []byte {
	newline := func(depth int) {
		if j.Indent != "" && len(items) > 0 {
			out = append(out, '\n')
			for range depth {
				out = append(out, j.Indent...)
			}
		}
	}
	if j.Comma == "" {
		if j.Comma = ","; j.Indent == "" {
			j.Comma = ", "
		}
	}
	out = append(out, brackets[0])
	for i, item := range items {
		if i > 0 {
			out = append(out, j.Comma...)
		}
		newline(depth + 1)
		out = write(out, item)
	}
	newline(depth)
	return append(out, brackets[1])
}

func (j JSON) quote(out []byte, s string) []byte {
	out = append(out, '"')
	for _, r := range s {
		switch i := strings.IndexRune("\"\\\n\r\t\b\f", r); {
		case i >= 0:
			out = append(out, '\\', `"\nrtbf`[i])
		case r < ' ' || j.ASCII && r > '~':
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		default:
			out = append(out, string(r)...)
		}
	}
	return append(out, '"')
}
