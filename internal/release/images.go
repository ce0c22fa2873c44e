package release

import (
	"cmp"
	"strings"
)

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

// Prefix returns the base, or else the publisher's, with one trailing slash.
func prefix(base, publisher string) string {
	return strings.TrimRight(cmp.Or(base, publisher), "/") + "/"
}
