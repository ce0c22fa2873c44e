package inventory_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/spray/spray/inventory"
)

// allocated returns the bytes that f allocates. They stand in for time, which would make a test flaky.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// aliases returns the entries of a YAML map that expands to about 10^levels values.
func aliases(levels int) string {
	text := "a1: &a1 [x,x,x,x,x,x,x,x,x,x]"
	for i := 2; i <= levels; i++ {
		text += fmt.Sprintf(", a%d: &a%[1]d [%s]", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return text
}

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestTooMuchInputIsRefused(t *testing.T) {
	const vars, tooMany = "group_vars/all.yml", "the inventory has more than 1000000 values"
	// Most of the quota is gone before each case's own text, so that this can be short.
	spent := "{" + aliases(5) + ", b: [*a5,*a5,*a5,*a5,*a5,*a5,*a5]}"
	list := "[" + strings.Repeat("1,", 100_000) + "1]"
	for name, c := range map[string]struct {
		files     files
		extraVars string
		want      string
	}{
		"YAML":              {files: files{vars: "a:\n" + strings.Repeat("- 1\n", 100_000)}, want: tooMany},
		"JSON":              {files: files{vars: `{"a": ` + list + "}"}, want: vars + ":1: " + tooMany},
		"aliases":           {files: files{vars: "{" + aliases(6) + "}"}, want: vars + ":1: aliases expand"},
		"-e JSON":           {extraVars: `{"a": ` + list + "}", want: "-e: " + tooMany},
		"-e text":           {extraVars: "a=" + list, want: "-e: " + tooMany},
		"-e aliases":        {extraVars: "{" + aliases(6) + "}", want: "-e: aliases expand"},
		"INI":               {files: files{"hosts": "[all:vars]\na=" + list}, want: "hosts:2: " + tooMany},
		"INI line":          {files: files{"hosts": "h a=" + strings.Repeat("x", 1<<20)}, want: "hosts:1: the line is longer than 1 MiB"},
		"Terraform":         {files: files{"hosts": `{"version": 4, "lineage": "l", "outputs": ` + list + "}"}, want: "hosts:1: " + tooMany},
		"a script":          {files: files{"hosts.sh": "#!/bin/sh\ncat out", "out": `{"g": ` + list + "}"}, want: "hosts.sh: " + tooMany},
		"an endless script": {files: files{"hosts.sh": "#!/bin/sh\nexec cat /dev/zero"}, want: "its output is larger than the limit of 32 MiB"},
		"definitions":       {files: files{"hosts": "n[1:10000]" + numbered(26, " v%d=1")}, want: "hosts:1: the inventory sets variables more than 250000 times"},
		"groups":            {files: files{"hosts": numbered(20_000, "[g%d]\n")}, want: "hosts:19999: the inventory has more than 20000 groups"},
	} {
		t.Run(name, func(t *testing.T) {
			source := "hosts"
			if c.files["hosts.sh"] != "" {
				source = "hosts.sh"
			}
			all := files{"hosts": "h\n"}
			for name, text := range c.files {
				all[name] = text
			}
			all.enter(t)
			_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{source}, ExtraVars: []string{spent, c.extraVars}})
			failsWith(t, err, c.want)
		})
	}
}

func TestALongListIsRefusedBeforeItIsParsed(t *testing.T) {
	text := "a:\n" + strings.Repeat("- 1\n", 1_100_000)
	files{"hosts": "h\n", "group_vars/all.yml": text}.enter(t)
	var err error
	cost := allocated(func() { _, err = inventory.Load(t.Context(), inventory.Options{Sources: []string{"hosts"}}) })
	if failsWith(t, err, "more than 1000000 values"); cost > 20*uint64(len(text)) {
		t.Errorf("%d bytes of text allocate %d", len(text), cost)
	}
}

func TestFilesCountTogether(t *testing.T) {
	half := "#" + strings.Repeat(" ", 17<<20)
	files{"hosts": "h\n" + half, "group_vars/all.yml": half}.enter(t)
	_, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{"hosts"}})
	failsWith(t, err, "group_vars/all.yml: with this, the inventory is larger than the limit of 32 MiB")
}

