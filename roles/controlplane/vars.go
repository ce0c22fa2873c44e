package controlplane

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var volumes = vars.ListOf("a list of {name, hostPath, mountPath, readOnly}", vars.RecordOf("{name, hostPath, mountPath, readOnly}", func(rec *vars.Record) spec.Volume {
	v := spec.Volume{Name: vars.Need(rec, "name", vars.VolumeName), HostPath: vars.Need(rec, "hostPath", vars.AbsolutePath), MountPath: vars.Need(rec, "mountPath", vars.AbsolutePath), ReadOnly: vars.Take(rec, "readOnly", vars.Boolean)}
	if writable := vars.Take(rec, "writable", vars.Boolean); !rec.Has("readOnly") {
		v.ReadOnly = !writable
	}
	vars.Take(rec, "pathType", vars.Word) // it only asks for a check
	return v
}))

var (
	flagMap = vars.MapOf("a map of flag to value", vars.FlagName, vars.Argument)

	apiServerArgs  = vars.Declare(spec.ControlVars, flagMap, "kube_kubeadm_apiserver_extra_args", "", "Extra flags of the API server. They override every other source of a flag.").OnCommandLine()
	controllerArgs = vars.Declare(spec.ControlVars, flagMap, "kube_kubeadm_controller_extra_args", "", "Extra flags of the controller manager. They override every other source of a flag.").OnCommandLine()
	schedulerArgs  = vars.Declare(spec.ControlVars, flagMap, "kube_kubeadm_scheduler_extra_args", "", "Extra flags of the scheduler. They override every other source of a flag.").OnCommandLine()

	apiServerVolumes  = vars.Declare(spec.ControlVars, volumes, "apiserver_extra_volumes", "", "Host paths to mount in the API server's pod. They are read-only unless they say otherwise.")
	controllerVolumes = vars.Declare(spec.ControlVars, volumes, "controller_manager_extra_volumes", "", "Host paths to mount in the controller manager's pod. They are read-only unless they say otherwise.")
	schedulerVolumes  = vars.Declare(spec.ControlVars, volumes, "scheduler_extra_volumes", "", "Host paths to mount in the scheduler's pod. They are read-only unless they say otherwise.")
	apiServerGates    = vars.Declare(spec.ControlVars, vars.FeatureGates, "kube_apiserver_feature_gates", "", "The API server's feature gates, in place of `kube_feature_gates`.")
	controllerGates   = vars.Declare(spec.ControlVars, vars.FeatureGates, "kube_controller_feature_gates", "", "The controller manager's feature gates, in place of `kube_feature_gates`.")
	schedulerGates    = vars.Declare(spec.ControlVars, vars.FeatureGates, "kube_scheduler_feature_gates", "", "The scheduler's feature gates, in place of `kube_feature_gates`.")
	kubeadmGates      = vars.Declare(spec.ControlVars, vars.FeatureGates, "kubeadm_feature_gates", "", "The feature gates of kubeadm itself.")
	allocateRanges    = vars.Declare(spec.ControlVars, vars.Boolean, "kube_controller_manager_allocate_node_cidrs", "true",
		"Have the controller manager give each Node a pod range. Only a plugin that hands out addresses by itself can do without.")
	profiling = vars.Declare(spec.ControlVars, vars.Boolean, "kube_profiling", "false", "Serve profiles from the API server, the controller manager and the scheduler.")

	apiServerFlags = []vars.Binding{
		vars.Bind("event-ttl", spec.ControlVars, vars.Period, "event_ttl_duration", "1h0m0s", ""),
		vars.Bind("request-timeout", spec.ControlVars, vars.Period, "kube_apiserver_request_timeout", "1m0s", ""),
		vars.Bind("runtime-config", spec.ControlVars, vars.Words, "kube_api_runtime_config", "", ""),
		vars.Bind("enable-aggregator-routing", spec.ControlVars, vars.Boolean, "kube_api_aggregator_routing", "false", ""),
		vars.Bind("service-account-lookup", spec.ControlVars, vars.Boolean, "kube_apiserver_service_account_lookup", "true", ""),
		vars.Bind("etcd-compaction-interval", spec.ControlVars, vars.Period, "kube_apiserver_etcd_compaction_interval", "5m0s", ""),
		vars.Bind("default-not-ready-toleration-seconds", spec.ControlVars, vars.Count, "kube_apiserver_pod_eviction_not_ready_timeout_seconds", "300", ""),
		vars.Bind("default-unreachable-toleration-seconds", spec.ControlVars, vars.Count, "kube_apiserver_pod_eviction_unreachable_timeout_seconds", "300", ""),
		vars.Bind("kubelet-preferred-address-types", spec.ControlVars, vars.Words, "kubelet_preferred_address_types", "[InternalDNS, InternalIP, Hostname, ExternalDNS, ExternalIP]", ""),
	}
	controllerFlags = []vars.Binding{
		vars.Bind("bind-address", spec.ControlVars, vars.EveryOrLoopback, "kube_controller_manager_bind_address", "0.0.0.0", "The controller manager listens on this address."),
		vars.Bind("node-monitor-period", spec.ControlVars, vars.Period, "kube_controller_node_monitor_period", "5s", ""),
		vars.Bind("node-monitor-grace-period", spec.ControlVars, vars.Period, "kube_controller_node_monitor_grace_period", "40s", ""),
		vars.Bind("terminated-pod-gc-threshold", spec.ControlVars, vars.Integer, "kube_controller_terminated_pod_gc_threshold", "12500", ""),
		vars.Bind("kube-api-burst", spec.ControlVars, vars.Positive, "kube_controller_manager_kube_api_burst", "150",
			"The controller manager may send this many requests at once. With Kubernetes' default of 30, its controllers take about 4 s longer to start."),
		vars.Bind("leader-elect-lease-duration", spec.ControlVars, vars.Period, "kube_controller_manager_leader_elect_lease_duration", "", "This is the controller manager's flag."),
		vars.Bind("leader-elect-renew-deadline", spec.ControlVars, vars.Period, "kube_controller_manager_leader_elect_renew_deadline", "", "This is the controller manager's flag."),
	}
	schedulerFlags = []vars.Binding{
		vars.Bind("bind-address", spec.ControlVars, vars.EveryOrLoopback, "kube_scheduler_bind_address", "0.0.0.0", "The scheduler listens on this address."),
		vars.Bind("leader-elect-lease-duration", spec.ControlVars, vars.Period, "kube_scheduler_leader_elect_lease_duration", "", "This is the scheduler's flag."),
		vars.Bind("leader-elect-renew-deadline", spec.ControlVars, vars.Period, "kube_scheduler_leader_elect_renew_deadline", "", "This is the scheduler's flag."),
	}

	encryptData = vars.Declare(spec.ControlVars, vars.Boolean, "kube_encrypt_secret_data", "true",
		"Turn on [encryption at rest](changes.md#encryption-at-rest). A cluster that already encrypts goes on doing so, whatever this says."+spec.SafeHelp)
	encryptAlgorithm = vars.Declare(spec.ControlVars, vars.OneOf("secretbox", "aescbc", "aesgcm"), "kube_encryption_algorithm", "secretbox", "The algorithm of the first key for encryption at rest.")
	encryptResources = vars.Declare(spec.ControlVars, vars.ListOf("a list of resources", storedResource), "kube_encryption_resources", "[secrets]", "The resources to encrypt at rest. More can be added later.")
	encryptToken     = vars.Declare(spec.ControlVars, vars.Password, "kube_encrypt_token", "", "The first key for encryption at rest, of 32 characters. The default is a random one. A key on any control plane wins.").Hidden()
	storedResource   = vars.Matching("a resource such as secrets or widgets.example.com", `[a-z][a-z0-9.-]*|\*\.(\*|[a-z0-9.-]*)`)

	kubeadmPatches = vars.Declare(spec.ControlVars, patchSet, "kubeadm_patches", "", "Patches to the control plane's three static pods. The older map `{enabled, source_dir, dest_dir}` works too.")
	patchesDir     = vars.Declare(spec.ControlVars, spec.OwnDir, "kubeadm_patches_dir", "{{ kube_config_dir }}/patches", "The directory on the control planes to which `kubeadm_patches` are written.")
)

