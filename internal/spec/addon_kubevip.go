package spec

import (
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/spray/spray/internal/addon"
)

// vipName names kube-vip's add-on, its pod and its user.
const vipName = "kube-vip"

var (
	vipOn       = declare(addonVars, boolean, "kube_vip_enabled", "false", "Run kube-vip on the control planes.")
	vipVersion  = declare(addonVars, version, "kube_vip_version", "1.0.3", "Of its image.")
	vipImage    = declareImage("kube_vip", githubRepo, "kube-vip/kube-vip")
	vipForAPI   = declare(addonVars, boolean, "kube_vip_controlplane_enabled", "false", "Hold `kube_vip_address` for the API. Nodes use it once `loadbalancer_apiserver` names it.")
	vipAddress  = declare(addonVars, hostIP, "kube_vip_address", "", "A free address in the control planes' network.")
	vipServices = declare(addonVars, boolean, "kube_vip_services_enabled", "false", "Also announce the addresses of Services of the type LoadBalancer.")
	vipARP      = declare(addonVars, boolean, "kube_vip_arp_enabled", "false", "Announce by ARP.")
	vipBGP      = declare(addonVars, boolean, "kube_vip_bgp_enabled", "false", "Announce by BGP.")
	vipElects   = declare(addonVars, boolean, "kube_vip_leader_election_enabled", "", "One control plane at a time holds the address. Else on with ARP.")
	vipPrefix   = declare(addonVars, between("a prefix length", 1, 32), "kube_vip_cidr", "32", "Of the address.")
	vipPort     = declare(addonVars, port, "kube_vip_metrics_port", "2112", "Where it serves metrics. spray knows by this port that it runs.")
	vipMetrics  = declare(addonVars, boolean, "kube_vip_metrics_enabled", "false", "Serve them on every address, not only on the loopback one.")
	vipPassword = declare(addonVars, password, "kube_vip_bgp_peerpass", "", "Sets `bgp_peerpass`.").hidden()
	vipPeers    = declare(addonVars, words, "kube_vip_bgppeers", "", "Each as `address:AS:password:multihop`.").hidden()

	vipSettings = []binding{
		bind("vip_leasename", addonVars, objectName, "kube_vip_leasename", "plndr-cp-lock", ""),
		bind("vip_leaseduration", addonVars, positive, "kube_vip_leaseduration", "5", ""),
		bind("vip_renewdeadline", addonVars, positive, "kube_vip_renewdeadline", "3", ""),
		bind("vip_retryperiod", addonVars, positive, "kube_vip_retryperiod", "1", ""),
		bind("svc_leasename", addonVars, objectName, "kube_vip_svc_leasename", "plndr-svcs-lock", ""),
		bind("svc_election", addonVars, boolean, "kube_vip_enableServicesElection", "", ""),
		bind("enable_node_labeling", addonVars, boolean, "kube_vip_enable_node_labeling", "", ""),
		bind("cp_detect", addonVars, boolean, "kube_vip_cp_detect", "", ""),
		bind("dns_mode", addonVars, word, "kube_vip_dns_mode", "", ""),
		bind("lb_enable", addonVars, boolean, "kube_vip_lb_enable", "", ""),
		bind("bgp_as", addonVars, systemNumber, "kube_vip_local_as", "65000", ""),
		bind("bgp_peeraddress", addonVars, anyIP, "kube_vip_bgp_peeraddress", "", ""),
		bind("bgp_peeras", addonVars, systemNumber, "kube_vip_bgp_peeras", "65000", ""),
	}
	vipHostSettings = []binding{
		bind("vip_interface", hostVars, word, "kube_vip_interface", "", "Else the interface that has the host's `ip`."),
		bind("vip_servicesinterface", hostVars, word, "kube_vip_services_interface", "", ""),
		bind("bgp_routerid", hostVars, anyIP, "kube_vip_bgp_routerid", "", "Else the host's `ip`."),
		bind("bgp_sourceip", hostVars, anyIP, "kube_vip_bgp_sourceip", "", ""),
		bind("bgp_sourceif", hostVars, word, "kube_vip_bgp_sourceif", "", ""),
	}
)

// VIP holds the settings of kube-vip, a static pod on each control plane.
type VIP struct {
	// Image is empty while it is off.
	Image string
	// Address is the API's; it is not valid where kube-vip serves only Services.
	Address netip.Addr
	Port    int
	Env     map[string]map[string]string // by host
	// Access is the add-on that gives it its rights.
	Access addon.Addon
}

