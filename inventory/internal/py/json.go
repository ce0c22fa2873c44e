package py

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf16"
)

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
		if j.Colon == "" {
			j.Colon = ": "
		}
		return j.collection(out, "{}", keys, depth, func(out []byte, k any) []byte {
			return j.Append(append(j.quote(out, KeyText(k)), j.Colon...), v.values[k], depth+1)
		})
	}
	return j.quote(out, Str(v))
}

// SortedKeys orders integer keys by value and the rest by their text.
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
