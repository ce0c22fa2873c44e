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

const pinHelp = " The default is what suits the Kubernetes version; `spray versions` lists it."

// Versions and images.
var (
	kubePin = Pin{vars.Declare(VersionVars, vars.KubernetesVersion, "kube_version", "",
		"The Kubernetes version, with or without a v; a bare minor is its newest known patch. Unset, "+
			"a running cluster keeps its version and a new one gets the newest whose hashes are built in."),
		func(c *release.Components) *release.Version { return &c.Kubernetes }, true}
	etcdPin = Pin{vars.Declare(VersionVars, vars.Version, "etcd_version", "", "etcd's version."+pinHelp).ReadAnywhere(),
		func(c *release.Components) *release.Version { return &c.Etcd }, true}
	containerdPin = Pin{vars.Declare(VersionVars, vars.Version, "containerd_version", "", "containerd's version."+pinHelp),
		func(c *release.Components) *release.Version { return &c.Containerd }, false}
	runcPin = Pin{vars.Declare(VersionVars, vars.Version, "runc_version", "", "runc's version."+pinHelp),
		func(c *release.Components) *release.Version { return &c.Runc }, true}
	cniPin = Pin{vars.Declare(VersionVars, vars.Version, "cni_version", "", "The CNI plugins' version."+pinHelp),
		func(c *release.Components) *release.Version { return &c.CNI }, true}
	crictlPin = Pin{vars.Declare(VersionVars, vars.Version, "crictl_version", "", "crictl's version."+pinHelp),
		func(c *release.Components) *release.Version { return &c.Crictl }, true}
	coreDNSPin = Pin{vars.Declare(VersionVars, vars.Version, "coredns_version", "", "CoreDNS's version."+pinHelp),
		func(c *release.Components) *release.Version { return &c.CoreDNS }, true}
	flannelPin = Pin{vars.Declare(VersionVars, vars.Version, "flannel_version", "", "flannel's version."+pinHelp),
		func(c *release.Components) *release.Version { return &c.Flannel }, true}
	pins = []Pin{kubePin, etcdPin, containerdPin, runcPin, cniPin, crictlPin, coreDNSPin, flannelPin}

	pullPolicy = vars.Declare(VersionVars, vars.OneOf("IfNotPresent", "Always", "Never"), "k8s_image_pull_policy", "IfNotPresent",
		"The image pull policy of the pods that spray defines.")
	KubeRepo    = vars.Declare(VersionVars, vars.ImageName, "kube_image_repo", release.DefaultKubeRepo, "The prefix of Kubernetes' images, pause and CoreDNS.")
	kubeadmRepo = vars.Declare(VersionVars, vars.ImageName, "kubeadm_image_repo", "{{ kube_image_repo }}", "The prefix of the control plane's and kube-proxy's images alone.")
	proxyRepo   = vars.Declare(VersionVars, vars.ImageName, "kube_proxy_image_repo", "", "kube-proxy's image, without its tag.")
	pauseRepo   = vars.Declare(VersionVars, vars.ImageName, "pod_infra_image_repo", "", "The pause image, without its tag.")
	coreDNSRepo = vars.Declare(VersionVars, vars.ImageName, "coredns_image_repo", "", "CoreDNS's image, without its tag.")
	flannelRepo = vars.Declare(VersionVars, vars.ImageName, "flannel_image_repo", "", "flannel's image, without its tag.")
	nginxRepo   = vars.Declare(VersionVars, vars.ImageName, "nginx_image_repo", "", "nginx's image, without its tag.")
	pauseTag    = vars.Declare(VersionVars, vars.ImageTag, "pod_infra_image_tag pod_infra_version", "", "The pause image's tag."+pinHelp)
	nginxTag    = vars.Declare(VersionVars, vars.ImageTag, "nginx_image_tag", "", "nginx's image tag."+pinHelp)
	coreDNSTag  = vars.Declare(VersionVars, vars.ImageTag, "coredns_image_tag", "",
		"CoreDNS's image tag. The default follows `coredns_version`.")
	flannelTag = vars.Declare(VersionVars, vars.ImageTag, "flannel_image_tag", "",
		"flannel's image tag. The default follows `flannel_version`.")
)