func (r *reader) vip(c *Cluster) VIP {
	forAPI, services := vipForAPI.get(r), vipServices.get(r)
	if !vipOn.get(r) {
		return VIP{}
	}
	v, arp, bgp := vipVersion.get(r), vipARP.get(r), vipBGP.get(r)
	vip := VIP{Image: vipImage.get(r, v.String()), Port: vipPort.get(r), Env: map[string]map[string]string{}, Access: vipAccess(services)}
	vip.Access.Adopt = r.adopts(vipName)
	if forAPI {
		vip.Address = r.virtualAddress(c)
	}
	switch {
	case !forAPI && !services:
		r.warn("has no effect by itself", "set kube_vip_controlplane_enabled or kube_vip_services_enabled", vipOn.declaration)
		return VIP{}
	case arp == bgp:
		r.refuseRun("needs exactly one way to announce its addresses", "set kube_vip_arp_enabled or kube_vip_bgp_enabled", vipOn.declaration)
	case arp && services:
		r.needsStrictARP(c, vipOn.declaration)
	}

	env := bound(r, vipSettings)
	for name, on := range map[string]bool{"vip_arp": arp, "bgp_enable": bgp, "cp_enable": forAPI, "svc_enable": services, "vip_leaderelection": vipElects.or(r, arp)} {
		env[name] = strconv.FormatBool(on)
	}
	env["port"], env["cp_namespace"], env[choose(v.AtLeast(0, 9), "vip_subnet", "vip_cidr")] = strconv.Itoa(c.API.Port), "kube-system", strconv.Itoa(vipPrefix.get(r))
	env["prometheus_server"] = fmt.Sprintf("%s:%d", choose(vipMetrics.get(r), "", "127.0.0.1"), vip.Port)
	env["address"], env["bgp_peerpass"], env["bgp_peers"] = addressText(vip.Address), r.hide(vipPassword.get(r)), strings.Join(vipPeers.get(r), ",")
	for _, peer := range vipPeers.get(r) {
		if parts := strings.Split(peer, ":"); len(parts) > 2 {
			r.hide(parts[2])
		}
	}
	for _, h := range c.ControlPlanes() {
		if h.Facts == nil && !r.static {
			continue
		}
		own := map[string]string{"vip_nodename": h.NodeName, "bgp_routerid": addressText(h.IP), "vip_interface": choose(bgp, "lo", h.interfaceOfIP())}
		maps.Copy(own, env)
		maps.Copy(own, bound(r.hostReader(h.Name), vipHostSettings))
		maps.DeleteFunc(own, func(name, value string) bool { return value == "" || !bgp && strings.HasPrefix(name, "bgp_") })
		vip.Env[h.Name] = own
	}
	return vip
}

func (h *Host) interfaceOfIP() string {
	if h.Facts != nil {
		for _, a := range h.Facts.Addresses {
			if a.Prefix.Addr() == h.IP {
				return a.Interface
			}
		}
	}
	return ""
}

// virtualAddress checks the API's address, and adds it to the serving certificates.
func (r *reader) virtualAddress(c *Cluster) netip.Addr {
	address, d := vipAddress.get(r), vipAddress.declaration
	if !address.IsValid() {
		r.refuse("is unset, so kube-vip has no address to hold", "set it", d, vipForAPI.declaration)
		return address
	}
	for _, h := range c.Hosts {
		if h.IP == address || h.AccessIP == address {
			r.refuse("is the address of "+h.Name, "give one that no host has", d)
		}
	}
	if c.API.BalancerAddress == address && !strings.HasSuffix(c.API.Balancer, ":"+strconv.Itoa(c.API.Port)) {
		r.refuse(fmt.Sprintf("names kube-vip's address with another port than the API's, %d, but kube-vip only moves the address", c.API.Port), "give that port", balancer.declaration)
	}
	c.API.Names = sortedSet(append(c.API.Names, address.String()))
	return address
}

// vipAccess stays when kube-vip is turned off, since its pods may outlast that run.
func vipAccess(services bool) addon.Addon {
	read, write := []string{"get", "list", "watch"}, []string{"get", "list", "watch", "update", "patch"}
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: append(write, "create")},
		{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: write},
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: read},
		{APIGroups: []string{"", "discovery.k8s.io"}, Resources: []string{"services", "services/status", "endpoints", "endpointslices"}, Verbs: choose(services, write, read)},
	}
	return addon.Addon{Name: vipName, Lasting: true, Signs: []string{vipName, vipName + "-iptables"}, Adjust: func(o *addon.Objects) {
		const name, api = "spray:" + vipName, rbacv1.GroupName + "/v1"
		addon.Put(o, addon.Ref{APIVersion: api, Kind: "ClusterRole", Name: name}, rbacv1.ClusterRole{Rules: rules})
		addon.Put(o, addon.Ref{APIVersion: api, Kind: "ClusterRoleBinding", Name: name}, rbacv1.ClusterRoleBinding{
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: vipName}},
		})
	}}
}
