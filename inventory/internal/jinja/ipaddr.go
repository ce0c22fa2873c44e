package jinja

import (
	"fmt"
	"math/big"
	"net"
	"net/netip"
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
	if n, numberErr := strconv.ParseUint(text, 10, 32); numberErr == nil && n > 0 {
		addr, err = fromNumber(big.NewInt(int64(n)), 32), nil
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

func addressTest(bits int) test {
	return func(_ *run, v any, _ arguments) bool {
		a, ok := parseAddress(defined(v))
		return ok && (bits == 0 || a.Addr().BitLen() == bits)
	}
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

var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")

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
	case "address/prefix", "host/prefix", "hostnet", "gateway", "router":
		if !isHost || a.hostBits() > 1 && ip == a.last() && ip.Is4() {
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
		return net.IP(net.CIDRMask(a.Bits(), ip.BitLen())).String()
	case "hostmask", "wildcard":
		return fromNumber(new(big.Int).Sub(toNumber(a.last()), toNumber(a.first())), ip.BitLen()).String()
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
		return when(ip.IsPrivate() || ip.IsLinkLocalUnicast() || ip.IsLoopback() || sharedAddressSpace.Contains(ip), written)
	case "public":
		return when(ip.IsGlobalUnicast() && !ip.IsPrivate() && !sharedAddressSpace.Contains(ip), written)
	case "loopback", "lo":
		return when(ip.IsLoopback(), written)
	case "multicast":
		return when(ip.IsMulticast(), written)
	case "unicast":
		return when(!ip.IsMulticast(), written)
	case "link-local":
		return when(ip.IsLinkLocalUnicast(), written)
	}
	return a.rangeQuery(query, written)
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
	if err != nil || bits < 0 || bits > a.Addr().BitLen() {
		fail("ipsubnet takes a prefix length, not %q", query)
	}
	index, indexed := args.lookup(1, "index")
	switch {
	case a.hostBits() == 0 && !indexed:
		return netip.PrefixFrom(a.Addr(), bits).Masked().String()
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
