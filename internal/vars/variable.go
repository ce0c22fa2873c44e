// Package vars declares inventory variables with their types and defaults, reads them, and reports their faults.
package vars

import (
	"fmt"
	"slices"
	"strings"
)

// Section is a chapter of docs/variables.md. It decides on which hosts its variables are read.
type Section struct {
	title   string
	PerHost bool
}

var sections []*Section

// ClusterWide declares a section whose variables are read on the control planes, which must agree.
func ClusterWide(title string) *Section {
	sections = append(sections, &Section{title: title})
	return sections[len(sections)-1]
}

// PerHost declares a section whose variables may differ from host to host.
func PerHost(title string) *Section {
	s := ClusterWide(title)
	s.PerHost = true
	return s
}

// Declaration is all that is known of a variable, whatever its type.
type Declaration struct {
	Name    string
	Section *Section
	// Spellings are Name and its old forms, in the order in which they count.
	Spellings []string
	kind      string
	// Fallback is the default as an inventory would write it. It may name other variables, as {{ name }}.
	Fallback string
	Help     string
	Secret   bool
	// onCommandLine says that its value becomes part of a program's command line.
	onCommandLine bool
	// Anywhere says that it is read on more hosts than its section tells.
	Anywhere bool
	// Check reads the variable only for its faults.
	Check func(From)
	// Takes reports whether a value is of its kind.
	Takes func(Value) bool
}

// Var is a variable of any type.
type Var interface{ Decl() *Declaration }

// Decl makes a Declaration, and each type that embeds one, a Var.
func (d *Declaration) Decl() *Declaration { return d }

// Declared holds every honoured variable under each of its spellings; Declarations holds each once.
var (
	Declared     = map[string]*Declaration{}
	Declarations []*Declaration
)

// Variable is a declaration with its type.
type Variable[T any] struct {
	*Declaration
	Parse func(Value) (T, error)
	// Preset is Fallback parsed, if that names no other variable.
	Preset T
}

// Declare introduces a variable. names holds its spellings, the current one first.
// With no fallback, the variable reads as T's zero value while it is unset.
func Declare[T any](s *Section, k Kind[T], names, fallback, help string) *Variable[T] {
	spellings := strings.Fields(names)
	v := &Variable[T]{Parse: k.Parse}
	v.Declaration = &Declaration{Name: spellings[0], Section: s, Spellings: spellings, kind: k.Name, Fallback: fallback, Help: help}
	v.Check = func(r From) { v.Get(r) }
	v.Takes = func(value Value) bool {
		_, err := k.Parse(value)
		return err == nil
	}
	if fallback != "" && !strings.Contains(fallback, "{{") {
		var err error
		if v.Preset, err = k.Parse(ValueOf(fallback)); err != nil {
			panic(fmt.Sprintf("the default of %s %v", v.Name, err))
		}
	}
	for _, name := range spellings {
		if Declared[name] != nil {
			panic(name + " is declared twice")
		}
		Declared[name] = v.Declaration
	}
	Declarations = append(Declarations, v.Declaration)
	return v
}

// Hidden keeps the variable's value out of every message.
func (v *Variable[T]) Hidden() *Variable[T] {
	v.Secret = true
	return v
}

// OnCommandLine makes a secret in the variable warn, since every user of a host can read a program's flags.
func (v *Variable[T]) OnCommandLine() *Variable[T] {
	v.onCommandLine = true
	return v
}

// ReadAnywhere spares the variable the warning that it has no effect on the hosts that set it.
func (v *Variable[T]) ReadAnywhere() *Variable[T] {
	v.Anywhere = true
	return v
}

// LastWins lets later spellings beat earlier ones, as Ansible does for its connection variables.
func (v *Variable[T]) LastWins() *Variable[T] {
	slices.Reverse(v.Spellings)
	return v
}

// Get returns the variable's value, or else its default.
func (v *Variable[T]) Get(r From) T {
	result, _ := v.Lookup(r)
	return result
}

// Or returns the variable's value, or else a default that only the caller can work out.
func (v *Variable[T]) Or(r From, fallback T) T {
	if result, set := v.Lookup(r); set {
		return result
	}
	return fallback
}

// Binding is a variable whose value goes straight into one flag or field.
type Binding struct {
	*Declaration
	Target string
	// Read returns a blank value for a variable that is unset and has no default.
	Read func(From) (v Value, set bool)
}

// Bind declares a variable that sets the flag or field target.
func Bind[T any](target string, s *Section, k Kind[T], names, fallback, help string) Binding {
	v := Declare(s, k, names, fallback, strings.TrimSpace(fmt.Sprintf("Sets `%s`. %s", target, help)))
	preset := Value{}
	if fallback != "" {
		preset = ValueOf(v.Preset)
	}
	return Binding{v.Declaration, target, func(r From) (Value, bool) {
		if result, set := v.Lookup(r); set {
			if bound := ValueOf(result); !bound.Blank() {
				return bound, true
			}
		}
		return preset, false
	}}
}

// Bound returns the bindings that have a value, as text.
func Bound(r From, bindings []Binding) map[string]string {
	values := make(map[string]string, len(bindings))
	for _, b := range bindings {
		if v, _ := b.Read(r); !v.Blank() {
			values[b.Target], _ = Argument.Parse(v) // its own kind has checked it
		}
	}
	return values
}
