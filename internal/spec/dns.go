package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// DNS holds the cluster DNS's settings.
type DNS struct {
	CoreDNS bool // whether spray runs it
	Domain  string
	// Resolvers are what pods ask, directly or through the cache: ServiceIP, the operator's own servers, or none.
	Resolvers []netip.Addr
	ServiceIP netip.Addr
	Upstreams []string // empty: the nodes' resolvers
	Replicas  int      // before it is capped at the number of nodes; 0 leaves it to an autoscaler
	Zones     []Zone
	Cache     *DNSCache // nil when it is off
	App       string    // the k8s-app label of CoreDNS's pods
	// MountsUpstreams has CoreDNS and its cache read each node's UpstreamFile, since the nodes' own resolvers lead back to them.
	MountsUpstreams bool
	// EveryNode is as in Observed.
	EveryNode bool
	// Nodes has the surveyed ones, by name.
	Nodes map[string]NodeDNS

	// addresses are all that may lead to the cluster's DNS, also by a cache that is off.
	addresses []netip.Addr
	// shieldsPods has kubelets give the UpstreamFile to all pods, as long as the DNS pods cannot mount it.
	shieldsPods bool
	// upstreamFile, if set, is the kubelet's resolvConf on the host that is being read.
	upstreamFile string
}

// Zone is a set of domains that have servers of their own.
type Zone struct {
	Names, Servers []string
	Cache          int // seconds; 0 is none
	Rewrites       []string
}

// DNSCache holds the settings of the cache on each node.
type DNSCache struct {
	IP                      netip.Addr
	Image                   string
	HealthPort, MetricsPort int
	MetricsOnNode           bool
	Zones                   []Zone
	// App is its pods' k8s-app label, which a running one cannot change.
	App                      string
	CPU, Memory, MemoryLimit string
	// Sized says that the inventory gives one of those three.
	Sized bool
	// Pinned says that it names the image or its tag.
	Pinned bool
}

// PodResolvers returns the servers that the kubelets give to pods, once the cache runs.
func (d DNS) PodResolvers() []netip.Addr {
	if d.Cache != nil {
		return []netip.Addr{d.Cache.IP}
	}
	return d.Resolvers
}

func (r *reader) dns(c *Cluster) DNS {
	services, live := c.Network.Services, r.liveNetwork()
	d := DNS{Domain: dnsDomain.get(r), ServiceIP: cmp.Or(dnsServiceIP.get(r), nth(services, 3)), Upstreams: dnsUpstreams.get(r), Replicas: dnsReplicas.get(r)}
	d.Nodes, d.addresses = map[string]NodeDNS{}, []netip.Addr{d.ServiceIP, cacheIP.get(r), live.Cache.IP}
	d.App, d.EveryNode = cmp.Or(live.DNSApp, "kube-dns"), r.seen.EveryNode
	if !isDNSName(d.Domain) {
		r.refuse(fmt.Sprintf("%q is also the DNS domain, and is no DNS name", d.Domain), "change it, or set dns_domain", clusterName.declaration, dnsDomain.declaration)
	}
	switch mode := dnsMode.get(r); {
	case mode == "none":
		return d
	case mode == "manual":
		if d.Resolvers = dnsManual.get(r); len(d.Resolvers) == 0 {
			r.refuse("is manual, but manual_dns_server is unset", "set it to the resolver that pods should use", dnsMode.declaration, dnsManual.declaration)
		}
	case live.OtherDNS != "":
		d.Resolvers = []netip.Addr{d.ServiceIP}
		r.record(r.warnings, Problem{Cause: fmt.Sprintf("spray cannot take over the cluster's DNS (%s), so it neither changes nor upgrades it", live.OtherDNS),
			Fix: "to have spray's CoreDNS at the same address, delete its Deployment and its Service, and run `spray cluster`"})
	default:
		if mode != "coredns" {
			r.warn(fmt.Sprintf("spray has no %s, and runs one CoreDNS", mode), "set coredns", dnsMode.declaration)
		}
		r.coreDNS(&d, services)
	}
	d.Cache = r.dnsCache(c, d)
	if d.CoreDNS || d.Cache != nil {
		r.checkForwarding(d.Upstreams, d.addresses, dnsUpstreams.declaration)
	}
	return d
}

