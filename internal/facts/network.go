package facts

import (
	"encoding/hex"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// route is a route of either IP family. Its gateway and source may be zero.
type route struct {
	to              netip.Prefix
	device          string
	gateway, source netip.Addr
	metric          int
}

func parseNetwork(r report) (addresses []Address, ipv4, ipv6 Address) {
	addresses, routes := fromIP(r["ip"])
	if len(r["ip"]) == 0 {
		addresses, routes = fromProc(r)
	}
	addresses = slices.DeleteFunc(addresses, func(a Address) bool {
		return !a.Prefix.Addr().IsGlobalUnicast() || a.Interface == "kube-ipvs0"
	})
	for i, a := range addresses {
		addresses[i].MTU, _ = strconv.Atoi(r.first("/sys/class/net/" + a.Interface + "/mtu"))
	}
	slices.SortStableFunc(routes, func(a, b route) int { return a.metric - b.metric })
	ipv4 = defaultSource(addresses, routes, netip.Addr.Is4)
	last := route{to: netip.PrefixFrom(netip.IPv6Unspecified(), 0), device: ipv4.Interface}
	return addresses, ipv4, defaultSource(addresses, append(routes, last), netip.Addr.Is6)
}

// defaultSource returns the address from which the host sends along its default route of one family.
func defaultSource(addresses []Address, routes []route, family func(netip.Addr) bool) Address {
	for _, rt := range routes {
		if rt.to.Bits() != 0 || !family(rt.to.Addr()) {
			continue
		}
		// The kernel's own order of choice for a source address.
		for _, suits := range []func(Address) bool{
			func(a Address) bool { return a.Prefix.Addr() == rt.source },
			func(a Address) bool { return a.Interface == rt.device && a.Prefix.Contains(rt.gateway) },
			func(a Address) bool { return a.Interface == rt.device && family(a.Prefix.Addr()) },
		} {
			if i := slices.IndexFunc(addresses, suits); i >= 0 {
				return addresses[i]
			}
		}
	}
	return Address{}
}

// fromIP parses the one-line forms of `ip address` and `ip route show default`. The line "ipv6" comes before that family's routes.
func fromIP(lines []string) (addresses []Address, routes []route) {
	everywhere := netip.IPv4Unspecified()
	for _, line := range lines {
		fields := strings.Fields(line)
		after := func(word string) string {
			if i := slices.Index(fields, word); i >= 0 && i+1 < len(fields) {
				return fields[i+1]
			}
			return ""
		}
		switch {
		case line == "ipv6":
			everywhere = netip.IPv6Unspecified()
		case slices.Contains(fields, "temporary"): // it is gone within days
		case len(fields) > 2 && fields[0] == "default":
			rt := route{to: netip.PrefixFrom(everywhere, 0), device: after("dev")}
			rt.gateway, _ = netip.ParseAddr(after("via"))
			rt.source, _ = netip.ParseAddr(after("src"))
			rt.metric, _ = strconv.Atoi(after("metric"))
			routes = append(routes, rt)
		case len(fields) > 3 && strings.HasPrefix(fields[2], "inet"):
			prefix, err := netip.ParsePrefix(fields[3])
			if err != nil { // one end of a point-to-point link has no length
				addr, _ := netip.ParseAddr(fields[3])
				prefix = netip.PrefixFrom(addr, addr.BitLen())
			}
			addresses = append(addresses, Address{Prefix: prefix, Interface: fields[1]})
		}
	}
	return addresses, routes
}

// fromProc reads addresses and routes from /proc, for hosts that lack iproute2. The kernel lists IPv4 addresses
// without their interfaces, so each takes that of its narrowest direct route.
func fromProc(r report) (addresses []Address, routes []route) {
	for _, line := range r["/proc/net/route"] {
		if f := strings.Fields(line); len(f) > 7 && f[0] != "Iface" {
			mask, _ := strconv.ParseUint(f[7], 16, 32)
			metric, _ := strconv.Atoi(f[6])
			to := netip.PrefixFrom(ProcAddr(f[1]), bits.OnesCount64(mask))
			routes = append(routes, route{to: to, device: f[0], gateway: ProcAddr(f[2]), metric: metric})
		}
	}
	var leaf netip.Addr
	for _, line := range r["/proc/net/fib_trie"] {
		line = strings.TrimSpace(line)
		if text, isLeaf := strings.CutPrefix(line, "|-- "); isLeaf {
			leaf, _ = netip.ParseAddr(text)
		}
		if line == "/32 host LOCAL" && !slices.ContainsFunc(addresses, func(a Address) bool { return a.Prefix.Addr() == leaf }) {
			addresses = append(addresses, locate(leaf, routes))
		}
	}
	for _, line := range r["/proc/net/ipv6_route"] {
		if f := strings.Fields(line); len(f) == 10 && f[1] == "00" && f[9] != "lo" {
			metric, _ := strconv.ParseUint(f[5], 16, 31)
			routes = append(routes, route{to: netip.PrefixFrom(netip.IPv6Unspecified(), 0), device: f[9], metric: int(metric)})
		}
	}
	for _, line := range r["/proc/net/if_inet6"] {
		if f := strings.Fields(line); len(f) == 6 {
			const temporary = 0x01
			if flags, _ := strconv.ParseUint(f[4], 16, 32); flags&temporary != 0 {
				continue
			}
			raw, _ := hex.DecodeString(f[0])
			addr, _ := netip.AddrFromSlice(raw)
			length, _ := strconv.ParseUint(f[2], 16, 8)
			addresses = append(addresses, Address{Prefix: netip.PrefixFrom(addr, int(length)), Interface: f[5]})
		}
	}
	return addresses, routes
}

func locate(addr netip.Addr, routes []route) Address {
	found, narrowest := Address{Prefix: netip.PrefixFrom(addr, 32)}, 0
	for _, rt := range routes {
		switch {
		case rt.gateway.IsUnspecified() && rt.to.Contains(addr) && rt.to.Bits() > narrowest:
			narrowest = rt.to.Bits()
			found = Address{Prefix: netip.PrefixFrom(addr, narrowest), Interface: rt.device}
		case rt.to.Bits() == 0 && found.Interface == "": // some clouds hand out a /32
			found.Interface = rt.device
		}
	}
	return found
}

// ProcAddr parses an address as /proc/net writes it on amd64 and arm64: in little-endian words of hex.
func ProcAddr(text string) netip.Addr {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw)%4 != 0 {
		return netip.Addr{}
	}
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr.Unmap()
}
