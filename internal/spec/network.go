package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

func (r *reader) network(c *Cluster) Network {
	n := Network{
		Plugin:     r.plugin(),
		Services:   serviceRange.get(r),
		Pods:       podRange.get(r),
		NodePrefix: nodePrefix.get(r),
		NodePorts:  nodePortRange.get(r),
	}
	if n.Plugin == "flannel" {
		n.Flannel = Flannel{flannelBackend.get(r), flannelVNI.get(r), flannelPort.get(r), flannelInterface.get(r), flannelRegexp.get(r)}
	}
	if n.Services.Overlaps(n.Pods) {
		r.refuse(fmt.Sprintf("the pod range %s overlaps the service range %s", n.Pods, n.Services), "move one of them", podRange.declaration, serviceRange.declaration)
	}
	// Before 1.33 the API server takes at most 20 bits of Services. The third address is the DNS's.
	if bits := n.Services.Bits(); bits < 12 && !c.Release.Kubernetes.AtLeast(1, 33) || bits > 29 {
		r.refuse(fmt.Sprintf("a service range cannot be a /%d", bits), "give a /12 to a /29", serviceRange.declaration)
	}
	if spare := n.NodePrefix - n.Pods.Bits(); spare < 0 || spare > 16 {
		r.refuse(fmt.Sprintf("the pod range %s cannot be cut into ranges of /%d", n.Pods, n.NodePrefix),
			fmt.Sprintf("give a node prefix of %d to %d, or another range", n.Pods.Bits(), min(30, n.Pods.Bits()+16)), nodePrefix.declaration, podRange.declaration)
	}
	return n
}

// plugin returns cni for any plugin that is not spray's to manage.
func (r *reader) plugin() string {
	d := networkPlugin.declaration
	wanted, running := networkPlugin.get(r), r.observed[d]
	unmanaged := func(plugin string) bool { return plugin == "cni" || plugin == "none" }
	// spray leaves all plugins but flannel alone, so cni or none may stand for any of those.
	if wanted == "flannel" || running == "flannel" || !unmanaged(wanted) && !unmanaged(running) {
		r.keep(d, wanted)
	}
	if wanted == "flannel" || unmanaged(wanted) {
		return wanted
	}
	if r.seen.Live == nil {
		r.refuseRun(fmt.Sprintf("spray does not install %s: it leaves it alone on a running cluster, and refuses to build a new one", wanted),
			"for a new cluster set flannel, or set cni and install the plugin yourself", d)
	}
	return "cni"
}

// checkCapacity checks that every node can get a pod range.
func (r *reader) checkCapacity(c *Cluster) {
	n := c.Network
	spare, nodes := n.NodePrefix-n.Pods.Bits(), len(c.Nodes())
	if spare < 0 || nodes <= 1<<spare {
		return
	}
	r.limit(n.Plugin == "flannel" && (!r.static || r.isSet(podRange.declaration)),
		fmt.Sprintf("the pod range %s has room for %d nodes of /%d, and there are %d", n.Pods, 1<<spare, n.NodePrefix, nodes),
		"widen it, or give each node a smaller range", podRange.declaration, nodePrefix.declaration)
}

// limit reports a limit of per-node pod ranges. It is not certain to bind where another plugin
// hands out addresses in its own way, or where a running cluster may yet supply the range.
func (r *reader) limit(binds bool, cause, fix string, involved ...*declaration) {
	if binds {
		r.refuse(cause, fix, involved...)
	} else {
		r.warn(cause, fix, involved...)
	}
}

func nth(p netip.Prefix, n int) netip.Addr {
	ip := p.Addr()
	for range n {
		ip = ip.Next()
	}
	return ip
}

// settled reports whether the service range is the final one: a running cluster may still supply it.
func (r *reader) settled() bool { return !r.static || r.isSet(serviceRange.declaration) }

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

func (r *reader) dns(c *Cluster) DNS {
	services := c.Network.Services
	d := DNS{Domain: dnsDomain.get(r), ServiceIP: cmp.Or(dnsServiceIP.get(r), nth(services, 3)), Upstreams: dnsUpstreams.get(r), Replicas: dnsReplicas.get(r)}
	if !isDNSName(d.Domain) {
		r.refuse(fmt.Sprintf("%q is also the DNS domain, and is no DNS name", d.Domain), "change it, or set dns_domain", clusterName.declaration, dnsDomain.declaration)
	}
	switch mode := dnsMode.get(r); mode {
	case "none":
		return d
	case "manual":
		if d.Resolvers = dnsManual.get(r); len(d.Resolvers) == 0 {
			r.refuse("is manual, but manual_dns_server is unset", "set it to the resolver that pods should use", dnsMode.declaration, dnsManual.declaration)
		}
		return d
	case "coredns":
	default:
		r.warn(fmt.Sprintf("spray has no %s, and runs one CoreDNS", mode), "set coredns", dnsMode.declaration)
	}
	d.CoreDNS, d.Resolvers = true, []netip.Addr{d.ServiceIP}
	if usable := services.Contains(d.ServiceIP.Next()) && nth(services, 1).Less(d.ServiceIP); !usable && r.settled() && r.isSet(dnsServiceIP.declaration) {
		r.refuse(fmt.Sprintf("%s is no free address of the service range %s", d.ServiceIP, services), "remove it, or give one", dnsServiceIP.declaration, serviceRange.declaration)
	}
	for _, upstream := range d.Upstreams {
		ip, err := netip.ParseAddr(upstream)
		if err != nil {
			ip = netip.MustParseAddrPort(upstream).Addr() // its kind allows nothing else
		}
		if ip.IsLoopback() || ip == d.ServiceIP {
			r.refuse(fmt.Sprintf("holds %s, so CoreDNS would forward queries to itself", upstream), "give resolvers outside the cluster", dnsUpstreams.declaration)
		}
	}
	return d
}
