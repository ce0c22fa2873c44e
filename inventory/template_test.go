package inventory_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/spray/spray/inventory"
)

// The answers in templates.json are those of ansible-core 2.17.6 with the ansible.utils collection.
func TestTemplatesAgreeWithAnsible(t *testing.T) {
	cases := decode[[]struct {
		Template string
		Want     any
		Fails    bool
	}](t)(os.ReadFile("testdata/templates.json"))
	inv := loadOptions(t, inventory.Options{Sources: []string{"h,"}, ExtraVars: []string{"@testdata/template_vars.yml"}})
	for _, c := range cases {
		v, _, err := inv.Scope("h", &inventory.Environment{Defaults: map[string]any{"it": c.Template}}).Lookup("it")
		if (err != nil) != c.Fails {
			t.Errorf("%s: error %v, want failure %v", c.Template, err, c.Fails)
			continue
		}
		equal(t, c.Template, decode[any](t)(json.Marshal(v.Data)), c.Want)
	}
}

func TestTextIsAsTyped(t *testing.T) {
	s := files{
		"hosts":              "h inline=1.10\n[all:vars]\nnoted=1.20 # old\n",
		"group_vars/all.yml": "v: 1.30\none: '{{ v }}'\ntwo: '{{one}}'\nglued: 'v{{ v }}'\nmode: 0644\nnothing:\nflag: yes\n",
	}.load(t).Scope("h", nil)
	for name, want := range map[string]string{
		"inline": "1.10", "noted": "1.20", "v": "1.30", "one": "1.30", "two": "1.30", "glued": "v1.3", "mode": "0644", "nothing": "", "flag": "yes",
	} {
		equal(t, name, lookup(t, s, name).Text, want)
	}
	hasVars(t, s, map[string]any{"v": 1.3, "one": 1.3, "mode": 420})
}

func TestDefaultsLieBelowTheInventory(t *testing.T) {
	inv := files{"hosts": "a base=/srv\nb\n"}.load(t)
	env := &inventory.Environment{Defaults: map[string]any{"base": "/opt", "dir": "{{ base }}/bin", "ports": []int{1}, "bad": "{{ nope }}"}}
	equal(t, "a", lookup(t, inv.Scope("a", env), "dir"), inventory.Value{Data: "/srv/bin", Text: "/srv/bin", Default: true})
	b := inv.Scope("b", env)
	hasVars(t, b, map[string]any{"dir": "/opt/bin", "ports": []any{1}})
	_, set := b.Origin("base")
	equal(t, "set by the inventory", set, false)
	equal(t, "names", b.Names(), nil)
	_, found, err := b.Lookup("absent")
	if found || err != nil {
		t.Errorf("absent: found %v, error %v", found, err)
	}
}

func TestAnsiblesOwnVariables(t *testing.T) {
	inv := files{
		"hosts": "[b]\nn1.example.com ip=10.0.0.1\nn2 ip=10.0.0.2\n[a:children]\nb\n",
		"group_vars/all.yml": `
me: "{{ inventory_hostname_short }} {{ group_names | join('+') }} {{ groups.a.index(inventory_hostname) }}"
url: "https://{{ ip }}"
urls: "{{ groups['a'] | map('extract', hostvars, 'url') | list }}"
own: "{{ vars['ip'] }} {{ hostvars[inventory_hostname].ip }}"
has: "{{ 'n2' in hostvars }} {{ hostvars.n9 is defined }} {{ hostvars.n2.nope | default('-') }}"
matching: "{{ query('inventory_hostnames', 'a:!n2') }}"
credentials: "{{ inventory_dir }}/credentials"`,
	}.load(t)
	hasVars(t, inv.Scope("n1.example.com", nil), map[string]any{"me": "n1 a+b 0", "own": "10.0.0.1 10.0.0.1"})
	hasVars(t, inv.Scope("n2", nil), map[string]any{
		"me": "n2 a+b 1", "own": "10.0.0.2 10.0.0.2", "urls": []any{"https://10.0.0.1", "https://10.0.0.2"}, "has": "True False -",
		"matching": []any{"n1.example.com"}, "credentials": inv.Dir() + "/credentials", "inventory_dir": inv.Dir(),
	})
}