// Downloads.
var (
	GitHubURL = vars.Declare(DownloadVars, vars.WebURL, "github_url", release.DefaultGitHubURL,
		"The base URL for etcd, containerd, runc, the CNI plugins and crictl.")
	dlK8sURL = vars.Declare(DownloadVars, vars.WebURL, "dl_k8s_io_url", release.DefaultDLK8sURL,
		"The base URL for kubeadm, the kubelet and kubectl.")
	validateCerts = vars.Declare(DownloadVars, vars.Boolean, "download_validate_certs", "true",
		"Verify the download servers' certificates. Checksums are verified either way.")
	AllowHTTPChecksums = vars.Declare(DownloadVars, vars.Boolean, "download_allow_http_checksums", "false",
		"Take a program's checksum from a mirror over plain HTTP, if [no better one](offline.md#checksums) is found. It then catches damage, but not tampering.")
	staticContainerd = vars.Declare(DownloadVars, vars.Boolean, "containerd_static_binary", "",
		"Take containerd's static build. The default is to do so only where the host's glibc is too old.")

	viaLocalhost = vars.Declare(DownloadVars, vars.Boolean, "download_localhost", "false", "This machine fetches each program and image once, and [sends it](offline.md) to the hosts.")
	viaOneHost   = vars.Declare(DownloadVars, vars.Boolean, "download_run_once", "false",
		"This machine fetches each program and image once, through a control plane unless `download_localhost` is on too.")
	viaCache = vars.Declare(DownloadVars, vars.Boolean, "download_force_cache", "false",
		"This machine fetches each program and image once, as with `download_localhost`.")
	cacheDir = vars.Declare(DownloadVars, vars.Text, "download_cache_dir", "",
		"Where this machine keeps what it fetched. The default is `spray` in the user's cache directory.")
	fetchImages = vars.Declare(DownloadVars, vars.Boolean, "download_container", "true",
		"Pull, send and bundle images. With false, each kubelet pulls its own.")
	extraImages = vars.Declare(DownloadVars, vars.ListOf("a list of images", imageReference), "download_extra_images", "", "Further images that the node is to have, and that a bundle is to hold.")

	kubeadmFile    = DeclareDownload(kubePin, "kubeadm", "kubeadm_binary_checksum", "kubeadm_checksums")
	kubeletFile    = DeclareDownload(kubePin, "kubelet", "kubelet_binary_checksum", "kubelet_checksums")
	kubectlFile    = DeclareDownload(kubePin, "kubectl", "kubectl_binary_checksum", "kubectl_checksums")
	etcdFile       = DeclareDownload(etcdPin, "etcd", "etcd_binary_checksum", "etcd_binary_checksums")
	containerdFile = DeclareDownload(containerdPin, "containerd", "containerd_archive_checksum", "containerd_archive_checksums")
	runcFile       = DeclareDownload(runcPin, "runc", "runc_binary_checksum", "runc_checksums")
	cniFile        = DeclareDownload(cniPin, "cni", "cni_binary_checksum", "cni_binary_checksums")
	crictlFile     = DeclareDownload(crictlPin, "crictl", "crictl_binary_checksum", "crictl_checksums")
)

// staticContainerdFile is containerdFile with the checksums of the static build.
var staticContainerdFile = artifact{containerdPin, containerdFile.url,
	vars.Declare(DownloadVars, vars.Checksum, "containerd_static_archive_checksum", "",
		"The checksum of containerd's static build, on hosts that get that. It holds only for the inventory's `containerd_version`."),
	vars.Declare(DownloadVars, checksumTable, "containerd_static_archive_checksums", "", "The checksums of containerd's static build, for any number of versions."),
}

var checksumTable = vars.MapOf("a map of architecture to version to checksum", vars.Word, vars.AnyMap)

// artifact holds the variables of one download.
type artifact struct {
	Pin           Pin
	url, checksum *vars.Variable[string]
	checksums     *vars.Variable[map[string]map[string]vars.Value]
}

// DeclareDownload declares the URL and checksum variables of the download of that name, whose version p sets.
func DeclareDownload(p Pin, name, single, table string) artifact {
	return artifact{p,
		vars.Declare(DownloadVars, vars.WebURL, name+"_download_url", "",
			"The URL of the "+name+" download. The default is the publisher's path under the base URL."),
		vars.Declare(DownloadVars, vars.Checksum, single+" "+name+"_checksum", "",
			"The checksum of the "+name+" download. It holds only for the inventory's `"+p.Name+"`."),
		vars.Declare(DownloadVars, checksumTable, table, "",
			"The checksums of the "+name+" download, for any number of versions."),
	}
}

// Where add-ons come from.
var (
	RawGitHubURL = vars.Declare(AddonVars, vars.WebURL, "raw_github_url", "https://raw.githubusercontent.com", "The base for manifests that lie in their publisher's repository.")
	GitHubRepo   = vars.Declare(AddonVars, vars.ImageName, "github_image_repo", "ghcr.io", "The prefix of kube-vip's image.")
)

// QuayRepo is the prefix of the images from quay.io.
var QuayRepo = vars.Declare(VersionVars, vars.ImageName, "quay_image_repo", release.DefaultQuayRepo,
	"The prefix of the images that come from quay.io.")
