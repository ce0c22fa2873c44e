package cilium

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var ciliumReplaces = vars.Declare(spec.ProxyVars, vars.Text, "cilium_kube_proxy_replacement", "", "With that plugin, `true` or `strict` does the same.")

var (
	ciliumVersion = vars.Declare(spec.PluginVars, vars.Version, "cilium_version", "", network.FollowsKube+" It moves one minor at a time.")
	ciliumRepo    = vars.Declare(spec.PluginVars, vars.WebURL, "cilium_chart_repository_url", "https://helm.cilium.io", "The repository that has the chart `cilium`.")
	ciliumTunnel  = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "geneve", "disabled"), "cilium_tunnel_mode", "vxlan", "`disabled` routes natively. "+network.FixedHelp)
	ciliumIPAM    = vars.Declare(spec.PluginVars, vars.OneOf("cluster-pool", "kubernetes"), "cilium_ipam_mode", "cluster-pool", network.FixedHelp)
	ciliumRange   = vars.Declare(spec.PluginVars, vars.IPv4Range, "cilium_pool_cidr", "", "Else `kube_pods_subnet`. "+network.FixedHelp)
	ciliumMask    = vars.Declare(spec.PluginVars, vars.Between("a prefix length up to 30", 1, 30), "cilium_pool_mask_size", "", "Else `kube_network_node_prefix`. "+network.FixedHelp)
	ciliumEncrypt = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_encryption_enabled", "false", "Encrypt traffic between nodes.")
	ciliumCipher  = vars.Declare(spec.PluginVars, vars.OneOf("ipsec", "wireguard"), "cilium_encryption_type", "ipsec", "For `ipsec`, make the Secret `cilium-ipsec-keys` yourself.")
	ciliumHubble  = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_hubble", "false", "Run Hubble and its relay.")
	ciliumUI      = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_hubble_ui", "", "Else as `cilium_enable_hubble`.")
	ciliumPortmap = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_portmap", "false", "Chain the portmap plugin, for host ports beside kube-proxy.")
	ciliumExtra   = vars.Declare(spec.PluginVars, vars.AnyMap, "cilium_extra_values", "", "More values for the chart; they beat spray's.").Hidden()

	ciliumAgentImage    = network.ImageVars("cilium", "`quay_image_repo`")
	ciliumOperatorImage = network.ImageVars("cilium_operator", "`quay_image_repo`")
	ciliumRelayImage    = network.ImageVars("cilium_hubble_relay", "`quay_image_repo`")

	ciliumValues = []vars.Binding{
		vars.Bind("MTU", spec.PluginVars, vars.MTU, "cilium_mtu", "", ""),
		vars.Bind("debug.enabled", spec.PluginVars, vars.Boolean, "cilium_debug", "", ""),
		vars.Bind("l2announcements.enabled", spec.PluginVars, vars.Boolean, "cilium_l2announcements", "", ""),
		vars.Bind("bgpControlPlane.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_bgp_control_plane", "", ""),
		vars.Bind("gatewayAPI.enabled", spec.PluginVars, vars.Boolean, "cilium_gateway_api_enabled", "", ""),
		vars.Bind("loadBalancer.mode", spec.PluginVars, vars.OneOf("snat", "dsr", "hybrid"), "cilium_loadbalancer_mode", "", ""),
		vars.Bind("autoDirectNodeRoutes", spec.PluginVars, vars.Boolean, "cilium_auto_direct_node_routes", "", ""),
		vars.Bind("ipv4NativeRoutingCIDR", spec.PluginVars, vars.IPv4Range, "cilium_native_routing_cidr", "", "Without a tunnel, else the pool."),
		vars.Bind("bpf.masquerade", spec.PluginVars, vars.Boolean, "cilium_enable_bpf_masquerade", "", ""),
		vars.Bind("cni.exclusive", spec.PluginVars, vars.Boolean, "cilium_cni_exclusive", "", ""),
		vars.Bind("hostFirewall.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_host_firewall", "", ""),
		vars.Bind("policyAuditMode", spec.PluginVars, vars.Boolean, "cilium_policy_audit_mode", "", ""),
		vars.Bind("encryption.nodeEncryption", spec.PluginVars, vars.Boolean, "cilium_encryption_node_encryption", "", ""),
		vars.Bind("prometheus.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_prometheus", "", ""),
		vars.Bind("hubble.metrics.enabled", spec.PluginVars, vars.Words, "cilium_hubble_metrics", "", ""),
		vars.Bind("operator.replicas", spec.PluginVars, vars.Positive, "cilium_operator_replicas", "", "Else 2, or 1 on a single node."),
		vars.Bind("cluster.name", spec.PluginVars, vars.DNSName, "cilium_cluster_name", "", ""),
		vars.Bind("cluster.id", spec.PluginVars, vars.Count, "cilium_cluster_id", "", ""),
		vars.Bind("extraConfig", spec.PluginVars, vars.MapOf("a map", vars.Word, vars.Text), "cilium_config_extra_vars", "", ""),
	}
)
