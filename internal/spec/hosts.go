package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/vars"
)

// unproxied returns what every host reaches without its HTTP proxy.
func unproxied(c *Cluster) []string {
	all := []string{"localhost", "127.0.0.1", "::1", c.Network.Services.String(), c.Network.Pods.String(), c.API.ServiceIP.String(), ".svc", "." + c.DNS.Domain}
	if name, _, err := net.SplitHostPort(c.API.LoadBalancer); err == nil {
		all = append(all, name, AddressText(c.API.LoadBalancerAddress))
	}
	for _, h := range c.ControlPlanes() {
		all = append(all, h.NodeName, AddressText(h.IP), AddressText(h.AccessIP))
	}
	return all
}

// AddressText returns the address as text, or "" if it is unset.
func AddressText(ip netip.Addr) string {
	if !ip.IsValid() {
		return ""
	}
	return ip.String()
}

// addresses sets IP and AccessIP. The SSH address plays no part: it may be on another network.
func (h HostReader) addresses() {
	known := h.Seen.Addresses[h.Name]
	if h.Facts == nil {
		// The values may need facts, which is no fault on a host that the run leaves alone.
		h.IP = cmp.Or(NodeIP.Peek(h), known)
		h.AccessIP = cmp.Or(nodeAccessIP.Peek(h), h.IP)
		return
	}
	given, set := NodeIP.Lookup(h)
	if h.IP = given; !set {
		h.IP = usualAddress(h.Facts, known)
	}
	switch {
	case set:
		h.MustHave(given, NodeIP)
		if given != known && hasAddress(h.Facts, known) && hasAddress(h.Facts, given) {
			h.Warn(fmt.Sprintf("is %s, but the cluster knows the host as %s", given, known), "to move a host to another address, remove it and add it again", NodeIP)
		}
	case !h.IP.IsValid():
		h.Refuse("is unset, and the host has no default route to take an address from", "set it to one of "+addressList(h.Facts), NodeIP)
	}
	h.AccessIP = nodeAccessIP.Or(h, h.IP)
}

// usualAddress returns a host's address while ip is unset: the one that the cluster knows, else that of the default route.
func usualAddress(f *facts.Facts, known netip.Addr) netip.Addr {
	if hasAddress(f, known) {
		return known
	}
	if ip := f.DefaultRoute.Prefix.Addr(); !ip.IsLoopback() {
		return ip
	}
	return netip.Addr{}
}

func hasAddress(f *facts.Facts, ip netip.Addr) bool {
	return ip.IsValid() && (f.DefaultRoute.Prefix.Addr() == ip || slices.ContainsFunc(f.Addresses, func(a facts.Address) bool { return a.Prefix.Addr() == ip }))
}

// MustHave refuses d if the host was surveyed and lacks the address.
func (h HostReader) MustHave(ip netip.Addr, d vars.Var) {
	if h.Facts != nil && !hasAddress(h.Facts, ip) {
		h.Refuse(fmt.Sprintf("the host does not have the address %s", ip), "give one of "+addressList(h.Facts)+"; an address behind NAT belongs in access_ip", d)
	}
}

func addressList(f *facts.Facts) string {
	var list []string
	for _, a := range f.Addresses {
		if ip := a.Prefix.Addr(); ip.Is4() && !ip.IsLoopback() {
			list = append(list, fmt.Sprintf("%s (%s)", ip, a.Interface))
		}
	}
	return cmp.Or(strings.Join(list, ", "), "the host's IPv4 addresses")
}

// checkAddresses refuses two hosts with one address.
func checkAddresses(hosts []HostReader) {
	owners, accessOwners := map[netip.Addr]string{}, map[netip.Addr]string{}
	for _, h := range hosts {
		if other, taken := owners[h.IP]; taken && h.IP.IsValid() {
			h.Refuse(fmt.Sprintf("%s is also the address of %s", h.IP, other), "give each host an ip of its own", NodeIP)
		} else if other, taken := accessOwners[h.AccessIP]; taken && h.AccessIP.IsValid() {
			h.Refuse(fmt.Sprintf("%s also leads to %s", h.AccessIP, other), "give each host an address of its own", nodeAccessIP, NodeIP)
		}
		owners[h.IP], accessOwners[h.AccessIP] = h.Name, h.Name
	}
}

