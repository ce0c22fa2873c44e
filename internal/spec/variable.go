package spec

import (
	"fmt"
	"strings"
)

// section is a chapter of docs/variables.md. It decides on which hosts its variables are read.
type section struct {
	title   string
	perHost bool
}

// declaration is all that is known of a variable, whatever its type.
type declaration struct {
	name    string
	section *section
	// spellings are name and its old forms, in the order in which they count.
	spellings []string
	kind      string
	// fallback is the default as an inventory would write it. It may name other variables, as {{ name }}.
	fallback string
	help     string
	secret   bool
	// check reads the variable only for its faults.
	check func(*reader)
}

// declared holds every honoured variable under each of its spellings; declarations holds each once.
var (
	declared     = map[string]*declaration{}
	declarations []*declaration
)

// variable is a declaration with its type.
type variable[T any] struct {
	*declaration
	parse func(value) (T, error)
	// preset is fallback parsed, if that names no other variable.
	preset T
}

// declare introduces a variable. names holds its spellings, the current one first.
// With no fallback, the variable reads as T's zero value while it is unset.
func declare[T any](s *section, k kind[T], names, fallback, help string) *variable[T] {
	spellings := strings.Fields(names)
	v := &variable[T]{parse: k.parse}
	v.declaration = &declaration{name: spellings[0], section: s, spellings: spellings, kind: k.name, fallback: fallback, help: help}
	v.check = func(r *reader) { v.get(r) }
	if fallback != "" && !strings.Contains(fallback, "{{") {
		var err error
		if v.preset, err = k.parse(valueOf(fallback)); err != nil {
			panic(fmt.Sprintf("the default of %s %v", v.name, err))
		}
	}
	for _, name := range spellings {
		if declared[name] != nil {
			panic(name + " is declared twice")
		}
		declared[name] = v.declaration
	}
	declarations = append(declarations, v.declaration)
	return v
}

// hidden keeps the variable's value out of every message.
func (v *variable[T]) hidden() *variable[T] {
	v.secret = true
	return v
}

// lastWins lets later spellings beat earlier ones, as Ansible does for its connection variables.
func (v *variable[T]) lastWins() *variable[T] {
	for i, j := 0, len(v.spellings)-1; i < j; i, j = i+1, j-1 {
		v.spellings[i], v.spellings[j] = v.spellings[j], v.spellings[i]
	}
	return v
}

// get returns the variable's value, or else its default.
func (v *variable[T]) get(r *reader) T {
	result, _ := v.lookup(r)
	return result
}

// or returns the variable's value, or else a default that only the caller can work out.
func (v *variable[T]) or(r *reader, fallback T) T {
	if result, set := v.lookup(r); set {
		return result
	}
	return fallback
}

// binding is a variable whose value goes straight into one flag or field.
type binding struct {
	*declaration
	target string
	// read returns a blank value for a variable that is unset and has no default.
	read func(*reader) (v value, set bool)
}

func bind[T any](target string, s *section, k kind[T], names, fallback, help string) binding {
	v := declare(s, k, names, fallback, strings.TrimSpace(fmt.Sprintf("Sets `%s`. %s", target, help)))
	preset := value{}
	if fallback != "" {
		preset = valueOf(v.preset)
	}
	return binding{v.declaration, target, func(r *reader) (value, bool) {
		if result, set := v.lookup(r); set {
			if bound := valueOf(result); !bound.blank() {
				return bound, true
			}
		}
		return preset, false
	}}
}

// bound returns the bindings that have a value, as text.
func bound(r *reader, bindings []binding) map[string]string {
	values := make(map[string]string, len(bindings))
	for _, b := range bindings {
		if v, _ := b.read(r); !v.blank() {
			values[b.target], _ = argument.parse(v) // its own kind has checked it
		}
	}
	return values
}