func TestALargeValueIsRefusedWhereItIsUsed(t *testing.T) {
	s := files{"hosts": "h\n", "group_vars/all.yml": "aliased: {" + aliases(5) + "}\n" + `
count: "{{ aliased.a5 | length }}"
list: "{{ range(150000) | list }}"
spelt: "{{ 'a,' * 150000 }}"
pieces: "{{ ('a,' * 300000).split(',') | length }}"
nested: "{{ [range(1000)] * 1000 }}"
mapped: "{{ range(100) | map('string') | map('indent', 4000000, true) | length }}"
appended: "{% set l = [] %}{% for i in range(100) %}{{ l.append('x' * 4000000) }}{% endfor %}"
copied: "{{ ([{'a': range(100000)}] * 100) | map('combine', {}) | length }}"
parsed: "{{ ('- 1\n' * 300000) | from_yaml | length }}"
grown: "{% set ns = namespace(l=[], s='') %}{% for i in range(5000) %}{% set ns.l = ns.l + [i] %}{% set ns.s = ns.s ~ '10.0.0.0 ' %}{% endfor %}{{ ns.l | length }}"
`}.load(t).Scope("h", nil)
	hasVars(t, s, map[string]any{"count": "10", "grown": "5000"})
	const values, items, memory = "it holds more than 100000 values", "more than 200000 items", "more than 64 MiB of memory"
	for name, want := range map[string]string{
		"aliased": "all.yml:1: aliased: " + values, "list": values, "spelt": values, "pieces": items, "nested": items,
		"mapped": memory, "appended": memory, "copied": memory, "parsed": "more than 200000 values",
	} {
		_, _, err := s.Lookup(name)
		failsWith(t, err, name+": ", want)
	}
}

func TestTheResultsOfAllHostsCountTogether(t *testing.T) {
	inv := files{"hosts": "n[01:40]\n", "group_vars/all.yml": `
shared: "{{ 'x' * 3000000 }}"
own: "{{ inventory_hostname * 1000000 }}"`}.load(t)
	var refused []string
	for _, host := range inv.Hosts() {
		lookup(t, inv.Scope(host, nil), "shared")
		if _, _, err := inv.Scope(host, nil).Lookup("own"); err != nil {
			failsWith(t, err, "all.yml:3: own: with this, the templates of all hosts make more than 64 MiB")
			refused = append(refused, host)
		}
	}
	equal(t, "refused", refused, inv.Hosts()[21:])
}

func TestATemplateOverAllHostsIsEvaluatedOnceForThem(t *testing.T) {
	for name, template := range map[string]string{
		"one host differs": "{{ groups.all | map('extract', hostvars, 'ip') | join(',') }},{{ more }}",
		"undefined":        "{{ groups.all | map('extract', hostvars, 'unset') | join(',') }}",
		"facts":            "{% for h in groups.all %}{{ hostvars[h].ansible_hostname }}{% endfor %}",
		"too large":        "{{ inventory_hostname }}{{ groups.all | list }}{{ range(10**9) }}",
	} {
		cost := func(hosts int) uint64 {
			inv := files{"hosts": fmt.Sprintf("first more=a\nn[1:%d]\n[all:vars]\nip=10.0.0.1\nmore=b\nv=%s\n", hosts, template)}.load(t)
			return allocated(func() {
				for _, host := range inv.Hosts() {
					if _, _, err := inv.Scope(host, nil).Lookup("v"); (err == nil) != (name == "one host differs") {
						t.Fatalf("%s: %v", name, err)
					}
				}
			})
		}
		if few, many := cost(200), cost(2000); many > 12*few {
			t.Errorf("%s: 200 hosts allocate %d bytes, and 2000 allocate %d", name, few, many)
		}
	}
}

func TestAFailureIsNotSharedWithHostsThatDiffer(t *testing.T) {
	inv := files{"hosts": "without\nwith n=1\nzero n=0\nagain\n[all:vars]\nv={{ 1 // n }}\n"}.load(t)
	for _, c := range [][2]string{{"without", "n is not defined"}, {"zero", "division by zero"}, {"again", "n is not defined"}} {
		_, _, err := inv.Scope(c[0], nil).Lookup("v")
		failsWith(t, err, c[1])
	}
	hasVars(t, inv.Scope("with", nil), map[string]any{"v": "1"})
}

func TestTheContextEndsATemplate(t *testing.T) {
	files{"hosts": "h\n[all:vars]\nv={{ fact }}{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}\n"}.enter(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	inv, err := inventory.Load(ctx, inventory.Options{Sources: []string{"hosts"}})
	check(t, err)
	env := &inventory.Environment{Facts: func(string) (map[string]any, bool) {
		cancel() // the template has begun
		return map[string]any{"fact": 1}, true
	}}
	if _, _, err := inv.Scope("h", env).Lookup("v"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTheContextEndsTheWaitForAPipe(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux opens /dev/fd anew")
	}
	r, w, err := os.Pipe()
	check(t, err)
	defer func() { _, _ = r.Close(), w.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = w.Write(make([]byte, 2<<20)) // more than a pipe holds, so it returns once the reading has begun
		cancel()
	}()
	if _, err := inventory.Load(ctx, inventory.Options{Sources: []string{fmt.Sprint("/dev/fd/", r.Fd())}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
