package spec

var (
	etcdVars       = &section{title: "etcd", perHost: true}
	containerdVars = &section{title: "containerd", perHost: true}
	kubeletVars    = &section{title: "kubelet", perHost: true}
)

var (
	etcdDataDir    = declare(etcdVars, ownDir, "etcd_data_dir", "/var/lib/etcd", "The member's data.")
	etcdMemberName = declare(etcdVars, matching("a name", `[\w.-]+`), "etcd_member_name", "", "Else the running member's name, else the node's.")
	etcdListenIP   = declare(etcdVars, hostIP, "etcd_address", "", "Else `ip`.")
	etcdAccessIP   = declare(etcdVars, hostIP, "etcd_access_address", "", "Else `access_ip`, else `etcd_address`.")
	etcdAltNames   = declare(etcdVars, certNames, "etcd_cert_alt_names", "", "More names for the member's certificate.")
	etcdAltIPs     = declare(etcdVars, listOf("a list of addresses", anyIP), "etcd_cert_alt_ips", "", "More addresses for it.")
	etcdBackupDir  = declare(etcdVars, plainDir, "etcd_backup_prefix", "/var/backups", "Where snapshots go.")
	etcdHeartbeat  = declare(etcdVars, positive, "etcd_heartbeat_interval", "250", "In milliseconds.")
	etcdElection   = declare(etcdVars, between("a number up to 50000", 1, 50000), "etcd_election_timeout", "5000", "In milliseconds; at least five heartbeats.")
	etcdMetricsAt  = declare(etcdVars, port, "etcd_metrics_port", "", "Serve metrics over HTTP on the member's address and on loopback.")
	etcdCorruption = declare(etcdVars, boolean, "etcd_experimental_initial_corrupt_check", "true", "Compare the data with the other members' at start.")
	etcdProgress   = declare(etcdVars, period, "etcd_experimental_watch_progress_notify_interval", "5s", "How often idle watches hear of progress.")
	etcdExtra      = declare(etcdVars, mapOf("a map of setting to value", etcdSetting, argument), "etcd_extra_vars", "", "Environment variables, or flags by name. Those that place a member in its cluster are refused.")

	etcdTuning = []binding{
		bind("ETCD_SNAPSHOT_COUNT", etcdVars, positive, "etcd_snapshot_count", "100000", ""),
		bind("ETCD_AUTO_COMPACTION_RETENTION", etcdVars, matching("hours, or a duration", `\d+|(\d+[hms])+`), "etcd_compaction_retention", "8", ""),
		bind("ETCD_QUOTA_BACKEND_BYTES", etcdVars, count, "etcd_quota_backend_bytes", "2147483648", "A value below the size of the database is refused. While this is unset, a database that needs more keeps or gets a higher quota."),
		bind("ETCD_MAX_REQUEST_BYTES", etcdVars, positive, "etcd_max_request_bytes", "1572864", ""),
		bind("ETCD_MAX_SNAPSHOTS", etcdVars, count, "etcd_max_snapshots", "", ""),
		bind("ETCD_MAX_WALS", etcdVars, count, "etcd_max_wals", "", ""),
		bind("ETCD_METRICS", etcdVars, oneOf("basic", "extensive"), "etcd_metrics", "basic", ""),
		bind("ETCD_LISTEN_METRICS_URLS", etcdVars, listOf("a list of URLs", webURL), "etcd_listen_metrics_urls", "", "Beats `etcd_metrics_port`."),
		bind("ETCD_LOG_LEVEL", etcdVars, oneOf("debug", "info", "warn", "error", "panic", "fatal"), "etcd_log_level", "", ""),
		bind("ETCD_CIPHER_SUITES", etcdVars, cipherSuites, "etcd_tls_cipher_suites", "", ""),
	}
)

