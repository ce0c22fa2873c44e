package spec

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

var unbuiltVars = []unbuilt{
	{"container_manager", "containerd", true, "spray runs only containerd", "set containerd"},
	{"deploy_container_engine", "on", false, "spray installs and configures containerd on every node", "remove it"},
	{"etcd_deployment_type", "host", true, "spray runs etcd only as a systemd service", "set host"},
	{"etcd_kubeadm_enabled", "off", true, "spray runs etcd only as a systemd service", "remove it"},
	{"etcd_events_cluster_enabled etcd_events_cluster_setup", "off", true, "spray builds no second etcd for Events", "remove it"},
	{"etcd_secure_client etcd_peer_client_auth", "on", true, "etcd always uses mutual TLS", "remove it"},
	{"ipv6_stack enable_dual_stack_networks", "off", true, "spray builds IPv4 clusters only", "remove it"},
	{"ipv4_stack", "on", true, "spray builds IPv4 clusters only", "remove it"},
	{"kube_encrypt_secret_data", "off", true, "spray does not encrypt Secrets at rest", "remove it, unless the cluster already has encrypted Secrets"},
	{"kubelet_rotate_server_certificates kubelet_csr_approver_enabled", "off", true, "spray does not have kubelets' serving certificates signed", "remove it"},
	{"kube_external_ca_mode", "off", true, "spray needs the authorities' keys on the control planes", "remove it"},
	{"cert_management", "script", true, "spray issues the certificates itself", "remove it"},
	{"kube_asymmetric_encryption_algorithm", "RSA-2048", true, "the kind of key cannot be chosen", "remove it"},
	{`kube_webhook_token_auth kube_webhook_authorization kube_token_auth kube_basic_auth kubernetes_audit_webhook kube_apiserver_use_authentication_config_file
		kube_apiserver_use_authorization_config_file kube_apiserver_admission_control_config_file kube_pod_security_use_default podsecuritypolicy_enabled`,
		"off", true, "spray does not write this part of the API server's configuration", "remove it, and use kube_kubeadm_apiserver_extra_args with apiserver_extra_volumes"},
	{"kube_apiserver_bind_address", ":: 0.0.0.0", true, "the API servers listen on every address", "remove it, and restrict the port with a firewall"},
	{"kube_apiserver_address", "=main_ip", true, "the API servers advertise their host's ip", "use ip"},
	{"remove_anonymous_access", "off", true, "the ConfigMap cluster-info stays readable by anyone", "remove it"},
	{"kubelet_systemd_hardening", "off", true, "spray does not restrict the kubelet's addresses", "remove it, and use a firewall"},
	{"kata_containers_enabled gvisor_enabled crun_enabled youki_enabled containerd_additional_runtimes", "off", true, "containers run only with runc", "remove it"},
	{"containerd_default_runtime", "runc", true, "containers run only with runc", "remove it"},
	{"kube_vip_controlplane_enabled", "off", true, "spray does not run kube-vip, so nothing would hold the API's address", "remove it, and use the workers' own proxy or an external balancer"},
	{"kube_network_plugin_multus", "off", true, "spray does not install Multus", "remove it, and apply Multus's manifest yourself"},
	{"ansible_become_method", "sudo ansible.builtin.sudo", true, "spray becomes root only with sudo", "remove it, or log in as root"},
	{"ansible_become_user", "root", true, "spray needs to become root", "remove it"},
	{"kubelet_static_pod_path", "=kube_manifest_dir", true, "static pods have one directory", "use kube_manifest_dir"},

	{`helm_enabled krew_enabled metrics_server_enabled local_path_provisioner_enabled local_volume_provisioner_enabled registry_enabled metallb_enabled kube_vip_enabled
		cert_manager_enabled gateway_api_enabled ingress_nginx_enabled ingress_alb_enabled ingress_ambassador_enabled dashboard_enabled argocd_enabled deploy_netchecker
		node_feature_discovery_enabled prometheus_operator_crds_enabled cephfs_provisioner_enabled rbd_provisioner_enabled persistent_volumes_enabled efk_enabled istio_enabled
		aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled
		nvidia_accelerator_enabled scheduler_plugins_enabled external_cloud_provider`,
		"off manual", false, "spray installs no add-ons, and leaves alone those that run", "install it from its publisher"},
	{"enable_nodelocaldns enable_nodelocaldns_secondary", "off", false, "spray runs no node-local DNS cache, so pods ask CoreDNS directly", "set false"},
	{"resolvconf_mode", "none", false, "spray leaves the hosts' resolvers alone, so the hosts themselves do not resolve cluster names", "set none"},
	{"nameservers searchdomains remove_default_searchdomains", "off", false, "spray leaves the hosts' resolvers alone", "configure them on the hosts; upstream_dns_servers is for pods"},
	{`coredns_external_zones coredns_additional_configs coredns_rewrite_block dns_etchosts dns_upstream_forward_extra_opts enable_coredns_k8s_external
		enable_coredns_k8s_endpoint_pod_names`, "off", false, "CoreDNS's configuration has no such part", "remove it"},
	{"enable_dns_autoscaler", "off", false, "the number of CoreDNS pods is fixed", "use dns_min_replicas"},
	{"loadbalancer_apiserver_type", "nginx", false, "the workers' proxy is always nginx", "remove it"},
	{"auto_renew_certificates", "off", false, "spray installs no timer that renews certificates", "watch their expiry with spray status"},
	{"download_run_once download_localhost download_force_cache skip_downloads", "off", false, "each host fetches its own files", "for hosts without the internet, set github_url and dl_k8s_io_url to a mirror"},
	{"download_container", "on", false, "each host pulls the images that it lacks", "remove it"},
	{"kubectl_localhost", "off", false, "spray does not copy kubectl to this machine", "install it from its publisher"},
	{"ntp_enabled ntp_manage_config ntp_force_sync_immediately ntp_timezone", "off", false, "spray compares the clocks, but does not set them", "run a time daemon on the hosts"},
	{"system_upgrade", "off", false, "spray does not upgrade the operating system", "remove it"},
	{"https_proxy_cert_file", "off", false, "spray adds no authority to the hosts", "put it in their trust store"},
	{"containerd_extra_args containerd_metrics_address containerd_base_runtime_specs", "off", false, "spray does not write this part of containerd's configuration", "see containerd_extra_runtime_args"},
	{"eviction_hard_control_plane", "off", false, "has no effect", "set eviction_hard for the group kube_control_plane"},
	{"kube_scheduler_profiles kube_scheduler_extenders kube_scheduler_config_extra_opts", "off", false, "spray writes no scheduler configuration", "name your own in kube_kubeadm_scheduler_extra_args"},
	{"kube_apiserver_insecure_port", "off", false, "the API is served only with TLS", "remove it"},
	{"dynamic_kubelet_configuration", "off", false, "kubelets take their settings from the inventory", "use kubelet_config_extra_args"},
	{"kubeadm_version", "=kube_version", false, "kubeadm always has the version of Kubernetes", "remove it"},
	{"kubeadm_enabled", "on", false, "spray always builds kubeadm clusters", "remove it"},
	{"kubelet_deployment_type", "host", false, "the kubelet is always a systemd service", "remove it"},
	{"etcd_backup_retention_count", "-1", false, "the number of snapshots that are kept cannot be chosen", "remove it"},
	{"post_upgrade_hooks", "off", false, "spray runs no Ansible tasks", "run them afterwards"},
}