// complete fills in the host's shared settings, once its addresses are known.
func (h HostReader) complete(c *Cluster, unproxied []string) {
	h.Release = h.release(h.componentsOf(h.Name))
	h.Proxy = h.httpProxy(unproxied)
	h.Downloads = h.downloads()
	if !h.IsNode() {
		return
	}
	h.APIOnOwnIP = h.ControlPlane && h.bindsOwnIP()
	h.Nginx = strings.TrimSuffix(c.Images.Nginx, ":"+c.Release.Nginx) + ":" + h.Release.Nginx
	h.checkRanges(c)
	h.ClaimPort(c.API.Port, APIPort)
}

func (h HostReader) bindsOwnIP() bool {
	bind, _ := netip.ParseAddr(APIBind.Get(h)) // its kind has checked it
	if bind.IsUnspecified() {
		return false
	}
	if h.IP.IsValid() && bind != h.IP || !bind.Is4() || bind.IsLoopback() {
		h.Refuse(fmt.Sprintf("is %s, but the API server has to listen on the address that it advertises", bind), "give the host's ip, or 0.0.0.0", APIBind)
	}
	return true
}

// checkRanges refuses a cluster range that includes the node's own address.
func (h HostReader) checkRanges(c *Cluster) {
	for v, p := range map[*vars.Variable[netip.Prefix]]netip.Prefix{ServiceRange: c.Network.Services, PodRange: c.Network.Pods} {
		if p.Contains(h.IP) && !h.ControlPlanes.Doubts(v) && (!h.Static || h.ControlPlanes.IsSet(v)) {
			cause := fmt.Sprintf("%s includes the host's own address", p)
			h.Add(h.Problems, h.ControlPlanes.At(v, cause, "give a range that the hosts' network does not use"))
		}
	}
}

func (h HostReader) httpProxy(unproxied []string) HTTPProxy {
	p := HTTPProxy{HTTP: h.HideLogin(httpProxy.Get(h)), HTTPS: h.HideLogin(httpsProxy.Get(h)), CAFile: proxyCA.Get(h)}
	if p.HTTP+p.HTTPS != "" {
		own := []string{h.NodeName, AddressText(h.IP), AddressText(h.AccessIP)}
		listed, more := noProxy.Get(h), extraNoProxy.Get(h)
		if h.Static && h.sketchArch == "" {
			return p // nothing is fetched with it, and a list of all hosts for each host costs the square of their number
		}
		p.NoProxy = strings.Join(vars.SortedSet(slices.Concat(unproxied, own, listed, more)), ",")
		h.AtEnd(func() {
			h.Proxy.Vaulted = !p.Secret() && h.SecretsIn(vars.ValueOf([]string{p.HTTP, p.HTTPS, p.NoProxy})) != nil
		})
	}
	return p
}

// fixedPorts are those that the cluster's programs listen on, wherever the inventory puts the rest.
var fixedPorts = map[int]string{2379: "etcd", 2380: "etcd", 10250: "the kubelet", 10257: "the controller manager", 10259: "the scheduler"}

// ClaimPort records that a variable takes a port of the host, and refuses it if another program has it. 0 is no port.
func (h HostReader) ClaimPort(port int, by vars.Var) {
	if other := cmp.Or(h.ports[hostPort{h.Name, port}], fixedPorts[port]); other != "" && port != 0 && !h.ControlPlanes.Doubts(by) {
		h.Refuse(fmt.Sprintf("is %d, which is also the port of %s", port, other), "give another", by)
	}
	h.ports[hostPort{h.Name, port}] = by.Decl().Name
}
