package spec

var addonVars = &section{title: "Add-ons"}

var unbuiltAddons = []unbuilt{
	{"kube_vip_controlplane_enabled", "off", true, "spray does not run kube-vip, so nothing would hold the API's address", "remove it, and use the workers' own proxy or an external balancer"},
	{`helm_enabled krew_enabled metrics_server_enabled local_path_provisioner_enabled local_volume_provisioner_enabled registry_enabled metallb_enabled kube_vip_enabled
		cert_manager_enabled gateway_api_enabled ingress_nginx_enabled ingress_alb_enabled ingress_ambassador_enabled dashboard_enabled argocd_enabled deploy_netchecker
		node_feature_discovery_enabled prometheus_operator_crds_enabled cephfs_provisioner_enabled rbd_provisioner_enabled persistent_volumes_enabled efk_enabled istio_enabled
		aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled
		nvidia_accelerator_enabled scheduler_plugins_enabled external_cloud_provider`,
		"off manual", false, "spray installs no add-ons, and leaves alone those that run", "install it from its publisher"},
}

var harmlessAddons = []harmlessSet{
	{`helm_* get_helm_url krew_* metrics_server_* local_path_provisioner_* local_volume_provisioner_* registry_* metallb_* kube_vip_* cert_manager_* gateway_api_* ingress_* alb_ingress_*
		dashboard_* argocd_* netcheck* node_feature_discovery_* prometheus_operator_* cephfs_provisioner_* rbd_provisioner_* aws_ebs_* azure_* cinder_* gcp_pd_* upcloud_* vsphere_* csi_*
		snapshot_controller_* nvidia_* external_openstack_* external_vsphere_* external_hcloud_* volume_cross_zone_attachment install_socat_*
		gcr_image_repo github_image_repo storage_googleapis_url`, "it is for an add-on that spray does not install"},
}
