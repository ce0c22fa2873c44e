package spec

var (
	networkVars = &section{title: "Cluster, network and DNS"}
	proxyVars   = &section{title: "kube-proxy"}
	rolloutVars = &section{title: "Rolls, drains and the operator's machine"}
	removalVars = &section{title: "remove-node and reset"}
)

var (
	clusterName = declare(networkVars, matching("a name", `[\w.-]+`), "cluster_name", "cluster.local", "Fixed once the cluster exists.")
	dnsDomain   = declare(networkVars, dnsName, "dns_domain", "{{ cluster_name }}", "Fixed once the cluster exists.")

	apiPort      = declare(networkVars, port, "kube_apiserver_port", "6443", "Fixed once the cluster exists.")
	apiServiceIP = declare(networkVars, ipv4, "kube_apiserver_ip", "", "Always the first address of the service range; another is refused.")
	apiNames     = declare(networkVars, certNames, "supplementary_addresses_in_ssl_keys", "", "More names for the API servers' certificates. Those of all control planes are joined.")
	balancer     = declare(networkVars, endpoint, "loadbalancer_apiserver", "", "An external balancer in front of the API servers.")
	balancerName = declare(networkVars, nameOrIP, "apiserver_loadbalancer_domain_name", "", "The balancer's name; else its address.")
	localProxy   = declare(networkVars, boolean, "loadbalancer_apiserver_localhost", "", "Run nginx on each worker as its way to the API servers. On unless there is a balancer.")
	localPort    = declare(networkVars, port, "loadbalancer_apiserver_port nginx_kube_apiserver_port", "{{ kube_apiserver_port }}", "nginx listens on the API servers' port; another value warns.")
	localHealth  = declare(networkVars, optionalPort, "loadbalancer_apiserver_healthcheck_port", "", "Where nginx answers `/healthz`; else nowhere.")
)

var (
	proxyRemove    = declare(proxyVars, boolean, "kube_proxy_remove", "false", "Run no kube-proxy.")
	ciliumReplaces = declare(proxyVars, text, "cilium_kube_proxy_replacement", "", "With that plugin, `true` or `strict` does the same.")
	routerReplaces = declare(proxyVars, boolean, "kube_router_run_service_proxy", "false", "With that plugin, true does the same.")
	proxyMode      = declare(proxyVars, oneOf("iptables", "ipvs", "nftables"), "kube_proxy_mode", "iptables", "Unset, a running cluster keeps its mode.")
	proxyGates     = declare(proxyVars, featureGates, "kube_proxy_feature_gates", "", "Replaces `kube_feature_gates`.")
	proxyNodePorts = declare(proxyVars, listOf("a list of ranges", nodePortAddress), "kube_proxy_nodeport_addresses kube_proxy_nodeport_addresses_cidr", "", "The addresses on which NodePorts answer; else all.")

	// MODE stands for the section of the mode in use.
	proxyFields = []binding{
		bind("bindAddress", proxyVars, anyIP, "kube_proxy_bind_address", "0.0.0.0", ""),
		bind("healthzBindAddress", proxyVars, ipAndPort, "kube_proxy_healthz_bind_address", "0.0.0.0:10256", ""),
		bind("metricsBindAddress", proxyVars, ipAndPort, "kube_proxy_metrics_bind_address", "127.0.0.1:10249", ""),
		bind("enableProfiling", proxyVars, boolean, "kube_proxy_enable_profiling", "", ""),
		bind("oomScoreAdj", proxyVars, between("a number from -1000 to 1000", -1000, 1000), "kube_proxy_oom_score_adj", "", ""),
		bind("configSyncPeriod", proxyVars, period, "kube_proxy_config_sync_period", "", ""),
		bind("clientConnection.qps", proxyVars, count, "kube_proxy_client_qps", "", ""),
		bind("clientConnection.burst", proxyVars, count, "kube_proxy_client_burst", "", ""),
		bind("conntrack.maxPerCore", proxyVars, count, "kube_proxy_conntrack_max_per_core", "", "0 leaves the kernel's limit alone."),
		bind("conntrack.min", proxyVars, count, "kube_proxy_conntrack_min", "", ""),
		bind("conntrack.tcpCloseWaitTimeout", proxyVars, period, "kube_proxy_conntrack_tcp_close_wait_timeout", "", "0s leaves the kernel's alone."),
		bind("conntrack.tcpEstablishedTimeout", proxyVars, period, "kube_proxy_conntrack_tcp_established_timeout", "", "0s leaves the kernel's alone."),
		bind("MODE.masqueradeAll", proxyVars, boolean, "kube_proxy_masquerade_all", "", "MODE is the section that the mode reads it from."),
		bind("MODE.masqueradeBit", proxyVars, between("a number from 0 to 31", 0, 31), "kube_proxy_masquerade_bit", "", ""),
		bind("MODE.syncPeriod", proxyVars, period, "kube_proxy_sync_period", "", ""),
		bind("MODE.minSyncPeriod", proxyVars, period, "kube_proxy_min_sync_period", "", ""),
		bind("ipvs.scheduler", proxyVars, oneOf("rr", "wrr", "lc", "wlc", "lblc", "lblcr", "sh", "dh", "sed", "nq", "mh"), "kube_proxy_scheduler", "rr", ""),
		bind("ipvs.strictARP", proxyVars, boolean, "kube_proxy_strict_arp", "", "MetalLB and kube-vip need it."),
		bind("ipvs.excludeCIDRs", proxyVars, listOf("a list of ranges", ipv4Range), "kube_proxy_exclude_cidrs", "", ""),
		bind("ipvs.tcpTimeout", proxyVars, period, "kube_proxy_tcp_timeout", "", ""),
		bind("ipvs.tcpFinTimeout", proxyVars, period, "kube_proxy_tcp_fin_timeout", "", ""),
		bind("ipvs.udpTimeout", proxyVars, period, "kube_proxy_udp_timeout", "", ""),
	}
)

