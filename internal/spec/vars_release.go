package spec

import "github.com/spray/spray/internal/release"

var (
	versionVars  = &section{title: "Versions and images"}
	downloadVars = &section{title: "Downloads", perHost: true}
)

// pin is a variable that fixes one component's version.
type pin struct {
	*variable[release.Version]
	field func(*release.Components) *release.Version
	// tagged says that inventories from before Kubespray 2.28 write this version with a v.
	tagged bool
}

const pinHelp = "Else what suits the Kubernetes version; `spray versions` lists it."

var (
	kubePin = pin{declare(versionVars, kubernetesVersion, "kube_version", "", "With or without a v; a bare minor is its newest known patch. Unset, a running cluster keeps its version and a new one gets the newest."),
		func(c *release.Components) *release.Version { return &c.Kubernetes }, true}
	etcdPin       = pin{declare(versionVars, version, "etcd_version", "", pinHelp), func(c *release.Components) *release.Version { return &c.Etcd }, true}
	containerdPin = pin{declare(versionVars, version, "containerd_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Containerd }, false}
	runcPin       = pin{declare(versionVars, version, "runc_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Runc }, true}
	cniPin        = pin{declare(versionVars, version, "cni_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.CNI }, true}
	crictlPin     = pin{declare(versionVars, version, "crictl_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Crictl }, true}
	coreDNSPin    = pin{declare(versionVars, version, "coredns_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.CoreDNS }, true}
	flannelPin    = pin{declare(versionVars, version, "flannel_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Flannel }, true}
	pins          = []pin{kubePin, etcdPin, containerdPin, runcPin, cniPin, crictlPin, coreDNSPin, flannelPin}

	pullPolicy  = declare(versionVars, oneOf("IfNotPresent", "Always", "Never"), "k8s_image_pull_policy", "IfNotPresent", "Of the pods that spray defines.")
	kubeRepo    = declare(versionVars, imageName, "kube_image_repo", release.DefaultKubeRepo, "The prefix of Kubernetes' images, pause and CoreDNS.")
	kubeadmRepo = declare(versionVars, imageName, "kubeadm_image_repo", "{{ kube_image_repo }}", "The prefix of the control plane's and kube-proxy's images alone.")
	dockerRepo  = declare(versionVars, imageName, "docker_image_repo", release.DefaultDockerRepo, "The prefix of flannel's and nginx's images.")
	proxyRepo   = declare(versionVars, imageName, "kube_proxy_image_repo", "", "The whole name of that one image, without its tag.")
	pauseRepo   = declare(versionVars, imageName, "pod_infra_image_repo", "", "Likewise.")
	coreDNSRepo = declare(versionVars, imageName, "coredns_image_repo", "", "Likewise.")
	flannelRepo = declare(versionVars, imageName, "flannel_image_repo", "", "Likewise.")
	nginxRepo   = declare(versionVars, imageName, "nginx_image_repo", "", "Likewise.")
	pauseTag    = declare(versionVars, imageTag, "pod_infra_image_tag pod_infra_version", "", pinHelp)
	nginxTag    = declare(versionVars, imageTag, "nginx_image_tag", "", "Likewise.")
	coreDNSTag  = declare(versionVars, imageTag, "coredns_image_tag", "", "Else from `coredns_version`.")
	flannelTag  = declare(versionVars, imageTag, "flannel_image_tag", "", "Else from `flannel_version`.")
)

var (
	gitHubURL        = declare(downloadVars, webURL, "github_url", release.DefaultGitHubURL, "The base for etcd, containerd, runc, the CNI plugins and crictl.")
	dlK8sURL         = declare(downloadVars, webURL, "dl_k8s_io_url", release.DefaultDLK8sURL, "The base for kubeadm, the kubelet and kubectl.")
	validateCerts    = declare(downloadVars, boolean, "download_validate_certs", "true", "Verify the servers' certificates. Checksums are verified either way.")
	staticContainerd = declare(downloadVars, boolean, "containerd_static_binary", "", "Take the static build. Else only where the host's glibc is too old.")

	viaLocalhost = declare(downloadVars, boolean, "download_localhost", "false", "This machine fetches each program and image once, and [sends it](offline.md) to the hosts.")
	viaOneHost   = declare(downloadVars, boolean, "download_run_once", "false", "Likewise, but unless `download_localhost` is on too, its connections go out through a control plane.")
	viaCache     = declare(downloadVars, boolean, "download_force_cache", "false", "The same as `download_localhost`.")
	cacheDir     = declare(downloadVars, text, "download_cache_dir", "", "Where this machine keeps what it fetched. Else `spray` in the user's cache directory.")
	fetchImages  = declare(downloadVars, boolean, "download_container", "true", "Off, spray neither pulls, sends nor bundles images: each kubelet pulls its own.")
	extraImages  = declare(downloadVars, listOf("a list of images", imageReference), "download_extra_images", "", "Further images that the node is to have, and that a bundle is to hold.")

	kubeadmFile    = published(kubePin, "kubeadm", "kubeadm_binary_checksum", "kubeadm_checksums")
	kubeletProgram = published(kubePin, "kubelet", "kubelet_binary_checksum", "kubelet_checksums")
	kubectlFile    = published(kubePin, "kubectl", "kubectl_binary_checksum", "kubectl_checksums")
	etcdFile       = published(etcdPin, "etcd", "etcd_binary_checksum", "etcd_binary_checksums")
	containerdFile = published(containerdPin, "containerd", "containerd_archive_checksum", "containerd_archive_checksums")
	runcFile       = published(runcPin, "runc", "runc_binary_checksum", "runc_checksums")
	cniFile        = published(cniPin, "cni", "cni_binary_checksum", "cni_binary_checksums")
	crictlFile     = published(crictlPin, "crictl", "crictl_binary_checksum", "crictl_checksums")
)

// artifact holds the variables of one download.
type artifact struct {
	pin           pin
	url, checksum *variable[string]
	checksums     *variable[map[string]map[string]value]
}

func published(p pin, name, single, table string) artifact {
	return artifact{p,
		declare(downloadVars, webURL, name+"_download_url", "", "Else the publisher's path under the base."),
		declare(downloadVars, checksum, single+" "+name+"_checksum", "", "Holds only for the inventory's `"+p.name+"`."),
		declare(downloadVars, mapOf("a map of architecture to version to checksum", word, anyMap), table, "", "For any number of versions."),
	}
}
