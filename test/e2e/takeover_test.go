//go:build e2e && long

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTakeOver133(t *testing.T) { takeOver(t, kubespray133) }
func TestTakeOver117(t *testing.T) { takeOver(t, kubespray117) }

// takeOver looks at a cluster that spray did not build, adds a worker, and upgrades it by one minor.
func takeOver(t *testing.T, v variant) {
	l := newLab(t, v.shape())
	upgrade := []string{"upgrade", "--to", v.next}
	untouched := func(t *testing.T, status int, args ...string) *run {
		t.Helper()
		l.settle(t)
		return l.wantNoChange(t, files+services+anyContainers, l.hosts(), status, args...)
	}

	l.step("built_without_spray", func(t *testing.T) {
		l.buildLikeKubespray(t, v)
		l.wantNodes(t, inherited...)
		l.wantTraffic(t, "worker1", "worker1")
		l.keepSecret(t, "before")
		l.wantEncrypted(t, v, "before")
		l.recordHeritage(t)
	})
	// These change nothing, so one that fails does not stand in the way of the rest.
	t.Run("status", func(t *testing.T) {
		unchanged := l.watch(t, files+services, inherited...)
		s := l.status(t, exitDone)
		unchanged()
		equal(t, "the version", bare(s.Version), v.kubernetes)
		for _, name := range inherited {
			if h := s.host(t, name); !h.Ready || !h.Etcd.Healthy || bare(h.Etcd.Version) != v.etcd {
				t.Errorf("status says %+v", h)
			}
		}
	})
	t.Run("dry_run", func(t *testing.T) {
		var diffs string
		for _, e := range untouched(t, exitPending, "cluster", "--dry-run", "--exit-code").eventsOf("change") {
			diffs += e.Diff
		}
		contains(t, "the differences", diffs, "/etc/etcd.env", kubeletEnv)
		if strings.Contains(diffs, encryptionKey) {
			t.Error("a difference shows the encryption key")
		}
	})
	t.Run("first_change_asks", func(t *testing.T) {
		untouched(t, exitUsage, "cluster").says(t, "--yes", "did not build")
	})
	l.step("scale", func(t *testing.T) {
		l.enlistLikeKubespray(t, l.hosts()...)
		if v.old { // the inventory asks for Docker, which the blank host lacks
			l.spray(t, exitUsage, "scale", "--yes").says(t, "`container_manager: containerd` in the host's file in host_vars")
			l.write(t, "host_vars/worker2.yml", "container_manager: containerd\n")
		}
		l.spray(t, exitDone, "scale", "--yes")
		l.wantNodes(t, l.hosts()...)
		l.wantTraffic(t, "worker2", "worker1")
		l.wantHeritage(t)
	})
	t.Run("plan", func(t *testing.T) {
		unchanged := l.watch(t, files+services, l.hosts()...)
		r := l.start(t, append(upgrade, "--dry-run")...).wait(t, exitDone)
		unchanged()
		r.says(t, "the plugin is not spray's, and is left alone", "did not install flannel")
		if v.old {
			r.says(t, "only containerd")
		}
	})
	l.step("upgrade", func(t *testing.T) {
		l.deploy(t, server("web", 2, ""))
		l.expose(t, "web")
		answers := func() {
			contains(t, "the workload's answer", l.probe(t, "worker1", corev1.DNSClusterFirst, "get", "http://web/"), "web-")
		}
		answers()
		l.spray(t, exitDone, append(upgrade, "--yes")...)
		l.setVars(t, "version", "kube_version: "+v.next+"\n")
		l.wantNodes(t, l.hosts()...)
		answers()
	})
	t.Run("everything_runs_the_new_version", func(t *testing.T) { l.wantNext(t, v) })
	t.Run("nothing_is_rekeyed", func(t *testing.T) {
		l.wantHeritage(t)
		l.keepSecret(t, "after")
		l.wantEncrypted(t, v, "before")
		l.wantEncrypted(t, v, "after")
	})
	t.Run("nothing_is_doubled", func(t *testing.T) { l.wantNothingDoubled(t, v) })
	t.Run("runtime_stays", func(t *testing.T) {
		for name, node := range l.nodes(t) {
			want := "containerd"
			if v.old && slices.Contains(inherited, name) {
				want = "docker"
				equal(t, "etcd's containers on "+name, l.sh(t, name, "docker ps --all --quiet --filter name=etcd"), "")
			}
			got, _, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, ":")
			equal(t, "the runtime of "+name, got, want)
		}
		for _, host := range inherited {
			equal(t, "what etcd.service runs on "+host,
				l.sh(t, host, "readlink /proc/$(systemctl show --value --property MainPID etcd)/exe"), "/usr/local/bin/etcd")
		}
	})
	l.step("converged", func(t *testing.T) {
		l.finishTakeover(t, v)
		untouched(t, exitDone, "cluster")
		l.wantTraffic(t, "worker2", "worker1")
		l.awaitHealth(t)
	})
}
