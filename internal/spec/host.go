package spec

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
)

// Machine is what is known of a host before it is contacted.
type Machine struct {
	Name     string // in the inventory
	NodeName string // in Kubernetes
	SSH      ssh.Config
	Paths    layout.Paths

	ControlPlane, EtcdMember bool
	Worker                   bool // takes workloads; a control plane may too
	// Reflector says that it is in the group calico_rr. With OnlyReflects it is a Worker for that alone, and tainted.
	Reflector, OnlyReflects bool
}

// IsNode reports whether the machine runs a kubelet.
func (m Machine) IsNode() bool { return m.ControlPlane || m.Worker }

// IsControlPlane reports whether the machine runs an API server.
func (m Machine) IsControlPlane() bool { return m.ControlPlane }

// IsEtcdMember reports whether the machine runs etcd.
func (m Machine) IsEtcdMember() bool { return m.EtcdMember }

// IsCore reports whether the machine is a control plane or an etcd member. Every command needs those: they hold keys or data.
func (m Machine) IsCore() bool { return m.ControlPlane || m.EtcdMember }

// Host is the desired state of one machine.
type Host struct {
	Machine
	// Facts is nil for a host that was not surveyed. Then only the fields up to SecondAccessIP are set,
	// and the addresses only if the inventory or the running cluster gives them.
	Facts *facts.Facts
	// IP is what services bind; AccessIP is what other hosts dial.
	IP, AccessIP netip.Addr
	// SecondIP and SecondAccessIP are their IPv6 counterparts, on a node of a dual-stack cluster.
	SecondIP, SecondAccessIP netip.Addr

	Release   release.Release // this host's kubelet, etcd and containerd
	Downloads Downloads
	Proxy     HTTPProxy
	Runtime   Runtime
	// Registries and Logins are where images come from, also for the operator's machine.
	Registries []Registry
	Logins     []Login
	PodDNS     PodDNS
	Nginx      string // the image of its proxy to the API servers
	// APIOnOwnIP says that the host's API server listens on IP alone, and not on every address.
	APIOnOwnIP bool

	Parts
}

// IPs returns the host's own address of each IP family, as far as they are known.
func (h *Host) IPs() []netip.Addr { return known(h.IP, h.SecondIP) }

// AllIPs returns IPs, and the addresses that other hosts dial. They may repeat.
func (h *Host) AllIPs() []netip.Addr { return known(h.IP, h.SecondIP, h.AccessIP, h.SecondAccessIP) }

func known(addresses ...netip.Addr) []netip.Addr {
	return slices.DeleteFunc(addresses, func(a netip.Addr) bool { return !a.IsValid() })
}

// HTTPProxy is how a host reaches the internet. NoProxy names no worker, so that adding one changes no other.
type HTTPProxy struct {
	HTTP, HTTPS, NoProxy string
	CAFile               string // on the host
	// Vaulted says that these have no login, and hold a secret all the same.
	Vaulted bool
}

// Secret reports whether the addresses must be kept from a host's ordinary users.
func (p HTTPProxy) Secret() bool { return p.Vaulted || strings.Contains(p.HTTP+p.HTTPS, "@") }

// Registry says where the images of one registry come from.
type Registry struct {
	Prefix, Server string
	Mirrors        []Mirror
}

// Mirror is one source of a Registry.
type Mirror struct {
	Host                     string
	Capabilities             []string
	SkipVerify, OverridePath bool
	CA                       []string
	Client                   [][]string
	Header                   map[string][]string
}

// Login is a registry's credentials: a user and password, or both in Auth.
type Login struct {
	Registry, Username, Password, Auth string
}

// EtcdMemberPair returns the files of the certificate with which a member serves clients.
func EtcdMemberPair(m Machine) layout.PairFiles {
	return layout.EtcdPairIn(m.Paths, "member-"+m.Name, "etcd/server")
}

// EtcdPeerPair returns the files of the certificate that a member shows its peers. It may be the same as EtcdMemberPair.
func EtcdPeerPair(m Machine) layout.PairFiles {
	return layout.EtcdPairIn(m.Paths, "member-"+m.Name, "etcd/peer")
}

// EtcdAdminPair returns the files of etcdctl's client certificate.
func EtcdAdminPair(m Machine) layout.PairFiles {
	return layout.EtcdPairIn(m.Paths, "admin-"+m.Name, "etcd/healthcheck-client")
}

// PodDNS is what a node's kubelet gives its pods to resolve names with.
type PodDNS struct {
	Servers []netip.Addr
	// Cache, if valid, replaces Servers once it answers on the node.
	Cache netip.Addr
	// ResolvConf, if set, is the file that must be given to them.
	ResolvConf string
	// Forwarded says that CoreDNS forwards to the servers in that file.
	Forwarded bool
}

// Volume is a host path mounted into a static pod.
type Volume struct {
	Name, HostPath, MountPath string
	ReadOnly                  bool
}

// The container runtimes.
const (
	ContainerdRuntime = "containerd"
	DockerRuntime     = "docker"
	CRIORuntime       = "crio"

	// ContainerdEndpoint is where the containerd that spray installs serves.
	ContainerdEndpoint = "unix:///var/run/containerd/containerd.sock"
)

// InstalledRuntimes has the endpoint of each runtime that spray installs. Only a package's initialization adds to it.
var InstalledRuntimes = map[string]string{ContainerdRuntime: ContainerdEndpoint}

// Runtime is a node's container runtime.
type Runtime struct {
	Name string // also that of its systemd unit
	// Endpoint is its CRI socket's URL. It is empty for a Docker that the kubelet drives itself.
	Endpoint     string
	CgroupDriver string // empty if unknown
	// InUse says that the host's kubelet runs on it already.
	InUse bool
	// Unmanaged says that the inventory leaves it to the operator, although spray could install it.
	Unmanaged bool
	// Moving says that the node may have pods in both Docker and containerd, since a move from one to the other has begun.
	Moving bool

	// Pause is the image of a pod's sandbox. It and the rest are set only in a Host.
	Pause string
	// SystemdCgroup says that it and the kubelet have the systemd driver, and Overlay that it needs overlayfs.
	SystemdCgroup, Overlay bool
}

// Foreign reports whether the runtime is one that spray uses as it is.
func (r Runtime) Foreign() bool {
	return r.Unmanaged || r.Name != "" && InstalledRuntimes[r.Name] == ""
}

// FromDocker reports whether the node is to get this runtime in place of the Docker that it runs on.
func (r Runtime) FromDocker() bool { return r.Moving && r.Name != DockerRuntime }

// Dockershim reports whether the kubelet drives Docker itself.
func (r Runtime) Dockershim() bool { return r.Name == DockerRuntime && r.Endpoint == "" }

// Socket returns the CRI socket, as kubeadm records it.
func (r Runtime) Socket() string {
	if r.Dockershim() {
		return "unix:///var/run/dockershim.sock"
	}
	if r.Foreign() {
		return r.Endpoint
	}
	return InstalledRuntimes[cmp.Or(r.Name, ContainerdRuntime)]
}
