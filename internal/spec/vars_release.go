package spec

import (
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// Pin is a variable that fixes one component's version.
type Pin struct {
	*vars.Variable[release.Version]
	Field func(*release.Components) *release.Version
	// tagged says that inventories from before Kubespray 2.28 write this version with a v.
	tagged bool
}

const pinHelp = "Else what suits the Kubernetes version; `spray versions` lists it."

var (
	kubePin = Pin{vars.Declare(VersionVars, vars.KubernetesVersion, "kube_version", "", "With or without a v; a bare minor is its newest known patch. Unset, a running cluster keeps its version and a new one gets the newest."),
		func(c *release.Components) *release.Version { return &c.Kubernetes }, true}
	etcdPin       = Pin{vars.Declare(VersionVars, vars.Version, "etcd_version", "", pinHelp).ReadAnywhere(), func(c *release.Components) *release.Version { return &c.Etcd }, true}
	containerdPin = Pin{vars.Declare(VersionVars, vars.Version, "containerd_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Containerd }, false}
	runcPin       = Pin{vars.Declare(VersionVars, vars.Version, "runc_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Runc }, true}
	cniPin        = Pin{vars.Declare(VersionVars, vars.Version, "cni_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.CNI }, true}
	crictlPin     = Pin{vars.Declare(VersionVars, vars.Version, "crictl_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Crictl }, true}
	coreDNSPin    = Pin{vars.Declare(VersionVars, vars.Version, "coredns_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.CoreDNS }, true}
	flannelPin    = Pin{vars.Declare(VersionVars, vars.Version, "flannel_version", "", "Likewise."), func(c *release.Components) *release.Version { return &c.Flannel }, true}
	pins          = []Pin{kubePin, etcdPin, containerdPin, runcPin, cniPin, crictlPin, coreDNSPin, flannelPin}

	pullPolicy  = vars.Declare(VersionVars, vars.OneOf("IfNotPresent", "Always", "Never"), "k8s_image_pull_policy", "IfNotPresent", "Of the pods that spray defines.")
	KubeRepo    = vars.Declare(VersionVars, vars.ImageName, "kube_image_repo", release.DefaultKubeRepo, "The prefix of Kubernetes' images, pause and CoreDNS.")
	kubeadmRepo = vars.Declare(VersionVars, vars.ImageName, "kubeadm_image_repo", "{{ kube_image_repo }}", "The prefix of the control plane's and kube-proxy's images alone.")
	DockerRepo  = vars.Declare(VersionVars, vars.ImageName, "docker_image_repo", release.DefaultDockerRepo, "The prefix of flannel's and nginx's images.")
	proxyRepo   = vars.Declare(VersionVars, vars.ImageName, "kube_proxy_image_repo", "", "The whole name of that one image, without its tag.")
	pauseRepo   = vars.Declare(VersionVars, vars.ImageName, "pod_infra_image_repo", "", "Likewise.")
	coreDNSRepo = vars.Declare(VersionVars, vars.ImageName, "coredns_image_repo", "", "Likewise.")
	flannelRepo = vars.Declare(VersionVars, vars.ImageName, "flannel_image_repo", "", "Likewise.")
	nginxRepo   = vars.Declare(VersionVars, vars.ImageName, "nginx_image_repo", "", "Likewise.")
	pauseTag    = vars.Declare(VersionVars, vars.ImageTag, "pod_infra_image_tag pod_infra_version", "", pinHelp)
	nginxTag    = vars.Declare(VersionVars, vars.ImageTag, "nginx_image_tag", "", "Likewise.")
	coreDNSTag  = vars.Declare(VersionVars, vars.ImageTag, "coredns_image_tag", "", "Else from `coredns_version`.")
	flannelTag  = vars.Declare(VersionVars, vars.ImageTag, "flannel_image_tag", "", "Else from `flannel_version`.")
)

var (
	GitHubURL        = vars.Declare(DownloadVars, vars.WebURL, "github_url", release.DefaultGitHubURL, "The base for etcd, containerd, runc, the CNI plugins and crictl.")
	dlK8sURL         = vars.Declare(DownloadVars, vars.WebURL, "dl_k8s_io_url", release.DefaultDLK8sURL, "The base for kubeadm, the kubelet and kubectl.")
	validateCerts    = vars.Declare(DownloadVars, vars.Boolean, "download_validate_certs", "true", "Verify the servers' certificates. Checksums are verified either way.")
	staticContainerd = vars.Declare(DownloadVars, vars.Boolean, "containerd_static_binary", "", "Take the static build. Else only where the host's glibc is too old.")

	viaLocalhost = vars.Declare(DownloadVars, vars.Boolean, "download_localhost", "false", "This machine fetches each program and image once, and [sends it](offline.md) to the hosts.")
	viaOneHost   = vars.Declare(DownloadVars, vars.Boolean, "download_run_once", "false", "Likewise, but unless `download_localhost` is on too, its connections go out through a control plane.")
	viaCache     = vars.Declare(DownloadVars, vars.Boolean, "download_force_cache", "false", "The same as `download_localhost`.")
	cacheDir     = vars.Declare(DownloadVars, vars.Text, "download_cache_dir", "", "Where this machine keeps what it fetched. Else `spray` in the user's cache directory.")
	fetchImages  = vars.Declare(DownloadVars, vars.Boolean, "download_container", "true", "Off, spray neither pulls, sends nor bundles images: each kubelet pulls its own.")
	extraImages  = vars.Declare(DownloadVars, vars.ListOf("a list of images", imageReference), "download_extra_images", "", "Further images that the node is to have, and that a bundle is to hold.")

	kubeadmFile    = Published(kubePin, "kubeadm", "kubeadm_binary_checksum", "kubeadm_checksums")
	kubeletProgram = Published(kubePin, "kubelet", "kubelet_binary_checksum", "kubelet_checksums")
	kubectlFile    = Published(kubePin, "kubectl", "kubectl_binary_checksum", "kubectl_checksums")
	etcdFile       = Published(etcdPin, "etcd", "etcd_binary_checksum", "etcd_binary_checksums")
	containerdFile = Published(containerdPin, "containerd", "containerd_archive_checksum", "containerd_archive_checksums")
	runcFile       = Published(runcPin, "runc", "runc_binary_checksum", "runc_checksums")
	cniFile        = Published(cniPin, "cni", "cni_binary_checksum", "cni_binary_checksums")
	crictlFile     = Published(crictlPin, "crictl", "crictl_binary_checksum", "crictl_checksums")
)

// artifact holds the variables of one download.
type artifact struct {
	Pin           Pin
	url, checksum *vars.Variable[string]
	checksums     *vars.Variable[map[string]map[string]vars.Value]
}

func Published(p Pin, name, single, table string) artifact {
	return artifact{p,
		vars.Declare(DownloadVars, vars.WebURL, name+"_download_url", "", "Else the publisher's path under the base."),
		vars.Declare(DownloadVars, vars.Checksum, single+" "+name+"_checksum", "", "Holds only for the inventory's `"+p.Name+"`."),
		vars.Declare(DownloadVars, vars.MapOf("a map of architecture to version to checksum", vars.Word, vars.AnyMap), table, "", "For any number of versions."),
	}
}

var (
	RawGitHubURL = vars.Declare(AddonVars, vars.WebURL, "raw_github_url", "https://raw.githubusercontent.com", "The base for manifests that lie in their publisher's repository.")
	GitHubRepo   = vars.Declare(AddonVars, vars.ImageName, "github_image_repo", "ghcr.io", "The prefix of kube-vip's image.")
)

var QuayRepo = vars.Declare(VersionVars, vars.ImageName, "quay_image_repo", release.DefaultQuayRepo, "The prefix of the images that come from there.")
