// Package kubevip runs kube-vip, a static pod on each control plane that holds a virtual address.
package kubevip

import (
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

const imagePath = "kube-vip/kube-vip"

var (
	vipOn       = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_enabled", "false", "Run kube-vip on the control planes.")
	vipVersion  = spec.DefaultVersion(vars.Declare(spec.AddonVars, vars.Version, "kube_vip_version", "1.0.3", "The version of kube-vip's image."), nil)
	vipImage    = addons.DeclareImage("kube_vip", spec.GitHubRepo, imagePath)
	vipForAPI   = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_controlplane_enabled", "false", "Have kube-vip hold `kube_vip_address` for the API. Nodes use it once `loadbalancer_apiserver` names it.")
	vipAddress  = vars.Declare(spec.AddonVars, vars.HostAddress, "kube_vip_address", "", "The API's virtual address, which kube-vip holds. It must be a free one in the control planes' network.")
	vipServices = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_services_enabled", "false", "Have kube-vip announce the addresses of Services of the type LoadBalancer.")
	vipARP      = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_arp_enabled", "false", "Have kube-vip announce its addresses by ARP.")
	vipBGP      = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_bgp_enabled", "false", "Have kube-vip announce its addresses by BGP.")
	vipElects   = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_leader_election_enabled", "", "Let only one control plane at a time hold kube-vip's address. The default is `kube_vip_arp_enabled`.")
	vipPrefix   = vars.Declare(spec.AddonVars, vars.Between("a prefix length", 1, 128), "kube_vip_cidr", "32", "The prefix length of kube-vip's address. For an IPv6 address the default is 128.")
	vipPort     = vars.Declare(spec.AddonVars, vars.Port, "kube_vip_metrics_port", "2112", "The port on which kube-vip serves metrics. spray knows by this port that it runs.")
	vipMetrics  = vars.Declare(spec.AddonVars, vars.Boolean, "kube_vip_metrics_enabled", "false", "Serve kube-vip's metrics on every address, not only on the loopback one.")
	vipForward  = vars.Declare(spec.AddonVars, vars.OneOf("local", "masquerade", "tunnel", "directroute", "bypass"), "kube_vip_lb_fwdmethod", "local",
		"How kube-vip forwards with `kube_vip_lb_enable`. With `masquerade` it is privileged, and its default image is `kube-vip-iptables`.")
	vipPassword = vars.Declare(spec.AddonVars, vars.Password, "kube_vip_bgp_peerpass", "", "The password for kube-vip's BGP peer. Sets `bgp_peerpass`.").Hidden()
	vipPeers    = vars.Declare(spec.AddonVars, vars.Words, "kube_vip_bgppeers", "", "The BGP peers of kube-vip, each as `address:AS:password:multihop`.").Hidden()

	vipSettings = []vars.Binding{
		vars.Bind("vip_leasename", spec.AddonVars, vars.ObjectName, "kube_vip_leasename", "plndr-cp-lock", ""),
		vars.Bind("vip_leaseduration", spec.AddonVars, vars.Positive, "kube_vip_leaseduration", "5", ""),
		vars.Bind("vip_renewdeadline", spec.AddonVars, vars.Positive, "kube_vip_renewdeadline", "3", ""),
		vars.Bind("vip_retryperiod", spec.AddonVars, vars.Positive, "kube_vip_retryperiod", "1", ""),
		vars.Bind("svc_leasename", spec.AddonVars, vars.ObjectName, "kube_vip_svc_leasename", "plndr-svcs-lock", ""),
		vars.Bind("svc_election", spec.AddonVars, vars.Boolean, "kube_vip_enableServicesElection", "", ""),
		vars.Bind("enable_node_labeling", spec.AddonVars, vars.Boolean, "kube_vip_enable_node_labeling", "", ""),
		vars.Bind("cp_detect", spec.AddonVars, vars.Boolean, "kube_vip_cp_detect", "", ""),
		vars.Bind("dns_mode", spec.AddonVars, vars.Word, "kube_vip_dns_mode", "", ""),
		vars.Bind("lb_enable", spec.AddonVars, vars.Boolean, "kube_vip_lb_enable", "", ""),
		vars.Bind("bgp_as", spec.AddonVars, vars.ASNumber, "kube_vip_local_as", "65000", ""),
		vars.Bind("bgp_peeraddress", spec.AddonVars, vars.AnyIP, "kube_vip_bgp_peeraddress", "", ""),
		vars.Bind("bgp_peeras", spec.AddonVars, vars.ASNumber, "kube_vip_bgp_peeras", "65000", ""),
	}
	vipHostSettings = []vars.Binding{
		vars.Bind("vip_interface", spec.HostVars, vars.Word, "kube_vip_interface", "", "The default is the interface that has the host's `ip`, or `lo` with BGP."),
		vars.Bind("vip_servicesinterface", spec.HostVars, vars.Word, "kube_vip_services_interface", "", ""),
		vars.Bind("bgp_routerid", spec.HostVars, vars.AnyIP, "kube_vip_bgp_routerid", "", "The default is the host's `ip`."),
		vars.Bind("bgp_sourceip", spec.HostVars, vars.AnyIP, "kube_vip_bgp_sourceip", "", ""),
		vars.Bind("bgp_sourceif", spec.HostVars, vars.Word, "kube_vip_bgp_sourceif", "", ""),
	}
)

// Settings holds the settings of kube-vip, a static pod on each control plane.
type Settings struct {
	// Image is empty while it is off.
	Image string
	// Address is the API's; it is not valid where kube-vip serves only Services.
	Address netip.Addr
	Port    int
	// Privileged says that it masquerades, for which it sets sysctls and firewall rules.
	Privileged bool                         `json:",omitempty"`
	Env        map[string]map[string]string // by host
	// Access is the add-on that gives it its rights.
	Access addon.Addon
}

// Of returns the settings of c's kube-vip.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }

// Configure reads kube-vip's variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) { spec.SetPart(c, readSettings(r, c)) }

func readSettings(r *spec.Reader, c *spec.Cluster) Settings {
	forAPI, services := vipForAPI.Get(r), vipServices.Get(r)
	if !vipOn.Get(r) {
		return Settings{}
	}
	v, arp, bgp := vipVersion.Get(r), vipARP.Get(r), vipBGP.Get(r)
	vip := Settings{Image: vipImage.Get(r, v.String()), Port: vipPort.Get(r), Env: map[string]map[string]string{}, Access: accessRules(services)}
	vip.Access.Adopt = addons.Adopts(r, podName)
	if forAPI {
		vip.Address = virtualAddress(r, c)
	}
	switch {
	case !forAPI && !services:
		r.Warn("has no effect by itself", "set kube_vip_controlplane_enabled or kube_vip_services_enabled", vipOn)
		return Settings{}
	case arp == bgp:
		r.RefuseRun("needs exactly one way to announce its addresses", "set kube_vip_arp_enabled or kube_vip_bgp_enabled", vipOn)
	case arp && services:
		addons.NeedsStrictARP(r, c, vipOn)
	}

	env := vars.Bound(r, vipSettings)
	if method := vipForward.Get(r); method != vipForward.Preset {
		env["lb_fwdmethod"], vip.Privileged = method, method == "masquerade"
	}
	if vip.Privileged && !r.IsSet(vars.Declared["kube_vip_image_repo"]) {
		vip.Image = strings.Replace(vip.Image, "/"+imagePath+":", "/"+imagePath+"-iptables:", 1)
	}
	for name, on := range map[string]bool{"vip_arp": arp, "bgp_enable": bgp, "cp_enable": forAPI, "svc_enable": services, "vip_leaderelection": vipElects.Or(r, arp)} {
		env[name] = strconv.FormatBool(on)
	}
	env["port"], env["cp_namespace"], env[vars.If(v.AtLeast(0, 9), "vip_subnet", "vip_cidr")] = strconv.Itoa(c.API.Port), "kube-system", strconv.Itoa(vipPrefix.Or(r, max(32, vipAddress.Get(r).BitLen())))
	env["prometheus_server"] = fmt.Sprintf("%s:%d", vars.If(vipMetrics.Get(r), "", "127.0.0.1"), vip.Port)
	env["address"], env["bgp_peerpass"], env["bgp_peers"] = spec.AddressText(vip.Address), r.Hide(vipPassword.Get(r)), strings.Join(vipPeers.Get(r), ",")
	for _, peer := range vipPeers.Get(r) {
		if parts := strings.Split(peer, ":"); len(parts) > 2 {
			r.Hide(parts[2])
		}
	}
	for _, h := range r.Hosts(spec.Machine.IsControlPlane) {
		own := map[string]string{"vip_nodename": h.NodeName, "bgp_routerid": spec.AddressText(h.IP), "vip_interface": vars.If(bgp, "lo", interfaceOfIP(h.Host))}
		maps.Copy(own, env)
		maps.Copy(own, vars.Bound(h, vipHostSettings))
		maps.DeleteFunc(own, func(name, value string) bool { return value == "" || !bgp && strings.HasPrefix(name, "bgp_") })
		vip.Env[h.Name] = own
	}
	return vip
}

func interfaceOfIP(h *spec.Host) string {
	if h.Facts != nil {
		for _, a := range h.Facts.Addresses {
			if a.Prefix.Addr() == h.IP {
				return a.Interface
			}
		}
	}
	return ""
}

// virtualAddress returns the API's virtual address, after checking it and adding it to the serving certificates.
func virtualAddress(r *spec.Reader, c *spec.Cluster) netip.Addr {
	address := vipAddress.Get(r)
	if !address.IsValid() {
		r.Refuse("is unset, so kube-vip has no address to hold", "set it", vipAddress, vipForAPI)
		return address
	}
	for _, h := range c.Hosts {
		if h.IP == address || h.AccessIP == address {
			r.Refuse("is the address of "+h.Name, "give one that no host has", vipAddress)
		}
	}
	if c.API.LoadBalancerAddress == address && !strings.HasSuffix(c.API.LoadBalancer, ":"+strconv.Itoa(c.API.Port)) {
		r.Refuse(fmt.Sprintf("names kube-vip's address with another port than the API's, %d, but kube-vip only moves the address", c.API.Port), "give that port", spec.LoadBalancer)
	}
	c.API.Names = vars.SortedSet(append(c.API.Names, address.String()))
	return address
}

// accessRules returns the add-on that gives kube-vip its rights. It stays when kube-vip is turned off, since pods may outlast that run.
func accessRules(services bool) addon.Addon {
	read, write := []string{"get", "list", "watch"}, []string{"get", "list", "watch", "update", "patch"}
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: append(write, "create")},
		{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: write},
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: read},
		{APIGroups: []string{"", "discovery.k8s.io"}, Resources: []string{"services", "services/status", "endpoints", "endpointslices"}, Verbs: vars.If(services, write, read)},
	}
	return addon.Addon{Name: podName, Lasting: true, Signs: []string{podName, podName + "-iptables"}, Adjust: func(o *addon.Objects) {
		const name, api = "spray:" + podName, rbacv1.GroupName + "/v1"
		addon.Put(o, addon.Ref{APIVersion: api, Kind: "ClusterRole", Name: name}, rbacv1.ClusterRole{Rules: rules})
		addon.Put(o, addon.Ref{APIVersion: api, Kind: "ClusterRoleBinding", Name: name}, rbacv1.ClusterRoleBinding{
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: podName}},
		})
	}}
}

func init() {
	vars.Refused("kube_vip_ddns_enabled", "off", "kube-vip's address must be a fixed one", "reserve an address, and give it as kube_vip_address")
}
