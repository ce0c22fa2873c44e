//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// entry is a host of an inventory: a name, the lab's machine that it leads to, and its groups.
type entry struct {
	name, machine string
	groups        []string
	// alias reaches the machine with other SSH options, so that the inventory alone cannot tell that it has two names.
	alias bool
}

// mistake is something that an operator gets wrong: in the hosts, in the variables, or by moving a file away.
type mistake struct {
	name  string
	hosts func([]entry) []entry
	vars  string
	// file is moved away on host.
	host, file string
}

func renamed(host string) mistake {
	return mistake{name: "rename " + host, hosts: func(all []entry) []entry {
		return edited(all, host, func(e *entry) { e.name = "new-" + host })
	}}
}

func readdressed(host, machine string) mistake {
	return mistake{name: "point " + host + " at " + machine, hosts: func(all []entry) []entry {
		return edited(all, host, func(e *entry) { e.machine = machine })
	}}
}

func swapped(a, b string) mistake {
	return mistake{name: "swap " + a + " and " + b, hosts: func(all []entry) []entry { return readdressed(b, a).hosts(readdressed(a, b).hosts(all)) }}
}

func omitted(host string) mistake {
	return mistake{name: "drop " + host, hosts: func(all []entry) []entry {
		return slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return e.name == host })
	}}
}

func duplicated(host string) mistake {
	return mistake{name: "duplicate " + host, hosts: func(all []entry) []entry {
		return append(slices.Clone(all), entry{name: "twin-" + host, machine: host, groups: []string{"kube_node"}, alias: true})
	}}
}

func edited(all []entry, host string, edit func(*entry)) []entry {
	all = slices.Clone(all)
	if i := slices.IndexFunc(all, func(e entry) bool { return e.name == host }); i >= 0 {
		edit(&all[i])
	}
	return all
}

var pathVariables = []string{"bin_dir", "kube_config_dir", "kube_manifest_dir", "kube_cert_dir", "etcd_data_dir", "containerd_storage_dir", "containerd_state_dir"}

// operatorsDir has a directory for each path variable, with files that are named like the cluster's.
const operatorsDir = "/srv/operator"

func misdirected(variable string) mistake {
	return mistake{name: "change " + variable, vars: variable + ": " + operatorsDir + "/" + variable + "\n"}
}

func staleVersion(version string) mistake {
	return mistake{name: "kube_version " + version, vars: "kube_version: " + version + "\n"}
}

func movedAway(host, file string) mistake {
	return mistake{name: "move " + filepath.Base(file) + " on " + host, host: host, file: file}
}

// markers prints the operator's files.
const markers = "find " + operatorsDir + " -name 'marker*' -type f -exec sha256sum {} + -o -path '*/member/*' -type f -exec sha256sum {} +\n"

func (l *lab) plantMarkers(t *testing.T, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		l.sh(t, host, "for v in "+strings.Join(pathVariables, " ")+`; do d=`+operatorsDir+`/$v
mkdir -p $d/member/wal $d/sub; echo precious | tee $d/marker $d/sub/marker $d/member/wal/0.wal > /dev/null; done`)
	}
}

// entries returns the right inventory of these machines.
func (l *lab) entries(hosts ...string) (all []entry) {
	for _, host := range hosts {
		groups := map[string][]string{"cp": {"kube_control_plane"}, "etcd": {"etcd"}, "worker": {"kube_node"}}[roleOf(host)]
		if roleOf(host) == "cp" && l.etcd == 0 {
			groups = append(groups, "etcd")
		}
		all = append(all, entry{name: host, machine: host, groups: groups})
	}
	return all
}

func (l *lab) writeEntries(t *testing.T, file string, all []entry) {
	t.Helper()
	text, groups := "all:\n  hosts:\n", map[string]string{}
	for _, e := range all {
		text += fmt.Sprintf("    %s:\n      ansible_host: %s\n", e.name, address(e.machine))
		if e.alias {
			text += "      ansible_ssh_extra_args: -o ConnectTimeout=20\n"
		}
		for _, group := range e.groups {
			groups[group] += "        " + e.name + ":\n"
		}
	}
	text += "  children:\n"
	for _, group := range []string{"kube_control_plane", "etcd", "kube_node"} {
		text += "    " + group + ":\n      hosts:\n" + groups[group]
	}
	l.write(t, file, text)
}

// commit makes the mistakes, and returns the inventory that results and the function that takes them back.
// A file that spray has written again stays as spray wrote it.
func (l *lab) commit(t *testing.T, right []entry, mistakes ...mistake) (wrong []entry, undo func()) {
	t.Helper()
	inventory, err := os.ReadFile(l.inventory())
	must(t, err)
	wrong, vars := right, ""
	aside := func(m mistake) string { return "/var/tmp/aside" + strings.ReplaceAll(m.file, "/", "_") }
	for _, m := range mistakes {
		if vars += m.vars; m.hosts != nil {
			wrong = m.hosts(wrong)
		}
		if m.file != "" {
			l.sh(t, m.host, "mv -T "+m.file+" "+aside(m))
		}
	}
	if slices.ContainsFunc(mistakes, func(m mistake) bool { return m.hosts != nil }) {
		l.writeEntries(t, filepath.Base(l.inventory()), wrong)
	}
	l.setVars(t, "zz-mistake", vars)
	return wrong, func() {
		t.Helper()
		l.write(t, filepath.Base(l.inventory()), string(inventory))
		l.setVars(t, "zz-mistake", "")
		for _, m := range slices.Backward(mistakes) {
			if m.file != "" {
				l.sh(t, m.host, fmt.Sprintf("if [ -e %[1]s ] || [ ! -d %[3]s ]; then rm -rf %[2]s; else mv -T %[2]s %[1]s; fi", m.file, aside(m), filepath.Dir(m.file)))
			}
		}
	}
}

// quickMistakes tries a few on a cluster of three control planes and two workers. Each must be refused before any change.
func (l *lab) quickMistakes(t *testing.T) {
	right := l.entries(l.hosts()...)
	unchanged := l.watch(t, files+services, l.hosts()...)
	for _, c := range []struct {
		mistake
		command, says string
	}{
		{renamed("cp3"), "reset --yes --limit new-cp3", "running as the node cp3"},
		{duplicated("cp2"), "reset --yes --limit twin-cp2", "same machine"},
		{swapped("worker1", "worker2"), "remove-node worker1 --yes", "correct its address"},
		{omitted("cp3"), "reset --yes", "also has cp3"},
		{misdirected("kube_manifest_dir"), "cluster", "kube_manifest_dir cannot change"},
		{misdirected("etcd_data_dir"), "upgrade --yes --to " + defaultVersion, "etcd_data_dir cannot change"},
	} {
		_, undo := l.commit(t, right, c.mistake)
		l.spray(t, exitUsage, strings.Fields(c.command)...).says(t, c.says)
		undo()
	}
	unchanged()
}
