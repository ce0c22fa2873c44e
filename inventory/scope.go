package inventory

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spray/spray/inventory/internal/jinja"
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
	inv        *Inventory
	host       *host
	envCache   *envCache
	membership *membership
	layers     []vars   // -e, the host's own and its groups', strongest first
	results    sync.Map // *variable -> *result
}

// derived caches what follows from the groups; a change to them replaces it.
type derived struct {
	memberships sync.Map // a host's direct groups -> *membership
	envCaches   sync.Map // *Environment -> *envCache

	once     sync.Once
	groups   *py.Dict
	allHosts *py.List
}

// membership holds the variable layers and group names that hosts in the same groups share.
type membership struct {
	layers []vars // strongest first
	names  *py.List
}

// envCache holds what the scopes of one Environment share.
type envCache struct {
	env      *Environment
	derived  *derived
	defaults sync.Map // name -> *variable
	shared   sync.Map // *variable -> []*result
	scopes   sync.Map // host name -> *Scope

	resultBytes atomic.Int64
	full        atomic.Pointer[variableError] // set once resultBytes is over the limit
}

var emptyEnvironment = &Environment{}

// Scope returns the variables of host; env may be nil. A name that the inventory lacks gets those of the group all.
func (inv *Inventory) Scope(hostName string, env *Environment) *Scope {
	env = cmp.Or(env, emptyEnvironment)
	cache := loadOrStore(&inv.derived.envCaches, env, func() *envCache { return &envCache{env: env, derived: inv.derived} })
	return inv.scopeIn(cache, hostName)
}

func (inv *Inventory) scopeIn(cache *envCache, name string) *Scope {
	return loadOrStore(&cache.scopes, name, func() *Scope { return inv.newScope(cache, name) })
}

func (inv *Inventory) newScope(cache *envCache, name string) *Scope {
	h := inv.hosts[name]
	if h == nil {
		h = &host{name: name}
	}
	key := strings.Join(groupNames(h.groups), "\x00")
	m := loadOrStore(&inv.derived.memberships, key, func() *membership { return inv.membershipOf(h) })
	return &Scope{inv: inv, host: h, envCache: cache, membership: m, layers: append([]vars{inv.extra, h.files, h.inline}, m.layers...)}
}

func (inv *Inventory) membershipOf(h *host) *membership {
	groups := slices.DeleteFunc(reachable(h.groups, parentsOf), func(g *group) bool { return g == inv.all })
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
	return &membership{layers: layers, names: py.Strings(names)}
}

// defined returns the strongest definition of name in the inventory and -e.
func (s *Scope) defined(name string) *variable {
	for _, layer := range s.layers {
		if v := layer[name]; v != nil {
			return v
		}
	}
	return nil
}

