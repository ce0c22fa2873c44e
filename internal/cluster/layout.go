package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Places that the survey reads and the roles write. They are Kubespray's, but for FoundingFile.
const (
	EtcdCertDir  = "/etc/ssl/etcd/ssl"
	EtcdEnvFile  = "/etc/etcd.env"
	KubeletDir   = "/var/lib/kubelet"
	KubeletCert  = KubeletDir + "/pki/kubelet-client-current.pem"
	FoundingFile = steps.StateDir + "/founding.json"

	// MarkPrefix begins the key of every annotation that spray sets. It carries the version of their format.
	MarkPrefix = "v1.spray/"
	// InputsMark is on an object, or its pod template, and changes with the settings that it was made from.
	InputsMark = MarkPrefix + "inputs"
)

// PairFiles are the two files of a pki.Pair.
type PairFiles struct{ Cert, Key string }

// KubePair names a pair in kubeadm's way.
func KubePair(p spec.Paths, name string) PairFiles {
	return PairFiles{path.Join(p.Certs, name+".crt"), path.Join(p.Certs, name+".key")}
}

// EtcdPair names a pair in Kubespray's way.
func EtcdPair(name string) PairFiles {
	return PairFiles{path.Join(EtcdCertDir, name+".pem"), path.Join(EtcdCertDir, name+"-key.pem")}
}

// EtcdAuthority names etcd's authority. A stacked etcd has kubeadm's names, here and below.
func EtcdAuthority(p spec.Paths) PairFiles { return etcdPair(p, "ca", "etcd/ca") }

// EtcdMemberPair names the certificate with which a member serves clients.
func EtcdMemberPair(m spec.Machine) PairFiles {
	return etcdPair(m.Paths, "member-"+m.Name, "etcd/server")
}

// EtcdPeerPair names the one for its peers, which may be the same.
func EtcdPeerPair(m spec.Machine) PairFiles { return etcdPair(m.Paths, "member-"+m.Name, "etcd/peer") }

// EtcdAdminPair names etcdctl's.
func EtcdAdminPair(m spec.Machine) PairFiles {
	return etcdPair(m.Paths, "admin-"+m.Name, "etcd/healthcheck-client")
}

// EtcdClientPair names the API server's, which is called the same on every control plane.
func EtcdClientPair(p spec.Paths) PairFiles {
	return etcdPair(p, "apiserver-client", "apiserver-etcd-client")
}

func etcdPair(p spec.Paths, service, stacked string) PairFiles {
	if p.StackedEtcd {
		return KubePair(p, stacked)
	}
	return EtcdPair(service)
}

// ServiceAccountPair names the key that signs tokens.
func ServiceAccountPair(p spec.Paths) PairFiles {
	return PairFiles{path.Join(p.Certs, "sa.pub"), path.Join(p.Certs, "sa.key")}
}

// Holding returns the files that hold pair, the key first: a certificate never stands without it.
func (f PairFiles) Holding(pair pki.Pair) steps.Files {
	return steps.Files{{Path: f.Key, Content: pair.Key, Secret: true}, certificateFile(f.Cert, pair.Cert)}
}

// ManifestFile is the static pod of a control-plane component.
func ManifestFile(p spec.Paths, component string) string {
	return path.Join(p.Manifests, component+".yaml")
}

// Digest is a short fingerprint of settings, for a mark.
func Digest(settings ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", settings))
	return hex.EncodeToString(sum[:10])
}

// NodeEndpoint is the address at which every node finds the API: its own proxy or API server, else the balancer.
func NodeEndpoint(c *spec.Cluster) string {
	if c.API.Proxy {
		return Loopback(c.API.Port)
	}
	return c.API.Balancer
}

// Endpoint is the address that the cluster records for its API. It names no control plane.
func Endpoint(c *spec.Cluster) string { return cmp.Or(c.API.Balancer, Loopback(c.API.Port)) }
