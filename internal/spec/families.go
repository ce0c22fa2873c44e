package spec

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/spray/spray/internal/cidrs"
	"github.com/spray/spray/internal/vars"
)

var (
	ipv4Stack = DefaultFromCluster(vars.Declare(NetworkVars, vars.Boolean, "ipv4_stack", "true",
		"Give pods and Services IPv4 addresses. Fixed once the cluster exists. See [IPv6](ipv6.md)."), func(l *Live) string { return l.uses(l.IPv4()) })
	// IPv6Stack turns IPv6 on.
	IPv6Stack = DefaultFromCluster(vars.Declare(NetworkVars, vars.Boolean, "ipv6_stack enable_dual_stack_networks", "false",
		"Give pods and Services IPv6 addresses. Fixed once the cluster exists. See [IPv6](ipv6.md)."), func(l *Live) string { return l.uses(l.IPv6()) })

	serviceRange6 = DefaultFromCluster(vars.Declare(NetworkVars, vars.IPv6Range, "kube_service_addresses_ipv6", "fd85:ee78:d8a6:8607::1000/116",
		"The IPv6 range of Services. Fixed once the cluster exists."), func(l *Live) string { return l.IPv6().Services.Masked().String() })
	podRange6 = DefaultFromCluster(vars.Declare(NetworkVars, vars.IPv6Range, "kube_pods_subnet_ipv6", "fd85:ee78:d8a6:8607::1:0/112",
		"The IPv6 range of pods. Fixed once the cluster exists."), func(l *Live) string { return l.IPv6().Pods.Masked().String() })
	nodePrefix6 = DefaultFromCluster(vars.Declare(NetworkVars, vars.Between("a prefix length up to 126", 1, 126), "kube_network_node_prefix_ipv6", "120",
		"The size of each node's IPv6 pod range. Fixed once the cluster exists."), func(l *Live) string { return strconv.Itoa(l.IPv6().NodePrefix) })

	nodeIP6 = vars.Declare(HostVars, vars.HostIPv6, "ip6", "",
		"The host's IPv6 address, with `ipv6_stack`. The default is the one that the node already has, else that of the IPv6 default route.")
	nodeAccessIP6 = vars.Declare(HostVars, vars.HostIPv6, "access_ip6", "", "The IPv6 address that other hosts dial. The default is `ip6`.")
)

// Ranges are a cluster's address ranges of one IP family. They are zero for a family that it does not use.
type Ranges struct {
	Services, Pods netip.Prefix
	NodePrefix     int
}

// Used reports whether the cluster has this family.
func (f Ranges) Used() bool { return f.Services.IsValid() || f.Pods.IsValid() }

// Is6 reports whether the family is IPv6.
func (f Ranges) Is6() bool { return f.Services.Addr().Is6() || f.Pods.Addr().Is6() }

// Vars returns the variables that set the family's ranges.
func (f Ranges) Vars() (services, pods *vars.Variable[netip.Prefix], nodePrefix *vars.Variable[int]) {
	if f.Is6() {
		return serviceRange6, podRange6, nodePrefix6
	}
	return ServiceRange, PodRange, NodePrefix
}

// AddressesPerNode returns how many pods a node's range has room for, up to about a million.
func (f Ranges) AddressesPerNode() int {
	return 1<<min(max(0, f.Pods.Addr().BitLen()-f.NodePrefix), 20) - 2
}

func pick(ipv6 bool, both ...Ranges) Ranges {
	if i := slices.IndexFunc(both, func(f Ranges) bool { return f.Used() && f.Is6() == ipv6 }); i >= 0 {
		return both[i]
	}
	return Ranges{}
}

// Families returns the ranges of each family that the cluster uses, the primary one first.
func (n Network) Families() []Ranges {
	all := []Ranges{{n.Services, n.Pods, n.NodePrefix}}
	return vars.If(n.Second.Used(), append(all, n.Second), all)
}

// IPv4 returns the cluster's IPv4 ranges.
func (n Network) IPv4() Ranges { return pick(false, n.Families()...) }

// IPv6 returns the cluster's IPv6 ranges.
func (n Network) IPv6() Ranges { return pick(true, n.Families()...) }

