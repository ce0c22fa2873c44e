package release

import (
	"fmt"
	"path"
	"strings"
)

// The publishers' download sites.
const (
	DefaultGitHubURL = "https://github.com"
	DefaultDLK8sURL  = "https://dl.k8s.io"
)

// Sources says where downloads come from. An empty base is the publisher's, so
// the zero value gives the publishers' own files and checksums.
type Sources struct{ GitHub, DLK8s string }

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

// File is the publisher's name for the file, under which checksum lists know it.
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

// Kubeadm returns kubeadm's download. Here and below, arch is Go's name: amd64, arm64.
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

// Crictl returns crictl's archive.
func (s Sources) Crictl(v Version, arch string) Download {
	url := s.github("kubernetes-sigs/cri-tools", v) + fmt.Sprintf("crictl-%s-linux-%s.tar.gz", v, arch)
	return Download{"crictl", url, url + ".sha256", members("", "crictl")}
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
