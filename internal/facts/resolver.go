package facts

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/engine/steps"
)

// The files by which a host's resolver is pointed at the cluster's DNS. The drop-ins sort last, and so win.
const (
	ResolvConf           = "/etc/resolv.conf"
	ResolvedServers      = "/run/systemd/resolve/resolv.conf"
	ResolvedDropIn       = "/etc/systemd/resolved.conf.d/zz-spray.conf"
	NetworkManagerDropIn = "/etc/NetworkManager/conf.d/zz-spray-dns.conf"

	// DisabledLine goes before a line of ResolvConf that spray's own stands in for.
	DisabledLine = "# disabled by spray: "
)

// Manager is what writes a host's ResolvConf.
type Manager int

// The managers that spray can point at the cluster's DNS.
const (
	PlainFile Manager = iota
	Resolved
	NetworkManager
)

// Resolver is a host's resolver as it would be without spray.
type Resolver struct {
	Manager Manager
	// UsesClusterDNS says that spray has pointed it at the cluster's DNS.
	UsesClusterDNS bool
	Servers        []netip.Addr
	Search         []string
	// Global are the servers of systemd-resolved's own configuration, as they are written there.
	Global []string
}

// Nameservers returns the servers that a resolv.conf names.
func Nameservers(resolvConf string) []netip.Addr {
	var servers []netip.Addr
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err == nil {
				servers = append(servers, server)
			}
		}
	}
	return servers
}

// WithoutSpray returns the content of ResolvConf as the operator has it.
func WithoutSpray(content string) string {
	return strings.ReplaceAll(steps.Block()(content), DisabledLine, "")
}

func parseResolver(r report) Resolver {
	file := strings.Join(r[ResolvConf], "\n") + "\n"
	own := WithoutSpray(file)
	found := Resolver{
		UsesClusterDNS: own != file || len(r[ResolvedDropIn])+len(r[NetworkManagerDropIn]) > 0,
		Servers:        Nameservers(own), Search: searchList(own),
	}
	stub := slices.Contains(found.Servers, netip.AddrFrom4([4]byte{127, 0, 0, 53}))
	switch {
	case len(r[ResolvedServers]) > 0 && (stub || strings.Contains(file, "man:systemd-resolved")):
		found.fromResolved(r)
	case len(r["nmcli"]) > 0:
		found.fromNetworkManager(r["nmcli"])
	}
	return found
}

// searchList returns the domains of the last line that gives any.
func searchList(resolvConf string) (domains []string) {
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) > 1 && (fields[0] == "search" || fields[0] == "domain") {
			domains = slices.DeleteFunc(fields[1:], func(domain string) bool { return domain == "." })
		}
	}
	return domains
}

// setting appends the values of a systemd list setting in lines to those before it. An empty assignment clears them.
func setting(values, lines []string, key string) []string {
	for _, line := range lines {
		if name, value, _ := strings.Cut(line, "="); strings.TrimSpace(name) == key {
			if values = append(values, strings.Fields(value)...); strings.TrimSpace(value) == "" {
				values = nil
			}
		}
	}
	return values
}

func (found *Resolver) fromResolved(r report) {
	*found = Resolver{Manager: Resolved, UsesClusterDNS: found.UsesClusterDNS}
	for _, source := range slices.Sorted(maps.Keys(r)) {
		if strings.HasPrefix(source, "/etc/systemd/resolved.conf") && source != ResolvedDropIn {
			found.Global = setting(found.Global, r[source], "DNS")
		}
	}
	merged := strings.Join(r[ResolvedServers], "\n")
	servers, domains := setting(nil, r[ResolvedDropIn], "DNS"), setting(nil, r[ResolvedDropIn], "Domains")
	found.Servers = slices.DeleteFunc(Nameservers(merged), func(a netip.Addr) bool {
		isIt := func(entry string) bool { return entry == a.String() || strings.HasPrefix(entry, a.String()+"#") }
		return slices.ContainsFunc(servers, isIt) && !slices.ContainsFunc(found.Global, isIt)
	})
	found.Search = slices.DeleteFunc(searchList(merged), func(domain string) bool { return slices.Contains(domains, domain) })
}

// fromNetworkManager takes the connections' servers and domains if they give any, since spray's global settings hide them from the file.
func (found *Resolver) fromNetworkManager(lines []string) {
	connections := Resolver{Manager: NetworkManager, UsesClusterDNS: found.UsesClusterDNS}
	for _, line := range lines {
		field, value, _ := strings.Cut(line, ":")
		field, _, _ = strings.Cut(field, "[")
		server, err := netip.ParseAddr(strings.ReplaceAll(value, `\`, ""))
		switch {
		case strings.HasSuffix(field, ".DNS") && err == nil && (server.Is4() || !server.IsLinkLocalUnicast()):
			connections.Servers = append(connections.Servers, server)
		case (strings.HasSuffix(field, ".DOMAIN") || strings.HasSuffix(field, ".SEARCHES")) && !strings.HasPrefix(value, "~"):
			connections.Search = append(connections.Search, strings.Fields(value)...)
		}
	}
	if found.Manager = NetworkManager; len(connections.Servers) > 0 {
		*found = connections
	}
}
