package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/jinja"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

// variable is one definition. Every host that it applies to shares it.
type variable struct {
	name      string
	raw       any     // a py value, whose leaves may also be *yamldoc.Vault or yamldoc.Unsafe
	size      py.Size // of raw
	origin    Origin
	isDefault bool
	fixed     *result // set when raw holds nothing to evaluate
}

type vars map[string]*variable

func (m vars) set(variables ...*variable) {
	for _, v := range variables {
		m[v.name] = v
	}
}

// newVariable makes a definition. It keeps typed, the source text, only for numbers and booleans.
func newVariable(name string, raw any, typed string, at Origin) *variable {
	v := &variable{name: name, raw: raw, size: py.SizeOf(raw), origin: at}
	fixed := true
	py.Walk(raw, func(leaf any) {
		s, _ := leaf.(string)
		fixed = fixed && py.IsScalar(leaf) && !jinja.IsTemplate(s)
	})
	if fixed {
		v.fixed = &result{value: raw, size: v.size}
		switch raw.(type) {
		case bool, int, float64:
			v.fixed.typed = typed
		}
	}
	return v
}

func entryVariable(file string, e yamldoc.Entry) *variable {
	return newVariable(e.Key, e.Node.Value, e.Node.Text, originIn(file, e.Line))
}

func originIn(file string, line int) Origin {
	if file == commandLine.File {
		return commandLine
	}
	return Origin{File: file, Line: line}
}

// template parses source once, however many variables and hosts share it.
func (inv *Inventory) template(source string) (*jinja.Template, error) {
	return inv.templates.get(source, func() (*jinja.Template, error) {
		if inv.used.tokens.Load() > maxTemplateTokens {
			return nil, jinja.Limitf("the inventory's templates have more than %d tokens in all", maxTemplateTokens)
		}
		t, err := jinja.Parse(source)
		if err == nil {
			inv.used.tokens.Add(int64(10 + t.Tokens())) // even the shortest takes the memory of ten
		}
		return t, err
	})
}

// Definition is one place that sets a variable.
type Definition struct {
	Name   string
	Origin Origin
	// Literal is the value, if that is a scalar with nothing to evaluate.
	Literal string
	// Uses lists the variables that its templates name, sorted.
	Uses []string
	// Err is the first syntax error in its templates. As in Ansible, that is a fault only once the variable is used.
	Err error
}

// Definitions returns every definition in the sources, variable files and -e once, ordered by place.
func (inv *Inventory) Definitions() []Definition {
	layers := []vars{inv.extra}
	for _, g := range inv.groupList {
		layers = append(append(layers, g.inline), g.files...)
	}
	for _, h := range inv.hostList {
		layers = append(layers, h.inline, h.files)
	}
	type key struct {
		name string
		at   Origin
	}
	found := map[key]*variable{}
	for _, layer := range layers {
		for _, v := range layer {
			found[key{v.name, v.origin}] = v
		}
	}
	all := make([]Definition, 0, len(found))
	for _, v := range found {
		all = append(all, inv.definition(v))
	}
	slices.SortFunc(all, func(a, b Definition) int {
		return cmp.Or(strings.Compare(a.Origin.File, b.Origin.File), a.Origin.Line-b.Origin.Line, strings.Compare(a.Name, b.Name))
	})
	return all
}

func (inv *Inventory) definition(v *variable) Definition {
	d := Definition{Name: v.name, Origin: v.origin}
	if v.fixed != nil && py.IsScalar(v.raw) {
		_, d.Literal = v.fixed.exported()
	}
	py.Walk(v.raw, func(leaf any) {
		if s, _ := leaf.(string); jinja.IsTemplate(s) {
			if t, err := inv.template(s); err == nil {
				d.Uses = append(d.Uses, t.Names()...)
			} else if d.Err == nil {
				d.Err = v.origin.errorf("%s: %w", v.name, inv.withoutTemplate(s, err))
			}
		}
	})
	slices.Sort(d.Uses)
	d.Uses = slices.Compact(d.Uses)
	return d
}
