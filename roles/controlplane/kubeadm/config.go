// Package kubeadm renders kubeadm's configuration file in the shape that each
// Kubernetes minor reads. It does no I/O.
package kubeadm

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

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

	// KeyAlgorithm is the kind of key that it then makes, from 1.31 too.
	KeyAlgorithm string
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
	Volumes []spec.Volume
}

// Token is a bootstrap token, "abcdef.0123456789abcdef". A TTL of 0 is kubeadm's default, a day.
type Token struct {
	Value string
	TTL   time.Duration
}

var (
	tokenPattern = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	namePattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
)

// validate refuses what kubeadm would silently drop, guess from the host, or refuse only there.
func (c Config) validate(r release.Release, s shape) error {
	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	checkNames := func(what string, names []string) {
		for _, name := range names {
			check(namePattern.MatchString(name), "%s %q is not a bare name: write it without leading dashes or a value", what, name)
		}
	}

	check(c.NodeName != "", "the node name is missing")
	_, err := netip.ParseAddr(c.AdvertiseAddress)
	check(err == nil, "the advertise address %q is not an IP address", c.AdvertiseAddress)
	check(c.Port >= 0 && c.Port <= 65535, "port %d is not between 1 and 65535", c.Port)
	check(c.PatchesDir == "" || s.patches, "kubeadm %s takes no patches in its configuration: remove them, or use 1.22 or later", r.Kubernetes.Line())
	// The token is a secret, so the message leaves it out.
	check(c.Token == nil || tokenPattern.MatchString(c.Token.Value), "the bootstrap token is not of the form [a-z0-9]{6}.[a-z0-9]{16}")
	check(c.Token == nil || c.Token.TTL >= 0, "the bootstrap token's lifetime is negative")
	check(c.CertValidity >= 0 && c.CAValidity >= 0, "a certificate validity is negative")
	checkNames("kubeadm feature gate", slices.Sorted(maps.Keys(c.KubeadmFeatureGates)))

	check((c.ExternalEtcd == nil) != (c.LocalEtcd == nil), "etcd must be either external or local")
	check(c.ExternalEtcd == nil || len(c.ExternalEtcd.Endpoints) > 0, "external etcd has no endpoints")

	for _, named := range []struct {
		name string
		Component
	}{{"kube-apiserver", c.APIServer}, {"kube-controller-manager", c.ControllerManager}, {"kube-scheduler", c.Scheduler}} {
		checkNames(named.name+" flag", slices.Sorted(maps.Keys(named.Args)))
		seen := map[string]bool{}
		for _, v := range named.Volumes {
			check(v.Name != "" && path.IsAbs(v.HostPath) && path.IsAbs(v.MountPath), "%s volume %q needs a name, an absolute host path and an absolute mount path", named.name, v.Name)
			check(!seen[v.Name], "%s has two volumes named %q: rename one", named.name, v.Name)
			seen[v.Name] = true
		}
	}
	return errors.Join(problems...)
}
