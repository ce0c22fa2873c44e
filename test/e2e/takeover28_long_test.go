//go:build e2e && long

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
)

// upgrade28 pins an etcd, since the lab lacks the one that spray would choose for 1.16.
var upgrade28 = []string{"upgrade", "--to", "1.17.5", "--via", "1.16.5", "--yes", "-e", "etcd_version=3.3.15"}

// newLab28 has a cluster in Kubespray 2.8's layout, and the blank host worker2.
func newLab28(t *testing.T) *lab {
	t.Helper()
	needSample28(t)
	l := newLab(t, shape{name: "kubespray-2-8", controlPlanes: 2, workers: 2, versions: []string{"1.15.4", "1.16.5", "1.17.5"}, with: []string{"docker"}, ini: true})
	l.step("built_without_spray", func(t *testing.T) {
		l.buildLikeKubespray28(t)
		l.wantTraffic(t, "worker1", "worker1")
	})
	return l
}

// TestTakeOver28 takes over a cluster in Kubespray 2.8's layout at 1.15.4, adds a worker, and upgrades it through 1.16 to 1.17.
// No command skips a gate.
func TestTakeOver28(t *testing.T) {
	l := newLab28(t)
	l.step("takeover", func(t *testing.T) {
		l.spray(t, exitUsage, "cluster").says(t, "did not build", "--volume-plugin-dir")
		l.spray(t, exitDone, "cluster", "--yes")
		l.wantNodes(t, hosts28...)
		l.wantEtcd28(t, "3.2.21")
		l.wantKubelets28(t)
		l.wantTraffic(t, "worker1", "worker1")
		l.settle(t)
		l.wantNoChange(t, files+services, hosts28, exitDone, "cluster")
	})
	l.step("first_etcd_member_lost", l.loseFirstMember28)
	l.step("scale", func(t *testing.T) {
		l.enlist28(t, l.hosts()...)
		l.write(t, "host_vars/worker2.yml", "container_manager: containerd\n") // the inventory asks for Docker, which the blank host lacks
		l.spray(t, exitDone, "scale", "--yes")
		l.wantNodes(t, l.hosts()...)
		l.wantTraffic(t, "worker2", "worker1")
	})
	l.step("removed_api", l.followRemovedAPI28)
	l.step("plugin_breaks_in_the_hop", func(t *testing.T) {
		const breaks = `cd /opt/cni/bin; mv calico calico-whole; cat >calico <<'END'
#!/bin/sh
if [ "$CNI_COMMAND" = ADD ] && ! /usr/local/bin/kubelet --version | grep -qF v1.15; then
	echo '{"code": 100, "msg": "too old for this kubelet"}'; exit 1
fi
exec /opt/cni/bin/calico-whole
END
chmod 755 calico`
		for _, host := range withRole(hosts28, "cp") {
			l.arrange(t, host, breaks, "mv /opt/cni/bin/calico-whole /opt/cni/bin/calico")
		}
		// The second run must remember what worked before the first.
		for _, timeout := range []string{"70s", "20s"} {
			l.spray(t, exitFailed, append(upgrade28, "-e", "kubeadm_init_timeout="+timeout)...).says(t, "too old for this kubelet", "worked before the hop")
			moved := slices.DeleteFunc(slices.Collect(maps.Values(l.nodes(t))), func(n corev1.Node) bool { return n.Status.NodeInfo.KubeletVersion == "v1.15.4" })
			equal(t, "nodes that have been upgraded", len(moved), 1)
		}
	})
	l.step("upgrade", func(t *testing.T) { l.upgradeTo117(t, l.hosts()) })
	l.step("etcd_3_4", func(t *testing.T) {
		l.setVars(t, "etcd", "etcd_version: 3.4.16\n")
		l.spray(t, exitDone, "upgrade", "--to", "1.17.5", "--yes")
		l.wantEtcd28(t, "3.4.16")
	})
	l.step("converged", func(t *testing.T) {
		l.settle(t)
		l.wantNoChange(t, files+services, l.hosts(), exitDone, "cluster")
		l.wantKubelets28(t)
		l.awaitHealth(t)
	})
}

// TestUpgradeFirst28 lets the upgrade itself take that cluster over.
func TestUpgradeFirst28(t *testing.T) {
	l := newLab28(t)
	l.step("removed_api", l.followRemovedAPI28)
	l.step("upgrade", func(t *testing.T) { l.upgradeTo117(t, hosts28) })
	l.step("converged", func(t *testing.T) {
		equal(t, "the steps that the upgrade left", l.spray(t, exitDone, "cluster", "-e", "etcd_version=3.3.15").changedSteps(),
			map[string]bool{"controlplane/renewal": true, "etcd/schedule": true})
		l.settle(t)
		l.wantNoChange(t, files+services, hosts28, exitDone, "cluster", "-e", "etcd_version=3.3.15")
	})
	l.step("kept_flag_is_dropped", func(t *testing.T) {
		l.sh(t, "worker1", "sed -i /--registry-qps/d /var/lib/spray/v1/kept/kubelet-flags")
		equal(t, "restarted kubelets", l.spray(t, exitDone, "cluster", "-e", "etcd_version=3.3.15").changed("restart kubelet"), []string{"worker1"})
		if flags := l.sh(t, "worker1", "pgrep -ax kubelet"); strings.Contains(flags, "--registry-qps") || !strings.Contains(flags, "--volume-plugin-dir") {
			t.Errorf("the kubelet runs as %s", flags)
		}
	})
}

