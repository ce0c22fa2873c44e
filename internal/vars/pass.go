package vars

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/inventory"
)

// Index is what an inventory sets, on whichever host, and what the checks have made of that.
type Index struct {
	Inv *inventory.Inventory
	// Origins has the places that set each variable.
	Origins map[string][]string
	// Uses has the variables that each one's templates name. For one that spray judges, it also has all that those lead to.
	Uses      map[string]map[string]bool
	mentioned map[*Declaration]bool
	// feeds has the variables that an honoured one's template leads to.
	feeds map[string]bool
	// literals has each scalar as it was written, by its name and origin.
	literals map[[2]string]string
	// unmet has the variables whose values ask for something that spray does not do.
	unmet map[string]Finding
	// needFacts has the unsupported variables that only a survey lets it judge.
	needFacts map[string]bool
	// IfNew are the problems that a running cluster may turn out not to have.
	IfNew Problems
	// accepted are the names and phrases of the warnings that the operator has accepted.
	accepted acceptedWarnings
}

// NewIndex returns the index of an inventory. It is empty until Scan.
func NewIndex(inv *inventory.Inventory) *Index {
	return &Index{
		Inv: inv, Origins: map[string][]string{}, Uses: map[string]map[string]bool{}, mentioned: map[*Declaration]bool{}, feeds: map[string]bool{},
		literals: map[[2]string]string{}, unmet: map[string]Finding{}, needFacts: map[string]bool{}, IfNew: Problems{},
	}
}

// Scan reads the inventory's definitions. direct has the variables that the templates of spray's own defaults name.
func (s *Index) Scan(direct map[string][]string) {
	for _, d := range s.Inv.Definitions() {
		origin := d.Origin.String()
		s.Origins[d.Name] = append(s.Origins[d.Name], origin)
		direct[d.Name] = append(direct[d.Name], d.Uses...)
		if known := Declared[d.Name]; known != nil {
			s.mentioned[known] = true
		}
		if d.Literal != "" {
			s.literals[[2]string{d.Name, origin}] = d.Literal
		}
	}
	for name := range s.Origins {
		// Only these are few, however many variables an inventory has.
		_, judged := unsupportedByName[name]
		judged = judged || Declared[name] != nil
		reached := map[string]bool{}
		for queue := slices.Clone(direct[name]); len(queue) > 0; queue = queue[1:] {
			next := queue[0]
			if reached[next] {
				continue
			}
			if reached[next] = true; judged {
				if queue = append(queue, direct[next]...); s.Origins[next] == nil {
					queue = append(queue, namesInDefault(next)...)
				}
			}
		}
		if s.Uses[name] = reached; Declared[name] != nil {
			maps.Copy(s.feeds, reached)
		}
	}
}

// Mentions reports whether v is set anywhere. Most variables are not, and cost nothing for each host.
func (s *Index) Mentions(v Var) bool { return s.mentioned[v.Decl()] }

// Pass is one evaluation of the whole inventory.
type Pass struct {
	*Index
	// Static marks the pass before any survey. It checks each host as far as it can without facts.
	Static bool
	// NewCluster marks a static pass that takes the hosts to be blank, so that no running cluster can supply a version or a range.
	NewCluster bool
	// EveryHost yields the scope of each host that has a role.
	EveryHost iter.Seq[*Scope]
	// Observed holds the running cluster's values, which stand in for the declared defaults.
	Observed map[*Declaration]string

	Problems, Warnings Problems
	Secrets            map[string]bool

	atEnd     []func()
	encodings map[encodingKey]encoding
}

// AtEnd has End call f. Whether a value holds a secret is known only then, since any later variable may declare it one.
func (p *Pass) AtEnd(f func()) { p.atEnd = append(p.atEnd, f) }

// End follows the reading of all variables.
func (p *Pass) End() {
	for _, f := range p.atEnd {
		f()
	}
	p.atEnd = nil
}

// NewPass begins an evaluation of the inventory.
func (s *Index) NewPass(static bool) *Pass {
	return &Pass{Index: s, Static: static, Observed: map[*Declaration]string{}, Problems: Problems{}, Warnings: Problems{}, Secrets: map[string]bool{}}
}

// Observe makes the running cluster's value the variable's default. It ignores an empty or zero one, which is unknown.
func (p *Pass) Observe(v Var, value string) {
	if value != "" && value != "0" && value != "invalid Prefix" && value != "invalid IP" {
		p.Observed[v.Decl()] = value
	}
}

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

// Set reports whether the inventory gives a value, even one that is faulty or waits for facts.
func (s Setting) Set() bool { return s.Waits || s.Err != nil || !s.Value.Blank() }

// Find returns the variable's setting, under the first of its spellings that is set.
func (s *Scope) Find(d *Declaration) Setting {
	for _, name := range d.Spellings {
		if found := s.Named(name); found.Set() {
			found.Value = s.Correct(d, name, found.Value)
			return found
		}
	}
	return Setting{Name: d.Name}
}

// Named returns the setting of exactly that name. It leaves out the defaults that are there for templates.
func (s *Scope) Named(name string) Setting {
	origin, defined := s.Vars.Origin(name)
	if !defined {
		return Setting{Name: name}
	}
	found := Setting{Name: name, Origin: origin.String()}
	v, _, err := s.Vars.Lookup(name)
	if err == nil {
		s.hideSources(name)
		found.Value.typed = v.Text
		if found.Value.JSON, err = s.Pass.encode(name, v); err != nil {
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
	m := &ValueError{Cause: strings.TrimPrefix(err.Error(), name+": ")}
	if errors.Is(err, inventory.ErrUndefined) {
		m.Fix = "set what is missing, or correct the template"
	}
	found.Err = m
	return found
}
