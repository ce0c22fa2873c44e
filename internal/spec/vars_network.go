package spec

var pluginVars = &section{title: "Network plugins"}

var (
	networkPlugin = declare(networkVars, oneOf("flannel", "calico", "cilium", "weave", "custom_cni", "cni", "none", "kube-router", "kube-ovn", "macvlan", "cloud", "canal", "contiv"),
		"kube_network_plugin", "flannel", "spray installs the first five; flannel enforces no NetworkPolicy. With `cni` or `none` you install a plugin. The rest are refused for a new cluster. See [the network](network.md).")
	serviceRange  = declare(networkVars, ipv4Range, "kube_service_addresses", "10.233.0.0/18", "Fixed once the cluster exists.")
	podRange      = declare(networkVars, ipv4Range, "kube_pods_subnet", "10.233.64.0/18", "Fixed once the cluster exists.")
	nodePrefix    = declare(networkVars, between("a prefix length up to 30", 1, 30), "kube_network_node_prefix", "24", "The size of each node's pod range. Fixed once the cluster exists.")
	nodePortRange = declare(networkVars, portRange, "kube_apiserver_node_port_range", "30000-32767", "Ports of NodePort Services.")
)

const (
	fixed       = "Fixed once the plugin runs."
	followsKube = "Else what suits the Kubernetes version, or the running one if that is newer."
)

var (
	vxlanID = between("a number from 1 to 16777215", 1, 1<<24-1)
	mtu     = between("a number up to 65535; 0 has it detected", 0, 65535)

	flannelBackend   = declare(pluginVars, oneOf("vxlan", "host-gw"), "flannel_backend_type", "vxlan", "`host-gw` needs all nodes on one link. "+fixed)
	flannelVNI       = declare(pluginVars, vxlanID, "flannel_vxlan_vni", "1", fixed)
	flannelPort      = declare(pluginVars, port, "flannel_vxlan_port", "8472", fixed)
	flannelInterface = declare(pluginVars, word, "flannel_interface", "", "Else the interface that has the node's address.")
	flannelRegexp    = declare(pluginVars, pattern, "flannel_interface_regexp", "", "Chooses the interface by its name or address.")
)

var (
	encapsulation = oneOf("Always", "CrossSubnet", "Never")

	calicoVersion   = declare(pluginVars, version, "calico_version", "", followsKube)
	calicoURL       = declare(pluginVars, webURL, "calico_manifest_url", "", "Else the publisher's `calico.yaml`, under `raw_github_url`.")
	calicoChecksum  = declare(pluginVars, checksum, "calico_manifest_checksum", "", "Needs `calico_version`.")
	calicoBackend   = declare(pluginVars, oneOf("vxlan", "bird", "none"), "calico_network_backend", "", "Else `vxlan`, or `bird` (BGP) where VXLAN is off. "+fixed)
	calicoVXLAN     = declare(pluginVars, encapsulation, "calico_vxlan_mode", "", "Else `Always`, or `Never` where IPIP is on. "+fixed)
	calicoIPIP      = declare(pluginVars, encapsulation, "calico_ipip_mode ipip_mode", "Never", fixed)
	calicoVNI       = declare(pluginVars, vxlanID, "calico_vxlan_vni", "4096", fixed)
	calicoPort      = declare(pluginVars, port, "calico_vxlan_port", "4789", fixed)
	calicoPool      = declare(pluginVars, dnsName, "calico_pool_name", "default-pool", fixed)
	calicoRange     = declare(pluginVars, ipv4Range, "calico_pool_cidr", "", "Else `kube_pods_subnet`, which it must lie within. "+fixed)
	calicoBlock     = declare(pluginVars, between("a prefix length from 20 to 32", 20, 32), "calico_pool_blocksize", "26", fixed)
	calicoNAT       = declare(pluginVars, boolean, "nat_outgoing", "true", "Masquerade what leaves Calico's pool.")
	calicoMTU       = declare(pluginVars, mtu, "calico_veth_mtu calico_mtu", "0", "Of pods and tunnels.")
	calicoDetection = declare(pluginVars, matching("first-found, kubernetes-internal-ip, or can-reach=, interface=, skip-interface= or cidr= with a value",
		`first-found|kubernetes-internal-ip|(can-reach|interface|skip-interface|cidr)=\S+`), "calico_ip_auto_method", "", "Else the node's own address.")
	calicoNetwork   = declare(pluginVars, matching("a name of letters, digits and -_.", `[A-Za-z0-9][\w.-]*`), "calico_cni_name", "k8s-pod-network", "The name of the CNI network. "+fixed)
	calicoAS        = declare(pluginVars, between("an AS number", 1, 1<<31-1), "global_as_num", "64512", "Of the nodes' BGP mesh.")
	calicoWireGuard = declare(pluginVars, boolean, "calico_wireguard_enabled", "false", "Encrypt traffic between nodes.")

	calicoNodeImage   = imageVars("calico_node", "`quay_image_repo`")
	calicoCNIImage    = imageVars("calico_cni", "`quay_image_repo`")
	calicoPolicyImage = imageVars("calico_policy", "`quay_image_repo`")

	calicoEnv = []binding{
		bind("FELIX_DEFAULTENDPOINTTOHOSTACTION", pluginVars, oneOf("RETURN", "ACCEPT", "DROP"), "calico_endpoint_to_host_action", "RETURN", ""),
		bind("FELIX_LOGSEVERITYSCREEN", pluginVars, matching("debug, info, warning, error or fatal", `(?i)debug|info|warning|error|fatal`), "calico_loglevel", "info", ""),
		bind("FELIX_IPTABLESBACKEND", pluginVars, oneOf("Auto", "Legacy", "NFT"), "calico_iptables_backend", "", ""),
		bind("FELIX_CHAININSERTMODE", pluginVars, oneOf("Insert", "Append"), "calico_felix_chaininsertmode", "", ""),
		bind("FELIX_MTUIFACEPATTERN", pluginVars, pattern, "calico_felix_mtu_iface_pattern", "", ""),
		bind("FELIX_FEATUREDETECTOVERRIDE", pluginVars, word, "calico_feature_detect_override", "", ""),
		bind("FELIX_USAGEREPORTINGENABLED", pluginVars, boolean, "calico_usage_reporting", "false", ""),
		bind("FELIX_PROMETHEUSMETRICSENABLED", pluginVars, boolean, "calico_felix_prometheusmetricsenabled", "", ""),
		bind("FELIX_PROMETHEUSMETRICSPORT", pluginVars, port, "calico_felix_prometheusmetricsport", "", ""),
	}
	calicoExtraEnv = declare(pluginVars, mapOf("a map of name to value", matching("a variable's name", `[A-Za-z_]\w*`), text), "calico_node_extra_envs", "", "More variables for calico-node; they beat spray's.")
)

