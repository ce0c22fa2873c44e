package vars

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/suggest"
)

// Value is a variable's content, or a part of it, before it has a type.
type Value struct {
	JSON []byte
	// typed is a scalar as it was written, where that says more: 1.30 is not 1.3.
	typed string
}

// ValueOf returns v as a Value.
func ValueOf[T any](v T) Value {
	data, _ := json.Marshal(v) // only ever given strings, numbers, and lists and maps of them
	return Value{JSON: data}
}

// UnmarshalJSON keeps a copy of the data.
func (v *Value) UnmarshalJSON(data []byte) error {
	v.JSON = bytes.Clone(data)
	return nil
}

// MarshalJSON returns the value's JSON.
func (v Value) MarshalJSON() ([]byte, error) { return v.JSON, nil }

// Is reports whether v's JSON is one of the literals.
func (v Value) Is(literals ...string) bool {
	return slices.ContainsFunc(literals, func(literal string) bool { return literal == string(v.JSON) })
}

// Blank reports whether v says nothing. Ansible renders an absent value as empty text.
func (v Value) Blank() bool { return v.Is("", "null", `""`) }

// IsText reports whether v is a string.
func (v Value) IsText() bool { return bytes.HasPrefix(v.JSON, []byte(`"`)) }

// IsList reports whether v is a list.
func (v Value) IsList() bool { return bytes.HasPrefix(v.JSON, []byte("[")) }

// IsMap reports whether v is a map.
func (v Value) IsMap() bool { return bytes.HasPrefix(v.JSON, []byte("{")) }

// Scalar returns v as text, unless it is a list or a map.
func (v Value) Scalar() (string, bool) {
	var s string
	switch {
	case v.IsList() || v.IsMap():
		return "", false
	case v.Blank():
		return "", true
	case v.IsText():
		return s, json.Unmarshal(v.JSON, &s) == nil
	case v.typed != "":
		return v.typed, true
	}
	return string(v.JSON), true
}

// Unfolded reads text that spells a list or a map, as templates and -e k=v yield it.
func (v Value) Unfolded() Value {
	s, _ := v.Scalar()
	if s = strings.TrimSpace(s); v.IsText() && (strings.HasPrefix(s, "[") || strings.HasPrefix(s, "{")) {
		if data, err := yaml.YAMLToJSON([]byte(s)); err == nil {
			return Value{JSON: data}
		}
	}
	return v
}

// mayHoldLogin reports whether v has an @. That errs on the safe side: a malformed URL cannot be searched for its password.
func (v Value) mayHoldLogin() bool { return bytes.Contains(v.JSON, []byte("@")) }

// unescaped undoes what JSON's encoder does for the sake of HTML.
var unescaped = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// String returns v for a message, cut short: a number or a boolean as it was written, and anything else as JSON.
func (v Value) String() string {
	const most = 80
	text, isScalar := v.Scalar()
	if !isScalar || v.IsText() || v.Blank() {
		text = unescaped.Replace(string(v.JSON[:min(len(v.JSON), 8*most)]))
	}
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return text
}

// Kind is a type of variable.
type Kind[T any] struct {
	Name  string // completes "give ..."
	Parse func(Value) (T, error)
}

// ValueError says why a value is not of its kind.
type ValueError struct {
	path       string // within the value, if it is nested
	Cause, Fix string
	// Quotes is the value that Cause shows, so that Cause can be withheld if it is a secret.
	Quotes Value
	// unknownKey says that Cause shows a key that is like no known one.
	unknownKey bool
}

// Error returns the cause, after its place within the value.
func (m *ValueError) Error() string { return strings.TrimSpace(m.path + " " + m.Cause) }

// redacted is Error for a variable that may be marked as secret, or may hold a secret.
func (m *ValueError) redacted(marked, holdsSecret bool) string {
	switch {
	case m.unknownKey && marked: // a comma or a missing space makes a key of a password
		return strings.TrimSpace(m.path + " has an unknown key")
	case !m.Quotes.Blank() && (marked || holdsSecret || m.Quotes.mayHoldLogin()):
		return strings.TrimSpace(m.path + " is not valid")
	}
	return m.Error()
}

// Unfit returns the ValueError of a value that is not what is wanted.
func Unfit(v Value, want string) error {
	return &ValueError{Cause: "cannot be " + v.String(), Fix: "give " + want, Quotes: v}
}

