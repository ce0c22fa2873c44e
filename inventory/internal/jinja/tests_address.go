package jinja

import "slices"

// addressTests returns the tests of the collection ansible.utils. They hold only for an address or a network, and 10.0.0.5/24 is neither.
func addressTests() map[string]test {
	of := func(holds func(address) bool) test {
		return func(_ *run, v any, _ arguments) bool {
			a, ok := parseStrictly(v)
			return ok && holds(a)
		}
	}
	within := func(inner, outer any) bool {
		a, aOK := parseStrictly(inner)
		b, bOK := parseStrictly(outer)
		return aOK && bOK && b.holds(a)
	}
	inNetwork := func(_ *run, v any, a arguments) bool { return within(v, a.need(0, "network")) }
	return map[string]test{
		"ip":           of(func(address) bool { return true }),
		"ipv4":         of(func(a address) bool { return a.Addr().Is4() }),
		"ipv6":         of(func(a address) bool { return a.Addr().Is6() }),
		"ip_address":   of(func(a address) bool { return !a.network }),
		"ipv4_address": of(func(a address) bool { return !a.network && a.Addr().Is4() }),
		"ipv6_address": of(func(a address) bool { return !a.network && a.Addr().Is6() }),
		"loopback":     of(func(a address) bool { return !a.network && a.Addr().IsLoopback() }),
		"in_network":   inNetwork,
		"subnet_of":    inNetwork,
		"supernet_of":  func(_ *run, v any, a arguments) bool { return within(a.need(0, "network"), v) },
		"in_any_network": func(r *run, v any, a arguments) bool {
			return slices.ContainsFunc(r.items(a.need(0, "networks")), func(network any) bool { return within(v, network) })
		},
	}
}

func parseStrictly(v any) (address, bool) {
	a, ok := parseAddress(defined(v))
	return a, ok && a.Addr() == a.first()
}
