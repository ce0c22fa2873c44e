package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spray/spray/inventory/internal/py"
)

var mutatingMethods = []string{"append", "extend", "insert", "remove", "pop", "sort", "reverse", "update", "setdefault", "__setitem__"}

// method calls one of Python's methods, or else a function that v holds under name.
func (r *run) method(v any, name string, a arguments) any {
	var result any
	var ok bool
	switch v := defined(v).(type) {
	case string:
		r.spend(len(v) / 64)
		result, ok = r.stringMethod(v, name, a)
	case *py.List:
		result, ok = r.listMethod(v, name, a)
	case *py.Dict, Mapping:
		result, ok = r.dictMethod(v, name, a)
	}
	if ok {
		return r.derived(result, v, a)
	}
	f := r.item(v, name)
	if is[*Undefined](f) {
		fail("%s has no method %s that is supported", py.TypeName(v), name)
	}
	return r.invoke(f, a)
}

var characterClasses = map[string]func(rune) bool{
	"isdigit": unicode.IsDigit, "isdecimal": unicode.IsDigit, "isnumeric": unicode.IsNumber,
	"isalpha": unicode.IsLetter, "isspace": unicode.IsSpace,
	"isalnum": func(c rune) bool { return unicode.IsLetter(c) || unicode.IsNumber(c) },
}

func (r *run) stringMethod(s, name string, a arguments) (any, bool) {
	first := func() string { return r.str(a.need(0, "text")) }
	switch name {
	case "lower", "upper", "capitalize", "replace":
		return r.filter(name, s, a), true
	case "title":
		return title(s, unicode.IsLetter), true
	case "strip", "lstrip", "rstrip":
		return r.strip(s, name, a.get(0, "chars", nil)), true
	case "split", "rsplit":
		return py.Strings(r.split(s, a.get(0, "sep", nil), integer(a.get(1, "maxsplit", -1)), name == "rsplit")), true
	case "splitlines":
		lines := py.NewList()
		for line := range strings.Lines(s) {
			lines.Items = append(lines.Items, strings.TrimRight(line, "\r\n"))
			checkItems(len(lines.Items))
		}
		return lines, true
	case "partition", "rpartition":
		parts := r.split(s, first(), 1, name == "rpartition")
		if len(parts) == 2 {
			return py.NewTuple(parts[0], first(), parts[1]), true
		} else if name == "partition" {
			return py.NewTuple(s, "", ""), true
		}
		return py.NewTuple("", "", s), true
	case "startswith", "endswith":
		has := map[string]func(string, string) bool{"startswith": strings.HasPrefix, "endswith": strings.HasSuffix}[name]
		return slices.ContainsFunc(r.oneOrMany(a.need(0, "text")), func(v any) bool { return has(s, r.str(v)) }), true
	case "removeprefix":
		return strings.TrimPrefix(s, first()), true
	case "removesuffix":
		return strings.TrimSuffix(s, first()), true
	case "join":
		return r.join(r.items(a.need(0, "items")), s), true
	case "count":
		return strings.Count(s, first()), true
	case "find", "index", "rfind", "rindex":
		return find(s, first(), name), true
	case "format":
		return r.format(s, a), true
	case "zfill":
		return layout{fill: "0", align: '=', width: integer(a.need(0, "width"))}.pad(s), true
	case "ljust", "rjust":
		align := map[string]byte{"ljust": '<', "rjust": '>'}[name]
		return layout{fill: r.str(a.get(1, "fillchar", " ")), align: align, width: integer(a.need(0, "width"))}.pad(s), true
	case "islower":
		return s == strings.ToLower(s) && s != strings.ToUpper(s), true
	case "isupper":
		return s == strings.ToUpper(s) && s != strings.ToLower(s), true
	}
	class := characterClasses[name]
	return class != nil && s != "" && strings.TrimFunc(s, class) == "", class != nil
}

func (r *run) oneOrMany(v any) []any {
	if is[*py.List](v) {
		return r.items(v)
	}
	return []any{v}
}

func find(s, part, method string) int {
	at := strings.Index(s, part)
	if method[0] == 'r' {
		at = strings.LastIndex(s, part)
	}
	if at >= 0 {
		return utf8.RuneCountInString(s[:at])
	}
	if strings.HasSuffix(method, "index") {
		fail("%s: the string does not contain what is looked for", method)
	}
	return -1
}

func title(s string, inWord func(rune) bool) string {
	inside := false
	return strings.Map(func(c rune) rune {
		first := !inside
		if inside = inWord(c); first {
			return unicode.ToUpper(c)
		}
		return unicode.ToLower(c)
	}, s)
}

