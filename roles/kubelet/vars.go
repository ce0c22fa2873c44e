package kubelet

import (
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	kubeletExtra = vars.Declare(spec.KubeletVars, vars.AnyMap, "kubelet_config_extra_args", "",
		"Sets any fields of the KubeletConfiguration. It beats the other variables.")
	kubeletWorkerExtra = vars.Declare(spec.KubeletVars, vars.AnyMap, "kubelet_node_config_extra_args", "",
		"Sets more fields of the KubeletConfiguration on hosts in `kube_node`. It beats `kubelet_config_extra_args`.")
	kubeletFile  = vars.Declare(spec.KubeletVars, vars.Text, "kubelet_config_file", "", "A KubeletConfiguration on this machine, relative to the inventory. It beats the defaults, but not variables that are set. Its fields that belong to one node are left out.")
	kubeletFlags = vars.Declare(spec.KubeletVars, commandLine, "kubelet_custom_flags", "",
		"Adds flags to the kubelet's command line. They beat the configuration file.").OnCommandLine()
	kubeletWorkerFlags = vars.Declare(spec.KubeletVars, commandLine, "kubelet_node_custom_flags", "",
		"Adds flags to the kubelet on hosts in `kube_node`, after `kubelet_custom_flags`.").OnCommandLine()
	kubeletVerbosity = vars.Declare(spec.KubeletVars, vars.Count, "kube_log_level", "2", "Sets the kubelet's log level, `--v`.")
	kubeletPlugins   = vars.Declare(spec.KubeletVars, vars.AbsolutePath, "kubelet_flexvolumes_plugins_dir", "", "Sets `--volume-plugin-dir`.")
	runtimeCgroups   = vars.Declare(spec.KubeletVars, vars.AbsolutePath, "kubelet_runtime_cgroups", "",
		"Sets the kubelet's `--runtime-cgroups`. The default is the cgroup of the runtime's unit.")
	kubeletAddress = vars.Declare(spec.KubeletVars, vars.AnyIP, "kubelet_bind_address", "",
		"The address that the kubelet listens on. The default is `ip`.")
	kubeletGates = vars.Declare(spec.KubeletVars, vars.FeatureGates, "kubelet_feature_gates", "",
		"The kubelet's feature gates. They replace `kube_feature_gates`.")
	kubeletCgroupV1 = vars.Declare(spec.KubeletVars, vars.Boolean, "kubelet_fail_cgroup_v1", "true", "From 1.35, false lets the kubelet run on cgroup v1.")
	kubeletAuthn    = vars.Declare(spec.KubeletVars, vars.Boolean, "kubelet_authentication_token_webhook", "true",
		"Lets clients of the kubelet authenticate with bearer tokens.")
	kubeletAuthz = vars.Declare(spec.KubeletVars, vars.Boolean, "kubelet_authorization_mode_webhook", "true",
		"Has the kubelet ask the API what a client may do. false lets every authenticated client do anything.")
	rotateServing = vars.Declare(spec.KubeletVars, vars.Boolean, "kubelet_rotate_server_certificates", "true",
		"Has the kubelet [serve a certificate](changes.md#kubelets-serving-certificates) from the cluster's CA, and renew it. "+
			"It is off by default with a cloud provider, or with a certificate of your own."+spec.SafeHelp)
	restrictAddresses = vars.Declare(spec.KubeletVars, vars.Boolean, "kubelet_systemd_hardening", "false",
		"Has systemd drop the kubelet's packets from and to all but `kubelet_secure_addresses`. That needs cgroup v2, alone or beside v1.")
	secureAddresses = vars.Declare(spec.KubeletVars, addressList, "kubelet_secure_addresses", "",
		"The addresses and ranges that `kubelet_systemd_hardening` allows. The default is `link-local`, the pod range and all nodes. "+
			"The host itself, the control planes and the load balancer are always allowed.")
	kubeletPulls = vars.Declare(spec.KubeletVars, vars.Positive, "kubelet_max_parallel_image_pulls", "1", "How many images a kubelet pulls at once. Before 1.27 it is always one.")

	failOnSwap    = vars.Bind("failSwapOn", spec.KubeletVars, vars.Boolean, "kubelet_fail_swap_on", "true", "false also leaves swap on, and gives pods what `kubelet_swap_behavior` says.")
	kubeletCgroup = vars.Bind("kubeletCgroups", spec.KubeletVars, vars.AbsolutePath, "kubelet_kubelet_cgroups", "/system.slice/kubelet.service", "With `/NAME.slice/kubelet.service`, the kubelet and containerd run in that slice.")

	kubeletFields = []vars.Binding{
		vars.Bind("maxPods", spec.KubeletVars, vars.Positive, "kubelet_max_pods", "110", "That many pods must fit a node's pod range."),
		vars.Bind("podPidsLimit", spec.KubeletVars, vars.Integer, "kubelet_pod_pids_limit", "-1", ""),
		vars.Bind("evictionHard", spec.KubeletVars, thresholds, "eviction_hard", "", "Naming one signal drops the defaults of the others."),
		vars.Bind("containerLogMaxFiles", spec.KubeletVars, vars.Count, "kubelet_logfiles_max_nr", "5", ""),
		vars.Bind("containerLogMaxSize", spec.KubeletVars, vars.Quantity, "kubelet_logfiles_max_size", "10Mi", ""),
		failOnSwap,
		vars.Bind("protectKernelDefaults", spec.KubeletVars, vars.Boolean, "kubelet_protect_kernel_defaults", "true", ""),
		vars.Bind("rotateCertificates", spec.KubeletVars, vars.Boolean, "kubelet_rotate_certificates", "true", ""),
		vars.Bind("readOnlyPort", spec.KubeletVars, vars.OptionalPort, "kube_read_only_port", "0", ""),
		vars.Bind("healthzPort", spec.KubeletVars, vars.Port, "kubelet_healthz_port", "10248", ""),
		vars.Bind("healthzBindAddress", spec.KubeletVars, vars.EveryOrLoopback, "kubelet_healthz_bind_address", "127.0.0.1", ""),
		kubeletCgroup,
		vars.Bind("nodeStatusUpdateFrequency", spec.KubeletVars, vars.Period, "kubelet_status_update_frequency", "10s", ""),
		vars.Bind("eventRecordQPS", spec.KubeletVars, vars.Count, "kubelet_event_record_qps", "50", ""),
		vars.Bind("shutdownGracePeriod", spec.KubeletVars, vars.Period, "kubelet_shutdown_grace_period", "60s",
			"The default applies only from 1.21."),
		vars.Bind("shutdownGracePeriodCriticalPods", spec.KubeletVars, vars.Period, "kubelet_shutdown_grace_period_critical_pods", "20s",
			"The default applies only from 1.21."),
		vars.Bind("enforceNodeAllocatable", spec.KubeletVars, enforcements, "kubelet_enforce_node_allocatable", "", "With `kube-reserved`, the kubelet and containerd run in the slice `kube_reserved_cgroups`, within what is reserved."),
		vars.Bind("cpuManagerPolicy", spec.KubeletVars, vars.Word, "kubelet_cpu_manager_policy", "", ""),
		vars.Bind("cpuManagerPolicyOptions", spec.KubeletVars, vars.MapOf("a map", vars.Word, vars.Text), "kubelet_cpu_manager_policy_options", "", ""),
		vars.Bind("topologyManagerPolicy", spec.KubeletVars, vars.Word, "kubelet_topology_manager_policy", "", ""),
		vars.Bind("topologyManagerScope", spec.KubeletVars, vars.Word, "kubelet_topology_manager_scope", "", ""),
		vars.Bind("imageGCHighThresholdPercent", spec.KubeletVars, vars.Count, "kubelet_image_gc_high_threshold", "", ""),
		vars.Bind("imageGCLowThresholdPercent", spec.KubeletVars, vars.Count, "kubelet_image_gc_low_threshold", "", ""),
		vars.Bind("imageMinimumGCAge", spec.KubeletVars, vars.Period, "kubelet_image_minimum_gc_age", "", ""),
		vars.Bind("imageMaximumGCAge", spec.KubeletVars, vars.Period, "kubelet_image_maximum_gc_age", "", ""),
		vars.Bind("seccompDefault", spec.KubeletVars, vars.Boolean, "kubelet_seccomp_default", "", ""),
		vars.Bind("streamingConnectionIdleTimeout", spec.KubeletVars, vars.Period, "kubelet_streaming_connection_idle_timeout", "", ""),
		vars.Bind("makeIPTablesUtilChains", spec.KubeletVars, vars.Boolean, "kubelet_make_iptables_util_chains", "", ""),
	}

	reservations = []reservation{
		reserve("kube", "100m", "256Mi"),
		reserve("system", "500m", "512Mi"),
	}
)

