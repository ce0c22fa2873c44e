package inventory_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/spray/spray/inventory"
)

func TestINIValues(t *testing.T) {
	type m = map[string]any
	for _, c := range []struct {
		written           string
		onHost, underVars any
	}{
		{`"7"`, 7, "7"},
		{`{"k":"v"}`, "{k:v}", m{"k": "v"}},
		{`'{"k": [1, None]}'`, m{"k": []any{1, nil}}, `{"k": [1, None]}`},
		{`word # note`, "word", "word # note"},
		{`7 # note`, 7, 7},
		{`a#b`, "a", "a#b"},
		{`a\ b`, "a b", `a\ b`},
		{`False`, false, false},
		{`false`, "false", "false"},
		{`2.50`, 2.5, 2.5},
		{`007`, "007", "007"},
		{`3,4`, []any{3, 4}, []any{3, 4}},
		{`10.0.0.1`, "10.0.0.1", "10.0.0.1"},
		{``, "", ""},
	} {
		s := files{"hosts": fmt.Sprintf("h a=%s\n[all:vars]\nb = %[1]s\n", c.written)}.load(t).Scope("h", nil)
		equal(t, c.written, []any{lookup(t, s, "a").Data, lookup(t, s, "b").Data}, []any{c.onHost, c.underVars})
	}
}

func TestYAMLValues(t *testing.T) {
	for written, want := range map[string]any{
		"on": true, "No": false, "n": "n", "'yes'": "yes", "017": 15, "08": "08", "1:30": 90, "2e3": "2e3", "2.0e+3": 2000.0,
		"0x10": 16, "1_000": 1000, "~": nil, "2024-01-02": "2024-01-02", "!!str 5": "5", "!unsafe '{{ x }}'": "{{ x }}",
		`["a\/b", 'a\/b', http://h/?q=1]`:          []any{"a/b", `a\/b`, "http://h/?q=1"},
		"{a: 1, a: 2}":                             map[string]any{"a": 2},
		"{b: 0, <<: [{a: 1, b: 1}, {a: 2, c: 2}]}": map[string]any{"a": 1, "b": 0, "c": 2},
	} {
		s := files{"hosts": "h\n", "group_vars/all": "v: " + written}.load(t).Scope("h", nil)
		equal(t, written, lookup(t, s, "v").Data, want)
	}
}

func TestRangesAndPorts(t *testing.T) {
	inv := files{"hosts": "n[08:10]\nr[a:e:4]-[1:2]:2222\n[fd00::1]:22\nfd00::2\nme@h:22\nn08:99\n"}.load(t)
	equal(t, "hosts", inv.Hosts(), []string{"n08", "n09", "n10", "ra-1", "ra-2", "re-1", "re-2", "fd00::1", "fd00::2", "me@h:22"})
	hasVars(t, inv.Scope("re-2", nil), map[string]any{"ansible_port": 2222})
	equal(t, "a port on a later mention", inv.Scope("n08", nil).Names(), nil)
	equal(t, "origin", inv.HostOrigin("ra-2").String(), "hosts:2")
}

// Each level sets its own variable and those of every stronger level.
func TestPrecedence(t *testing.T) {
	levels := []string{"all_inline", "parent_inline", "child_inline", "all_file", "parent_file", "child_file", "host_inline", "host_file", "extra"}
	from := func(level int, format string) (s string) {
		for _, name := range levels[level:] {
			s += fmt.Sprintf(format, name, levels[level])
		}
		return s
	}
	s := files{
		"hosts": "[a_child]\nh " + from(6, "%s=%s ") + "\n[z_parent:children]\na_child\n[all:vars]\n" + from(0, "%s=%s\n") +
			"[z_parent:vars]\n" + from(1, "%s=%s\n") + "[a_child:vars]\n" + from(2, "%s=%s\n"),
		"group_vars/all.yml":        from(3, "%s: %s\n"),
		"group_vars/z_parent.yaml":  from(4, "%s: %s\n"),
		"group_vars/a_child/x/vars": from(5, "%s: %s\n"),
		"host_vars/h.yml":           from(7, "%s: %s\n"),
	}.load(t, from(8, "%s=%s")).Scope("h", nil)
	for _, name := range levels {
		equal(t, name, lookup(t, s, name).Text, name)
	}
	equal(t, "origin", lookup(t, s, "parent_file").Origin.String(), "group_vars/z_parent.yaml:1")
	equal(t, "origin", lookup(t, s, "extra").Origin.String(), "-e")
}

