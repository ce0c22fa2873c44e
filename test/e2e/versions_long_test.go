//go:build e2e && long

package e2e

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	labVersions = []string{
		"1.17.5", "1.18.8", "1.20.3", "1.21.2", "1.22.4", "1.23.6", "1.24.3", "1.25.3",
		"1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3", "1.35.4", "1.36.3", "1.37.2",
	}
	unknownField = regexp.MustCompile(`(?im)^.*(unknown field|unknown flag|strict decoding|lenient decoding).*$`)
)

func TestUpgradeInOneCommand(t *testing.T) {
	l := newLab(t, shape{name: "one-command", controlPlanes: 3, workers: 2, versions: twoHops})
	l.setVars(t, "volumes", "kubelet_flexvolumes_plugins_dir: "+volumePlugins+"\n")
	l.step("install", l.installWithService)
	neverDown, noWriteLost := l.keepCalling(t, "web", l.hosts()), l.keepWriting(t)
	l.step("upgrade", func(t *testing.T) {
		r := l.spray(t, exitDone, upgradeTwoHops...)
		r.says(t, "kube_version", "1.34.3")
		// The skew lets a worker pass over 1.33.
		for _, worker := range withRole(l.hosts(), "worker") {
			equal(t, "drains of "+worker, len(r.changed("drain "+worker)), 1)
		}
	})
	l.step("everything_runs_the_new_version", l.wantTwoHopsDone)
	l.step("service_never_went_down", neverDown)
	l.step("no_write_is_lost", noWriteLost)
	l.step("inventory_must_follow", l.followUpgrade)
}

func TestChainFrom117(t *testing.T) { chain(t, "1.17.5", "1.18.8", "3.4.") }
func TestChainFrom120(t *testing.T) { chain(t, "1.20.3", "1.25.3", "3.5.") }
func TestChainFrom129(t *testing.T) { chain(t, "1.29.4", "1.34.3", "3.6.") }
func TestChainFrom134(t *testing.T) { chain(t, "1.34.3", "1.37.2", "3.7.") }

// chain upgrades through every minor from one of the lab's versions to another.
func chain(t *testing.T, from, to, etcd string) {
	path := labVersions[slices.Index(labVersions, from) : slices.Index(labVersions, to)+1]
	l := newLab(t, shape{name: "chain-" + strings.ReplaceAll(from, ".", "-"), controlPlanes: 1, workers: 1, versions: path})
	// Up to 1.21 the lab's only etcd is not the default, and a pin holds for a whole command.
	const lastWithOldEtcd = "1.21.2"
	var pin []string
	legs := [][]string{path}
	if i := slices.Index(path, lastWithOldEtcd); i >= 0 {
		pin, legs = []string{"-e", "etcd_version=3.4.16"}, [][]string{path[:i+1], path[i:]}
	}
	l.step("install_"+from, func(t *testing.T) {
		l.wantNoUnknownField(t, l.spray(t, exitDone, append([]string{"cluster"}, pin...)...))
		l.wantVersion(t, from, "3.")
		l.wantTraffic(t, "worker1", "worker1")
	})
	for _, leg := range legs {
		target, via := leg[len(leg)-1], leg[1:len(leg)-1]
		l.step("upgrade_to_"+target, func(t *testing.T) {
			args := []string{"upgrade", "--to", target, "--yes"}
			if len(via) > 0 {
				args = append(args, "--via", strings.Join(via, ","))
			}
			if target == lastWithOldEtcd {
				args = append(args, pin...)
			}
			readyAt := l.keepLooking(t)
			r := l.spray(t, exitDone, args...)
			readyAt(via)
			l.wantNoUnknownField(t, r)
			l.wantVersion(t, target, "3.")
			l.setVars(t, "version", "kube_version: "+target+"\n")
		})
	}
	l.step("works_and_is_converged", func(t *testing.T) {
		l.wantVersion(t, to, etcd)
		l.wantTraffic(t, "worker1", "worker1")
		l.wantConverged(t, l.hosts())
	})
}

