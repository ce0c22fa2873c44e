package inventory_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spray/spray/inventory"
)

// large makes a YAML inventory with 200 names to look up: 100 plain values, 30 templates
// that hold for all hosts, 10 that differ by host, 30 defaults and 30 that are not set.
func large(hosts int) (f files, names []string, env *inventory.Environment) {
	var all, members, vars strings.Builder
	for i := range hosts {
		fmt.Fprintf(&all, "    n%d:\n      ansible_host: 10.1.%d.%d\n      ip: 10.2.%[2]d.%[3]d\n", i, i/250, i%250)
		fmt.Fprintf(&members, "        n%d:\n", i)
	}
	env = &inventory.Environment{Defaults: map[string]any{}, Facts: func(string) (map[string]any, bool) { return nil, true }}
	for i := range 200 {
		name := fmt.Sprint("v", i)
		names = append(names, name)
		switch {
		case i < 100:
			fmt.Fprintf(&vars, "%s: value\n", name)
		case i == 100:
			fmt.Fprintf(&vars, "%s: \"{{ groups.node | map('extract', hostvars, 'ip') | join(',') }}{{ unset | default('') }}\"\n", name)
		case i < 130:
			fmt.Fprintf(&vars, "%s: \"{{ v1 }}/{{ '10.0.0.0/16' | ipaddr(%d) }}\"\n", name, i)
		case i == 130:
			fmt.Fprintf(&vars, "%s: \"{{ groups.node.index(inventory_hostname) }}\"\n", name)
		case i < 140:
			fmt.Fprintf(&vars, "%s: \"https://{{ ip }}/{{ inventory_hostname | upper }}\"\n", name)
		case i < 170:
			env.Defaults[name] = "{{ v2 }}/default"
		}
	}
	return files{
		"hosts":               "all:\n  hosts:\n" + all.String() + "  children:\n    node:\n      hosts:\n" + members.String(),
		"group_vars/node.yml": vars.String(),
	}, names, env
}

func resolveAll(t testing.TB, names []string, env *inventory.Environment) {
	inv := loadOptions(t, inventory.Options{Sources: []string{"hosts"}})
	for _, host := range inv.Hosts() {
		s := inv.Scope(host, env)
		for _, name := range names {
			if _, _, err := s.Lookup(name); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func BenchmarkLoadAndResolve5000Hosts(b *testing.B) {
	f, names, env := large(5000)
	f.enter(b)
	b.ReportAllocs()
	for b.Loop() {
		resolveAll(b, names, env)
	}
}

func TestCostGrowsLinearlyWithHosts(t *testing.T) {
	cost := func(hosts int) uint64 {
		f, names, env := large(hosts)
		f.enter(t)
		return allocated(func() { resolveAll(t, names, env) })
	}
	if small, big := cost(250), cost(1000); big > 5*small {
		t.Errorf("250 hosts allocate %d bytes, and 1000 allocate %d", small, big)
	}
}
