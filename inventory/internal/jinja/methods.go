package jinja

import (
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

var mutatingMethods = []string{"append"}

func (r *run) percent(string, any) any { fail("formatting is not supported"); return nil }

func (r *run) method(v any, name string, a arguments) any {
	if name == "split" {
		return py.Strings(strings.Split(r.str(v), r.str(a.need(0, "sep"))))
	}
	return r.invoke(r.item(v, name), a)
}

func init() {
	tests = map[string]test{"defined": func(_ *run, v any, _ arguments) bool { return !is[*Undefined](v) }}
	register(map[string]filter{
		"lower": func(r *run, v any, _ arguments) any { return strings.ToLower(r.str(v)) },
		"first": func(r *run, v any, _ arguments) any { return element(r.items(v), 0) },
		"default": func(_ *run, v any, a arguments) any {
			if is[*Undefined](v) {
				return a.get(0, "default_value", "")
			}
			return v
		},
	})
}
