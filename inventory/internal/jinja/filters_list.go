package jinja

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spray/spray/inventory/internal/py"
)

func each(items []any, f func(any) any) *py.List {
	out := make([]any, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return py.NewList(out...)
}

func keep(items []any, f func(any) bool) []any {
	return slices.DeleteFunc(slices.Clone(items), func(v any) bool { return !f(v) })
}

func init() {
	length := func(r *run, v any, _ arguments) any {
		if s, ok := v.(string); ok {
			return utf8.RuneCountInString(s)
		}
		return len(r.items(v))
	}
	register(map[string]filter{
		"length": length,
		"count":  length,
		"list":   func(r *run, v any, _ arguments) any { return py.NewList(slices.Clone(r.items(v))...) },
		"first":  func(r *run, v any, _ arguments) any { return element(r.items(v), 0) },
		"last":   func(r *run, v any, _ arguments) any { return element(r.items(v), -1) },
		"reverse": func(r *run, v any, _ arguments) any {
			if s, ok := v.(string); ok {
				return reversed(s)
			}
			return py.NewList(sliceOf(r.items(v), []any{nil, nil, -1})...)
		},
		"join": func(r *run, v any, a arguments) any {
			return r.join(each(r.items(v), r.getter(a.get(1, "attribute", nil), true)).Items, r.str(a.get(0, "d", "")))
		},
		"sort": func(r *run, v any, a arguments) any {
			by := r.getter(a.get(2, "attribute", nil), a.flag(1, "case_sensitive"))
			return py.NewList(r.sorted(r.items(v), by, a.flag(0, "reverse"))...)
		},
		"unique": func(r *run, v any, a arguments) any {
			return py.NewList(r.unique(r.items(v), r.getter(a.get(1, "attribute", nil), a.flag(0, "case_sensitive")))...)
		},
		"sum": func(r *run, v any, a arguments) any {
			total := a.get(1, "start", 0)
			for _, item := range each(r.items(v), r.getter(a.get(0, "attribute", nil), true)).Items {
				total = r.charge(r.arithmetic("+", total, item))
			}
			return total
		},
		"min":                  extreme(false),
		"max":                  extreme(true),
		"map":                  mapItems,
		"select":               selection(true, false),
		"reject":               selection(false, false),
		"selectattr":           selection(true, true),
		"rejectattr":           selection(false, true),
		"union":                setOperation(func(_, _ bool) bool { return true }),
		"intersect":            setOperation(func(a, b bool) bool { return a && b }),
		"difference":           setOperation(func(_, b bool) bool { return !b }),
		"symmetric_difference": setOperation(func(a, b bool) bool { return a != b }),
		"flatten": func(r *run, v any, a arguments) any {
			levels := a.get(0, "levels", nil)
			if levels == nil {
				levels = py.MaxDepth
			}
			return py.NewList(flatten(nil, r.items(r.plain(v)), integer(levels), truth(a.get(1, "skip_nulls", true)))...)
		},
		"zip":         zip(false),
		"zip_longest": zip(true),
		"product":     product,
		"batch":       batch,
		"groupby":     groupBy,
		"slice":       columns,
		"subelements": func(r *run, v any, a arguments) any {
			if isDict(v) {
				v = r.method(v, "values", arguments{})
			}
			pairs, get := py.NewList(), r.getter(a.need(0, "subelements"), true)
			for _, item := range r.items(v) {
				if children := get(item); !is[*Undefined](children) || !a.flag(1, "skip_missing") {
					pairs.Items = append(pairs.Items, each(r.items(children), func(child any) any { return py.NewTuple(item, child) }).Items...)
					checkItems(len(pairs.Items))
				}
			}
			return pairs
		},
	})
}

// getter returns a function that reads a dotted attribute of an item, or the item itself if attribute is nil.
// Unless exact, it lowercases the strings that it finds.
func (r *run) getter(attribute any, exact bool) func(any) any {
	var path []any
	if attribute != nil {
		for part := range strings.SplitSeq(r.str(attribute), ".") {
			if n, err := strconv.Atoi(part); err == nil {
				path = append(path, n)
			} else {
				path = append(path, part)
			}
		}
	}
	return func(v any) any {
		for _, part := range path {
			v = r.item(v, part)
		}
		if s, ok := v.(string); ok && !exact {
			r.spend(len(s) / 64)
			r.hold(len(s))
			return strings.ToLower(s)
		}
		return v
	}
}

func (r *run) sorted(items []any, by func(any) any, reverse bool) []any {
	keyed := make([][2]any, len(items))
	for i, item := range items {
		keyed[i] = [2]any{r.plain(by(item)), item}
	}
	slices.SortStableFunc(keyed, func(a, b [2]any) int {
		if reverse {
			a, b = b, a
		}
		return r.ordered(a[0], b[0])
	})
	out := make([]any, len(items))
	for i, pair := range keyed {
		out[i] = pair[1]
	}
	return out
}

func extreme(largest bool) filter {
	return func(r *run, v any, a arguments) any {
		return element(r.sorted(r.items(v), r.getter(a.get(1, "attribute", nil), a.flag(0, "case_sensitive")), largest), 0)
	}
}

// identity returns a map key that equal values share.
func (r *run) identity(v any) any {
	r.spend(1)
	if py.IsScalar(v) {
		return v
	}
	mark := r.budget.Held()
	id := py.RawJSON(py.JSON{SortKeys: true}.Append(nil, r.plain(v), 0))
	r.budget.Release(mark)
	r.hold(len(id))
	return id
}

func (r *run) set(items []any) map[any]bool {
	set := make(map[any]bool, len(items))
	for _, item := range items {
		set[r.identity(item)] = true
	}
	return set
}

func (r *run) unique(items []any, by func(any) any) []any {
	seen := map[any]bool{}
	return keep(items, func(item any) bool {
		id := r.identity(by(item))
		first := !seen[id]
		seen[id] = true
		return first
	})
}

// setOperation makes a filter such as union. It keeps the order of its inputs, where Ansible's differs from run to run.
func setOperation(wanted func(inFirst, inSecond bool) bool) filter {
	return func(r *run, v any, a arguments) any {
		first, second := r.items(v), r.items(a.need(0, "b"))
		inFirst, inSecond := r.set(first), r.set(second)
		return py.NewList(keep(r.unique(slices.Concat(first, second), r.getter(nil, true)), func(item any) bool {
			id := r.identity(item)
			return wanted(inFirst[id], inSecond[id])
		})...)
	}
}

func mapItems(r *run, v any, a arguments) any {
	if !truth(v) {
		return py.NewList()
	}
	if len(a.list) > 0 {
		name := shortName(r.str(a.list[0]))
		return each(r.items(v), func(item any) any { return r.filter(name, item, a.from(1)) })
	}
	get := r.getter(a.need(byName, "attribute"), true)
	return each(r.items(v), func(item any) any {
		if item = get(item); is[*Undefined](item) {
			return a.get(byName, "default", item)
		}
		return item
	})
}

func selection(wanted, byAttribute bool) filter {
	return func(r *run, v any, a arguments) any {
		if !truth(v) {
			return py.NewList()
		}
		get := r.getter(nil, true)
		if byAttribute {
			get, a = r.getter(a.need(0, "attribute"), true), a.from(1)
		}
		name := shortName(r.str(a.get(0, "", "truthy")))
		return py.NewList(keep(r.items(v), func(item any) bool { return r.test(name, get(item), a.from(1)) == wanted })...)
	}
}

func flatten(out, items []any, levels int, skipNulls bool) []any {
	for _, item := range items {
		if l, ok := item.(*py.List); ok && levels > 0 {
			out = flatten(out, l.Items, levels-1, skipNulls)
		} else if !skipNulls || item != nil && item != "None" && item != "null" {
			out = append(out, item)
		}
	}
	return out
}

func zip(longest bool) filter {
	return func(r *run, v any, a arguments) any {
		lists, length := [][]any{r.items(v)}, len(r.items(v))
		for _, other := range a.list {
			items := r.items(other)
			if lists = append(lists, items); longest == (len(items) > length) {
				length = len(items)
			}
		}
		r.spend(length * len(lists))
		r.hold(itemBytes * length * len(lists))
		rows := py.NewList()
		for i := range length {
			row := py.NewTuple()
			for _, items := range lists {
				if i < len(items) {
					row.Items = append(row.Items, items[i])
				} else {
					row.Items = append(row.Items, a.get(byName, "fillvalue", nil))
				}
			}
			rows.Items = append(rows.Items, row)
		}
		return rows
	}
}

func product(r *run, v any, a arguments) any {
	rows := []any{py.NewTuple()}
	for _, factor := range r.items(r.repeat(py.NewList(append([]any{v}, a.list...)...), integer(a.get(byName, "repeat", 1)))) {
		items := r.items(factor)
		checkItems(len(rows) * len(items))
		var longer []any
		for _, row := range rows {
			for _, item := range items {
				longer = append(longer, r.charge(py.NewTuple(slices.Concat(r.items(row), []any{item})...)))
			}
		}
		rows = longer
	}
	return py.NewList(rows...)
}

func batch(r *run, v any, a arguments) any {
	size, fill := integer(a.need(0, "linecount")), a.get(1, "fill_with", nil)
	if checkItems(size); size < 1 {
		fail("batch needs a positive size")
	}
	rows := py.NewList()
	for row := range slices.Chunk(slices.Clone(r.items(v)), size) {
		for fill != nil && len(row) < size {
			row = append(row, fill)
		}
		rows.Items = append(rows.Items, py.NewList(row...))
	}
	return rows
}

// columns implements the filter slice.
func columns(r *run, v any, a arguments) any {
	items, count := slices.Clone(r.items(v)), integer(a.need(0, "slices"))
	checkItems(count)
	out := py.NewList()
	for ; count > 0; count-- {
		n := (len(items) + count - 1) / count
		out.Items, items = append(out.Items, py.NewList(items[:n:n]...)), items[n:]
	}
	return out
}

func groupBy(r *run, v any, a arguments) any {
	exact, by := r.getter(a.need(0, "attribute"), true), r.getter(a.need(0, "attribute"), a.flag(2, "case_sensitive"))
	groups := py.NewList()
	var members *py.List
	for _, item := range r.sorted(r.items(v), by, false) {
		if members == nil || !r.equal(by(item), by(members.Items[0])) {
			members = py.NewList()
			groups.Items = append(groups.Items, &py.List{Items: []any{exact(item), members}, Tuple: true, Names: []string{"grouper", "list"}})
		}
		members.Items = append(members.Items, item)
	}
	return groups
}
