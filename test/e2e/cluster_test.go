//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// TestCluster takes three control planes and two workers from blank to installed, and back.
func TestCluster(t *testing.T) {
	l := newLab(t, shape{name: "cluster", controlPlanes: 3, workers: 2, mtu: 1400})
	if !l.reused {
		l.makeAwkward(t)
	}
	l.step("broken_inventory", l.brokenInventory)
	l.step("dry_run_on_blank_hosts", func(t *testing.T) {
		unchanged := l.watch(t, everything, l.hosts()...)
		if r := l.spray(t, exitPending, "cluster", "--dry-run", "--exit-code"); len(r.eventsOf("change")) == 0 {
			t.Error("the dry run shows no change")
		}
		unchanged()
		l.wantBlank(t, l.hosts()...)
	})
	l.step("blocked_peer_port", func(t *testing.T) {
		rule := " INPUT -p tcp --dport 2380 -s " + private("cp1") + " -j DROP"
		l.arrange(t, "cp2", "iptables -A"+rule, "iptables -D"+rule)
		l.refusedWhileBlank(t).says(t, "cp1", "cp2", "2380")
	})
	l.step("wrong_clock", func(t *testing.T) {
		// The hosts share one clock, so this one only reads it wrongly.
		l.put(t, "worker1", "/var/tmp/fast-date", "#!/bin/sh\nexec /var/tmp/date -d '+10 minutes' \"$@\"\n")
		l.arrange(t, "worker1", "cp /usr/bin/date /var/tmp; chmod +x /var/tmp/fast-date; mount --bind /var/tmp/fast-date /usr/bin/date",
			"umount /usr/bin/date")
		l.refusedWhileBlank(t).says(t, "worker1", "clock", "ahead")
	})
	l.step("install", l.installPastLocks)
	l.step("traffic", func(t *testing.T) {
		l.wantTraffic(t, "worker2", "worker1")
		equal(t, "the overlay's MTU", l.sh(t, "worker1", "cat /sys/class/net/flannel.1/mtu"), "1350")
	})
	l.step("stub_resolver", func(t *testing.T) {
		for _, dns := range []corev1.DNSPolicy{corev1.DNSDefault, corev1.DNSClusterFirst} {
			l.probe(t, "worker1", dns, "get", "http://mirror.lab:5000/v2/")
		}
		equal(t, "the host's resolver", l.sh(t, "worker1", "cat /etc/resolv.conf"), "nameserver 127.0.0.53")
	})
	l.step("second_network", l.secondNetwork)
	l.step("labels_and_taints", l.labelsAndTaints)
	l.step("kubeadm_reads_the_certificates", func(t *testing.T) {
		out := l.sh(t, "cp2", "kubeadm certs check-expiration")
		contains(t, "kubeadm's table", out, "admin.conf", "apiserver", "front-proxy-client", "scheduler.conf")
		if strings.Contains(out, "MISSING") {
			t.Errorf("kubeadm misses a certificate:\n%s", out)
		}
	})
	l.step("kubeconfig", func(t *testing.T) {
		config, err := clientcmd.RESTConfigFromKubeConfig([]byte(l.start(t, "kubeconfig").wait(t, exitDone).stdout.String()))
		must(t, err)
		config.Dial, config.Proxy = l.dial, noProxy
		equal(t, "nodes seen with it", len(list(t, newClient(t, config).CoreV1().Nodes().List).Items), len(l.hosts()))
	})
	l.step("status", l.statusOfHealthyCluster)
	l.step("second_run_changes_nothing", func(t *testing.T) { l.wantConverged(t, l.hosts()) })
	l.step("fixed_setting", func(t *testing.T) {
		l.wantNoChange(t, everything, l.hosts(), exitUsage, "cluster", "-e", "kube_pods_subnet=10.99.0.0/18").
			says(t, "kube_pods_subnet", "10.99.0.0/18", "10.233.64.0/18")
	})
	l.step("every_command_stops_at_the_lock", func(t *testing.T) {
		l.arrange(t, "cp1", "systemd-run --quiet --unit holder flock /run/spray.lock sleep 600; while flock -n /run/spray.lock true; do sleep 0.1; done", "systemctl stop holder")
		for _, command := range []string{"cluster", "scale", "upgrade --to 1.35", "remove-node worker1", "reboot worker1", "certs renew", "etcd recover", "reset"} {
			l.start(t, strings.Fields(command+" --yes")...).wait(t, exitFailed).says(t, "locked by another run")
		}
	})
	l.step("mistakes", l.quickMistakes)
	l.step("hand_edit", l.handEdit)
	l.step("owed_restart", l.owedRestart)
	l.step("crashing_flag_is_rolled_back", l.crashingFlag)
	l.step("host_rolls_back_a_dead_run", l.deadRun)
	l.step("control_plane_off", func(t *testing.T) { l.surviveWithout(t, l.busiestControlPlane(t)) })
	l.step("reboot_of_every_host", func(t *testing.T) {
		l.do(t, append([]string{"stop"}, l.hosts()...)...)
		l.do(t, append([]string{"start"}, l.hosts()...)...)
		l.awaitBoot(t, l.hosts()...)
		l.wantTraffic(t, "worker2", "worker1")
		l.awaitHealth(t)
		l.wantEtcd(t, "cp1", "cp2", "cp3")
	})
	l.step("reset_refuses_a_live_control_plane", func(t *testing.T) {
		l.wantNoChange(t, files+services, l.hosts(), exitUsage, "reset", "--yes", "--limit", "cp2").says(t, "cp2", "remove-node")
	})
	l.step("reset", l.resetAmongOperatorsThings)
	l.step("reinstall_with_nftables", func(t *testing.T) {
		l.client = nil
		l.setVars(t, "proxy", "kube_proxy_mode: nftables\n")
		// Of two runs that start together, one is refused. Both are as a person sees them, with the advice at the end.
		winner, loser := l.start(t, "cluster"), l.start(t, "cluster")
		select {
		case <-winner.ended:
			winner, loser = loser, winner
		case <-loser.ended:
		}
		loser.wait(t, exitFailed).says(t, "locked by another run")
		winner.wait(t, exitDone).says(t, "spray kubeconfig")
		l.wantNodes(t, l.hosts()...)
		l.wantTraffic(t, "worker2", "worker1")
		contains(t, "the tables of nftables", l.sh(t, "worker1", "nft list tables"), "kube-proxy")
	})
	l.step("reset_with_nftables", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, l.hosts()...)
	})
}

