package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/vars"
)

// API says how the API servers are reached.
type API struct {
	Port      int
	ServiceIP netip.Addr
	// LoadBalancer is the external load balancer as host:port, or empty.
	LoadBalancer string
	// LoadBalancerAddress is what Balancer's name stands for; hosts get it in /etc/hosts where the two differ.
	LoadBalancerAddress netip.Addr
	// Proxy is whether each worker runs nginx on 127.0.0.1:Port. There is always a Proxy or a Balancer.
	Proxy           bool
	ProxyHealthPort int // 0 for none
	// Names are the names and addresses for the serving certificates, besides the control planes' own.
	Names []string
}

func (r *Reader) api(c *Cluster) API {
	a := API{Port: APIPort.Get(r), ServiceIP: Nth(c.Network.Services, 1), ProxyHealthPort: localHealth.Get(r)}
	if given := apiServiceIP.Or(r, a.ServiceIP); given != a.ServiceIP && r.Settled() {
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
		r.Refuse("is false and there is no load balancer, so every node would depend on one control plane",
			"remove it, or set loadbalancer_apiserver", localProxy, LoadBalancer)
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

// NodeEndpoint is the address at which every node finds the API: its own proxy or API server, else the load balancer.
func NodeEndpoint(c *Cluster) string {
	if c.API.Proxy {
		return layout.Loopback(c.API.Port)
	}
	return c.API.LoadBalancer
}

// Endpoint is the address that the cluster records for its API. It names no control plane.
func Endpoint(c *Cluster) string { return cmp.Or(c.API.LoadBalancer, layout.Loopback(c.API.Port)) }

// validities returns how long new certificates and new CAs last.
func (r *Reader) validities() (certificate, ca time.Duration) {
	if certificate, ca = certValidity.Get(r), caValidity.Get(r); certificate > ca {
		r.Refuse("certificates would outlast their CA", "keep kube_cert_validity_period below kube_ca_cert_validity_period", certValidity, caValidity)
	}
	return certificate, ca
}

var endpoint = vars.RecordOf("{address, port}", func(rec *vars.Record) hostPort {
	return hostPort{vars.Take(rec, "address", vars.NameOrIP), vars.Take(rec, "port", vars.Port)}
})

type hostPort struct {
	host string
	port int
}
