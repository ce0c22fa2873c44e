package roles

import (
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/network/calico"
	"github.com/spray/spray/roles/network/flannel"
	"github.com/spray/spray/roles/network/kuberouter"
)

func TestCalicosPeers(t *testing.T) {
	c := build(t, files{
		"hosts.ini":          threeAndTwo + "[calico_rr]\nw3\n",
		"group_vars/all.yml": "kube_network_plugin: calico\ncalico_network_backend: bird\npeer_with_calico_rr: true\ncluster_id: 1.0.0.1",
		"host_vars/w1.yml":   "peer_with_router: true\npeers: [{router_id: 192.0.2.1, as: 65000}, {router_id: 192.0.2.2, as: 65001, scope: global, name: edge}]",
	})
	const reflector = "has(i-am-a-route-reflector)"
	same(t, spec.Part[calico.Settings](c).BGP.Peers, map[string]calico.Peer{
		"w1-192.0.2.1": {Address: "192.0.2.1", AS: 65000, Node: "w1"}, "global-edge": {Address: "192.0.2.2", AS: 65001},
		"rr-mesh": {NodeSelector: reflector, PeerSelector: reflector}, "peer-to-rrs": {NodeSelector: "!" + reflector, PeerSelector: reflector},
	})
	same(t, c.Host("w3").OnlyReflects, true)
	same(t, spec.Part[network.Marks](c.Host("w3")).Annotations, map[string]string{"projectcalico.org/RouteReflectorClusterID": "1.0.0.1"})
}

func TestKubeRoutersFlags(t *testing.T) {
	c := build(t, groupVars(`kube_network_plugin: kube-router
kube_router_run_service_proxy: true
kube_router_peer_router_ips: 192.0.2.1,192.0.2.2
kube_router_peer_router_asns: [65000, 65001]
kube_router_extra_args: [--peer-router-passwords=c2VjcmV0LXdvcmQ=]`))
	says(t, strings.Join(spec.Part[kuberouter.Settings](c).Args, " "), "--run-service-proxy=true", "--peer-router-ips=192.0.2.1,192.0.2.2", "--peer-router-asns=65000,65001")
	same(t, []bool{c.KubeProxy.Enabled, slices.Contains(c.Secrets, "c2VjcmV0LXdvcmQ=")}, []bool{false, true})
}

func TestMistakesInRouting(t *testing.T) {
	const bird = "kube_network_plugin: calico\ncalico_network_backend: bird\n"
	for written, cause := range map[string]string{
		bird + "peer_with_calico_rr: true":                                         "calico_rr has no hosts",
		bird + "calico_bpf_enabled: true\nkube_proxy_mode: ipvs":                   "does not work beside",
		"kube_network_plugin: kube-router\nkube_router_peer_router_ips: 192.0.2.1": "1 addresses, 0 AS numbers",
		"kube_network_plugin: macvlan\nkube_proxy_masquerade_all: false":           "would then pass by the node",
	} {
		s, _ := Open(load(t, groupVars(written)), spec.CommandLine{})
		refused(t, s.Check(), cause)
	}
}

func TestBGPSettingsWithoutBGPWarn(t *testing.T) {
	says(t, strings.Join(open(t, groupVars("kube_network_plugin: calico\ncalico_advertise_cluster_ips: true")).Warnings(), "\n"), "speaks no BGP")
}

func TestFlannelsResourcesAndDirectRouting(t *testing.T) {
	says(t, string(flannel.Manifest(build(t, groupVars("flannel_memory_limit: 1Gi\nflannel_vxlan_direct_routing: true")))), `"memory":"1Gi"`, "DirectRouting")
}

func TestWithoutAProxyNodesUseTheFirstControlPlane(t *testing.T) {
	s := open(t, groupVars("loadbalancer_apiserver_localhost: false"))
	says(t, strings.Join(s.Warnings(), "\n"), "lose the API while cp1 is down")
	c, err := attempt(s)
	if err != nil {
		t.Fatal(err)
	}
	same(t, spec.NodeEndpoint(c), "10.0.0.1:6443")
}
