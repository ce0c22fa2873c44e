package release

// kubeletFlagGroups lists the flags of a Linux kubelet by the minors that take them. A name
// is followed by "=" and its configuration field, if it has one.
var kubeletFlagGroups = []struct {
	span  Span
	names string
}{
	{Span{}, `
		address=address allowed-unsafe-sysctls=allowedUnsafeSysctls anonymous-auth=authentication.anonymous.enabled
		authentication-token-webhook=authentication.webhook.enabled
		authentication-token-webhook-cache-ttl=authentication.webhook.cacheTTL authorization-mode=authorization.mode
		authorization-webhook-cache-authorized-ttl=authorization.webhook.cacheAuthorizedTTL
		authorization-webhook-cache-unauthorized-ttl=authorization.webhook.cacheUnauthorizedTTL bootstrap-kubeconfig cert-dir
		cgroup-driver=cgroupDriver cgroup-root=cgroupRoot cgroups-per-qos=cgroupsPerQOS
		client-ca-file=authentication.x509.clientCAFile cloud-provider cluster-dns=clusterDNS cluster-domain=clusterDomain
		config container-log-max-files=containerLogMaxFiles container-log-max-size=containerLogMaxSize
		container-runtime-endpoint=containerRuntimeEndpoint contention-profiling=enableContentionProfiling
		cpu-cfs-quota=cpuCFSQuota cpu-cfs-quota-period=cpuCFSQuotaPeriod cpu-manager-policy=cpuManagerPolicy
		cpu-manager-reconcile-period=cpuManagerReconcilePeriod enable-controller-attach-detach=enableControllerAttachDetach
		enable-debugging-handlers=enableDebuggingHandlers enable-server=enableServer
		enforce-node-allocatable=enforceNodeAllocatable event-burst=eventBurst event-qps=eventRecordQPS
		eviction-hard=evictionHard eviction-max-pod-grace-period=evictionMaxPodGracePeriod
		eviction-minimum-reclaim=evictionMinimumReclaim eviction-pressure-transition-period=evictionPressureTransitionPeriod
		eviction-soft=evictionSoft eviction-soft-grace-period=evictionSoftGracePeriod exit-on-lock-contention
		experimental-allocatable-ignore-eviction experimental-mounter-path fail-swap-on=failSwapOn feature-gates=featureGates
		file-check-frequency=fileCheckFrequency hairpin-mode=hairpinMode healthz-bind-address=healthzBindAddress
		healthz-port=healthzPort help hostname-override housekeeping-interval http-check-frequency=httpCheckFrequency
		image-gc-high-threshold=imageGCHighThresholdPercent image-gc-low-threshold=imageGCLowThresholdPercent
		image-service-endpoint=imageServiceEndpoint kube-api-burst=kubeAPIBurst kube-api-content-type=contentType
		kube-api-qps=kubeAPIQPS kube-reserved=kubeReserved kube-reserved-cgroup=kubeReservedCgroup kubeconfig
		kubelet-cgroups=kubeletCgroups lock-file log-flush-frequency=logging.flushFrequency
		make-iptables-util-chains=makeIPTablesUtilChains manifest-url=staticPodURL manifest-url-header=staticPodURLHeader
		max-open-files=maxOpenFiles max-pods=maxPods maximum-dead-containers maximum-dead-containers-per-container
		minimum-container-ttl-duration minimum-image-ttl-duration=imageMinimumGCAge node-ip node-labels
		node-status-max-images=nodeStatusMaxImages node-status-update-frequency=nodeStatusUpdateFrequency
		oom-score-adj=oomScoreAdj pod-cidr=podCIDR pod-manifest-path=staticPodPath pod-max-pids=podPidsLimit
		pods-per-core=podsPerCore port=port protect-kernel-defaults=protectKernelDefaults provider-id=providerID
		qos-reserved=qosReserved read-only-port=readOnlyPort register-node=registerNode register-with-taints=registerWithTaints
		registry-burst=registryBurst registry-qps=registryPullQPS resolv-conf=resolvConf root-dir
		rotate-certificates=rotateCertificates rotate-server-certificates=serverTLSBootstrap runonce=runOnce runtime-cgroups
		runtime-request-timeout=runtimeRequestTimeout serialize-image-pulls=serializeImagePulls
		streaming-connection-idle-timeout=streamingConnectionIdleTimeout sync-frequency=syncFrequency
		system-cgroups=systemCgroups system-reserved=systemReserved system-reserved-cgroup=systemReservedCgroup
		tls-cert-file=tlsCertFile tls-cipher-suites=tlsCipherSuites tls-min-version=tlsMinVersion
		tls-private-key-file=tlsPrivateKeyFile v=logging.verbosity version vmodule=logging.vmodule
		volume-plugin-dir=volumePluginDir volume-stats-agg-period=volumeStatsAggPeriod`},
	{Span{Added: 16}, "topology-manager-policy=topologyManagerPolicy"},
	{Span{Added: 17}, "reserved-cpus=reservedSystemCPUs"},
	{Span{Added: 19}, "kernel-memcg-notification=kernelMemcgNotification logging-format=logging.format"},
	{Span{Added: 20}, `
		image-credential-provider-bin-dir image-credential-provider-config topology-manager-scope=topologyManagerScope`},
	{Span{Added: 21}, "memory-manager-policy=memoryManagerPolicy reserved-memory=reservedMemory"},
	{Span{Added: 22}, `
		cpu-manager-policy-options=cpuManagerPolicyOptions seccomp-default=seccompDefault`},
	{Span{Added: 23}, `
		log-json-info-buffer-size=logging.options.json.infoBufferSize log-json-split-stream=logging.options.json.splitStream`},
	{Span{Added: 25}, "local-storage-capacity-isolation=localStorageCapacityIsolation"},
	{Span{Added: 26}, "topology-manager-policy-options=topologyManagerPolicyOptions"},
	{Span{Added: 28}, "config-dir"},
	{Span{Added: 30}, `
		log-text-info-buffer-size=logging.options.text.infoBufferSize log-text-split-stream=logging.options.text.splitStream`},
	{Span{Added: 31}, "fail-cgroupv1=failCgroupV1"},
	{Span{Removed: 13}, "google-json-key"},
	{Span{Removed: 14}, "experimental-fail-swap-on=failSwapOn"},
	{Span{Removed: 15}, "allow-privileged host-ipc-sources host-network-sources host-pid-sources"},
	{Span{Removed: 16}, "containerized"},
	{Span{Removed: 19}, "bootstrap-checkpoint-path"},
	{Span{Removed: 19, RemovedUnconfirmed: true}, "experimental-dockershim"},
	{Span{Added: 15, AddedUnconfirmed: true, Removed: 21}, "enable-cadvisor-json-endpoints"},
	{Span{Removed: 22}, "chaos-chance redirect-container-streaming"},
	{Span{Removed: 23}, "experimental-bootstrap-kubeconfig seccomp-profile-root"},
	{Span{Removed: 24}, `
		cni-bin-dir cni-conf-dir docker docker-endpoint docker-env-metadata-whitelist docker-only docker-root docker-tls
		docker-tls-ca docker-tls-cert docker-tls-key dynamic-config-dir experimental-check-node-capabilities-before-mount
		experimental-dockershim-root-directory image-pull-progress-deadline network-plugin network-plugin-mtu
		non-masquerade-cidr really-crash-for-testing`},
	{Span{Added: 16, AddedUnconfirmed: true, Removed: 24}, "cni-cache-dir"},
	{Span{Added: 20, Removed: 24}, "experimental-logging-sanitization=logging.sanitization"},
	{Span{Removed: 25}, "experimental-kernel-memcg-notification=kernelMemcgNotification"},
	{Span{Removed: 26}, "alsologtostderr log-backtrace-at log-dir logtostderr stderrthreshold"},
	{Span{Added: 13, Removed: 26}, "log-file"},
	{Span{Added: 14, AddedUnconfirmed: true, Removed: 26}, "skip-headers"},
	{Span{Added: 15, AddedUnconfirmed: true, Removed: 26}, "log-file-max-size skip-log-headers"},
	{Span{Added: 16, AddedUnconfirmed: true, Removed: 26}, "add-dir-header"},
	{Span{Added: 20, AddedUnconfirmed: true, Removed: 26}, "one-output"},
	{Span{Removed: 27}, "container-runtime master-service-namespace"},
	{Span{Removed: 30}, "azure-container-registry-config"},
	{Span{Removed: 31}, `
		iptables-drop-bit=iptablesDropBit iptables-masquerade-bit=iptablesMasqueradeBit keep-terminated-pod-volumes`},
	{Span{Removed: 34}, "cloud-config register-schedulable"},
	{Span{Removed: 35}, "pod-infra-container-image"},
	{Span{Removed: 37}, `
		application-metrics-count-limit boot-id-file container-hints containerd enable-load-reader event-storage-age-limit
		event-storage-event-limit global-housekeeping-interval log-cadvisor-usage machine-id-file storage-driver-buffer-duration
		storage-driver-db storage-driver-host storage-driver-password storage-driver-secure storage-driver-table
		storage-driver-user`},
	{Span{Added: 20, Removed: 37}, "containerd-namespace"},
}

