package spec

import "slices"

// unbuilt is a set of Kubespray's variables that ask for something that spray does not do.
type unbuilt struct {
	// names are words. One of the form name=a|b has usual values of its own: mostly Kubespray's default.
	names string
	// usual are the values that ask for nothing. off stands for false and for anything empty,
	// on for true, and =name for the value of another variable.
	usual string
	// fatal is for what bears on security, data or topology; the rest only warns.
	fatal      bool
	cause, fix string
}

var unbuiltVars = slices.Concat(unbuiltCore, unbuiltTuning, unbuiltNetwork, unbuiltAddons, unbuiltHooks)

const useExtraArgs = "remove it, and use kube_kubeadm_apiserver_extra_args with apiserver_extra_volumes"

var unbuiltCore = []unbuilt{
	{"deploy_container_engine", "on", false, "spray installs and configures containerd on every node", "remove it"},
	{"etcd_events_cluster_enabled etcd_events_cluster_setup", "off", true, "spray builds no second etcd for Events", "remove it"},
	{"etcd_secure_client etcd_peer_client_auth", "on", true, "etcd always uses mutual TLS", "remove it"},
	{"etcd_cluster_setup=on etcd_hosts etcd_access_addresses etcd_peer_addresses etcd_client_url etcd_peer_url kube_apiserver_storage_backend=etcd3",
		"", true, "the API servers use the etcd that spray runs, on the hosts of the group etcd", "remove it, and use etcd_address and etcd_access_address"},
	{"etcd_config_dir=/etc/ssl/etcd etcd_cert_dir=/etc/ssl/etcd/ssl kube_etcd_cacert_file=ca.pem kube_etcd_cert_file kube_etcd_key_file",
		"", true, "etcd's certificates have fixed names, in /etc/ssl/etcd/ssl", "remove it"},
	{"ipv6_stack enable_dual_stack_networks", "off", true, "spray builds IPv4 clusters only", "remove it"},
	{"ipv4_stack", "on", true, "spray builds IPv4 clusters only", "remove it"},
	{"kube_external_ca_mode", "off", true, "spray needs the authorities' keys on the control planes", "remove it"},
	{"cert_management", "script", true, "spray issues the certificates itself", "remove it"},
	{"kube_asymmetric_encryption_algorithm=RSA-2048 certificates_key_size=2048", "", true, "the kind of key cannot be chosen", "remove it"},
	{`kube_webhook_token_auth kube_webhook_authorization kube_token_auth kube_basic_auth kubernetes_audit_webhook kube_apiserver_use_authentication_config_file
		kube_apiserver_use_authorization_config_file kube_apiserver_admission_control_config_file kube_pod_security_use_default podsecuritypolicy_enabled`,
		"off", true, "spray does not write this part of the API server's configuration", useExtraArgs},
	{"kube_pod_security_default_enforce", "baseline privileged", true, "spray sets no default level of Pod Security", "remove it, and label each namespace with pod-security.kubernetes.io/enforce"},
	{"kube_apiserver_address", "=main_ip", true, "the API servers advertise their host's ip", "use ip"},
	{"kube_apiserver_endpoint kube_apiserver_global_endpoint kube_apiserver_access_address kubeadm_config_api_fqdn", "", true,
		"nodes reach the API through the balancer, or else through 127.0.0.1", "remove it, and use loadbalancer_apiserver"},
	{"main_ip main_ips main_access_ip", "off", true, "a host's addresses come from ip and access_ip", "use those"},
	{"kubelet_address", "=main_ip", true, "a node's address is its host's ip", "use ip"},
	{"remove_anonymous_access", "off", true, "the ConfigMap cluster-info stays readable by anyone", "remove it"},
	{"kubelet_systemd_hardening", "off", true, "spray does not restrict the kubelet's addresses", "remove it, and use a firewall"},
	{"kata_containers_enabled gvisor_enabled crun_enabled youki_enabled containerd_additional_runtimes", "off", true, "containers run only with runc", "remove it"},
	{"containerd_default_runtime", "runc", true, "containers run only with runc", "remove it"},
	{"containerd_enable_selinux", "off", true, "spray does not have containerd give containers SELinux labels", "remove it, and set enable_selinux in containerd_extra_runtime_args"},
	{"ansible_become_method", "sudo ansible.builtin.sudo", true, "spray becomes root only with sudo", "remove it, or log in as root"},
	{"ansible_become_user", "root", true, "spray needs to become root", "remove it"},
	{"kubelet_static_pod_path", "=kube_manifest_dir", true, "static pods have one directory", "use kube_manifest_dir"},

	{"loadbalancer_apiserver_type", "nginx", false, "the workers' proxy is always nginx", "remove it"},
	{"ntp_enabled ntp_manage_config ntp_force_sync_immediately ntp_timezone", "off", false, "spray compares the clocks, but does not set them", "run a time daemon on the hosts"},
	{"system_upgrade", "off", false, "spray does not upgrade the operating system", "remove it"},
	{"containerd_extra_args containerd_metrics_address containerd_base_runtime_specs", "off", false, "spray does not write this part of containerd's configuration", "see containerd_extra_runtime_args"},
	{"eviction_hard_control_plane", "off", false, "has no effect", "set eviction_hard for the group kube_control_plane"},
	{"kube_apiserver_insecure_port", "off", false, "the API is served only with TLS", "remove it"},
	{"dynamic_kubelet_configuration", "off", false, "kubelets take their settings from the inventory", "use kubelet_config_extra_args"},
	{"kubeadm_version", "=kube_version", false, "kubeadm always has the version of Kubernetes", "remove it"},
	{"kubeadm_enabled", "on", false, "spray always builds kubeadm clusters", "remove it"},
	{"kubelet_deployment_type", "host", false, "the kubelet is always a systemd service", "remove it"},
}

