//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func numbered(role string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = role + strconv.Itoa(i+1)
	}
	return names
}

func (s shape) hosts() []string {
	if s.only != nil {
		return slices.Clone(s.only)
	}
	return slices.Concat(numbered("cp", s.controlPlanes), numbered("etcd", s.etcd), numbered("worker", s.workers))
}

// roleOf takes the lab's name for a host, in any case.
func roleOf(host string) string { return strings.TrimRight(strings.ToLower(host), "0123456789") }

func withRole(hosts []string, role string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(h string) bool { return roleOf(h) != role })
}

func without(hosts []string, gone ...string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(h string) bool { return slices.Contains(gone, h) })
}

// hostNumber is the end of a host's addresses.
func hostNumber(host string) int {
	role := roleOf(host)
	n, _ := strconv.Atoi(host[len(role):])
	return n + map[string]int{"cp": 10, "etcd": 30, "worker": 100}[role]
}

func address(host string) string {
	return fmt.Sprintf("10.77.%d.%d", hostNumber(host)/256, hostNumber(host)%256)
}

func address6(host string) string { return fmt.Sprint("fd77::", hostNumber(host)) }

func (l *lab) inventory() string {
	if l.ini {
		return filepath.Join(l.dir, "hosts.ini")
	}
	return filepath.Join(l.dir, "hosts.yaml")
}

// enlist writes an inventory of just these hosts.
func (l *lab) enlist(t *testing.T, hosts ...string) {
	t.Helper()
	controlPlanes, members, workers := withRole(hosts, "cp"), withRole(hosts, "etcd"), withRole(hosts, "worker")
	if l.etcd == 0 {
		members = controlPlanes
	}
	if l.workers == 0 {
		workers = controlPlanes
	}
	each := func(names []string, line func(host string) string) (lines string) {
		for _, name := range names {
			lines += line(name) + "\n"
		}
		return lines
	}
	var text string
	if l.ini {
		bare := func(h string) string { return h }
		text = "[all]\n" + each(hosts, func(h string) string { return h + " ansible_host=" + address(h) }) +
			"[kube-master]\n" + each(controlPlanes, bare) + "[etcd]\n" + each(members, bare) + "[kube-node]\n" + each(workers, bare) +
			"[k8s-cluster:children]\nkube-master\nkube-node\n"
	} else {
		group := func(name string, names []string) string {
			return "    " + name + ":\n      hosts:\n" + each(names, func(h string) string { return "        " + h + ":" })
		}
		text = "all:\n  hosts:\n" + each(hosts, func(h string) string { return "    " + h + ":\n      ansible_host: " + address(h) }) +
			"  children:\n" + group("kube_control_plane", controlPlanes) + group("etcd", members) + group("kube_node", workers)
	}
	l.write(t, filepath.Base(l.inventory()), text)
}

// setVars writes variables for all hosts, in a file that is read after the lab's own.
func (l *lab) setVars(t *testing.T, topic, yaml string) {
	t.Helper()
	l.write(t, "group_vars/all/test-"+topic+".yml", yaml)
}

// write puts a file into the inventory's directory.
func (l *lab) write(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join(l.dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}
