//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/version"
)

const (
	cordonMark    = "v1.spray/cordoned"
	volumePlugins = "/opt/volume-plugins"
)

var (
	twoHops        = []string{"1.32.3", "1.33.4", "1.34.3"}
	upgradeTwoHops = []string{"upgrade", "--to", "1.34.3", "--via", "1.33.4", "--yes"}
)

// TestUpgrade meets each gate, is killed on the way from 1.32.3 to 1.34.3, and finishes with the same command.
func TestUpgrade(t *testing.T) {
	l := newLab(t, shape{name: "upgrade", controlPlanes: 3, workers: 2, versions: twoHops})
	controlPlanes := numbered("cp", 3)
	refused := func(t *testing.T) *run {
		t.Helper()
		return l.wantNoChange(t, files+services, l.hosts(), exitFailed, upgradeTwoHops...)
	}

	l.step("install", l.installWithService)
	neverDown := l.keepCalling(t, "web", l.hosts())

	l.step("etcd_member_stopped", func(t *testing.T) {
		l.arrange(t, "cp2", "systemctl stop etcd", "systemctl start etcd")
		refused(t).says(t, "etcd", "cp2")
	})
	l.step("blocking_disruption_budget", func(t *testing.T) {
		l.awaitHealth(t)
		l.deploy(t, server("lonely", 1, "worker1"))
		l.protect(t, "lonely", 1)
		t.Cleanup(func() {
			remove(t, l.api(t).PolicyV1().PodDisruptionBudgets(namespace).Delete, "keep-lonely")
			remove(t, l.api(t).AppsV1().Deployments(namespace).Delete, "lonely")
		})
		r := refused(t)
		r.says(t, namespace, "keep-lonely")
		for _, pod := range list(t, l.api(t).CoreV1().Pods(namespace).List).Items {
			if pod.Labels["app"] == "lonely" && pod.DeletionTimestamp == nil {
				r.says(t, pod.Name)
			}
		}
	})
	l.step("full_disk", func(t *testing.T) {
		for _, host := range controlPlanes {
			l.arrange(t, host, "mkdir -p /var/backups; mount -t tmpfs -o size=1m full /var/backups", "umount /var/backups")
		}
		refused(t).says(t, "/var/backups", "free")
	})
	l.step("hand_added_kubelet_flag", func(t *testing.T) {
		l.sh(t, "worker1", "echo KUBELET_VOLUME_PLUGIN=--volume-plugin-dir="+volumePlugins+" >>"+kubeletEnv+"; systemctl restart kubelet")
		obtain(t, "the kubelet to run with the flag", func(context.Context) (string, error) {
			return l.try("worker1", "pgrep -ax kubelet | grep -F "+volumePlugins+"; curl -fsS -m 5 http://127.0.0.1:10248/healthz")
		})
		refused(t).says(t, "worker1", "--volume-plugin-dir", "kubelet_flexvolumes_plugins_dir")
	})
	l.step("killed_and_resumed", func(t *testing.T) {
		l.setVars(t, "volumes", "kubelet_flexvolumes_plugins_dir: "+volumePlugins+"\n")
		const operators = "cp3"
		l.cordon(t, operators, true)
		t.Cleanup(func() { l.cordon(t, operators, false) })

		var stranded string
		// The pause keeps the node cordoned, however late the kill comes.
		killed := l.start(t, slices.Concat(upgradeTwoHops, []string{"-o", "json", "-e", "upgrade_node_post_upgrade_pause_seconds=60"})...)
		killed.until(t, "it cordoned a node", func() bool {
			for name, node := range l.nodes(t) {
				if _, marked := node.Annotations[cordonMark]; marked && node.Spec.Unschedulable && name != operators {
					stranded = name
				}
			}
			return stranded != ""
		})
		killed.kill(t)
		if !l.nodes(t)[stranded].Spec.Unschedulable {
			t.Fatalf("the kill came too late to leave %s cordoned", stranded)
		}

		// The workers move in the last hop, after kube-proxy.
		again := l.start(t, slices.Concat(upgradeTwoHops, []string{"-o", "json"})...)
		again.until(t, "it upgraded kube-proxy", func() bool { return l.hopMark(t) != "" })
		again.kill(t)
		equal(t, "the version from before the unfinished hop", l.hopMark(t), "v1.33.4")

		resumed := l.spray(t, exitDone, upgradeTwoHops...)
		equal(t, "the mark of an unfinished hop", l.hopMark(t), "")
		resumed.says(t, "kube_version", "1.34.3")
		for name, node := range l.nodes(t) {
			if _, marked := node.Annotations[cordonMark]; marked || node.Spec.Unschedulable != (name == operators) {
				t.Errorf("%s: unschedulable is %t, and spray's mark %t", name, node.Spec.Unschedulable, marked)
			}
		}
		// One a hop, and one more where the kill may have undone it.
		restarts := slices.Concat(killed.changed("restart kube-apiserver"), again.changed("restart kube-apiserver"), resumed.changed("restart kube-apiserver"))
		if len(restarts) > 2*len(controlPlanes)+1 {
			t.Errorf("finished work was repeated: API servers restarted on %v", restarts)
		}
	})
	l.step("everything_runs_the_new_version", l.wantTwoHopsDone)
	l.step("no_api_server_crashed_under_its_new_kubelet", func(t *testing.T) {
		for _, host := range controlPlanes {
			equal(t, "the logs of attempts after the first on "+host, l.sh(t, host, "find /var/log/pods/*_kube-apiserver-* -name '[1-9]*.log'"), "")
		}
	})
	l.step("service_never_went_down", neverDown)
	l.step("inventory_must_follow", l.followUpgrade)
}

