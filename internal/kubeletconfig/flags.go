package kubeletconfig

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// FromFlag returns the setting that a flag with this value amounts to. field is the dotted path of the flag's field.
// It is not ok for the few flags whose syntax is their own.
func FromFlag(field, value string) (Document, bool) {
	path := strings.Split(field, ".")
	t := configType
	for _, name := range path {
		if t = fieldsOf(t)[name]; t == nil {
			return nil, false
		}
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	items := strings.FieldsFunc(value, func(c rune) bool { return c == ',' })
	var raw json.RawMessage
	switch {
	case t == reflect.TypeFor[[]string]():
		raw = encode(append([]string{}, items...))
	case t.Kind() == reflect.Map && t.Elem().Kind() != reflect.Slice:
		pairs := map[string]string{}
		for _, item := range items {
			key, rest, _ := strings.Cut(strings.Replace(item, "<", "=", 1), "=")
			pairs[strings.TrimSpace(key)] = strings.TrimSpace(rest)
		}
		raw = encode(pairs)
	case t.Kind() == reflect.Map || t.Kind() == reflect.Slice:
		return nil, false
	default:
		if on, err := strconv.ParseBool(value); err == nil && t.Kind() == reflect.Bool {
			value = strconv.FormatBool(on)
		}
		raw = quote(value)
	}
	for i := len(path) - 1; i > 0; i-- {
		raw = encode(Document{path[i]: raw})
	}
	return Document{path[0]: raw}, true
}

func Without(flags, others []string) []string {
	return slices.DeleteFunc(append([]string{}, flags...), func(flag string) bool { return slices.Contains(others, flag) })
}