var (
	ciliumVersion = declare(pluginVars, version, "cilium_version", "", followsKube+" It moves one minor at a time.")
	ciliumRepo    = declare(pluginVars, webURL, "cilium_chart_repository_url", "https://helm.cilium.io", "The repository that has the chart `cilium`.")
	ciliumTunnel  = declare(pluginVars, oneOf("vxlan", "geneve", "disabled"), "cilium_tunnel_mode", "vxlan", "`disabled` routes natively. "+fixed)
	ciliumIPAM    = declare(pluginVars, oneOf("cluster-pool", "kubernetes"), "cilium_ipam_mode", "cluster-pool", fixed)
	ciliumRange   = declare(pluginVars, ipv4Range, "cilium_pool_cidr", "", "Else `kube_pods_subnet`. "+fixed)
	ciliumMask    = declare(pluginVars, between("a prefix length up to 30", 1, 30), "cilium_pool_mask_size", "", "Else `kube_network_node_prefix`. "+fixed)
	ciliumEncrypt = declare(pluginVars, boolean, "cilium_encryption_enabled", "false", "Encrypt traffic between nodes.")
	ciliumCipher  = declare(pluginVars, oneOf("ipsec", "wireguard"), "cilium_encryption_type", "ipsec", "For `ipsec`, make the Secret `cilium-ipsec-keys` yourself.")
	ciliumHubble  = declare(pluginVars, boolean, "cilium_enable_hubble", "false", "Run Hubble and its relay.")
	ciliumUI      = declare(pluginVars, boolean, "cilium_enable_hubble_ui", "", "Else as `cilium_enable_hubble`.")
	ciliumPortmap = declare(pluginVars, boolean, "cilium_enable_portmap", "false", "Chain the portmap plugin, for host ports beside kube-proxy.")
	ciliumExtra   = declare(pluginVars, anyMap, "cilium_extra_values", "", "More values for the chart; they beat spray's.").hidden()

	ciliumAgentImage    = imageVars("cilium", "`quay_image_repo`")
	ciliumOperatorImage = imageVars("cilium_operator", "`quay_image_repo`")
	ciliumRelayImage    = imageVars("cilium_hubble_relay", "`quay_image_repo`")

	ciliumValues = []binding{
		bind("MTU", pluginVars, mtu, "cilium_mtu", "", ""),
		bind("debug.enabled", pluginVars, boolean, "cilium_debug", "", ""),
		bind("l2announcements.enabled", pluginVars, boolean, "cilium_l2announcements", "", ""),
		bind("bgpControlPlane.enabled", pluginVars, boolean, "cilium_enable_bgp_control_plane", "", ""),
		bind("gatewayAPI.enabled", pluginVars, boolean, "cilium_gateway_api_enabled", "", ""),
		bind("loadBalancer.mode", pluginVars, oneOf("snat", "dsr", "hybrid"), "cilium_loadbalancer_mode", "", ""),
		bind("autoDirectNodeRoutes", pluginVars, boolean, "cilium_auto_direct_node_routes", "", ""),
		bind("ipv4NativeRoutingCIDR", pluginVars, ipv4Range, "cilium_native_routing_cidr", "", "Without a tunnel, else the pool."),
		bind("bpf.masquerade", pluginVars, boolean, "cilium_enable_bpf_masquerade", "", ""),
		bind("cni.exclusive", pluginVars, boolean, "cilium_cni_exclusive", "", ""),
		bind("hostFirewall.enabled", pluginVars, boolean, "cilium_enable_host_firewall", "", ""),
		bind("policyAuditMode", pluginVars, boolean, "cilium_policy_audit_mode", "", ""),
		bind("encryption.nodeEncryption", pluginVars, boolean, "cilium_encryption_node_encryption", "", ""),
		bind("prometheus.enabled", pluginVars, boolean, "cilium_enable_prometheus", "", ""),
		bind("hubble.metrics.enabled", pluginVars, words, "cilium_hubble_metrics", "", ""),
		bind("operator.replicas", pluginVars, positive, "cilium_operator_replicas", "", "Else 2, or 1 on a single node."),
		bind("cluster.name", pluginVars, dnsName, "cilium_cluster_name", "", ""),
		bind("cluster.id", pluginVars, count, "cilium_cluster_id", "", ""),
		bind("extraConfig", pluginVars, mapOf("a map", word, text), "cilium_config_extra_vars", "", ""),
	}
)