func (r *run) strip(s, side string, chars any) string {
	drop := unicode.IsSpace
	if chars != nil {
		set := r.str(chars)
		drop = func(c rune) bool { return strings.ContainsRune(set, c) }
	}
	if side != "rstrip" {
		s = strings.TrimLeftFunc(s, drop)
	}
	if side != "lstrip" {
		s = strings.TrimRightFunc(s, drop)
	}
	return s
}

func reversed(s string) string { return string(sliceOf([]rune(s), []any{nil, nil, -1})) }

func (r *run) split(s string, separator any, limit int, fromRight bool) (parts []string) {
	switch {
	case separator == "":
		fail("cannot split at an empty separator")
	case fromRight:
		if separator != nil {
			separator = reversed(r.str(separator))
		}
		for _, part := range slices.Backward(r.split(reversed(s), separator, limit, false)) {
			parts = append(parts, reversed(part))
		}
		return parts
	case separator != nil && limit < 0:
		checkItems(strings.Count(s, r.str(separator)))
		return strings.Split(s, r.str(separator))
	case separator != nil:
		return strings.SplitN(s, r.str(separator), min(limit, len(s), maxItems)+1)
	}
	for {
		if s = strings.TrimLeftFunc(s, unicode.IsSpace); s == "" {
			return parts
		}
		end := strings.IndexFunc(s, unicode.IsSpace)
		if end < 0 || len(parts) == limit {
			return append(parts, s)
		}
		parts, s = append(parts, s[:end]), s[end:]
		checkItems(len(parts))
	}
}

func (r *run) listMethod(l *py.List, name string, a arguments) (result any, ok bool) {
	place := func() int {
		at := r.indexOf(l.Items, a.need(0, "value"))
		if at < 0 {
			fail("%s: %s is not in the list", name, py.Repr(r.plain(a.need(0, "value"))))
		}
		return at
	}

	without := func(at int) { l.Items = slices.Concat(r.items(l)[:at], l.Items[at+1:]) }
	switch name {
	case "index":
		result = place()
	case "count":
		result = len(keep(r.items(l), func(v any) bool { return r.equal(v, a.need(0, "value")) }))
	case "copy":
		result = py.NewList(slices.Clone(l.Items)...)
	case "append":
		r.hold(itemBytes)
		l.Items = append(l.Items, a.need(0, "value"))
	case "extend":
		more := r.items(a.need(0, "values"))
		r.hold(itemBytes * len(more))
		l.Items = append(l.Items, more...)
	case "insert":
		at := len(sliceOf(r.items(l), []any{nil, a.need(0, "index"), nil}))
		l.Items = slices.Concat(l.Items[:at], []any{a.need(1, "value")}, l.Items[at:])
	case "remove":
		without(place())
	case "pop":
		at := integer(a.get(0, "index", -1))
		result = defined(element(l.Items, at))
		without((at + len(l.Items)) % len(l.Items))
	case "sort":
		l.Items = r.sorted(l.Items, func(v any) any { return v }, a.flag(byName, "reverse"))
	case "reverse":
		l.Items = sliceOf(r.items(l), []any{nil, nil, -1})
	default:
		return nil, false
	}
	checkItems(len(l.Items))
	return result, true
}

func (r *run) dictMethod(v any, name string, a arguments) (any, bool) {
	switch name {
	case "keys":
		return py.NewList(slices.Clone(r.items(v))...), true
	case "values":
		return each(r.items(v), func(k any) any { return r.item(v, k) }), true
	case "items":
		return r.pairs(v), true
	case "copy":
		return r.dict(v).Clone(), true
	case "update":
		update(r.dict(v), r.dict(r.charge(newDict(r, a))))
		return nil, true
	case "__setitem__":
		r.hold(entryBytes)
		r.dict(v).Set(key(a.need(0, "key")), a.need(1, "value"))
		return nil, true
	case "get", "pop", "setdefault":
		k := key(a.need(0, "key"))
		item := r.item(v, k)
		if is[*Undefined](item) && (name != "pop" || len(a.list) > 1) {
			item = a.get(1, "default", nil)
		}
		switch name {
		case "pop":
			r.spend(len(r.items(v)))
			r.dict(v).Delete(k)
		case "setdefault":
			r.dict(v).Set(k, item)
		}
		return item, true
	}
	return nil, false
}

func (r *run) pairs(v any) *py.List {
	d := r.dict(v)
	return each(d.Keys(), func(k any) any { return py.NewTuple(k, d.At(k)) })
}
