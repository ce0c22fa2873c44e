package vars

// harmlessSet has variables that leave Kubespray's cluster the same, whatever their value. A * matches any text.
type harmlessSet struct{ names, why string }

var harmlessVars = []harmlessSet{
	{`ansible_become ansible_sudo ansible_become_flags ansible_python_interpreter ansible_interpreter_python* ansible_pipelining ansible_ssh_pipelining ansible_ssh_retries
		ansible_shell_* ansible_remote_tmp ansible_group_priority ansible_ssh_transfer_method ansible_scp_* ansible_sftp_* unsafe_show_logs
		any_errors_fatal ssh_bastion_config_name bootstrap_os upgrade_cluster_setup skip_non_kubeadm_warning kubectl k8s_namespace kubernetes_user_manifests_path
		leave_etc_backup_files proxy_disable_env secrets_encryption_query dns_late kubeadm_scale_down_coredns_enabled kube_apiserver_client_cert kube_apiserver_client_key`,
		"it steers Ansible or Kubespray's playbooks"},
	{`retry_stagger etcd_retries download_retries delete_node_retries delete_node_delay_seconds drain_fallback_retry_delay_seconds control_plane_health_retries
		control_plane_node_become_ready_tries pkg_install_retries pkg_install_timeout rh_subscription_check_timeout upgrade_post_cilium_wait_timeout cri_stop_containers_grace_period
		calico_kubeconfig_wait_timeout cilium_rolling_restart_wait_retries_count cilium_rolling_restart_wait_retries_delay_seconds`, "it says how long Kubespray waits"},
	{`kube_version_min_required cilium_min_version_required calico_min_version_required containerd_min_version_required allow_unsupported_distribution_setup
		supported_os_distributions containerd_supported_distributions redhat_os_family_extensions minimal_master_memory_mb minimal_node_memory_mb kubeadm_config_validate_enabled
		kubeadm_ignore_preflight_errors`, "it bears only on Kubespray's checks"},
	{`kubeadm_certificate_key kubeadm_join_timeout discovery_timeout kubeadm_refresh_token kubeadm_use_file_discovery kubeadm_image_pull_serial kubeadm_control_plane credentials_dir
		force_etcd_cert_refresh`, "kubeadm's init and join never run, and keys stay on the hosts"},
	{`download_keep_remote_cache download_compress download_defaults download_delegate skip_kubeadm_images container_manager_on_localhost image_command_tool
		image_command_tool_on_localhost *image_info_command *image_pull_command image_info_command_on_localhost image_pull_command_on_localhost containerd_package
		containerd_package_info runc_package_name yum_repo_dir docker_rpm_keepcache`, "it says how Kubespray fetches files"},
	{`calico_crds_download_url flannel_init_image_repo cilium_init_image_repo calico_flexvol_image_repo
		docker_*_repo_base_url docker_*_repo_gpgkey docker_*_repo_repokey docker_repo_* dockerproject_* containerd_*_repo_base_url containerd_*_repo_gpgkey containerd_*_repo_repokey
		cri_dockerd_download_url cri_dockerd_archive_checksum crio_download_* crio_archive_checksum kubelet_csr_approver_repository_*`,
		"it says where to fetch something that spray does not install"},
	{`nerdctl_* skopeo_* yq_* calicoctl_* calico_ctl_version cilium_cli_* ciliumcli_* kube_script_dir etcd_script_dir custom_cni_chart_repository_name`,
		"it is for a tool of Kubespray's, which is no part of the cluster"},
	{`coreos_auto_upgrade`, "it is for a system that spray does not run on"},
	{`local_release_dir`, "spray downloads nothing to it; a reset deletes Kubespray's downloads from it"},
	{`flush_iptables reset_restart_network`, "spray's reset keeps your firewall rules and your network"},
	{`no_proxy_exclude_workers`, "spray keeps the proxy from the cluster's own traffic without listing the workers"},
	{`kubelet_load_modules containerd_use_config_path image_arch host_architecture host_os is_fedora_coreos fedora_coreos_packages etcd_node_cert_hosts`,
		"spray works this out for itself"},
	{`files_repo yum_repo debian_repo ubuntu_repo gcr_image_repo`, "it acts only through a template that names it"},
	{"external_openstack_lbaas_use_octavia", "the cloud controller knows no other load balancer"},
}