// private is a host's address in the cluster's network, which has neither the default route nor SSH's address.
func private(host string) string { return strings.Replace(address(host), "10.77.", "10.78.", 1) }

// makeAwkward gives every host a second network, worker1 a resolver on loopback, and worker2 capitals in its name.
func (l *lab) makeAwkward(t *testing.T) {
	l.do(t, "run", "--", "sh", "-ec", "set -- $(ip -o address show to "+bridge+`); ip address add 10.78.0.1/24 dev "$2"`)
	names := append(without(l.hosts(), "worker2"), "Worker2")
	l.enlist(t, names...)
	for _, name := range names {
		host, vars := strings.ToLower(name), "ip: "+private(name)+"\n"
		atBoot := "ip address add " + private(host) + "/24 dev eth0\n"
		switch host {
		case "worker1":
			atBoot += "mkdir -p /run/systemd/resolve; echo nameserver " + bridge + " >/run/systemd/resolve/resolv.conf\n"
			l.sh(t, host, "echo nameserver 127.0.0.53 >/etc/resolv.conf; echo 127.0.1.1 worker1 >>/etc/hosts")
		case "worker2":
			vars += "node_labels: {example.com/rack: r2}\nnode_taints: ['dedicated=batch:PreferNoSchedule']\n"
			l.sh(t, host, "echo Worker2 >/etc/hostname; hostname Worker2; echo 127.0.1.1 Worker2 >>/etc/hosts")
		}
		l.write(t, "host_vars/"+name+".yml", vars)
		l.put(t, host, "/etc/site.sh", atBoot)
		l.put(t, host, "/etc/systemd/system/site.service", "[Unit]\nBefore=network.target etcd.service containerd.service kubelet.service\n"+
			"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -e /etc/site.sh\n[Install]\nWantedBy=multi-user.target\n")
		l.sh(t, host, "systemctl enable --now site.service")
	}
}

func (l *lab) brokenInventory(t *testing.T) {
	const logins = `journalctl --quiet --output cat | grep -c '^Accepted publickey' || :`
	untouched := l.watch(t, logins, "cp1")
	head := "all:\n  hosts:\n    cp1:\n      ansible_host: " + address("cp1") + "\n"
	groups := "  children:\n    kube_control_plane: {hosts: {cp1: }}\n    etcd: {hosts: {cp1: }}\n    kube_node: {hosts: {cp1: }}\n"
	for _, c := range []struct{ line5, cause string }{
		{"\tip: 10.78.0.11\n", "tab"},
		{"      access_ip: 10.78.0.311\n", "10.78.0.311"},
	} {
		l.write(t, "broken.yaml", head+c.line5+groups)
		l.start(t, "cluster", "-i", "broken.yaml").wait(t, exitUsage).says(t, "broken.yaml:5", c.cause)
	}
	l.start(t, "cluster", "-e", "kube_version=1.99.0").wait(t, exitUsage).says(t, "1.99")
	untouched()
}

func (l *lab) refusedWhileBlank(t *testing.T) *run {
	t.Helper()
	unchanged := l.watch(t, everything, l.hosts()...)
	r := l.spray(t, exitFailed, "cluster")
	unchanged()
	return r
}

