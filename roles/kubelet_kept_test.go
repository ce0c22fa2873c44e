package roles

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/kubelet"
)

// stock28 are the flags of a worker that Kubespray 2.8 set up with its defaults.
const stock28 = `--logtostderr=true --v=2 --address=10.0.0.4 --node-ip=10.0.0.4 --hostname-override=w1 --allow-privileged=true
--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --authentication-token-webhook
--enforce-node-allocatable= --client-ca-file=/etc/kubernetes/ssl/ca.crt --pod-manifest-path=/etc/kubernetes/manifests
--pod-infra-container-image=gcr.io/google_containers/pause-amd64:3.1 --node-status-update-frequency=10s --cgroup-driver=cgroupfs
--max-pods=110 --anonymous-auth=false --read-only-port=0 --fail-swap-on=True --runtime-cgroups=/systemd/system.slice
--kubelet-cgroups=/systemd/system.slice --cluster-dns=10.233.0.3 --cluster-domain=cluster.local --resolv-conf=/etc/resolv.conf
--node-labels=node-role.kubernetes.io/node= --network-plugin=cni --cni-conf-dir=/etc/cni/net.d --cni-bin-dir=/opt/cni/bin`

func TestKubeletKeepsTheFlagsThatTheInventoryLeavesUnset(t *testing.T) {
	for _, c := range []struct{ name, given, earlier, kept, ended string }{
		{name: "stock", given: "kube_version: 1.13.5", earlier: stock28, kept: "--enforce-node-allocatable= --authorization-mode=AlwaysAllow"},
		{name: "stock, overruled", earlier: stock28, given: "{kube_version: 1.16.4, kubelet_authorization_mode_webhook: true, kubelet_enforce_node_allocatable: pods}"},
		{name: "added by hand", earlier: "--config=/k --volume-plugin-dir=/v --max-pods=50 --address=0.0.0.0", kept: "--volume-plugin-dir=/v --max-pods=50 --address=0.0.0.0"},
		{name: "set by variables", earlier: "--config=/k --volume-plugin-dir=/v --max-pods=50 --address=0.0.0.0",
			given: "{kubelet_flexvolumes_plugins_dir: /w, kubelet_max_pods: 60, kubelet_bind_address: 127.0.0.1}"},
		{name: "set as a flag or a field", earlier: "--config=/k --registry-qps=9 --max-pods=50",
			given: "{kubelet_custom_flags: [--registry-qps=1], kubelet_config_extra_args: {maxPods: 60}}"},
		{name: "the same in other words", earlier: "--config=/k --node-status-update-frequency=10000ms --fail-swap-on=T"},
		{name: "repeated", earlier: "--config=/k --max-pods=50 --max-pods=110", kept: "--max-pods=50 --max-pods=110"},
		{name: "the cluster's own", earlier: "--config=/k --cluster-dns=10.0.0.9 --node-ip=10.9.9.9"},
		{name: "removed", given: "kube_version: 1.25.3", earlier: "--config=/k --docker-root=/d --feature-gates=TTLAfterFinished=true,RotateKubeletServerCertificate=true",
			kept: "--feature-gates=RotateKubeletServerCertificate=true", ended: "--docker-root=/d --feature-gates=TTLAfterFinished=true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			kubelet := func(earlier []string) kubelet.Settings {
				return *kubelet.Of(build(t, groupVars(c.given), func(o *spec.Observed) { o.KubeletFlags = map[string][]string{"w1": earlier} }).Hosts[3])
			}
			first := kubelet(kubeletconfig.WithImplied(strings.Fields(c.earlier)))
			if kept, ended := strings.Join(first.Kept, " "), strings.Join(first.Ended, " "); kept != c.kept || ended != c.ended {
				t.Errorf("kept %q and ended %q; want %q and %q", kept, ended, c.kept, c.ended)
			}
			if !strings.Contains(strings.Join(first.Flags, " "), c.kept) {
				t.Errorf("the flags are %q", first.Flags)
			}
			// A later run reads only what the first one stored.
			if diff := cmp.Diff(first.Flags, kubelet(first.Kept).Flags); diff != "" {
				t.Errorf("a later run changes the flags:\n%s", diff)
			}
		})
	}
}
