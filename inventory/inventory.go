// Package inventory reads Ansible inventories as Ansible does: sources, groups, variable
// precedence, host patterns, Ansible Vault and lazily evaluated Jinja templates.
//
// An Inventory is safe for concurrent use, except that AddGroup and AddHost must not run
// beside other calls. Scopes made before such a change do not see it.
package inventory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/spray/spray/inventory/internal/jinja"
)

// Options says what to load.
type Options struct {
	// Sources are the values of -i, in order: files, directories, scripts, Terraform state and "a,b," host lists.
	Sources []string
	// ExtraVars are the values of -e: "k=v k2=v2", JSON or YAML, or @file.
	ExtraVars []string
	// VaultPassword is called at most once, and only when something must be decrypted. Nil means that none was given.
	VaultPassword func() ([]byte, error)
}

// Inventory is a set of hosts, groups and variables.
type Inventory struct {
	ctx       context.Context // ends templates, and the commands of lookup('pipe')
	dir       string
	sources   []string
	hosts     map[string]*host
	hostList  []*host
	used      usage
	groups    map[string]*group
	groupList []*group
	all       *group
	ungrouped *group
	varDirs   []*varDir
	extra     vars
	derived   *derived

	vaultPassword func() ([]byte, error)
	templates     memo[*jinja.Template]
	vaulted       memo[string]
	commands      memo[string]
	passwords     passwordStore
	secrets       stringSet
	decrypted     sync.Map // an encrypted file's name -> its text
	warnings      stringSet
}

// Load reads every source with the variable files beside it. It evaluates no template.
// Once ctx has ended, the inventory's templates fail with its error.
func Load(ctx context.Context, o Options) (*Inventory, error) {
	if len(o.Sources) == 0 {
		return nil, errors.New("no inventory given: name one with -i")
	}
	inv := &Inventory{
		ctx:     ctx,
		sources: slices.Clone(o.Sources),
		hosts:   map[string]*host{},
		groups:  map[string]*group{},
		extra:   vars{},
		derived: &derived{},
		used:    usage{values: newQuota()},
	}
	if o.VaultPassword != nil {
		inv.vaultPassword = sync.OnceValues(o.VaultPassword)
	}
	inv.all = inv.ensureGroup("all", Origin{})
	inv.ungrouped = inv.ensureGroup("ungrouped", Origin{})
	inv.all.link(inv.ungrouped)
	if err := inv.read(ctx, o); err != nil {
		return nil, inv.withoutLine(err)
	}
	return inv, nil
}

func (inv *Inventory) read(ctx context.Context, o Options) error {
	for _, arg := range o.ExtraVars {
		if err := inv.readExtraVars(arg); err != nil {
			return err
		}
	}
	for _, source := range o.Sources {
		if err := inv.readSource(ctx, source); err != nil {
			return err
		}
	}
	if err := inv.reconcile(); err != nil {
		return err
	}
	for _, g := range inv.groupList {
		if err := inv.readGroupVars(g); err != nil {
			return err
		}
	}
	for _, h := range inv.hostList {
		if err := inv.readHostVars(h); err != nil {
			return err
		}
	}
	return nil
}

// Dir returns the absolute inventory_dir of the first source that has one, or else the working directory.
func (inv *Inventory) Dir() string {
	if inv.dir == "" {
		return absolute(".")
	}
	return inv.dir
}

// Hosts returns every host, in the order in which the sources first name them.
func (inv *Inventory) Hosts() []string { return hostNames(inv.hostList) }

// HostOrigin returns the place that first names host.
func (inv *Inventory) HostOrigin(host string) Origin {
	if h := inv.hosts[host]; h != nil {
		return h.origin
	}
	return Origin{}
}

// Groups returns every group, all and ungrouped first.
func (inv *Inventory) Groups() []string { return groupNames(inv.groupList) }

// GroupOrigin returns the place that first names group.
func (inv *Inventory) GroupOrigin(group string) Origin {
	if g := inv.groups[group]; g != nil {
		return g.origin
	}
	return Origin{}
}

// Members returns the hosts of group and its descendants in Ansible's order, or nil for an unknown group.
func (inv *Inventory) Members(group string) []string {
	g := inv.groups[group]
	if g == nil {
		return nil
	}
	return hostNames(g.members())
}

// Warnings returns messages about input that was accepted but is probably a mistake.
func (inv *Inventory) Warnings() []string { return inv.warnings.list() }

// Secrets returns every decrypted vault value and password look-up result so far, and what templates have made of them.
func (inv *Inventory) Secrets() []string { return inv.secrets.list() }

func (inv *Inventory) warn(at Origin, format string, args ...any) {
	if inv.warnings.len() >= maxWarnings {
		inv.warnings.add("the inventory has more warnings than these")
		return
	}
	inv.warnings.add(inv.withoutLine(at.errorf(format, args...)).Error())
}

// stringSet keeps non-empty strings once each, in order.
type stringSet struct {
	mu    sync.Mutex
	index map[string]int
}

func (s *stringSet) add(item string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index == nil {
		s.index = map[string]int{}
	}
	if _, ok := s.index[item]; !ok && item != "" {
		s.index[item] = len(s.index)
	}
}

func (s *stringSet) has(item string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.index[item]
	return ok
}

func (s *stringSet) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.index)
}

func (s *stringSet) list() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.index), func(a, b string) int { return s.index[a] - s.index[b] })
}

// memo computes the value for a key once.
type memo[T any] struct{ entries sync.Map }

func (m *memo[T]) get(key string, compute func() (T, error)) (T, error) {
	return loadOrStore(&m.entries, key, func() func() (T, error) { return sync.OnceValues(compute) })()
}

// loadOrStore returns the value of key in m, and stores one from create if there is none.
func loadOrStore[K comparable, V any](m *sync.Map, key K, create func() V) V {
	v, ok := m.Load(key)
	if !ok {
		v, _ = m.LoadOrStore(key, create())
	}
	return v.(V)
}
