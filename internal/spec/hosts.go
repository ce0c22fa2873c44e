package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/facts"
)

// shared is what every host takes from the cluster's settings.
type shared struct {
	*Cluster
	all           *reader
	pauseRepo     string
	externalCloud bool
	noProxy       []string
}

func (r *reader) shared(c *Cluster) *shared {
	s := &shared{Cluster: c, all: r, pauseRepo: pauseRepo.or(r, kubeRepo.get(r)+"/pause"), externalCloud: cloudProvider.get(r) == "external"}
	domain := c.DNS.Domain
	s.noProxy = []string{"localhost", "127.0.0.1", "::1", c.Network.Services.String(), c.Network.Pods.String(), c.API.ServiceIP.String(), ".svc", "." + domain}
	if name, _, err := net.SplitHostPort(c.API.Balancer); err == nil {
		s.noProxy = append(s.noProxy, name, addressText(c.API.BalancerAddress))
	}
	for _, h := range c.ControlPlanes() {
		s.noProxy = append(s.noProxy, h.NodeName, addressText(h.IP), addressText(h.AccessIP))
	}
	return s
}

func addressText(ip netip.Addr) string {
	if !ip.IsValid() {
		return ""
	}
	return ip.String()
}

// addresses settles IP and AccessIP. The SSH address plays no part: it may be on another network.
func (h hostReader) addresses() {
	r := h.reader
	known := h.seen.Addresses[h.Name]
	if h.Facts == nil {
		// The values may need facts, which is no fault on a host that the run leaves alone.
		given, _, _ := nodeIP.on(r, r.scopes[0])
		access, _, _ := nodeAccessIP.on(r, r.scopes[0])
		h.IP = cmp.Or(given, known)
		h.AccessIP = cmp.Or(access, h.IP)
		return
	}
	given, set := nodeIP.lookup(r)
	if h.IP = given; !set {
		h.IP = usualAddress(h.Facts, known)
	}
	switch {
	case set:
		h.mustHave(given, nodeIP.declaration)
		if given != known && hasAddress(h.Facts, known) && hasAddress(h.Facts, given) {
			r.warn(fmt.Sprintf("is %s, but the cluster knows the host as %s", given, known), "to move a host to another address, remove it and add it again", nodeIP.declaration)
		}
	case !h.IP.IsValid():
		r.refuse("is unset, and the host has no default route to take an address from", "set it to one of "+addressList(h.Facts), nodeIP.declaration)
	}
	h.AccessIP = nodeAccessIP.or(r, h.IP)
}

// usualAddress is a host's address while ip is unset.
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

func (h hostReader) mustHave(ip netip.Addr, d *declaration) {
	if h.Facts != nil && !hasAddress(h.Facts, ip) {
		h.refuse(fmt.Sprintf("the host does not have the address %s", ip), "give one of "+addressList(h.Facts)+"; an address behind NAT belongs in access_ip", d)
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
func checkAddresses(hosts []hostReader) {
	owners, accessOwners := map[netip.Addr]string{}, map[netip.Addr]string{}
	for _, h := range hosts {
		if other, taken := owners[h.IP]; taken && h.IP.IsValid() {
			h.refuse(fmt.Sprintf("%s is also the address of %s", h.IP, other), "give each host an ip of its own", nodeIP.declaration)
		} else if other, taken := accessOwners[h.AccessIP]; taken && h.AccessIP.IsValid() {
			h.refuse(fmt.Sprintf("%s also leads to %s", h.AccessIP, other), "give each host an address of its own", nodeAccessIP.declaration, nodeIP.declaration)
		}
		owners[h.IP], accessOwners[h.AccessIP] = h.Name, h.Name
	}
}

// complete fills in all that follows the addresses.
func (h hostReader) complete(s *shared) {
	h.Release = h.release(h.componentsOf(h.Name))
	h.Proxy = h.httpProxy(s)
	h.System = h.system()
	h.Downloads = h.downloads()
	if h.EtcdMember {
		h.Etcd = h.etcd()
	}
	if !h.IsNode() {
		return
	}
	h.APIOnOwnIP = h.ControlPlane && h.bindsOwnIP()
	h.Labels, h.Taints = nodeLabels.get(h.reader), nodeTaints.get(h.reader)
	for i, t := range h.Taints {
		if slices.ContainsFunc(h.Taints[:i], func(o Taint) bool { return o.Key == t.Key && o.Effect == t.Effect }) {
			h.refuse(fmt.Sprintf("has %s twice with the effect %s", t.Key, t.Effect), "keep one", nodeTaints.declaration)
		}
	}
	h.Nginx = strings.TrimSuffix(s.Images.Nginx, ":"+s.Release.Nginx) + ":" + h.Release.Nginx
	h.Runtime = h.runtime()
	h.Containerd = h.containerd(s)
	h.configureKubelet(s)
	h.checkRanges(s)
}

func (h hostReader) bindsOwnIP() bool {
	bind, _ := netip.ParseAddr(apiBind.get(h.reader)) // its kind has checked it
	if bind.IsUnspecified() {
		return false
	}
	if h.IP.IsValid() && bind != h.IP || !bind.Is4() || bind.IsLoopback() {
		h.refuse(fmt.Sprintf("is %s, but the API server has to listen on the address that it advertises", bind), "give the host's ip, or 0.0.0.0", apiBind.declaration)
	}
	return true
}

// checkRanges refuses a cluster range that would swallow the node's own address.
func (h hostReader) checkRanges(s *shared) {
	for v, p := range map[*variable[netip.Prefix]]netip.Prefix{serviceRange: s.Network.Services, podRange: s.Network.Pods} {
		if p.Contains(h.IP) && !s.all.doubted[v.declaration] && (!h.static || s.all.isSet(v.declaration)) {
			found := s.all.setting(v.declaration)
			h.record(h.problems, Problem{Origin: found.origin, Variable: found.name, Cause: fmt.Sprintf("%s includes the host's own address", p), Fix: "give a range that the hosts' network does not use"})
		}
	}
}

func (h hostReader) httpProxy(s *shared) HTTPProxy {
	r := h.reader
	p := HTTPProxy{HTTP: r.hideLogin(httpProxy.get(r)), HTTPS: r.hideLogin(httpsProxy.get(r)), CAFile: proxyCA.get(r)}
	if p.HTTP+p.HTTPS != "" {
		own := []string{h.NodeName, addressText(h.IP), addressText(h.AccessIP)}
		p.NoProxy = strings.Join(sortedSet(slices.Concat(s.noProxy, own, noProxy.get(r), extraNoProxy.get(r))), ",")
		p.Vaulted = !p.Secret() && r.secretsIn(valueOf([]string{p.HTTP, p.HTTPS, p.NoProxy})) != nil
	}
	return p
}

func (h hostReader) system() System {
	r := h.reader
	s := System{
		SetHostname:  setHostname.get(r),
		SELinux:      selinuxState.get(r),
		SysctlFile:   sysctlFile.get(r),
		IgnoreChecks: ignoreChecks.get(r),
		ProbePorts:   probePorts.get(r),
	}
	if !strings.HasSuffix(s.SysctlFile, "/sysctl.conf") && (!strings.HasSuffix(s.SysctlFile, ".conf") || !strings.Contains(s.SysctlFile, "/sysctl.d/")) {
		r.refuse(s.SysctlFile+" is not read at boot", "give a .conf file in /etc/sysctl.d", sysctlFile.declaration)
	}
	for _, pair := range extraSysctls.get(r) {
		if s.Sysctls == nil {
			s.Sysctls = map[string]string{}
		}
		s.Sysctls[pair[0]] = pair[1]
	}
	return s
}
