// Package calico installs Calico from its publisher's manifest, and joins nodes to a Calico that Kubespray installed.
package calico

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

// Plugin is Calico.
var Plugin = &network.Plugin{
	Name: "calico", Agent: calicoNode, Configure: configure, Prepare: joinInherited, Finish: certificates,
	Attach: func(g *graph.Builder, h *spec.Host) []engine.Step { return graph.Do(network.Mark(g, h)) },
	Sign:   survey.PluginSign{DaemonSet: calicoNode, File: "calico", Read: readRunning},
	Variables: vars.PluginNames{
		All: "calico* typha_* peer_with_* ipip ipip_* nat_outgoing* global_as_num policy_controller_*",
		Usual: `calico_datastore=kdd calico_cni_pool=on calico_cni_pool_ipv6=on calico_cni_version==calico_version calico_policy_version==calico_version
			calico_typha_version==calico_version calico_apiserver_version==calico_version calico_ipv4pool_ipip=Off
			calico_network_backend=vxlan calico_vxlan_mode=Always calico_vxlan_mode_ipv6=Always calico_iptables_backend=Auto calico_felix_chaininsertmode=Insert
			calico_felix_prometheusmetricsport=9091 calico_nftable_mode=Disabled calico_felix_floating_ips=Disabled calico_felix_log_severity_screen=Info calico_bpf_service_mode=Tunnel calico_felix_reporting_interval=0s
			calico_felix_prometheusgometricsenabled=on calico_felix_prometheusprocessmetricsenabled=on calico_healthhost=localhost calico_iptables_lock_timeout_secs=10
			calico_node_startup_loglevel=error calico_policy_controller_log_level=info calico_cni_log_file_path=/var/log/calico/cni/cni.log
			calico_ds_nodeselector=kubernetes.io/os:linux calico_policy_controller_deployment_nodeselector=kubernetes.io/os:linux typha_max_connections_lower_limit=300`,
		Fatal:            "calico_datastore ipip",
		Encrypting:       "calico_wireguard_enabled",
		Fix:              "set Felix's option in calico_node_extra_envs, or edit Calico's objects with addons_patches; spray's Calico keeps its data in Kubernetes",
		KubesprayDefault: true,
	},
	Traces: network.Traces{
		Links: []string{"vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali", "bpfin.cali"}, Unmanaged: []string{"cali*", "tunl0", "vxlan.calico", "wireguard.cali"},
		// The routes of BIRD are Calico's if that ran here, and no other BIRD does.
		Routes: `if [ -e /var/lib/calico/nodename ]; then
	for family in -4 -6; do
		ip $family route show proto 80
		grep -qsx 'bird6\?' /proc/[0-9]*/comm || ip $family route show proto bird
	done
fi
`,
		Chains: []string{"cali-"}, Rules: []string{` --comment "?cali:`}, Tables: []string{"calico"},
		Configs: []string{"10-calico.conflist", "calico-kubeconfig", "calico.conflist.template"},
		Files:   []string{"/var/lib/calico", "/run/calico", "/var/log/calico", "/opt/cni/bin/calico", "/opt/cni/bin/calico-ipam"},
		Steps: steps.Group{
			network.Unless("take Calico's address off tunl0", `! { [ -e /var/lib/calico/nodename ] && [ -n "$(ip -o -4 address show dev tunl0 2>/dev/null)" ]; }`,
				`ip address flush dev tunl0; ip link set tunl0 down`),
			network.DeleteIPSets("Calico", "cali[46][0t]"),
		},
	},
}

const (
	calicoNode        = "calico-node"
	calicoControllers = "calico-kube-controllers"
	calicoConfig      = "calico-config"
)
