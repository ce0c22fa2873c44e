// Package kubeadm renders kubeadm's configuration file in the shape that each
// Kubernetes minor reads. It does no I/O.
package kubeadm

import "time"

// Config is one control-plane host's kubeadm configuration, whatever the version.
// An empty optional field leaves kubeadm's default.
type Config struct {
	ClusterName string
	// Endpoint is the host:port through which every node reaches the API.
	Endpoint string

	NodeName         string
	AdvertiseAddress string
	Port             int
	// CRISocket is a path or a unix:// URL.
	CRISocket string

	CertDir string
	// ImageRepository defaults to registry.k8s.io for every version: older kubeadms
	// would choose a registry that is frozen.
	ImageRepository string
	Networking      Networking
	// SANs are the further names and addresses of the API server's certificate.
	SANs []string

	// Exactly one of ExternalEtcd and LocalEtcd is set.
	ExternalEtcd *ExternalEtcd
	LocalEtcd    *LocalEtcd

	APIServer, ControllerManager, Scheduler Component
	// KubeadmFeatureGates are kubeadm's own gates. Kubernetes' are among a Component's Args.
	KubeadmFeatureGates map[string]bool
	// PatchesDir holds patches to the static pods. It is an error before 1.22.
	PatchesDir string
	// CertValidity and CAValidity tell a later `kubeadm certs renew` what to issue.
	// kubeadm has a place for them from 1.31.
	CertValidity, CAValidity time.Duration

	// Token is what the bootstrap-token phase creates. Without one, that phase makes
	// up a token that lasts a day; the other phases need none.
	Token *Token

	CgroupDriver string
	ClusterDNS   []string
	// AllowCgroupV1 records failCgroupV1: false where the kubelet would refuse such a host.
	AllowCgroupV1 bool
}

// Networking holds the cluster's ranges; dual-stack ones are joined by a comma.
type Networking struct{ PodSubnet, ServiceSubnet, DNSDomain string }

// ExternalEtcd is an etcd cluster that kubeadm does not run. The files are the API server's.
type ExternalEtcd struct {
	Endpoints                 []string
	CAFile, CertFile, KeyFile string
}

// LocalEtcd is a stacked member, run as a static pod.
type LocalEtcd struct{ DataDir string }

// Component holds the settings of one static pod.
type Component struct {
	// Args are flags by name, without dashes. They replace kubeadm's of the same name.
	Args    map[string]string
	Volumes []Volume
}

// Volume is a host path mounted into a static pod.
type Volume struct {
	Name, HostPath, MountPath string
	ReadOnly                  bool
}

// Token is a bootstrap token, "abcdef.0123456789abcdef". A TTL of 0 is kubeadm's default, a day.
type Token struct {
	Value string
	TTL   time.Duration
}