var (
	startTimeout = declare(rolloutVars, timeout, "kubeadm_init_timeout", "300s", "The longest wait for any one service to come up.")
	serial       = declare(rolloutVars, share, "serial", "20%", "How many workers change at a time, after a first one alone.")

	drainNodes        = declare(rolloutVars, boolean, "drain_nodes", "true", "false only cordons.")
	drainGrace        = declare(rolloutVars, gracePeriod, "drain_grace_period", "300", "Time for a pod to stop.")
	drainTimeout      = declare(rolloutVars, timeout, "drain_timeout", "360s", "Time for one attempt at a drain.")
	drainSelector     = declare(rolloutVars, selector, "drain_pod_selector", "", "Evict only these pods.")
	drainRetries      = declare(rolloutVars, count, "drain_retries", "3", "Further attempts.")
	drainRetryDelay   = declare(rolloutVars, duration, "drain_retry_delay_seconds", "10", "Time between attempts.")
	fallbackEnabled   = declare(rolloutVars, boolean, "drain_fallback_enabled", "false", "Delete the pods that eviction could not move, whatever their disruption budgets say.")
	fallbackGrace     = declare(rolloutVars, gracePeriod, "drain_fallback_grace_period", "300", "As above, for the fallback.")
	fallbackTimeout   = declare(rolloutVars, timeout, "drain_fallback_timeout", "360s", "As above, for the fallback.")
	fallbackRetries   = declare(rolloutVars, count, "drain_fallback_retries", "0", "As above, for the fallback.")
	uncordonOnFailure = declare(rolloutVars, boolean, "upgrade_node_uncordon_after_drain_failure", "true", "Uncordon a node whose drain failed.")
	failOnFailure     = declare(rolloutVars, boolean, "upgrade_node_fail_if_drain_fails", "true", "false changes the node all the same.")
	alwaysCordon      = declare(rolloutVars, boolean, "upgrade_node_always_cordon", "false", "Also drain nodes that are not Ready or not schedulable.")
	confirmBefore     = declare(rolloutVars, boolean, "upgrade_node_confirm", "false", "Ask before each node of an upgrade.")
	pauseBefore       = declare(rolloutVars, duration, "upgrade_node_pause_seconds", "0", "Else wait this long.")
	confirmAfter      = declare(rolloutVars, boolean, "upgrade_node_post_upgrade_confirm", "false", "Ask before each uncordon.")
	pauseAfter        = declare(rolloutVars, duration, "upgrade_node_post_upgrade_pause_seconds", "0", "Else wait this long.")

	localKubeconfig = declare(rolloutVars, boolean, "kubeconfig_localhost", "false", "Write `admin.conf` into `artifacts_dir`.")
	localKubectl    = declare(rolloutVars, boolean, "kubectl_localhost", "false", "Copy a control plane's `kubectl` there, and with `admin.conf` write `kubectl.sh`, which uses both.")
	localSSHHost    = declare(rolloutVars, boolean, "kubeconfig_localhost_ansible_host", "false", "Its server is a control plane's SSH address.")
	artifactsDir    = declare(rolloutVars, text, "artifacts_dir", "", "Else `artifacts` beside the inventory.")
)

var (
	removeNodes       = declare(removalVars, words, "node", "", "The hosts to remove, as a pattern.")
	resetNodes        = declare(removalVars, boolean, "reset_nodes", "true", "false leaves removed machines untouched.")
	ungracefulRemoval = declare(removalVars, boolean, "allow_ungraceful_removal", "false", "Remove a node whose drain fails.")
	skipConfirmation  = declare(removalVars, boolean, "skip_confirmation", "false", "Answers for `remove-node`.")
	confirmDelete     = declare(removalVars, boolean, "delete_nodes_confirmation", "false", "Answers for `remove-node`.")
	confirmReset      = declare(removalVars, boolean, "reset_confirmation", "false", "Answers for `reset`.")
)
