package dns

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// NodeDNS is how one node and its pods resolve names.
type NodeDNS struct {
	// Upstreams is the node's upstreamFile, if it needs one.
	Upstreams *spec.File
	// Resolver points the host itself at the cluster's DNS. It is nil for a host that is to keep its own.
	Resolver *Resolver
}

// Resolver is what spray adds to a host's resolver.
type Resolver struct {
	// Own is the host's, less whatever leads to the cluster.
	Own facts.Resolver
	// Cluster is asked first, then Servers, then the host's own.
	Cluster netip.Addr
	Servers []netip.Addr
	Search  []string
	// Dots, Timeout and Attempts are the options of those names.
	Dots, Timeout, Attempts int
	// Only says that the host's own servers are left out.
	Only bool
	// NoStub keeps systemd-resolved from listening.
	NoStub bool
	// Obsolete are the cluster's addresses, which no other line may name.
	Obsolete []netip.Addr
}

// readNode decides how the node and its pods resolve names.
func readNode(h spec.HostReader, d Settings) (node NodeDNS) {
	h.PodDNS = spec.PodDNS{Servers: d.Resolvers, Forwarded: d.CoreDNS && len(d.Upstreams) == 0}
	if node.Resolver, node.Upstreams = readResolver(h, d); node.Upstreams != nil && d.shieldsPods {
		h.PodDNS.ResolvConf = node.Upstreams.Path
	}
	// Without the stub, /etc/resolv.conf is this file. The kubelet's setting must not follow that change in the next run.
	if node.Resolver != nil && node.Resolver.NoStub && h.PodDNS.ResolvConf == "" && !h.IsSet(spec.KubeletResolvConf) {
		h.PodDNS.ResolvConf = facts.ResolvedServers
	}
	switch asks := h.LiveNetwork().Resolvers; {
	case d.Cache == nil:
	case asks != nil && slices.Contains(asks(h.Name), d.Cache.IP):
		h.PodDNS.Servers = []netip.Addr{d.Cache.IP}
	case !h.Static:
		h.PodDNS.Cache = d.Cache.IP
	}
	return node
}

// upstreamFile returns the file in which a node lists the resolvers outside the cluster, if its own list begins with the cluster's DNS.
func upstreamFile(p layout.Paths) string { return path.Join(p.Config, "resolv.conf") }

// chooseUpstreams decides how the DNS pods are kept from forwarding to themselves. They mount a file
// once a run has written it on every node. Pods that use their node's resolver then get the cluster's names too.
func chooseUpstreams(r *spec.Reader, d *Settings, hosts []spec.HostReader) {
	if !d.forwards() {
		return
	}
	d.MountsUpstreams = r.LiveNetwork().MountsUpstreams && !d.EveryNode
	unshielded := false
	for _, h := range hosts {
		if h.Facts == nil || !h.IsNode() {
			continue
		}
		_, inCluster := outsideCluster(h.Facts.Resolver, *d)
		d.MountsUpstreams = d.MountsUpstreams || d.EveryNode && (inCluster || steers(h, *d))
		// Where pods have their node's resolver already, they keep it.
		given := r.Seen.Kept[h.Name].ResolvConf
		unshielded = unshielded || (inCluster || h.Facts.Resolver.UsesClusterDNS) && (given == facts.ResolvConf || given == facts.ResolvedServers)
	}
	d.shieldsPods = !d.MountsUpstreams && !unshielded
}

// forwards reports whether spray's DNS pods forward to the nodes' resolvers.
func (d Settings) forwards() bool { return (d.CoreDNS || d.Cache != nil) && len(d.Upstreams) == 0 }

// steers reports whether the host's own resolver is to ask the cluster's DNS.
func steers(h spec.HostReader, d Settings) bool {
	mode, chosen := resolverMode.Lookup(h)
	return (mode == "host_resolvconf" || !chosen && h.Facts.Resolver.UsesClusterDNS) && len(d.Resolvers) > 0
}

