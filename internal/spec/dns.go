package spec

import (
	"cmp"
	"fmt"
	"net/netip"
)

// DNS holds the cluster DNS's settings.
type DNS struct {
	CoreDNS bool // whether spray runs it
	Domain  string
	// Resolvers are what kubelets give to pods: ServiceIP, the operator's own servers, or none.
	Resolvers []netip.Addr
	ServiceIP netip.Addr
	Upstreams []string // empty: the nodes' resolvers
	Replicas  int      // before it is capped at the number of nodes

	// upstreamFile, if set, is the kubelet's resolvConf on the host that is being read.
	upstreamFile string
}

func (r *reader) dns(c *Cluster) DNS {
	services := c.Network.Services
	d := DNS{Domain: dnsDomain.get(r), ServiceIP: cmp.Or(dnsServiceIP.get(r), nth(services, 3)), Upstreams: dnsUpstreams.get(r), Replicas: dnsReplicas.get(r)}
	if !isDNSName(d.Domain) {
		r.refuse(fmt.Sprintf("%q is also the DNS domain, and is no DNS name", d.Domain), "change it, or set dns_domain", clusterName.declaration, dnsDomain.declaration)
	}
	switch mode := dnsMode.get(r); mode {
	case "none":
		return d
	case "manual":
		if d.Resolvers = dnsManual.get(r); len(d.Resolvers) == 0 {
			r.refuse("is manual, but manual_dns_server is unset", "set it to the resolver that pods should use", dnsMode.declaration, dnsManual.declaration)
		}
		return d
	case "coredns":
	default:
		r.warn(fmt.Sprintf("spray has no %s, and runs one CoreDNS", mode), "set coredns", dnsMode.declaration)
	}
	d.CoreDNS, d.Resolvers = true, []netip.Addr{d.ServiceIP}
	if usable := services.Contains(d.ServiceIP.Next()) && nth(services, 1).Less(d.ServiceIP); !usable && r.settled() && r.isSet(dnsServiceIP.declaration) {
		r.refuse(fmt.Sprintf("%s is no free address of the service range %s", d.ServiceIP, services), "remove it, or give one", dnsServiceIP.declaration, serviceRange.declaration)
	}
	for _, upstream := range d.Upstreams {
		ip, err := netip.ParseAddr(upstream)
		if err != nil {
			ip = netip.MustParseAddrPort(upstream).Addr() // its kind allows nothing else
		}
		if ip.IsLoopback() || ip == d.ServiceIP {
			r.refuse(fmt.Sprintf("holds %s, so CoreDNS would forward queries to itself", upstream), "give resolvers outside the cluster", dnsUpstreams.declaration)
		}
	}
	return d
}
