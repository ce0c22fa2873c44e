package jinja

import (
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

func init() {
	register(map[string]filter{
		"ipaddr":   ipFilter(0),
		"ipv4":     ipFilter(32),
		"ipv6":     ipFilter(128),
		"ipwrap":   ipWrap,
		"ipsubnet": ipSubnet,
		"nthhost":  nthHost,
		"ipmath":   func(r *run, v any, a arguments) any { return r.address(v).plus(integer(a.need(0, "amount"))).String() },
		"next_nth_usable": func(r *run, v any, a arguments) any {
			return r.address(v).usableAt(integer(a.need(0, "offset")))
		},
		"previous_nth_usable": func(r *run, v any, a arguments) any {
			return r.address(v).usableAt(-integer(a.need(0, "offset")))
		},
		"network_in_network": func(r *run, v any, a arguments) any { return r.address(v).holds(r.address(a.need(0, "test"))) },
		"network_in_usable": func(r *run, v any, a arguments) any {
			first, last := r.address(v).usable()
			test := r.address(a.need(0, "test"))
			return !test.first().Less(first) && !last.Less(test.last())
		},
	})
}

// address is an IP address with a prefix length; network says that one was written.
type address struct {
	netip.Prefix
	network bool
}

func parseAddress(v any) (address, bool) {
	if !isString(v) && !is[int](v) {
		return address{}, false
	}
	text, mask, network := strings.Cut(py.Str(v), "/")
	addr, err := netip.ParseAddr(text)
	if len(text) < 40 && strings.Trim(text, "0123456789") == "" {
		if n, ok := new(big.Int).SetString(text, 10); ok && n.BitLen() <= 32 && (n.Sign() > 0 || isString(v)) {
			addr, err = fromNumber(n, 32), nil
		} else if ok && n.Sign() > 0 && n.BitLen() <= 128 {
			addr, err = fromNumber(n, 128), nil
		}
	}
	if err != nil {
		return address{}, false
	}
	bits := addr.BitLen()
	if dotted, err := netip.ParseAddr(mask); err == nil {
		var size int
		if bits, size = net.IPMask(dotted.AsSlice()).Size(); size != addr.BitLen() {
			return address{}, false
		}
	} else if network {
		if bits, err = strconv.Atoi(mask); err != nil {
			return address{}, false
		}
	}
	a := address{netip.PrefixFrom(addr, bits), network}
	return a, a.IsValid()
}

func (r *run) address(v any) address {
	a, ok := parseAddress(defined(v))
	if !ok {
		fail("%s is not an IP address or network", py.Repr(r.plain(v)))
	}
	return a
}

func toNumber(a netip.Addr) *big.Int { return new(big.Int).SetBytes(a.AsSlice()) }

func fromNumber(n *big.Int, bits int) netip.Addr {
	if n.Sign() < 0 || n.BitLen() > bits {
		fail("the address falls outside the IP address space")
	}
	a, _ := netip.AddrFromSlice(n.FillBytes(make([]byte, bits/8)))
	return a
}

func shift(a netip.Addr, by *big.Int) netip.Addr {
	return fromNumber(new(big.Int).Add(toNumber(a), by), a.BitLen())
}

func powerOfTwo(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }

func (a address) hostBits() int         { return a.Addr().BitLen() - a.Bits() }
func (a address) first() netip.Addr     { return a.Masked().Addr() }
func (a address) plus(n int) netip.Addr { return shift(a.Addr(), big.NewInt(int64(n))) }
func (a address) holds(b address) bool  { return b.Bits() >= a.Bits() && a.Contains(b.Addr()) }

func (a address) last() netip.Addr {
	last, _ := a.nth(-1, 0)
	return last
}

// nth returns the start of the nth block of 2^bits addresses; a negative n counts from the end.
func (a address) nth(n, bits int) (netip.Addr, bool) {
	i, count := big.NewInt(int64(n)), powerOfTwo(a.hostBits()-bits)
	if n < 0 {
		i.Add(i, count)
	}
	if i.Sign() < 0 || i.Cmp(count) >= 0 {
		return netip.Addr{}, false
	}
	return shift(a.first(), i.Lsh(i, uint(bits))), true
}

func (a address) usable() (first, last netip.Addr) {
	if a.hostBits() < 2 {
		return a.first(), a.last()
	}
	return a.first().Next(), a.last().Prev()
}

func (a address) usableAt(offset int) any {
	first, last := a.usable()
	if at := a.plus(offset); a.hostBits() > 0 && !at.Less(first) && !last.Less(at) {
		return at.String()
	}
	return nil
}

// pyNumber returns n as an int, or as text if it needs more than 64 bits.
func pyNumber(n *big.Int) any {
	if n.IsInt64() {
		return int(n.Int64())
	}
	return n.String()
}

func ipFilter(bits int) filter {
	return func(r *run, v any, args arguments) any {
		query := r.str(args.get(0, "query", ""))
		one := func(v any) any {
			r.spend(20)
			a, ok := parseAddress(defined(v))
			if !ok || bits != 0 && a.Addr().BitLen() != bits {
				return false
			}
			return a.query(query, v)
		}
		if is[*py.List](v) {
			return py.NewList(keep(each(r.items(v), one).Items, truth)...)
		}
		return one(v)
	}
}

// when returns v if condition holds, and otherwise nil.
func when(condition bool, v any) any {
	if condition {
		return v
	}
	return nil
}

func prefixes(list string) (all []netip.Prefix) {
	for prefix := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParsePrefix(prefix))
	}
	return all
}

