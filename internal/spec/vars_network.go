package spec

var pluginVars = &section{title: "Network plugins"}

var (
	networkPlugin = declare(networkVars, oneOf("flannel", "cni", "none", "calico", "cilium", "kube-router", "kube-ovn", "macvlan", "custom_cni", "cloud", "weave", "canal", "contiv"),
		"kube_network_plugin", "flannel", "spray installs flannel, which enforces no NetworkPolicy; with `cni` or `none` you install a plugin. The others are refused for a new cluster and left alone on a running one.")
	serviceRange  = declare(networkVars, ipv4Range, "kube_service_addresses", "10.233.0.0/18", "Fixed once the cluster exists.")
	podRange      = declare(networkVars, ipv4Range, "kube_pods_subnet", "10.233.64.0/18", "Fixed once the cluster exists.")
	nodePrefix    = declare(networkVars, between("a prefix length up to 30", 1, 30), "kube_network_node_prefix", "24", "The size of each node's pod range. Fixed once the cluster exists.")
	nodePortRange = declare(networkVars, portRange, "kube_apiserver_node_port_range", "30000-32767", "Ports of NodePort Services.")

	flannelBackend   = declare(networkVars, oneOf("vxlan", "host-gw"), "flannel_backend_type", "vxlan", "`host-gw` needs all nodes on one link.")
	flannelVNI       = declare(networkVars, between("a number from 1 to 16777215", 1, 1<<24-1), "flannel_vxlan_vni", "1", "The VXLAN identifier.")
	flannelPort      = declare(networkVars, port, "flannel_vxlan_port", "8472", "The VXLAN's UDP port.")
	flannelInterface = declare(networkVars, word, "flannel_interface", "", "Else the interface that has the node's address.")
	flannelRegexp    = declare(networkVars, pattern, "flannel_interface_regexp", "", "Chooses the interface by its name or address.")

	dnsMode      = declare(networkVars, oneOf("coredns", "manual", "none", "coredns_dual", "kubedns", "dnsmasq_kubedns"), "dns_mode", "coredns", "With `manual` or `none` spray runs no DNS. The last three warn, and get one CoreDNS.")
	dnsServiceIP = declare(networkVars, ipv4, "skydns_server", "", "Else the third address of the service range. Fixed once the cluster exists.")
	dnsManual    = declare(networkVars, listOf("a list of addresses", ipv4), "manual_dns_server", "", "The pods' resolvers with `dns_mode: manual`.")
	dnsUpstreams = declare(networkVars, listOf("a list of addresses", ipAndPort), "upstream_dns_servers", "", "Where CoreDNS forwards; else to the nodes' resolvers.")
	dnsReplicas  = declare(networkVars, positive, "dns_min_replicas dns_replicas", "2", "CoreDNS pods, at most one a node.")
)

var unbuiltNetwork = []unbuilt{
	{"kube_network_plugin_multus", "off", true, "spray does not install Multus", "remove it, and apply Multus's manifest yourself"},
	{"enable_nodelocaldns enable_nodelocaldns_secondary", "off", false, "spray runs no node-local DNS cache, so pods ask CoreDNS directly", "set false"},
	{"resolvconf_mode", "none", false, "spray leaves the hosts' resolvers alone, so the hosts themselves do not resolve cluster names", "set none"},
	{"nameservers searchdomains remove_default_searchdomains", "off", false, "spray leaves the hosts' resolvers alone", "configure them on the hosts; upstream_dns_servers is for pods"},
	{`coredns_external_zones coredns_additional_configs coredns_rewrite_block dns_etchosts dns_upstream_forward_extra_opts enable_coredns_k8s_external
		enable_coredns_k8s_endpoint_pod_names`, "off", false, "CoreDNS's configuration has no such part", "remove it"},
	{"enable_dns_autoscaler", "off", false, "the number of CoreDNS pods is fixed", "use dns_min_replicas"},
}

var harmlessNetwork = []harmlessSet{
	{`calico* typha_* peer_with_* global_as_num nat_outgoing ipip* cluster_id enable_network_policy cilium* kube_ovn_* kube_router_* weave_* canal_* macvlan_* enable_nat_default_gateway
		multus_* custom_cni_* flannel_init_* flannel_cni_*`, "it is for a network plugin that spray does not install"},
	{`ndots nodelocaldns_* coredns_k8s_external_zone skydns_server_secondary dnsmasq_* dnsautoscaler_*`, onlyWithAnother},
}