func (l *lab) hopMark(t *testing.T) string {
	t.Helper()
	return obtain(t, "kube-proxy's DaemonSet", func(ctx context.Context) (string, error) {
		set, err := l.api(t).AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "kube-proxy", metav1.GetOptions{})
		return set.Annotations["v1.spray/hop-from"], err
	})
}

// installWithService installs the lab's first version, with the Service web: two replicas, of which one must stay.
func (l *lab) installWithService(t *testing.T) {
	l.spray(t, exitDone, "cluster")
	l.wantVersion(t, l.versions[0], "3.5.")
	l.deploy(t, server("web", 2, ""))
	l.protect(t, "web", 2)
}

// protect adds a disruption budget that keeps one of a Deployment's pods available.
func (l *lab) protect(t *testing.T, app string, replicas int32) {
	t.Helper()
	budgets := l.api(t).PolicyV1().PodDisruptionBudgets(namespace)
	create(t, budgets.Create, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "keep-" + app},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: appLabels(app)}},
	})
	eventually(t, "the budget to count its pods", func(ctx context.Context) error {
		budget, err := budgets.Get(ctx, "keep-"+app, metav1.GetOptions{})
		if err == nil && budget.Status.CurrentHealthy != replicas {
			err = fmt.Errorf("%+v", budget.Status)
		}
		return err
	})
}

func (l *lab) cordon(t *testing.T, node string, on bool) {
	t.Helper()
	eventually(t, "the cordon of "+node, func(ctx context.Context) error {
		_, err := l.api(t).CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on), metav1.PatchOptions{})
		return err
	})
}

// wantVersion asks each running component for its version. etcd's is a prefix.
func (l *lab) wantVersion(t *testing.T, kubernetes, etcd string) {
	t.Helper()
	l.wantNodes(t, l.hosts()...)
	for name, node := range l.nodes(t) {
		equal(t, "the kubelet of "+name, bare(node.Status.NodeInfo.KubeletVersion), kubernetes)
	}
	controlPlanes := withRole(l.hosts(), "cp")
	for i, member := range l.wantEtcd(t, controlPlanes...) {
		host := controlPlanes[i]
		if !strings.HasPrefix(member.Version, etcd) {
			t.Errorf("etcd on %s is %s; want %s", host, member.Version, etcd)
		}
		discovery := newClient(t, l.config(t, host)).Discovery()
		served := obtain(t, "the version of "+host, func(context.Context) (*version.Info, error) { return discovery.ServerVersion() })
		equal(t, "the API server of "+host, bare(served.GitVersion), kubernetes)
		for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
			contains(t, program+" on "+host, l.runningVersion(t, host, program), "v"+kubernetes)
		}
	}
	for _, host := range l.hosts() {
		contains(t, "kube-proxy on "+host, l.runningVersion(t, host, "kube-proxy"), "v"+kubernetes)
	}
}

// runningVersion asks the very file that the program's process runs from.
func (l *lab) runningVersion(t *testing.T, host, program string) string {
	t.Helper()
	const kernelKeeps = 15 // bytes of a process's name
	return obtain(t, program+" to run on "+host, func(context.Context) (string, error) {
		return l.try(host, "pid=$(pgrep -nx "+program[:min(len(program), kernelKeeps)]+"); /proc/$pid/exe --version")
	})
}

func (l *lab) wantTwoHopsDone(t *testing.T) {
	l.wantVersion(t, "1.34.3", "3.6.")
	snapshots := 0
	for _, host := range l.hosts() {
		contains(t, "the kubelet of "+host, l.sh(t, host, "pgrep -ax kubelet"), "--volume-plugin-dir="+volumePlugins)
		snapshots += len(strings.Fields(l.sh(t, host, `for f in /var/backups/etcd-*/snapshot.db; do
	[ ! -e "$f" ] || { etcdutl snapshot status "$f" >&2; echo found; }
done`)))
	}
	// The run that was killed may have added one.
	if snapshots < 2 || snapshots > 3 {
		t.Errorf("%d snapshots of etcd; want one for each hop", snapshots)
	}
}

func (l *lab) followUpgrade(t *testing.T) {
	l.wantNoChange(t, files+services, l.hosts(), exitUsage, "cluster", "-e", "kube_version=1.32.3").says(t, "kube_version", "1.34.3")
	l.setVars(t, "version", "kube_version: 1.34.3\n")
	l.wantConverged(t, l.hosts())
	l.wantNoChange(t, files+services, l.hosts(), exitDone, "upgrade", "--to", "1.34.3", "--yes")
}
