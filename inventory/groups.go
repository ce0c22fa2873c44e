package inventory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

type host struct {
	name   string
	origin Origin
	file   string // inventory_file; empty for a host list
	groups []*group
	inline vars
	files  vars  // from host_vars
	err    error // from reading the files of a host that AddHost made
}

type group struct {
	name     string
	origin   Origin
	hosts    []*host
	children []*group
	parents  []*group
	depth    int
	priority int
	inline   vars
	files    []vars // from group_vars, one for each of Inventory.varDirs
}

func hostNames(hosts []*host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.name
	}
	return names
}

func groupNames(groups []*group) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.name
	}
	return names
}

func (inv *Inventory) ensureGroup(name string, at Origin) *group {
	g := inv.groups[name]
	if g == nil {
		g = &group{name: name, origin: at, priority: 1, depth: 1}
		inv.groups[name] = g
		inv.groupList = append(inv.groupList, g)
	}
	return g
}

// ensureHost puts a host in g. As in Ansible, a port counts only where the host is first named.
func (inv *Inventory) ensureHost(name string, port int, g *group, at Origin, file string) (*host, error) {
	if inv.used.mentions++; inv.used.mentions > maxMentions {
		return nil, at.errorf("the inventory names hosts more than %d times", maxMentions)
	}
	h := inv.hosts[name]
	if h == nil {
		if name == "" {
			return nil, at.errorf("a host has an empty name")
		}
		if len(inv.hostList) >= maxHosts {
			return nil, at.errorf("the inventory has more than %d hosts", maxHosts)
		}
		h = &host{name: name, origin: at, file: file, inline: vars{}}
		inv.hosts[name] = h
		inv.hostList = append(inv.hostList, h)
		if port != 0 {
			h.inline.set(newVariable("ansible_port", port, "", at))
		}
	}
	g.addHost(h)
	return h, nil
}

func (g *group) addHost(h *host) {
	if !slices.Contains(h.groups, g) {
		h.groups = append(h.groups, g)
		g.hosts = append(g.hosts, h)
	}
}

func (g *group) set(v *variable) error {
	if v.name != "ansible_group_priority" {
		if g.inline == nil {
			g.inline = vars{}
		}
		g.inline.set(v)
		return nil
	}
	priority, err := strconv.Atoi(py.Str(v.raw))
	if err != nil {
		return v.origin.errorf("ansible_group_priority must be a whole number, not %s", py.Repr(v.raw))
	}
	g.priority = priority
	return nil
}

func (g *group) link(child *group) {
	if !slices.Contains(child.parents, g) {
		child.parents = append(child.parents, g)
		g.children = append(g.children, child)
	}
}

func (g *group) addChild(child *group, at Origin) error {
	if child.name == "all" {
		return at.errorf("all holds every group, so it cannot be a child of %q", g.name)
	}
	if g.within(child) {
		return at.errorf("group %q cannot be a child of %q, because it would then contain itself", child.name, g.name)
	}
	g.link(child)
	return nil
}

// within reports whether g is other or one of its descendants.
func (g *group) within(other *group) bool {
	return g == other || len(other.children) > 0 && slices.Contains(reachable([]*group{g}, parentsOf), other)
}

func parentsOf(g *group) []*group  { return g.parents }
func childrenOf(g *group) []*group { return g.children }

// reachable returns from and all that next leads to, breadth first.
func reachable(from []*group, next func(*group) []*group) []*group {
	found := slices.Clone(from)
	seen := map[*group]bool{}
	for _, g := range from {
		seen[g] = true
	}
	for i := 0; i < len(found); i++ {
		for _, g := range next(found[i]) {
			if !seen[g] {
				seen[g] = true
				found = append(found, g)
			}
		}
	}
	return found
}

func (g *group) members() []*host {
	var hosts []*host
	for _, d := range reachable([]*group{g}, childrenOf) {
		hosts = append(hosts, d.hosts...)
	}
	return unique(hosts)
}

// byPrecedence orders groups from the weakest to the strongest.
func byPrecedence(a, b *group) int {
	return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority), strings.Compare(a.name, b.name))
}

// reconcile makes groups without a parent children of all, computes the groups' depths and updates ungrouped.
func (inv *Inventory) reconcile() error {
	if len(inv.groupList) > maxGroups {
		return inv.groupList[maxGroups].origin.errorf("the inventory has more than %d groups", maxGroups)
	}
	waiting := map[*group]int{}
	for _, g := range inv.groupList[1:] {
		if len(g.parents) == 0 {
			inv.all.link(g)
		}
		waiting[g] = len(g.parents)
	}
	inv.all.depth = 0
	for queue := []*group{inv.all}; len(queue) > 0; queue = queue[1:] {
		for _, child := range queue[0].children {
			if child.depth = max(child.depth, queue[0].depth+1); child.depth > maxGroupDepth {
				return child.origin.errorf("groups are nested more than %d deep at %q", maxGroupDepth, child.name)
			}
			if waiting[child]--; waiting[child] == 0 {
				queue = append(queue, child)
			}
		}
	}
	inv.updateUngrouped()
	for _, h := range inv.hostList {
		// A host in a group of its own name, as in "[bastion] bastion", is meant as a host.
		namesake := inv.groups[h.name]
		if namesake != nil && len(h.groups) > 0 && !slices.Contains(h.groups, namesake) {
			inv.warn(h.origin, "%q is the name of both a host and a group; to put the group inside %[2]q, list it under [%[2]s:children] (in YAML, children:)", h.name, h.groups[0].name)
		}
	}
	return nil
}

func (inv *Inventory) updateUngrouped() {
	grouped := func(h *host) bool {
		return slices.ContainsFunc(h.groups, func(g *group) bool { return g != inv.all && g != inv.ungrouped })
	}
	inv.ungrouped.hosts = slices.DeleteFunc(inv.ungrouped.hosts, grouped)
	for _, h := range inv.hostList {
		if grouped(h) {
			h.groups = slices.DeleteFunc(h.groups, func(g *group) bool { return g == inv.ungrouped })
		} else {
			inv.ungrouped.addHost(h)
		}
	}
}

// AddGroup makes a run-time group, so that group_vars/<name> applies. The groups among children
// that exist become its children, except any that would make a cycle.
//
// As with Ansible's group_by, no group changes its depth, so the precedence among the
// inventory's own groups stays as it was; a new group ranks as a child of all.
func (inv *Inventory) AddGroup(name string, children ...string) error {
	g, err := inv.runtimeGroup(name)
	for _, childName := range children {
		if child := inv.groups[childName]; child != nil && !g.within(child) {
			g.link(child)
		}
	}
	inv.derived = &derived{}
	return err
}

// AddHost adds a host that the sources lack, or adds one that they have to more groups.
// A fault in the variable files that this brings in is reported by the host's look-ups.
func (inv *Inventory) AddHost(name string, groups ...string) {
	h := inv.hosts[name]
	if h == nil {
		h = &host{name: name}
		inv.hosts[name] = h
		inv.hostList = append(inv.hostList, h)
		h.err = inv.readHostVars(h)
	}
	for _, groupName := range groups {
		g, err := inv.runtimeGroup(groupName)
		h.err = cmp.Or(h.err, err)
		g.addHost(h)
	}
	inv.updateUngrouped()
	inv.derived = &derived{}
}

func (inv *Inventory) runtimeGroup(name string) (*group, error) {
	if g := inv.groups[name]; g != nil {
		return g, nil
	}
	g := inv.ensureGroup(name, Origin{})
	inv.all.link(g)
	return g, inv.readGroupVars(g)
}
