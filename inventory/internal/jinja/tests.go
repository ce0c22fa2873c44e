package jinja

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

func valueTest(f func(any) bool) test {
	return func(_ *run, v any, _ arguments) bool { return f(v) }
}

func fileTest(f func(fs.FileMode) bool) test {
	return func(r *run, v any, _ arguments) bool {
		r.spend(100)
		info, err := os.Stat(r.str(v))
		return err == nil && f(info.Mode())
	}
}

var comparisonNames = map[string]string{
	"==": "==", "=": "==", "eq": "==", "equalto": "==", "!=": "!=", "<>": "!=", "ne": "!=",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=", ">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func init() {
	iterable := valueTest(func(v any) bool { return isString(v) || is[*py.List](v) || isDict(v) })
	subset := func(r *run, part, whole any) bool {
		has := r.set(r.items(whole))
		return !slices.ContainsFunc(r.items(part), func(item any) bool { return !has[r.identity(item)] })
	}
	tests = map[string]test{
		"defined":   valueTest(func(v any) bool { return !is[*Undefined](v) }),
		"undefined": valueTest(is[*Undefined]),
		"none":      valueTest(func(v any) bool { return v == nil }),
		"boolean":   valueTest(is[bool]),
		"true":      valueTest(func(v any) bool { return v == true }),
		"false":     valueTest(func(v any) bool { return v == false }),
		"integer":   valueTest(is[int]),
		"float":     valueTest(is[float64]),
		"number":    valueTest(func(v any) bool { return is[int](v) || is[float64](v) || is[bool](v) }),
		"string":    valueTest(isString),
		"mapping":   valueTest(isDict),
		"sequence":  iterable,
		"iterable":  iterable,
		"truthy":    truthy,
		"falsy":     func(r *run, v any, a arguments) bool { return !truthy(r, v, a) },
		"even":      valueTest(func(v any) bool { return integer(v)%2 == 0 }),
		"odd":       valueTest(func(v any) bool { return integer(v)%2 != 0 }),
		"divisibleby": func(r *run, v any, a arguments) bool {
			return !truth(r.arithmetic("%", number(v), a.need(0, "num")))
		},
		"lower": func(r *run, v any, a arguments) bool { return truth(r.method(r.str(v), "islower", a)) },
		"upper": func(r *run, v any, a arguments) bool { return truth(r.method(r.str(v), "isupper", a)) },
		"sameas": func(r *run, v any, a arguments) bool {
			other := a.need(0, "other")
			return py.TypeName(v) == py.TypeName(other) && r.equal(v, other)
		},
		"in":              func(r *run, v any, a arguments) bool { return r.contains(a.need(0, "seq"), v) },
		"contains":        func(r *run, v any, a arguments) bool { return r.contains(v, a.need(0, "value")) },
		"subset":          func(r *run, v any, a arguments) bool { return subset(r, v, a.need(0, "b")) },
		"superset":        func(r *run, v any, a arguments) bool { return subset(r, a.need(0, "b"), v) },
		"any":             func(r *run, v any, _ arguments) bool { return slices.ContainsFunc(r.items(v), truth) },
		"all":             func(r *run, v any, _ arguments) bool { return len(keep(r.items(v), truth)) == len(r.items(v)) },
		"match":           regexTest("match"),
		"search":          regexTest("search"),
		"regex":           regexTest("search"),
		"version":         version,
		"version_compare": version,
		"abs":             func(r *run, v any, _ arguments) bool { return strings.HasPrefix(r.str(v), "/") },
		"exists":          fileTest(func(fs.FileMode) bool { return true }),
		"file":            fileTest(fs.FileMode.IsRegular),
		"directory":       fileTest(fs.FileMode.IsDir),
	}
	maps.Copy(tests, addressTests())
	for name, op := range comparisonNames {
		tests[name] = func(r *run, v any, a arguments) bool { return r.compare(op, v, a.need(0, "other")) }
	}
	// Before Ansible 2.9 these were filters too, and inventories of that age use them so.
	for _, name := range []string{"version_compare", "match", "search"} {
		filters[name] = func(r *run, v any, a arguments) any { return r.test(name, v, a) }
	}
}

func truthy(_ *run, v any, a arguments) bool {
	if s, ok := v.(string); ok && a.flag(0, "convert_bool") {
		return !slices.Contains([]string{"", "n", "no", "off", "0", "false", "f"}, strings.ToLower(s))
	}
	return truth(v)
}

var (
	versionPart     = regexp.MustCompile(`\d+|[a-z]+|[^\da-z.]+`)
	strictVersion   = regexp.MustCompile(`^(\d+\.\d+)(\.\d+)?([ab]\d+)?$`)
	semanticVersion = regexp.MustCompile(`^(\d+\.\d+)(\.\d+)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?$`)
)

func version(r *run, v any, a arguments) bool {
	x, y := r.scanText(v), r.scanText(a.need(0, "version"))
	op := comparisonNames[r.str(a.get(1, "operator", "eq"))]
	if op == "" {
		fail("version's operator is one of ==, !=, <, <=, > and >=")
	}
	if x == "" || y == "" {
		fail("cannot compare an empty version")
	}
	kind := r.str(a.get(3, "version_type", "loose"))
	switch {
	case kind == "strict" || a.flag(2, "strict"):
		return satisfies(op, compareReleases(strictVersion, x, y))
	case kind == "semver" || kind == "semantic":
		return satisfies(op, compareReleases(semanticVersion, x, y))
	case kind != "loose":
		fail("the version_type %s is not supported", kind)
	}
	return satisfies(op, slices.CompareFunc(versionPart.FindAllString(x, -1), versionPart.FindAllString(y, -1), func(p, q string) int {
		order, alike := compareVersionParts(p, q)
		if !alike {
			fail("cannot compare the versions %s and %s: one has a letter where the other has a number", x, y)
		}
		return order
	}))
}

// compareVersionParts puts numbers before words, and says whether the two are of one kind.
func compareVersionParts(p, q string) (order int, alike bool) {
	m, pErr := strconv.ParseUint(p, 10, 64)
	n, qErr := strconv.ParseUint(q, 10, 64)
	switch {
	case pErr == nil && qErr == nil:
		return cmp.Compare(m, n), true
	case pErr == nil:
		return -1, false
	case qErr == nil:
		return 1, false
	}
	return strings.Compare(p, q), true
}

func compareReleases(form *regexp.Regexp, x, y string) int {
	parts := func(s string) []string {
		m := form.FindStringSubmatch(s)
		if m == nil {
			fail("%s is not a version of the type that is asked for", s)
		}
		// A release comes after its pre-releases, as ~ does after letters.
		return strings.Split(m[1]+cmp.Or(m[2], ".0")+"."+cmp.Or(m[3], "~"), ".")
	}
	return slices.CompareFunc(parts(x), parts(y), func(p, q string) int {
		order, _ := compareVersionParts(p, q)
		return order
	})
}