var (
	containerdRoot     = declare(containerdVars, ownDir, "containerd_storage_dir", "/var/lib/containerd", "Images and containers.")
	containerdState    = declare(containerdVars, ownDir, "containerd_state_dir", "/run/containerd", "Its state while it runs.")
	snapshotter        = declare(containerdVars, matching("a name", `[\w.-]+`), "containerd_snapshotter", "overlayfs", "How layers are stored.")
	systemdCgroup      = declare(containerdVars, boolean, "containerd_use_systemd_cgroup", "true", "Also chooses the kubelet's cgroup driver.")
	runtimeArgs        = declare(containerdVars, mapOf("a map", matching("a TOML key", `[\w-]+`), tomlValue), "containerd_extra_runtime_args", "", "More keys for the CRI runtime plugin.")
	registryMirrors    = declare(containerdVars, registries, "containerd_registries_mirrors", "", "Each mirror is `{host, capabilities, skip_verify, override_path, ca, client, header}`.").hidden()
	oldRegistries      = declare(containerdVars, registryMap, "containerd_registries", "", "The older form of the same.")
	insecureRegistries = declare(containerdVars, registryMap, "containerd_insecure_registries", "", "The older form, without TLS verification.")
	registryLogins     = declare(containerdVars, logins, "containerd_registry_auth", "", "Credentials; `auth` may stand for both user and password.").hidden()
)