func TestSiblingsAndVariableFiles(t *testing.T) {
	inv := files{
		"hosts":                    "[c]\nh\n[b]\nh\n[a]\nh\n[a:vars]\nansible_group_priority=2\np=a\n[b:vars]\np=b\nq=b\n[c:vars]\np=c\nq=c\n",
		"group_vars/all/Z.yml":     "order: upper\nm: {a: 1}",
		"group_vars/all/a.json":    "{\n\t\"order\": \"lower\", \"m\": {\"b\": 1e3}}",
		"group_vars/all/z.yml.bak": "order: backup",
		"group_vars/all/z~":        "order: backup",
		"group_vars/all/.z.yml":    "dot: 1",
		"group_vars/all.yml":       "hidden: 1",
		"group_vars/unused.yml":    "{{{",
	}.load(t)
	s := inv.Scope("h", nil)
	hasVars(t, s, map[string]any{"p": "a", "q": "c", "order": "lower", "m": map[string]any{"b": 1000.0}})
	equal(t, "names", s.Names(), []string{"m", "order", "p", "q"})
	equal(t, "warnings", inv.Warnings(), []string{
		"group_vars/all/z.yml.bak: not read, because the name does not end in .yml, .yaml or .json",
		"group_vars/all.yml: not read, because group_vars/all hides it, as in Ansible; merge the two",
	})
}

func TestSeveralSources(t *testing.T) {
	files{
		"one/a.yml": "g:\n  hosts: {x: }", "one/sub/b": "[p:children]\ng\n", "one/inventory.ini": "stale\n", "one/values.yml": "- 1\n",
		"one/README.md": "some words\n", "one/credentials/k": "a b\n", "one/group_vars/g.yml": "v: one\nw: one",
		"two/inventory.ini": "[g]\ny\n", "two/group_vars/p.yml": "v: two",
	}.enter(t)
	inv := loadOptions(t, inventory.Options{Sources: []string{"one", "two", "z:2222,"}})
	equal(t, "hosts", inv.Hosts(), []string{"x", "y", "z"})
	equal(t, "p", inv.Members("p"), []string{"x", "y"})
	equal(t, "ungrouped", inv.Members("ungrouped"), []string{"z"})
	equal(t, "unknown", inv.Members("nope"), nil)
	equal(t, "warnings", len(inv.Warnings()), 2)
	hasVars(t, inv.Scope("y", nil), map[string]any{"v": "two", "w": "one", "inventory_dir": strings.TrimSuffix(inv.Dir(), "one") + "two"})
}

func TestPipedSourceWithADirectoryOfVariables(t *testing.T) {
	files{"cluster/group_vars/all.yml": "dir: '{{ inventory_dir | basename }}'"}.enter(t)
	r, w, err := os.Pipe()
	check(t, err)
	_, err = w.WriteString("h\n")
	check(t, errors.Join(err, w.Close()))
	inv := loadOptions(t, inventory.Options{Sources: []string{fmt.Sprint("/dev/fd/", r.Fd()), "cluster"}})
	check(t, r.Close())
	hasVars(t, inv.Scope("h", nil), map[string]any{"dir": "cluster"})
}

