package spec

import (
	"fmt"
	"net/netip"
)

// Network holds the address ranges and the plugin.
type Network struct {
	Plugin         string // flannel, or cni or none, which leave it to the operator
	Services, Pods netip.Prefix
	NodePrefix     int
	NodePorts      string // "30000-32767"
	Flannel        Flannel
}

// Flannel holds that plugin's settings.
type Flannel struct {
	Backend                    string // vxlan, host-gw
	VNI, Port                  int
	Interface, InterfaceRegexp string // both empty: the interface that has the node's address
}

func (r *reader) network(c *Cluster) Network {
	n := Network{
		Plugin:     r.plugin(),
		Services:   serviceRange.get(r),
		Pods:       podRange.get(r),
		NodePrefix: nodePrefix.get(r),
		NodePorts:  nodePortRange.get(r),
	}
	if n.Plugin == "flannel" {
		n.Flannel = Flannel{flannelBackend.get(r), flannelVNI.get(r), flannelPort.get(r), flannelInterface.get(r), flannelRegexp.get(r)}
	}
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

// plugin returns cni for any plugin that is not spray's to manage.
func (r *reader) plugin() string {
	d := networkPlugin.declaration
	wanted, running := networkPlugin.get(r), r.observed[d]
	unmanaged := func(plugin string) bool { return plugin == "cni" || plugin == "none" }
	if running == "cni" {
		return running
	}
	// spray leaves all plugins but flannel alone, so cni or none may stand for any of those.
	if wanted == "flannel" || running == "flannel" || !unmanaged(wanted) {
		r.keep(d, wanted)
	}
	if wanted == "flannel" || unmanaged(wanted) {
		return wanted
	}
	if r.seen.Live == nil {
		r.refuseRun(fmt.Sprintf("spray does not install %s: it leaves it alone on a running cluster, and refuses to build a new one", wanted),
			"for a new cluster set flannel, or set cni and install the plugin yourself", d)
	}
	return "cni"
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