// reservation holds the variables of kubeReserved or systemReserved.
type reservation struct {
	field   string
	enabled *vars.Variable[bool]
	slice   *vars.Variable[string]
	cgroup  *vars.Variable[string]
	amounts []reservedAmount
}

type reservedAmount struct {
	resource             string
	amount, controlPlane *vars.Variable[string]
}

func reserve(who, cpu, memory string) reservation {
	r := reservation{field: who + "Reserved"}
	r.enabled = vars.Declare(spec.KubeletVars, vars.Boolean, who+"_reserved", "false", "Sets `"+r.field+"Cgroup`. The amounts are reserved either way."+
		vars.If(who == "kube", " With the systemd cgroup driver, the kubelet and containerd then run in that slice.", ""))
	r.slice = vars.Declare(spec.KubeletVars, sliceName, who+"_reserved_cgroups_for_service_slice", who+".slice", "The slice of `"+who+"_reserved`.")
	r.cgroup = vars.Declare(spec.KubeletVars, vars.AbsolutePath, who+"_reserved_cgroups", "/{{ "+r.slice.Name+" }}",
		"The value of the kubelet's `"+r.field+"Cgroup` if `"+who+"_reserved` is true.")
	for _, a := range [][3]string{{"cpu", "cpu", cpu}, {"memory", "memory", memory}, {"ephemeral-storage", "ephemeral_storage", "500Mi"}, {"pid", "pid", "1000"}} {
		r.amounts = append(r.amounts, reservedAmount{a[0],
			vars.Declare(spec.KubeletVars, vars.Quantity, who+"_"+a[1]+"_reserved", a[2], "Sets `"+r.field+"."+a[0]+"`."),
			vars.Declare(spec.KubeletVars, vars.Quantity, who+"_master_"+a[1]+"_reserved", "",
				"Sets `"+r.field+"."+a[0]+"` on control planes. The default is `"+who+"_"+a[1]+"_reserved`."),
		})
	}
	return r
}