var (
	kubeletExtra       = declare(kubeletVars, anyMap, "kubelet_config_extra_args", "", "Any fields of a KubeletConfiguration. Beats the other variables.")
	kubeletWorkerExtra = declare(kubeletVars, anyMap, "kubelet_node_config_extra_args", "", "More of them, for hosts in `kube_node`.")
	kubeletFile        = declare(kubeletVars, text, "kubelet_config_file", "", "A KubeletConfiguration on this machine, relative to the inventory. It beats the defaults, but not variables that are set. Its fields that belong to one node are left out.")
	kubeletFlags       = declare(kubeletVars, commandLine, "kubelet_custom_flags", "", "More flags. They beat the configuration file.")
	kubeletWorkerFlags = declare(kubeletVars, commandLine, "kubelet_node_custom_flags", "", "More of them, for hosts in `kube_node`.")
	kubeletVerbosity   = declare(kubeletVars, count, "kube_log_level", "2", "Sets `--v`.")
	kubeletPlugins     = declare(kubeletVars, absolutePath, "kubelet_flexvolumes_plugins_dir", "", "Sets `--volume-plugin-dir`.")
	runtimeCgroups     = declare(kubeletVars, absolutePath, "kubelet_runtime_cgroups", "", "Sets `--runtime-cgroups`. Else that of the runtime's unit.")
	kubeletAddress     = declare(kubeletVars, anyIP, "kubelet_bind_address", "", "Else `ip`.")
	kubeletDriver      = declare(kubeletVars, oneOf("systemd", "cgroupfs"), "kubelet_cgroup_driver", "", "Must be containerd's, which follows it unless `containerd_use_systemd_cgroup` is set.")
	kubeletResolvConf  = declare(kubeletVars, absolutePath, "kube_resolv_conf", "", "Else `/etc/resolv.conf`, or systemd-resolved's list of real servers where that has only loopback ones.")
	kubeletGates       = declare(kubeletVars, featureGates, "kubelet_feature_gates", "", "Replaces `kube_feature_gates`.")
	kubeletCgroupV1    = declare(kubeletVars, boolean, "kubelet_fail_cgroup_v1", "true", "From 1.35, false lets the kubelet run on cgroup v1.")
	kubeletAuthn       = declare(kubeletVars, boolean, "kubelet_authentication_token_webhook", "true", "Accept bearer tokens.")
	kubeletAuthz       = declare(kubeletVars, boolean, "kubelet_authorization_mode_webhook", "true", "false lets every authenticated client do anything.")
	kubeletPulls       = declare(kubeletVars, positive, "kubelet_max_parallel_image_pulls", "1", "How many images a kubelet pulls at once. Before 1.27 it is always one.")

	kubeletFields = []binding{
		bind("maxPods", kubeletVars, positive, "kubelet_max_pods", "110", "They must fit a node's pod range."),
		bind("podPidsLimit", kubeletVars, integer, "kubelet_pod_pids_limit", "-1", ""),
		bind("evictionHard", kubeletVars, mapOf("a map of signal to threshold", word, word), "eviction_hard", "", "Naming one signal drops the defaults of the others."),
		bind("containerLogMaxFiles", kubeletVars, count, "kubelet_logfiles_max_nr", "5", ""),
		bind("containerLogMaxSize", kubeletVars, quantity, "kubelet_logfiles_max_size", "10Mi", ""),
		bind("failSwapOn", kubeletVars, boolean, "kubelet_fail_swap_on", "true", "false also leaves swap on."),
		bind("protectKernelDefaults", kubeletVars, boolean, "kubelet_protect_kernel_defaults", "true", ""),
		bind("rotateCertificates", kubeletVars, boolean, "kubelet_rotate_certificates", "true", ""),
		bind("serverTLSBootstrap", kubeletVars, boolean, "kubelet_rotate_server_certificates", "", "See [serving certificates](changes.md#kubelets-serving-certificates)."),
		bind("readOnlyPort", kubeletVars, optionalPort, "kube_read_only_port", "0", ""),
		bind("healthzPort", kubeletVars, port, "kubelet_healthz_port", "10248", ""),
		bind("healthzBindAddress", kubeletVars, everyOrLoopback, "kubelet_healthz_bind_address", "127.0.0.1", ""),
		bind("kubeletCgroups", kubeletVars, absolutePath, "kubelet_kubelet_cgroups", "/system.slice/kubelet.service", "With `/NAME.slice/kubelet.service`, the kubelet and containerd run in that slice."),
		bind("nodeStatusUpdateFrequency", kubeletVars, period, "kubelet_status_update_frequency", "10s", ""),
		bind("eventRecordQPS", kubeletVars, count, "kubelet_event_record_qps", "50", ""),
		bind("shutdownGracePeriod", kubeletVars, period, "kubelet_shutdown_grace_period", "60s", "By default only from 1.21."),
		bind("shutdownGracePeriodCriticalPods", kubeletVars, period, "kubelet_shutdown_grace_period_critical_pods", "20s", "Likewise."),
		bind("enforceNodeAllocatable", kubeletVars, words, "kubelet_enforce_node_allocatable", "", "With `kube-reserved`, the kubelet and containerd run in the slice `kube_reserved_cgroups`, within what is reserved."),
		bind("cpuManagerPolicy", kubeletVars, word, "kubelet_cpu_manager_policy", "", ""),
		bind("cpuManagerPolicyOptions", kubeletVars, mapOf("a map", word, text), "kubelet_cpu_manager_policy_options", "", ""),
		bind("topologyManagerPolicy", kubeletVars, word, "kubelet_topology_manager_policy", "", ""),
		bind("topologyManagerScope", kubeletVars, word, "kubelet_topology_manager_scope", "", ""),
		bind("imageGCHighThresholdPercent", kubeletVars, count, "kubelet_image_gc_high_threshold", "", ""),
		bind("imageGCLowThresholdPercent", kubeletVars, count, "kubelet_image_gc_low_threshold", "", ""),
		bind("imageMinimumGCAge", kubeletVars, period, "kubelet_image_minimum_gc_age", "", ""),
		bind("imageMaximumGCAge", kubeletVars, period, "kubelet_image_maximum_gc_age", "", ""),
		bind("seccompDefault", kubeletVars, boolean, "kubelet_seccomp_default", "", ""),
		bind("streamingConnectionIdleTimeout", kubeletVars, period, "kubelet_streaming_connection_idle_timeout", "", ""),
		bind("makeIPTablesUtilChains", kubeletVars, boolean, "kubelet_make_iptables_util_chains", "", ""),
	}

	reservations = []reservation{
		reserve("kube", "100m", "256Mi"),
		reserve("system", "500m", "512Mi"),
	}
)

// reservation holds the variables of kubeReserved or systemReserved.
type reservation struct {
	field   string
	enabled *variable[bool]
	cgroup  *variable[string]
	amounts []reservedAmount
}

type reservedAmount struct {
	resource             string
	amount, controlPlane *variable[string]
}

func reserve(who, cpu, memory string) reservation {
	r := reservation{field: who + "Reserved"}
	r.enabled = declare(kubeletVars, boolean, who+"_reserved", "false", "Sets `"+r.field+"Cgroup`. The amounts are reserved either way.")
	r.cgroup = declare(kubeletVars, absolutePath, who+"_reserved_cgroups", "/"+who+".slice", "That cgroup.")
	for _, a := range [][3]string{{"cpu", "cpu", cpu}, {"memory", "memory", memory}, {"ephemeral-storage", "ephemeral_storage", "500Mi"}, {"pid", "pid", "1000"}} {
		r.amounts = append(r.amounts, reservedAmount{a[0],
			declare(kubeletVars, quantity, who+"_"+a[1]+"_reserved", a[2], "Sets `"+r.field+"."+a[0]+"`."),
			declare(kubeletVars, quantity, who+"_master_"+a[1]+"_reserved", "", "The same, on control planes."),
		})
	}
	return r
}