// keepLooking returns the check that all nodes were seen Ready under each of these API servers.
func (l *lab) keepLooking(t *testing.T) (check func(versions []string)) {
	api, seen := l.api(t), map[string]bool{}
	stop := repeat(t, time.Second, func() {
		served, err := api.Discovery().ServerVersion()
		if err != nil {
			return
		}
		nodes, err := api.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{})
		if err != nil {
			return
		}
		ready := len(nodes.Items) == len(l.hosts())
		for _, node := range nodes.Items {
			ready = ready && isReady(node)
		}
		if ready {
			seen[bare(served.GitVersion)] = true
		}
	})
	return func(versions []string) {
		stop()
		for _, v := range versions {
			if !seen[v] {
				t.Errorf("the nodes were never all Ready at %s, only at %v", v, seen)
			}
		}
	}
}

// wantNoUnknownField reads a run's output, and all that the kubelets have ever logged.
func (l *lab) wantNoUnknownField(t *testing.T, r *run) {
	t.Helper()
	equal(t, "spray's warnings of unknown fields", unknownField.FindAllString(r.remarks(), 5), nil)
	for _, host := range l.hosts() {
		journal := l.sh(t, host, "journalctl --quiet --output cat --unit kubelet")
		contains(t, "the kubelet's journal on "+host, journal, "Started kubelet")
		equal(t, "the kubelet's warnings of unknown fields on "+host, unknownField.FindAllString(journal, 5), nil)
	}
}

func TestEveryMinor(t *testing.T) {
	for _, version := range labVersions {
		t.Run(version, func(t *testing.T) {
			l := newLab(t, shape{name: "minor-" + strings.ReplaceAll(version, ".", "-"), controlPlanes: 1, versions: []string{version}})
			l.wantNoUnknownField(t, l.spray(t, exitDone, "cluster"))
			l.wantVersion(t, version, "3.")
			l.wantTraffic(t, "cp1", "cp1")
			l.wantConverged(t, l.hosts())
		})
	}
}

// TestUpgradeInParts rehearses, moves the control plane alone, meets a budget in the middle of a drain, and then moves the worker.
func TestUpgradeInParts(t *testing.T) {
	l := newLab(t, shape{name: "parts", controlPlanes: 1, workers: 1, versions: []string{"1.33.4", "1.34.3"}})
	upgrade := func(more ...string) []string { return append([]string{"upgrade", "--to", "1.34.3", "--yes"}, more...) }
	kubelet := func(t *testing.T, node string) string { return bare(l.nodes(t)[node].Status.NodeInfo.KubeletVersion) }
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })
	l.step("dry_run", func(t *testing.T) {
		l.wantNoChange(t, files+services, l.hosts(), exitPending, upgrade("--dry-run", "--exit-code")...)
	})
	l.step("no_worker_runs_ahead", func(t *testing.T) {
		l.wantNoChange(t, files+services, l.hosts(), exitUsage, upgrade("--limit", "worker1")...).says(t, "cp1")
	})
	l.step("control_plane_alone", func(t *testing.T) {
		l.spray(t, exitDone, upgrade("--limit", "cp1")...)
		equal(t, "the kubelets", []string{kubelet(t, "cp1"), kubelet(t, "worker1")}, []string{"1.34.3", "1.33.4"})
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		equal(t, "what spray cluster changes", l.spray(t, exitDone, "cluster").recap(t).Changed, 0)
	})
	l.step("late_budget", func(t *testing.T) {
		l.deploy(t, server("lonely", 1, "worker1"))
		l.protect(t, "lonely", 1)
		l.spray(t, exitFailed, upgrade("--skip-gate", "disruption-budgets", "-e", "drain_timeout=8s drain_retries=0")...).says(t, "keep-lonely")
		equal(t, "the worker's kubelet", kubelet(t, "worker1"), "1.33.4")
		equal(t, "the worker is cordoned", l.nodes(t)["worker1"].Spec.Unschedulable, false)
		remove(t, l.api(t).PolicyV1().PodDisruptionBudgets(namespace).Delete, "keep-lonely")
	})
	l.step("worker", func(t *testing.T) {
		l.spray(t, exitDone, upgrade("--limit", "worker1")...)
		l.wantVersion(t, "1.34.3", "3.6.")
		equal(t, "what a further upgrade changes", l.spray(t, exitDone, upgrade()...).recap(t).Changed, 0)
	})
}
