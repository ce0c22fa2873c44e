package inventory_test

import (
	"strings"
	"testing"
)

func TestRuntimeGroupsAndHosts(t *testing.T) {
	inv := files{
		"hosts":                  "[old-name]\na\n[zone]\na\n[other]\nb\n",
		"group_vars/cluster.yml": "v: cluster\nw: cluster",
		"group_vars/old-name":    "w: old\nx: old",
		"group_vars/zone.yml":    "x: zone",
		"group_vars/broken.yml":  "a: 'b",
		"host_vars/new.yml":      "own: 1",
	}.load(t)
	equal(t, "before", inv.Scope("a", nil).Names(), []string{"w", "x"})
	check(t, inv.AddGroup("new_name", "old-name", "absent"))
	check(t, inv.AddGroup("old-name", "new_name"))
	check(t, inv.AddGroup("cluster", "new_name", "cluster", "all"))
	equal(t, "members", inv.Members("cluster"), []string{"a"})
	hasVars(t, inv.Scope("a", nil), map[string]any{"v": "cluster", "w": "old", "x": "zone"})

	inv.AddHost("new", "new_name")
	hasVars(t, inv.Scope("new", nil), map[string]any{"v": "cluster", "own": 1, "group_names": []any{"cluster", "new_name"}})
	equal(t, "hosts", inv.Hosts(), []string{"a", "b", "new"})

	inv.AddHost("bad", "broken")
	_, _, err := inv.Scope("bad", nil).Lookup("v")
	failsWith(t, err, "group_vars/broken.yml:1")
}

func TestMatch(t *testing.T) {
	inv := files{"hosts": "[cp]\nm[1:3]\n[node]\nw[1:2].lan\nm3\nfd00::1\n[none]\n[k:children]\ncp\nnode\n", "retry": "m2\r\nw1.lan\r\n"}.load(t)
	for pattern, want := range map[string]string{
		"all": "m1 m2 m3 w1.lan w2.lan fd00::1", "m2,m1": "m2 m1", "cp:w1.lan": "m1 m2 m3 w1.lan", "cp:&node": "m3", "!m1:cp": "m2 m3",
		"!node": "m1 m2", "w*": "w1.lan w2.lan", "m?,!m[!1]": "m1", `~[mw](1|9)`: "m1 w1.lan", "cp[0]": "m1", "cp[-1]": "m3",
		"cp[0:1]": "m1 m2", "cp[1:]": "m2 m3", "fd00::1": "fd00::1", "@retry": "m2 w1.lan", "none": "", "m1 m2": "m1 m2", "m1, m2,": "m1 m2",
	} {
		got, err := inv.Match(pattern)
		check(t, err)
		equal(t, pattern, strings.Join(got, " "), want)
	}
	for pattern, want := range map[string]string{"cp,m9": `"m9"`, "all:!m9": `"m9"`, "cp[7]": "has 3", "~(": "missing closing", "": "empty", "@absent": "absent"} {
		_, err := inv.Match(pattern)
		failsWith(t, err, want)
	}
}

func TestListings(t *testing.T) {
	inv := files{"hosts": "all:\n  hosts:\n    a: {x: 1.0, t: '{{ x }}', u: !unsafe '{{', bad: '{{ y }}'}\n  children:\n    p:\n      children:\n        g:\n          hosts: {b: }\n    e:\n"}.load(t)
	compact := func(data []byte, err error) string {
		check(t, err)
		return strings.Join(strings.Fields(string(data)), "")
	}
	list, err := inv.List()
	equal(t, "list", compact(list, err), `{"_meta":{"hostvars":{"a":{"bad":"{{y}}","t":"{{x}}","u":{"__ansible_unsafe":"{{"},"x":1.0}}},`+
		`"all":{"children":["ungrouped","p","e"]},"g":{"hosts":["b"]},"p":{"children":["g"]},"ungrouped":{"hosts":["a"]}}`)
	equal(t, "rendered", compact(inv.HostVars("a", true)), `{"bad":"{{y}}","t":1.0,"u":"{{","x":1.0}`)
	equal(t, "warnings", inv.Warnings(), []string{"hosts:3: bad: y is not defined; bad is shown as written"})
	graph, err := inv.Graph("")
	check(t, err)
	equal(t, "graph", string(graph), "@all:\n  |--@ungrouped:\n  |  |--a\n  |--@p:\n  |  |--@g:\n  |  |  |--b\n  |--@e:\n")
	_, err = inv.Graph("nope")
	failsWith(t, err, "nope")
	_, err = inv.HostVars("all", false)
	failsWith(t, err, "2 hosts")

	equal(t, "a saved listing, read back", compact(files{"hosts": string(list)}.load(t).List()), compact(list, nil))
}
