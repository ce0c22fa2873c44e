//go:build e2e && long

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const (
	cacheIP     = "169.254.25.10"
	dnsSettings = `flannel_backend_type: host-gw
resolvconf_mode: host_resolvconf
searchdomains: [lab]
coredns_external_zones: [{zones: [zone.test], nameservers: [` + bridge + `], rewrite: [name www.zone.test mirror.lab]}]
`
)

// TestDNS runs flannel's host-gw under the hosts' resolvers and the DNS cache.
func TestDNS(t *testing.T) {
	l := newLab(t, shape{name: "dns", controlPlanes: 1, workers: 1, with: []string{"systemd-resolved", "network-manager"}})
	l.step("install", func(t *testing.T) {
		l.setVars(t, "network", dnsSettings)
		l.spray(t, exitDone, "cluster")
		contains(t, "the routes", l.sh(t, "cp1", "ip route"), "/24 via "+address("worker1")+" dev eth0")
		l.wantTraffic(t, "worker1", "worker1")
		pod := l.sh(t, "cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf get pods -A -l app=web-worker1 -o jsonpath='{.items[0].status.podIP}'")
		contains(t, "a pod's answer to another node", l.sh(t, "cp1", "curl -fsS -m 5 http://"+pod+":8080/"), "web-worker1")
		l.wantName(t, "worker1", "kubernetes", "10.233.0.1")
		l.wantName(t, "worker1", "www.zone.test", bridge)
		contains(t, "the answer to a pod on its node's resolver", l.probe(t, "worker1", corev1.DNSDefault, "get", "http://web-worker1."+namespace+".svc.cluster.local/"), "web-worker1")
		contains(t, "where CoreDNS forwards", l.systemKubectl(t, "get deployment coredns -o yaml"), "path: /etc/kubernetes/resolv.conf")
		l.wantConverged(t, l.hosts())
		l.spray(t, exitUsage, "cluster", "-e", "flannel_backend_type=vxlan").says(t, "which has host-gw while the inventory has vxlan")
	})
	t.Run("cache", l.dnsCache)
	t.Run("adopt", l.adoptFlannel)
	t.Run("managers", l.resolverManagers)
	t.Run("reset", func(t *testing.T) {
		l.resetBlank(t)
		for _, host := range l.hosts() {
			if left := l.sh(t, host, "cat /etc/resolv.conf /run/systemd/resolve/resolv.conf 2>/dev/null || :"); strings.Contains(left, "10.233.") || strings.Contains(left, "spray") {
				t.Errorf("%s still has:\n%s", host, left)
			}
			l.wantName(t, host, "mirror.lab", bridge)
		}
	})
}

// dnsCache has no image to run, so a rule that leads to CoreDNS answers in its place.
func (l *lab) dnsCache(t *testing.T) {
	asks := func(want string) {
		t.Helper()
		for _, host := range l.hosts() {
			contains(t, "the pods' resolver on "+host, l.sh(t, host, "grep -A1 clusterDNS /etc/kubernetes/kubelet-config.yaml"), want)
			equal(t, "the first resolver of "+host, l.sh(t, host, "grep -m1 ^nameserver /etc/resolv.conf"), "nameserver "+want)
		}
	}
	const on, off = "-e=enable_nodelocaldns=true", "-e=enable_nodelocaldns=false"
	l.spray(t, exitFailed, "cluster", on).says(t, "k8s-dns-node-cache", "--skip-gate network-pods")
	l.spray(t, exitDone, "cluster", on, skipPods).advises(t, "does not ask it yet; run `spray cluster` once it does").has(t, cacheIP)
	asks("10.233.0.3")

	coreDNS := l.systemKubectl(t, "get pods -l k8s-app=kube-dns -o jsonpath='{.items[0].status.podIP}'")
	for _, host := range l.hosts() {
		rule := " OUTPUT -t nat -d " + cacheIP + " -j DNAT --to-destination " + coreDNS
		l.arrange(t, host, "iptables -I"+rule, "iptables -D"+rule)
	}
	l.spray(t, exitDone, "cluster", skipPods)
	asks(cacheIP)
	l.wantNoChange(t, hostFiles, l.hosts(), exitDone, "cluster", skipPods)

	l.deploy(t, server("cached", 1, "worker1"))
	l.spray(t, exitDone, "cluster", off).advises(t, "restart such pods, and run `spray cluster`").has(t, "cached-")
	asks("10.233.0.3")
	l.sh(t, "cp1", "k='kubectl --kubeconfig /etc/kubernetes/admin.conf -n "+namespace+"'; $k delete deployment cached --cascade=foreground")
	equal(t, "removals", len(l.spray(t, exitDone, "cluster", off).changed("delete the DNS cache")), 1)
}

func (l *lab) adoptFlannel(t *testing.T) {
	l.systemKubectl(t, `patch ds kube-flannel --type merge -p '{"spec": {"template": {"metadata": {"annotations": null}}}}'`)
	l.systemKubectl(t, "rollout status ds kube-flannel --timeout 60s")
	l.wantLeftAlone(t, "flannel")
	equal(t, "deletions", len(l.spray(t, exitDone, "cluster", "-e", "addons_adopt=flannel").changed("delete DaemonSet")), 1)
	contains(t, "the workload's answer", l.probe(t, "worker1", corev1.DNSClusterFirst, "get", "http://web-worker1/"), "web-worker1")
}

func (l *lab) resolverManagers(t *testing.T) {
	whileDown := func(host string) {
		t.Helper()
		const rule = " OUTPUT -t raw -d 10.233.0.3 -j DROP"
		l.sh(t, host, "iptables -I"+rule)
		defer l.sh(t, host, "iptables -D"+rule)
		l.wantName(t, host, "mirror.lab", bridge)
	}
	whileDown("worker1")
	l.spray(t, exitDone, "cluster", "-e", "resolvconf_mode=none")
	equal(t, "the file", l.sh(t, "worker1", "cat /etc/resolv.conf"), "nameserver "+bridge)

	const install = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "
	l.sh(t, "worker1", install+`systemd-resolved; systemctl reload dbus; systemctl restart systemd-resolved; resolvectl dns eth0 `+bridge+`
ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf`)
	l.put(t, "cp1", "/etc/NetworkManager/conf.d/lab.conf", "[main]\nrc-manager=file\nno-auto-default=*\n[device]\nmanaged=0\n[global-dns-domain-*]\nservers="+bridge+"\n")
	l.sh(t, "cp1", install+"network-manager; systemctl restart NetworkManager; nmcli general reload dns-rc; timeout 20 sh -c 'until grep -q NetworkManager /etc/resolv.conf; do sleep 0.2; done'")
	l.spray(t, exitDone, "cluster").says(t, "searchdomains on worker1: is left out of systemd-resolved")
	l.sh(t, "worker1", "test -e /etc/systemd/resolved.conf.d/zz-spray.conf")
	l.sh(t, "cp1", "test -e /etc/NetworkManager/conf.d/zz-spray-dns.conf")
	l.wantNoChange(t, hostFiles, l.hosts(), exitDone, "cluster")
	for _, host := range l.hosts() {
		l.wantName(t, host, "kubernetes.default.svc.cluster.local", "10.233.0.1")
		equal(t, "what pods forward to", l.sh(t, host, "grep ^nameserver /etc/kubernetes/resolv.conf"), "nameserver "+bridge)
		whileDown(host)
	}
}
