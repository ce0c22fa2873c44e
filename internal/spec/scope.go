package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/inventory"
)

// scope is one host's variables, in one pass.
type scope struct {
	pass       *pass
	host       string
	vars       *inventory.Scope
	components release.Components
}

// setting is what the inventory says of one variable for one host.
type setting struct {
	name   string // as it is spelt there
	origin string // empty if it is not there
	value  value
	// waits says that the value needs facts which are not known.
	waits bool
	err   error
}

func (s setting) set() bool { return s.waits || s.err != nil || !s.value.blank() }

func (p *pass) scope(host string, components release.Components) *scope {
	return &scope{p, host, p.source.inv.Scope(host, p.environment(components)), components}
}

// readerOf reads what the chosen machines have to agree on.
func (p *pass) readerOf(chosen func(Machine) bool) *reader {
	r := &reader{pass: p}
	for _, m := range p.source.machines {
		if chosen(m) {
			r.scopes = append(r.scopes, p.scope(m.Name, p.seen.Components))
		}
	}
	return r
}

// mentions reports whether d is set anywhere. Most variables are not, and cost nothing for each host.
func (p *pass) mentions(d *declaration) bool { return p.source.mentioned[d] }

func (s *scope) find(d *declaration) setting {
	for _, name := range d.spellings {
		if found := s.named(name); found.set() {
			if d.section == downloadVars || d == coreDNSTag.declaration || d == flannelTag.declaration {
				found.value = s.withFittingV(name, found.value)
			}
			return found
		}
	}
	return setting{name: d.name}
}

// named leaves out the defaults that are there for templates.
func (s *scope) named(name string) setting {
	origin, defined := s.vars.Origin(name)
	if !defined {
		return setting{name: name}
	}
	found := setting{name: name, origin: origin.String()}
	v, _, err := s.vars.Lookup(name)
	if err == nil {
		s.pass.hideByForm("", v.Data)
		s.hideSources(name)
		found.value.typed = v.Text
		if found.value.json, err = json.Marshal(v.Data); err != nil {
			found.err = fmt.Errorf("cannot be used: %w", err)
		}
		return found
	}
	if found.waits = errors.Is(err, inventory.ErrNeedsFacts); found.waits {
		return found
	}
	if placed, ok := errors.AsType[*inventory.Error](err); ok {
		found.origin, err = placed.Origin.String(), placed.Err
	}
	m := &misfit{cause: strings.TrimPrefix(err.Error(), name+": ")}
	if errors.Is(err, inventory.ErrUndefined) {
		m.fix = "set what is missing, or correct the template"
	}
	found.err = m
	return found
}
