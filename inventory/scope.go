package inventory

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/inventory/internal/py"
)

// Environment is what surrounds an inventory's variables. Scopes that are given the same pointer
// share their work, so make one for all hosts, and a new one if its defaults or known facts change.
type Environment struct {
	// Defaults lie below every inventory variable, and may hold templates. They are never copied.
	Defaults map[string]any
	// Overrides lie above every variable, also those of -e. Origin and Names do not see them.
	Overrides map[string]any
	// Facts returns a host's facts, named with or without the ansible_ prefix. While it is nil or
	// returns false, a template that needs a fact fails with an error that Is ErrNeedsFacts.
	Facts func(host string) (map[string]any, bool)
	// WriteFiles lets lookup('password') create its file; otherwise a missing one yields a throw-away value.
	WriteFiles bool
}

// Value is a rendered variable.
type Value struct {
	// Data is nil, bool, int, float64, string, []any or map[string]any. Hosts share it, so do not change it.
	Data any
	// Text is a scalar as it was typed (1.30 stays "1.30"), also through a plain "{{ other }}";
	// otherwise the rendered text. It is empty for null.
	Text   string
	Origin Origin
	// Default says that the value came from the Environment.
	Default bool
}

// Scope is one host's view of the variables. It is safe for concurrent use.
type Scope struct {
	inv     *Inventory
	host    *host
	world   *world
	lineage *lineage

	mu      sync.Mutex
	results map[*variable]*result
}

// derived caches what follows from the groups; a change to them replaces it.
type derived struct {
	lineages sync.Map // a host's direct groups -> *lineage
	worlds   sync.Map // *Environment -> *world

	once     sync.Once
	groups   *py.Dict
	allHosts *py.List
}

// lineage is what hosts in the same groups share.
type lineage struct {
	layers []vars // strongest first
	names  *py.List
}

// world is what the scopes of one Environment share.
type world struct {
	env      *Environment
	derived  *derived
	defaults sync.Map // name -> *variable
	shared   sync.Map // *variable -> *result
	peers    sync.Map // host name -> *Scope, for hostvars
}

var emptyEnvironment = &Environment{}

// Scope returns the variables of host; env may be nil. A name that the inventory lacks gets those of the group all.
func (inv *Inventory) Scope(hostName string, env *Environment) *Scope {
	if env == nil {
		env = emptyEnvironment
	}
	w, ok := inv.derived.worlds.Load(env)
	if !ok {
		w, _ = inv.derived.worlds.LoadOrStore(env, &world{env: env, derived: inv.derived})
	}
	return inv.scopeIn(w.(*world), hostName)
}

func (inv *Inventory) scopeIn(w *world, name string) *Scope {
	h := inv.hosts[name]
	if h == nil {
		h = &host{name: name}
	}
	return &Scope{inv: inv, host: h, world: w, lineage: inv.lineageOf(h)}
}

func (inv *Inventory) lineageOf(h *host) *lineage {
	key := strings.Join(groupNames(h.groups), "\x00")
	if l, ok := inv.derived.lineages.Load(key); ok {
		return l.(*lineage)
	}
	groups := slices.DeleteFunc(reach(h.groups, parentsOf), func(g *group) bool { return g == inv.all })
	slices.SortFunc(groups, byPrecedence)
	layers := []vars{inv.all.inline}
	for _, g := range groups {
		layers = append(layers, g.inline)
	}
	layers = append(layers, inv.all.files...)
	for dir := range inv.varDirs {
		for _, g := range groups {
			layers = append(layers, g.files[dir])
		}
	}
	layers = slices.DeleteFunc(layers, func(layer vars) bool { return len(layer) == 0 })
	slices.Reverse(layers)
	names := groupNames(groups)
	slices.Sort(names)
	l := &lineage{layers: layers, names: py.Strings(names)}
	inv.derived.lineages.Store(key, l)
	return l
}

// defined returns the strongest definition of name in the inventory and -e.
func (s *Scope) defined(name string) *variable {
	for _, layer := range [...]vars{s.inv.extra, s.host.files, s.host.inline} {
		if v := layer[name]; v != nil {
			return v
		}
	}
	for _, layer := range s.lineage.layers {
		if v := layer[name]; v != nil {
			return v
		}
	}
	return nil
}

// find is defined, between the overrides and the defaults.
func (s *Scope) find(name string) *variable {
	raw, ok := s.world.env.Overrides[name]
	if !ok {
		if v := s.defined(name); v != nil {
			return v
		}
		if raw, ok = s.world.env.Defaults[name]; !ok {
			return nil
		}
	}
	v, ok := s.world.defaults.Load(name)
	if !ok {
		fresh := newVariable(name, py.FromGo(raw), "", Origin{})
		fresh.isDefault = true
		v, _ = s.world.defaults.LoadOrStore(name, fresh)
	}
	return v.(*variable)
}

// Lookup renders a variable of the inventory, -e or the defaults, evaluating only what it needs.
// It also knows Ansible's own variables, such as inventory_dir and group_names.
// With an error, the value still has its origin.
func (s *Scope) Lookup(name string) (v Value, found bool, err error) {
	if s.host.err != nil {
		return Value{}, false, s.host.err
	}
	def := s.find(name)
	if def == nil {
		magic, _, ok := s.magic(name)
		if ok {
			v.Data, v.Text = (&result{value: magic}).exported()
		}
		return v, ok, nil
	}
	v = Value{Origin: def.origin, Default: def.isDefault}
	r, err := s.evaluate(def, nil)
	if err != nil {
		return v, true, report(def, err)
	}
	v.Data, v.Text = r.exported()
	return v, true, nil
}

// Origin returns where the inventory or -e sets name for this host, without rendering it.
func (s *Scope) Origin(name string) (Origin, bool) {
	if v := s.defined(name); v != nil {
		return v.origin, true
	}
	return Origin{}, false
}

// Names returns the variables that the inventory or -e sets for this host, sorted.
func (s *Scope) Names() []string {
	var names []string
	for _, layer := range append([]vars{s.inv.extra, s.host.files, s.host.inline}, s.lineage.layers...) {
		names = slices.AppendSeq(names, maps.Keys(layer))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
