package jinja

import (
	"cmp"
	"math"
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

// defined fails if v is not.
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
			if item := r.private(must(v.Get(k))); !is[*Undefined](item) {
				d.Set(k, item)
			}
		}
		return d
	}
	fail("expected a dict, found %s", py.TypeName(v))
	return nil
}

// item is both v[k] and v.k. What is undefined stays so, as in Ansible.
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
		return r.private(must(v.Get(key(k))))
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

// slice is v[start:stop:step].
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

func (r *run) equal(a, b any) bool { return r.same(r.plain(a), r.plain(b)) }

func (r *run) same(a, b any) bool {
	r.spend(1)
	switch a := a.(type) {
	case *py.List:
		b, ok := b.(*py.List)
		return ok && a.Tuple == b.Tuple && slices.EqualFunc(a.Items, b.Items, r.same)
	case *py.Dict:
		b, ok := b.(*py.Dict)
		return ok && len(a.Keys()) == len(b.Keys()) && !slices.ContainsFunc(a.Keys(), func(k any) bool {
			other, ok := b.Get(k)
			return !ok || !r.same(a.At(k), other)
		})
	case nil, string:
		return a == b
	}
	_, isNumber := asFloat(b)
	return isNumber && r.ordered(a, b) == 0
}

func (r *run) order(a, b any) int { return r.ordered(r.plain(a), r.plain(b)) }

func (r *run) ordered(a, b any) int {
	r.spend(1)
	x, aIsNumber := asFloat(a)
	y, bIsNumber := asFloat(b)
	switch {
	case is[int](a) && is[int](b):
		return cmp.Compare(a.(int), b.(int))
	case aIsNumber && bIsNumber:
		return cmp.Compare(x, y)
	case isString(a) && isString(b):
		return strings.Compare(a.(string), b.(string))
	case is[*py.List](a) && is[*py.List](b):
		return slices.CompareFunc(a.(*py.List).Items, b.(*py.List).Items, r.ordered)
	}
	fail("cannot compare %s with %s", py.TypeName(a), py.TypeName(b))
	return 0
}

// indexOf returns the place of item in items, or -1.
func (r *run) indexOf(items []any, item any) int {
	if item = r.plain(item); !isString(item) {
		return slices.IndexFunc(items, func(other any) bool { return r.same(item, r.plain(other)) })
	}
	// This is every host looking for itself in a group, so it is kept fast.
	want := item.(string)
	r.spend(len(items) / 8)
	for i, other := range items {
		if s, ok := other.(string); ok && s == want {
			return i
		}
	}
	return -1
}

func (r *run) contains(container, item any) bool {
	switch c := defined(container).(type) {
	case string:
		if !isString(defined(item)) {
			fail("cannot look for %s in a string", py.TypeName(item))
		}
		r.spend(len(c) / 64)
		return strings.Contains(c, r.str(item))
	case *py.Dict, Mapping:
		return !is[*Undefined](r.item(c, defined(item)))
	}
	return r.indexOf(r.items(container), item) >= 0
}

func (r *run) compare(op string, a, b any) bool {
	switch op {
	case "in", "not in":
		return r.contains(b, a) == (op == "in")
	case "==", "!=":
		return r.equal(a, b) == (op == "==")
	}
	return satisfies(op, r.order(a, b))
}

func satisfies(op string, order int) bool {
	switch {
	case op == "!=":
		return order != 0
	case order == 0:
		return strings.Contains(op, "=")
	case order < 0:
		return op[0] == '<'
	}
	return op[0] == '>'
}

func (r *run) arithmetic(op string, a, b any) any {
	a, b = defined(a), defined(b)
	x, aIsNumber := asFloat(a)
	y, bIsNumber := asFloat(b)
	switch {
	case op == "~":
		return r.str(a) + r.str(b)
	case aIsNumber && bIsNumber:
		if y == 0 && (op == "/" || op == "//" || op == "%") {
			fail("division by zero")
		}
		f := floatArithmetic(op, x, y)
		if op == "/" || is[float64](a) || is[float64](b) || op == "**" && y < 0 {
			return f
		}
		if math.Abs(f) >= 1<<63 {
			fail("the result of %s does not fit in 64 bits", op)
		}
		return intArithmetic(op, integer(a), integer(b))
	case op == "+" && isString(a) && isString(b):
		return a.(string) + b.(string)
	case op == "+" && is[*py.List](a) && is[*py.List](b):
		return &py.List{Items: slices.Concat(r.items(a), r.items(b)), Tuple: a.(*py.List).Tuple}
	case op == "%" && isString(a):
		return r.percent(a.(string), b)
	case op == "*" && is[int](a):
		return r.repeat(b, a.(int))
	case op == "*" && is[int](b):
		return r.repeat(a, b.(int))
	}
	fail("cannot apply %s to %s and %s; convert one with | int or | string", op, py.TypeName(a), py.TypeName(b))
	return nil
}

func (r *run) repeat(v any, times int) any {
	times = max(0, min(times, maxText+1))
	if s, ok := v.(string); ok {
		checkText(len(s) * times)
		return strings.Repeat(s, times)
	}
	checkItems(len(r.items(v)) * times)
	return py.NewList(slices.Repeat(r.items(v), times)...)
}

func floatArithmetic(op string, x, y float64) float64 {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "//":
		return math.Floor(x / y)
	case "**":
		return math.Pow(x, y)
	}
	m := math.Mod(x, y)
	if m != 0 && (m < 0) != (y < 0) {
		m += y
	}
	return m
}

func intArithmetic(op string, x, y int) int {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		power := 1
		for ; y > 0; x, y = x*x, y/2 {
			if y%2 == 1 {
				power *= x
			}
		}
		return power
	}
	quotient, remainder := x/y, x%y
	if remainder != 0 && (remainder < 0) != (y < 0) {
		quotient, remainder = quotient-1, remainder+y
	}
	if op == "//" {
		return quotient
	}
	return remainder
}
