//go:build e2e

package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A variant is a cluster as one release of Kubespray leaves it.
type variant struct {
	kubernetes, next string // what it runs, and the minor after that
	etcd, nextEtcd   string
	old              bool // the layout of Kubespray 2.11: Docker runs the pods, and etcd too
	cipher           string
	small            bool // it has one control plane, which alone holds etcd, and one worker
	dualStack        bool
}

var (
	kubespray133 = variant{kubernetes: "1.33.4", next: "1.34.3", etcd: "3.5.37", nextEtcd: "3.6.14", cipher: "secretbox"}
	kubespray117 = variant{kubernetes: "1.17.5", next: "1.18.8", etcd: "3.4.16", nextEtcd: "3.4.16", cipher: "aescbc", old: true}

	// inherited are the hosts of such a cluster, unless it is small. Each is a member of etcd, named etcd1 and so on by its place here.
	inherited = []string{"cp1", "cp2", "worker1"}

	encryptionKey = base64.StdEncoding.EncodeToString([]byte("theKeyThatOnlyTheHostsStillHave0"))
)

// shape has one more host, worker2, which stays blank. A small cluster has none to spare.
func (v variant) shape() shape {
	s := shape{name: "kubespray-" + strings.ReplaceAll(v.kubernetes, ".", "-"), controlPlanes: 2, workers: 2,
		versions: []string{v.kubernetes, v.next}, with: []string{"stand-ins"}, ipv6: v.dualStack}
	if v.old {
		s.ini, s.with = true, []string{"docker"}
	}
	if v.small {
		s.name, s.controlPlanes, s.workers = s.name+"-small", 1, 1
	}
	return s
}

// inheritedHosts returns the hosts that buildLikeKubespray builds on.
func (s shape) inheritedHosts() []string {
	if s.controlPlanes == 1 {
		return without(inherited, "cp2")
	}
	return inherited
}

// inheritedMembers returns those of them that hold etcd.
func (s shape) inheritedMembers() []string {
	if s.controlPlanes == 1 || s.stacked {
		return withRole(s.inheritedHosts(), "cp")
	}
	return inherited
}

// buildLikeKubespray makes a cluster without spray, in a lab of v's shape, and writes the inventory of its owner.
func (l *lab) buildLikeKubespray(t *testing.T, v variant) {
	t.Helper()
	b := builder{l, l.builderVariables(t, v)}
	hosts, members := l.inheritedHosts(), l.inheritedMembers()
	engine, apps := []string{"containerd"}, []string{"flannel", "dns"}
	if v.old {
		engine, apps = []string{"engine", "docker"}, []string{"apps"}
	}
	if l.stacked {
		b.run(t, hosts, "", "system", "containerd", "kubelet")
	} else {
		b.run(t, hosts, etcdCertificates(t, v), slices.Concat([]string{"system"}, engine, []string{"certificates", "kubelet"})...)
		b.run(t, members, "", "etcd", "healthy")
	}
	b.run(t, withRole(hosts, "cp"), "", "kubeadm")
	b.run(t, hosts[:1], "", "init")
	b.run(t, hosts[1:], "", "join")
	b.run(t, hosts, "", "joined")
	b.run(t, hosts[:1], "", apps...)
	l.enlistLikeKubespray(t, hosts...)
	l.setVarsLikeKubespray(t, v)
	l.awaitBoot(t, hosts...)
	l.settle(t)
	if !v.old {
		b.run(t, hosts, "", "resolver")
	}
}

// A builder runs the scripts of testdata/kubespray.
type builder struct {
	*lab
	variables string
}

func (l *lab) builderVariables(t *testing.T, v variant) string {
	t.Helper()
	pins := l.pins(t)
	lists := map[string][]string{}
	add := func(list, item string) { lists[list] = append(lists[list], item) }
	for _, host := range l.inheritedMembers() {
		add("MEMBERS", address(host))
		add("PEERS", memberName(host)+"=https://"+address(host)+":2380")
	}
	for _, host := range l.inheritedHosts() {
		if roleOf(host) == "cp" {
			add("CP_NAMES", host)
			add("CPS", address(host))
		}
		add("HOSTS", fmt.Sprintf("%s %s.cluster.local %[2]s", address(host), host))
	}
	for _, r := range pins.Registries {
		add("PREFIXES", r.Prefix)
	}
	values := map[string]string{
		"KUBE": v.kubernetes, "ETCD": v.etcd, "CONTAINERD": pins.Containerd, "RUNC": pins.Runc, "CNI": pins.CNI,
		"CRICTL": pins.Crictl, "COREDNS": pins.CoreDNS, "FLANNEL": pins.Flannel, "ARCH": runtime.GOARCH, "BRIDGE": bridge,
		"TOKEN": "abcdef.0123456789abcdef", "CERTIFICATE_KEY": strings.Repeat("c0", 32), "ENCRYPTION_KEY": encryptionKey,
		"PEERS": strings.Join(lists["PEERS"], ","), "HOSTS": strings.Join(lists["HOSTS"], "\n"), "OLD": "", "DUAL": "", "STACKED": "",
	}
	for _, name := range []string{"CP_NAMES", "CPS", "MEMBERS", "PREFIXES"} {
		values[name] = strings.Join(lists[name], " ")
	}
	if v.old {
		values["OLD"] = "yes"
	}
	if v.dualStack {
		values["DUAL"] = "yes"
	}
	if l.stacked {
		values["STACKED"] = "yes"
	}
	var script string
	for name, value := range values {
		script += name + "='" + value + "'\n"
	}
	return script
}