func TestExtraVars(t *testing.T) {
	s := files{"hosts": "h\n", "more.yml": "f: 1\nlast: file"}.load(t,
		`n=1 q='a b' t={{ n ~ 'x' }} eq=a=b empty=`, `{"j": [1]}`, `{y: yes}`, "@more.yml", "last=flag").Scope("h", nil)
	hasVars(t, s, map[string]any{"n": "1", "q": "a b", "t": "1x", "eq": "a=b", "empty": "", "j": []any{1}, "y": true, "f": 1, "last": "flag"})
	for arg, want := range map[string]string{
		"more.yml": `"more.yml" is not name=value`, "./more.yml": "-e @./more.yml", "a=1 b": "what follows a", "a='b": "not closed",
		"[1]": "-e: the top level must be a map", "{a": "-e: invalid YAML", "@absent": "absent: no such file",
	} {
		_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{"hosts"}, ExtraVars: []string{arg}})
		failsWith(t, err, want)
	}
}

func TestEncodingsGiveTheSameResult(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			s, err := unicode.UTF16(order, bom).NewEncoder().String(s)
			check(t, err)
			return s
		}
	}
	ends := func(end string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, "\n", end) }
	}
	for _, hosts := range []string{"[g]\nh a=é\n[g:vars]\nb=c\n", "g:\n  hosts:\n    h: {a: é}\n  vars:\n    b: c\n"} {
		want := decode[any](t)(files{"hosts": hosts, "group_vars/g": "d: e\n"}.load(t).List())
		for name, change := range map[string]func(string) string{
			"CRLF": ends("\r\n"), "CR": ends("\r"), "trailing space": ends("  \n"), "trailing tab": ends("\t\n"),
			"BOM":             func(s string) string { return "\ufeff" + s },
			"Latin-1 comment": func(s string) string { return "# caf\xe9\n" + s },
			"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
			"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
		} {
			equal(t, name, decode[any](t)(files{"hosts": change(hosts), "group_vars/g": change("d: e\n")}.load(t).List()), want)
		}
	}
}

func TestBrokenInventoriesNameFileLineAndCause(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
	}
	nested := "[g0]\n"
	for i := range 150 {
		nested += fmt.Sprintf("[g%d:children]\ng%d\n", i+1, i)
	}
	const vars = "group_vars/all.yml"
	for _, c := range []struct {
		file, text string
		line       int
		cause      string
	}{
		{"hosts", "[a]\nh\n[b:children]\nc\n", 4, `"c", which is not defined`},
		{"hosts", "h\n[b:vars]\nx=1\n", 2, "not defined"},
		{"hosts", "[a:children]\nb\n[b:children]\na\n", 4, "contain itself"},
		{"hosts", "[a:child]\n", 1, "not a kind of section"},
		{"hosts", "[a b]\n", 1, "without spaces"},
		{"hosts", "[a\n", 1, "no closing ]"},
		{"hosts", "[a] ; note\n", 1, "only a # comment"},
		{"hosts", "\nh ip = 1\n", 2, "no space around ="},
		{"hosts", "h a='b\n", 1, "quote is not closed"},
		{"hosts", "h a=1 ; note\n", 1, "starts with #"},
		{"hosts", "h a=1\u00a0b=2\n", 1, "no-break space"},
		{"hosts", "h\u200b\n", 1, "U+200B"},
		{"hosts", "h\x00\n\x00", 1, "save it as UTF-8"},
		{"hosts", "\xff\xfe\x00\x00h\x00\x00\x00", 1, "save it as UTF-8"},
		{"hosts", "h a=caf\xe9\n", 1, "not valid UTF-8"},
		{"hosts", "[all:vars]\na: 1\n", 2, "name=value"},
		{"hosts", "n[1:999999999]\n", 1, "more than 10000 hosts"},
		{"hosts", "n[1:999][1:999]\n", 1, "more than 10000 hosts"},
		{"hosts", "n[01:5]\n", 1, "equal length"},
		{"hosts", "n[1-5]\n", 1, "[first:last]"},
		{"hosts", nested, 100, "nested more than 100"},
		{"hosts", "#!/bin/sh\necho {}\n", 1, "chmod +x"},
		{"hosts", "```yaml\nall:\n```\n", 1, "Markdown fence"},
		{"hosts", "all:\n  hosts:\n    - a\n", 2, "with no dash"},
		{"hosts", "all:\n  hosts:\n    a\n    b\n", 2, "needs a colon"},
		{"hosts", "all:\n  hosts:\n    a: ip=1\n", 3, "map of variables"},
		{"hosts", "all:\n  hosts:\n    a:\n\tb:\n", 4, "tab"},
		{"hosts", "all:\n  hosts:\n    a:\n      x: 1\n    b:\n      x: 1\n   c:\n    d:\n", 7, "indentation"},
		{"hosts", "plugin: aws_ec2\n", 1, "ansible-inventory"},
		{"hosts", "a: 1\n", 1, "defines no group"},
		{"hosts", "{\"all\": {\n\"hosts\": {\"a\": null\n\"b\": null}}}\n", 3, "invalid JSON"},
		{"hosts", strings.Repeat("n[1:10000]\n", 99), 51, "more than 500000 times"},
		{vars, "a: 1\nb: {{ a }}\n", 2, "in quotes"},
		{vars, "a: 1\nb: {{ a }}/x\nc: 1\n", 2, "needs quotes"},
		{vars, "a: 1\nb: 'x\nc: 1\n", 2, "quote is not closed"},
		{vars, "a: 1\nb=2\nc: 1\n", 2, "not name=value"},
		{vars, "a: 1\nb: *nope\nc: 1\n", 2, "no anchor has that name"},
		{vars, "a: 1\n\tb: 2\n", 2, "tab"},
		{vars, "a:\n  b:\u00a01\n  c: 2\n", 2, "no-break space"},
		{vars, "a: !secret x\n", 1, "tag"},
		{vars, "a: &a [*a]\n", 1, "its own anchor"},
		{vars, "a: 1\n---\nb: 2\n", 2, "second YAML document"},
		{vars, "a:1\n", 1, "space after the colon"},
		{vars, "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), 1, "nested more than 200"},
		{vars, bomb, 18, "aliases expand"},
	} {
		f := files{"hosts": "h\n"}
		f[c.file] = c.text
		f.enter(t)
		_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{"hosts"}})
		e, ok := errors.AsType[*inventory.Error](err)
		if !ok || e.Origin != (inventory.Origin{File: c.file, Line: c.line}) || !strings.Contains(e.Err.Error(), c.cause) {
			t.Errorf("%.60q: got %v, want %s:%d with %q", c.text, err, c.file, c.line, c.cause)
		}
	}
}

