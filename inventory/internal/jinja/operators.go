package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

func (r *run) equal(a, b any) bool {
	defer r.budget.Release(r.budget.Held())
	return r.same(r.plain(a), r.plain(b))
}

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
		return slices.IndexFunc(items, func(other any) bool {
			defer r.budget.Release(r.budget.Held())
			return r.same(item, r.plain(other))
		})
	}
	// This is every host looking for itself in a group, so it is kept fast.
	want := item.(string)
	r.spend(len(items) / 8)
	return slices.IndexFunc(items, func(other any) bool { return other == want })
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
	return satisfies(op, r.ordered(r.plain(a), r.plain(b)))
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
	times = max(0, min(times, MaxText+1))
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
