package jinja

import (
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func isString(v any) bool { return is[string](v) }
func isDict(v any) bool   { return is[*py.Dict](v) || is[Mapping](v) }

// defined returns v, and fails if it is undefined.
func defined(v any) any {
	if u, ok := v.(*Undefined); ok {
		if u.blank {
			return ""
		}
		panic(failure{u.Err})
	}
	return v
}

func truth(v any) bool {
	switch v := defined(v).(type) {
	case nil:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case *py.List:
		return len(v.Items) > 0
	case *py.Dict:
		return len(v.Keys()) > 0
	}
	return true
}

func key(v any) any {
	if v = defined(v); !py.IsScalar(v) {
		fail("a %s cannot be a key", py.TypeName(v))
	}
	return v
}

func (r *run) str(v any) string { return py.Str(r.plain(v)) }

func asInt(v any) (int, bool) {
	if b, ok := v.(bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, ok := v.(int)
	return n, ok
}

func asFloat(v any) (float64, bool) {
	if n, ok := asInt(v); ok {
		return float64(n), true
	}
	f, ok := v.(float64)
	return f, ok
}

func integer(v any) int {
	n, ok := asInt(defined(v))
	if !ok {
		fail("expected a whole number, found %s; convert it with | int", py.TypeName(v))
	}
	return n
}

func number(v any) float64 {
	f, ok := asFloat(defined(v))
	if !ok {
		fail("expected a number, found %s; convert it with | int or | float", py.TypeName(v))
	}
	return f
}

// items returns what a loop over v would see. The caller must not change it.
func (r *run) items(v any) (items []any) {
	switch v := defined(v).(type) {
	case *py.List:
		items = v.Items
	case *py.Dict:
		items = v.Keys()
	case Mapping:
		items = v.Keys()
	case string:
		checkItems(len(v))
		items = py.Strings(strings.Split(v, "")).Items
	default:
		fail("expected a list, found %s", py.TypeName(v))
	}
	r.spend(1 + len(items)/8)
	return items
}

// dict returns v as a dict. The caller must not change it.
func (r *run) dict(v any) *py.Dict {
	switch v := defined(v).(type) {
	case *py.Dict:
		return v
	case Mapping:
		d := py.NewDict()
		for _, k := range v.Keys() {
			r.spend(10)
			if item := r.copyIfMutating(must(v.Get(k))); !is[*Undefined](item) {
				d.Set(k, item)
			}
		}
		return d
	}
	fail("expected a dict, found %s", py.TypeName(v))
	return nil
}

// item returns v[k], which is also v.k. As in Ansible, the result is undefined if v or k is.
func (r *run) item(v, k any) any {
	r.spend(1)
	if is[*Undefined](v) {
		return v
	}
	if is[*Undefined](k) {
		return k
	}
	switch v := v.(type) {
	case *py.Dict:
		if item, ok := v.Get(key(k)); ok {
			return item
		}
	case Mapping:
		r.spend(5)
		return r.copyIfMutating(must(v.Get(key(k))))
	case *namespace:
		if item, ok := v.get(r.str(k)); ok {
			return item
		}
	case *py.List:
		if i, ok := asInt(k); ok {
			return element(v.Items, i)
		}
		if name, ok := k.(string); ok && slices.Contains(v.Names, name) {
			return element(v.Items, slices.Index(v.Names, name))
		}
	case string:
		if i, ok := asInt(k); ok {
			return element(r.items(v), i)
		}
	}
	return Undefinedf("the %s has no %s", py.TypeName(v), py.Repr(key(k)))
}

func element(items []any, i int) any {
	if i < -len(items) || i >= len(items) {
		return Undefinedf("a list of %d items has no item %d", len(items), i)
	}
	return items[(i+len(items))%len(items)]
}

// slice returns v[start:stop:step].
func slice(v any, bounds []any) any {
	switch v := v.(type) {
	case *Undefined:
		return v
	case string:
		return string(sliceOf([]rune(v), bounds))
	case *py.List:
		return &py.List{Items: sliceOf(v.Items, bounds), Tuple: v.Tuple}
	}
	fail("cannot slice %s", py.TypeName(v))
	return nil
}

func sliceOf[T any](items []T, bounds []any) (out []T) {
	n, step := len(items), 1
	if bounds[2] != nil {
		step = max(-n-1, min(integer(bounds[2]), n+1))
	}
	if step == 0 {
		fail("a slice's step cannot be zero")
	}
	low, high := 0, n
	ends := [2]int{low, high}
	if step < 0 {
		low, high = -1, n-1
		ends = [2]int{high, low}
	}
	for i, bound := range bounds[:2] {
		if bound != nil {
			at := integer(bound)
			if at < 0 {
				at += n
			}
			ends[i] = max(low, min(at, high))
		}
	}
	for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += step {
		out = append(out, items[i])
	}
	return out
}
