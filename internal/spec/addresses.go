package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/vars"
)

// AddressText returns the address as text, or "" if it is unset.
func AddressText(ip netip.Addr) string {
	if !ip.IsValid() {
		return ""
	}
	return ip.String()
}

// AddressTexts returns the addresses as text.
func AddressTexts(addresses []netip.Addr) (texts []string) {
	for _, ip := range addresses {
		texts = append(texts, ip.String())
	}
	return texts
}

// addresses sets the host's addresses. The SSH address plays no part: it may be on another network.
func (h HostReader) addresses() {
	known := h.Seen.Addresses[h.Name]
	switch {
	case h.stacks.ipv4:
		h.IP, h.AccessIP = h.address(false, NodeIP, nodeAccessIP, known)
		if h.stacks.ipv6 && h.IsNode() {
			h.SecondIP, h.SecondAccessIP = h.address(true, nodeIP6, nodeAccessIP6, h.Seen.IPv6Addresses[h.Name])
		}
	case !h.IsSet(nodeIP6) && NodeIP.Peek(h).Is6():
		h.IP, h.AccessIP = h.address(true, NodeIP, vars.If(nodeAccessIP.Peek(h).Is6(), nodeAccessIP, nodeAccessIP6), known)
	default:
		h.IP, h.AccessIP = h.address(true, nodeIP6, nodeAccessIP6, known)
	}
}

// address returns the host's own address of one family, and the one that others dial. known is what the running cluster has.
func (h HostReader) address(ipv6 bool, own, access *vars.Variable[netip.Addr], known netip.Addr) (ip, accessIP netip.Addr) {
	if h.Facts == nil {
		// The values may need facts, which is no fault on a host that the run leaves alone.
		ip = cmp.Or(own.Peek(h), known)
		accessIP = cmp.Or(access.Peek(h), ip)
	} else {
		ip = h.surveyedAddress(ipv6, own, known)
		accessIP = access.Or(h, ip)
	}
	for v, address := range map[*vars.Variable[netip.Addr]]netip.Addr{own: ip, access: accessIP} {
		if address.Is6() && !ipv6 && h.IsSet(v) {
			h.Refuse(fmt.Sprintf("is the IPv6 address %s, but the cluster uses IPv4", address), "move it to "+v.Name+"6, or set ipv4_stack: false and ipv6_stack: true", v)
		}
	}
	return ip, accessIP
}

func (h HostReader) surveyedAddress(ipv6 bool, own *vars.Variable[netip.Addr], known netip.Addr) netip.Addr {
	given, set := own.Lookup(h)
	if set {
		h.MustHave(given, own)
		if given != known && hasAddress(h.Facts, known) && hasAddress(h.Facts, given) {
			h.Warn(fmt.Sprintf("is %s, but the cluster knows the host as %s", given, known), "to move a host to another address, remove it and add it again", own)
		}
		return given
	}
	if hasAddress(h.Facts, known) {
		return known
	}
	if ip := vars.If(ipv6, h.Facts.DefaultRoute6, h.Facts.DefaultRoute).Prefix.Addr(); ip.IsValid() && !ip.IsLoopback() {
		return ip
	}
	route := vars.If(ipv6, "IPv6 default route", "default route")
	h.Refuse("is unset, and the host has no "+route+" to take an address from", "set it to one of "+addressList(h.Facts, ipv6), own)
	return netip.Addr{}
}

func hasAddress(f *facts.Facts, ip netip.Addr) bool {
	return ip.IsValid() && (f.DefaultRoute.Prefix.Addr() == ip || f.HasAddress(ip))
}

// MustHave refuses d if the host was surveyed and lacks the address.
func (h HostReader) MustHave(ip netip.Addr, d vars.Var) {
	if h.Facts != nil && !hasAddress(h.Facts, ip) {
		h.Refuse(fmt.Sprintf("the host does not have the address %s", ip),
			"give one of "+addressList(h.Facts, ip.Is6())+"; an address behind NAT belongs in "+vars.If(ip.Is6(), nodeAccessIP6, nodeAccessIP).Name, d)
	}
}

func addressList(f *facts.Facts, ipv6 bool) string {
	var list []string
	for _, a := range f.Addresses {
		if ip := a.Prefix.Addr(); ip.Is6() == ipv6 && !ip.IsLoopback() {
			list = append(list, fmt.Sprintf("%s (%s)", ip, a.Interface))
		}
	}
	return cmp.Or(strings.Join(list, ", "), "the host's "+vars.If(ipv6, "IPv6", "IPv4")+" addresses")
}

// Link returns the interface that has the host's address, or the zero value if the host was not surveyed.
func (h *Host) Link() facts.Address {
	if h.Facts != nil {
		if i := slices.IndexFunc(h.Facts.Addresses, func(a facts.Address) bool { return a.Prefix.Addr() == h.IP }); i >= 0 {
			return h.Facts.Addresses[i]
		}
	}
	return facts.Address{}
}

// checkAddresses refuses two hosts with one address.
func checkAddresses(hosts []HostReader) {
	owners, accessOwners := map[netip.Addr]string{}, map[netip.Addr]string{}
	for _, h := range hosts {
		for _, pair := range [][2]netip.Addr{{h.IP, h.AccessIP}, {h.SecondIP, h.SecondAccessIP}} {
			ip, access := pair[0], pair[1]
			own, dialled := vars.If(ip.Is6(), nodeIP6, NodeIP), vars.If(access.Is6(), nodeAccessIP6, nodeAccessIP)
			if other, taken := owners[ip]; taken && ip.IsValid() {
				h.Refuse(fmt.Sprintf("%s is also the address of %s", ip, other), "give each host an "+own.Name+" of its own", own)
			} else if other, taken := accessOwners[access]; taken && access.IsValid() {
				h.Refuse(fmt.Sprintf("%s also leads to %s", access, other), "give each host an address of its own", dialled, own)
			}
			owners[ip], accessOwners[access] = h.Name, h.Name
		}
	}
}
