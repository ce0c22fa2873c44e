package vars

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spray/spray/inventory"
)

// Scope is one host's variables, in one pass.
type Scope struct {
	Pass *Pass
	Host string
	Vars *inventory.Scope
	// Correct may change a value that the inventory sets under that name.
	Correct func(d *Declaration, name string, v Value) Value
}

// Setting is what the inventory says of one variable for one host.
type Setting struct {
	Name   string // as it is spelt there
	Origin string // empty if it is not there
	Value  Value
	// Waits says that the value needs facts which are not known.
	Waits bool
	Err   error
}

func (s Setting) Set() bool { return s.Waits || s.Err != nil || !s.Value.Blank() }

func (s *Scope) Find(d *Declaration) Setting {
	for _, name := range d.Spellings {
		if found := s.Named(name); found.Set() {
			found.Value = s.Correct(d, name, found.Value)
			return found
		}
	}
	return Setting{Name: d.Name}
}

// Named leaves out the defaults that are there for templates.
func (s *Scope) Named(name string) Setting {
	origin, defined := s.Vars.Origin(name)
	if !defined {
		return Setting{Name: name}
	}
	found := Setting{Name: name, Origin: origin.String()}
	v, _, err := s.Vars.Lookup(name)
	if err == nil {
		s.Pass.hideByForm("", v.Data)
		s.hideSources(name)
		found.Value.typed = v.Text
		if found.Value.JSON, err = json.Marshal(v.Data); err != nil {
			found.Err = fmt.Errorf("cannot be used: %w", err)
		}
		return found
	}
	if found.Waits = errors.Is(err, inventory.ErrNeedsFacts); found.Waits {
		return found
	}
	if placed, ok := errors.AsType[*inventory.Error](err); ok {
		found.Origin, err = placed.Origin.String(), placed.Err
	}
	m := &Misfit{Cause: strings.TrimPrefix(err.Error(), name+": ")}
	if errors.Is(err, inventory.ErrUndefined) {
		m.Fix = "set what is missing, or correct the template"
	}
	found.Err = m
	return found
}
