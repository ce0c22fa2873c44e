package spec

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var addonVars = &section{title: "Add-ons"}

var (
	addonsAdopt  = declare(addonVars, words, "addons_adopt", "", "The add-ons to take over where Kubespray or you installed them. Otherwise such a copy is left alone.")
	addonsWait   = declare(addonVars, boolean, "addons_wait", "true", "Wait until each add-on's pods are ready.")
	rawGitHubURL = declare(addonVars, webURL, "raw_github_url", "https://raw.githubusercontent.com", "The base for manifests that lie in their publisher's repository.")
	githubRepo   = declare(addonVars, imageName, "github_image_repo", "ghcr.io", "The prefix of kube-vip's image.")
)

var (
	namespaceName = textWhere("a namespace's name", isLabel)
	objectName    = textWhere("a name of lower-case letters, digits, dashes and dots", isDNSName)
	tolerations   = listOf("a list of tolerations", kubernetesType[corev1.Toleration]("a toleration"))
	affinity      = kubernetesType[*corev1.Affinity]("a pod's affinity")
	arguments     = kind[[]string]{"a list of arguments", func(v value) ([]string, error) {
		if v.isText() && !v.unfolded().isList() { // its commas are its own
			v = valueOf([]value{v})
		}
		return listOf("a list", text).parse(v)
	}}
)

func isLabel(s string) bool {
	_, err := volumeName.parse(valueOf(s))
	return err == nil
}

// kubernetesType reads a part of a Kubernetes object, and refuses a field that it does not have.
func kubernetesType[T any](name string) kind[T] {
	return kind[T]{name, func(v value) (result T, err error) {
		if err := yaml.UnmarshalStrict(v.unfolded().json, &result); err != nil {
			return result, &misfit{cause: "is not " + name + ": " + err.Error(), fix: "write it as in a pod", quotes: v}
		}
		return result, nil
	}}
}

var unbuiltAddons = []unbuilt{
	{`krew_enabled local_volume_provisioner_enabled registry_enabled gateway_api_enabled ingress_alb_enabled ingress_ambassador_enabled dashboard_enabled argocd_enabled deploy_netchecker
		node_feature_discovery_enabled prometheus_operator_crds_enabled cephfs_provisioner_enabled rbd_provisioner_enabled persistent_volumes_enabled efk_enabled istio_enabled
		aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled
		nvidia_accelerator_enabled scheduler_plugins_enabled`,
		"off", false, "spray does not install this add-on, and leaves it alone if it runs", "list it in helm_releases or addon_manifests"},
	{"metallb_peers metallb_additional_address_pools", "off", false, "spray does not read this older form", "use metallb_config"},
	{"cert_manager_trusted_internal_ca", "off", false, "spray adds no authority to cert-manager's pods", "set caBundle in the issuer"},
	{"kube_vip_ddns_enabled", "off", true, "kube-vip's address must be a fixed one", "remove it, and set kube_vip_address"},
	{"kube_vip_lb_fwdmethod", "local", false, "kube-vip balances only with its default method", "remove it"},
}