var approveServing = vars.Declare(spec.ControlVars, vars.Boolean, "kubelet_csr_approver_enabled", "true",
	"Has the control planes approve the requests of `kubelet_rotate_server_certificates`. false leaves them to an approver of yours.")

var verifyServing = vars.Declare(spec.ControlVars, vars.Boolean, "kube_apiserver_verify_kubelets", "true",
	"Has the API servers check the kubelets' certificates, once every node has `kubelet_rotate_server_certificates`. It is off by default with a cloud provider."+spec.SafeHelp)

func init() {
	vars.Refused("kubelet_static_pod_path", "=kube_manifest_dir", "static pods have one directory", "use kube_manifest_dir")
	vars.Ignored("dynamic_kubelet_configuration", "off", "kubelets take their settings from the inventory", "use kubelet_config_extra_args")
	vars.Ignored("kubelet_deployment_type", "host", "the kubelet is always a systemd service", "set host; its settings come from the kubelet_ variables as before")
}

// enforcements takes a pair of quotes for an empty list, as Kubespray's default is written.
var enforcements = vars.Kind[[]string]{Name: vars.Words.Name, Parse: func(v vars.Value) ([]string, error) {
	words, err := vars.Words.Parse(v)
	return slices.DeleteFunc(words, func(word string) bool { return word == `""` }), err
}}
