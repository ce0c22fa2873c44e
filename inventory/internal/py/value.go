// Package py models the Python values that Ansible's variables are made of:
// nil, bool, int, float64, string, *List and *Dict.
package py

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
)

// MaxDepth bounds the nesting of values and of the expressions that make them.
const MaxDepth = 200

// List is a list or a tuple. It is a pointer type because templates append to lists.
type List struct {
	Items []any
	Tuple bool
	Names []string // of the items of a named tuple
}

// NewList returns a list of items, without copying them.
func NewList(items ...any) *List { return &List{Items: items} }

// NewTuple returns a tuple of items, without copying them.
func NewTuple(items ...any) *List { return &List{Items: items, Tuple: true} }

// Strings makes a list of strings.
func Strings(items []string) *List {
	l := &List{Items: make([]any, len(items))}
	for i, s := range items {
		l.Items[i] = s
	}
	return l
}

// Dict is a map that keeps its insertion order. Its keys are scalars.
type Dict struct {
	keys   []any
	values map[any]any
}

// NewDict makes a dict of alternating keys and values.
func NewDict(pairs ...any) *Dict {
	d := &Dict{values: map[any]any{}}
	for i := 0; i+1 < len(pairs); i += 2 {
		d.Set(pairs[i], pairs[i+1])
	}
	return d
}

// Keys returns the keys in order; the caller must not change them.
func (d *Dict) Keys() []any { return d.keys }

// Get returns the value of key.
func (d *Dict) Get(key any) (any, bool) {
	v, ok := d.values[key]
	return v, ok
}

// At returns the value of key, or nil.
func (d *Dict) At(key any) any { return d.values[key] }

// Set adds or replaces a value. A replaced key keeps its place.
func (d *Dict) Set(key, value any) {
	if _, ok := d.values[key]; !ok {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

// Delete removes key.
func (d *Dict) Delete(key any) {
	delete(d.values, key)
	d.keys = slices.DeleteFunc(slices.Clone(d.keys), func(k any) bool { return k == key })
}

// Clone makes a shallow copy.
func (d *Dict) Clone() *Dict { return &Dict{keys: slices.Clone(d.keys), values: maps.Clone(d.values)} }

// IsScalar reports whether v is nil, a boolean, a number or a string. Only those may be keys.
func IsScalar(v any) bool {
	switch v.(type) {
	case nil, bool, int, float64, string:
		return true
	}
	return false
}

// ToGo turns lists and dicts into []any and map[string]any.
func ToGo(v any) any {
	switch v := v.(type) {
	case *List:
		out := make([]any, len(v.Items))
		for i, item := range v.Items {
			out[i] = ToGo(item)
		}
		return out
	case *Dict:
		out := make(map[string]any, len(v.keys))
		for _, k := range v.keys {
			out[KeyText(k)] = ToGo(v.values[k])
		}
		return out
	}
	return v
}

// KeyText spells a key as JSON does.
func KeyText(k any) string {
	switch k := k.(type) {
	case nil:
		return "null"
	case bool:
		return fmt.Sprint(k)
	}
	return Str(k)
}

// FromGo converts Go's numbers, slices and maps. Anything else becomes its printed form.
func FromGo(v any) any {
	switch v.(type) {
	case nil, bool, int, float64, string, *List, *Dict:
		return v
	}
	switch r := reflect.ValueOf(v); {
	case r.Kind() == reflect.Map:
		byName := map[string]any{}
		for it := r.MapRange(); it.Next(); {
			byName[fmt.Sprint(it.Key().Interface())] = it.Value().Interface()
		}
		d := NewDict()
		for _, k := range slices.Sorted(maps.Keys(byName)) {
			d.Set(k, FromGo(byName[k]))
		}
		return d
	case r.Kind() == reflect.Slice:
		l := &List{Items: make([]any, r.Len())}
		for i := range l.Items {
			l.Items[i] = FromGo(r.Index(i).Interface())
		}
		return l
	case r.CanInt():
		return int(r.Int())
	case r.CanUint() && r.Uint() <= math.MaxInt:
		return int(r.Uint())
	case r.CanFloat():
		return r.Float()
	}
	return fmt.Sprint(v)
}

// Map copies v with every leaf replaced by what f makes of it.
func Map(v any, f func(any) (any, error)) (any, error) {
	switch v := v.(type) {
	case *List:
		out := &List{Items: make([]any, len(v.Items)), Tuple: v.Tuple}
		for i, item := range v.Items {
			var err error
			if out.Items[i], err = Map(item, f); err != nil {
				return nil, err
			}
		}
		return out, nil
	case *Dict:
		out := NewDict()
		for _, k := range v.keys {
			item, err := Map(v.values[k], f)
			if err != nil {
				return nil, err
			}
			out.Set(k, item)
		}
		return out, nil
	}
	return f(v)
}

// Walk calls f for every leaf of v.
func Walk(v any, f func(any)) {
	switch v := v.(type) {
	case *List:
		for _, item := range v.Items {
			Walk(item, f)
		}
	case *Dict:
		for _, k := range v.keys {
			Walk(v.values[k], f)
		}
	default:
		f(v)
	}
}

// TypeName returns Python's name for the type of v.
func TypeName(v any) string {
	switch v := v.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case int:
		return "int"
	case float64:
		return "float"
	case string:
		return "str"
	case *List:
		if v.Tuple {
			return "tuple"
		}
		return "list"
	case *Dict:
		return "dict"
	}
	return "object"
}
