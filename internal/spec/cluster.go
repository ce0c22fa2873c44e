// Package spec turns an inventory's variables into a typed, validated description of a cluster.
// It reads the variables that several roles share; each Role reads its own.
package spec

import (
	"io/fs"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
)

// Cluster is the desired state of the whole cluster.
type Cluster struct {
	Name    string
	Release release.Release // of the control plane and the add-ons
	Hosts   []*Host         // by name
	Paths   layout.Paths    // as on the control planes

	Network   Network
	API       API
	KubeProxy KubeProxy
	DNS       DNS
	Images    Images
	Rollout   Rollout
	Hooks     Hooks

	Cloud Cloud
	// Patches are kubeadm's, in PatchesDir.
	Patches    []File
	PatchesDir string
	// CertValidity and CAValidity are how long new certificates last.
	CertValidity, CAValidity time.Duration
	// KeyAlgorithm is the kind of all new keys, or empty for the default of each.
	KeyAlgorithm pki.Algorithm
	// VerifiesKubelets says that the kubelets' clients check their certificates. VerifiesLater says that they will once each kubelet has its own.
	VerifiesKubelets, VerifiesLater bool
	// StartTimeout bounds the wait for any one service to come up.
	StartTimeout time.Duration
	// Secrets are values that no output may show.
	Secrets []string
	// Warnings are those that only the survey brought to light; Source.Warnings has the rest.
	Warnings []string
	// Faults are those that do not stop the command. There are none unless the Source was narrowed.
	Faults Faults

	Parts

	controlPlanes []*Host // kept, since every worker's steps ask for them
}

// File is a file whose whole content follows from the inventory.
type File struct {
	Path    string
	Content []byte
	Secret  bool
	Link    string // makes it a symbolic link to this path
}

// KubeProxy holds the settings of kube-proxy's DaemonSet.
type KubeProxy struct {
	Enabled bool
	Mode    string // iptables, ipvs, nftables
	// StrictARP says that, in IPVS mode, no node answers ARP for the addresses of Services.
	StrictARP bool
}

// Images holds the full references of the cluster's images.
type Images struct {
	Repository                                         string // of the four Kubernetes images
	APIServer, ControllerManager, Scheduler, KubeProxy string
	CoreDNS, Flannel, Nginx                            string
	PauseRepo                                          string // its tag goes by the host
	PullPolicy                                         string
}

// DNS holds what other roles need of the cluster's DNS.
type DNS struct {
	Domain    string
	ServiceIP netip.Addr
	// PodResolvers are the servers that the kubelets give to pods, once any cache runs.
	PodResolvers []netip.Addr
}

// Hooks are the operator's own steps, by host. A host that has none is absent.
type Hooks map[string]HostHooks

// HostHooks are one host's hooks, by the point at which they run.
type HostHooks struct {
	BeforeInstall, AfterInstall, BeforeUpgrade, AfterUpgrade []Hook
}

// Hook is one step of the operator's: a file, some packages, or a command.
type Hook struct {
	File     File
	Mode     fs.FileMode // zero: the usual one
	Packages []string

	Name, Command string
	// The command is not needed if the path Creates exists, or if the script Unless succeeds.
	Creates, Unless string
	Timeout         time.Duration
}

// Host returns the host of that name, which the cluster must have.
func (c *Cluster) Host(name string) *Host {
	i, _ := slices.BinarySearchFunc(c.Hosts, name, func(h *Host, name string) int { return strings.Compare(h.Name, name) })
	return c.Hosts[i]
}

// ControlPlanes returns the hosts that run an API server, by name.
func (c *Cluster) ControlPlanes() []*Host {
	if c.controlPlanes != nil {
		return slices.Clone(c.controlPlanes)
	}
	return c.where(Machine.IsControlPlane)
}

// EtcdHosts returns the etcd members, by name.
func (c *Cluster) EtcdHosts() []*Host { return c.where(Machine.IsEtcdMember) }

// Nodes returns the hosts that run a kubelet, by name.
func (c *Cluster) Nodes() []*Host { return c.where(Machine.IsNode) }

func (c *Cluster) where(keep func(Machine) bool) []*Host {
	var hosts []*Host
	for _, h := range c.Hosts {
		if keep(h.Machine) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// Surveyed returns the hosts that have facts. Only they can have nodes in the graph.
func Surveyed(hosts []*Host) []*Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return h.Facts == nil })
}

// CoreHosts returns the surveyed control planes and etcd members.
func CoreHosts(c *Cluster) []*Host {
	return slices.DeleteFunc(Surveyed(c.Hosts), func(h *Host) bool { return !h.IsCore() })
}

// RolloutTimeout returns how long the replacement of an add-on's pods may take. It goes a quarter of them at a time.
func RolloutTimeout(c *Cluster) time.Duration { return 2 * c.StartTimeout }
