package spec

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

// value is a variable's content, or a part of it, before it has a type.
type value struct {
	json []byte
	// typed is a scalar as it was written, where that says more: 1.30 is not 1.3.
	typed string
}

func valueOf[T any](v T) value {
	data, _ := json.Marshal(v) // only ever given strings, numbers, and lists and maps of them
	return value{json: data}
}

func (v *value) UnmarshalJSON(data []byte) error {
	v.json = bytes.Clone(data)
	return nil
}

func (v value) MarshalJSON() ([]byte, error) { return v.json, nil }

func (v value) is(literals ...string) bool { return slices.Contains(literals, string(v.json)) }

// blank reports whether v says nothing. Ansible renders an absent value as empty text.
func (v value) blank() bool { return v.is("", "null", `""`) }

func (v value) isText() bool { return bytes.HasPrefix(v.json, []byte(`"`)) }
func (v value) isList() bool { return bytes.HasPrefix(v.json, []byte("[")) }
func (v value) isMap() bool  { return bytes.HasPrefix(v.json, []byte("{")) }

// scalar returns v as text, unless it is a list or a map.
func (v value) scalar() (string, bool) {
	var s string
	switch {
	case v.isList() || v.isMap():
		return "", false
	case v.blank():
		return "", true
	case v.isText():
		return s, json.Unmarshal(v.json, &s) == nil
	case v.typed != "":
		return v.typed, true
	}
	return string(v.json), true
}

// unfolded reads text that spells a list or a map, as templates and -e k=v yield it.
func (v value) unfolded() value {
	s, _ := v.scalar()
	if s = strings.TrimSpace(s); v.isText() && (strings.HasPrefix(s, "[") || strings.HasPrefix(s, "{")) {
		if data, err := yaml.YAMLToJSON([]byte(s)); err == nil {
			return value{json: data}
		}
	}
	return v
}

// mayHoldLogin errs on the safe side: a malformed URL cannot be searched for its password.
func (v value) mayHoldLogin() bool { return bytes.Contains(v.json, []byte("@")) }

func (v value) String() string {
	const most = 80
	if len(v.json) > most {
		return strings.ToValidUTF8(string(v.json[:most]), "") + "..."
	}
	return string(v.json)
}

// kind is a type of variable.
type kind[T any] struct {
	name  string // completes "give ..."
	parse func(value) (T, error)
}

// misfit says why a value is not of its kind.
type misfit struct {
	path       string // within the value, if it is nested
	cause, fix string
	// quotes is the value that cause shows. A secret must not be.
	quotes value
	// stray says that cause shows a key that is like no known one.
	stray bool
}

func (m *misfit) Error() string { return strings.TrimSpace(m.path + " " + m.cause) }

// discreetly is Error for a variable that may be marked as secret, or may hold a secret.
func (m *misfit) discreetly(marked, holdsSecret bool) string {
	switch {
	case m.stray && marked: // a comma or a missing space makes a key of a password
		return strings.TrimSpace(m.path + " has an unknown key")
	case !m.quotes.blank() && (marked || holdsSecret || m.quotes.mayHoldLogin()):
		return strings.TrimSpace(m.path + " is not valid")
	}
	return m.Error()
}

func unfit(v value, want string) error {
	return &misfit{cause: "cannot be " + v.String(), fix: "give " + want, quotes: v}
}

func within(step string, err error) error {
	if m, ok := errors.AsType[*misfit](err); ok {
		m.path = strings.TrimSuffix(step+", "+m.path, ", ")
	}
	return err
}

// listOf also takes a single item, and for scalars a text of items with commas between them.
func listOf[T any](name string, item kind[T]) kind[[]T] {
	return kind[[]T]{name, func(v value) ([]T, error) {
		var items []value
		switch v = v.unfolded(); {
		case v.blank() || v.is("false", "{}"): // how inventories of several ages say "none"
		case v.isList():
			if err := json.Unmarshal(v.json, &items); err != nil {
				return nil, err
			}
		case v.isText():
			whole, _ := v.scalar()
			for part := range strings.SplitSeq(whole, ",") {
				items = append(items, valueOf(strings.TrimSpace(part)))
			}
		default:
			items = []value{v}
		}
		var list []T
		for i, v := range items {
			if v.blank() {
				continue
			}
			parsed, err := item.parse(v)
			if err != nil {
				return nil, within(fmt.Sprintf("item %d", i+1), err)
			}
			list = append(list, parsed)
		}
		return list, nil
	}}
}

func mapOf[T any](name string, key kind[string], item kind[T]) kind[map[string]T] {
	return kind[map[string]T]{name, func(v value) (map[string]T, error) {
		if v = v.unfolded(); v.blank() || v.is("[]", "{}") {
			return nil, nil
		}
		var fields map[string]value
		if json.Unmarshal(v.json, &fields) != nil {
			return nil, unfit(v, name)
		}
		parsed := make(map[string]T, len(fields))
		for _, written := range slices.Sorted(maps.Keys(fields)) {
			k, err := key.parse(valueOf(written))
			if err != nil {
				return nil, within("a key", err)
			}
			if parsed[k], err = item.parse(fields[written]); err != nil {
				return nil, within(k, err)
			}
		}
		return parsed, nil
	}}
}

// record is a map with fixed keys, while it is being read.
type record struct {
	fields map[string]value
	known  []string
	err    error
}

// recordOf refuses any key that read does not take.
func recordOf[T any](name string, read func(*record) T) kind[T] {
	return kind[T]{name, func(v value) (T, error) {
		var rec record
		var none T
		if json.Unmarshal(v.unfolded().json, &rec.fields) != nil {
			return none, unfit(v, name)
		}
		result := read(&rec)
		for _, key := range slices.Sorted(maps.Keys(rec.fields)) {
			if !slices.Contains(rec.known, key) {
				meant := nearest(key, rec.known, "")
				return none, &misfit{cause: fmt.Sprintf("has the unknown key %q", key), fix: cmp.Or(meant, "give "+name), stray: meant == ""}
			}
		}
		return result, rec.err
	}}
}

func (rec *record) refuse(broken bool, cause, fix string) {
	if broken && rec.err == nil {
		rec.err = &misfit{cause: cause, fix: fix}
	}
}

func (rec *record) has(key string) bool { return !rec.fields[key].blank() }

// take reads an optional key.
func take[T any](rec *record, key string, k kind[T]) (result T) {
	rec.known = append(rec.known, key)
	if !rec.has(key) {
		return result
	}
	result, err := k.parse(rec.fields[key])
	if err != nil && rec.err == nil {
		rec.err = within(key, err)
	}
	return result
}

// need reads a key that must be there.
func need[T any](rec *record, key string, k kind[T]) T {
	rec.refuse(!rec.has(key), "lacks "+key, "add it")
	return take(rec, key, k)
}

// nearest returns a hint at the name that was probably meant, or else the other advice.
func nearest(name string, known []string, otherwise string) string {
	if near := suggest.Nearest(name, slices.Values(known)); near != "" {
		return "did you mean " + near + "?"
	}
	return otherwise
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
