package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// Network holds the address ranges and the plugin.
type Network struct {
	// Plugin is cni or none where it is left to the operator, as is any that spray did not install.
	Plugin string
	// Services, Pods and NodePrefix are of the primary IP family. Second has IPv6 in a dual-stack cluster.
	Services, Pods netip.Prefix
	NodePrefix     int
	Second         Ranges
	NodePorts      string // "30000-32767"

	// Adopt says that the plugin runs already, and becomes spray's in this run.
	Adopt   bool
	Version release.Version
	// Managed says that spray installs and upgrades the plugin. The rest is set only then.
	Managed bool
	// Addons has the plugin, if it is installed as an add-on. Images are those that it then runs on every node.
	Addons []addon.Addon
	Images []string
	// Agent is the k8s-app label of its pod on each node, if that is known. Link is an interface that it makes when it starts.
	Agent, Link string
	Ports       []Port
	// VXLAN says that it cannot work without that. NodeRanges says that pods get addresses from their Node's range.
	VXLAN, NodeRanges bool
	// NamesNodes says that its objects depend on which nodes there are. Masquerades says that kube-proxy must masquerade all.
	NamesNodes, Masquerades bool

	// ReplacesProxy says that the plugin, whoever has installed it, does kube-proxy's work.
	ReplacesProxy bool
	// Known names every plugin that spray can install. Links are patterns of the interfaces that those make.
	Known, Links []string
}

// Port is a port that a network plugin listens on, on every node.
type Port struct {
	Number int
	UDP    bool
	// Local says that no other node connects to it.
	Local bool
}

// Listens adds a port of the plugin, if it is needed.
func (n *Network) Listens(needed bool, p Port) {
	if needed {
		n.Ports = append(n.Ports, p)
	}
}

// NthAddress returns the address that lies n after the start of the range.
func NthAddress(p netip.Prefix, n int) netip.Addr {
	ip := p.Addr()
	for range n {
		ip = ip.Next()
	}
	return ip
}

// ServiceRangeKnown reports whether the service range is the final one: a running cluster may still supply it.
func (r *Reader) ServiceRangeKnown() bool {
	return !r.Static || r.IsSet(vars.If(r.stacks.ipv4, ServiceRange, serviceRange6))
}

func (r *Reader) dnsNames(c *Cluster) DNS {
	d := DNS{Domain: dnsDomain.Get(r), ServiceIP: cmp.Or(DNSServiceIP.Get(r), NthAddress(c.Network.Services, 3))}
	if !vars.IsDNSName(d.Domain) {
		r.Refuse(fmt.Sprintf("%q is also the DNS domain, and is no DNS name", d.Domain), "change it, or set dns_domain", clusterName, dnsDomain)
	}
	return d
}

// API holds how the API servers are reached.
type API struct {
	Port      int
	ServiceIP netip.Addr
	// LoadBalancer is the external load balancer as host:port, or empty.
	LoadBalancer string
	// LoadBalancerAddress is what LoadBalancer's name stands for; hosts get it in /etc/hosts where the two differ.
	LoadBalancerAddress netip.Addr
	// Proxy is whether each worker runs a proxy on 127.0.0.1:Port.
	Proxy bool
	// Direct is the control plane, as host:port, that all nodes use where there is neither a Proxy nor a LoadBalancer.
	Direct          string
	ProxyHealthPort int // 0 for none
	// Names are the names and addresses for the serving certificates, besides the control planes' own.
	Names []string
}

var endpoint = vars.RecordOf("{address, port}", func(rec *vars.Record) hostPort {
	return hostPort{vars.Take(rec, "address", vars.NameOrIP), vars.Take(rec, "port", vars.Port)}
})

type hostPort struct {
	host string
	port int
}

func (r *Reader) api(c *Cluster) API {
	a := API{Port: APIPort.Get(r), ServiceIP: NthAddress(c.Network.Services, 1), ProxyHealthPort: localHealth.Get(r)}
	if given := apiServiceIP.Or(r, a.ServiceIP); given != a.ServiceIP && r.ServiceRangeKnown() {
		r.Refuse(fmt.Sprintf("is %s, but Kubernetes gives the API the first address of the service range, %s", given, a.ServiceIP), "remove it",
			apiServiceIP, ServiceRange)
	}
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + dnsDomain.Get(r),
		a.ServiceIP.String(), "localhost", "127.0.0.1", "::1"}

	external, hasLoadBalancer := LoadBalancer.Lookup(r)
	name := loadBalancerName.Get(r)
	if hasLoadBalancer {
		if name = cmp.Or(name, external.host); name == "" {
			r.Refuse("lacks address", "add it, or set apiserver_loadbalancer_domain_name", LoadBalancer, loadBalancerName)
		}
		a.LoadBalancer = net.JoinHostPort(name, strconv.Itoa(cmp.Or(external.port, a.Port)))
		a.LoadBalancerAddress, _ = netip.ParseAddr(external.host) // a name is left to DNS
	}
	a.Names = vars.SortedSet(append(append(names, name, external.host), vars.Union(r, apiNames)...))

	if a.Proxy = localProxy.Or(r, !hasLoadBalancer); !a.Proxy && !hasLoadBalancer {
		first := r.firstControlPlane(c)
		a.Direct = net.JoinHostPort(AddressText(first.AccessIP), strconv.Itoa(a.Port))
		if len(c.ControlPlanes()) > 1 {
			r.Warn("is false and there is no load balancer, so the workers lose the API while "+first.Name+" is down",
				"remove it, or set loadbalancer_apiserver", localProxy, LoadBalancer)
		}
	}
	if !a.Proxy {
		a.ProxyHealthPort = 0
		return a
	}
	if listen := localPort.Or(r, a.Port); listen != a.Port {
		r.Warn(fmt.Sprintf("is %d, but the workers' proxy listens on the API servers' port, %d", listen, a.Port), "remove it", localPort, APIPort)
	}
	if a.ProxyHealthPort == a.Port {
		r.Refuse("is the port on which the proxy serves the API", "give another", localHealth, APIPort)
	}
	return a
}

// firstControlPlane returns the control plane that the inventory lists first. One that has yet to join comes after those that have.
func (r *Reader) firstControlPlane(c *Cluster) *Host {
	order, planes := r.Inv.Members(controlPlaneGroup), c.ControlPlanes()
	rank := func(h *Host) int {
		return slices.Index(order, h.Name) + vars.If(r.Seen.Addresses[h.Name].IsValid(), 0, len(order))
	}
	return slices.MinFunc(planes, func(a, b *Host) int { return rank(a) - rank(b) })
}

// NodeEndpoint returns the address at which every node finds the API: its own proxy or API server, else the load balancer, else one control plane.
func NodeEndpoint(c *Cluster) string {
	if c.API.Proxy {
		return layout.Loopback(c.API.Port)
	}
	return cmp.Or(c.API.LoadBalancer, c.API.Direct)
}

// Endpoint returns the address that the cluster records for its API. It names no control plane.
func Endpoint(c *Cluster) string { return cmp.Or(c.API.LoadBalancer, layout.Loopback(c.API.Port)) }

// validities returns how long new certificates and new CAs last.
func (r *Reader) validities() (certificate, ca time.Duration) {
	if certificate, ca = certValidity.Get(r), caValidity.Get(r); certificate > ca {
		r.Refuse("certificates would outlast their CA", "keep kube_cert_validity_period below kube_ca_cert_validity_period", certValidity, caValidity)
	}
	return certificate, ca
}
