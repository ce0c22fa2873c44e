// Package layout names the files on a host and the marks on an object, which the survey reads and the roles write.
package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"path"
	"strconv"

	"github.com/spray/spray/engine/steps"
)

// Paths are the directories that an inventory can move. All are absolute and clean.
type Paths struct {
	Bin, Config, Manifests, Certs string
	EtcdData                      string
	ContainerdRoot                string
	ContainerdState               string
	// StackedEtcd says that etcd is a static pod on the control planes, with its certificates under Certs.
	StackedEtcd bool
}

// The places on a host that no inventory moves. They are the same as Kubespray's.
const (
	EtcdCertDir      = "/etc/ssl/etcd/ssl"
	EtcdEnvFile      = "/etc/etcd.env"
	ContainerdConfig = "/etc/containerd/config.toml"
	ContainerdUnit   = "/etc/systemd/system/containerd.service"
	KubeletDir       = "/var/lib/kubelet"
	KubeletCert      = KubeletDir + "/pki/kubelet-client-current.pem"
	// KubeletServingCert is the certificate that a kubelet signs for itself at its first start, and never renews.
	KubeletServingCert = KubeletDir + "/pki/kubelet.crt"
	// KubeletSignedServingCert links to the one that the cluster's CA signs instead, for a kubelet that rotates it.
	KubeletSignedServingCert = KubeletDir + "/pki/kubelet-server-current.pem"
	// CNIConfigDir is where the runtime finds the pods' network.
	CNIConfigDir = "/etc/cni/net.d"
)

// spray's own records on a host.
const (
	// FoundingFile holds a survey.Founding.
	FoundingFile = steps.StateDir + "/founding.json"
	// RecoveryFile holds a survey.Recovery.
	RecoveryFile = steps.StateDir + "/revival.json"
	// HaltedDir holds the manifests of a control plane that is among a survey.Recovery's Resumed.
	HaltedDir = steps.StateDir + "/halted"
	// ReplacementFile holds a survey.Replacement.
	ReplacementFile = steps.StateDir + "/etcd-replaced.json"
	// DefaultsFile names the spec.Defaults that the cluster has.
	DefaultsFile = steps.StateDir + "/defaults"
	// LastHopFile holds a survey.LastHop.
	LastHopFile = steps.StateDir + "/last-hop.json"
	// RotationFile holds a survey.Rotation.
	RotationFile = steps.StateDir + "/rotation.json"
	// RetiredFile holds the certificates and public keys that rotations have replaced.
	RetiredFile = steps.StateDir + "/retired.pem"
	// KeptNamesFile lists the names that an API server's certificate had when spray took it over, and
	// that the inventory does not give. Somebody's kubeconfig may use them, so every later one has them too.
	KeptNamesFile = steps.StateDir + "/kept-names"
)

// KeptDir holds the settings that a host had when spray took it over, and that the inventory does not give.
// Each file is written before its service's own are replaced, and is read from then on in their place.
const (
	KeptDir        = steps.StateDir + "/kept"
	KeptKubelet    = KeptDir + "/kubelet.yaml"
	KeptContainerd = KeptDir + "/containerd.toml"
	KeptLimits     = KeptDir + "/containerd.service"
	// KeptDocker holds the spec.DockerRegistries of a node that has left Docker.
	KeptDocker = KeptDir + "/docker.yaml"
	// EtcdKeptFile holds a survey.EtcdKept.
	EtcdKeptFile = KeptDir + "/etcd.json"
	// KeptFlagsFile lists, one a line, the kubelet's flags for which the inventory has no setting.
	KeptFlagsFile = KeptDir + "/kubelet-flags"
)

// The names of a member's data, in etcd's data directory.
const (
	// MemberDir is the data that etcd runs on.
	MemberDir = "member"
	// AsidePrefix begins the name of data that has been set aside. The time follows it.
	AsidePrefix = MemberDir + ".aside-"
)

