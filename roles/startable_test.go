package roles

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/kubelet"
)

func TestSettingsThatStopAComponentAreRefused(t *testing.T) {
	const extra = "kube_kubeadm_apiserver_extra_args: "
	const mount = "\napiserver_extra_volumes: [{name: own, hostPath: /etc/own, mountPath: /etc/own}]"
	for _, c := range []struct{ written, want, mended string }{
		{"kube_apiserver_enable_admission_plugins: [EventRateLimit]", "has EventRateLimit", extra + "{admission-control-config-file: /etc/own/a.yaml}" + mount},
		{extra + "{enable-admission-plugins: ImagePolicyWebhook}", "has ImagePolicyWebhook", ""},
		{"authorization_modes: [Node, RBAC, Webhook]", "has Webhook", extra + "{authorization-webhook-config-file: /etc/kubernetes/ssl/w.yaml}"},
		{"authorization_modes: [Node, RBAC, ABAC]", "has ABAC", "kubeadm_patches: [{target: kube-apiserver, patch: {metadata: {labels: {a: b}}}}]"},
		{"authorization_modes: [Node, RBAC, Node]", "a mode twice", ""},
		{"authorization_modes: [RBAC, Node]\n" + extra + "{authorization-config: /etc/own/a.yaml}" + mount, "both authorization-config and authorization-mode", ""},
		{extra + "{token-auth-file: /etc/own/tokens.csv}", "container does not have", mount},
		{"kube_controller_manager_leader_elect_lease_duration: 10s", "no leader can be elected", "kube_controller_manager_leader_elect_renew_deadline: 7s"},
		{"kube_scheduler_leader_elect_renew_deadline: 2s", "no leader can be elected", ""},
		{"tls_cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]", "HTTP/2", "tls_min_version: VersionTLS13"},
		{"kube_proxy_min_sync_period: 1m", "minimum sync period of 1m0s", "kube_proxy_sync_period: 2m"},
		{"etcd_metrics_port: 2379", "also the port of etcd", ""},
		{"kube_read_only_port: 10248", "also the port of", "kubelet_healthz_port: 10247"},
		{"kube_apiserver_port: 10250", "also the port of the kubelet", ""},
	} {
		t.Run(c.written, func(t *testing.T) {
			_, err := Open(load(t, groupVars(c.written)), spec.CommandLine{})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("want %q, got %v", c.want, err)
			}
			if c.mended != "" {
				build(t, groupVars(c.written+"\n"+c.mended))
			}
		})
	}
}

func TestEnforcedReservationsGetTheirSlices(t *testing.T) {
	const both = "kube_reserved: true\nsystem_reserved: true\nkubelet_enforce_node_allocatable: pods,kube-reserved,system-reserved\n"
	k := *kubelet.Of(build(t, groupVars(both)).Host("w1"))
	same(t, k.Enforced, []string{"kube.slice", "system.slice"})
	same(t, k.Slice, "kube.slice")
	fields(t, k.Config, "kubeletCgroups: /kube.slice/kubelet.service")
	says(t, strings.Join(k.Flags, " "), "--runtime-cgroups=/kube.slice/containerd.service")

	k = *kubelet.Of(build(t, groupVars(both+"kubelet_kubelet_cgroups: /system.slice/kubelet.service")).Host("w1"))
	same(t, k.Slice, "")
	same(t, k.Enforced, []string{"kube.slice", "system.slice"})
	k = *kubelet.Of(build(t, groupVars("kube_reserved: true")).Host("w1"))
	same(t, append(k.Enforced, k.Slice), []string{"kube.slice"})
	says(t, strings.Join(open(t, groupVars(both+"kube_reserved_cgroups: /a/b")).Warnings(), "\n"), "does not make the cgroup /a/b")
}

func TestAPortClashNamesTheVariableThatIsSet(t *testing.T) {
	_, err := Open(load(t, groupVars("etcd_metrics_port: 10248")), spec.CommandLine{})
	refused(t, err, "all.yml:1: etcd_metrics_port", "also the port of kubelet_healthz_port")
}