func TestUnreadableSources(t *testing.T) {
	files{"big": "", "empty/README.md": ""}.enter(t)
	check(t, os.Truncate("big", 200<<20))
	for source, want := range map[string]string{"big": "big: larger than the limit", "absent": "absent: file does not exist", "empty": "no inventory file", "a/b,c/d": "repeat -i"} {
		_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{source}})
		failsWith(t, err, want)
	}
}

func TestAHostMayHaveItsGroupsName(t *testing.T) {
	for _, hosts := range []string{"[bastion]\nbastion\n", "[edge]\nbastion\n[bastion]\nbastion\n"} {
		if got := (files{"hosts": hosts}).load(t).Warnings(); len(got) > 0 {
			t.Errorf("%q: %q", hosts, got)
		}
	}
}

func TestLikelyMistakesAreWarnedOf(t *testing.T) {
	for hosts, want := range map[string]string{
		"[cp]\nh\n[etcd]\ncp\n":            "hosts:4: \"cp\" is the name of both a host and a group",
		"h password=a#b\n":                 "hosts:1: host h: a # inside a word",
		"[all:vars]\nuser=me # note\n":     "hosts:2: what looks like a comment",
		"[all]\nuser=me\n":                 "hosts:2: user=... is read as a host's name",
		"all:\n  hosts:\n  n1:\n":          "hosts:3: n1 is skipped",
		"all:\n  hosts:\n    a:\n    a:\n": "hosts:4: a is also set on line 3",
		"# nothing\n":                      "hosts: the file is empty",
	} {
		if got := (files{"hosts": hosts}).load(t).Warnings(); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("%q: got %q, want %q", hosts, got, want)
		}
	}
}