// aptLocker takes dpkg's lock as apt does: F_SETLK is 6, and a struct flock begins with F_WRLCK, 1.
const aptLocker = `open(my $file, ">>", "/var/lib/dpkg/lock-frontend") or die $!;
my $whole = pack("s x30", 1);
fcntl($file, 6, $whole) or die $!;
open(my $sign, ">", "/run/updates.locked") or die $!;
sleep;
`

// installPastLocks has the install wait for apt on one host, and meanwhile starts a second run.
func (l *lab) installPastLocks(t *testing.T) {
	l.put(t, "worker1", "/run/updates.pl", aptLocker)
	l.arrange(t, "worker1", "rm -f /run/updates.locked; systemd-run --quiet --collect --unit updates perl /run/updates.pl", "systemctl stop updates || :")
	obtain(t, "apt's lock to be held", func(context.Context) (string, error) { return l.try("worker1", "ls /run/updates.locked") })

	install := l.start(t, "cluster", "-i", "hosts.yaml", "-o", "json")
	install.until(t, "it said what holds apt's lock", func() bool {
		return slices.ContainsFunc(install.eventsOf("waiting"), func(e event) bool { return e.Host == "worker1" && strings.Contains(e.Message, "perl") })
	})
	second := l.spray(t, exitFailed, "cluster")
	second.says(t, "root", "since")
	equal(t, "the second run's changes", second.recap(t).Changed, 0)
	l.sh(t, "worker1", "systemctl is-active updates; systemctl stop updates")

	install.wait(t, exitDone)
	l.wantNodes(t, l.hosts()...)
	l.wantEtcd(t, "cp1", "cp2", "cp3")
	l.wantNoJoinCredentials(t, "worker1", "worker2")
}

func (l *lab) secondNetwork(t *testing.T) {
	for name, node := range l.nodes(t) {
		equal(t, "the address of "+name, internalIP(node), private(name))
		equal(t, "flannel's address on "+name, node.Annotations["flannel.alpha.coreos.com/public-ip"], private(name))
	}
	members, err := l.etcdctl("cp1", "member list")
	must(t, err)
	for _, host := range withRole(l.hosts(), "cp") {
		contains(t, "etcd's members", members, private(host)+":2380", private(host)+":2379")
		contains(t, "the API server of "+host, l.sh(t, host, "pgrep -ax kube-apiserver"), "--advertise-address="+private(host))
	}
}

func (l *lab) labelsAndTaints(t *testing.T) {
	const role = "node-role.kubernetes.io/control-plane"
	nodes := l.nodes(t)
	for _, name := range l.hosts() {
		var taints, want []string
		for _, taint := range nodes[name].Spec.Taints {
			taints = append(taints, taint.ToString())
		}
		if roleOf(name) == "cp" {
			want = []string{role + ":NoSchedule"}
		} else if name == "worker2" {
			want = []string{"dedicated=batch:PreferNoSchedule"}
		}
		equal(t, "the taints of "+name, taints, want)
		_, labelled := nodes[name].Labels[role]
		equal(t, name+" is labelled as a control plane", labelled, roleOf(name) == "cp")
	}
	equal(t, "the rack of worker2", nodes["worker2"].Labels["example.com/rack"], "r2")
}

func (l *lab) statusOfHealthyCluster(t *testing.T) {
	s := l.status(t, exitDone)
	if !s.Healthy || bare(s.Version) != defaultVersion || len(s.Strays) > 0 || len(s.Hosts) != len(l.hosts()) {
		t.Errorf("status: %+v", s)
	}
	leaders := 0
	for _, name := range l.hosts() {
		h := s.host(t, name)
		ok := h.Reachable && h.Joined && h.Ready && !h.NeedsUpdate && len(h.Roles) > 0 && bare(h.Kubelet) == defaultVersion
		if roleOf(name) == "cp" {
			ok = ok && bare(h.APIServer) == defaultVersion && h.Etcd.Healthy && strings.HasPrefix(bare(h.Etcd.Version), "3.6.") &&
				h.CertificateDays >= 360 && h.CertificateDays <= 365
		}
		if !ok {
			t.Errorf("status of %s: %+v", name, h)
		}
		if h.Etcd.Leader {
			leaders++
		}
	}
	equal(t, "etcd's leaders", leaders, 1)
	contains(t, "status as a table", l.start(t, "status").wait(t, exitDone).stdout.String(), "cp1", "worker1", defaultVersion)
}

// busiestControlPlane is the one that the workers would miss most.
func (l *lab) busiestControlPlane(t *testing.T) string {
	connections := fmt.Sprint(l.observe(t, "ss -Htn state established dport = :6443", "worker1", "worker2"))
	return slices.MaxFunc(withRole(l.hosts(), "cp"), func(a, b string) int {
		return strings.Count(connections, private(a)+":6443") - strings.Count(connections, private(b)+":6443")
	})
}