// followRemovedAPI28 meets the gate for Calico's DaemonSet, whose API ends in 1.16, and does what that says.
func (l *lab) followRemovedAPI28(t *testing.T) {
	l.spray(t, exitFailed, upgrade28...).says(t, "kube-system/calico-node", "apps/v1")
	l.sh(t, "cp1", "sed 's|extensions/v1beta1|apps/v1|' /etc/kubernetes/apps.yml | "+
		"awk 'BEGIN {RS = \"---\"} /kind: DaemonSet/' | kubectl --kubeconfig "+adminConf+" apply -f -")
}

// upgradeTo117 upgrades the cluster of these hosts in one command, while a client writes.
func (l *lab) upgradeTo117(t *testing.T, hosts []string) {
	nothingLost := l.keepWriting(t)
	l.spray(t, exitDone, upgrade28...)
	nothingLost(t)
	l.setVars28(t, "version", "kube_version: v1.17.5\n")
	l.wantNodes(t, hosts...)
	l.wantEtcd28(t, "3.3.15")
	l.wantVersion28(t, "1.17.5")
	l.wantKubelets28(t)
	l.wantTraffic(t, hosts[len(hosts)-1], "worker1")
}

// loseFirstMember28 stops the member that every API server lists first. Before 1.16 an API server checks each member's
// certificate against that one's address, so it must also be able to start without it.
func (l *lab) loseFirstMember28(t *testing.T) {
	l.sh(t, "cp1", "systemctl stop etcd")
	write := func(host string) {
		configMaps := newClient(t, l.config(t, host)).CoreV1().ConfigMaps(namespace)
		create(t, configMaps.Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: unique("without-etcd1")}})
	}
	write("cp1")
	write("cp2")
	l.sh(t, "cp2", "docker kill $(docker ps --quiet --filter name=k8s_kube-apiserver)")
	write("cp2")
	l.sh(t, "cp1", "systemctl start etcd")
	l.awaitHealth(t)
}

// wantEtcd28 checks that each member runs that version, outside Docker.
func (l *lab) wantEtcd28(t *testing.T, version string) {
	t.Helper()
	for _, host := range hosts28 {
		equal(t, "etcd's containers on "+host, l.sh(t, host, "docker ps --all --quiet --filter name=etcd"), "")
		eventually(t, "etcd "+version+" on "+host, func(context.Context) error {
			out, err := l.try(host, fmt.Sprintf("cd /etc/ssl/etcd/ssl; curl -fsS --cacert ca.pem --cert admin-%s.pem --key admin-%[1]s-key.pem https://127.0.0.1:2379/version", host))
			if err == nil && !strings.Contains(out, `"etcdserver":"`+version+`"`) {
				err = fmt.Errorf("it says %s", out)
			}
			return err
		})
	}
}

// wantKubelets28 checks that the inherited kubelets still have the settings that the inventory lacks.
func (l *lab) wantKubelets28(t *testing.T) {
	t.Helper()
	type settings struct {
		Authorization                struct{ Mode string }
		RegistryPullQPS              int
		EnforceNodeAllocatable       []string
		KubeReserved, SystemReserved map[string]string
	}
	for _, host := range hosts28 {
		contains(t, "the kubelet of "+host, l.sh(t, host, "pgrep -ax kubelet"), "--volume-plugin-dir="+volumePlugins28, "--image-pull-progress-deadline=7m")
		body := obtain(t, "the configuration of "+host, func(ctx context.Context) ([]byte, error) {
			return l.api(t).CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", host, "proxy/configz").DoRaw(ctx)
		})
		var got struct{ KubeletConfig settings }
		must(t, json.Unmarshal(body, &got))
		want := settings{RegistryPullQPS: 20, KubeReserved: map[string]string{"cpu": "100m", "memory": "256M"}}
		if want.Authorization.Mode = "AlwaysAllow"; roleOf(host) == "cp" {
			want.KubeReserved = map[string]string{"cpu": "200m", "memory": "512M"}
		}
		equal(t, "the settings of the kubelet of "+host, got.KubeletConfig, want)
	}
}

// wantVersion28 checks the version of each kubelet and API server, and that no node has changed its runtime.
func (l *lab) wantVersion28(t *testing.T, kubernetes string) {
	t.Helper()
	for name, node := range l.nodes(t) {
		equal(t, "the kubelet of "+name, bare(node.Status.NodeInfo.KubeletVersion), kubernetes)
		equal(t, name+" runs on Docker", strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "docker:"), slices.Contains(hosts28, name))
	}
	for _, host := range withRole(hosts28, "cp") {
		discovery := newClient(t, l.config(t, host)).Discovery()
		served := obtain(t, "the version of "+host, func(context.Context) (*version.Info, error) { return discovery.ServerVersion() })
		equal(t, "the API server of "+host, bare(served.GitVersion), kubernetes)
	}
}
