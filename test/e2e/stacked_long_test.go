//go:build e2e && long

package e2e

import (
	"strings"
	"testing"
)

// TestStackedEtcd founds etcd as static pods, and then grows, repairs, upgrades and removes it.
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
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, l.hosts()...)
	})
}