func (r *reader) coreDNS(d *DNS, services netip.Prefix) {
	d.CoreDNS, d.Resolvers, d.Zones = true, []netip.Addr{d.ServiceIP}, r.zones(dnsZones, d.addresses)
	if usable := services.Contains(d.ServiceIP.Next()) && nth(services, 1).Less(d.ServiceIP); !usable && r.settled() && r.isSet(dnsServiceIP.declaration) {
		r.refuse(fmt.Sprintf("%s is no free address of the service range %s", d.ServiceIP, services), "remove it, or give one", dnsServiceIP.declaration, serviceRange.declaration)
	}
	if wanted := dnsAutoscaler.get(r); r.liveNetwork().Autoscaled {
		d.Replicas = 0
	} else if wanted && !r.static {
		r.warn("spray installs no autoscaler, so the number of CoreDNS pods is fixed", "use dns_min_replicas", dnsAutoscaler.declaration)
	}
}

func (r *reader) dnsCache(c *Cluster, d DNS) *DNSCache {
	if !cacheEnabled.get(r) {
		return nil
	}
	cache := &DNSCache{
		IP: cacheIP.get(r), Image: cacheRepo.or(r, kubeRepo.get(r)+"/dns/k8s-dns-node-cache") + ":" + cacheTag.get(r),
		HealthPort: cacheHealthPort.get(r), MetricsPort: cacheMetricsPort.get(r), MetricsOnNode: cacheMetricsHost.get(r),
		App: cmp.Or(r.liveNetwork().Cache.App, "node-local-dns"),
		CPU: cacheCPU.get(r), Memory: cacheMemory.get(r), MemoryLimit: cacheMemoryLimit.get(r),
		Pinned: r.isSet(cacheRepo.declaration) || r.isSet(cacheTag.declaration),
		Sized:  r.isSet(cacheCPU.declaration) || r.isSet(cacheMemory.declaration) || r.isSet(cacheMemoryLimit.declaration),
	}
	if running := r.liveNetwork().Cache.Image; running != "" && !cache.Pinned {
		cache.Image = running
	}
	cache.Zones = r.zones(cacheZones, []netip.Addr{cache.IP}, d.Domain, "in-addr.arpa", "ip6.arpa")
	if running := r.liveNetwork().Cache.IP; running.IsValid() && running != cache.IP {
		r.refuse(fmt.Sprintf("cannot change while pods ask the cache, which has %s while the inventory has %s", running, cache.IP),
			fmt.Sprintf("put %s back, or turn the cache off first", running), cacheIP.declaration)
	}
	taken := slices.Contains(d.Resolvers, cache.IP) || cache.IP == c.API.ServiceIP || c.Network.Pods.Contains(cache.IP)
	if taken || slices.ContainsFunc(c.Hosts, func(h *Host) bool { return h.IP == cache.IP }) {
		r.refuse(fmt.Sprintf("%s is in use for something else, and every node would claim it", cache.IP), "give a link-local address", cacheIP.declaration)
	}
	return cache
}

// zones refuses what would keep the server from starting. served are the zones that it has already.
func (r *reader) zones(v *variable[[]Zone], own []netip.Addr, served ...string) []Zone {
	zones := v.get(r)
	for _, z := range zones {
		r.checkForwarding(z.Servers, own, v.declaration)
		for _, name := range z.Names {
			if name = ZoneName(name); slices.Contains(served, name) {
				r.refuse(fmt.Sprintf("names %s, which is served already", name), "list each zone once, and none of the cluster's own", v.declaration)
			}
			served = append(served, name)
		}
	}
	return zones
}

// ZoneName spells a zone in the one way that tells it from others.
func ZoneName(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(name), "dns://"), ":53"), ".")
}

func (r *reader) checkForwarding(servers []string, own []netip.Addr, by *declaration) {
	for _, server := range servers {
		if ip := serverAddress(server).Addr(); ip.IsLoopback() || slices.Contains(own, ip) {
			r.refuse(fmt.Sprintf("holds %s, so CoreDNS would forward queries to itself", server), "give resolvers outside the cluster", by)
		}
	}
}

// serverAddress reads a value of the kind ipAndPort.
func serverAddress(server string) netip.AddrPort {
	if ip, err := netip.ParseAddr(server); err == nil {
		return netip.AddrPortFrom(ip, 53)
	}
	return netip.MustParseAddrPort(server)
}
