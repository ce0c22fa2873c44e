package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/vars"
)

// unproxied returns what every host reaches without its HTTP proxy.
func unproxied(c *Cluster) []string {
	all := []string{"localhost", "127.0.0.1", "::1", c.API.ServiceIP.String(), ".svc", "." + c.DNS.Domain}
	for _, f := range c.Network.Families() {
		all = append(all, f.Services.String(), f.Pods.String())
	}
	if name, _, err := net.SplitHostPort(c.API.LoadBalancer); err == nil {
		all = append(all, name, AddressText(c.API.LoadBalancerAddress))
	}
	for _, h := range c.ControlPlanes() {
		all = append(append(all, h.NodeName), AddressTexts(h.AllIPs())...)
	}
	return all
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
	if h.IP.IsValid() && bind != h.IP || bind.IsLoopback() {
		h.Refuse(fmt.Sprintf("is %s, but the API server has to listen on the address that it advertises", bind), "give the host's ip, or 0.0.0.0", APIBind)
	}
	return true
}

// checkRanges refuses a cluster range that includes the node's own address.
func (h HostReader) checkRanges(c *Cluster) {
	for _, f := range c.Network.Families() {
		services, pods, _ := f.Vars()
		for v, p := range map[*vars.Variable[netip.Prefix]]netip.Prefix{services: f.Services, pods: f.Pods} {
			if slices.ContainsFunc(h.IPs(), p.Contains) && !h.ControlPlanes.Doubts(v) && (!h.Static || h.ControlPlanes.IsSet(v)) {
				cause := fmt.Sprintf("%s includes the host's own address", p)
				h.Add(h.Problems, h.ControlPlanes.At(v, cause, "give a range that the hosts' network does not use"))
			}
		}
	}
}

func (h HostReader) httpProxy(unproxied []string) HTTPProxy {
	p := HTTPProxy{HTTP: h.HideLogin(httpProxy.Get(h)), HTTPS: h.HideLogin(httpsProxy.Get(h)), CAFile: proxyCA.Get(h)}
	if p.HTTP+p.HTTPS != "" {
		own := append(AddressTexts(h.AllIPs()), h.NodeName)
		listed, more, rest := noProxy.Get(h), extraNoProxy.Get(h), noProxyList.Get(h)
		if h.Static && h.sketchArch == "" {
			return p // nothing is fetched with it, and a list of all hosts for each host costs the square of their number
		}
		p.NoProxy = strings.Join(vars.SortedSet(slices.Concat(unproxied, own, listed, more, rest)), ",")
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
