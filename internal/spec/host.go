package spec

import (
	"net/netip"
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
}

// IsNode reports whether the machine runs a kubelet.
func (m Machine) IsNode() bool { return m.ControlPlane || m.Worker }

// Host is the desired state of one machine.
type Host struct {
	Machine
	// Facts is nil for a host that was not surveyed. Then only the fields up to AccessIP are set,
	// and the addresses only if the inventory or the running cluster gives them.
	Facts *facts.Facts
	// IP is what services bind; AccessIP is what other hosts dial.
	IP, AccessIP netip.Addr

	Release    release.Release // this host's kubelet, etcd and containerd
	Downloads  Downloads
	Proxy      HTTPProxy
	System     System
	Runtime    Runtime
	Containerd Containerd
	Kubelet    Kubelet
	Etcd       Etcd
	Nginx      string // the image of its proxy to the API servers
	Labels     map[string]string
	Taints     []Taint
	// APIOnOwnIP says that the host's API server listens on IP alone, and not on every address.
	APIOnOwnIP bool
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

// System is the preparation of the operating system.
type System struct {
	SetHostname  bool
	DisableSwap  bool
	SELinux      string // enforcing, permissive, disabled
	SysctlFile   string
	Sysctls      map[string]string // the operator's additions
	IgnoreChecks bool              // failed host checks only warn
	ProbePorts   bool
}

// Containerd holds the runtime's settings.
type Containerd struct {
	Snapshotter   string
	SystemdCgroup bool
	Pause         string            // the image
	RuntimeArgs   map[string]string // further keys of the CRI runtime plugin, with TOML values
	Registries    []Registry
	Logins        []Login
	// UnprivilegedPorts and UnprivilegedICMP let a pod's ordinary user bind low ports, and ping.
	UnprivilegedPorts, UnprivilegedICMP bool
	// Limits are lines of its unit. KeptLimits are those of them that come from an earlier installer.
	Limits, KeptLimits map[string]string
	// Kept is that installer's configuration, in TOML. It counts where nothing else here does.
	Kept []byte
}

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

// Etcd holds one member's settings.
type Etcd struct {
	MemberName string // empty: keep the running member's, or use the node name
	// ListenIP and AdvertiseIP default to the host's IP and AccessIP.
	ListenIP, AdvertiseIP netip.Addr
	// Env holds the tuning variables, ETCD_ prefix included, in the form that its version takes.
	Env map[string]string
	// Given has the settings and feature gates that the inventory decides, also those that it turns off.
	Given map[string]bool
	// Secret names those of Env that hold a secret, for a stacked member.
	Secret    []string
	CertNames []string // further names and addresses
	BackupDir string
	Image     string // of a stacked member
}

// Taint is a Node's taint.
type Taint struct{ Key, Value, Effect string }

// EtcdMemberPair names the certificate with which a member serves clients.
func EtcdMemberPair(m Machine) layout.PairFiles {
	return layout.EtcdPairIn(m.Paths, "member-"+m.Name, "etcd/server")
}

// EtcdPeerPair names the one for its peers, which may be the same.
func EtcdPeerPair(m Machine) layout.PairFiles {
	return layout.EtcdPairIn(m.Paths, "member-"+m.Name, "etcd/peer")
}

// EtcdAdminPair names etcdctl's.
func EtcdAdminPair(m Machine) layout.PairFiles {
	return layout.EtcdPairIn(m.Paths, "admin-"+m.Name, "etcd/healthcheck-client")
}