// kubeletFieldsAdded lists KubeletConfiguration's top-level fields by the minor that brought
// them; 0 is before the table begins. None has ever been removed.
var kubeletFieldsAdded = map[int]string{
	0: `
		address apiVersion authentication authorization cgroupDriver cgroupRoot cgroupsPerQOS clusterDNS clusterDomain
		configMapAndSecretChangeDetectionStrategy containerLogMaxFiles containerLogMaxSize contentType cpuCFSQuota
		cpuCFSQuotaPeriod cpuManagerPolicy cpuManagerReconcilePeriod enableContentionProfiling enableControllerAttachDetach
		enableDebuggingHandlers enforceNodeAllocatable eventBurst eventRecordQPS evictionHard evictionMaxPodGracePeriod
		evictionMinimumReclaim evictionPressureTransitionPeriod evictionSoft evictionSoftGracePeriod failSwapOn featureGates
		fileCheckFrequency hairpinMode healthzBindAddress healthzPort httpCheckFrequency imageGCHighThresholdPercent
		imageGCLowThresholdPercent imageMinimumGCAge iptablesDropBit iptablesMasqueradeBit kind kubeAPIBurst kubeAPIQPS
		kubeReserved kubeReservedCgroup kubeletCgroups makeIPTablesUtilChains maxOpenFiles maxPods nodeLeaseDurationSeconds
		nodeStatusUpdateFrequency oomScoreAdj podCIDR podPidsLimit podsPerCore port protectKernelDefaults qosReserved
		readOnlyPort registryBurst registryPullQPS resolvConf rotateCertificates runtimeRequestTimeout serializeImagePulls
		serverTLSBootstrap staticPodPath staticPodURL staticPodURLHeader streamingConnectionIdleTimeout syncFrequency
		systemCgroups systemReserved systemReservedCgroup tlsCertFile tlsCipherSuites tlsMinVersion tlsPrivateKeyFile
		volumeStatsAggPeriod`,
	13: "nodeStatusReportFrequency",
	16: "allowedUnsafeSysctls topologyManagerPolicy",
	17: "reservedSystemCPUs",
	18: "showHiddenMetricsForVersion",
	19: `
		enableServer enableSystemLogHandler kernelMemcgNotification logging nodeStatusMaxImages providerID runOnce
		volumePluginDir`,
	20: "shutdownGracePeriod shutdownGracePeriodCriticalPods topologyManagerScope",
	21: `
		enableDebugFlagsHandler enableProfilingHandler memoryManagerPolicy reservedMemory`,
	22: "cpuManagerPolicyOptions memorySwap memoryThrottlingFactor seccompDefault",
	23: "registerNode registerWithTaints shutdownGracePeriodByPodPriority",
	25: "localStorageCapacityIsolation tracing",
	26: "topologyManagerPolicyOptions",
	27: `
		containerRuntimeEndpoint enableSystemLogQuery imageServiceEndpoint maxParallelImagePulls`,
	29: "imageMaximumGCAge",
	30: "containerLogMaxWorkers containerLogMonitorInterval podLogsDir",
	31: "failCgroupV1",
	32: "crashLoopBackOff singleProcessOOMKill",
	33: `
		imagePullCredentialsVerificationPolicy mergeDefaultEvictionSettings preloadedImagesVerificationAllowlist userNamespaces`,
	36: "memoryReservationPolicy tlsCurvePreferences",
	37: "defaultPodSysctls",
}