// harmlessVars need no action: what they set either has no counterpart in spray,
// or only matters to a feature whose own switch is reported. A * matches any ending.
var harmlessVars = []struct{ names, why string }{
	{`ansible_become ansible_sudo ansible_become_flags ansible_python_interpreter ansible_pipelining ansible_ssh_pipelining ansible_ssh_retries ansible_timeout ansible_ssh_timeout
		ansible_shell_* ansible_remote_tmp ansible_group_priority ansible_ssh_transfer_method ansible_scp_* ansible_sftp_* retry_stagger unsafe_show_logs any_errors_fatal etcd_retries
		delete_node_retries bootstrap_os upgrade_cluster_setup skip_non_kubeadm_warning kube_version_min_required`, "it steers Ansible or Kubespray's playbooks"},
	{`kubeadm_ignore_preflight_errors kubeadm_certificate_key kubeadm_join_timeout kubeadm_control_plane credentials_dir kubeadm_upgrade_auto_cert_renewal force_etcd_cert_refresh`,
		"kubeadm's init and join never run, and keys stay on the hosts"},
	{`kube_script_dir kube_token_dir kube_users_dir kube_owner kube_cert_group cni_bin_owner local_release_dir default_kubelet_config_dir dynamic_kubelet_configuration_dir
		download_cache_dir download_keep_remote_cache`, "spray has no such directory or account"},
	{`allow_unsupported_distribution_setup kubelet_load_modules no_proxy_exclude_workers flush_iptables reset_restart_network containerd_use_config_path image_arch host_architecture`,
		"spray works this out for itself"},
	{`calico* typha_* peer_with_* global_as_num nat_outgoing ipip* cluster_id enable_network_policy cilium* kube_ovn_* kube_router_* weave_* canal_* macvlan_* enable_nat_default_gateway
		multus_* custom_cni_* flannel_init_* flannel_cni_*`, "it is for a network plugin that spray does not install"},
	{`kube_service_addresses_ipv6 kube_pods_subnet_ipv6 kube_network_node_prefix_ipv6 ip6 access_ip6`, "it is for IPv6"},
	{`docker_* dockerproject_* cri_dockerd_* crio_* kata_containers_* gvisor_* crun_* youki_* nerdctl_* skopeo_* yq_* etcd_memory_limit etcd_image_* haproxy_*`,
		"it is for a runtime or tool that spray does not install"},
	{`ndots nodelocaldns_* coredns_k8s_external_zone skydns_server_secondary dnsmasq_* dnsautoscaler_* ntp_* auto_renew_certificates_systemd_calendar system_upgrade_reboot
		kube_encryption_* kube_encrypt_token kube_webhook_* audit_webhook_* kube_pod_security_* kube_apiserver_admission_* kubelet_csr_approver_* kubelet_secure_addresses
		kube_api_pwd kube_users vault_deployment_type kube_reserved_cgroups_for_service_slice system_reserved_cgroups_for_service_slice`, "it only matters with another variable, which is reported if it is on"},
	{`helm_* get_helm_url krew_* metrics_server_* local_path_provisioner_* local_volume_provisioner_* registry_* metallb_* kube_vip_* cert_manager_* gateway_api_* ingress_* alb_ingress_*
		dashboard_* argocd_* netcheck* node_feature_discovery_* prometheus_operator_* cephfs_provisioner_* rbd_provisioner_* aws_ebs_* azure_* cinder_* gcp_pd_* upcloud_* vsphere_* csi_*
		snapshot_controller_* nvidia_* openstack_* external_openstack_* external_vsphere_* external_hcloud_* volume_cross_zone_attachment install_socat_*
		quay_image_repo gcr_image_repo github_image_repo storage_googleapis_url`, "it is for an add-on that spray does not install"},
}
