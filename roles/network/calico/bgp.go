package calico

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var (
	ranges     = vars.ListOf("a list of ranges", vars.ScalarOf("an address or a range", parseRange))
	labelValue = vars.Matching("up to 63 letters, digits and -_.", `[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?`)

	globalAS   = vars.Declare(spec.PluginVars, vars.ASNumber, "global_as_num", "64512", "The AS number of Calico's BGP mesh.")
	noGlobalAS = vars.Declare(spec.PluginVars, vars.Boolean, "calico_no_global_as_num", "false", "Leave `global_as_num` out of Calico's BGPConfiguration.")
	bgpPort    = vars.Declare(spec.PluginVars, vars.Port, "calico_bgp_listen_port", "179", "The port on which Calico's nodes speak BGP.")

	advertiseCluster  = vars.Declare(spec.PluginVars, vars.Boolean, "calico_advertise_cluster_ips", "false", "Have Calico advertise the service range with BGP.")
	advertiseExternal = vars.Declare(spec.PluginVars, ranges, "calico_advertise_service_external_ips", "", "The ranges in which Calico advertises the external addresses of Services.")
	advertiseBalanced = vars.Declare(spec.PluginVars, ranges, "calico_advertise_service_loadbalancer_ips", "", "The ranges in which Calico advertises the addresses of load balancers.")

	withRouters = vars.Declare(spec.RoutingVars, vars.Boolean, "peer_with_router", "false",
		"Have Calico peer with the node's `peers`. On any node, it turns off the mesh between all nodes.")
	routers = vars.Declare(spec.RoutingVars, vars.ListOf("a list of peers", router), "peers", "",
		"The routers that Calico peers with, with `peer_with_router`. See [BGP](network.md#bgp).")
	localAS = vars.Declare(spec.RoutingVars, vars.ASNumber, "local_as", "", "The node's own AS number under Calico, with `peer_with_router`.")

	withReflectors = vars.Declare(spec.RoutingVars, vars.Boolean, "peer_with_calico_rr", "false",
		"Have Calico's nodes peer with the route reflectors of the group `calico_rr`, and not with each other.")
	clusterID   = vars.Declare(spec.RoutingVars, vars.IPv4, "cluster_id", "", "The cluster ID of a Calico route reflector, written as an IPv4 address.")
	reflectorID = vars.Declare(spec.RoutingVars, labelValue, "calico_rr_id", "", "The name of a set of Calico route reflectors, which serves the nodes of their `calico_group_id`.")
	groupID     = vars.Declare(spec.RoutingVars, labelValue, "calico_group_id", "", "The group of nodes that one set of Calico route reflectors serves.")
)

func parseRange(s string) (string, bool) {
	if ip, err := netip.ParseAddr(s); err == nil {
		return netip.PrefixFrom(ip, ip.BitLen()).String(), true
	}
	p, err := netip.ParsePrefix(s)
	return p.String(), err == nil
}

// Peer is the spec of a BGPPeer.
type Peer struct {
	Address      string   `json:"peerIP,omitempty"`
	AS           int      `json:"asNumber,omitempty"`
	Node         string   `json:"node,omitempty"`
	NodeSelector string   `json:"nodeSelector,omitempty"`
	PeerSelector string   `json:"peerSelector,omitempty"`
	Source       string   `json:"sourceAddress,omitempty"`
	Filters      []string `json:"filters,omitempty"`
	OwnASAllowed int      `json:"numAllowedLocalASNumbers,omitempty"`
}

// namedPeer is an item of the variable peers.
type namedPeer struct {
	Peer
	name   string
	global bool
}

var router = vars.RecordOf("{router_id, as, name, scope, sourceaddress, filters, numallowedlocalasnumbers}", func(rec *vars.Record) namedPeer {
	p := Peer{
		Address: vars.Need(rec, "router_id", vars.IPAndPort), AS: vars.Need(rec, "as", vars.ASNumber),
		Source:  vars.Take(rec, "sourceaddress", vars.OneOf("UseNodeIP", "None")),
		Filters: vars.Take(rec, "filters", vars.ListOf("a list of BGPFilters' names", vars.ObjectName)), OwnASAllowed: vars.Take(rec, "numallowedlocalasnumbers", vars.Count),
	}
	name := cmp.Or(vars.Take(rec, "name", vars.ObjectName), strings.Trim(strings.NewReplacer(":", "-", "[", "", "]", "").Replace(strings.ToLower(p.Address)), "-"))
	return namedPeer{p, name, vars.Take(rec, "scope", vars.OneOf("node", "global")) == "global"}
})

type advertised struct {
	CIDR string `json:"cidr"`
}

// bgpConfiguration is the spec of the BGPConfiguration. It leaves out Calico's own defaults.
type bgpConfiguration struct {
	AS       int          `json:"asNumber,omitempty"`
	Port     int          `json:"listenPort,omitempty"`
	Mesh     *bool        `json:"nodeToNodeMeshEnabled,omitempty"`
	Cluster  []advertised `json:"serviceClusterIPs,omitempty"`
	External []advertised `json:"serviceExternalIPs,omitempty"`
	Balanced []advertised `json:"serviceLoadBalancerIPs,omitempty"`
}

