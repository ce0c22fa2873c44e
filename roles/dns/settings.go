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
	// Exactly says that Replicas is not capped.
	Exactly bool
	// Servers are CoreDNS's one or two Deployments, if spray runs it.
	Servers []Server
	Pods    Pods
	Options Options
	// MaxUnavailable is that of its disruption budget, or empty for none.
	MaxUnavailable string
	Autoscaler     *Autoscaler // nil when spray keeps none
	// DropsAutoscaler says that the cluster has one, and is not to.
	DropsAutoscaler bool
	Zones           []Zone
	Cache           *Cache // nil when it is off
	App             string // the k8s-app label of CoreDNS's pods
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

// Server is a Deployment of CoreDNS, with its Service.
type Server struct {
	Suffix       string // of its objects' names
	Service, App string
	IP           netip.Addr
}

// Deployment returns its name, which is also that of its disruption budget.
func (s Server) Deployment() string { return "coredns" + s.Suffix }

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
	App        string
	Pods       Pods
	Additional Fragment
	Standby    *Standby // nil when it is off
	// Pinned says that the inventory names the image or its tag.
	Pinned bool
}

// Standby holds the settings of a second cache on each node, which shares the first one's address and port.
type Standby struct {
	HealthPort, MetricsPort int
	Linger                  int // seconds for which it still answers once it is told to stop
}

