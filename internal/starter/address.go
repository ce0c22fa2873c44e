package starter

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// maxRange is far above a first cluster, and stops a slip in a range from writing millions of hosts.
const maxRange = 1024

type host struct {
	name, address, user string
	port                int
}

var (
	nodeName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	// An alias in ~/.ssh/config may have what a DNS name may not.
	hostName = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`)
	numeric  = regexp.MustCompile(`^[-0-9.]+$`)
)

// parseHosts reads [NAME=][USER@]HOST[:PORT], in which HOST may be a range of IPv4 addresses.
func parseHosts(arg string) ([]host, error) {
	var h host
	rest := arg
	if name, after, ok := strings.Cut(rest, "="); ok {
		if !nodeName.MatchString(name) || len(name) > 63 {
			return nil, fmt.Errorf("%q cannot name a Kubernetes node: use up to 63 lower-case letters, digits, - and dots", name)
		}
		h.name, rest = name, after
	}
	if at := strings.LastIndex(rest, "@"); at > 0 {
		h.user, rest = rest[:at], rest[at+1:]
	}
	if address, port, err := net.SplitHostPort(rest); err == nil {
		if h.port, err = strconv.Atoi(port); err != nil || h.port < 1 || h.port > 65535 {
			return nil, fmt.Errorf("%q is not a port from 1 to 65535", port)
		}
		rest = address
	}
	addresses, err := expand(rest)
	if err != nil {
		return nil, err
	}
	if h.name != "" && len(addresses) > 1 {
		return nil, fmt.Errorf("one name cannot stand for %d hosts", len(addresses))
	}
	hosts := make([]host, len(addresses))
	for i, address := range addresses {
		hosts[i] = h
		hosts[i].address = address
		if h.name == "" && nodeName.MatchString(address) && !numeric.MatchString(address) && len(address) <= 63 {
			hosts[i].name = address
		}
	}
	return hosts, nil
}

func expand(text string) ([]string, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return []string{ip.String()}, nil
	}
	if !numeric.MatchString(text) {
		if !hostName.MatchString(text) {
			return nil, fmt.Errorf("%q is neither an IP address nor a host name; separate hosts with spaces", text)
		}
		return []string{text}, nil
	}
	from, to, _ := strings.Cut(text, "-")
	first, errFirst := netip.ParseAddr(from)
	last, errLast := netip.ParseAddr(to)
	if errFirst != nil || errLast != nil || last.Less(first) {
		return nil, fmt.Errorf("%q is neither an IP address nor a rising range such as 192.0.2.11-192.0.2.15", text)
	}
	var addresses []string
	for ip := first; ip.IsValid() && !last.Less(ip); ip = ip.Next() {
		if len(addresses) == maxRange {
			return nil, fmt.Errorf("the range has more than %d addresses", maxRange)
		}
		addresses = append(addresses, ip.String())
	}
	return addresses, nil
}
