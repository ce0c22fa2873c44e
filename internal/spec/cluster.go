// Package spec turns an inventory's variables into a typed, validated description
// of a cluster. It is the only code that knows a variable's name.
package spec

import (
	"slices"
	"time"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
)

// Cluster is the desired state of the whole cluster.
type Cluster struct {
	Name    string
	Release release.Release // of the control plane and the add-ons
	Hosts   []*Host         // by name
	Paths   layout.Paths    // as on the control planes

	Network      Network
	API          API
	ControlPlane ControlPlane
	KubeProxy    KubeProxy
	DNS          DNS
	Images       Images
	Rollout      Rollout
	Local        Local
	Addons       Addons
	Hooks        Hooks
	Backups      Backups
	Renewal      Renewal

	// StartTimeout bounds the wait for any one service to come up.
	StartTimeout time.Duration
	// Secrets are values that no output may show.
	Secrets []string
	// Warnings are those that only the survey brought to light; Source.Warnings has the rest.
	Warnings []string
	// Faults are those that do not stop the command. There are none unless the Source was narrowed.
	Faults Faults

	controlPlanes []*Host // kept, since every worker's steps ask for them
}

// File is a file whose whole content follows from the inventory.
type File struct {
	Path    string
	Content []byte
	Secret  bool
	Link    string // makes it a symbolic link to this path
}

// KubeProxy holds that DaemonSet's settings.
type KubeProxy struct {
	Enabled bool
	Mode    string // iptables, ipvs, nftables
	// Scheduler is the IPVS scheduler, whose module is ip_vs_SCHEDULER; empty in the other modes.
	Scheduler string
	Config    []byte // a whole KubeProxyConfiguration; its kubeconfig is /var/lib/kube-proxy/kubeconfig.conf
	// Given has the dotted paths of the fields that the inventory sets.
	Given []string
}

// Images are full references.
type Images struct {
	Repository                                         string // of the four Kubernetes images
	APIServer, ControllerManager, Scheduler, KubeProxy string
	CoreDNS, Flannel, Nginx                            string
	PullPolicy                                         string
}

// Rollout says how running nodes are changed.
type Rollout struct {
	Serial int // workers at a time, at least 1
	Drain  kube.DrainPolicy
	// AlwaysCordon also drains a node that is not Ready or not schedulable.
	AlwaysCordon bool
	// ConfirmBefore and ConfirmAfter ask at each node of an upgrade; else the pauses apply.
	ConfirmBefore, ConfirmAfter bool
	PauseBefore, PauseAfter     time.Duration
}

// Local says what is written on the operator's machine.
type Local struct {
	Kubeconfig   bool // write ArtifactsDir/admin.conf
	Kubectl      bool // copy a control plane's kubectl there
	UseSSHHost   bool // its server is a control plane's SSH address
	ArtifactsDir string
}

// ControlPlanes returns the hosts that run an API server, by name.
func (c *Cluster) ControlPlanes() []*Host {
	if c.controlPlanes != nil {
		return slices.Clone(c.controlPlanes)
	}
	return c.where(func(h *Host) bool { return h.ControlPlane })
}

// EtcdHosts returns the etcd members, by name.
func (c *Cluster) EtcdHosts() []*Host { return c.where(func(h *Host) bool { return h.EtcdMember }) }

// Nodes returns the hosts that run a kubelet, by name.
func (c *Cluster) Nodes() []*Host { return c.where(func(h *Host) bool { return h.IsNode() }) }

func (c *Cluster) where(keep func(*Host) bool) []*Host {
	var hosts []*Host
	for _, h := range c.Hosts {
		if keep(h) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// RolloutTimeout bounds the replacement of an add-on's pods, which goes a quarter of them at a time.
func RolloutTimeout(c *Cluster) time.Duration { return 2 * c.StartTimeout }