// find returns the definition of name from the overrides, else the inventory and -e, else the defaults; nil if there is none.
func (s *Scope) find(name string) *variable {
	raw, ok := s.envCache.env.Overrides[name]
	if !ok {
		if v := s.defined(name); v != nil {
			return v
		}
		if raw, ok = s.envCache.env.Defaults[name]; !ok {
			return nil
		}
	}
	return loadOrStore(&s.envCache.defaults, name, func() *variable {
		v := newVariable(name, py.FromGo(raw), "", Origin{})
		v.isDefault = true
		return v
	})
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
		return v, true, placeError(def, err)
	}
	if err := checkSize(r.size); err != nil {
		return v, true, placeError(def, &variableError{def, err})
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
	for _, layer := range s.layers {
		names = slices.AppendSeq(names, maps.Keys(layer))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// magic returns one of Ansible's own variables, and whether it differs from host to host.
func (s *Scope) magic(name string) (value any, perHost, ok bool) {
	switch name {
	case "inventory_hostname":
		return s.host.name, true, true
	case "inventory_hostname_short":
		short, _, _ := strings.Cut(s.host.name, ".")
		if strings.Trim(s.host.name, "0123456789.") == "" {
			short = s.host.name
		}
		return short, true, true
	case "group_names":
		return s.membership.names, true, true
	case "inventory_file", "inventory_dir":
		// These two are host variables in Ansible, so a host's own and -e override them.
		if cmp.Or(s.inv.extra[name], s.host.files[name], s.host.inline[name]) != nil {
			return nil, false, false
		}
		if name == "inventory_file" {
			return s.host.file, true, s.host.file != ""
		}
		if s.host.file == "" || isStream(s.host.file) {
			return s.inv.Dir(), true, true
		}
		return filepath.Dir(s.host.file), true, true
	case "playbook_dir":
		return playbookDir(), false, true
	case "ansible_inventory_sources":
		return py.Strings(s.inv.sources), false, true
	case "ansible_check_mode":
		return false, false, true // a dry run must plan what a real one would do
	case "omit":
		return jinja.Omit, false, true
	case "groups":
		return s.groupLists().groups, false, true
	case "ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts":
		return s.groupLists().allHosts, false, true
	}
	return nil, false, false
}

// playbookDir returns the working directory or, in a checkout of Kubespray, the directory of its playbooks.
func playbookDir() string {
	if _, err := os.Stat("playbooks/cluster.yml"); err == nil {
		return absolute("playbooks")
	}
	return absolute(".")
}

func (s *Scope) groupLists() *derived {
	d := s.envCache.derived
	d.once.Do(func() {
		d.groups = py.NewDict()
		for _, g := range s.inv.groupList {
			d.groups.Set(g.name, py.Strings(hostNames(g.members())))
		}
		d.allHosts = d.groups.At("all").(*py.List)
	})
	return d
}

// notAFact matches the ansible_ names that an operator sets or that Ansible keeps about itself.
var notAFact = regexp.MustCompile(`^ansible_(?:host|port|user|connection|timeout|limit|forks|verbosity|version|managed|` +
	`pass|password|pipelining|executable|(?:ssh_(?:[^h]|host$|host_key_checking)|become|sudo|su_|private_key|host_key|shell_|remote_|scp_|sftp_|winrm_|python_interp|` +
	`play|run_tags|skip_tags|diff_mode|config_file|group_priority).*)$`)

func isFact(name string) bool {
	return strings.HasPrefix(name, "ansible_") && !notAFact.MatchString(name)
}

// fact returns one fact of the host; known says whether its facts have been gathered at all.
func (s *Scope) fact(name string) (value any, ok, known bool) {
	if s.envCache.env.Facts == nil {
		return nil, false, false
	}
	facts, known := s.envCache.env.Facts(s.host.name)
	if !known {
		return nil, false, false
	}
	if value, ok = facts[name]; !ok && name == "ansible_facts" {
		short := make(map[string]any, len(facts))
		for k, v := range facts {
			short[strings.TrimPrefix(k, "ansible_")] = v
		}
		value, ok = short, true
	} else if !ok && isFact(name) {
		value, ok = facts[strings.TrimPrefix(name, "ansible_")]
	}
	return py.FromGo(value), ok, true
}

// hostVars is Ansible's hostvars. It evaluates only the variables that a template reads.
type hostVars struct{ e *evaluation }

func (h hostVars) Keys() []any {
	return py.Strings(h.e.scope.inv.Hosts()).Items
}

func (h hostVars) Get(key any) (any, error) {
	name, _ := key.(string)
	inv, cache := h.e.scope.inv, h.e.scope.envCache
	if inv.hosts[name] == nil && name != "localhost" {
		return jinja.Undefinedf("hostvars has no host %s", py.Repr(key)), nil
	}
	return hostView{h.e, inv.scopeIn(cache, name), false}, nil
}

// hostView is hostvars[host], or vars.
type hostView struct {
	e     *evaluation
	scope *Scope
	own   bool
}

func (v hostView) Keys() []any {
	v.e.result.perHost = v.e.result.perHost || v.own
	return py.Strings(append(v.scope.Names(), "group_names", "inventory_hostname", "inventory_hostname_short")).Items
}

func (v hostView) Get(key any) (any, error) { return v.e.resolveIn(v.scope, py.Str(key), v.own) }
