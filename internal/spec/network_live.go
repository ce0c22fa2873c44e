package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/spray/spray/internal/release"
)

// LiveNetwork is what a running cluster's plugin and DNS are like. A zero field is unknown, or absent.
type LiveNetwork struct {
	// Others are the plugins that spray did not install.
	Others []string
	// Kubernetes is the control plane's version.
	Kubernetes release.Version
	// NoNodeRanges says that the controller manager gives Nodes no pod range.
	NoNodeRanges bool

	Flannel Flannel
	Calico  LiveCalico
	Cilium  LiveCilium
	Weave   netip.Prefix // its range

	// OtherDNS describes a DNS whose objects spray's cannot replace.
	OtherDNS   string
	Autoscaled bool
	// DNSApp is the k8s-app label of CoreDNS's pods, which a Deployment cannot change.
	DNSApp string
	// MountsUpstreams says that CoreDNS and its cache read the nodes' UpstreamFile.
	MountsUpstreams bool
	Cache           LiveCache
	// Resolvers returns what a surveyed host's kubelet gives to pods.
	Resolvers func(host string) []netip.Addr
}

// LiveCache is the DNS cache on each node.
type LiveCache struct {
	IP              netip.Addr
	App             string
	MountsUpstreams bool
	// Image is set for a cache that Kubespray installed.
	Image string
}

// LiveCalico is a running Calico.
type LiveCalico struct {
	Version          release.Version
	Backend, Network string
	VNI, Port        int
	OnEtcd           bool
	Pools            []CalicoPool
}

// LiveCilium is a running Cilium.
type LiveCilium struct {
	Version       release.Version
	Tunnel, IPAM  string
	Range         netip.Prefix
	Mask          int
	ReplacesProxy bool
}

func (p *pass) liveNetwork() *LiveNetwork {
	if p.seen.Live == nil {
		return &LiveNetwork{}
	}
	return &p.seen.Live.Network
}

// observeNetwork has the running settings stand in for the declared defaults.
func (r *reader) observeNetwork() {
	put := func(d *declaration, value string) {
		if value != "" && value != "0" {
			r.observed[d] = value
		}
	}
	putRange := func(d *declaration, p netip.Prefix) {
		if p.IsValid() {
			put(d, p.String())
		}
	}
	l := r.liveNetwork()
	put(flannelBackend.declaration, l.Flannel.Backend)
	put(flannelVNI.declaration, strconv.Itoa(l.Flannel.VNI))
	put(flannelPort.declaration, strconv.Itoa(l.Flannel.Port))
	putRange(weaveRange.declaration, l.Weave)

	put(calicoBackend.declaration, l.Calico.Backend)
	put(calicoNetwork.declaration, l.Calico.Network)
	put(calicoVNI.declaration, strconv.Itoa(l.Calico.VNI))
	put(calicoPort.declaration, strconv.Itoa(l.Calico.Port))
	if pools := l.Calico.Pools; len(pools) > 0 {
		// Further pools are the operator's.
		name := calicoPool.get(r)
		pool := pools[max(0, slices.IndexFunc(pools, func(p CalicoPool) bool { return p.Name == name }))]
		put(calicoPool.declaration, pool.Name)
		putRange(calicoRange.declaration, pool.Range)
		put(calicoBlock.declaration, strconv.Itoa(pool.BlockSize))
		put(calicoIPIP.declaration, cmp.Or(pool.IPIP, never))
		put(calicoVXLAN.declaration, cmp.Or(pool.VXLAN, never))
	}

	put(ciliumTunnel.declaration, l.Cilium.Tunnel)
	put(ciliumIPAM.declaration, l.Cilium.IPAM)
	putRange(ciliumRange.declaration, l.Cilium.Range)
	put(ciliumMask.declaration, strconv.Itoa(l.Cilium.Mask))

	if l.Cache.IP.IsValid() {
		put(cacheEnabled.declaration, "true")
		put(cacheIP.declaration, l.Cache.IP.String())
	}
}

// kept returns a setting that cannot change once the plugin runs: the inventory's, else the running one, else the default.
func kept[T comparable](r *reader, v *variable[T], standard T) T {
	found := cmp.Or(v.get(r), standard)
	r.keep(v.declaration, fmt.Sprint(found))
	return found
}

// keepNodeRanges spares a running cluster the pod ranges that its Nodes have never had.
func (r *reader) keepNodeRanges(c *Cluster) {
	const flag = "allocate-node-cidrs"
	if args := c.ControlPlane.ControllerManager.Args; r.liveNetwork().NoNodeRanges && args[flag] == "" {
		args[flag] = "false"
	}
}
