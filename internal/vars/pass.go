package vars

import (
	"iter"
	"slices"

	"github.com/spray/spray/inventory"
)

// Index is what an inventory sets, on whichever host, and what the checks have made of that.
type Index struct {
	Inv *inventory.Inventory
	// Origins has the places that set each variable, and uses all that its templates lead to.
	Origins   map[string][]string
	Uses      map[string]map[string]bool
	mentioned map[*Declaration]bool
	// unmet has the variables whose values ask for something that spray does not do.
	unmet map[string]Problem
	// needFacts has the unsupported variables that only a survey lets it judge.
	needFacts map[string]bool
	// IfNew are the problems that a running cluster may turn out not to have.
	IfNew Problems
}

// NewIndex returns the index of an inventory. It is empty until Scan.
func NewIndex(inv *inventory.Inventory) *Index {
	return &Index{
		Inv: inv, Origins: map[string][]string{}, Uses: map[string]map[string]bool{}, mentioned: map[*Declaration]bool{},
		unmet: map[string]Problem{}, needFacts: map[string]bool{}, IfNew: Problems{},
	}
}

// Scan reads the inventory's definitions. direct has the variables that the templates of defaults name.
func (s *Index) Scan(direct map[string][]string) {
	for _, d := range s.Inv.Definitions() {
		s.Origins[d.Name] = append(s.Origins[d.Name], d.Origin.String())
		direct[d.Name] = append(direct[d.Name], d.Uses...)
		if known := Declared[d.Name]; known != nil {
			s.mentioned[known] = true
		}
	}
	for name := range s.Origins {
		reached := map[string]bool{}
		for queue := slices.Clone(direct[name]); len(queue) > 0; queue = queue[1:] {
			if next := queue[0]; !reached[next] {
				reached[next], queue = true, append(queue, direct[next]...)
			}
		}
		s.Uses[name] = reached
	}
}

// Mentions reports whether v is set anywhere. Most variables are not, and cost nothing for each host.
func (s *Index) Mentions(v Var) bool { return s.mentioned[v.Decl()] }

// Pass is one evaluation of the whole inventory.
type Pass struct {
	*Index
	// Static is the pass before any survey. It checks each host as far as it can without facts.
	Static bool
	// EveryHost yields the scope of each host that has a role.
	EveryHost iter.Seq[*Scope]
	// Observed holds the running cluster's values, which stand in for the declared defaults.
	Observed map[*Declaration]string

	Problems, Warnings Problems
	Secrets            map[string]bool
}

// NewPass begins one.
func (s *Index) NewPass(static bool) *Pass {
	return &Pass{Index: s, Static: static, Observed: map[*Declaration]string{}, Problems: Problems{}, Warnings: Problems{}, Secrets: map[string]bool{}}
}