var (
	dnsMode = vars.Declare(spec.NetworkVars, vars.OneOf("coredns", "manual", "none", "coredns_dual", "kubedns", "dnsmasq_kubedns"), "dns_mode", "coredns",
		"Which DNS the cluster gets. With `manual` or `none` spray runs no CoreDNS. `coredns_dual` runs a second one at `skydns_server_secondary`. The last two values warn, and get CoreDNS.")
	dnsManual   = vars.Declare(spec.NetworkVars, vars.ListOf("a list of addresses", vars.IP), "manual_dns_server", "", "The pods' resolvers with `dns_mode: manual`.")
	dnsReplicas = vars.Declare(spec.NetworkVars, vars.Positive, "dns_min_replicas dns_replicas", "2",
		"The number of CoreDNS pods, at most one a node. With the DNS autoscaler it is the least number.")
	exactReplicas = vars.Declare(spec.NetworkVars, vars.Positive, "coredns_replicas", "2",
		"The number of CoreDNS pods where there is no DNS autoscaler. Unset, `dns_min_replicas` decides.")
	deployCoreDNS = vars.Declare(spec.NetworkVars, vars.Boolean, "deploy_coredns", "true", "false leaves CoreDNS to you. Pods still ask `skydns_server`.")
	serviceName   = vars.Declare(spec.NetworkVars, vars.Matching("a Service's name", `[a-z]([a-z0-9-]{0,51}[a-z0-9])?`), "coredns_svc_name", "coredns", "The name of CoreDNS's Service.")
	secondaryIP   = vars.Declare(spec.NetworkVars, vars.AnyIP, "skydns_server_secondary", "",
		"The address of the second CoreDNS of `dns_mode: coredns_dual`. The default is the fourth address of the service range.")
	budgetOn = vars.Declare(spec.NetworkVars, vars.Boolean, "coredns_pod_disruption_budget", "",
		"Whether CoreDNS has a disruption budget. Unset, it has one that lets a drain evict one pod at a time.")
	budgetSize = vars.Declare(spec.NetworkVars, vars.Matching("a number or a percentage", `0|[1-9]\d{0,8}|(100|[1-9]?\d)%`), "coredns_pod_disruption_budget_max_unavailable", "",
		"How many CoreDNS pods a drain may evict at a time. The default is 30% with `coredns_pod_disruption_budget: true`, and else 1.")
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

	standbyOn = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_nodelocaldns_secondary", "false",
		"Run a second DNS cache on each node, which answers while the first is replaced.")
	standbyHealthPort  = vars.Declare(spec.NetworkVars, vars.Port, "nodelocaldns_second_health_port", "9256", "The port of the second DNS cache's health check.")
	standbyMetricsPort = vars.Declare(spec.NetworkVars, vars.Port, "nodelocaldns_secondary_prometheus_port", "9255", "The port of the second DNS cache's metrics.")
	standbyLinger      = vars.Declare(spec.NetworkVars, vars.Between("seconds, up to 3600", 0, 3600), "nodelocaldns_secondary_skew_seconds", "5",
		"How long the second DNS cache still answers once it is told to stop.")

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
	resolverTimeout = vars.Declare(spec.SystemVars, vars.Positive, "dns_timeout", "2",
		"The seconds that a node waits for each name server, with `resolvconf_mode: host_resolvconf`. systemd-resolved has no such option.")
	resolverAttempts = vars.Declare(spec.SystemVars, vars.Positive, "dns_attempts", "2",
		"How often a node tries its name servers, with `resolvconf_mode: host_resolvconf`. systemd-resolved has no such option.")
	resolverCloud = vars.Declare(spec.SystemVars, vars.ListOf("a list of addresses", vars.AnyIP), "cloud_resolver", "",
		"Servers that a node asks after `nameservers`, with `resolvconf_mode: host_resolvconf`.")
	resolverOnly = vars.Declare(spec.SystemVars, vars.Boolean, "disable_host_nameservers", "false",
		"Leave out the name servers that a node had, with `resolvconf_mode: host_resolvconf`. systemd-resolved still asks those of its links.")
	resolverNoStub = vars.Declare(spec.SystemVars, vars.Boolean, "systemd_resolved_disable_stub_listener", "false",
		"Keep systemd-resolved from listening on 127.0.0.53, with `resolvconf_mode: host_resolvconf`.")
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
	vars.Ignored("coredns_ordinal_suffix", "off", "spray names CoreDNS's objects coredns and coredns-secondary", "remove it; for a second CoreDNS, set dns_mode: coredns_dual")
	vars.Ignored("dns_servers kube_dns_servers", "off", "they are for Docker's own containers, and spray does not configure Docker", "remove it; dns_mode says what pods ask")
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
	live := r.LiveNetwork()
	d := Settings{DNS: c.DNS, Upstreams: spec.DNSUpstreams.Get(r), Replicas: dnsReplicas.Get(r)}
	d.Nodes, d.addresses = map[string]NodeDNS{}, []netip.Addr{d.ServiceIP, spec.CacheIP.Get(r), live.Cache.IP}
	d.App, d.EveryNode = cmp.Or(live.DNSApp, "kube-dns"), r.Seen.EveryNode
	// A Service that the inventory names is spray's, whatever its name.
	other := vars.If(r.IsSet(serviceName) && live.DNSApp != "", "", live.OtherDNS)
	switch mode := dnsMode.Get(r); {
	case mode == "none":
		return d
	case mode == "manual":
		if d.Resolvers = dnsManual.Get(r); len(d.Resolvers) == 0 {
			r.Refuse("is manual, but manual_dns_server is unset", "set it to the resolver that pods should use", dnsMode, dnsManual)
		}
	case !deployCoreDNS.Get(r):
		d.Resolvers = []netip.Addr{d.ServiceIP}
	case other != "":
		d.Resolvers = []netip.Addr{d.ServiceIP}
		r.Add(r.Warnings, vars.Problem{Cause: fmt.Sprintf("spray cannot take over the cluster's DNS (%s), so it neither changes nor upgrades it", other),
			Fix: "to have spray's CoreDNS at the same address, delete its Deployment and its Service, and run `spray cluster`"})
	default:
		if mode != "coredns" && mode != "coredns_dual" {
			r.Warn(fmt.Sprintf("spray has no %s, and runs CoreDNS", mode), "set coredns", dnsMode)
		}
		readCoreDNS(r, c, &d)
	}
	if !d.CoreDNS && cacheEnabled.Get(r) {
		d.Options = readSharedOptions(r)
	}
	d.Cache = readCache(r, c, d)
	if d.CoreDNS || d.Cache != nil {
		checkForwarding(r, d.Upstreams, d.addresses, spec.DNSUpstreams)
	}
	return d
}

func readCoreDNS(r *spec.Reader, c *spec.Cluster, d *Settings) {
	services := c.Network.Services
	checkFree := func(ip netip.Addr, by vars.Var) {
		if usable := services.Contains(ip.Next()) && spec.NthAddress(services, 1).Less(ip); !usable && r.ServiceRangeKnown() && r.IsSet(by) {
			r.Refuse(fmt.Sprintf("%s is no free address of the service range %s", ip, services), "remove it, or give one", by, spec.ServiceRange)
		}
	}
	first := Server{Service: serviceName.Get(r), App: d.App, IP: d.ServiceIP}
	d.CoreDNS, d.Servers, d.Resolvers = true, []Server{first}, []netip.Addr{first.IP}
	checkFree(first.IP, spec.DNSServiceIP)
	if dnsMode.Get(r) == "coredns_dual" {
		given, _ := netip.ParseAddr(secondaryIP.Get(r))
		ip := cmp.Or(given, spec.NthAddress(services, 4))
		if checkFree(ip, secondaryIP); ip == first.IP {
			r.Refuse(fmt.Sprintf("gives both CoreDNS servers %s", ip), "set skydns_server_secondary to another address", secondaryIP, spec.DNSServiceIP)
		}
		d.Servers = append(d.Servers, Server{Suffix: secondary, Service: first.Service + secondary, App: first.App + secondary, IP: ip})
		d.Resolvers, d.addresses = append(d.Resolvers, ip), append(d.addresses, ip)
	}
	d.Zones, d.Pods, d.Options = readZones(r, dnsZones, d.addresses), coreDNSPods.read(r), readSharedOptions(r)
	readOptions(r, c, &d.Options)
	readReplicas(r, c, d)
}

