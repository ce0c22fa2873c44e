package spec

import (
	"net/netip"
	"strconv"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// runningValues has the variables whose default is the running cluster's value, also for templates.
var runningValues = map[vars.Var]func(*Live) string{
	clusterName:  func(l *Live) string { return l.Name },
	dnsDomain:    func(l *Live) string { return l.DNSDomain },
	DNSServiceIP: func(l *Live) string { return l.DNSServiceIP.String() },
	ServiceRange: func(l *Live) string { return l.Services.Masked().String() },
	PodRange:     func(l *Live) string { return l.Pods.Masked().String() },
	NodePrefix: func(l *Live) string {
		return vars.If(l.NodePrefix > 0 && l.NodePrefix <= 30, strconv.Itoa(l.NodePrefix), "")
	},
	APIPort: func(l *Live) string { return strconv.Itoa(l.APIPort) },
}

// Running makes the running cluster's value the default of v, and returns v. It is for a package's initialization.
func Running[V vars.Var](v V, value func(*Live) string) V {
	runningValues[v] = value
	return v
}

// checkLive refuses to change what every pod, Service or certificate of a running cluster depends on.
func (r *Reader) checkLive(c *Cluster) {
	for d, wanted := range map[vars.Var]string{
		clusterName:  c.Name,
		dnsDomain:    c.DNS.Domain,
		DNSServiceIP: c.DNS.ServiceIP.String(),
		ServiceRange: c.Network.Services.String(),
		PodRange:     c.Network.Pods.String(),
		NodePrefix:   strconv.Itoa(c.Network.NodePrefix),
		APIPort:      strconv.Itoa(c.API.Port),
	} {
		r.RefuseChange(d, wanted)
	}
}

// LiveNetwork is what a running cluster's plugin and DNS are like. A zero field is unknown, or absent.
type LiveNetwork struct {
	// Others are the plugins that spray did not install.
	Others []string
	// Kubernetes is the control plane's version.
	Kubernetes release.Version
	// NoNodeRanges says that the controller manager gives Nodes no pod range.
	NoNodeRanges bool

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
	// Parts holds what each plugin has read of its running copy.
	Parts
}

// LiveCache is the DNS cache on each node.
type LiveCache struct {
	IP              netip.Addr
	App             string
	MountsUpstreams bool
	// Image is set for a cache that Kubespray installed.
	Image string
}

func (p *Reader) LiveNetwork() *LiveNetwork {
	if p.Seen.Live == nil {
		return &LiveNetwork{}
	}
	return &p.Seen.Live.Network
}
