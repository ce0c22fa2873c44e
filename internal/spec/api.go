package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/spray/spray/internal/layout"
)

// API says how the API servers are reached.
type API struct {
	Port      int
	ServiceIP netip.Addr
	// Balancer is the external balancer as host:port, or empty.
	Balancer string
	// BalancerAddress is what Balancer's name stands for; hosts get it in /etc/hosts where the two differ.
	BalancerAddress netip.Addr
	// Proxy is whether each worker runs nginx on 127.0.0.1:Port. There is always a Proxy or a Balancer.
	Proxy           bool
	ProxyHealthPort int // 0 for none
	// Names are the names and addresses for the serving certificates, besides the control planes' own.
	Names []string
}

func (r *reader) api(c *Cluster) API {
	r.checkCapacity(c)
	a := API{Port: apiPort.get(r), ServiceIP: nth(c.Network.Services, 1), ProxyHealthPort: localHealth.get(r)}
	if given := apiServiceIP.or(r, a.ServiceIP); given != a.ServiceIP && r.settled() {
		r.refuse(fmt.Sprintf("is %s, but Kubernetes gives the API the first address of the service range, %s", given, a.ServiceIP), "remove it",
			apiServiceIP.declaration, serviceRange.declaration)
	}
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + dnsDomain.get(r),
		a.ServiceIP.String(), "localhost", "127.0.0.1", "::1"}

	external, hasBalancer := balancer.lookup(r)
	name := balancerName.get(r)
	if hasBalancer {
		if name = cmp.Or(name, external.host); name == "" {
			r.refuse("lacks address", "add it, or set apiserver_loadbalancer_domain_name", balancer.declaration, balancerName.declaration)
		}
		a.Balancer = net.JoinHostPort(name, strconv.Itoa(cmp.Or(external.port, a.Port)))
		a.BalancerAddress, _ = netip.ParseAddr(external.host) // a name is left to DNS
	}
	a.Names = sortedSet(append(append(names, name, external.host), union(r, apiNames)...))

	if a.Proxy = localProxy.or(r, !hasBalancer); !a.Proxy && !hasBalancer {
		r.refuse("is false and there is no balancer, so every node would depend on one control plane",
			"remove it, or set loadbalancer_apiserver", localProxy.declaration, balancer.declaration)
	}
	if !a.Proxy {
		a.ProxyHealthPort = 0
		return a
	}
	if listen := localPort.or(r, a.Port); listen != a.Port {
		r.warn(fmt.Sprintf("is %d, but the workers' proxy listens on the API servers' port, %d", listen, a.Port), "remove it", localPort.declaration, apiPort.declaration)
	}
	if a.ProxyHealthPort == a.Port {
		r.refuse("is the port on which the proxy serves the API", "give another", localHealth.declaration, apiPort.declaration)
	}
	return a
}

// NodeEndpoint is the address at which every node finds the API: its own proxy or API server, else the balancer.
func NodeEndpoint(c *Cluster) string {
	if c.API.Proxy {
		return layout.Loopback(c.API.Port)
	}
	return c.API.Balancer
}

// Endpoint is the address that the cluster records for its API. It names no control plane.
func Endpoint(c *Cluster) string { return cmp.Or(c.API.Balancer, layout.Loopback(c.API.Port)) }
