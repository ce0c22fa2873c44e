package lab

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const (
	bridgeName   = "lab0"
	prefixLength = "/22"
	subnet       = "10.77.0.0" + prefixLength
	bridgeIP     = "10.77.0.1"
	mirrorAddr   = bridgeIP + ":8080"
	registryAddr = bridgeIP + ":5000"

	ipv6Prefix = "fd77::"
	bridgeIPv6 = ipv6Prefix + "1"
)

// A role is the start of its hosts' names, and their range of addresses.
type role struct {
	prefix      string
	base, limit int
}

var (
	controlPlane = role{"cp", 10, 19}
	etcdMember   = role{"etcd", 30, 19}
	worker       = role{"worker", 100, 400}
)

// A host's name decides its role and its address.
type host struct {
	role   role
	number int
}

func parseHost(name string) (host, error) {
	for _, r := range []role{controlPlane, etcdMember, worker} {
		n, err := strconv.Atoi(strings.TrimPrefix(name, r.prefix))
		if h := (host{r, n}); err == nil && h.name() == name && n >= 1 && n <= r.limit {
			return h, nil
		}
	}
	return host{}, fmt.Errorf("%q is no name for a host: use cp1 to cp%d, etcd1 to etcd%d or worker1 to worker%d",
		name, controlPlane.limit, etcdMember.limit, worker.limit)
}

func (h host) name() string { return h.role.prefix + strconv.Itoa(h.number) }

func (h host) ip() netip.Addr {
	n := h.role.base + h.number
	return netip.AddrFrom4([4]byte{10, 77, byte(n >> 8), byte(n)})
}

// ipv6 ends with the digits of the host's number in the IPv4 range.
func (h host) ipv6() string { return ipv6Prefix + strconv.Itoa(h.role.base+h.number) }

// mac stays the same across boots, so that the neighbours' ARP caches stay right.
func (h host) mac() string {
	ip := h.ip().As4()
	return fmt.Sprintf("02:77:00:00:%02x:%02x", ip[2], ip[3])
}
