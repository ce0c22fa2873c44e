package spec

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// Network holds the address ranges and the plugin.
type Network struct {
	// Plugin is cni or none where it is left to the operator, as is any that spray did not install.
	Plugin         string
	Services, Pods netip.Prefix
	NodePrefix     int
	NodePorts      string // "30000-32767"

	// Adopt says that the plugin runs already, and becomes spray's in this run.
	Adopt   bool
	Version release.Version
	// Managed says that spray installs and upgrades the plugin. The rest is set only then.
	Managed bool
	// Addons has the plugin, if it is installed as an add-on. Images are those that it then runs on every node.
	Addons []addon.Addon
	Images []string
	// Agent is the k8s-app label of its pod on each node, if that is known. Link is an interface that it makes when it starts.
	Agent, Link string
	Ports       []Port
	// VXLAN says that it cannot work without that. NodeRanges says that pods get addresses from their Node's range.
	VXLAN, NodeRanges bool

	// ReplacesProxy says that the plugin, whoever has installed it, does kube-proxy's work.
	ReplacesProxy bool
	// Known names every plugin that spray can install. Links are patterns of the interfaces that those make.
	Known, Links []string
}

func (r *Reader) ranges(c *Cluster) Network {
	n := Network{
		Services:   ServiceRange.Get(r),
		Pods:       PodRange.Get(r),
		NodePrefix: NodePrefix.Get(r),
		NodePorts:  NodePortRange.Get(r),
	}
	if n.Services.Overlaps(n.Pods) {
		r.Refuse(fmt.Sprintf("the pod range %s overlaps the service range %s", n.Pods, n.Services), "move one of them", PodRange, ServiceRange)
	}
	// Before 1.33 the API server takes at most 20 bits of Services. The third address is the DNS's.
	if bits := n.Services.Bits(); bits < 12 && !c.Release.Kubernetes.AtLeast(1, 33) || bits > 29 {
		r.Refuse(fmt.Sprintf("a service range cannot be a /%d", bits), "give a /12 to a /29", ServiceRange)
	}
	if spare := n.NodePrefix - n.Pods.Bits(); spare < 0 || spare > 16 {
		r.Refuse(fmt.Sprintf("the pod range %s cannot be cut into ranges of /%d", n.Pods, n.NodePrefix),
			fmt.Sprintf("give a node prefix of %d to %d, or another range", n.Pods.Bits(), min(30, n.Pods.Bits()+16)), NodePrefix, PodRange)
	}
	return n
}

func Nth(p netip.Prefix, n int) netip.Addr {
	ip := p.Addr()
	for range n {
		ip = ip.Next()
	}
	return ip
}

// Settled reports whether the service range is the final one: a running cluster may still supply it.
func (r *Reader) Settled() bool { return !r.Static || r.IsSet(ServiceRange) }

func (r *Reader) dnsNames(c *Cluster) DNS {
	d := DNS{Domain: dnsDomain.Get(r), ServiceIP: cmp.Or(DNSServiceIP.Get(r), Nth(c.Network.Services, 3))}
	if !vars.IsDNSName(d.Domain) {
		r.Refuse(fmt.Sprintf("%q is also the DNS domain, and is no DNS name", d.Domain), "change it, or set dns_domain", clusterName, dnsDomain)
	}
	return d
}

// Port is one that a plugin listens on, on every node.
type Port struct {
	Number int
	UDP    bool
	// Local says that no other node connects to it.
	Local bool
}

// Listens adds a port of the plugin, if it is needed.
func (n *Network) Listens(needed bool, p Port) {
	if needed {
		n.Ports = append(n.Ports, p)
	}
}