// readReplicas decides what sets the number of CoreDNS pods, and how many of them a drain may evict.
func readReplicas(r *spec.Reader, c *spec.Cluster, d *Settings) {
	running := r.LiveNetwork().Autoscaled
	d.Autoscaler, d.DropsAutoscaler = readAutoscaler(r, c), running && !autoscalerOn.Or(r, true)
	if exact, set := exactReplicas.Lookup(r); d.Autoscaler != nil || running && !d.DropsAutoscaler {
		if d.Replicas = 0; exact != exactReplicas.Preset {
			r.Warn("has no effect while the autoscaler sets the number of pods", "use dns_min_replicas, or set enable_dns_autoscaler: false", exactReplicas)
		}
	} else if set {
		d.Replicas, d.Exactly = exact, true
	}
	on, stated := budgetOn.Lookup(r)
	if size := budgetSize.Or(r, vars.If(on, "30%", "1")); on || !stated {
		d.MaxUnavailable = size
	}
	if strings.TrimSuffix(d.MaxUnavailable, "%") == "0" {
		r.Warn("keeps every drain of a node with CoreDNS from ending", "allow at least one pod", budgetSize)
	}
}

func readCache(r *spec.Reader, c *spec.Cluster, d Settings) *Cache {
	if !cacheEnabled.Get(r) {
		return nil
	}
	cache := &Cache{
		IP: spec.CacheIP.Get(r), Image: cacheRepo.Or(r, spec.KubeRepo.Get(r)+"/dns/k8s-dns-node-cache") + ":" + cacheTag.Get(r),
		HealthPort: cacheHealthPort.Get(r), MetricsPort: cacheMetricsPort.Get(r), MetricsOnNode: cacheMetricsHost.Get(r),
		App:  cmp.Or(r.LiveNetwork().Cache.App, "node-local-dns"),
		Pods: cachePods.read(r), Additional: cacheAdditional.Get(r),
		Pinned: r.IsSet(cacheRepo) || r.IsSet(cacheTag),
	}
	checkPlugins(r, d.Options.singlePlugins("cache"), cacheAdditional)
	if standbyOn.Get(r) {
		cache.Standby = &Standby{HealthPort: standbyHealthPort.Get(r), MetricsPort: standbyMetricsPort.Get(r), Linger: standbyLinger.Get(r)}
		if ports := []int{cache.HealthPort, cache.MetricsPort, cache.Standby.HealthPort, cache.Standby.MetricsPort}; len(distinct(ports)) < len(ports) {
			r.Refuse("gives the two DNS caches a port twice", "give each health check and each cache's metrics a port of its own",
				standbyHealthPort, standbyMetricsPort, cacheHealthPort, cacheMetricsPort)
		}
	}
	if running := r.LiveNetwork().Cache.Image; running != "" && !cache.Pinned {
		cache.Image = running
	}
	cache.Zones = readZones(r, cacheZones, []netip.Addr{cache.IP}, d.Domain, "in-addr.arpa", "ip6.arpa")
	if running := r.LiveNetwork().Cache.IP; running.IsValid() && running != cache.IP {
		r.Refuse(fmt.Sprintf("cannot change while pods ask the cache, which has %s while the inventory has %s", running, cache.IP),
			fmt.Sprintf("put %s back, or turn the cache off first", running), spec.CacheIP)
	}
	if !vars.If(cache.IP.Is6(), c.Network.IPv6(), c.Network.IPv4()).Used() {
		r.Refuse(fmt.Sprintf("the DNS cache is at %s, and pods have no address of that IP family", cache.IP),
			"set enable_nodelocaldns: false, or give nodelocaldns_ip an unused address of the cluster's family", spec.CacheIP, cacheEnabled)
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
		// A name that is rewritten to one of the cluster's comes back to another server block.
		checkForwarding(r, z.Servers, vars.If(v == dnsZones && len(z.Rewrites) > 0, nil, own), v)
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