func memberName(host string) string { return fmt.Sprint("etcd", slices.Index(inherited, host)+1) }

// run has these hosts, all at once, run the shell text first and then the named scripts.
func (b builder) run(t *testing.T, hosts []string, first string, names ...string) {
	t.Helper()
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("testdata/kubespray", name+".sh"))
		must(t, err)
		return string(text)
	}
	script := b.variables + read("common") + first
	for _, name := range names {
		script += read(name)
	}
	b.runOnEach(t, hosts, memberName, script, names)
}

// runOnEach runs a script, made of the named parts, on all hosts at once, and tells each host who it is.
func (l *lab) runOnEach(t *testing.T, hosts []string, member func(host string) string, script string, names []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	began, errs := time.Now(), make([]error, len(hosts))
	var running sync.WaitGroup
	for i, host := range hosts {
		running.Go(func() {
			own := fmt.Sprintf("HOST=%s IP=%s IP6=%s ROLE=%s MEMBER=%s\n", host, address(host), address6(host), roleOf(host), member(host))
			if out, err := l.command(ctx, "exec", host, "--", "sh", "-euc", own+script).CombinedOutput(); err != nil {
				errs[i] = fmt.Errorf("%s: %v: %w\n%s", host, names, err, out)
			}
		})
	}
	running.Wait()
	must(t, errors.Join(errs...))
	t.Logf("%v on %v: %s", names, hosts, since(began))
}

// enlistLikeKubespray writes an inventory of these hosts, in which the inherited ones hold etcd.
func (l *lab) enlistLikeKubespray(t *testing.T, hosts ...string) {
	t.Helper()
	each := func(names []string, format string) (lines string) {
		for _, name := range names {
			lines += strings.NewReplacer("NAME", name, "ADDRESS", address(name)).Replace(format) + "\n"
		}
		return lines
	}
	controlPlanes, workers := withRole(hosts, "cp"), withRole(hosts, "worker")
	if l.ini {
		l.write(t, "hosts.ini", "[all]\n"+each(hosts, "NAME ansible_host=ADDRESS ip=ADDRESS")+
			"[kube-master]\n"+each(controlPlanes, "NAME")+"[etcd]\n"+each(l.inheritedMembers(), "NAME")+"[kube-node]\n"+each(workers, "NAME")+
			"[calico-rr]\n[k8s-cluster:children]\nkube-master\nkube-node\ncalico-rr\n")
		return
	}
	group := func(name string, names []string) string {
		return "    " + name + ":\n      hosts:\n" + each(names, "        NAME:")
	}
	l.write(t, "hosts.yaml", "all:\n  hosts:\n"+each(hosts, "    NAME: {ansible_host: ADDRESS, ip: ADDRESS, access_ip: ADDRESS}")+
		"  children:\n"+group("kube_control_plane", controlPlanes)+group("etcd", l.inheritedMembers())+group("kube_node", workers)+
		"    k8s_cluster:\n      children:\n        kube_control_plane:\n        kube_node:\n")
}

func (l *lab) setVarsLikeKubespray(t *testing.T, v variant) {
	t.Helper()
	vars := `cluster_name: cluster.local
kube_network_plugin: flannel
kube_service_addresses: 10.233.0.0/18
kube_pods_subnet: 10.233.64.0/18
kube_proxy_mode: iptables
kube_encrypt_secret_data: true
dns_mode: coredns
`
	if v.old {
		vars += `container_manager: docker
etcd_deployment_type: docker
kubelet_deployment_type: host
resolvconf_mode: docker_dns
enable_nodelocaldns: false
enable_dns_autoscaler: false
docker_iptables_enabled: "false"
node_labels: {example.test/rack: r1}
`
	} else {
		vars += `container_manager: containerd
etcd_deployment_type: host
resolvconf_mode: host_resolvconf
enable_nodelocaldns: true
auto_renew_certificates: true
loadbalancer_apiserver_healthcheck_port: 8081
containerd_base_runtime_spec_rlimit_nofile: 20000
containerd_limit_open_file_num: 20000
`
	}
	if v.dualStack {
		vars += "enable_dual_stack_networks: true\n"
	}
	if l.stacked {
		vars = strings.Replace(vars, "etcd_deployment_type: host", "etcd_deployment_type: kubeadm", 1)
	}
	l.setVars(t, "kubespray", vars)
	// As in a colleague's checkout, where Kubespray made up a token and then preferred the hosts' key.
	l.write(t, "credentials/kube_encrypt_token.creds", "aTokenThatTheClusterHasNeverUsed\n")
}
