package vars

// harmlessSet has variables that leave Kubespray's cluster the same, whatever their value. A * matches any ending.
type harmlessSet struct{ names, why string }

var harmlessVars = []harmlessSet{
	{`ansible_become ansible_sudo ansible_become_flags ansible_python_interpreter ansible_pipelining ansible_ssh_pipelining ansible_ssh_retries ansible_timeout ansible_ssh_timeout
		ansible_shell_* ansible_remote_tmp ansible_group_priority ansible_ssh_transfer_method ansible_scp_* ansible_sftp_* unsafe_show_logs any_errors_fatal ssh_bastion_config_name
		bootstrap_os upgrade_cluster_setup skip_non_kubeadm_warning kubectl k8s_namespace kubernetes_user_manifests_path leave_etc_backup_files proxy_env proxy_env_defaults
		proxy_disable_env secrets_encryption_query dns_late kubeadm_scale_down_coredns_enabled etcd_metrics_addresses kube_apiserver_client_cert kube_apiserver_client_key`,
		"it steers Ansible or Kubespray's playbooks"},
	{`retry_stagger etcd_retries download_retries delete_node_retries delete_node_delay_seconds drain_fallback_retry_delay_seconds control_plane_health_retries
		control_plane_node_become_ready_tries pkg_install_retries pkg_install_timeout rh_subscription_check_timeout upgrade_post_cilium_wait_timeout cri_stop_containers_grace_period
		calico_kubeconfig_wait_timeout cilium_rolling_restart_wait_retries_count cilium_rolling_restart_wait_retries_delay_seconds`, "it says how long Kubespray waits"},
	{`kube_version_min_required cilium_min_version_required allow_unsupported_distribution_setup supported_os_distributions containerd_supported_distributions
		redhat_os_family_extensions minimal_master_memory_mb minimal_node_memory_mb kubeadm_config_validate_enabled kubeadm_ignore_preflight_errors`, "it bears only on Kubespray's checks"},
	{`kubeadm_certificate_key kubeadm_join_timeout discovery_timeout kubeadm_refresh_token kubeadm_use_file_discovery kubeadm_image_pull_serial kubeadm_control_plane credentials_dir
		force_etcd_cert_refresh`, "kubeadm's init and join never run, and keys stay on the hosts"},
	{`download_keep_remote_cache download_compress download_defaults download_delegate skip_kubeadm_images container_manager_on_localhost image_command_tool
		image_command_tool_on_localhost image_info_command image_info_command_on_localhost image_pull_command image_pull_command_on_localhost crictl_image_info_command
		crictl_image_pull_command containerd_package containerd_package_info runc_package_name yum_repo_dir`, "it says how Kubespray fetches files"},
	{`calico_crds_download_url flannel_init_image_repo cilium_init_image_repo calico_flexvol_image_repo dnsautoscaler_image_repo`,
		"it says where to fetch something that spray does not use"},
	{`nerdctl_* skopeo_* yq_* calicoctl_* calico_ctl_version cilium_cli_* ciliumcli_* kube_script_dir etcd_script_dir custom_cni_chart_repository_name`,
		"it is for a tool of Kubespray's, which is no part of the cluster"},
	{`local_release_dir`, "spray downloads nothing to it; a reset deletes Kubespray's downloads from it"},
	{`flush_iptables reset_restart_network`, "spray's reset keeps your firewall rules and your network"},
	{`kubelet_load_modules no_proxy_exclude_workers containerd_use_config_path image_arch host_architecture host_os is_fedora_coreos fedora_coreos_packages etcd_node_cert_hosts`,
		"spray works this out for itself"},
	{`files_repo yum_repo debian_repo ubuntu_repo gcr_image_repo storage_googleapis_url`, "it acts only through a template that names it"},
	{"external_openstack_lbaas_use_octavia", "the cloud controller knows no other load balancer"},
}