func within(step string, err error) error {
	if m, ok := errors.AsType[*ValueError](err); ok {
		m.path = strings.TrimSuffix(step+", "+m.path, ", ")
	}
	return err
}

// ListOf returns the kind of a list. It also takes a single item, and for scalars a text of items with commas between them.
func ListOf[T any](name string, item Kind[T]) Kind[[]T] {
	return Kind[[]T]{name, func(v Value) ([]T, error) {
		var items []Value
		switch v = v.Unfolded(); {
		case v.Blank() || v.Is("false", "{}"): // how inventories of several ages say "none"
		case v.IsList():
			if err := json.Unmarshal(v.JSON, &items); err != nil {
				return nil, err
			}
		case v.IsText():
			whole, _ := v.Scalar()
			for part := range strings.SplitSeq(whole, ",") {
				items = append(items, ValueOf(strings.TrimSpace(part)))
			}
		default:
			items = []Value{v}
		}
		var list []T
		for i, v := range items {
			if v.Blank() {
				continue
			}
			parsed, err := item.Parse(v)
			if err != nil {
				return nil, within(fmt.Sprintf("item %d", i+1), err)
			}
			list = append(list, parsed)
		}
		return list, nil
	}}
}

// MapOf returns the kind of a map with such keys and items.
func MapOf[T any](name string, key Kind[string], item Kind[T]) Kind[map[string]T] {
	return Kind[map[string]T]{name, func(v Value) (map[string]T, error) {
		if v = v.Unfolded(); v.Blank() || v.Is("[]", "{}") {
			return nil, nil
		}
		var fields map[string]Value
		if json.Unmarshal(v.JSON, &fields) != nil {
			return nil, Unfit(v, name)
		}
		parsed := make(map[string]T, len(fields))
		for _, written := range slices.Sorted(maps.Keys(fields)) {
			k, err := key.Parse(ValueOf(written))
			if err != nil {
				return nil, within("a key", err)
			}
			if parsed[k], err = item.Parse(fields[written]); err != nil {
				return nil, within(k, err)
			}
		}
		return parsed, nil
	}}
}

// Record is a map with fixed keys, while it is being read.
type Record struct {
	Fields map[string]Value
	Known  []string
	err    error
}

// RecordOf returns the kind of a map with fixed keys. It refuses any key that read does not take.
func RecordOf[T any](name string, read func(*Record) T) Kind[T] {
	return Kind[T]{name, func(v Value) (T, error) {
		var rec Record
		var none T
		if json.Unmarshal(v.Unfolded().JSON, &rec.Fields) != nil {
			return none, Unfit(v, name)
		}
		result := read(&rec)
		for _, key := range slices.Sorted(maps.Keys(rec.Fields)) {
			if !slices.Contains(rec.Known, key) {
				meant := Nearest(key, rec.Known, "")
				return none, &ValueError{Cause: fmt.Sprintf("has the unknown key %q", key), Fix: cmp.Or(meant, "give "+name), unknownKey: meant == ""}
			}
		}
		return result, rec.err
	}}
}

// Refuse records a fault if broken is true. Only the first fault is kept.
func (rec *Record) Refuse(broken bool, cause, fix string) {
	if broken && rec.err == nil {
		rec.err = &ValueError{Cause: cause, Fix: fix}
	}
}

// Has reports whether the key has a value.
func (rec *Record) Has(key string) bool { return !rec.Fields[key].Blank() }

// Take reads an optional key.
func Take[T any](rec *Record, key string, k Kind[T]) (result T) {
	rec.Known = append(rec.Known, key)
	if !rec.Has(key) {
		return result
	}
	result, err := k.Parse(rec.Fields[key])
	if err != nil && rec.err == nil {
		rec.err = within(key, err)
	}
	return result
}

// Optional is Take for a key whose default is not its zero value. It returns nil if the key is absent.
func Optional[T any](rec *Record, key string, k Kind[T]) *T {
	if v := Take(rec, key, k); rec.Has(key) {
		return &v
	}
	return nil
}

// Need reads a key that must be there.
func Need[T any](rec *Record, key string, k Kind[T]) T {
	rec.Refuse(!rec.Has(key), "lacks "+key, "add it")
	return Take(rec, key, k)
}

// Nearest returns a hint at the name that was probably meant, or else the other advice.
func Nearest(name string, known []string, otherwise string) string {
	if near := suggest.Nearest(name, slices.Values(known)); near != "" {
		return "did you mean " + near + "?"
	}
	return otherwise
}

// If returns yes if the condition holds, and else no.
func If[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
