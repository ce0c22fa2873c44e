package spec

import "slices"

// unbuilt is a set of Kubespray's variables that ask for something that spray does not do.
type unbuilt struct {
	names string
	// usual are the values that ask for nothing. off stands for false and for anything empty,
	// on for true, and =name for the value of another variable.
	usual string
	// fatal is for what bears on security, data or topology; the rest only warns.
	fatal      bool
	cause, fix string
}

var unbuiltVars = slices.Concat(unbuiltCore, unbuiltNetwork, unbuiltAddons, unbuiltHooks)

var unbuiltCore = []unbuilt{
	{"deploy_container_engine", "on", false, "spray installs and configures containerd on every node", "remove it"},
	{"etcd_events_cluster_enabled etcd_events_cluster_setup", "off", true, "spray builds no second etcd for Events", "remove it"},
	{"etcd_secure_client etcd_peer_client_auth", "on", true, "etcd always uses mutual TLS", "remove it"},
	{"ipv6_stack enable_dual_stack_networks", "off", true, "spray builds IPv4 clusters only", "remove it"},
	{"ipv4_stack", "on", true, "spray builds IPv4 clusters only", "remove it"},
	{"kube_external_ca_mode", "off", true, "spray needs the authorities' keys on the control planes", "remove it"},
	{"cert_management", "script", true, "spray issues the certificates itself", "remove it"},
	{"kube_asymmetric_encryption_algorithm", "RSA-2048", true, "the kind of key cannot be chosen", "remove it"},
	{`kube_webhook_token_auth kube_webhook_authorization kube_token_auth kube_basic_auth kubernetes_audit_webhook kube_apiserver_use_authentication_config_file
		kube_apiserver_use_authorization_config_file kube_apiserver_admission_control_config_file kube_pod_security_use_default podsecuritypolicy_enabled`,
		"off", true, "spray does not write this part of the API server's configuration", "remove it, and use kube_kubeadm_apiserver_extra_args with apiserver_extra_volumes"},
	{"kube_apiserver_address", "=main_ip", true, "the API servers advertise their host's ip", "use ip"},
	{"main_ip main_ips main_access_ip", "off", true, "a host's addresses come from ip and access_ip", "use those"},
	{"remove_anonymous_access", "off", true, "the ConfigMap cluster-info stays readable by anyone", "remove it"},
	{"kubelet_systemd_hardening", "off", true, "spray does not restrict the kubelet's addresses", "remove it, and use a firewall"},
	{"kata_containers_enabled gvisor_enabled crun_enabled youki_enabled containerd_additional_runtimes", "off", true, "containers run only with runc", "remove it"},
	{"containerd_default_runtime", "runc", true, "containers run only with runc", "remove it"},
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

// harmlessVars need no action: what they set either has no counterpart in spray,
// or only matters to a feature whose own switch is reported. A * matches any ending.
var harmlessVars = slices.Concat(harmlessCore, harmlessNode, harmlessNetwork, harmlessAddons, harmlessHooks)

type harmlessSet struct{ names, why string }

const onlyWithAnother = "it only matters with another variable, which is reported if it is on"

var harmlessCore = []harmlessSet{
	{`ansible_become ansible_sudo ansible_become_flags ansible_python_interpreter ansible_pipelining ansible_ssh_pipelining ansible_ssh_retries ansible_timeout ansible_ssh_timeout
		ansible_shell_* ansible_remote_tmp ansible_group_priority ansible_ssh_transfer_method ansible_scp_* ansible_sftp_* retry_stagger unsafe_show_logs any_errors_fatal etcd_retries
		delete_node_retries cri_stop_containers_grace_period bootstrap_os upgrade_cluster_setup skip_non_kubeadm_warning kube_version_min_required`, "it steers Ansible or Kubespray's playbooks"},
	{`kubeadm_ignore_preflight_errors kubeadm_certificate_key kubeadm_join_timeout kubeadm_control_plane credentials_dir kubeadm_upgrade_auto_cert_renewal force_etcd_cert_refresh`,
		"kubeadm's init and join never run, and keys stay on the hosts"},
	{`kube_script_dir kube_token_dir kube_users_dir kube_owner kube_cert_group cni_bin_owner default_kubelet_config_dir dynamic_kubelet_configuration_dir`, "spray has no such directory or account"},
	{`local_release_dir`, "spray downloads nothing to it; a reset deletes Kubespray's downloads from it"},
	{`allow_unsupported_distribution_setup kubelet_load_modules no_proxy_exclude_workers flush_iptables reset_restart_network containerd_use_config_path image_arch host_architecture`,
		"spray works this out for itself"},
	{`files_repo yum_repo debian_repo ubuntu_repo`, "as in Kubespray, it acts only through a template that names it"},
	{`kube_service_addresses_ipv6 kube_pods_subnet_ipv6 kube_network_node_prefix_ipv6 ip6 access_ip6`, "it is for IPv6"},
	{`docker_* dockerproject_* cri_dockerd_* crio_* kata_containers_* gvisor_* crun_* youki_* nerdctl_* skopeo_* yq_* etcd_memory_limit haproxy_*`,
		"it is for a runtime or tool that spray does not install"},
	{`ntp_* system_upgrade_reboot
		kube_webhook_* audit_webhook_* kube_pod_security_* kube_apiserver_admission_* kubelet_secure_addresses
		kube_api_pwd kube_users vault_deployment_type kube_reserved_cgroups_for_service_slice system_reserved_cgroups_for_service_slice`, onlyWithAnother},
}
