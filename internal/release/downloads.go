package release

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// The publishers' download sites.
const (
	DefaultGitHubURL = "https://github.com"
	DefaultDLK8sURL  = "https://dl.k8s.io"
	DefaultHelmURL   = "https://get.helm.sh"
)

// Sources says where downloads come from. An empty base is the publisher's, so
// the zero value gives the publishers' own files and checksums.
type Sources struct{ GitHub, DLK8s, GetHelm, GoogleStorage string }

// Download is one published file.
type Download struct {
	// Name is the component: "kubelet", "etcd", "cni".
	Name string
	URL  string
	// ChecksumURL is the checksum file that goes with URL; read it with ParseChecksum.
	ChecksumURL string
	// Members maps a member of the gzipped tar archive, without any leading "./", to the
	// name to install it under. It is empty for a plain binary, which is installed as Name.
	Members map[string]string
}

// File returns the publisher's name for the file, under which checksum lists know it.
func (d Download) File() string { return path.Base(d.URL) }

// ChecksumBeside returns where the checksum file would be if a mirror that serves
// this download at mirrorURL has it too. A query string is kept.
func (d Download) ChecksumBeside(mirrorURL string) string {
	mirrorURL, _, _ = strings.Cut(mirrorURL, "#")
	file, query, hasQuery := strings.Cut(mirrorURL, "?")
	if suffix, perFile := strings.CutPrefix(d.ChecksumURL, d.URL); perFile {
		file += suffix
	} else {
		file = file[:strings.LastIndex(file, "/")+1] + path.Base(d.ChecksumURL)
	}
	if hasQuery {
		return file + "?" + query
	}
	return file
}

// Kubeadm returns kubeadm's download. In every method of Sources, arch is Go's name: amd64, arm64.
func (s Sources) Kubeadm(v Version, arch string) Download { return s.kubernetes("kubeadm", v, arch) }

// Kubelet returns the kubelet's download.
func (s Sources) Kubelet(v Version, arch string) Download { return s.kubernetes("kubelet", v, arch) }

// Kubectl returns kubectl's download.
func (s Sources) Kubectl(v Version, arch string) Download { return s.kubernetes("kubectl", v, arch) }

func (s Sources) kubernetes(name string, v Version, arch string) Download {
	url := fmt.Sprintf("%srelease/%s/bin/linux/%s/%s", prefix(s.DLK8s, DefaultDLK8sURL), v, arch, name)
	if !v.AtLeast(1, 16) {
		return Download{Name: name, URL: url, ChecksumURL: url + ".sha512"}
	}
	return Download{Name: name, URL: url, ChecksumURL: url + ".sha256"}
}

// Etcd returns the archive of etcd and its tools.
func (s Sources) Etcd(v Version, arch string) Download {
	dir, top := s.github("etcd-io/etcd", v), fmt.Sprintf("etcd-%s-linux-%s", v, arch)
	programs := []string{"etcd", "etcdctl"}
	if EtcdTraits(v).Etcdutl {
		programs = append(programs, "etcdutl")
	}
	return Download{"etcd", dir + top + ".tar.gz", dir + "SHA256SUMS", members(top, programs...)}
}

// Containerd returns containerd's archive; Containerd.NeedsStatic says which build a host needs.
func (s Sources) Containerd(v Version, arch string, static bool) Download {
	build := "containerd"
	if static {
		build = "containerd-static"
	}
	file := fmt.Sprintf("%s-%s-linux-%s.tar.gz", build, v.Bare(), arch)
	url := s.github("containerd/containerd", v) + file
	return Download{"containerd", url, url + ".sha256sum", members("bin", "containerd", "containerd-shim-runc-v2", "ctr")}
}

// Runc returns runc's download.
func (s Sources) Runc(v Version, arch string) Download {
	if arch == "arm" {
		arch = "armhf"
	}
	dir := s.github("opencontainers/runc", v)
	return Download{Name: "runc", URL: dir + "runc." + arch, ChecksumURL: dir + "runc.sha256sum"}
}

// CNI returns the archive of CNI plugins. Members are those that pod networks are built from.
func (s Sources) CNI(v Version, arch string) Download {
	url := s.github("containernetworking/plugins", v) + fmt.Sprintf("cni-plugins-linux-%s-%s.tgz", arch, v)
	return Download{"cni", url, url + ".sha256", members("", "bandwidth", "bridge", "host-local", "loopback", "portmap", "ptp")}
}

// CNIPlugins returns, as for Download.Members, every program that some release of the standard plugins' archive has.
func CNIPlugins() map[string]string {
	return members("", "bandwidth", "bridge", "dhcp", "dummy", "firewall", "flannel", "host-device", "host-local", "ipvlan", "loopback",
		"macvlan", "portmap", "ptp", "sbr", "static", "tap", "tuning", "vlan", "vrf")
}

// Crictl returns crictl's archive.
func (s Sources) Crictl(v Version, arch string) Download {
	url := s.github("kubernetes-sigs/cri-tools", v) + fmt.Sprintf("crictl-%s-linux-%s.tar.gz", v, arch)
	return Download{"crictl", url, url + ".sha256", members("", "crictl")}
}

