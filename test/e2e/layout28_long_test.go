//go:build e2e && long

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
)

const (
	sample28        = "inventories/038-sample-v2.8.5"
	volumePlugins28 = "/var/lib/kubelet/volume-plugins"
)

// hosts28 are the hosts of the cluster in Kubespray 2.8's layout. Each is a member of etcd, named etcd1 and so on by its place here.
var hosts28 = []string{"cp1", "cp2", "worker1"}

// needSample28 skips a test where Kubespray 2.8.5's sample inventory is missing. In CI it fails instead.
func needSample28(t *testing.T) {
	t.Helper()
	sharedtest.Path(t, sample28)
}

// buildLikeKubespray28 makes a cluster without spray, and writes the inventory of its owner: the sample's variables, with the lab's hosts.
func (l *lab) buildLikeKubespray28(t *testing.T) {
	t.Helper()
	l.runScripts28(t, hosts28[:1], "", "authority")
	certificates := l.copyScript(t, "cp1", "/etc/ssl/etcd")
	l.runScripts28(t, hosts28, certificates, "host", "etcd", "kubelet", "calico")
	l.runScripts28(t, hosts28[:1], "", "init")
	keys := l.copyScript(t, "cp1", "/etc/kubernetes/ssl/ca.* /etc/kubernetes/ssl/front-proxy-* /etc/kubernetes/ssl/sa.*")
	l.runScripts28(t, hosts28[1:2], keys, "init")
	l.runScripts28(t, hosts28[2:], "", "join")
	l.runScripts28(t, hosts28[:1], "", "apps")

	must(t, os.CopyFS(filepath.Join(l.dir, "group_vars"), os.DirFS(filepath.Join(sharedtest.Path(t, sample28), "group_vars"))))
	// The lab has no IPVS, and no gcr.io.
	l.setVars28(t, "lab", "kube_proxy_mode: iptables\nkube_image_repo: k8s.gcr.io\n")
	// etcd 3.2 has no pre-vote: a member with half the others' election timeout would keep them from electing a leader.
	l.setVars(t, "timeout", "etcd_election_timeout: 5000\n")
	l.setVars28(t, "version", "kube_version: v1.15.4\n")
	l.enlist28(t, hosts28...)
	l.awaitBoot(t, hosts28...)
	l.settle(t)
}

// setVars28 writes variables that beat the sample's.
func (l *lab) setVars28(t *testing.T, topic, yaml string) {
	t.Helper()
	l.write(t, "group_vars/k8s-cluster/test-"+topic+".yml", yaml)
}

// copyScript returns shell text that writes these files of a host on another.
func (l *lab) copyScript(t *testing.T, host, paths string) string {
	t.Helper()
	return "base64 -d <<END | tar -xzPf -\n" + l.sh(t, host, "tar -czPf - "+paths+" | base64") + "\nEND\n"
}

func member28(host string) string { return fmt.Sprint("etcd", slices.Index(hosts28, host)+1) }

// runScripts28 has these hosts, all at once, run the shell text first and then the named scripts of testdata/kubespray28.
func (l *lab) runScripts28(t *testing.T, hosts []string, first string, names ...string) {
	t.Helper()
	var members, peers []string
	for _, host := range hosts28 {
		members, peers = append(members, address(host)), append(peers, member28(host)+"=https://"+address(host)+":2380")
	}
	pins, script := l.pins(t), first
	for name, value := range map[string]string{
		"KUBE": "1.15.4", "ETCD": "3.2.21", "CNI": pins.CNI, "COREDNS": pins.CoreDNS, "FLANNEL": pins.Flannel,
		"NAMES": strings.Join(hosts28, " "), "MEMBERS": strings.Join(members, " "), "CPS": strings.Join(members[:2], " "), "PEERS": strings.Join(peers, ","),
		"ARCH": runtime.GOARCH, "BRIDGE": bridge, "VOLUME_PLUGINS": volumePlugins28,
	} {
		script += name + "='" + value + "'\n"
	}
	for _, name := range append([]string{"common"}, names...) {
		text, err := os.ReadFile(filepath.Join("testdata/kubespray28", name+".sh"))
		must(t, err)
		script += string(text)
	}
	l.runOnEach(t, hosts, member28, script, names)
}

// enlist28 writes an inventory of these hosts, with the group names of Kubespray 2.8.
func (l *lab) enlist28(t *testing.T, hosts ...string) {
	t.Helper()
	text := "[all]\n"
	for _, host := range hosts {
		text += fmt.Sprintf("%s ansible_host=%s ip=%[2]s\n", host, address(host))
	}
	group := func(name string, members []string) string {
		return "[" + name + "]\n" + strings.Join(members, "\n") + "\n"
	}
	l.write(t, "hosts.ini", text+group("kube-master", withRole(hosts, "cp"))+group("etcd", hosts28)+group("kube-node", withRole(hosts, "worker"))+
		group("k8s-cluster:children", []string{"kube-master", "kube-node"}))
}