// etcd's ports.
const (
	EtcdClientPort = 2379
	EtcdPeerPort   = 2380
)

// The names of objects in kube-system, and of the marks on objects.
const (
	// CacheName is the name of the objects of the DNS cache on each node.
	CacheName = "nodelocaldns"
	// PolicyName is the name of the objects of the controller that enforces NetworkPolicies beside flannel.
	PolicyName = "spray-network-policy"
	// PluginRecord is the ConfigMap that names the network plugin that spray manages. flannel has a mark instead.
	PluginRecord = "spray-network-v1"

	// MarkPrefix begins the key of every annotation that spray sets. It carries the version of their format.
	MarkPrefix = "v1.spray/"
	// InputsMark is on an object, or its pod template, and changes with the settings that it was made from.
	InputsMark = MarkPrefix + "inputs"
	// HopMark is on kube-proxy's DaemonSet if that is upgraded, and the rest of the hop is not. It holds the version from before.
	HopMark = MarkPrefix + "hop-from"
	// AddonMark names the add-on that owns an object.
	AddonMark = MarkPrefix + "addon"
	// RepinMark is on a Node that is drained for new settings of its kubelet, so that
	// the next run lifts that cordon, and not one that another command has left.
	RepinMark = MarkPrefix + "repinning"
	// JoinedMark is set last on a Node. It holds a digest of the endpoints that the host
	// was given, so that the cluster itself shows which hosts are behind.
	JoinedMark = MarkPrefix + "joined"
)

// PairFiles are the two files of a pki.Pair.
type PairFiles struct{ Cert, Key string }

// KubePair returns the files of a pair as kubeadm names them.
func KubePair(p Paths, name string) PairFiles {
	return PairFiles{path.Join(p.Certs, name+".crt"), path.Join(p.Certs, name+".key")}
}

// EtcdPair returns the files of an etcd pair as Kubespray names them.
func EtcdPair(name string) PairFiles {
	return PairFiles{path.Join(EtcdCertDir, name+".pem"), path.Join(EtcdCertDir, name+"-key.pem")}
}

// EtcdPairIn returns the files of a pair by where etcd runs: Kubespray's name for a service, kubeadm's for a stacked etcd.
func EtcdPairIn(p Paths, service, stacked string) PairFiles {
	if p.StackedEtcd {
		return KubePair(p, stacked)
	}
	return EtcdPair(service)
}

// EtcdCA returns the files of etcd's CA.
func EtcdCA(p Paths) PairFiles { return EtcdPairIn(p, "ca", "etcd/ca") }

// EtcdClientPair returns the files of the API server's etcd client, which have the same name on every control plane.
func EtcdClientPair(p Paths) PairFiles {
	return EtcdPairIn(p, "apiserver-client", "apiserver-etcd-client")
}

// ServiceAccountPair returns the files of the key that signs tokens.
func ServiceAccountPair(p Paths) PairFiles {
	return PairFiles{path.Join(p.Certs, "sa.pub"), path.Join(p.Certs, "sa.key")}
}

// ManifestFile returns the static pod manifest of a control-plane component.
func ManifestFile(p Paths, component string) string {
	return path.Join(p.Manifests, component+".yaml")
}

// KubeadmConfigFile returns the configuration file from which a control plane's static pods were rendered.
func KubeadmConfigFile(p Paths) string { return path.Join(p.Config, "kubeadm-config.yaml") }

// EtcdDatabase returns the file that holds a member's keys.
func EtcdDatabase(p Paths) string { return path.Join(p.EtcdData, "member/snap/db") }

// The configuration of a worker's proxy, for each program that it can be.
const (
	NginxConfig   = "/etc/nginx/nginx.conf"
	HAProxyConfig = "/etc/haproxy/haproxy.cfg"
)

// Loopback returns the address of a port on the host that dials it.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Digest returns a short fingerprint of settings, for a mark.
func Digest(settings ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", settings))
	return hex.EncodeToString(sum[:10])
}
