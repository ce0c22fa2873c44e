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

func ValueOf[T any](v T) Value {
	data, _ := json.Marshal(v) // only ever given strings, numbers, and lists and maps of them
	return Value{JSON: data}
}

func (v *Value) UnmarshalJSON(data []byte) error {
	v.JSON = bytes.Clone(data)
	return nil
}

func (v Value) MarshalJSON() ([]byte, error) { return v.JSON, nil }

func (v Value) Is(literals ...string) bool { return slices.Contains(literals, string(v.JSON)) }

// Blank reports whether v says nothing. Ansible renders an absent value as empty text.
func (v Value) Blank() bool { return v.Is("", "null", `""`) }

func (v Value) IsText() bool { return bytes.HasPrefix(v.JSON, []byte(`"`)) }
func (v Value) IsList() bool { return bytes.HasPrefix(v.JSON, []byte("[")) }
func (v Value) IsMap() bool  { return bytes.HasPrefix(v.JSON, []byte("{")) }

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

// mayHoldLogin errs on the safe side: a malformed URL cannot be searched for its password.
func (v Value) mayHoldLogin() bool { return bytes.Contains(v.JSON, []byte("@")) }

func (v Value) String() string {
	const most = 80
	if len(v.JSON) > most {
		return strings.ToValidUTF8(string(v.JSON[:most]), "") + "..."
	}
	return string(v.JSON)
}

// Kind is a type of variable.
type Kind[T any] struct {
	Name  string // completes "give ..."
	Parse func(Value) (T, error)
}

// Misfit says why a value is not of its kind.
type Misfit struct {
	path       string // within the value, if it is nested
	Cause, Fix string
	// Quotes is the value that cause shows. A secret must not be.
	Quotes Value
	// stray says that cause shows a key that is like no known one.
	stray bool
}

func (m *Misfit) Error() string { return strings.TrimSpace(m.path + " " + m.Cause) }

// discreetly is Error for a variable that may be marked as secret, or may hold a secret.
func (m *Misfit) discreetly(marked, holdsSecret bool) string {
	switch {
	case m.stray && marked: // a comma or a missing space makes a key of a password
		return strings.TrimSpace(m.path + " has an unknown key")
	case !m.Quotes.Blank() && (marked || holdsSecret || m.Quotes.mayHoldLogin()):
		return strings.TrimSpace(m.path + " is not valid")
	}
	return m.Error()
}

func Unfit(v Value, want string) error {
	return &Misfit{Cause: "cannot be " + v.String(), Fix: "give " + want, Quotes: v}
}

func within(step string, err error) error {
	if m, ok := errors.AsType[*Misfit](err); ok {
		m.path = strings.TrimSuffix(step+", "+m.path, ", ")
	}
	return err
}

// ListOf also takes a single item, and for scalars a text of items with commas between them.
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

// RecordOf refuses any key that read does not take.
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
				return none, &Misfit{Cause: fmt.Sprintf("has the unknown key %q", key), Fix: cmp.Or(meant, "give "+name), stray: meant == ""}
			}
		}
		return result, rec.err
	}}
}

func (rec *Record) Refuse(broken bool, cause, fix string) {
	if broken && rec.err == nil {
		rec.err = &Misfit{Cause: cause, Fix: fix}
	}
}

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

func If[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
