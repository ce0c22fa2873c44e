//go:build e2e

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// TestUpgradeFromKubespray builds the smallest cluster of Kubespray 2.30's, checks that it is like the real one,
// and has an upgrade be the first thing that spray changes on it. A reset ends it.
func TestUpgradeFromKubespray(t *testing.T) {
	v := kubespray133
	v.small = true
	l := newLab(t, v.shape())

	l.step("built_without_spray", func(t *testing.T) {
		l.buildLikeKubespray(t, v)
		l.wantNodes(t, l.hosts()...)
		l.keepSecret(t, "before")
		l.recordHeritage(t)
	})
	// These change nothing, so one that fails does not stand in the way of the rest.
	t.Run("like_the_real_one", l.wantLikeKubespray)
	t.Run("etcd_holds_a_v2_request", func(t *testing.T) {
		equal(t, "logs with a v2 request", l.sh(t, "cp1", "grep -l QGET /var/lib/etcd/member/wal/*.wal | wc -l"), "1")
		equal(t, "raft snapshots", l.sh(t, "cp1", "find /var/lib/etcd -name '*.snap'"), "")
	})
	t.Run("dry_run", func(t *testing.T) {
		var diffs string
		r := l.wantNoChange(t, everything, l.hosts(), exitPending, "cluster", "--dry-run", "--exit-code")
		for _, e := range r.eventsOf("change") {
			diffs += e.Diff
		}
		contains(t, "the differences", diffs, "/etc/etcd.env", kubeletEnv)
		if strings.Contains(diffs, encryptionKey) {
			t.Error("a difference shows the encryption key")
		}
	})
	l.step("upgrade", func(t *testing.T) {
		nothingLost := l.keepWriting(t)
		l.spray(t, exitDone, "upgrade", "--to", v.next, "--yes")
		nothingLost(t)
		l.setVars(t, "version", "kube_version: "+v.next+"\n")
		l.wantNodes(t, l.hosts()...)
	})
	t.Run("everything_runs_the_new_version", func(t *testing.T) { l.wantNext(t, v) })
	t.Run("nothing_is_rekeyed", func(t *testing.T) {
		l.wantHeritage(t)
		l.wantEncrypted(t, v, "before")
	})
	t.Run("nothing_is_doubled", func(t *testing.T) { l.wantNothingDoubled(t, v) })
	l.step("converged", func(t *testing.T) {
		l.finishTakeover(t, v)
		l.wantConverged(t, l.hosts())
	})
	t.Run("names_resolve", func(t *testing.T) {
		// The host's resolver is what a pod on the host's network has by default.
		for _, host := range l.hosts() {
			contains(t, "the API's address on "+host, l.sh(t, host, "getent hosts kubernetes.default.svc.cluster.local"), "10.233.0.1")
		}
		metrics := l.probe(t, "worker1", corev1.DNSClusterFirst, "get", "http://coredns.kube-system:9153/metrics")
		contains(t, "what a pod gets from CoreDNS's Service by name", metrics, "coredns_build_info")
	})
	t.Run("the_worker_has_no_etcd_key", func(t *testing.T) { l.wantNoEtcdKey(t, "worker1") })
	t.Run("reset", func(t *testing.T) { l.resetOfKubespray(t, l.hosts()...) })
}