func TestSharedResultsNeverLeakBetweenHosts(t *testing.T) {
	inv := files{
		"hosts": "plain\nown base=x\nextra suffix=-s\nagain\n[g]\ngrouped\n[g:vars]\nsuffix=-g\n",
		"group_vars/all.yml": `
base: b
inner: "{{ base }}{{ suffix | default('') }}"
outer: "<{{ inner }}>"
strict: "{{ suffix }}"
guarded: "{{ strict | default('none') }}"
list: [1]
grown: "{% set _ = list.append(inventory_hostname) %}{% set _ = groups.g.append(1) %}{{ list }}"`,
	}.load(t)
	want := map[string][2]string{
		"plain": {"<b>", "none"}, "own": {"<x>", "none"}, "extra": {"<b-s>", "-s"}, "again": {"<b>", "none"}, "grouped": {"<b-g>", "-g"},
	}
	for _, first := range inv.Hosts() {
		env := &inventory.Environment{}
		visit := func(host string) {
			hasVars(t, inv.Scope(host, env), map[string]any{"outer": want[host][0], "guarded": want[host][1], "grown": []any{1, host}, "list": []any{1}})
		}
		visit(first)
		var wg sync.WaitGroup
		for host := range want {
			wg.Go(func() { visit(host) })
		}
		wg.Wait()
	}
	equal[any](t, "groups.g", lookup(t, inv.Scope("own", nil), "groups").Data.(map[string]any)["g"], []any{"grouped"})
}

func TestFacts(t *testing.T) {
	inv := files{"hosts": "a\nb\n", "group_vars/all.yml": `
arch: "{{ ansible_architecture | default('none') }}"
indirect: "{{ arch | default('x') }}"
modern: "{{ ansible_facts.default_ipv4.address }} {{ ansible_default_ipv4['address'] }}"
peer: "{{ hostvars.b.ansible_architecture }}"
login: "{{ ansible_user | default('root') }}"`}.load(t)
	before := inv.Scope("a", nil)
	hasVars(t, before, map[string]any{"login": "root"})
	for _, name := range []string{"arch", "indirect", "modern", "peer"} {
		if _, _, err := before.Lookup(name); !errors.Is(err, inventory.ErrNeedsFacts) {
			t.Errorf("%s: got %v, want ErrNeedsFacts", name, err)
		}
	}
	env := &inventory.Environment{Facts: func(host string) (map[string]any, bool) {
		return map[string]any{"ansible_architecture": "arch-" + host, "default_ipv4": map[string]string{"address": "10.0.0.1"}}, true
	}}
	hasVars(t, inv.Scope("a", env), map[string]any{"indirect": "arch-a", "modern": "10.0.0.1 10.0.0.1", "peer": "arch-b"})
	hasVars(t, inv.Scope("b", env), map[string]any{"indirect": "arch-b"})

	// A fact with a plain name, which only one host has.
	env = &inventory.Environment{Defaults: map[string]any{"v": "{{ gpu | default('no') }}"}, Facts: func(host string) (map[string]any, bool) {
		return map[string]map[string]any{"b": {"gpu": "yes"}}[host], true
	}}
	hasVars(t, inv.Scope("a", env), map[string]any{"v": "no"})
	hasVars(t, inv.Scope("b", env), map[string]any{"v": "yes"})
}

func TestTemplateErrorsNameTheDefinitionAtFault(t *testing.T) {
	var doubling, chain strings.Builder
	for i := range 120 {
		fmt.Fprintf(&doubling, "d%d: '{{ d%d }}{{ d%[2]d }}'\n", i, i+1)
		fmt.Fprintf(&chain, "c%d: '{{ c%d }}'\n", i, i+1)
	}
	s := files{"hosts": "h\n", "group_vars/all/long.yml": chain.String(), "group_vars/all/wide.yml": doubling.String() + "d40: x",
		"group_vars/all/a.yml": `top: "{{ middle }}"
middle: "{{ nope }}"
ping: "{{ pong }}"
pong: "{{ ping }}"
syntax: "{{ a b }}"
filter: "{{ 1 | frobnicate }}"
plugin: "{{ lookup('dig', 'x') }}"
wide: "{{ range(10**12) }}"
long: "{{ 'x' * 10**12 }}"
endless: "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"
cyclic: "{% set l = [] %}{{ l.append(l) }}{{ l }}"
slow: "{% set l = range(9999) %}{% for a in l %}{% for b in l %}{% set c = l + l %}{% endfor %}{% endfor %}"
deep: "{{ ` + strings.Repeat("(", 5000) + ` }}"`}.load(t).Scope("h", nil)
	for name, want := range map[string]string{
		"top":     "a.yml:2: middle: nope is not defined (needed for top)",
		"ping":    "a.yml:3: ping: it refers to itself: ping -> pong -> ping",
		"syntax":  `a.yml:5: syntax: template syntax: expected the end of the tag, found "b"`,
		"filter":  "a.yml:6: filter: the filter frobnicate is not supported",
		"plugin":  "a.yml:7: plugin: the look-up dig is not supported",
		"wide":    "more than 200000 items",
		"long":    "more than 4 MiB",
		"endless": "calls itself",
		"cyclic":  "contains itself",
		"slow":    "steps",
		"deep":    "nested too deeply",
		"c0":      "more than 100 deep",
		"d0":      "more than 4 MiB",
	} {
		_, _, err := s.Lookup(name)
		failsWith(t, err, want)
		if e, ok := errors.AsType[*inventory.Error](err); !ok || e.Origin.Line == 0 {
			t.Errorf("%s: %v has no line", name, err)
		}
	}
}