var (
	weaveVersion  = declare(pluginVars, version, "weave_version", "", "Else 2.8.1, the last release.")
	weaveURL      = declare(pluginVars, webURL, "weave_manifest_url", "", "Else the publisher's, under `github_url`.")
	weaveChecksum = declare(pluginVars, checksum, "weave_manifest_checksum", "", "Of that manifest.")
	weaveRange    = declare(pluginVars, ipv4Range, "weave_ipalloc_range", "", "Else `kube_pods_subnet`. "+fixed)
	weaveMTU      = declare(pluginVars, mtu, "weave_mtu", "1376", "Of pods.")
	weavePassword = declare(pluginVars, password, "weave_password", "", "Encrypts traffic between nodes.").hidden()

	weaveKubeImage = imageVars("weave_kube", "`docker_image_repo`")
	weaveNPCImage  = imageVars("weave_npc", "`docker_image_repo`")

	customManifests = declare(pluginVars, listOf("a list of files and URLs", text), "custom_cni_manifests", "", "Applied as they are: no template in them is filled.")
	customRelease   = declare(pluginVars, volumeName, "custom_cni_chart_release_name", "", "Installs a Helm release of this name instead.")
	customNamespace = declare(pluginVars, volumeName, "custom_cni_chart_namespace", "kube-system", "Of the release, and of objects that name none.")
	customRepo      = declare(pluginVars, webURL, "custom_cni_chart_repository_url", "", "The repository that has the chart.")
	customChart     = declare(pluginVars, word, "custom_cni_chart_ref", "", "`REPOSITORY/CHART`, an `oci://` or http URL, or a path on this machine.")
	customVersion   = declare(pluginVars, word, "custom_cni_chart_version", "", "Needed with a repository or a registry.")
	customValues    = declare(pluginVars, anyMap, "custom_cni_chart_values", "", "The release's values.").hidden()
)

// pluginImage is the two variables that name one image.
type pluginImage struct{ repo, tag *variable[string] }

func imageVars(key, under string) pluginImage {
	return pluginImage{
		declare(pluginVars, imageName, key+"_image_repo", "", "Else the publisher's name under "+under+"."),
		declare(pluginVars, imageTag, key+"_image_tag", "", "Else the version."),
	}
}

func (i pluginImage) get(r *reader, repo, tag string) string {
	return i.repo.or(r, repo) + ":" + i.tag.or(r, tag)
}

var unbuiltNetwork = []unbuilt{
	{"kube_network_plugin_multus", "off", true, "spray does not install Multus", "remove it, and apply Multus's manifest yourself"},
	{"enable_nodelocaldns_secondary", "off", false, "spray runs one DNS cache on a node, with no standby", "set false"},
	{`coredns_additional_configs coredns_rewrite_block dns_etchosts dns_upstream_forward_extra_opts enable_coredns_k8s_external
		enable_coredns_k8s_endpoint_pod_names nodelocaldns_additional_configs`, "off", false, "the configuration of CoreDNS and its cache has no such part", "remove it"},
	{`deploy_coredns=on coredns_replicas=2 coredns_svc_name=coredns coredns_ordinal_suffix coredns_affinity coredns_deployment_nodeselector=kubernetes.io/os:linux coredns_default_zone_cache_block
		coredns_pod_disruption_budget coredns_additional_error_config coredns_kubernetes_extra_domains coredns_kubernetes_extra_opts enable_coredns_reverse_dns_lookups=on
		old_dns_domains dns_cpu_requests=100m dns_cpu_limit dns_memory_limit=300Mi dns_memory_requests=70Mi dns_extra_tolerations nodelocaldns_ds_nodeselector=kubernetes.io/os:linux dns_servers
		kube_dns_servers`, "off", false, "spray does not pass it on to the cluster's DNS", "remove it; dns_mode and dns_min_replicas say what runs"},
	{"cloud_resolver disable_host_nameservers disable_ipv6_dns dns_attempts=2 dns_timeout=2 systemd_resolved_disable_stub_listener", "off", false,
		"spray does not write this part of a host's resolver", "remove it"},
}