// unbuiltTuning are settings of what spray does build.
var unbuiltTuning = []unbuilt{
	{`containerd_base_runtime_spec_rlimit_nofile=65535 containerd_default_base_runtime_spec_patch containerd_runc_runtime containerd_debug_address containerd_debug_format
		containerd_debug_level=info containerd_debug_uid containerd_debug_gid containerd_disable_apparmor containerd_disable_hugetlb_controller=on
		containerd_tolerate_missing_hugetlb_controller=on containerd_discard_unpacked_layers=on containerd_grpc_max_recv_message_size=16777216
		containerd_grpc_max_send_message_size=16777216 containerd_image_pull_progress_timeout=5m containerd_max_container_log_line_size=16384
		containerd_metrics_grpc_histogram containerd_oom_score containerd_tracing_enabled enable_cdi nri_enabled=on runc_enabled`,
		"off", false, "spray does not write this setting of containerd", "remove it, and see containerd_extra_runtime_args"},
	{`containerd_bin_dir==bin_dir runc_bin_dir==bin_dir containerd_cfg_dir=/etc/containerd containerd_systemd_dir=/etc/systemd/system/containerd.service.d cri_socket
		nginx_config_dir=/etc/nginx kube_cert_compat_dir=/etc/kubernetes/pki resolveconf_cloud_init_conf=/etc/resolveconf_cloud_init.conf ssl_ca_dirs`,
		"", false, "this path cannot be chosen", "remove it"},
	{"kube_owner=kube|root cni_bin_owner=kube|root kube_cert_group=kube-cert|root etcd_owner=etcd|root etcd_cert_group=root adduser addusers", "", false,
		"root owns the cluster's files, and spray makes no accounts", "remove it"},
	{"certificates_duration=36500 kubeadm_upgrade_auto_cert_renewal=on", "", false, "it does not decide how long spray's certificates last", "remove it, and see kube_cert_validity_period"},
	{"kube_apiserver_tracing kube_controller_manager_allocate_node_cidrs=on rbac_enabled=on", "off", false,
		"spray does not pass it on to the control plane", "remove it, and give the flag in the component's kube_kubeadm_*_extra_args"},
	{`kubeadm_init_phases_skip kubeadm_init_phases_skip_default kubeadm_join_phases_skip kubeadm_join_phases_skip_default kubeadm_upgrade_node_phases_skip
		kubeadm_upgrade_node_phases_skip_default first_kube_control_plane first_kube_control_plane_address`,
		"off", false, "kubeadm's init, join and upgrade never run, and no control plane is the first", "remove it; kube_proxy_remove and dns_mode leave those two out"},
	{"etcd_experimental_enable_distributed_tracing etcd_metrics_service_labels", "off", false, "spray does not set this up for etcd", "remove it, and see etcd_extra_vars"},
	{"kubelet_swap_behavior=LimitedSwap kubelet_tracing kubelet_systemd_wants_dependencies kubelet_config_extra_args_cgroupfs kubelet_kubelet_cgroups_cgroupfs=/system.slice/kubelet.service kubelet_runtime_cgroups_cgroupfs",
		"off", false, "spray does not pass it on to the kubelet", "remove it, and see kubelet_config_extra_args"},
	{`kube_proxy_client_accept_content_types kube_proxy_client_content_type=application/vnd.kubernetes.protobuf kube_proxy_client_kubeconfig kube_proxy_port_range
		kube_proxy_nodeselector=kubernetes.io/os kube_proxy_ipvs_modules`, "off", false, "spray does not pass it on to kube-proxy", "remove it"},
	{"loadbalancer_apiserver_cpu_requests=25m loadbalancer_apiserver_memory_requests=32M loadbalancer_apiserver_keepalive_timeout=5m loadbalancer_apiserver_pod_name=nginx-proxy",
		"", false, "the workers' proxy has no such setting", "remove it"},
	{"downloads download_always_pull kubeadm_images containerd_static_archive_checksum coredns_supported_versions additional_no_proxy_list", "off", false,
		"spray's downloads do not read it", "remove it, and set the one component's URL, checksum, image or version"},
	{`centos_fastestmirror_enabled coreos_locksmithd_disable epel_enabled openeuler_metalink_enabled rhel_enable_repos=on use_oracle_public_repo=on rh_subscription_org_id
		rh_subscription_username skip_http_proxy_on_os_packages ubuntu_kernel_unattended_upgrades_disabled ubuntu_stop_unattended_upgrades disable_fapolicyd=on
		sysctl_ignore_unknown_keys kubectl_alias`, "off", false, "spray does not prepare this part of the operating system", "remove it, and declare the work in hooks_before_install"},
}
