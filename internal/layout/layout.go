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
func KubePair(p Paths, name string) PairFiles {
	return PairFiles{path.Join(p.Certs, name+".crt"), path.Join(p.Certs, name+".key")}
}

// EtcdPair names a pair in Kubespray's way.
func EtcdPair(name string) PairFiles {
	return PairFiles{path.Join(EtcdCertDir, name+".pem"), path.Join(EtcdCertDir, name+"-key.pem")}
}

// EtcdCA names etcd's CA. A stacked etcd has kubeadm's names, here and below.
func EtcdCA(p Paths) PairFiles { return EtcdPairIn(p, "ca", "etcd/ca") }

// EtcdClientPair names the API server's, which is called the same on every control plane.
func EtcdClientPair(p Paths) PairFiles {
	return EtcdPairIn(p, "apiserver-client", "apiserver-etcd-client")
}

// EtcdPairIn names a pair by where etcd runs: as a service, or stacked.
func EtcdPairIn(p Paths, service, stacked string) PairFiles {
	if p.StackedEtcd {
		return KubePair(p, stacked)
	}
	return EtcdPair(service)
}

// ServiceAccountPair names the key that signs tokens.
func ServiceAccountPair(p Paths) PairFiles {
	return PairFiles{path.Join(p.Certs, "sa.pub"), path.Join(p.Certs, "sa.key")}
}

// ManifestFile is the static pod of a control-plane component.
func ManifestFile(p Paths, component string) string {
	return path.Join(p.Manifests, component+".yaml")
}

// Digest is a short fingerprint of settings, for a mark.
func Digest(settings ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", settings))
	return hex.EncodeToString(sum[:10])
}

// Paths are the directories that an inventory can move. All are absolute and clean.
type Paths struct {
	Bin, Config, Manifests, Certs string
	EtcdData                      string
	ContainerdRoot                string
	ContainerdState               string
	// StackedEtcd says that etcd is a static pod on the control planes, with its certificates under Certs.
	StackedEtcd bool
}

// Loopback is a port on the host that dials it.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// etcd's ports.
const (
	EtcdClientPort = 2379
	EtcdPeerPort   = 2380
)

// The names of a member's data, in etcd's data directory.
const (
	// MemberDir is the data that etcd runs on.
	MemberDir = "member"
	// AsidePrefix begins the name of data that has been set aside. The time follows it.
	AsidePrefix = MemberDir + ".aside-"
)

// EtcdKeptFile holds a host's EtcdKept.
const EtcdKeptFile = steps.StateDir + "/kept/etcd.json"

// EtcdDatabase is the file that holds a member's keys.
func EtcdDatabase(p Paths) string { return path.Join(p.EtcdData, "member/snap/db") }

// KubeletServingCert is the one that a kubelet signs for itself at its first start, and never renews.
const KubeletServingCert = KubeletDir + "/pki/kubelet.crt"

// KubeletSignedServingCert is a link to the one that the cluster's CA signs instead, for a kubelet that rotates it.
const KubeletSignedServingCert = KubeletDir + "/pki/kubelet-server-current.pem"

// KeptNamesFile lists the names that an API server's certificate had when spray took it over, and
// that the inventory does not give. Somebody's kubeconfig may use them, so every later one has them too.
const KeptNamesFile = steps.StateDir + "/kept-names"

// KeptDir holds the settings that a host had when spray took it over, and that the inventory does not give.
// Each file is written before its service's own are replaced, and is read from then on in their place.
const (
	KeptDir        = steps.StateDir + "/kept"
	KeptKubelet    = KeptDir + "/kubelet.yaml"
	KeptContainerd = KeptDir + "/containerd.toml"
	KeptLimits     = KeptDir + "/containerd.service"

	ContainerdConfig = "/etc/containerd/config.toml"
	ContainerdUnit   = "/etc/systemd/system/containerd.service"
)

// KeptFlagsFile lists, one a line, the flags that a kubelet had when spray took it over, and for which the inventory has no setting.
const KeptFlagsFile = steps.StateDir + "/kept/kubelet-flags"

// KubeadmConfigFile is the configuration from which a control plane's static pods were rendered.
func KubeadmConfigFile(p Paths) string { return path.Join(p.Config, "kubeadm-config.yaml") }

// CacheName is that of the objects of the DNS cache on each node.
const CacheName = "nodelocaldns"

const (
	// CNIConfigDir is where the runtime finds the pods' network.
	CNIConfigDir = "/etc/cni/net.d"
	// PluginRecord is the ConfigMap in kube-system that names the plugin that spray manages. flannel has a mark instead.
	PluginRecord = "spray-network-v1"
)

// RecoveryFile holds a host's Revival.
const RecoveryFile = steps.StateDir + "/revival.json"

// HaltedDir holds the manifests of a control plane that is among a Revival's Resumed.
const HaltedDir = steps.StateDir + "/halted"

// ReplacementFile holds a host's Replacement.
const ReplacementFile = steps.StateDir + "/etcd-replaced.json"

// RepinMark is on a Node that is drained for new settings of its kubelet, so that
// the next run lifts that cordon, and not one that another command has left.
const RepinMark = MarkPrefix + "repinning"

// JoinedMark is set last on a Node. It holds a digest of the endpoints that the host was given, so that the cluster itself shows which hosts are behind.
const JoinedMark = MarkPrefix + "joined"
