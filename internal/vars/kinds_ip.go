package vars

import "net/netip"

// The kinds of addresses and ranges that may be IPv6.
var (
	IP = ScalarOf("an IP address", func(s string) (netip.Addr, bool) {
		ip, _ := netip.ParseAddr(s)
		return ip.Unmap(), isIP(s)
	})
	// HostAddress is HostIP for either family.
	HostAddress = ScalarOf("an IP address that other hosts can reach", parseHostAddress)
	HostIPv6    = ScalarOf("an IPv6 address that other hosts can reach", func(s string) (netip.Addr, bool) {
		ip, ok := parseHostAddress(s)
		return ip, ok && ip.Is6()
	})
	IPRange = ScalarOf("a range such as 10.0.0.0/16 or fd00::/64", func(s string) (netip.Prefix, bool) {
		p, err := netip.ParsePrefix(s)
		return p.Masked(), err == nil && !p.Addr().Is4In6()
	})
	IPv6Range = ScalarOf("an IPv6 range such as fd00::/112", func(s string) (netip.Prefix, bool) {
		p, err := netip.ParsePrefix(s)
		return p.Masked(), err == nil && p.Addr().Is6() && !p.Addr().Is4In6()
	})
)

func parseHostAddress(s string) (netip.Addr, bool) {
	ip, _ := netip.ParseAddr(s)
	ip = ip.Unmap()
	return ip, isIP(s) && !ip.IsLoopback() && !ip.IsUnspecified() && !ip.IsMulticast()
}