func init() {
	vars.Refused("kube_basic_auth", "off", "the API server takes no passwords since Kubernetes 1.19", "use kube_oidc_auth, kube_token_auth or client certificates")
	vars.Refused("podsecuritypolicy_enabled", "off", "spray writes no PodSecurityPolicies, which ended with Kubernetes 1.25",
		"use kube_pod_security_use_default; before 1.23, list PodSecurityPolicy in kube_apiserver_enable_admission_plugins, and your policies in addon_manifests")
	vars.Ignored("kube_apiserver_insecure_port kube_apiserver_insecure_bind_address=127.0.0.1", "off", "the API is served only with TLS", "give its clients a kubeconfig, or run kubectl proxy")
	vars.Ignored("rbac_enabled", "on", "spray always gives its components their RBAC rules", "choose the authorizers with authorization_modes")
	vars.Ignored(`kubeadm_init_phases_skip kubeadm_init_phases_skip_default kubeadm_join_phases_skip kubeadm_join_phases_skip_default kubeadm_upgrade_node_phases_skip
		kubeadm_upgrade_node_phases_skip_default`, "off", "kubeadm's init, join and upgrade never run", "leave kube-proxy out with kube_proxy_remove, and CoreDNS with dns_mode")
	vars.Ignored("first_kube_control_plane first_kube_control_plane_address", "off", "no control plane is the first", "for one address of the API, use loadbalancer_apiserver")
}