// readResolver returns what spray adds to the host's resolver, and the host's upstreamFile. Either may be nil.
func readResolver(h spec.HostReader, d Settings) (*Resolver, *spec.File) {
	r := h.Reader
	resolverMode.Check(r)
	var added []string
	for _, v := range []*vars.Variable[[]string]{resolverServers, resolverCloud} {
		added = append(added, v.Get(r)...)
		checkForwarding(r, slices.DeleteFunc(v.Get(r), func(s string) bool { return serverAddress(s).Addr().IsLoopback() }), d.addresses, v)
	}
	search, bare := resolverSearch.Get(r), resolverBare.Get(r)
	resolver := &Resolver{Dots: resolverDots.Get(r), Timeout: resolverTimeout.Get(r), Attempts: resolverAttempts.Get(r),
		Only: resolverOnly.Get(r), NoStub: resolverNoStub.Get(r), Obsolete: d.addresses}
	if h.Facts == nil {
		return nil, nil
	}
	own, inCluster := outsideCluster(h.Facts.Resolver, d)
	steer := steers(h, d)
	if !steer && !inCluster && len(added)+len(search) > 0 {
		r.Warn("has no effect while the host's resolver is left alone", "set resolvconf_mode: host_resolvconf", resolverServers, resolverSearch, resolverCloud)
		added, search = nil, nil
	}
	if !steer && !inCluster && !d.MountsUpstreams {
		return nil, nil
	}

	if resolver.Only && steer {
		own.Servers, own.Global = nil, nil
	}
	servers, fallback := plainServers(added), plainServers(d.Upstreams)
	upstreams := listUpstreams(h, d, slices.Concat(servers, own.Servers, fallback), slices.Concat(search, own.Search), steer)
	if !steer {
		return nil, upstreams
	}
	if len(servers)+len(own.Servers) == 0 {
		if servers = fallback; len(servers) == 0 {
			r.Refuse("the host has no resolver of its own, so it would resolve nothing while the cluster is down", "set nameservers", resolverMode)
		}
	}
	// systemd-resolved asks about a search domain only the servers that are listed beside it.
	if own.Manager == facts.Resolved && len(search) > 0 && len(servers)+len(own.Global) == 0 {
		r.Warn("is left out of systemd-resolved, which could not resolve names in those domains while the cluster is down", "set nameservers too", resolverSearch)
		search = nil
	}
	if !bare {
		search = append([]string{"default.svc." + d.Domain, "svc." + d.Domain}, search...)
	}
	resolver.Own, resolver.Cluster, resolver.Servers, resolver.Search = own, d.Resolvers[0], servers, search
	resolver.NoStub = resolver.NoStub && own.Manager == facts.Resolved
	if d.Cache != nil {
		resolver.Cluster = d.Cache.IP
	}
	return resolver, upstreams
}

// outsideCluster takes out of a resolver what another installer has put there, and reports whether there was any.
func outsideCluster(own facts.Resolver, d Settings) (_ facts.Resolver, found bool) {
	isCluster := func(ip netip.Addr) bool { return ip.IsValid() && slices.Contains(d.addresses, ip) }
	found = slices.ContainsFunc(own.Servers, isCluster)
	own.Servers = slices.DeleteFunc(slices.Clone(own.Servers), isCluster)
	own.Global = slices.DeleteFunc(slices.Clone(own.Global), func(server string) bool {
		ip, _ := netip.ParseAddr(server) // one with a port or a name is the operator's
		return isCluster(ip)
	})
	own.Search = slices.DeleteFunc(slices.Clone(own.Search), func(domain string) bool { return strings.HasSuffix("."+domain, ".svc."+d.Domain) })
	return own, found
}

// plainServers returns the servers on port 53, since a resolv.conf cannot name a port.
func plainServers(servers []string) (plain []netip.Addr) {
	for _, server := range servers {
		if address := serverAddress(server); address.Port() == 53 {
			plain = append(plain, address.Addr())
		}
	}
	return plain
}

// listUpstreams returns the host's upstreamFile: a list of servers, a link to the kubelet's own resolv.conf, or nil.
func listUpstreams(h spec.HostReader, d Settings, servers []netip.Addr, search []string, steer bool) *spec.File {
	switch given := spec.KubeletResolvConf.Get(h); {
	case given == "":
	case given != facts.ResolvConf && given != facts.ResolvedServers && given != upstreamFile(h.Paths) && d.MountsUpstreams:
		return &spec.File{Path: upstreamFile(h.Paths), Link: given}
	case given != facts.ResolvConf && given != facts.ResolvedServers:
		return nil
	case !d.MountsUpstreams:
		if steer && d.shieldsPods && !h.Static {
			h.Refuse(given+" will name the cluster's DNS, which would then forward queries to itself",
				"run `spray cluster` on all nodes, or set upstream_dns_servers", spec.KubeletResolvConf)
		}
		return nil
	}
	servers = distinct(slices.DeleteFunc(servers, netip.Addr.IsLoopback))
	if len(servers) == 0 && d.forwards() {
		h.Refuse("the host has no resolver outside itself and the cluster, so the cluster's DNS has nowhere to forward to",
			"set upstream_dns_servers", spec.DNSUpstreams)
	}
	const most = 3 // that the C library and the kubelet take
	content := "# Written by spray: the resolvers outside the cluster, for its pods.\n"
	for _, server := range servers[:min(most, len(servers))] {
		content += "nameserver " + server.String() + "\n"
	}
	if len(search) > 0 {
		content += "search " + strings.Join(distinct(search), " ") + "\n"
	}
	return &spec.File{Path: upstreamFile(h.Paths), Content: []byte(content)}
}

// distinct drops repeats, and keeps the order.
func distinct[T comparable](items []T) (kept []T) {
	for _, item := range items {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// AllServers lists the servers in the order in which they are asked.
func (r *Resolver) AllServers() []netip.Addr {
	return distinct(slices.Concat([]netip.Addr{r.Cluster}, r.Servers, r.Own.Servers))
}

// allSearch lists the domains in the order in which they are searched.
func (r *Resolver) allSearch() []string { return distinct(slices.Concat(r.Search, r.Own.Search)) }
