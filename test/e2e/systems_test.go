//go:build e2e

package e2e

import (
	"testing"
)

// otherSystems returns a lab of those kinds of host, for one upgrade.
func otherSystems(t *testing.T, name string, workers int, systems ...string) *lab {
	t.Helper()
	return newLab(t, shape{name: name, controlPlanes: 1, workers: workers, systems: systems, versions: []string{"1.33.4", "1.34.3"}, with: []string{"runc"}})
}

// installBare installs on hosts that lack the packages that a node needs.
func (l *lab) installBare(t *testing.T) *run {
	const has = "command -v conntrack || :"
	for _, host := range l.hosts() {
		equal(t, "conntrack on the blank "+host, l.sh(t, host, has), "")
	}
	return l.spray(t, exitDone, "cluster")
}

// liveOn takes an installed cluster through traffic, a rerun, an upgrade and a reset.
func (l *lab) liveOn() {
	workers := numbered("worker", l.workers)
	traffic := func(t *testing.T) {
		l.wantTraffic(t, workers[0], workers[len(workers)-1])
		pod := l.sh(t, "cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf get pods -l app=web-"+workers[len(workers)-1]+
			" -o jsonpath='{.items[?(@.status.containerStatuses[0].ready==true)].status.podIP}'")
		contains(t, "a pod's answer to the control plane", l.sh(t, "cp1", "curl -fsS -m 5 http://"+pod+":8080/"), "web-")
	}
	l.step("nodes", func(t *testing.T) { l.wantNodes(t, l.hosts()...) })
	l.step("traffic", traffic)
	l.step("rerun", func(t *testing.T) { l.wantConverged(t, l.hosts()) })
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", "1.34.3", "--yes")
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantVersion(t, "1.34.3", "3.6.")
		l.wantTraffic(t, workers[len(workers)-1], workers[0])
	})
	l.step("backup", func(t *testing.T) {
		l.spray(t, exitDone, "etcd", "backup", t.TempDir()+"/backup.tar.gz")
		l.sh(t, "cp1", "systemctl start $(cd /etc/systemd/system; ls *backup*.service)")
	})
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, l.hosts()...)
	})
}

// TestDebian13 has the sudo and the coreutils of Ubuntu 26.04, with a sudo password, and an sshd that punishes failed logins.
func TestDebian13(t *testing.T) {
	l := otherSystems(t, "debian13", 1, "debian13")
	l.step("as_ubuntu_has_it", func(t *testing.T) {
		contains(t, "the tools", l.sh(t, "cp1", "sudo --version 2>&1; readlink -f /usr/bin/stat"), "sudo-rs", "coreutils")
		l.sh(t, "worker1", "echo lab:opensesame | chpasswd; sed -i 's/NOPASSWD: //' /etc/sudoers.d/lab")
		l.setVars(t, "become", "ansible_become_password: opensesame\n")
	})
	l.step("penalty", func(t *testing.T) {
		// A restart ends the penalty.
		l.arrange(t, "worker1", "echo 'PerSourcePenalties authfail:60 invaliduser:60' >/tmp/penalty; sshd -t -f /tmp/penalty || sed -i 's/ invaliduser:60//' /tmp/penalty; "+
			"mv /tmp/penalty /etc/ssh/sshd_config.d/penalty.conf; systemctl restart ssh", "rm /etc/ssh/sshd_config.d/penalty.conf; systemctl restart ssh")
		l.spray(t, exitFailed, "cluster", "-e", "ansible_user=nobody")
		l.spray(t, exitFailed, "cluster", "--dry-run", "--timeout", "2").says(t, "PerSourcePenalties")
	})
	l.step("install", func(t *testing.T) { l.installBare(t) })
	l.liveOn()
}