// PodRanges returns the pod ranges as Kubernetes' flags list them.
func (n Network) PodRanges() string { return cidrs.Join(n.Pods, n.Second.Pods) }

// ServiceRanges returns the service ranges as Kubernetes' flags list them.
func (n Network) ServiceRanges() string { return cidrs.Join(n.Services, n.Second.Services) }

// IPv4 returns the running cluster's IPv4 ranges.
func (l *Live) IPv4() Ranges { return pick(false, Ranges{l.Services, l.Pods, l.NodePrefix}, l.Second) }

// IPv6 returns the running cluster's IPv6 ranges.
func (l *Live) IPv6() Ranges { return pick(true, Ranges{l.Services, l.Pods, l.NodePrefix}, l.Second) }

// uses returns "true" or "false" for one of the cluster's families, or "" while its ranges are unknown.
func (l *Live) uses(f Ranges) string {
	return vars.If(l.IPv4().Used() || l.IPv6().Used(), strconv.FormatBool(f.Used()), "")
}

// stacks says which IP families the cluster uses. At least one is set.
type stacks struct{ ipv4, ipv6 bool }

func (r *Reader) readStacks() stacks {
	s := stacks{ipv4Stack.Get(r), IPv6Stack.Get(r)}
	r.RefuseChange(ipv4Stack, strconv.FormatBool(s.ipv4))
	r.RefuseChange(IPv6Stack, strconv.FormatBool(s.ipv6))
	if !s.ipv4 && !s.ipv6 {
		if r.Seen.Live == nil {
			r.Refuse("is false and so is ipv6_stack, which leaves pods with no address", "set one of them to true", ipv4Stack, IPv6Stack)
		}
		s.ipv4 = true
	}
	return s
}

// ranges reads the ranges of each family. With both, IPv4 is the primary one.
func (r *Reader) ranges(c *Cluster) Network {
	var all []Ranges
	if r.stacks.ipv4 {
		all = append(all, r.rangesOf(c, ServiceRange, PodRange, NodePrefix))
	}
	if r.stacks.ipv6 {
		all = append(all, r.rangesOf(c, serviceRange6, podRange6, nodePrefix6))
		if r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 21) {
			r.Refuse("needs Kubernetes 1.21 or newer, and this is "+c.Release.Kubernetes.Line(), "set a newer kube_version, or use IPv4 alone", IPv6Stack)
		}
	}
	all = append(all, Ranges{})
	return Network{Services: all[0].Services, Pods: all[0].Pods, NodePrefix: all[0].NodePrefix, Second: all[1], NodePorts: NodePortRange.Get(r)}
}

func (r *Reader) rangesOf(c *Cluster, services, pods *vars.Variable[netip.Prefix], nodePrefix *vars.Variable[int]) Ranges {
	f := Ranges{services.Get(r), pods.Get(r), nodePrefix.Get(r)}
	r.RefuseChange(services, f.Services.String())
	r.RefuseChange(pods, f.Pods.String())
	r.RefuseChange(nodePrefix, strconv.Itoa(f.NodePrefix))
	if f.Services.Overlaps(f.Pods) {
		r.Refuse(fmt.Sprintf("the pod range %s overlaps the service range %s", f.Pods, f.Services), "move one of them", pods, services)
	}
	// Before 1.33 the API server takes at most 20 bits of Services. The third address is the DNS's.
	size := f.Services.Addr().BitLen()
	if spare := size - f.Services.Bits(); spare > 20 && !c.Release.Kubernetes.AtLeast(1, 33) || spare < 3 || spare > 64 {
		r.Refuse(fmt.Sprintf("a service range cannot be a /%d", f.Services.Bits()), fmt.Sprintf("give a /%d to a /%d", size-20, size-3), services)
	}
	if spare := f.NodePrefix - f.Pods.Bits(); spare < 0 || spare > 16 {
		r.Refuse(fmt.Sprintf("the pod range %s cannot be cut into ranges of /%d", f.Pods, f.NodePrefix),
			fmt.Sprintf("give a node prefix of %d to %d, or another range", f.Pods.Bits(), min(size-2, f.Pods.Bits()+16)), nodePrefix, pods)
	}
	return f
}