// These are the ranges of IANA's special-purpose registries that are not globally reachable, and the exceptions within them.
var (
	localRanges = prefixes(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
		192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
		::/127 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 2002::/16 fc00::/7 fe80::/10`)
	globalWithin = prefixes(`192.0.0.9/32 192.0.0.10/32 2001:1::1/128 2001:1::2/128 2001:3::/32 2001:4:112::/48 2001:20::/28 2001:30::/28`)
)

func isGlobal(ip netip.Addr) bool {
	has := func(p netip.Prefix) bool { return p.Contains(ip) }
	return !slices.ContainsFunc(localRanges, has) || slices.ContainsFunc(globalWithin, has)
}

func (a address) netmask() string {
	mask, _ := netip.AddrFromSlice(net.CIDRMask(a.Bits(), a.Addr().BitLen()))
	return mask.String()
}

func (a address) hostmask() string {
	return fromNumber(new(big.Int).Sub(toNumber(a.last()), toNumber(a.first())), a.Addr().BitLen()).String()
}

// query answers an ipaddr query as ansible.utils does, with nil where it does not apply.
func (a address) query(query string, written any) any {
	ip, single := a.Addr(), a.hostBits() == 0
	isHost := single || ip != a.first() || a.hostBits() == 1
	switch query {
	case "":
		if a.network {
			return a.String()
		}
		return ip.String()
	case "address", "ip":
		return when(isHost || ip.Is6(), ip.String())
	case "host":
		return when(isHost, a.String())
	case "address/prefix", "host/prefix", "hostnet", "gateway", "gw", "router":
		if a.hostBits() > 1 && (ip == a.first() || ip == a.last()) {
			return false
		}
		return a.String()
	case "net":
		return when(!single && ip == a.first(), a.String())
	case "cidr":
		return a.String()
	case "subnet", "network/prefix":
		return a.Masked().String()
	case "network", "network_id":
		return a.first().String()
	case "prefix":
		return a.Bits()
	case "netmask":
		return a.netmask()
	case "hostmask", "wildcard":
		return a.hostmask()
	case "broadcast":
		return when(a.hostBits() > 1, a.last().String())
	case "size":
		return pyNumber(powerOfTwo(a.hostBits()))
	case "int":
		if a.network {
			return fmt.Sprintf("%d/%d", toNumber(ip), a.Bits())
		}
		return pyNumber(toNumber(ip))
	case "version":
		return map[bool]int{true: 4, false: 6}[ip.Is4()]
	case "type":
		return map[bool]string{true: "address", false: "network"}[single || ip != a.first()]
	case "bool":
		return true
	case "wrap":
		return a.wrapped(written)
	case "private":
		return when(!isGlobal(ip), written)
	case "public":
		return when(isGlobal(ip) && !ip.IsMulticast(), written)
	case "loopback", "lo":
		return when(ip.IsLoopback(), written)
	case "multicast":
		return when(ip.IsMulticast(), written)
	case "unicast":
		return when(!ip.IsMulticast(), written)
	case "link-local":
		return when(ip.IsLinkLocalUnicast(), written)
	}
	return a.spellingQuery(query, written)
}

// spellingQuery answers the queries that write the address in another way.
func (a address) spellingQuery(query string, written any) any {
	ip := a.Addr()
	inNetwork := a.hostBits() == 1 || ip != a.first()
	switch query {
	case "ip/prefix":
		return when(inNetwork, a.String())
	case "ip_netmask":
		return when(inNetwork, ip.String()+" "+a.netmask())
	case "network_netmask":
		return a.first().String() + " " + a.netmask()
	case "network_wildcard":
		return a.first().String() + " " + a.hostmask()
	case "revdns":
		return reverseName(ip)
	case "ipv6", "v6":
		if ip.Is6() {
			return written
		}
		return netip.PrefixFrom(netip.AddrFrom16(ip.As16()), a.Bits()+96).String()
	case "ipv4", "v4":
		if ip.Is4() {
			return written
		}
		if raw := ip.As16(); a.Bits() >= 96 && (ip.Is4In6() || toNumber(ip).BitLen() <= 32) {
			return netip.PrefixFrom(netip.AddrFrom4([4]byte(raw[12:])), a.Bits()-96).String()
		}
		return false
	}
	return a.rangeQuery(query, written)
}

func reverseName(ip netip.Addr) string {
	parts, zone := strings.Split(ip.String(), "."), ".in-addr.arpa."
	if ip.Is6() {
		parts, zone = strings.Split(fmt.Sprintf("%x", ip.AsSlice()), ""), ".ip6.arpa."
	}
	slices.Reverse(parts)
	return strings.Join(parts, ".") + zone
}

func (a address) rangeQuery(query string, written any) any {
	first, last := a.usable()
	if a.hostBits() == 0 && strings.HasSuffix(query, "_usable") && query != "size_usable" {
		fail("ipaddr('%s') needs a network, not the address %s", query, a.Addr())
	}
	switch query {
	case "first_usable":
		return first.String()
	case "last_usable":
		return last.String()
	case "range_usable":
		return first.String() + "-" + last.String()
	case "size_usable":
		if a.hostBits() == 0 {
			return 0
		}
		return pyNumber(new(big.Int).Sub(toNumber(last.Next()), toNumber(first)))
	case "peer":
		if a.hostBits() == 0 || a.hostBits() > 2 || a.Addr() != first && a.Addr() != last {
			fail("ipaddr('peer') needs one of the two hosts of a point-to-point network, not %s", a)
		}
		return map[netip.Addr]netip.Addr{first: last, last: first}[a.Addr()].String()
	case "next_usable":
		return a.usableAt(1)
	case "previous_usable":
		return a.usableAt(-1)
	}
	if n, err := strconv.Atoi(query); err == nil {
		if a.hostBits() == 0 {
			return a.query("", written)
		}
		if at, ok := a.nth(n, 0); ok {
			return netip.PrefixFrom(at, a.Bits()).String()
		}
		return false
	}
	network, ok := parseAddress(query)
	if !ok {
		fail("the ipaddr query %q is not supported", query)
	}
	return when(network.holds(a), written)
}

func (a address) wrapped(written any) any {
	switch {
	case a.Addr().Is4():
		return written
	case a.network:
		return fmt.Sprintf("[%s]/%d", a.Addr(), a.Bits())
	}
	return "[" + a.Addr().String() + "]"
}

func ipWrap(r *run, v any, _ arguments) any {
	one := func(v any) any {
		if a, ok := parseAddress(defined(v)); ok {
			return a.wrapped(v)
		}
		return v
	}
	if is[*py.List](v) {
		return each(r.items(v), one)
	}
	return one(v)
}

func nthHost(r *run, v any, args arguments) any {
	if a, ok := parseAddress(v); ok {
		if at, ok := a.nth(integer(toInt(r, args.need(0, "query"), arguments{})), 0); ok {
			return at.String()
		}
	}
	return false
}

func ipSubnet(r *run, v any, args arguments) any {
	a, ok := parseAddress(v)
	query := r.str(args.get(0, "query", ""))
	if !ok {
		return false
	} else if query == "" {
		return a.Masked().String()
	}
	bits, err := strconv.Atoi(query)
	if outer, isNetwork := parseAddress(query); err != nil && isNetwork {
		if !outer.holds(a) {
			fail("ipsubnet: %s is not in %s", a, outer)
		}
		offset := new(big.Int).Sub(toNumber(a.first()), toNumber(outer.first()))
		return offset.Add(offset.Rsh(offset, uint(a.hostBits())), big.NewInt(1)).String()
	}
	if err != nil || bits < 0 || bits > a.Addr().BitLen() {
		fail("ipsubnet takes a prefix length, not %q", query)
	}
	index, indexed := args.lookup(1, "index")
	switch {
	case a.hostBits() == 0 && !indexed:
		return netip.PrefixFrom(a.Addr(), bits).Masked().String()
	case a.hostBits() == 0: // the index counts through the networks that hold the address, from that length on
		n := integer(toInt(r, index, arguments{}))
		if count := a.Bits() - bits; n >= -count && n < count {
			return netip.PrefixFrom(a.Addr(), bits+(n+count)%count).Masked().String()
		}
		return false
	case bits < a.Bits():
		fail("ipsubnet: /%d is larger than %s", bits, a)
	case !indexed:
		return powerOfTwo(bits - a.Bits()).String()
	}
	if at, ok := a.nth(integer(toInt(r, index, arguments{})), a.Addr().BitLen()-bits); ok {
		return netip.PrefixFrom(at, bits).String()
	}
	return false
}
