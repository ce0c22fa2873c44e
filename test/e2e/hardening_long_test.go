//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		var err error
		for range 5000 {
			event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "flood-"}, InvolvedObject: corev1.ObjectReference{Namespace: namespace}}
			if _, err = l.api(t).CoreV1().Events(namespace).Create(t.Context(), event, metav1.CreateOptions{}); err != nil {
				break
			}
		}
		contains(t, "the answer to a flood of Events", fmt.Sprint(err), "limit reached")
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
}
