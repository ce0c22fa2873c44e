//go:build e2e && long

package e2e

import (
	"strings"
	"testing"
)

// TestStackedEtcd founds etcd as static pods, and then grows, repairs, upgrades, renews, restores, recovers and removes it.
func TestStackedEtcd(t *testing.T) {
	l := newLab(t, shape{name: "stacked", controlPlanes: 3, versions: []string{"1.33.4", "1.34.3"}})
	l.setVars(t, "etcd", `etcd_deployment_type: kubeadm
kubeadm_patches: [{target: etcd, patch: {metadata: {labels: {patched: "yes"}}}}]
`)
	wantPods := func(t *testing.T, hosts ...string) {
		t.Helper()
		l.wantEtcd(t, hosts...)
		for _, host := range hosts {
			contains(t, "etcd's cgroup on "+host, l.sh(t, host, "cat /proc/$(pgrep -x etcd)/cgroup"), "kubepods")
			equal(t, "what could found a cluster on "+host, l.sh(t, host, `ls /etc/etcd.env /run/etcd-* 2>/dev/null || :
grep -E 'initial-cluster(=|-state=new)' /etc/kubernetes/manifests/etcd.yaml || :`), "")
		}
	}
	l.step("install", func(t *testing.T) {
		l.enlist(t, "cp1", "cp2")
		l.spray(t, exitDone, "cluster")
		wantPods(t, "cp1", "cp2")
		contains(t, "etcd's manifest", l.sh(t, "cp1", "cat /etc/kubernetes/manifests/etcd.yaml"), "patched:")
		expiry := l.sh(t, "cp1", "kubeadm certs check-expiration")
		if contains(t, "kubeadm's certificates", expiry, "etcd-peer", "etcd-ca"); strings.Contains(expiry, "MISSING") {
			t.Errorf("kubeadm misses a certificate:\n%s", expiry)
		}
	})
	noWriteLost := l.keepWriting(t)
	l.step("scale", func(t *testing.T) {
		l.enlist(t, l.hosts()...)
		l.spray(t, exitDone, "scale")
		wantPods(t, l.hosts()...)
		l.wantWiredTo(t, l.hosts())
	})
	l.step("type_is_fixed", func(t *testing.T) {
		l.wantNoChange(t, files, l.hosts(), exitFailed, "cluster", "-e", `{"etcd_deployment_type": "host", "kubeadm_patches": []}`).says(t, "kubeadm", "host")
	})
	l.step("member_loses_its_data", func(t *testing.T) {
		id := l.wantEtcd(t, l.hosts()...)[0].Header.ClusterID
		l.sh(t, "cp1", "rm -r /var/lib/etcd/member; kill -9 $(pgrep -x etcd)")
		l.spray(t, exitDone, "cluster")
		wantPods(t, l.hosts()...)
		equal(t, "etcd's cluster", l.wantEtcd(t, l.hosts()...)[0].Header.ClusterID, id)
	})
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", "1.34.3", "--yes")
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantVersion(t, "1.34.3", "3.6.")
		wantPods(t, l.hosts()...)
		l.wantConverged(t, l.hosts())
	})
	l.step("no_write_is_lost", noWriteLost)
	l.step("renew", func(t *testing.T) {
		const serials = "for name in server peer; do openssl x509 -noout -serial -in /etc/kubernetes/ssl/etcd/$name.crt; done"
		before := strings.Fields(l.sh(t, "cp2", serials))
		l.spray(t, exitDone, "certs", "renew", "--force")
		for i, serial := range strings.Fields(l.sh(t, "cp2", serials)) {
			equal(t, "that a certificate of etcd is new", serial != before[i], true)
		}
		l.checkCerts(t, exitDone)
		wantPods(t, l.hosts()...)
	})
	wantNotes := func(t *testing.T, want string) {
		t.Helper()
		l.client = nil
		wantPods(t, l.hosts()...)
		equal(t, "the notes", l.kube(t, "get cm -l app=note -o jsonpath={..metadata.name}"), want)
		l.awaitHealth(t)
	}
	l.step("restore", func(t *testing.T) {
		l.note(t, "kept")
		l.spray(t, exitDone, "etcd", "backup", l.file("backup.tar.gz"))
		l.note(t, "lost")
		l.spray(t, exitDone, "etcd", "restore", l.file("backup.tar.gz"), "--yes")
		wantNotes(t, "kept")
	})
	l.step("recover", func(t *testing.T) {
		l.note(t, "newer")
		l.do(t, "wipe", "cp1", "cp2")
		l.spray(t, exitDone, "etcd", "recover", "--yes")
		wantNotes(t, "kept newer")
	})
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		// What the restore and the recovery have set aside must stay. The other two hosts were wiped after the restore.
		l.sh(t, "cp3", "rm -r /var/lib/etcd/member.aside-* /etc/kubernetes/ssl/*.aside-*")
		l.wantBlank(t, l.hosts()...)
	})
}

// TestTakeOverStackedEtcd upgrades a cluster in Kubespray's layout whose etcd is kubeadm's.
func TestTakeOverStackedEtcd(t *testing.T) {
	v := kubespray133
	s := v.shape()
	s.name, s.workers, s.stacked = "kubespray-stacked", 1, true
	l := newLab(t, s)
	const keys = "cd /etc/kubernetes/ssl; sha256sum ca.* etcd/ca.* sa.*"
	var members []etcdStatus
	l.step("built_without_spray", func(t *testing.T) {
		l.buildLikeKubespray(t, v)
		l.note(t, "kept")
		members = l.wantEtcd(t, "cp1", "cp2")
	})
	sameKeys := l.watch(t, keys, "cp1", "cp2")
	l.step("dry_run", func(t *testing.T) {
		l.status(t, exitDone)
		l.wantNoChange(t, files+services, l.hosts(), exitPending, "cluster", "--dry-run", "--exit-code")
	})
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", v.next, "--yes")
		l.setVars(t, "version", "kube_version: "+v.next+"\n")
		l.spray(t, exitDone, "cluster")
		l.wantVersion(t, v.next, v.nextEtcd)
	})
	l.step("it_is_the_same_cluster", func(t *testing.T) {
		sameKeys()
		for i, now := range l.wantEtcd(t, "cp1", "cp2") {
			equal(t, "the member", []uint64{now.Header.ClusterID, now.Header.MemberID}, []uint64{members[i].Header.ClusterID, members[i].Header.MemberID})
		}
		contains(t, "etcd's cgroup", l.sh(t, "cp2", "cat /proc/$(pgrep -x etcd)/cgroup"), "kubepods")
		l.kube(t, "get cm kept")
		l.wantTraffic(t, "worker1", "worker1")
		l.wantConverged(t, l.hosts())
	})
	l.step("reset", func(t *testing.T) { l.resetOfKubespray(t, l.hosts()...) })
}
