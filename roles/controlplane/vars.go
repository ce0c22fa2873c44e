package controlplane

import (
	"github.com/spray/spray/internal/release"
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

	apiServerArgs  = vars.Declare(spec.ControlVars, flagMap, "kube_kubeadm_apiserver_extra_args", "", "Beats every other source of a flag.").OnCommandLine()
	controllerArgs = vars.Declare(spec.ControlVars, flagMap, "kube_kubeadm_controller_extra_args", "", "Likewise.").OnCommandLine()
	schedulerArgs  = vars.Declare(spec.ControlVars, flagMap, "kube_kubeadm_scheduler_extra_args", "", "Likewise.").OnCommandLine()

	apiServerVolumes  = vars.Declare(spec.ControlVars, volumes, "apiserver_extra_volumes", "", "Host paths to mount; read-only unless they say otherwise.")
	controllerVolumes = vars.Declare(spec.ControlVars, volumes, "controller_manager_extra_volumes", "", "Likewise.")
	schedulerVolumes  = vars.Declare(spec.ControlVars, volumes, "scheduler_extra_volumes", "", "Likewise.")
	apiServerGates    = vars.Declare(spec.ControlVars, vars.FeatureGates, "kube_apiserver_feature_gates", "", "Replaces `kube_feature_gates`.")
	controllerGates   = vars.Declare(spec.ControlVars, vars.FeatureGates, "kube_controller_feature_gates", "", "Likewise.")
	schedulerGates    = vars.Declare(spec.ControlVars, vars.FeatureGates, "kube_scheduler_feature_gates", "", "Likewise.")
	kubeadmGates      = vars.Declare(spec.ControlVars, vars.FeatureGates, "kubeadm_feature_gates", "", "kubeadm's own.")
	profiling         = vars.Declare(spec.ControlVars, vars.Boolean, "kube_profiling", "false", "Serve profiles from all three components.")

	anonymousAuth      = vars.Declare(spec.ControlVars, vars.Boolean, "kube_api_anonymous_auth", "true", "With false, the kubelet probes the API server by TCP alone.")
	authorizationModes = vars.Declare(spec.ControlVars, vars.ListOf("a list of modes", vars.OneOf("Node", "RBAC", "ABAC", "Webhook", "AlwaysAllow", "AlwaysDeny")), "authorization_modes", "[Node, RBAC]", "In order.")
	admissionOn        = vars.Declare(spec.ControlVars, vars.Words, "kube_apiserver_enable_admission_plugins", "", "NodeRestriction is added unless the next list has it.")
	admissionOff       = vars.Declare(spec.ControlVars, vars.Words, "kube_apiserver_disable_admission_plugins", "", "Plugins to turn off.")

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
		vars.Bind("bind-address", spec.ControlVars, vars.EveryOrLoopback, "kube_controller_manager_bind_address", "0.0.0.0", "Of the controller manager."),
		vars.Bind("node-monitor-period", spec.ControlVars, vars.Period, "kube_controller_node_monitor_period", "5s", ""),
		vars.Bind("node-monitor-grace-period", spec.ControlVars, vars.Period, "kube_controller_node_monitor_grace_period", "40s", ""),
		vars.Bind("terminated-pod-gc-threshold", spec.ControlVars, vars.Integer, "kube_controller_terminated_pod_gc_threshold", "12500", ""),
		vars.Bind("leader-elect-lease-duration", spec.ControlVars, vars.Period, "kube_controller_manager_leader_elect_lease_duration", "", ""),
		vars.Bind("leader-elect-renew-deadline", spec.ControlVars, vars.Period, "kube_controller_manager_leader_elect_renew_deadline", "", ""),
	}
	schedulerFlags = []vars.Binding{
		vars.Bind("bind-address", spec.ControlVars, vars.EveryOrLoopback, "kube_scheduler_bind_address", "0.0.0.0", "Of the scheduler."),
		vars.Bind("leader-elect-lease-duration", spec.ControlVars, vars.Period, "kube_scheduler_leader_elect_lease_duration", "", ""),
		vars.Bind("leader-elect-renew-deadline", spec.ControlVars, vars.Period, "kube_scheduler_leader_elect_renew_deadline", "", ""),
	}

	oidcEnabled = vars.Declare(spec.ControlVars, vars.Boolean, "kube_oidc_auth", "false", "Accept OpenID Connect tokens; needs the next two.")
	oidcURL     = vars.Declare(spec.ControlVars, vars.Matching("an https URL", `https://\S+`), "kube_oidc_url", "", "The issuer.")
	oidcClient  = vars.Declare(spec.ControlVars, vars.Text, "kube_oidc_client_id", "", "The audience of the tokens.")
	oidcCAFile  = vars.Declare(spec.ControlVars, vars.AbsolutePath, "kube_oidc_ca_file", "", "The issuer's CA, on the control planes.")
	oidcCACert  = vars.Declare(spec.ControlVars, vars.Certificate, "kube_oidc_ca_cert", "", "Written to that file, or else to `openid-ca.pem` in `kube_cert_dir`.")
	oidcFlags   = []vars.Binding{
		vars.Bind("oidc-username-claim", spec.ControlVars, vars.Text, "kube_oidc_username_claim", "", ""),
		vars.Bind("oidc-username-prefix", spec.ControlVars, vars.Text, "kube_oidc_username_prefix", "", ""),
		vars.Bind("oidc-groups-claim", spec.ControlVars, vars.Text, "kube_oidc_groups_claim", "", ""),
		vars.Bind("oidc-groups-prefix", spec.ControlVars, vars.Text, "kube_oidc_groups_prefix", "", ""),
	}

	auditEnabled = vars.Declare(spec.ControlVars, vars.Boolean, "kubernetes_audit", "false", "Keep an audit log.")
	auditRules   = vars.Declare(spec.ControlVars, auditRuleList, "audit_policy_custom_rules", "", "Else reads, Secrets, ConfigMaps and tokens are logged without bodies, other writes with them, and probes, Events and Leases not at all.")
	auditPolicy  = vars.Declare(spec.ControlVars, vars.AbsolutePath, "audit_policy_file", "{{ kube_config_dir }}/audit-policy/apiserver-audit-policy.yaml", "Where the policy is written.")
	auditLog     = vars.Declare(spec.ControlVars, vars.Matching("an absolute path, or -", `-|/[^/]+/.*[^/]`), "audit_log_path", "/var/log/audit/kube-apiserver-audit.log", "Inside the pod; `-` is standard output.")
	auditFlags   = []vars.Binding{
		vars.Bind("audit-log-maxage", spec.ControlVars, vars.Count, "audit_log_maxage", "30", "In days."),
		vars.Bind("audit-log-maxbackup", spec.ControlVars, vars.Count, "audit_log_maxbackups", "10", ""),
		vars.Bind("audit-log-maxsize", spec.ControlVars, vars.Count, "audit_log_maxsize", "100", "In megabytes."),
	}

	encryptData      = vars.Declare(spec.ControlVars, vars.Boolean, "kube_encrypt_secret_data", "false", "[Encrypt at rest](changes.md#encryption-at-rest). A cluster that does so goes on, whatever this says.")
	encryptAlgorithm = vars.Declare(spec.ControlVars, vars.OneOf("secretbox", "aescbc", "aesgcm"), "kube_encryption_algorithm", "secretbox", "Of the first key.")
	encryptResources = vars.Declare(spec.ControlVars, vars.ListOf("a list of resources", storedResource), "kube_encryption_resources", "[secrets]", "More can be added later.")
	encryptToken     = vars.Declare(spec.ControlVars, vars.Password, "kube_encrypt_token", "", "The first key, of 32 characters; else it is random. A key on any control plane wins.").Hidden()
	storedResource   = vars.Matching("a resource such as secrets or widgets.example.com", `[a-z][a-z0-9.-]*|\*\.(\*|[a-z0-9.-]*)`)

	kubeadmPatches = vars.Declare(spec.ControlVars, patchSet, "kubeadm_patches", "", "Patches to the three static pods. The older map `{enabled, source_dir, dest_dir}` works too.")
	patchesDir     = vars.Declare(spec.ControlVars, spec.OwnDir, "kubeadm_patches_dir", "{{ kube_config_dir }}/patches", "Where they are written.")
)

