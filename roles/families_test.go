package roles

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/node"
)

const dualStack, onlyIPv6 = "ipv6_stack: true\n", "ipv4_stack: false\nipv6_stack: true\n"

// withIPv6 gives each surveyed host the address fd00::N, beside 10.0.0.N.
func withIPv6(o *spec.Observed) {
	for _, f := range o.Facts {
		ip := netip.MustParseAddr(fmt.Sprint("fd00::", f.DefaultRoute.Prefix.Addr().As4()[3]))
		f.DefaultRoute6 = facts.Address{Prefix: netip.PrefixFrom(ip, 64), Interface: "eth0", MTU: 1500}
		f.Addresses = append(f.Addresses, f.DefaultRoute6)
	}
}

func TestFamilies(t *testing.T) {
	const pods6, services6 = "fd85:ee78:d8a6:8607::1:0/112", "fd85:ee78:d8a6:8607::1000/116"
	// The label shows what templates see.
	const label = `node_labels: {seen: "{{ (main_ips + [skydns_server]) | join('_') | replace(':', '-') }}"}`
	for written, want := range map[string][]string{
		"":                                   {"10.233.64.0/18", "10.233.0.0/18", "10.233.0.3", "10.0.0.4", "", "10.0.0.4_10.233.0.3"},
		dualStack:                            {"10.233.64.0/18," + pods6, "10.233.0.0/18," + services6, "10.233.0.3", "10.0.0.4", "fd00::4", "10.0.0.4_fd00--4_10.233.0.3"},
		"enable_dual_stack_networks: true\n": {"10.233.64.0/18," + pods6, "10.233.0.0/18," + services6, "10.233.0.3", "10.0.0.4", "fd00::4", "10.0.0.4_fd00--4_10.233.0.3"},
		onlyIPv6:                             {pods6, services6, "fd85:ee78:d8a6:8607::1003", "fd00::4", "", "fd00--4_fd85-ee78-d8a6-8607--1003"},
	} {
		c := build(t, groupVars(written+label), withIPv6)
		h := c.Host("w1")
		same(t, []string{c.Network.PodRanges(), c.Network.ServiceRanges(), c.DNS.ServiceIP.String(), h.IP.String(), spec.AddressText(h.SecondIP), node.Of(h).Labels["seen"]}, want)
	}
}

func TestMistakesWithIPv6(t *testing.T) {
	for written, cause := range map[string]string{
		dualStack + "kube_pods_subnet_ipv6: 10.0.0.0/8":                         "kube_pods_subnet_ipv6",
		dualStack + "kube_pods_subnet_ipv6: fd00:1::/64":                        "cannot be cut into ranges of /120",
		dualStack + "kube_service_addresses_ipv6: fd85:ee78:d8a6:8607::1:0/116": "overlaps",
		dualStack + "kube_network_plugin: weave":                                "no IPv6 addresses",
		dualStack + "kube_version: 1.20.3":                                      "needs Kubernetes 1.21",
	} {
		s, _ := Open(load(t, groupVars(written)), spec.CommandLine{})
		refused(t, s.Check(), cause)
	}
	_, err := attempt(open(t, files{"group_vars/all.yml": dualStack, "host_vars/w1.yml": "ip6: fd00::99"}), withIPv6)
	refused(t, err, "does not have the address fd00::99", "fd00::4")
	_, err = attempt(open(t, groupVars(dualStack)))
	refused(t, err, "ip6", "no IPv6 default route")
}
