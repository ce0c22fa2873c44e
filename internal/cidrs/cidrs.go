// Package cidrs reads and writes Kubernetes' lists of address ranges, which have one range for each IP family.
package cidrs

import (
	"net/netip"
	"strings"
)

// Parse returns the ranges of a list such as "10.0.0.0/16,fd00::/64". One that is absent or malformed is zero.
func Parse(list string) (first, second netip.Prefix) {
	before, after, _ := strings.Cut(list, ",")
	first, _ = netip.ParsePrefix(strings.TrimSpace(before))
	second, _ = netip.ParsePrefix(strings.TrimSpace(after))
	return first, second
}

// Join is the inverse of Parse.
func Join(first, second netip.Prefix) string {
	if !second.IsValid() {
		return first.String()
	}
	return first.String() + "," + second.String()
}

// Holds reports whether all of inner lies within outer.
func Holds(outer, inner netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}

// Last returns the last address of a range.
func Last(p netip.Prefix) netip.Addr {
	raw := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(raw)
	return last
}