// ExtraArgsOf names the variable that gives a control-plane program further flags.
func ExtraArgsOf(program string) string {
	return map[string]string{release.APIServer: apiServerArgs.Name, release.ControllerManager: controllerArgs.Name, release.Scheduler: schedulerArgs.Name}[program]
}

func init() {
	vars.Refused(`kube_webhook_token_auth kube_webhook_authorization kube_token_auth kube_basic_auth kubernetes_audit_webhook kube_apiserver_use_authentication_config_file
		kube_apiserver_use_authorization_config_file kube_apiserver_admission_control_config_file kube_pod_security_use_default podsecuritypolicy_enabled`,
		"off", "spray does not write this part of the API server's configuration", "remove it, and use kube_kubeadm_apiserver_extra_args with apiserver_extra_volumes")
	vars.Refused("kube_pod_security_default_enforce", "baseline privileged", "spray sets no default level of Pod Security", "remove it, and label each namespace with pod-security.kubernetes.io/enforce")
	vars.Refused("remove_anonymous_access", "off", "the ConfigMap cluster-info stays readable by anyone", "remove it")
	vars.Ignored("kube_apiserver_insecure_port", "off", "the API is served only with TLS", "remove it")
	vars.Ignored("kube_apiserver_tracing kube_controller_manager_allocate_node_cidrs=on rbac_enabled=on", "off",
		"spray does not pass it on to the control plane", "remove it, and give the flag in the component's kube_kubeadm_*_extra_args")
	vars.Ignored(`kubeadm_init_phases_skip kubeadm_init_phases_skip_default kubeadm_join_phases_skip kubeadm_join_phases_skip_default kubeadm_upgrade_node_phases_skip
		kubeadm_upgrade_node_phases_skip_default first_kube_control_plane first_kube_control_plane_address`,
		"off", "kubeadm's init, join and upgrade never run, and no control plane is the first", "remove it; kube_proxy_remove and dns_mode leave those two out")
}
