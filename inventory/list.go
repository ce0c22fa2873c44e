package inventory

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

var listStyle = py.JSON{Indent: "    ", SortKeys: true, Strict: true}

// List returns what ansible-inventory --list prints: groups, and variables as they are written.
func (inv *Inventory) List() ([]byte, error) {
	hostvars := py.NewDict()
	encoded, size := map[*variable]py.RawJSON{}, 0
	for _, h := range inv.hostList {
		if h.err != nil {
			return nil, h.err
		}
		s, values := inv.Scope(h.name, nil), py.NewDict()
		for _, name := range s.listedNames() {
			v := s.defined(name)
			if encoded[v] == "" {
				encoded[v] = py.RawJSON(listStyle.Append(nil, v.listed(), 4))
			}
			if size += len(name) + len(encoded[v]); size > maxListing {
				return nil, fmt.Errorf("the listing is larger than %d MiB; ask for one host with --host", maxListing>>20)
			}
			values.Set(name, encoded[v])
		}
		if len(values.Keys()) > 0 {
			hostvars.Set(h.name, values)
		}
	}
	listing := py.NewDict("_meta", py.NewDict("hostvars", hostvars))
	for _, g := range inv.groupList {
		entry := py.NewDict()
		if len(g.hosts) > 0 && g != inv.all {
			entry.Set("hosts", py.Strings(hostNames(g.hosts)))
		}
		if len(g.children) > 0 {
			entry.Set("children", py.Strings(groupNames(g.children)))
		}
		if len(entry.Keys()) > 0 {
			listing.Set(g.name, entry)
		}
	}
	return append(listStyle.Append(nil, listing, 0), '\n'), nil
}

// listedNames returns Names without those that Ansible reserves, even where an inventory sets them.
func (s *Scope) listedNames() []string {
	return slices.DeleteFunc(s.Names(), func(name string) bool {
		switch name {
		case "inventory_dir", "inventory_file", "inventory_hostname", "inventory_hostname_short", "groups", "group_names", "omit",
			"playbook_dir", "ansible_config_file", "ansible_diff_mode", "ansible_facts", "ansible_forks", "ansible_inventory_sources",
			"ansible_limit", "ansible_playbook_python", "ansible_run_tags", "ansible_skip_tags", "ansible_verbosity", "ansible_version":
			return true
		}
		return false
	})
}

// listed returns the value as written, with Ansible's markers for encrypted and unsafe text.
func (v *variable) listed() any {
	value, _ := py.Map(v.raw, func(leaf any) (any, error) {
		switch leaf := leaf.(type) {
		case *yamldoc.Vault:
			return py.NewDict("__ansible_vault", leaf.Ciphertext), nil
		case yamldoc.Unsafe:
			return py.NewDict("__ansible_unsafe", string(leaf)), nil
		}
		return leaf, nil
	})
	return value
}

// HostVars returns what ansible-inventory --host prints. With rendered, templates are evaluated;
// a variable that cannot be stays as it is written, and Warnings says why.
func (inv *Inventory) HostVars(host string, rendered bool) ([]byte, error) {
	if inv.hosts[host] == nil {
		names, err := inv.Match(host)
		if err != nil {
			return nil, err
		}
		if len(names) != 1 {
			return nil, fmt.Errorf("%q matches %d hosts; name one", host, len(names))
		}
		host = names[0]
	}
	s, values := inv.Scope(host, nil), py.NewDict()
	for _, name := range s.listedNames() {
		v := s.defined(name)
		values.Set(name, v.listed())
		if !rendered {
			continue
		}
		if r, err := s.evaluate(v, nil); err == nil {
			values.Set(name, r.value)
		} else {
			inv.warnings.add(placeError(v, err).Error() + "; " + name + " is shown as written")
		}
	}
	return append(listStyle.Append(nil, values, 0), '\n'), s.host.err
}

// Graph returns what ansible-inventory --graph prints for a group; "" means all.
func (inv *Inventory) Graph(groupName string) ([]byte, error) {
	groupName = cmp.Or(groupName, "all")
	root := inv.groups[groupName]
	if root == nil {
		return nil, fmt.Errorf("the inventory has no group %q", groupName)
	}
	var out bytes.Buffer
	line := func(depth int, text string) {
		if depth > 0 {
			out.WriteString(strings.Repeat("  |", depth) + "--")
		}
		out.WriteString(text + "\n")
	}
	var draw func(g *group, depth int)
	draw = func(g *group, depth int) {
		// A group is drawn under each of its parents, which can multiply without bound.
		if out.Len() > maxInput {
			return
		}
		line(depth, "@"+g.name+":")
		for _, child := range g.children {
			draw(child, depth+1)
		}
		if g != inv.all {
			for _, h := range g.hosts {
				line(depth+1, h.name)
			}
		}
	}
	if draw(root, 0); out.Len() > maxInput {
		return nil, fmt.Errorf("the graph is %w", errTooLarge)
	}
	return out.Bytes(), nil
}
