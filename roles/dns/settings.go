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
	// MountsUpstreams has CoreDNS and its cache read each node's upstreamFile, since the nodes' own resolvers lead back to them.
	MountsUpstreams bool
	// EveryNode says that the run will converge every node.
	EveryNode bool
	// Nodes has the surveyed nodes, by name.
	Nodes map[string]NodeDNS

	// addresses are all that may lead to the cluster's DNS, also by a cache that is off.
	addresses []netip.Addr
	// shieldsPods has kubelets give the upstreamFile to all pods, as long as the DNS pods cannot mount it.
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
	// Sized says that the inventory sets CPU, Memory or MemoryLimit.
	Sized bool
	// Pinned says that the inventory names the image or its tag.
	Pinned bool
}

var (
	dnsMode = vars.Declare(spec.NetworkVars, vars.OneOf("coredns", "manual", "none", "coredns_dual", "kubedns", "dnsmasq_kubedns"), "dns_mode", "coredns",
		"Which DNS the cluster gets. With `manual` or `none` spray runs no CoreDNS. The last three values warn, and get one CoreDNS.")
	dnsManual   = vars.Declare(spec.NetworkVars, vars.ListOf("a list of addresses", vars.IPv4), "manual_dns_server", "", "The pods' resolvers with `dns_mode: manual`.")
	dnsReplicas = vars.Declare(spec.NetworkVars, vars.Positive, "dns_min_replicas dns_replicas", "2",
		"The number of CoreDNS pods, at most one a node.")
	dnsAutoscaler = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_dns_autoscaler", "false",
		"spray installs no DNS autoscaler, so true only warns. One that the cluster has keeps setting the number of pods.")
	dnsZones = vars.Declare(spec.NetworkVars, zoneList, "coredns_external_zones", "", "Zones that CoreDNS forwards to servers of their own.")

	cacheEnabled    = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_nodelocaldns", "false", "Run a DNS cache on each node. Unset, a cluster that has one keeps it.")
	cacheHealthPort = vars.Declare(spec.NetworkVars, vars.Port, "nodelocaldns_health_port", "9254",
		"The port of the DNS cache's health check, on `nodelocaldns_ip`.")
	cacheMetricsPort = vars.Declare(spec.NetworkVars, vars.Port, "nodelocaldns_prometheus_port", "9253", "The port of the DNS cache's metrics.")
	cacheMetricsHost = vars.Declare(spec.NetworkVars, vars.Boolean, "nodelocaldns_bind_metrics_host_ip", "false",
		"Serve the DNS cache's metrics only on the node's address.")
	cacheZones = vars.Declare(spec.NetworkVars, zoneList, "nodelocaldns_external_zones", "",
		"Zones that the DNS cache forwards to servers of their own.")
	cacheRepo = vars.Declare(spec.NetworkVars, vars.ImageName, "nodelocaldns_image_repo", "",
		"The repository of the DNS cache's image. The default is `dns/k8s-dns-node-cache` under `kube_image_repo`.")
	cacheTag = vars.Declare(spec.NetworkVars, vars.ImageTag, "nodelocaldns_image_tag nodelocaldns_version", "1.25.0",
		"The tag of the DNS cache's image.")
	cacheCPU    = vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_cpu_requests", "100m", "The CPU request of each DNS cache pod.")
	cacheMemory = vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_memory_requests", "70Mi",
		"The memory request of each DNS cache pod.")
	cacheMemoryLimit = vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_memory_limit", "200Mi", "The memory limit of each DNS cache pod.")

	resolverMode = vars.Declare(spec.SystemVars, vars.OneOf("host_resolvconf", "none", "docker_dns"), "resolvconf_mode", "none",
		"`host_resolvconf` has the node itself resolve the cluster's names; `docker_dns` is as `none`. Unset, a node stays as it is.")
	resolverServers = vars.Declare(spec.SystemVars, vars.ListOf("a list of addresses", vars.AnyIP), "nameservers", "",
		"Servers that a node asks after the cluster's DNS and before its own, with `resolvconf_mode: host_resolvconf`.")
	resolverSearch = vars.Declare(spec.SystemVars, vars.ListOf("a list of domains", vars.DNSName), "searchdomains", "",
		"More domains that a node searches, with `resolvconf_mode: host_resolvconf`.")
	resolverBare = vars.Declare(spec.SystemVars, vars.Boolean, "remove_default_searchdomains", "false",
		"Leave the cluster's domains out of a node's search list, with `resolvconf_mode: host_resolvconf`.")
	resolverDots = vars.Declare(spec.SystemVars, vars.Between("a number up to 15", 0, 15), "ndots", "2",
		"The `ndots` option of a node's resolver, with `resolvconf_mode: host_resolvconf`. systemd-resolved has no such option.")
)

// rewriteRule accepts only a rule that cannot open or close a block, or hide the rest of its line.
var rewriteRule = vars.TextWhere("the arguments of a rewrite rule, with no block", func(s string) bool {
	return s != "" && strings.Count(s, `"`)%2 == 0 && !strings.Contains(s, "#") &&
		!slices.ContainsFunc(strings.Fields(s), func(word string) bool { return word == "{" || word == "}" })
})

var zoneList = vars.ListOf("a list of {zones, nameservers, cache, rewrite}", vars.RecordOf("{zones, nameservers, cache, rewrite}", func(rec *vars.Record) Zone {
	z := Zone{
		Names:    vars.Need(rec, "zones", vars.ListOf("a list", vars.Matching("a zone such as example.com", `([a-z]+://)?[\w-]+(\.[\w-]+)*\.?(/\d+)?(:\d+)?`))),
		Servers:  vars.Need(rec, "nameservers", vars.ListOf("a list", vars.IPAndPort)),
		Cache:    vars.Take(rec, "cache", vars.Count),
		Rewrites: vars.Take(rec, "rewrite", vars.ListOf("a list", rewriteRule)),
	}
	if !rec.Has("cache") {
		z.Cache = 30
	}
	rec.Refuse(len(z.Names) == 0 || len(z.Servers) == 0, "has no zones, or no nameservers", "give at least one of each")
	return z
}))

