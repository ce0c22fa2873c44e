package addons

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	addonsAdopt = vars.Declare(spec.AddonVars, vars.Words, "addons_adopt", "", "The add-ons to take over where Kubespray or you installed them. Otherwise such a copy is left alone.")
	addonsWait  = vars.Declare(spec.AddonVars, vars.Boolean, "addons_wait", "true", "Wait until each add-on's pods are ready.")
)

func init() {
	vars.Ignored(`krew_enabled local_volume_provisioner_enabled registry_enabled gateway_api_enabled ingress_alb_enabled ingress_ambassador_enabled dashboard_enabled argocd_enabled deploy_netchecker
		node_feature_discovery_enabled prometheus_operator_crds_enabled cephfs_provisioner_enabled rbd_provisioner_enabled persistent_volumes_enabled efk_enabled istio_enabled
		aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled
		nvidia_accelerator_enabled scheduler_plugins_enabled`,
		"off", "spray does not install this add-on, and leaves it alone if it runs", "list it in helm_releases or addon_manifests")
}