// harmless says why a variable needs no action whatever its value, or returns "".
func harmless(name string) string {
	for _, set := range harmlessVars {
		if MatchesAny(name, set.names) {
			return set.why
		}
	}
	return ""
}

const (
	anyCSI = "aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled"

	// These are ways out that several features share.
	asItsSwitch = ""
	byPatch     = "set that field of its objects with addons_patches"
	byChart     = "install it from its own chart with helm_releases, and give the setting there"
	byPlugin    = "install the plugin from its own manifests or chart, with kube_network_plugin: custom_cni"
	byValues    = "give the chart's value in cilium_extra_values"
	byCloud     = "install that cloud's controller or driver with helm_releases or addon_manifests, and give the setting there"
)

// features are searched in order.
var features = []feature{
	{"download_container!", "*_digest_checksum", "put @sha256:HEX after the tag in that image's *_image_tag"},
	{"container_manager=docker", "docker_container_storage_setup=off docker_* cri_dockerd_* podman_remove_packages_yum",
		"Docker keeps the settings that it has; change them on the hosts, or move to container_manager: containerd"},
	{"container_manager=crio", "crio_* runc_enabled runc_runtime crun_runtime youki_runtime kata_runtimes",
		"CRI-O keeps the settings that it has; change them with a file in /etc/crio/crio.conf.d or /etc/containers"},
	{"crun_enabled container_manager=crio", "crun_*", "install that crun with a hook, and list it in containerd_additional_runtimes"},
	{"youki_enabled", "youki_*", "install youki with a hook, and list it in containerd_additional_runtimes"},
	{"kata_containers_enabled", "kata_containers_*", "install Kata Containers with its own chart, kata-deploy"},
	{"gvisor_enabled", "gvisor_*", "install that gVisor with a hook, and list it in containerd_additional_runtimes"},

	{"etcd_events_cluster_enabled etcd_events_cluster_setup", "etcd_events_*", asItsSwitch},
	{"etcd_metrics_port=*", "etcd_metrics_addresses", "the Service etcd-metrics leads to the members' own addresses; move those with etcd_access_address"},
	{"kubernetes_audit! kubernetes_audit_webhook", "audit_log_mountpath audit_log_name audit_policy_hostpath audit_policy_mountpath audit_policy_name",
		"the API server's volumes follow from audit_log_path, audit_log_hostpath and audit_policy_file; add others with apiserver_extra_volumes"},
	{"kube_basic_auth", "kube_api_pwd kube_users kube_users_dir", asItsSwitch},
	{"cert_management=vault", "vault_deployment_type", asItsSwitch},
	{"loadbalancer_apiserver_type=haproxy", "haproxy_*", "run a proxy of your own, and name it in loadbalancer_apiserver"},

	{"kubelet_systemd_hardening", "kube_node_addresses", "list the addresses in kubelet_secure_addresses"},
	// spray's approver asks no DNS: it compares each request with the inventory.
	{"kubelet_rotate_server_certificates", `kubelet_csr_approver_values={"bypassDnsResolution":true} kubelet_csr_approver_*`,
		"spray's own approver allows each node its name and ip; for other rules set kubelet_csr_approver_enabled: false, and list the approver's chart in helm_releases"},
	{"dynamic_kubelet_configuration", "default_kubelet_config_dir dynamic_kubelet_configuration_dir kubelet_config_dir", asItsSwitch},
	{"rh_subscription_org_id=* rh_subscription_username=*", "rh_subscription_*", asItsSwitch},

	{"kube_network_plugin=kube-ovn", "kube_ovn_*", byPlugin},
	{"kube_network_plugin=kube-router", "kube_router_*", byPatch},
	{"kube_network_plugin=canal", "canal_*", byPlugin},
	{"kube_network_plugin_multus", "multus_*", byPatch},
	{"typha_enabled", "calico_typha_version", byPatch},
	{"calico_apiserver_enabled", "calico_apiserver_version", byPatch},
	{"calico_wireguard_enabled", "calico_wireguard_packages calico_wireguard_repo", "install the packages with hooks_before_install"},
	{"calico_datastore=etcd", "calico_cert_dir", "set calico_datastore: kdd, with which Calico needs no certificate for etcd"},
	{"cilium_enable_hubble", "cilium_hubble_ui_* cilium_hubble_export_* cilium_hubble_peer_* cilium_hubble_certgen_* cilium_certgen_*", byValues},
	{"cilium_ip_masq_agent_enable", "cilium_ip_masq_resync_interval", byValues},
	{"cilium_identity_allocation_mode=kvstore", "cilium_cert_dir", byValues},
	{"enable_dns_autoscaler!", "dnsautoscaler_* dns_autoscaler_*", byPatch},
	{"dns_mode=dnsmasq_kubedns", "dnsmasq_*", "the cluster's DNS is CoreDNS; upstream_dns_servers says where it forwards to"},

	{"helm_enabled", "helm_deployment_type=host", "helm is always a program on the control planes; set host"},
	{"krew_enabled", "krew_*", "run that step of krew's with hooks_after_install"},
	{"local_volume_provisioner_enabled", "local_volume_provisioner_*", byPatch},
	{"registry_enabled", "registry_*", byPatch},
	{"gateway_api_enabled", "gateway_api_*", byPatch},
	{"ingress_alb_enabled", "ingress_alb_* alb_ingress_*", byChart},
	{"ingress_ambassador_enabled", "ingress_ambassador_*", byChart},
	{"dashboard_enabled", "dashboard_*", asItsSwitch},
	{"argocd_enabled", "argocd_*", byPatch},
	{"deploy_netchecker", "netcheck*", asItsSwitch},
	{"node_feature_discovery_enabled", "node_feature_discovery_*", byPatch},
	{"prometheus_operator_crds_enabled", "prometheus_operator_*", byPatch},
	{"scheduler_plugins_enabled", "scheduler_plugins_*", byChart},
	{"cephfs_provisioner_enabled", "cephfs_provisioner_*", asItsSwitch},
	{"rbd_provisioner_enabled", "rbd_provisioner_* install_socat_*", asItsSwitch},
	{"nvidia_accelerator_enabled", "nvidia_*", asItsSwitch},
	{"persistent_volumes_enabled", "storage_account_type restrict_az_provisioning", "apply your StorageClasses with addon_manifests"},
	{"aws_ebs_csi_enabled", "aws_ebs_*", byChart},
	{"azure_csi_enabled cloud_provider=azure", "azure_*", byChart},
	{"cinder_csi_enabled", "cinder_*", byPatch},
	{"gcp_pd_csi_enabled", "gcp_pd_*", "apply the driver's own manifests with addon_manifests, and give the setting there"},
	{"upcloud_csi_enabled", "upcloud_*", "apply the driver's own manifests with addon_manifests, and give the setting there"},
	{"vsphere_csi_enabled cloud_provider=vsphere external_cloud_provider=vsphere", "vsphere_* external_vsphere_*", byCloud},
	{anyCSI, "csi_* snapshot_controller_*", "set that field with addons_patches, or in the driver's chart if you list one in helm_releases"},
	{"external_cloud_provider=hcloud", "external_hcloud_*", byCloud},
	{"external_cloud_provider=huaweicloud", "external_huawei*", byCloud},
	{"external_cloud_provider=oci cloud_provider=oci", "external_oracle_* oci_*", byCloud},
}
