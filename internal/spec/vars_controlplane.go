package spec

var controlVars = &section{title: "Control plane"}

var (
	flagMap = mapOf("a map of flag to value", flagName, argument)

	apiServerArgs  = declare(controlVars, flagMap, "kube_kubeadm_apiserver_extra_args", "", "Beats every other source of a flag.")
	controllerArgs = declare(controlVars, flagMap, "kube_kubeadm_controller_extra_args", "", "Likewise.")
	schedulerArgs  = declare(controlVars, flagMap, "kube_kubeadm_scheduler_extra_args", "", "Likewise.")

	apiServerVolumes  = declare(controlVars, volumes, "apiserver_extra_volumes", "", "Host paths to mount; read-only unless they say otherwise.")
	controllerVolumes = declare(controlVars, volumes, "controller_manager_extra_volumes", "", "Likewise.")
	schedulerVolumes  = declare(controlVars, volumes, "scheduler_extra_volumes", "", "Likewise.")

	commonGates     = declare(controlVars, featureGates, "kube_feature_gates", "", "For the control plane, kube-proxy and, as each host sees it, the kubelet.")
	apiServerGates  = declare(controlVars, featureGates, "kube_apiserver_feature_gates", "", "Replaces `kube_feature_gates`.")
	controllerGates = declare(controlVars, featureGates, "kube_controller_feature_gates", "", "Likewise.")
	schedulerGates  = declare(controlVars, featureGates, "kube_scheduler_feature_gates", "", "Likewise.")
	kubeadmGates    = declare(controlVars, featureGates, "kubeadm_feature_gates", "", "kubeadm's own.")

	tlsMinVersion = declare(controlVars, oneOf("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"), "tls_min_version", "", "For the control plane and, as each host sees it, the kubelet.")
	tlsCiphers    = declare(controlVars, cipherSuites, "tls_cipher_suites", "", "Likewise.")
	profiling     = declare(controlVars, boolean, "kube_profiling", "false", "Serve profiles from all three components.")

	anonymousAuth      = declare(controlVars, boolean, "kube_api_anonymous_auth", "true", "With false, the kubelet probes the API server by TCP alone.")
	authorizationModes = declare(controlVars, listOf("a list of modes", oneOf("Node", "RBAC", "ABAC", "Webhook", "AlwaysAllow", "AlwaysDeny")), "authorization_modes", "[Node, RBAC]", "In order.")
	admissionOn        = declare(controlVars, words, "kube_apiserver_enable_admission_plugins", "", "NodeRestriction is added unless the next list has it.")
	admissionOff       = declare(controlVars, words, "kube_apiserver_disable_admission_plugins", "", "Plugins to turn off.")

	apiServerFlags = []binding{
		bind("event-ttl", controlVars, period, "event_ttl_duration", "1h0m0s", ""),
		bind("request-timeout", controlVars, period, "kube_apiserver_request_timeout", "1m0s", ""),
		bind("runtime-config", controlVars, words, "kube_api_runtime_config", "", ""),
		bind("enable-aggregator-routing", controlVars, boolean, "kube_api_aggregator_routing", "false", ""),
		bind("service-account-lookup", controlVars, boolean, "kube_apiserver_service_account_lookup", "true", ""),
		bind("etcd-compaction-interval", controlVars, period, "kube_apiserver_etcd_compaction_interval", "5m0s", ""),
		bind("default-not-ready-toleration-seconds", controlVars, count, "kube_apiserver_pod_eviction_not_ready_timeout_seconds", "300", ""),
		bind("default-unreachable-toleration-seconds", controlVars, count, "kube_apiserver_pod_eviction_unreachable_timeout_seconds", "300", ""),
		bind("kubelet-preferred-address-types", controlVars, words, "kubelet_preferred_address_types", "[InternalDNS, InternalIP, Hostname, ExternalDNS, ExternalIP]", ""),
	}
	controllerFlags = []binding{
		bind("bind-address", controlVars, everyOrLoopback, "kube_controller_manager_bind_address", "0.0.0.0", "Of the controller manager."),
		bind("node-monitor-period", controlVars, period, "kube_controller_node_monitor_period", "5s", ""),
		bind("node-monitor-grace-period", controlVars, period, "kube_controller_node_monitor_grace_period", "40s", ""),
		bind("terminated-pod-gc-threshold", controlVars, integer, "kube_controller_terminated_pod_gc_threshold", "12500", ""),
		bind("leader-elect-lease-duration", controlVars, period, "kube_controller_manager_leader_elect_lease_duration", "", ""),
		bind("leader-elect-renew-deadline", controlVars, period, "kube_controller_manager_leader_elect_renew_deadline", "", ""),
	}
	schedulerFlags = []binding{
		bind("bind-address", controlVars, everyOrLoopback, "kube_scheduler_bind_address", "0.0.0.0", "Of the scheduler."),
		bind("leader-elect-lease-duration", controlVars, period, "kube_scheduler_leader_elect_lease_duration", "", ""),
		bind("leader-elect-renew-deadline", controlVars, period, "kube_scheduler_leader_elect_renew_deadline", "", ""),
	}
	// Health checks go to the loopback address.
	everyOrLoopback = oneOf("0.0.0.0", "::", "127.0.0.1")

	oidcEnabled = declare(controlVars, boolean, "kube_oidc_auth", "false", "Accept OpenID Connect tokens; needs the next two.")
	oidcURL     = declare(controlVars, matching("an https URL", `https://\S+`), "kube_oidc_url", "", "The issuer.")
	oidcClient  = declare(controlVars, text, "kube_oidc_client_id", "", "The audience of the tokens.")
	oidcCAFile  = declare(controlVars, absolutePath, "kube_oidc_ca_file", "", "The issuer's authority, on the control planes.")
	oidcCACert  = declare(controlVars, certificate, "kube_oidc_ca_cert", "", "Written to that file, or else to `openid-ca.pem` in `kube_cert_dir`.")
	oidcFlags   = []binding{
		bind("oidc-username-claim", controlVars, text, "kube_oidc_username_claim", "", ""),
		bind("oidc-username-prefix", controlVars, text, "kube_oidc_username_prefix", "", ""),
		bind("oidc-groups-claim", controlVars, text, "kube_oidc_groups_claim", "", ""),
		bind("oidc-groups-prefix", controlVars, text, "kube_oidc_groups_prefix", "", ""),
	}

	auditEnabled = declare(controlVars, boolean, "kubernetes_audit", "false", "Keep an audit log.")
	auditRules   = declare(controlVars, auditRuleList, "audit_policy_custom_rules", "", "Else reads, Secrets, ConfigMaps and tokens are logged without bodies, other writes with them, and probes, Events and Leases not at all.")
	auditPolicy  = declare(controlVars, absolutePath, "audit_policy_file", "{{ kube_config_dir }}/audit-policy/apiserver-audit-policy.yaml", "Where the policy is written.")
	auditLog     = declare(controlVars, matching("an absolute path, or -", `-|/[^/]+/.*[^/]`), "audit_log_path", "/var/log/audit/kube-apiserver-audit.log", "Inside the pod; `-` is standard output.")
	auditLogDir  = declare(controlVars, absolutePath, "audit_log_hostpath", "/var/log/kubernetes/audit", "The log's directory on the host.")
	auditFlags   = []binding{
		bind("audit-log-maxage", controlVars, count, "audit_log_maxage", "30", "In days."),
		bind("audit-log-maxbackup", controlVars, count, "audit_log_maxbackups", "10", ""),
		bind("audit-log-maxsize", controlVars, count, "audit_log_maxsize", "100", "In megabytes."),
	}

	encryptData      = declare(controlVars, boolean, "kube_encrypt_secret_data", "false", "[Encrypt at rest](changes.md#encryption-at-rest). A cluster that does so goes on, whatever this says.")
	encryptAlgorithm = declare(controlVars, oneOf("secretbox", "aescbc", "aesgcm"), "kube_encryption_algorithm", "secretbox", "Of the first key.")
	encryptResources = declare(controlVars, listOf("a list of resources", storedResource), "kube_encryption_resources", "[secrets]", "More can be added later.")
	encryptToken     = declare(controlVars, password, "kube_encrypt_token", "", "The first key, of 32 characters; else it is random. A key on any control plane wins.").hidden()
	storedResource   = matching("a resource such as secrets or widgets.example.com", `[a-z][a-z0-9.-]*|\*\.(\*|[a-z0-9.-]*)`)

	approveServing = declare(controlVars, boolean, "kubelet_csr_approver_enabled", "true", "false leaves the requests of `kubelet_rotate_server_certificates` to an approver of yours.")

	kubeadmPatches = declare(controlVars, patchSet, "kubeadm_patches", "", "Patches to the three static pods. The older map `{enabled, source_dir, dest_dir}` works too.")
	patchesDir     = declare(controlVars, ownDir, "kubeadm_patches_dir", "{{ kube_config_dir }}/patches", "Where they are written.")
	certValidity   = declare(controlVars, lifetime, "kube_cert_validity_period", "8760h", "Of new certificates.")
	caValidity     = declare(controlVars, lifetime, "kube_ca_cert_validity_period", "87600h", "Of new authorities.")
)
