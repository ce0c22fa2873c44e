package spec

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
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
	// Files or Chart are what every plugin but flannel is installed from. Images are the chart's, the agent's first.
	Files  []addon.File
	Chart  *addon.Chart
	Images []string
	// Release and Namespace are custom_cni's.
	Release, Namespace string

	// Only the chosen plugin's are set.
	Flannel Flannel
	Calico  Calico
	Cilium  Cilium
	Weave   Weave
}

// Managed reports whether spray installs and upgrades the plugin.
func (n Network) Managed() bool { return slices.Contains(installable, n.Plugin) }

func (r *reader) network(c *Cluster) Network {
	r.observeNetwork()
	n := Network{
		Services:   serviceRange.get(r),
		Pods:       podRange.get(r),
		NodePrefix: nodePrefix.get(r),
		NodePorts:  nodePortRange.get(r),
	}
	r.choosePlugin(&n, c.Release.Kubernetes)
	if n.Services.Overlaps(n.Pods) {
		r.refuse(fmt.Sprintf("the pod range %s overlaps the service range %s", n.Pods, n.Services), "move one of them", podRange.declaration, serviceRange.declaration)
	}
	// Before 1.33 the API server takes at most 20 bits of Services. The third address is the DNS's.
	if bits := n.Services.Bits(); bits < 12 && !c.Release.Kubernetes.AtLeast(1, 33) || bits > 29 {
		r.refuse(fmt.Sprintf("a service range cannot be a /%d", bits), "give a /12 to a /29", serviceRange.declaration)
	}
	if spare := n.NodePrefix - n.Pods.Bits(); spare < 0 || spare > 16 {
		r.refuse(fmt.Sprintf("the pod range %s cannot be cut into ranges of /%d", n.Pods, n.NodePrefix),
			fmt.Sprintf("give a node prefix of %d to %d, or another range", n.Pods.Bits(), min(30, n.Pods.Bits()+16)), nodePrefix.declaration, podRange.declaration)
	}
	return n
}

// plugin reads the chosen plugin's settings, which need those of the API and the DNS.
func (r *reader) plugin(c *Cluster) {
	switch n := &c.Network; n.Plugin {
	case "flannel":
		r.flannel(n, c)
	case "calico":
		r.calico(n, c)
	case "cilium":
		r.cilium(n, c)
	case "weave":
		r.weave(n, c)
	case "custom_cni":
		r.customCNI(n)
	}
	r.checkUndeclared(c.Network.Plugin)
}

// checkCapacity checks that every node can get a pod range.
func (r *reader) checkCapacity(c *Cluster) {
	n := c.Network
	spare, nodes := n.NodePrefix-n.Pods.Bits(), len(c.Nodes())
	if spare < 0 || nodes <= 1<<spare {
		return
	}
	r.limit(n.Plugin == "flannel" && (!r.static || r.isSet(podRange.declaration)),
		fmt.Sprintf("the pod range %s has room for %d nodes of /%d, and there are %d", n.Pods, 1<<spare, n.NodePrefix, nodes),
		"widen it, or give each node a smaller range", podRange.declaration, nodePrefix.declaration)
}

// limit reports a limit of per-node pod ranges. It is not certain to bind where another plugin
// hands out addresses in its own way, or where a running cluster may yet supply the range.
func (r *reader) limit(binds bool, cause, fix string, involved ...*declaration) {
	if binds {
		r.refuse(cause, fix, involved...)
	} else {
		r.warn(cause, fix, involved...)
	}
}

func nth(p netip.Prefix, n int) netip.Addr {
	ip := p.Addr()
	for range n {
		ip = ip.Next()
	}
	return ip
}

// settled reports whether the service range is the final one: a running cluster may still supply it.
func (r *reader) settled() bool { return !r.static || r.isSet(serviceRange.declaration) }
