//go:build e2e && long

package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/sharedtest"
)

// TestHardening installs and upgrades with the variables of Kubespray's hardening guide, as they are.
func TestHardening(t *testing.T) {
	l := newLab(t, shape{name: "hardening", controlPlanes: 1, workers: 1, versions: []string{"1.33.4", "1.34.3"}})
	wantLevel := func(t *testing.T, level string) {
		t.Helper()
		const plainPod = "run plain --dry-run=server --image " + probeImage
		rejection := `violates PodSecurity "` + level
		contains(t, "the answer to a privileged pod", l.kube(t, privilegedPod+" 2>&1 || :"), rejection)
		equal(t, "that a plain pod is rejected", strings.Contains(l.kube(t, plainPod+" 2>&1 || :"), rejection), level == "restricted")
	}
	l.step("install", func(t *testing.T) {
		l.setVars(t, "guide", string(sharedtest.Read(t, "kubespray/hardening.yml")))
		l.spray(t, exitDone, "cluster")
		wantLevel(t, "restricted")
		web := server("web", 2, "")
		web.Spec.Template.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
			RunAsUser: new(int64(1000)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
		l.deploy(t, web)
		l.expose(t, "web")
		obtain(t, "a call between pods", func(context.Context) (string, error) {
			return l.try("cp1", "kubectl --kubeconfig "+adminConf+" exec deploy/web -- /probe get http://web/")
		})
	})
	t.Run("settings", func(t *testing.T) {
		equal(t, "the binding for anonymous users", l.present(t, "kube-public", "rolebinding/kubeadm:bootstrap-signer-clusterinfo"), nil)
		contains(t, "the kubelet's unit", l.sh(t, "worker1", "systemctl show -p IPAddressDeny -p IPAddressAllow kubelet"), "0.0.0.0/0", address("cp1"))
		contains(t, "the answers to a flood of Events", l.sh(t, "cp1", `for i in $(seq 600); do
echo "--- {apiVersion: v1, kind: Event, metadata: {name: e$i}, involvedObject: {namespace: default}}" | sed 's/^--- /---\n/'; done >/run/events.yaml
for i in 1 2 3 4 5 6; do timeout 8 kubectl --kubeconfig `+adminConf+` create -v 6 -f /run/events.yaml 2>&1 & done | grep -m 1 -F '429 Too Many' || :`), "429")
	})
	t.Run("levels", func(t *testing.T) {
		l.spray(t, exitDone, "cluster", "-e", "kube_pod_security_default_enforce=baseline")
		wantLevel(t, "baseline")
		l.spray(t, exitDone, "cluster")
		wantLevel(t, "restricted")
	})
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", "1.34.3", "--yes")
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantVersion(t, "1.34.3", "3.6.")
		wantLevel(t, "restricted")
		equal(t, "the binding for anonymous users", l.present(t, "kube-public", "rolebinding/kubeadm:bootstrap-signer-clusterinfo"), nil)
		l.wantConverged(t, l.hosts())
	})
	t.Run("cis", func(t *testing.T) { l.wantCIS(t, cisHardened) })
	t.Run("kubelet_is_closed", func(t *testing.T) {
		if _, err := l.try("worker1", "grep -q cgroup2 /proc/mounts"); err != nil {
			t.Skip("systemd filters addresses only with cgroup v2")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if conn, err := l.dial(ctx, "tcp", address("worker1")+":10250"); err == nil {
			t.Errorf("the kubelet answers a machine outside the cluster: %v", conn.Close())
		}
	})
}
