//go:build e2e && long

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestKubeRouter has kube-router route between two workers and enforce a policy.
func TestKubeRouter(t *testing.T) {
	l := newLab(t, shape{name: "kube-router", controlPlanes: 1, workers: 2, with: []string{"kube-router"}})
	const settings = "kube_network_plugin: kube-router\nkube_router_enable_metrics: true\nkube_router_cluster_asn: 64600\n"
	l.step("install", func(t *testing.T) {
		l.setVars(t, "network", settings)
		l.spray(t, exitDone, "cluster")
		l.wantFamilies(t, "worker2", "worker1", ipv4)
		contains(t, "the route to the other worker's pods", l.sh(t, "worker2", "ip route show proto 17"), "via "+address("worker1"))
		contains(t, "its metrics", l.sh(t, "worker1", "curl -fsS http://127.0.0.1:9255/metrics"), "kube_router_")
	})
	t.Run("policy", func(t *testing.T) {
		l.guard(t)
		l.wantReach(t, "stranger", false)
		l.wantReach(t, "friend", true)
	})
	t.Run("annotations", func(t *testing.T) {
		const mark = `get node worker1 -o 'jsonpath={.metadata.annotations.kube-router\.io/node\.bgp\.communities}'`
		l.setVars(t, "network", settings+"kube_router_annotations_node: ['kube-router.io/node.bgp.communities=64600:1']\n")
		l.spray(t, exitDone, "cluster", "--tags", "network")
		equal(t, "the annotation", l.kube(t, mark), "64600:1")
		l.setVars(t, "network", settings)
		l.spray(t, exitDone, "cluster", "--tags", "network")
		equal(t, "the annotation, once the inventory has none", l.kube(t, mark), "")
		l.wantReach(t, "friend", true)
		l.wantConverged(t, l.hosts())
	})
	l.step("reset", l.resetBlank)
}

func TestMacvlan(t *testing.T) {
	l := newLab(t, shape{name: "macvlan", controlPlanes: 1, workers: 1})
	l.step("install", func(t *testing.T) {
		l.setVars(t, "network", "kube_network_plugin: macvlan\n")
		l.spray(t, exitDone, "cluster")
		l.wantFamilies(t, "cp1", "worker1", ipv4)
		l.wantConverged(t, l.hosts())
	})
	t.Run("reboot", func(t *testing.T) {
		l.do(t, "stop", "worker1")
		l.do(t, "start", "worker1")
		l.awaitBoot(t, "worker1")
		eventually(t, "the pod after the reboot", func(context.Context) error { _, err := l.call("near", "get", "far-ipv4"); return err })
	})
	l.step("reset", l.resetBlank)
}

// TestCalicoFeatures applies Typha, BGP, the API server, eBPF and Multus from their publishers' files. The lab has none of their images.
func TestCalicoFeatures(t *testing.T) {
	const raw, calico = "raw.githubusercontent.com/", "projectcalico/calico/v3.31.7/manifests/"
	l := newLab(t, shape{name: "calico", controlPlanes: 1, workers: 1, ipv6: true})
	for _, name := range []string{calico + "calico-typha.yaml", calico + "apiserver.yaml", "k8snetworkplumbingwg/multus-cni/v4.2.2/deployments/multus-daemonset.yml"} {
		content, err := os.ReadFile(filepath.Join(os.Getenv("SPRAY_MANIFESTS"), raw, name))
		if err != nil {
			t.Skipf("download https://%s to $SPRAY_MANIFESTS/%[1]s", raw+name)
		}
		l.publish(t, raw+name, string(content))
	}
	settings := "raw_github_url: http://" + bridge + ":8080/" + raw + `
addons_wait: false
kube_network_plugin: calico
kube_network_plugin_multus: true
ipv6_stack: true
calico_network_backend: bird
calico_vxlan_mode: Never
calico_bpf_enabled: true
calico_apiserver_enabled: true
calico_node_memory_limit: 700M
calico_advertise_cluster_ips: true
typha_enabled: true
typha_replicas: 2
peer_with_calico_rr: true
cluster_id: 1.0.0.1
`
	l.step("install", func(t *testing.T) {
		l.setVars(t, "network", settings+"peer_with_router: true\npeers: [{router_id: 10.77.0.1, as: 65000, scope: global}]\n")
		l.write(t, "hosts.yaml", l.read(t, "hosts.yaml")+"    calico_rr:\n      hosts:\n        cp1:\n")
		l.spray(t, exitDone, "cluster", skipPods)
		for args, parts := range map[string][]string{
			"get ippools.crd.projectcalico.org -o jsonpath={..cidr}":           {"10.233.64.0/18", "fd85:ee78:d8a6:8607::1:0/112"},
			"get bgppeers.crd.projectcalico.org -o name":                       {"global-10.77.0.1", "peer-to-rrs", "rr-mesh"},
			"get bgpconfigurations.crd.projectcalico.org -o jsonpath={..spec}": {`"nodeToNodeMeshEnabled":false`, "10.233.0.0/18"},
			"get node cp1 -o jsonpath={.metadata}":                             {"i-am-a-route-reflector", "1.0.0.1"},
			"get ds calico-node -o jsonpath={.spec}":                           {"FELIX_BPFENABLED", "FELIX_TYPHACN", `"memory":"700M"`, "IP6_AUTODETECTION_METHOD"},
			"get deploy calico-typha -o jsonpath={.spec}":                      {`"replicas":2`, "TYPHA_CLIENTCN"},
			"get secret spray-v1-typha -o jsonpath={.data}":                    {"server.crt", "client.key"},
			"get apiservice v3.projectcalico.org -o jsonpath={.spec}":          {"caBundle"},
			"get ds kube-multus-ds -o jsonpath={..image}":                      {"ghcr.io/k8snetworkplumbingwg/multus-cni:v4.2.2"},
		} {
			contains(t, args, l.systemKubectl(t, args), parts...)
		}
		l.wantNoChange(t, hostFiles, l.hosts(), exitDone, "cluster", skipPods)
	})
	t.Run("a_peer_goes", func(t *testing.T) {
		l.setVars(t, "network", settings)
		l.spray(t, exitDone, "cluster", skipPods)
		equal(t, "the peers", strings.Fields(l.kube(t, "get bgppeers.crd.projectcalico.org -o jsonpath={.items[*].metadata.name}")), []string{"peer-to-rrs", "rr-mesh"})
	})
}

func (l *lab) read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(l.dir, name))
	must(t, err)
	return string(text)
}