// Helm returns Helm's archive.
func (s Sources) Helm(v Version, arch string) Download {
	url := fmt.Sprintf("%shelm-%s-linux-%s.tar.gz", prefix(s.GetHelm, DefaultHelmURL), v, arch)
	return Download{"helm", url, url + ".sha256sum", members("linux-"+arch, "helm")}
}

func (s Sources) github(project string, v Version) string {
	return fmt.Sprintf("%s%s/releases/download/%s/", prefix(s.GitHub, DefaultGitHubURL), project, v)
}

func members(dir string, names ...string) map[string]string {
	m := make(map[string]string, len(names))
	for _, name := range names {
		m[path.Join(dir, name)] = name
	}
	return m
}

var (
	// "hash", "sha256:hash", "hash  name" or "hash *name".
	coreutilsLine = regexp.MustCompile(`^(?i:sha(?:256|512):)?([0-9A-Fa-f]+)(?:\s+\*?(.+))?$`)
	// "SHA256 (name) = hash", as BSD's tools and openssl write it.
	taggedLine = regexp.MustCompile(`^SHA(?:2-)?(?:256|512) ?\((.+)\) ?= ([0-9A-Fa-f]+)$`)

	algorithmByLength = map[int]string{64: "sha256", 128: "sha512"}
)

// ParseChecksum finds the hash of the file called name in a publisher's checksum file: a bare
// hash, or lines of hashes and names, with or without a PGP wrapper (whose signature it does
// not check). The algorithm is "sha256" or "sha512", and the hash is in lower case.
func ParseChecksum(file []byte, name string) (algorithm, hex string, err error) {
	text, _, _ := strings.Cut(strings.TrimPrefix(string(file), "\ufeff"), "-----BEGIN PGP SIGNATURE-----")
	var others []string
	for line := range strings.Lines(text) {
		hash, listed := checksumLine(strings.TrimSpace(line))
		kind, known := algorithmByLength[len(hash)]
		if !known {
			continue
		}
		// "-" is what sha256sum calls its standard input.
		if listed != "" && listed != "-" && path.Base(listed) != path.Base(name) {
			others = append(others, listed)
			continue
		}
		hash = strings.ToLower(hash)
		if kind == algorithm && hash != hex {
			return "", "", fmt.Errorf("the checksum file gives two different hashes for %s", name)
		}
		algorithm, hex = kind, hash
	}
	switch {
	case hex != "":
		return algorithm, hex, nil
	case len(others) == 1:
		return "", "", fmt.Errorf("the checksum file is for %q, not %s", others[0], name)
	case len(others) > 1:
		return "", "", fmt.Errorf("the checksum file lists %d files, but not %s", len(others), name)
	case strings.HasPrefix(strings.TrimSpace(text), "<"):
		return "", "", errors.New("the checksum file is a web page, perhaps a proxy's or a mirror's error or login page")
	}
	return "", "", errors.New("the checksum file holds no SHA-256 or SHA-512 hash")
}

func checksumLine(line string) (hash, name string) {
	if m := coreutilsLine.FindStringSubmatch(line); m != nil {
		return m[1], m[2]
	}
	if m := taggedLine.FindStringSubmatch(line); m != nil {
		return m[2], m[1]
	}
	return "", ""
}

// The publishers' registries.
const (
	DefaultKubeRepo   = "registry.k8s.io"
	DefaultDockerRepo = "docker.io"
	DefaultQuayRepo   = "quay.io"
)

// Repos are the prefixes of image names. An empty one is the publisher's.
type Repos struct{ Kube, Docker, Quay string }

// Image is an image's name.
type Image struct{ Repo, Tag string }

// String returns "repo:tag".
func (i Image) String() string { return i.Repo + ":" + i.Tag }

// Images are the images of one set of Components.
type Images struct {
	APIServer, ControllerManager, Scheduler, Proxy Image
	Pause, CoreDNS, Flannel, Nginx, Etcd           Image
}

// Images names the components' images under the given prefixes.
func (c Components) Images(repos Repos) Images {
	kube, docker := prefix(repos.Kube, DefaultKubeRepo), prefix(repos.Docker, DefaultDockerRepo)
	// CoreDNS moved to a directory of its own, and gained a v, with 1.8.
	coreDNS := Image{kube + "coredns/coredns", c.CoreDNS.String()}
	if !c.CoreDNS.AtLeast(1, 8) {
		coreDNS = Image{kube + "coredns", c.CoreDNS.Bare()}
	}
	return Images{
		APIServer:         Image{kube + "kube-apiserver", c.Kubernetes.String()},
		ControllerManager: Image{kube + "kube-controller-manager", c.Kubernetes.String()},
		Scheduler:         Image{kube + "kube-scheduler", c.Kubernetes.String()},
		Proxy:             Image{kube + "kube-proxy", c.Kubernetes.String()},
		Pause:             Image{kube + "pause", c.Pause},
		CoreDNS:           coreDNS,
		Flannel:           Image{docker + "flannel/flannel", c.Flannel.String()},
		Nginx:             Image{docker + "library/nginx", c.Nginx},
		Etcd:              Image{prefix(repos.Quay, DefaultQuayRepo) + "coreos/etcd", c.Etcd.String()},
	}
}

// prefix returns the base, or else the publisher's, with one trailing slash.
func prefix(base, publisher string) string {
	return strings.TrimRight(cmp.Or(base, publisher), "/") + "/"
}
