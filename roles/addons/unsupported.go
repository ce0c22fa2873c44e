package addons

import "github.com/spray/spray/internal/vars"

func init() {
	const alone = ", so spray does not install it, and leaves it alone if it runs"
	retired := func(names, what, fix string) { vars.Ignored(names, "off", what+alone, fix) }
	retired("dashboard_enabled", "its makers have retired the Kubernetes Dashboard", "remove it; for a web interface, list Headlamp's chart in helm_releases")
	retired("deploy_netchecker", "its makers have retired netchecker", "remove it; `spray status` checks that each node reaches the cluster's DNS")
	retired("cephfs_provisioner_enabled", "its makers have retired the CephFS provisioner", "remove it, and list the chart ceph-csi-cephfs in helm_releases")
	retired("rbd_provisioner_enabled", "its makers have retired the RBD provisioner", "remove it, and list the chart ceph-csi-rbd in helm_releases")
	retired("ingress_alb_enabled", "its makers have retired the ALB ingress controller", "remove it, and list the chart aws-load-balancer-controller in helm_releases")
	retired("ingress_ambassador_enabled", "its makers have retired the Ambassador operator", "remove it, and list the chart emissary-ingress in helm_releases")
	retired("efk_enabled", "Kubernetes has retired its add-on for Elasticsearch, Fluentd and Kibana", "remove it, and list a log collector's chart in helm_releases")
	retired("istio_enabled", "Kubespray no longer has Istio", "remove it, and list Istio's charts in helm_releases")

	driver := func(names, source string) {
		vars.Ignored(names, "off", "spray does not install this cloud's storage driver, and leaves it alone if it runs", "list "+source)
	}
	driver("aws_ebs_csi_enabled", "the chart aws-ebs-csi-driver in helm_releases")
	driver("azure_csi_enabled", "the chart azuredisk-csi-driver in helm_releases")
	driver("gcp_pd_csi_enabled upcloud_csi_enabled", "its publisher's manifests in addon_manifests")
	driver("vsphere_csi_enabled", "its publisher's vsphere-csi-driver.yaml in addon_manifests")
	vars.Ignored("nvidia_accelerator_enabled", "off", "spray installs neither NVIDIA's driver nor its device plugin, and leaves them alone if they run",
		"install the driver and the container toolkit on the hosts, and list the chart nvidia-device-plugin in helm_releases")
	vars.Ignored("scheduler_plugins_enabled", "off", "spray does not install the second scheduler, which Kubespray too leaves out from Kubernetes 1.29 on",
		"remove it, or list the chart scheduler-plugins in helm_releases")
}