// feature has the settings of something that spray does not build or tune. They are harmless while it is off.
type feature struct {
	// switches turn it on, any one of them: name by being true, name! also by being unset, and name=a|b by having such a value.
	switches string
	// names are as for Refused, and a * matches any ending.
	names string
}

const anyCSI = "aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled"

// features are searched in order.
var features = []feature{
	{"ipv6_stack enable_dual_stack_networks", `kube_service_addresses_ipv6 kube_pods_subnet_ipv6 kube_network_node_prefix_ipv6 ip6 access_ip6 nat_outgoing_ipv6 calico_ip6_*
		calico_pool_cidr_ipv6 calico_pool_blocksize_ipv6 calico_ipip_mode_ipv6 calico_vxlan_mode_ipv6 cilium_enable_ipv6_masquerade cilium_native_routing_cidr_ipv6
		cilium_masq_link_local_ipv6 cilium_pool_cidr_ipv6 cilium_pool_mask_size_ipv6`},

	{"container_manager=docker etcd_deployment_type=docker", "docker_* dockerproject_* cri_dockerd_* podman_remove_packages_yum"},
	{"etcd_deployment_type=docker", "etcd_memory_limit etcd_cpu_limit etcd_blkio_weight=1000"},
	{"container_manager=crio", "crio_* runc_runtime kata_runtimes"},
	{"crun_enabled container_manager=crio", "crun_*"},
	{"youki_enabled", "youki_*"},
	{"kata_containers_enabled", "kata_containers_*"},
	{"gvisor_enabled", "gvisor_*"},
	{"containerd_tracing_enabled", "containerd_tracing_*"},

	{"etcd_events_cluster_enabled etcd_events_cluster_setup", "etcd_events_*"},
	{"etcd_experimental_enable_distributed_tracing", "etcd_experimental_distributed_tracing_*"},
	{"kubernetes_audit! kubernetes_audit_webhook", "audit_log_mountpath audit_log_name=audit-logs audit_policy_hostpath audit_policy_mountpath audit_policy_name=audit-policy"},
	{"kube_apiserver_tracing", "kube_apiserver_tracing_*"},
	{"kube_basic_auth", "kube_api_pwd kube_users kube_users_dir"},
	{"cert_management=vault", "vault_deployment_type"},
	{"loadbalancer_apiserver_type=haproxy", "haproxy_*"},

	{"kubelet_systemd_hardening", "kube_node_addresses"},
	{"kubelet_tracing", "kubelet_tracing_*"},
	{"kubelet_rotate_server_certificates", "kubelet_csr_approver_*"},
	{"dynamic_kubelet_configuration", "default_kubelet_config_dir dynamic_kubelet_configuration_dir"},
	{"kube_reserved", "kube_reserved_cgroups_for_service_slice=kube.slice kube_service_cgroups=kube.slice"},
	{"system_reserved", "system_reserved_cgroups_for_service_slice=system.slice"},
	{"ntp_enabled", "ntp_*"},
	{"system_upgrade", "system_upgrade_*"},

	{"kube_network_plugin=kube-ovn", "kube_ovn_*"},
	{"kube_network_plugin=kube-router", "kube_router_*"},
	{"kube_network_plugin=canal", "canal_*"},
	{"kube_network_plugin=macvlan", "macvlan_* enable_nat_default_gateway"},
	{"kube_network_plugin_multus", "multus_*"},
	{"typha_enabled", "typha_secure typha_replicas typha_max_* typha_prometheus* calico_typha_*"},
	{"calico_apiserver_enabled", "calico_apiserver_version calico_apiserver_image_*"},
	{"calico_bpf_enabled", "calico_bpf_log_level calico_bpf_service_mode"},
	{"calico_wireguard_enabled", "calico_wireguard_packages calico_wireguard_repo"},
	{"calico_datastore=etcd", "calico_cert_dir"},
	{"peer_with_router peer_with_calico_rr", "peers local_as cluster_id"},
	{"cilium_enable_hubble", "cilium_hubble_ui_* cilium_hubble_export_* cilium_hubble_scrape_port cilium_hubble_peer_* cilium_hubble_certgen_* cilium_certgen_*"},
	{"cilium_ip_masq_agent_enable", "cilium_non_masquerade_cidrs cilium_masq_link_local cilium_ip_masq_resync_interval"},
	{"cilium_identity_allocation_mode=kvstore", "cilium_cert_dir"},
	{"enable_dns_autoscaler!", `dnsautoscaler_version=1.8.8 dnsautoscaler_image_tag dns_autoscaler_cpu_requests=20m dns_autoscaler_memory_requests=10Mi
		dns_autoscaler_deployment_nodeselector=kubernetes.io/os:linux dns_autoscaler_* dns_cores_per_replica=256 dns_nodes_per_replica=16 dns_prevent_single_point_failure`},
	{"enable_nodelocaldns_secondary", "nodelocaldns_second*"},
	{"enable_coredns_k8s_external", "coredns_k8s_external_zone"},
	{"coredns_pod_disruption_budget", "coredns_pod_disruption_budget_max_unavailable"},
	{"dns_mode=coredns_dual", "skydns_server_secondary"},
	{"dns_mode=dnsmasq_kubedns", "dnsmasq_*"},

	{"metallb_enabled", `metallb_port=7472 metallb_memberlist_port=7946 metallb_controller_nodeselector metallb_controller_tolerations=off metallb_speaker_nodeselector
		metallb_speaker_tolerations`},
	{"cert_manager_enabled", "cert_manager_user=1001 cert_manager_http_proxy cert_manager_https_proxy cert_manager_no_proxy"},
	{"local_path_provisioner_enabled", "local_path_provisioner_resources=off"},
	{"external_cloud_provider=openstack", "external_openstack_cloud_controller_bind_address=127.0.0.1 external_openstack_cloud_controller_dns_policy=ClusterFirst"},
	{"helm_enabled", "helm_deployment_type=host"},
	{"krew_enabled", "krew_*"},
	{"local_volume_provisioner_enabled", "local_volume_provisioner_*"},
	{"registry_enabled", "registry_*"},
	{"gateway_api_enabled", "gateway_api_*"},
	{"ingress_alb_enabled", "ingress_alb_* alb_ingress_*"},
	{"ingress_ambassador_enabled", "ingress_ambassador_*"},
	{"dashboard_enabled", "dashboard_*"},
	{"argocd_enabled", "argocd_*"},
	{"deploy_netchecker", "netcheck*"},
	{"node_feature_discovery_enabled", "node_feature_discovery_*"},
	{"prometheus_operator_crds_enabled", "prometheus_operator_*"},
	{"scheduler_plugins_enabled", "scheduler_plugins_*"},
	{"cephfs_provisioner_enabled", "cephfs_provisioner_*"},
	{"rbd_provisioner_enabled", "rbd_provisioner_* install_socat_*"},
	{"nvidia_accelerator_enabled", "nvidia_*"},
	{"persistent_volumes_enabled", "expand_persistent_volumes=off storage_classes storage_account_type restrict_az_provisioning=off"},
	{"aws_ebs_csi_enabled", "aws_ebs_*"},
	{"azure_csi_enabled cloud_provider=azure", "azure_*"},
	{"cinder_csi_enabled", "cinder_* volume_cross_zone_attachment snapshot_classes"},
	{"gcp_pd_csi_enabled", "gcp_pd_*"},
	{"upcloud_csi_enabled", "upcloud_*"},
	{"vsphere_csi_enabled cloud_provider=vsphere external_cloud_provider=vsphere", "vsphere_* external_vsphere_*"},
	{anyCSI, "csi_* snapshot_controller_*"},
	{"external_cloud_provider=hcloud", "external_hcloud_*"},
	{"external_cloud_provider=huaweicloud", "external_huawei*"},
	{"external_cloud_provider=oci", "external_oracle_*"},
}
