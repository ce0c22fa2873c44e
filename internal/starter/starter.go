// Package starter writes a first inventory from a list of addresses.
package starter

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
)

// Options are what the addresses do not say.
type Options struct {
	// ControlPlanes is how many of the first hosts are control planes. Zero means three, or one of fewer hosts.
	ControlPlanes int
	User, KeyFile string
}

// Inventory is a cluster's hosts in their roles.
type Inventory struct {
	ControlPlanes, Etcd, Workers []string

	hosts   []host
	options Options
}

// New gives each host a name and its roles.
func New(addresses []string, o Options) (*Inventory, error) {
	hosts, err := nameHosts(addresses)
	if err != nil {
		return nil, err
	}
	planes := o.ControlPlanes
	switch {
	case planes < 0 || planes > len(hosts):
		return nil, fmt.Errorf("--control-planes is %d, and must be from 1 to the number of hosts, %d", planes, len(hosts))
	case planes == 0 && len(hosts) >= 3:
		planes = 3
	case planes == 0:
		planes = 1
	}
	var names []string
	for _, h := range hosts {
		names = append(names, h.name)
	}
	// An even member adds a way to fail and no tolerance.
	members := min(planes-1+planes%2, 5)
	inv := &Inventory{ControlPlanes: names[:planes], Etcd: names[:members], Workers: names[planes:], hosts: hosts, options: o}
	if len(inv.Workers) < 2 {
		// A drain needs somewhere to move pods to.
		inv.Workers = names
	}
	return inv, nil
}

// nameHosts parses the addresses, refuses duplicates, and names the hosts that have no name node1, node2 and so on.
func nameHosts(addresses []string) ([]host, error) {
	if len(addresses) == 0 {
		return nil, errors.New("name at least one host")
	}
	var hosts []host
	names, machines := map[string]bool{"": false}, map[host]bool{}
	for _, arg := range addresses {
		parsed, err := parseHosts(arg)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", arg, err)
		}
		for _, h := range parsed {
			machine := host{address: strings.ToLower(h.address), port: h.port}
			if machine.port == 0 {
				machine.port = 22
			}
			switch {
			case machines[machine]:
				return nil, fmt.Errorf("%s is given twice", h.address)
			case names[h.name]:
				return nil, fmt.Errorf("two hosts are named %s", h.name)
			}
			machines[machine], names[h.name] = true, h.name != ""
		}
		hosts = append(hosts, parsed...)
	}
	next := 0
	for i := range hosts {
		for hosts[i].name == "" {
			next++
			if candidate := fmt.Sprintf("node%d", next); !names[candidate] {
				hosts[i].name = candidate
			}
		}
	}
	return hosts, nil
}

// YAML returns the inventory as the text of hosts.yaml.
func (inv *Inventory) YAML() []byte {
	lines := []string{
		"# `spray check` validates this file, and `spray cluster` installs what it describes.",
		"all:",
		"  vars:",
		"    kube_version: " + release.Default().Bare() + "  # `spray upgrade --to VERSION` moves the cluster on; then change it here",
		"    kube_network_plugin: flannel",
		"    enable_network_policy: true",
	}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if inv.options.User != "" {
		add("    ansible_user: %s", scalar(inv.options.User))
	} else {
		add("    # ansible_user: ubuntu  # root, or a user with sudo")
	}
	if inv.options.KeyFile != "" {
		add("    ansible_ssh_private_key_file: %s", scalar(inv.options.KeyFile))
	}
	add("  # A host's name here becomes its node's name. To keep the cluster's traffic off the")
	add("  # network of a host's default route, give the host an address as `ip`.")
	add("  hosts:")
	for _, h := range inv.hosts {
		add("    %s:", scalar(h.name))
		if h.address != h.name {
			add("      ansible_host: %s", scalar(h.address))
		}
		if h.port != 0 {
			add("      ansible_port: %d", h.port)
		}
		if h.user != "" {
			add("      ansible_user: %s", scalar(h.user))
		}
	}
	group := func(name string, members []string) {
		add("    %s:\n      hosts:", name)
		for _, member := range members {
			add("        %s:", scalar(member))
		}
	}
	add("  children:")
	group("kube_control_plane", inv.ControlPlanes)
	group("etcd", inv.Etcd)
	group("kube_node", inv.Workers)
	return []byte(strings.Join(lines, "\n") + "\n")
}

var (
	plain    = regexp.MustCompile(`^([A-Za-z/]|~/)[-\w./]*$|^\d+(\.\d+){3}$`)
	keywords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
)

// scalar quotes all that Ansible's YAML 1.1 might read as something other than this text.
func scalar(s string) string {
	if plain.MatchString(s) && !slices.Contains(keywords, strings.ToLower(s)) {
		return s
	}
	quoted, _ := json.Marshal(s) // a string always marshals
	if strings.Contains(s, "{") {
		return "!unsafe " + string(quoted)
	}
	return string(quoted)
}
