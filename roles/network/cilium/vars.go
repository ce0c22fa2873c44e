package cilium

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var ciliumReplaces = vars.Declare(spec.ProxyVars, vars.Text, "cilium_kube_proxy_replacement", "",
	"With `kube_network_plugin: cilium`, `true` or `strict` has Cilium replace kube-proxy, and spray runs none.")

var (
	ciliumVersion = vars.Declare(spec.PluginVars, vars.Version, "cilium_version", "",
		"The version of Cilium, which moves one minor at a time. "+network.VersionHelp)
	ciliumRepo   = vars.Declare(spec.PluginVars, vars.WebURL, "cilium_chart_repository_url", "https://helm.cilium.io", "The repository that has the chart `cilium`.")
	ciliumTunnel = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "geneve", "disabled"), "cilium_tunnel_mode", "vxlan",
		"Cilium's tunnel protocol; `disabled` routes natively. "+network.FixedHelp)
	ciliumIPAM = vars.Declare(spec.PluginVars, vars.OneOf("cluster-pool", "kubernetes"), "cilium_ipam_mode", "cluster-pool",
		"What gives nodes their pod ranges under Cilium. "+network.FixedHelp)
	ciliumRange = vars.Declare(spec.PluginVars, vars.IPv4Range, "cilium_pool_cidr", "",
		"The range of Cilium's IP pool. The default is `kube_pods_subnet`. "+network.FixedHelp)
	ciliumMask = vars.Declare(spec.PluginVars, vars.Between("a prefix length up to 30", 1, 30), "cilium_pool_mask_size", "",
		"The prefix length of a node's part of Cilium's pool. The default is `kube_network_node_prefix`. "+network.FixedHelp)
	ciliumRange6 = vars.Declare(spec.PluginVars, vars.IPv6Range, "cilium_pool_cidr_ipv6", "",
		"The range of Cilium's IPv6 pool. The default is `kube_pods_subnet_ipv6`. "+network.FixedHelp)
	ciliumMask6 = vars.Declare(spec.PluginVars, vars.Between("a prefix length up to 126", 1, 126), "cilium_pool_mask_size_ipv6", "",
		"The prefix length of a node's part of Cilium's IPv6 pool. The default is `kube_network_node_prefix_ipv6`. "+network.FixedHelp)
	ciliumIPv4      = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_ipv4", "", "Cilium uses IPv4. It always follows `ipv4_stack`; another value is refused.")
	ciliumIPv6      = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_ipv6", "", "Cilium uses IPv6. It always follows `ipv6_stack`; another value is refused.")
	ciliumResources = network.ResourceVars("cilium", "Cilium's agent", "100m", "64M", "500m", "500M")

	ciliumEncrypt = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_encryption_enabled", "false", "Encrypt Cilium's traffic between nodes.")
	ciliumCipher  = vars.Declare(spec.PluginVars, vars.OneOf("ipsec", "wireguard"), "cilium_encryption_type", "ipsec",
		"How Cilium encrypts traffic. For `ipsec`, make the Secret `cilium-ipsec-keys` yourself.")
	ciliumHubble = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_hubble", "false", "Run Hubble and its relay.")
	ciliumUI     = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_hubble_ui", "",
		"Run Hubble's UI, if `cilium_enable_hubble` is on. The default is to run it with Hubble.")
	ciliumPortmap = vars.Declare(spec.PluginVars, vars.Boolean, "cilium_enable_portmap", "false", "Chain the portmap plugin, for host ports beside kube-proxy.")
	ciliumExtra   = vars.Declare(spec.PluginVars, vars.AnyMap, "cilium_extra_values", "", "More values for Cilium's chart. They override spray's.").Hidden()

	ciliumAgentImage    = network.ImageVars("cilium", "cilium/cilium", "quay_image_repo")
	ciliumOperatorImage = network.ImageVars("cilium_operator", "cilium/operator", "quay_image_repo")
	ciliumRelayImage    = network.ImageVars("cilium_hubble_relay", "cilium/hubble-relay", "quay_image_repo")

	volumes = vars.ListOf("a list of volumes", vars.KubernetesType[corev1.Volume]("a volume"))
	mounts  = vars.ListOf("a list of mounts", vars.KubernetesType[corev1.VolumeMount]("a volume mount"))

	ciliumValues = []vars.Binding{
		vars.Bind("MTU", spec.PluginVars, vars.MTU, "cilium_mtu", "", ""),
		vars.Bind("debug.enabled", spec.PluginVars, vars.Boolean, "cilium_debug", "", ""),
		vars.Bind("l2announcements.enabled", spec.PluginVars, vars.Boolean, "cilium_l2announcements", "", ""),
		vars.Bind("bgpControlPlane.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_bgp_control_plane", "", ""),
		vars.Bind("gatewayAPI.enabled", spec.PluginVars, vars.Boolean, "cilium_gateway_api_enabled", "", ""),
		vars.Bind("loadBalancer.mode", spec.PluginVars, vars.OneOf("snat", "dsr", "hybrid"), "cilium_loadbalancer_mode", "", ""),
		vars.Bind("autoDirectNodeRoutes", spec.PluginVars, vars.Boolean, "cilium_auto_direct_node_routes", "", ""),
		vars.Bind("ipv4NativeRoutingCIDR", spec.PluginVars, vars.IPv4Range, "cilium_native_routing_cidr", "",
			"Without a tunnel, the default is Cilium's IP pool."),
		vars.Bind("bpf.masquerade", spec.PluginVars, vars.Boolean, "cilium_enable_bpf_masquerade", "", ""),
		vars.Bind("cni.exclusive", spec.PluginVars, vars.Boolean, "cilium_cni_exclusive", "", ""),
		vars.Bind("hostFirewall.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_host_firewall", "", ""),
		vars.Bind("policyAuditMode", spec.PluginVars, vars.Boolean, "cilium_policy_audit_mode", "", ""),
		vars.Bind("encryption.nodeEncryption", spec.PluginVars, vars.Boolean, "cilium_encryption_node_encryption", "", ""),
		vars.Bind("prometheus.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_prometheus", "", ""),
		vars.Bind("hubble.metrics.enabled", spec.PluginVars, vars.Words, "cilium_hubble_metrics", "", ""),
		vars.Bind("operator.replicas", spec.PluginVars, vars.Positive, "cilium_operator_replicas", "", "The default is 2, or 1 on a single node."),
		vars.Bind("cluster.name", spec.PluginVars, vars.DNSName, "cilium_cluster_name", "", ""),
		vars.Bind("cluster.id", spec.PluginVars, vars.Count, "cilium_cluster_id", "", ""),
		vars.Bind("ipv6NativeRoutingCIDR", spec.PluginVars, vars.IPv6Range, "cilium_native_routing_cidr_ipv6", "", "Without a tunnel, the default is Cilium's IPv6 pool."),
		vars.Bind("enableIPv4Masquerade", spec.PluginVars, vars.Boolean, "cilium_enable_ipv4_masquerade", "", ""),
		vars.Bind("enableIPv6Masquerade", spec.PluginVars, vars.Boolean, "cilium_enable_ipv6_masquerade", "", ""),
		vars.Bind("bandwidthManager.enabled", spec.PluginVars, vars.Boolean, "cilium_enable_bandwidth_manager", "", ""),
		vars.Bind("bandwidthManager.bbr", spec.PluginVars, vars.Boolean, "cilium_enable_bandwidth_manager_bbr", "", ""),
		vars.Bind("bpf.hostLegacyRouting", spec.PluginVars, vars.Boolean, "cilium_enable_host_legacy_routing", "", ""),
		vars.Bind("bpf.preallocateMaps", spec.PluginVars, vars.Boolean, "cilium_preallocate_bpf_maps", "", ""),
		vars.Bind("bpf.monitorAggregation", spec.PluginVars, vars.OneOf("none", "low", "medium", "maximum"), "cilium_monitor_aggregation", "", ""),
		vars.Bind("ipMasqAgent.enabled", spec.PluginVars, vars.Boolean, "cilium_ip_masq_agent_enable", "", ""),
		vars.Bind("ipMasqAgent.config.nonMasqueradeCIDRs", spec.PluginVars, vars.ListOf("a list of ranges", vars.IPRange), "cilium_non_masquerade_cidrs", "", ""),
		vars.Bind("ipMasqAgent.config.masqLinkLocal", spec.PluginVars, vars.Boolean, "cilium_masq_link_local", "", ""),
		vars.Bind("ipMasqAgent.config.masqLinkLocalIPv6", spec.PluginVars, vars.Boolean, "cilium_masq_link_local_ipv6", "", ""),
		vars.Bind("dnsProxy.enableTransparentMode", spec.PluginVars, vars.Boolean, "cilium_dns_proxy_enable_transparent_mode", "", ""),
		vars.Bind("cgroup.autoMount.enabled", spec.PluginVars, vars.Boolean, "cilium_cgroup_auto_mount", "", ""),
		vars.Bind("cgroup.hostRoot", spec.PluginVars, vars.AbsolutePath, "cilium_cgroup_host_root", "", ""),
		vars.Bind("cni.logFile", spec.PluginVars, vars.AbsolutePath, "cilium_cni_log_file", "", ""),
		vars.Bind("healthPort", spec.PluginVars, vars.Port, "cilium_agent_health_port", "", ""),
		vars.Bind("prometheus.port", spec.PluginVars, vars.Port, "cilium_agent_scrape_port", "", ""),
		vars.Bind("operator.prometheus.port", spec.PluginVars, vars.Port, "cilium_operator_scrape_port", "", ""),
		vars.Bind("hubble.metrics.port", spec.PluginVars, vars.Port, "cilium_hubble_scrape_port", "", ""),
		vars.Bind("extraArgs", spec.PluginVars, vars.Arguments, "cilium_agent_extra_args", "", ""),
		vars.Bind("operator.extraArgs", spec.PluginVars, vars.Arguments, "cilium_operator_extra_args", "", ""),
		vars.Bind("operator.tolerations", spec.PluginVars, vars.Tolerations, "cilium_operator_tolerations", "", ""),
		vars.Bind("extraVolumes", spec.PluginVars, volumes, "cilium_agent_extra_volumes", "", ""),
		vars.Bind("extraVolumeMounts", spec.PluginVars, mounts, "cilium_agent_extra_volume_mounts", "", ""),
		vars.Bind("operator.extraVolumes", spec.PluginVars, volumes, "cilium_operator_extra_volumes", "", ""),
		vars.Bind("operator.extraVolumeMounts", spec.PluginVars, mounts, "cilium_operator_extra_volume_mounts", "", ""),
		vars.Bind("extraEnv", spec.PluginVars, vars.ListOf("a list of variables", vars.KubernetesType[corev1.EnvVar]("a container's variable")), "cilium_agent_extra_env_vars", "", ""),
		vars.Bind("extraConfig", spec.PluginVars, vars.MapOf("a map", vars.Word, vars.Text), "cilium_config_extra_vars", "", ""),
	}
)