func TestPasswordLookup(t *testing.T) {
	inv := files{"hosts": "a\nb\n", "old.creds": "kept salt=abc\n", "group_vars/all.yml": `
key: "{{ lookup('password', inventory_dir + '/credentials/key.creds length=64 chars=hexdigits') }}"
pin: "{{ lookup('ansible.builtin.password', '/dev/null', length=6, chars=['digits']) }}"
old: "{{ lookup('password', 'old.creds') }}"`}.load(t)
	key := lookup(t, inv.Scope("a", nil), "key").Text
	if !regexp.MustCompile(`^[0-9a-fA-F]{64}$`).MatchString(key) {
		t.Errorf("key is %q", key)
	}
	if _, err := os.Stat("credentials"); !os.IsNotExist(err) {
		t.Errorf("without WriteFiles, the directory was made: %v", err)
	}
	hasVars(t, inv.Scope("b", &inventory.Environment{WriteFiles: true}), map[string]any{"key": key, "old": "kept"})
	stored, err := os.ReadFile("credentials/key.creds")
	check(t, err)
	equal(t, "stored", string(stored), key+"\n")
	info, err := os.Stat("credentials/key.creds")
	check(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	equal(t, "first secret", inv.Secrets()[0], key)
	if pin := lookup(t, inv.Scope("a", nil), "pin").Text; !regexp.MustCompile(`^\d{6}$`).MatchString(pin) {
		t.Errorf("pin is %q", pin)
	}
}

func TestFileAndEnvironmentLookups(t *testing.T) {
	t.Setenv("SPRAY_TEST_PROXY", "{{ not a template")
	s := files{"hosts": "h\n", "files/ca.pem": "CERT\n", "motd.j2": "on {{ inventory_hostname }}\n", "loop.j2": "{{ lookup('template', 'loop.j2') }}",
		"group_vars/all.yml": `
proxy: "{{ lookup('env', 'SPRAY_TEST_PROXY') }}"
again: "{{ proxy }}"
ca: "{{ lookup('file', 'ca.pem') }}"
found: "{{ query('fileglob', 'files/*.pem') | map('basename') }}"
names: "{{ query('varnames', '^a', 'oxy$') }}"
lines: "{{ query('lines', 'echo a; echo b') }}"
motd: "{{ lookup('template', 'motd.j2') }}"
loop: "{{ lookup('template', 'loop.j2') }}"`}.load(t).Scope("h", nil)
	hasVars(t, s, map[string]any{"again": "{{ not a template", "ca": "CERT", "found": []any{"ca.pem"}, "motd": "on h\n",
		"names": []any{"again", "proxy"}, "lines": []any{"a", "b"}})
	_, _, err := s.Lookup("loop")
	failsWith(t, err, "more than 100 deep")
}

func TestPlaybookDir(t *testing.T) {
	for file, want := range map[string]string{"cluster.yml": "", "playbooks/cluster.yml": "playbooks"} {
		inv := files{"hosts": "h\n", file: ""}.load(t)
		equal(t, file, lookup(t, inv.Scope("h", nil), "playbook_dir").Text, filepath.Join(inv.Dir(), want))
	}
}

func TestDefinitions(t *testing.T) {
	inv := files{"hosts": "n[1:9] a=1\n", "group_vars/all.yml": `
b: ["{{ x | default(y) }}", {k: "{% for i in z %}{{ i }}{{ loop.index }}{% endfor %}{{ lookup('env', 'E') }}"}]
c: "{{ hostvars[h].ip }} {{ l | map('extract', hostvars, 'port') }} {{ lookup('vars', 'v') }}"
d: "{{ broken"`}.load(t, "e=1")
	var got []string
	for _, d := range inv.Definitions() {
		got = append(got, fmt.Sprint(d.Name, " ", filepath.ToSlash(d.Origin.String()), " ", d.Uses, " ", d.Err != nil))
	}
	equal(t, "definitions", got, []string{
		"e -e [] false", "b group_vars/all.yml:2 [x y z] false", "c group_vars/all.yml:3 [h hostvars ip l port v] false",
		"d group_vars/all.yml:4 [] true", "a hosts:1 [] false",
	})
}