func init() {
	vars.Ignored("enable_nodelocaldns_secondary", "off", "spray runs one DNS cache on a node, with no standby", "set false")
	vars.Ignored(`coredns_additional_configs coredns_rewrite_block dns_etchosts dns_upstream_forward_extra_opts enable_coredns_k8s_external
		enable_coredns_k8s_endpoint_pod_names nodelocaldns_additional_configs`, "off", "the configuration of CoreDNS and its cache has no such part", "remove it")
	vars.Ignored(`deploy_coredns=on coredns_replicas=2 coredns_svc_name=coredns coredns_ordinal_suffix coredns_affinity coredns_deployment_nodeselector=kubernetes.io/os:linux coredns_default_zone_cache_block
		coredns_pod_disruption_budget coredns_additional_error_config coredns_kubernetes_extra_domains coredns_kubernetes_extra_opts enable_coredns_reverse_dns_lookups=on
		old_dns_domains dns_cpu_requests=100m dns_cpu_limit dns_memory_limit=300Mi dns_memory_requests=70Mi dns_extra_tolerations nodelocaldns_ds_nodeselector=kubernetes.io/os:linux dns_servers
		kube_dns_servers`, "off", "spray does not pass it on to the cluster's DNS", "remove it; dns_mode and dns_min_replicas say what runs")
	vars.Ignored("cloud_resolver disable_host_nameservers disable_ipv6_dns dns_attempts=2 dns_timeout=2 systemd_resolved_disable_stub_listener", "off",
		"spray does not write this part of a host's resolver", "remove it")
}

// Role runs the cluster's DNS.
type Role struct{}

// Configure reads the variables of the cluster's DNS, and of each node's resolver.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	if running := r.LiveNetwork().Cache.IP; running.IsValid() {
		r.Observe(cacheEnabled, "true")
		r.Observe(spec.CacheIP, running.String())
	}
	d := spec.SetPart(c, readSettings(r, c))
	if c.DNS.PodResolvers = d.Resolvers; d.Cache != nil {
		c.DNS.PodResolvers = []netip.Addr{d.Cache.IP}
	}
	chooseUpstreams(r, d, r.Nodes())
	for _, h := range r.Nodes() {
		d.Nodes[h.Name] = readNode(h, *d)
	}
}

// Of returns the settings of c's DNS.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }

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
		readCoreDNS(r, &d, services)
	}
	d.Cache = readCache(r, c, d)
	if d.CoreDNS || d.Cache != nil {
		checkForwarding(r, d.Upstreams, d.addresses, spec.DNSUpstreams)
	}
	return d
}

func readCoreDNS(r *spec.Reader, d *Settings, services netip.Prefix) {
	d.CoreDNS, d.Resolvers, d.Zones = true, []netip.Addr{d.ServiceIP}, readZones(r, dnsZones, d.addresses)
	if usable := services.Contains(d.ServiceIP.Next()) && spec.NthAddress(services, 1).Less(d.ServiceIP); !usable && r.ServiceRangeKnown() && r.IsSet(spec.DNSServiceIP) {
		r.Refuse(fmt.Sprintf("%s is no free address of the service range %s", d.ServiceIP, services), "remove it, or give one", spec.DNSServiceIP, spec.ServiceRange)
	}
	if wanted := dnsAutoscaler.Get(r); r.LiveNetwork().Autoscaled {
		d.Replicas = 0
	} else if wanted && !r.Static {
		r.Warn("spray installs no autoscaler, so the number of CoreDNS pods is fixed", "use dns_min_replicas", dnsAutoscaler)
	}
}

func readCache(r *spec.Reader, c *spec.Cluster, d Settings) *Cache {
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
	cache.Zones = readZones(r, cacheZones, []netip.Addr{cache.IP}, d.Domain, "in-addr.arpa", "ip6.arpa")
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

// readZones returns the zones of v, and refuses those that would keep the server from starting. served are the zones that it has already.
func readZones(r *spec.Reader, v *vars.Variable[[]Zone], own []netip.Addr, served ...string) []Zone {
	zones := v.Get(r)
	for _, z := range zones {
		checkForwarding(r, z.Servers, own, v)
		for _, name := range z.Names {
			if name = zoneName(name); slices.Contains(served, name) {
				r.Refuse(fmt.Sprintf("names %s, which is served already", name), "list each zone once, and none of the cluster's own", v)
			}
			served = append(served, name)
		}
	}
	return zones
}

// zoneName returns the canonical spelling of a zone.
func zoneName(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(name), "dns://"), ":53"), ".")
}

// checkForwarding refuses servers that are a loopback address or one of the cluster's own.
func checkForwarding(r *spec.Reader, servers []string, own []netip.Addr, by vars.Var) {
	for _, server := range servers {
		if ip := serverAddress(server).Addr(); ip.IsLoopback() || slices.Contains(own, ip) {
			r.Refuse(fmt.Sprintf("holds %s, so CoreDNS would forward queries to itself", server), "give resolvers outside the cluster", by)
		}
	}
}

// serverAddress parses a value of the kind vars.IPAndPort. The default port is 53.
func serverAddress(server string) netip.AddrPort {
	if ip, err := netip.ParseAddr(server); err == nil {
		return netip.AddrPortFrom(ip, 53)
	}
	return netip.MustParseAddrPort(server)
}
