package dns

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings holds the cluster DNS's settings.
type Settings struct {
	spec.DNS
	CoreDNS bool // whether spray runs it
	// Resolvers are what pods ask, directly or through the cache: ServiceIP, the operator's own servers, or none.
	Resolvers []netip.Addr
	Upstreams []string // empty: the nodes' resolvers
	Replicas  int      // before it is capped at the number of nodes; 0 leaves it to an autoscaler
	Zones     []Zone
	Cache     *Cache // nil when it is off
	App       string // the k8s-app label of CoreDNS's pods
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
}

// Zone is a set of domains that have servers of their own.
type Zone struct {
	Names, Servers []string
	Cache          int // seconds; 0 is none
	Rewrites       []string
}

// Cache holds the settings of the cache on each node.
type Cache struct {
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

func readSettings(r *spec.Reader, c *spec.Cluster) Settings {
	services, live := c.Network.Services, r.LiveNetwork()
	d := Settings{DNS: c.DNS, Upstreams: spec.DNSUpstreams.Get(r), Replicas: dnsReplicas.Get(r)}
	d.Nodes, d.addresses = map[string]NodeDNS{}, []netip.Addr{d.ServiceIP, spec.CacheIP.Get(r), live.Cache.IP}
	d.App, d.EveryNode = cmp.Or(live.DNSApp, "kube-dns"), r.Seen.EveryNode
	switch mode := dnsMode.Get(r); {
	case mode == "none":
		return d
	case mode == "manual":
		if d.Resolvers = dnsManual.Get(r); len(d.Resolvers) == 0 {
			r.Refuse("is manual, but manual_dns_server is unset", "set it to the resolver that pods should use", dnsMode, dnsManual)
		}
	case live.OtherDNS != "":
		d.Resolvers = []netip.Addr{d.ServiceIP}
		r.Add(r.Warnings, vars.Problem{Cause: fmt.Sprintf("spray cannot take over the cluster's DNS (%s), so it neither changes nor upgrades it", live.OtherDNS),
			Fix: "to have spray's CoreDNS at the same address, delete its Deployment and its Service, and run `spray cluster`"})
	default:
		if mode != "coredns" {
			r.Warn(fmt.Sprintf("spray has no %s, and runs one CoreDNS", mode), "set coredns", dnsMode)
		}
		coreDNS(r, &d, services)
	}
	d.Cache = dnsCache(r, c, d)
	if d.CoreDNS || d.Cache != nil {
		checkForwarding(r, d.Upstreams, d.addresses, spec.DNSUpstreams)
	}
	return d
}

func coreDNS(r *spec.Reader, d *Settings, services netip.Prefix) {
	d.CoreDNS, d.Resolvers, d.Zones = true, []netip.Addr{d.ServiceIP}, zones(r, dnsZones, d.addresses)
	if usable := services.Contains(d.ServiceIP.Next()) && spec.Nth(services, 1).Less(d.ServiceIP); !usable && r.Settled() && r.IsSet(spec.DNSServiceIP) {
		r.Refuse(fmt.Sprintf("%s is no free address of the service range %s", d.ServiceIP, services), "remove it, or give one", spec.DNSServiceIP, spec.ServiceRange)
	}
	if wanted := dnsAutoscaler.Get(r); r.LiveNetwork().Autoscaled {
		d.Replicas = 0
	} else if wanted && !r.Static {
		r.Warn("spray installs no autoscaler, so the number of CoreDNS pods is fixed", "use dns_min_replicas", dnsAutoscaler)
	}
}

func dnsCache(r *spec.Reader, c *spec.Cluster, d Settings) *Cache {
	if !cacheEnabled.Get(r) {
		return nil
	}
	cache := &Cache{
		IP: spec.CacheIP.Get(r), Image: cacheRepo.Or(r, spec.KubeRepo.Get(r)+"/dns/k8s-dns-node-cache") + ":" + cacheTag.Get(r),
		HealthPort: cacheHealthPort.Get(r), MetricsPort: cacheMetricsPort.Get(r), MetricsOnNode: cacheMetricsHost.Get(r),
		App: cmp.Or(r.LiveNetwork().Cache.App, "node-local-dns"),
		CPU: cacheCPU.Get(r), Memory: cacheMemory.Get(r), MemoryLimit: cacheMemoryLimit.Get(r),
		Pinned: r.IsSet(cacheRepo) || r.IsSet(cacheTag),
		Sized:  r.IsSet(cacheCPU) || r.IsSet(cacheMemory) || r.IsSet(cacheMemoryLimit),
	}
	if running := r.LiveNetwork().Cache.Image; running != "" && !cache.Pinned {
		cache.Image = running
	}
	cache.Zones = zones(r, cacheZones, []netip.Addr{cache.IP}, d.Domain, "in-addr.arpa", "ip6.arpa")
	if running := r.LiveNetwork().Cache.IP; running.IsValid() && running != cache.IP {
		r.Refuse(fmt.Sprintf("cannot change while pods ask the cache, which has %s while the inventory has %s", running, cache.IP),
			fmt.Sprintf("put %s back, or turn the cache off first", running), spec.CacheIP)
	}
	taken := slices.Contains(d.Resolvers, cache.IP) || cache.IP == c.API.ServiceIP || c.Network.Pods.Contains(cache.IP)
	if taken || slices.ContainsFunc(c.Hosts, func(h *spec.Host) bool { return h.IP == cache.IP }) {
		r.Refuse(fmt.Sprintf("%s is in use for something else, and every node would claim it", cache.IP), "give a link-local address", spec.CacheIP)
	}
	return cache
}

// zones refuses what would keep the server from starting. served are the zones that it has already.
func zones(r *spec.Reader, v *vars.Variable[[]Zone], own []netip.Addr, served ...string) []Zone {
	zones := v.Get(r)
	for _, z := range zones {
		checkForwarding(r, z.Servers, own, v)
		for _, name := range z.Names {
			if name = ZoneName(name); slices.Contains(served, name) {
				r.Refuse(fmt.Sprintf("names %s, which is served already", name), "list each zone once, and none of the cluster's own", v)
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

func checkForwarding(r *spec.Reader, servers []string, own []netip.Addr, by vars.Var) {
	for _, server := range servers {
		if ip := serverAddress(server).Addr(); ip.IsLoopback() || slices.Contains(own, ip) {
			r.Refuse(fmt.Sprintf("holds %s, so CoreDNS would forward queries to itself", server), "give resolvers outside the cluster", by)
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

// Role runs the cluster's DNS.
type Role struct{}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	if running := r.LiveNetwork().Cache.IP; running.IsValid() {
		r.Observe(cacheEnabled, "true")
		r.Observe(spec.CacheIP, running.String())
	}
	d := spec.SetPart(c, readSettings(r, c))
	if c.DNS.PodResolvers = d.Resolvers; d.Cache != nil {
		c.DNS.PodResolvers = []netip.Addr{d.Cache.IP}
	}
	settleUpstreams(r, d, r.Nodes())
	for _, h := range r.Nodes() {
		d.Nodes[h.Name] = nodeDNS(h, *d)
	}
}

// Of returns the settings of c's DNS.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }
