package spec

import "github.com/spray/spray/internal/release"

var (
	etcdType = declare(etcdVars, oneOf("host", "kubeadm", "docker"), "etcd_deployment_type", "host",
		"`host` is a systemd service. `kubeadm` is a static pod on every control plane, whatever the group `etcd` holds. `docker` becomes `host`. Fixed once the cluster exists.")
	etcdByKubeadm = declare(etcdVars, boolean, "etcd_kubeadm_enabled", "false", "The old way to say `kubeadm`.")

	quayRepo      = declare(versionVars, imageName, "quay_image_repo", release.DefaultQuayRepo, "The prefix of the images that come from there.")
	etcdImageRepo = declare(versionVars, imageName, "etcd_image_repo", "", "The whole name of stacked etcd's image, without its tag.")
	etcdImageTag  = declare(versionVars, imageTag, "etcd_image_tag", "", "Else from `etcd_version`, which it must name.")
)