// BGP holds Calico's BGP resources. It is zero without the backend bird.
type BGP struct {
	Configuration *bgpConfiguration
	Peers         map[string]Peer
}

func (b BGP) put(o *addon.Objects) {
	if b.Configuration != nil {
		putResource(o, "BGPConfiguration", "default", b.Configuration)
	}
	for _, name := range slices.Sorted(maps.Keys(b.Peers)) {
		putResource(o, "BGPPeer", name, b.Peers[name])
	}
}

// The labels by which peers are selected. They are Kubespray's, so that an adopted Calico keeps its sessions.
const (
	reflectorLabel   = "i-am-a-route-reflector"
	reflectorIDLabel = "calico-rr-id"
	groupLabel       = "calico-group-id"
)

// readBGP reads every node, also those that the run has not surveyed: a peer that is left out would be deleted.
func readBGP(r *spec.Reader, c *spec.Cluster, backend string) BGP {
	config := bgpConfiguration{
		AS: vars.If(noGlobalAS.Get(r), 0, globalAS.Get(r)), Port: vars.If(bgpPort.Get(r) == bgpPort.Preset, 0, bgpPort.Get(r)),
		External: advertise(advertiseExternal.Get(r)), Balanced: advertise(advertiseBalanced.Get(r)),
	}
	if advertiseCluster.Get(r) {
		config.Cluster = advertise(strings.Split(c.Network.ServiceRanges(), ","))
	}
	b := BGP{Configuration: &config, Peers: map[string]Peer{}}
	reflectors := slices.ContainsFunc(c.Hosts, func(h *spec.Host) bool { return h.Reflector })
	if reflectors || r.Mentions(withRouters) || r.Mentions(withReflectors) {
		for _, h := range c.Nodes() {
			b.readNode(spec.HostReader{Reader: r.On(h.Name), Host: h}, reflectors)
		}
	}
	if backend == "bird" {
		c.Network.NamesNodes = len(b.Peers) > 0
		return b
	}
	if len(b.Peers)+len(config.Cluster)+len(config.External)+len(config.Balanced) > 0 {
		r.Warn("is "+backend+", which speaks no BGP, so Calico has no peers and advertises nothing", "set calico_network_backend: bird", calicoBackend)
	}
	return BGP{}
}

func advertise(ranges []string) (all []advertised) {
	for _, text := range ranges {
		all = append(all, advertised{text})
	}
	return all
}

// readNode adds one node's peers, and stores the marks of its Node.
func (b BGP) readNode(h spec.HostReader, reflectors bool) {
	marks := spec.SetPart(h.Host, network.Marks{Labels: map[string]string{}, Annotations: map[string]string{}})
	if withRouters.Get(h) {
		b.Configuration.Mesh = new(false)
		if as := localAS.Get(h); as != 0 && !reflectors {
			marks.Annotations["projectcalico.org/ASNumber"] = strconv.Itoa(as)
		}
		for _, p := range routers.Get(h) {
			p.Node = vars.If(p.global, "", h.NodeName)
			b.add(h, cmp.Or(p.Node, "global")+"-"+p.name, p.Peer, routers)
		}
	}
	if withReflectors.Get(h) {
		if b.Configuration.Mesh = new(false); !reflectors {
			h.Refuse("is true, but the group calico_rr has no hosts, so no node would learn a route", "add a host to it", withReflectors)
		}
		if group := groupID.Get(h); group != "" {
			marks.Labels[groupLabel] = group
		}
	}
	if h.Reflector {
		b.readReflector(h, marks)
	}
}

func (b BGP) readReflector(h spec.HostReader, marks *network.Marks) {
	id, name, group := clusterID.Get(h), reflectorID.Get(h), groupID.Get(h)
	if !id.IsValid() {
		h.Refuse("is unset on a route reflector", "set one for the group calico_rr, such as 1.0.0.1", clusterID)
	}
	marks.Labels[reflectorLabel], marks.Annotations["projectcalico.org/RouteReflectorClusterID"] = "true", id.String()
	if name != "" {
		marks.Labels[reflectorIDLabel] = name
	}
	if !withReflectors.Get(h) {
		return
	}
	const isReflector = "has(" + reflectorLabel + ")"
	b.add(h, "rr-mesh", Peer{NodeSelector: isReflector, PeerSelector: isReflector}, withReflectors)
	if name == "" || group == "" {
		b.add(h, "peer-to-rrs", Peer{NodeSelector: "!" + isReflector, PeerSelector: isReflector}, withReflectors)
		return
	}
	b.add(h, strings.ToLower(strings.ReplaceAll(name, "_", "-"))+"-to-node",
		Peer{NodeSelector: fmt.Sprintf("%s == '%s'", groupLabel, group), PeerSelector: fmt.Sprintf("%s == '%s'", reflectorIDLabel, name)}, reflectorID)
}

func (b BGP) add(h spec.HostReader, name string, p Peer, by vars.Var) {
	if other, taken := b.Peers[name]; taken && !reflect.DeepEqual(other, p) {
		h.Refuse("makes a second, different BGPPeer named "+name, "give it another name, or the same settings on every host", by)
	}
	b.Peers[name] = p
}
