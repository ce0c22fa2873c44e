package calico

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var (
	encapsulation = vars.OneOf("Always", "CrossSubnet", "Never")

	calicoVersion   = vars.Declare(spec.PluginVars, vars.Version, "calico_version", "", network.FollowsKube)
	calicoURL       = vars.Declare(spec.PluginVars, vars.WebURL, "calico_manifest_url", "", "Else the publisher's `calico.yaml`, under `raw_github_url`.")
	calicoChecksum  = vars.Declare(spec.PluginVars, vars.Checksum, "calico_manifest_checksum", "", "Needs `calico_version`.")
	calicoBackend   = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "bird", "none"), "calico_network_backend", "", "Else `vxlan`, or `bird` (BGP) where VXLAN is off. "+network.FixedHelp)
	calicoVXLAN     = vars.Declare(spec.PluginVars, encapsulation, "calico_vxlan_mode", "", "Else `Always`, or `Never` where IPIP is on. "+network.FixedHelp)
	calicoIPIP      = vars.Declare(spec.PluginVars, encapsulation, "calico_ipip_mode ipip_mode", "Never", network.FixedHelp)
	calicoVNI       = vars.Declare(spec.PluginVars, vars.VXLANID, "calico_vxlan_vni", "4096", network.FixedHelp)
	calicoPort      = vars.Declare(spec.PluginVars, vars.Port, "calico_vxlan_port", "4789", network.FixedHelp)
	calicoPool      = vars.Declare(spec.PluginVars, vars.DNSName, "calico_pool_name", "default-pool", network.FixedHelp)
	calicoRange     = vars.Declare(spec.PluginVars, vars.IPv4Range, "calico_pool_cidr", "", "Else `kube_pods_subnet`, which it must lie within. "+network.FixedHelp)
	calicoBlock     = vars.Declare(spec.PluginVars, vars.Between("a prefix length from 20 to 32", 20, 32), "calico_pool_blocksize", "26", network.FixedHelp)
	calicoNAT       = vars.Declare(spec.PluginVars, vars.Boolean, "nat_outgoing", "true", "Masquerade what leaves Calico's pool.")
	calicoMTU       = vars.Declare(spec.PluginVars, vars.MTU, "calico_veth_mtu calico_mtu", "0", "Of pods and tunnels.")
	calicoDetection = vars.Declare(spec.PluginVars, vars.Matching("first-found, kubernetes-internal-ip, or can-reach=, interface=, skip-interface= or cidr= with a value",
		`first-found|kubernetes-internal-ip|(can-reach|interface|skip-interface|cidr)=\S+`), "calico_ip_auto_method", "", "Else the node's own address.")
	calicoNetwork   = vars.Declare(spec.PluginVars, vars.Matching("a name of letters, digits and -_.", `[A-Za-z0-9][\w.-]*`), "calico_cni_name", "k8s-pod-network", "The name of the CNI network. "+network.FixedHelp)
	calicoAS        = vars.Declare(spec.PluginVars, vars.Between("an AS number", 1, 1<<31-1), "global_as_num", "64512", "Of the nodes' BGP mesh.")
	calicoWireGuard = vars.Declare(spec.PluginVars, vars.Boolean, "calico_wireguard_enabled", "false", "Encrypt traffic between nodes.")

	calicoNodeImage   = network.ImageVars("calico_node", "`quay_image_repo`")
	calicoCNIImage    = network.ImageVars("calico_cni", "`quay_image_repo`")
	calicoPolicyImage = network.ImageVars("calico_policy", "`quay_image_repo`")

	calicoEnv = []vars.Binding{
		vars.Bind("FELIX_DEFAULTENDPOINTTOHOSTACTION", spec.PluginVars, vars.OneOf("RETURN", "ACCEPT", "DROP"), "calico_endpoint_to_host_action", "RETURN", ""),
		vars.Bind("FELIX_LOGSEVERITYSCREEN", spec.PluginVars, vars.Matching("debug, info, warning, error or fatal", `(?i)debug|info|warning|error|fatal`), "calico_loglevel", "info", ""),
		vars.Bind("FELIX_IPTABLESBACKEND", spec.PluginVars, vars.OneOf("Auto", "Legacy", "NFT"), "calico_iptables_backend", "", ""),
		vars.Bind("FELIX_CHAININSERTMODE", spec.PluginVars, vars.OneOf("Insert", "Append"), "calico_felix_chaininsertmode", "", ""),
		vars.Bind("FELIX_MTUIFACEPATTERN", spec.PluginVars, vars.Regexp, "calico_felix_mtu_iface_pattern", "", ""),
		vars.Bind("FELIX_FEATUREDETECTOVERRIDE", spec.PluginVars, vars.Word, "calico_feature_detect_override", "", ""),
		vars.Bind("FELIX_USAGEREPORTINGENABLED", spec.PluginVars, vars.Boolean, "calico_usage_reporting", "false", ""),
		vars.Bind("FELIX_PROMETHEUSMETRICSENABLED", spec.PluginVars, vars.Boolean, "calico_felix_prometheusmetricsenabled", "", ""),
		vars.Bind("FELIX_PROMETHEUSMETRICSPORT", spec.PluginVars, vars.Port, "calico_felix_prometheusmetricsport", "", ""),
	}
	calicoExtraEnv = vars.Declare(spec.PluginVars, vars.MapOf("a map of name to value", vars.Matching("a variable's name", `[A-Za-z_]\w*`), vars.Text), "calico_node_extra_envs", "", "More variables for calico-node; they beat spray's.")
)
