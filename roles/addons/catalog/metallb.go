package catalog

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// MetalLB is the load balancer for Services on bare metal.
var MetalLB = addons.Builtin{Publication: metalLBFiles, On: metalLBOn.Get, Describe: metalLB}

var (
	metalLBOn = declare(vars.Boolean, "metallb_enabled", "false",
		"Install MetalLB, which gives addresses to Services of the type LoadBalancer.")
	metalLBFiles = addons.Publish("metallb", "metallb", spec.RawGitHubURL, addons.Fits{29: "0.16.1", 22: "0.14.9"}, "metallb/metallb/%s/config/manifests/metallb-native.yaml")

	metalLBController = addons.DeclareImage("metallb_controller", spec.QuayRepo, "metallb/controller")
	metalLBSpeaker    = addons.DeclareImage("metallb_speaker", spec.QuayRepo, "metallb/speaker")
	metalLBTag        = declare(vars.ImageTag, "metallb_image_tag", "", "The default tag of MetalLB's controller and speaker images.")

	metalLBNamespace = declare(vars.NamespaceName, "metallb_namespace", "metallb-system", "The namespace of MetalLB.")
	metalLBSpeaks    = declare(vars.Boolean, "metallb_speaker_enabled", "true",
		"Run MetalLB's speakers. Without them, something else must announce the addresses.")
	metalLBClass = declare(vars.Word, "metallb_loadbalancer_class", "", "Have MetalLB serve only the Services of this class.")
	metalLBLog   = declare(vars.OneOf("all", "debug", "info", "warn", "error", "none"), "metallb_log_level", "info",
		"The log level of MetalLB's controller and speakers.")
	metalLBPort       = declare(vars.Port, "metallb_port", "", "The port of MetalLB's metrics, on each node and in the controller. The default is the publisher's.")
	metalLBMemberPort = declare(vars.Port, "metallb_memberlist_port", "7946", "The port on which MetalLB's speakers reach each other.")

	metalLBSpeakerSelector    = declare(vars.Labels, "metallb_speaker_nodeselector", "", "The node selector of MetalLB's speakers. That of `metallb_config` adds to it.")
	metalLBControllerSelector = declare(vars.Labels, "metallb_controller_nodeselector", "", "The node selector of MetalLB's controller. That of `metallb_config` adds to it.")
	metalLBSpeakerTolerations = declare(vars.Tolerations, "metallb_speaker_tolerations", "",
		"The tolerations of MetalLB's speakers, in place of those for control planes. Those of `metallb_config` add to them.")
	metalLBControllerTolerations = declare(vars.Tolerations, "metallb_controller_tolerations", "", "The tolerations of MetalLB's controller. Those of `metallb_config` add to them.")

	metalLBSettings = declare(metalLBConfigs, "metallb_config", "",
		"MetalLB's pools, announcements and pod placement; see [add-ons](addons.md#metallb).").Hidden()

	metalLBAssign = declare(vars.Boolean, "metallb_auto_assign", "true", "The default of `auto_assign` in each MetalLB pool.")
	metalLBAvoid  = declare(vars.Boolean, "metallb_avoid_buggy_ips", "false", "The default of `avoid_buggy_ips` in each MetalLB pool.")
)

type metalLBConfig struct {
	pools               map[string]metalLBPool
	layer2              []string
	layer3              metalLBRouting
	speaker, controller metalLBPods
	// older has what only the older variables can say.
	older metalLBOlder
}

type metalLBPods struct {
	placement
	replicas int
}

type metalLBPool struct {
	Addresses     []string `json:"addresses"`
	AutoAssign    *bool    `json:"autoAssign"`
	AvoidBuggyIPs *bool    `json:"avoidBuggyIPs"`
}

type metalLBRouting struct {
	defaults    metalLBPeer
	communities map[string]string
	peers       map[string]metalLBPeer
}

type metalLBPeer struct {
	MyASN     int    `json:"myASN"`
	PeerASN   int    `json:"peerASN"`
	Address   string `json:"peerAddress"`
	Port      int    `json:"peerPort,omitempty"`
	Password  string `json:"password,omitempty"`
	RouterID  string `json:"routerID,omitempty"`
	Source    string `json:"sourceAddress,omitempty"`
	HoldTime  string `json:"holdTime,omitempty"`
	MultiHop  bool   `json:"ebgpMultiHop,omitempty"`
	announces metalLBAdvertisement
}

type metalLBAdvertisement struct {
	Pools       []string `json:"ipAddressPools"`
	Aggregation int      `json:"aggregationLength,omitempty"`
	Communities []string `json:"communities,omitempty"`
	LocalPref   int      `json:"localPref,omitempty"`
}

var (
	addressRanges = vars.ListOf("a list of address ranges", vars.TextWhere("a range such as 10.0.0.0/24 or 10.0.0.10-10.0.0.20", func(s string) bool {
		from, to, _ := strings.Cut(s, "-")
		first, errFirst := netip.ParseAddr(strings.TrimSpace(from))
		last, errLast := netip.ParseAddr(strings.TrimSpace(to))
		_, err := netip.ParsePrefix(s)
		return err == nil || errFirst == nil && errLast == nil && first.BitLen() == last.BitLen() && !last.Less(first)
	}))
	poolNames = vars.ListOf("a list of pools", vars.ObjectName)

	metalLBPools = vars.MapOf("a map of name to pool", vars.ObjectName, vars.RecordOf("{ip_range, auto_assign, avoid_buggy_ips}", func(rec *vars.Record) metalLBPool {
		return metalLBPool{vars.Need(rec, "ip_range", addressRanges), vars.Optional(rec, "auto_assign", vars.Boolean), vars.Optional(rec, "avoid_buggy_ips", vars.Boolean)}
	}))
	metalLBWorkload = vars.RecordOf("{nodeselector, tolerations, affinity}", func(rec *vars.Record) metalLBPods {
		return metalLBPods{placement{vars.Take(rec, "nodeselector", vars.Labels), vars.Take(rec, "tolerations", vars.Tolerations), vars.Take(rec, "affinity", vars.Affinity)}, vars.Take(rec, "replicas", vars.Count)}
	})
	metalLBPeers = vars.MapOf("a map of name to peer", vars.ObjectName, vars.RecordOf("{peer_address, peer_asn, my_asn, address_pool, ...}", func(rec *vars.Record) metalLBPeer {
		return metalLBPeer{
			vars.Need(rec, "my_asn", vars.ASNumber), vars.Need(rec, "peer_asn", vars.ASNumber), vars.Need(rec, "peer_address", vars.AnyIP), vars.Take(rec, "peer_port", vars.Port),
			vars.Take(rec, "password", vars.Password), vars.Take(rec, "router_id", vars.AnyIP), vars.Take(rec, "source_address", vars.AnyIP), vars.Take(rec, "hold_time", vars.Period), vars.Take(rec, "multihop", vars.Boolean),
			metalLBAdvertisement{
				vars.Need(rec, "address_pool", poolNames), vars.Take(rec, "aggregation_length", vars.Between("a prefix length", 1, 32)), vars.Take(rec, "communities", vars.Words), vars.Take(rec, "localpref", vars.Count),
			},
		}
	}))
	communityName = vars.Matching("a name of letters, digits, dashes and underscores", `[A-Za-z0-9]([\w-]{0,61}[A-Za-z0-9])?`)
	metalLBLayer3 = vars.RecordOf("{defaults, communities, metallb_peers}", func(rec *vars.Record) metalLBRouting {
		defaults := vars.RecordOf("{peer_port, hold_time}", func(rec *vars.Record) metalLBPeer {
			return metalLBPeer{Port: vars.Take(rec, "peer_port", vars.Port), HoldTime: vars.Take(rec, "hold_time", vars.Period)}
		})
		return metalLBRouting{vars.Take(rec, "defaults", defaults), vars.Take(rec, "communities", vars.MapOf("a map", communityName, vars.Word)), vars.Take(rec, "metallb_peers", metalLBPeers)}
	})
	metalLBConfigs = vars.RecordOf("{address_pools, layer2, layer3, speaker, controller}", func(rec *vars.Record) metalLBConfig {
		return metalLBConfig{
			vars.Take(rec, "address_pools", metalLBPools), vars.Take(rec, "layer2", poolNames), vars.Take(rec, "layer3", metalLBLayer3),
			vars.Take(rec, "speaker", metalLBWorkload), vars.Take(rec, "controller", metalLBWorkload), metalLBOlder{},
		}
	})
)

func metalLB(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	config, namespace, speaks, class, log := readMetalLBConfig(r), metalLBNamespace.Get(r), metalLBSpeaks.Get(r), metalLBClass.Get(r), metalLBLog.Get(r)
	port, memberPort := int32(metalLBPort.Get(r)), int32(metalLBMemberPort.Get(r))
	places := map[string]func(*corev1.PodSpec){
		"controller": config.controller.over(r, metalLBControllerSelector, metalLBControllerTolerations),
		"speaker":    config.speaker.over(r, metalLBSpeakerSelector, metalLBSpeakerTolerations),
	}
	tag := metalLBTag.Or(r, v.String())
	images := map[string]string{"controller": metalLBController.Get(r, tag), "speaker": metalLBSpeaker.Get(r, tag)}
	if speaks && config.layer2 != nil {
		addons.NeedsStrictARP(r, c, metalLBOn)
	}
	if !v.IsZero() && !v.AtLeast(0, 13) {
		r.Warn("is older than 0.13, whose settings have another form, so spray leaves MetalLB as it is", "remove it", metalLBFiles.Version)
		return addon.Addon{}, false
	}
	// kubeadm's label keeps a control plane from announcing, and a small cluster may have no other node.
	everywhere := !v.Before(release.Version{Minor: 14, Patch: 6}) && len(c.Nodes()) == len(c.ControlPlanes())

	return addon.Addon{Namespace: namespace, Signs: []string{"metallb/controller", "metallb-controller"}, Adjust: func(o *addon.Objects) {
		o.Move("metallb-system", namespace)
		for name, place := range places {
			o.Pod(name, place)
			if port != 0 {
				addon.Set(o, vars.If(name == "speaker", "DaemonSet", "Deployment"), name, strconv.Itoa(int(port)), "spec", "template", "metadata", "annotations", "prometheus.io/port")
			}
			o.Container(name, name, func(c *corev1.Container) {
				c.Image = images[name]
				setMetalLBPorts(c, port, memberPort)
				if addon.SetFlag(c, "log-level", log); class != "" {
					addon.SetFlag(c, "lb-class", class)
				}
				if name == "speaker" && everywhere {
					addon.SetFlag(c, "ignore-exclude-lb", "true")
				}
			})
		}
		if !speaks {
			o.Remove("DaemonSet", "speaker")
		}
		// Some versions have a placeholder where the controller puts its CA.
		o.Each(func(object *addon.Object) bool {
			unstructured.RemoveNestedField(object.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
			return true
		})
		config.addTo(o, namespace)
	}}, true
}

// over returns the edit that places the pods as their own variables say, with what metallb_config adds to those.
func (pods metalLBPods) over(r *spec.Reader, selector *vars.Variable[map[string]string], tolerations *vars.Variable[[]corev1.Toleration]) func(*corev1.PodSpec) {
	if own := maps.Clone(selector.Get(r)); own != nil {
		maps.Copy(own, pods.selector)
		pods.selector = own
	}
	own, set := tolerations.Lookup(r)
	return func(pod *corev1.PodSpec) {
		if set {
			pod.Tolerations = slices.Clone(own)
		}
		pods.apply(pod)
	}
}

// setMetalLBPorts moves a container's port for metrics, unless that is 0, and a speaker's for the other speakers.
func setMetalLBPorts(c *corev1.Container, metrics, members int32) {
	for i := range c.Ports {
		switch p := &c.Ports[i]; {
		case metrics != 0 && slices.Contains([]string{"monitoring", "metricshttps"}, p.Name):
			p.ContainerPort = metrics
			addon.SetFlag(c, "port", strconv.Itoa(int(metrics)))
		case strings.HasPrefix(p.Name, "memberlist") && p.ContainerPort != members:
			p.ContainerPort = members
			addon.SetEnv(c, "METALLB_ML_BIND_PORT", strconv.Itoa(int(members)))
		}
	}
}

// readMetalLBConfig adds the older variables to metallb_config, and checks what it refers to.
func readMetalLBConfig(r *spec.Reader) metalLBConfig {
	config, d := metalLBSettings.Get(r), metalLBSettings
	pools, assign, avoid := map[string]metalLBPool{}, metalLBAssign.Get(r), metalLBAvoid.Get(r)
	config.addOlderForm(r)
	for name, pool := range config.pools {
		pools[name] = metalLBPool{pool.Addresses, cmp.Or(pool.AutoAssign, &assign), cmp.Or(pool.AvoidBuggyIPs, &avoid)}
	}
	config.pools = pools

	announced := config.layer2
	for _, peer := range config.layer3.peers {
		r.Hide(peer.Password)
		announced = slices.Concat(announced, peer.announces.Pools)
	}
	for _, name := range announced {
		if _, known := pools[name]; !known {
			r.Warn("announces the pool "+name+", which it does not define", vars.Nearest(name, slices.Sorted(maps.Keys(pools)), "add it to address_pools"), d)
		}
	}
	if config.controller.replicas > 1 || config.speaker.replicas > 0 {
		r.Warn("sets replicas, but MetalLB runs one controller, and a speaker on each node", "remove that key", d)
	}
	return config
}

// addTo adds the pools, peers and advertisements. They have Kubespray's names, so that adopting its copy doubles none.
func (m metalLBConfig) addTo(o *addon.Objects, namespace string) {
	put := func(kind, name string, spec vars.Value) {
		ref := addon.Ref{APIVersion: "metallb.io/" + vars.If(kind == "BGPPeer", "v1beta2", "v1beta1"), Kind: kind, Namespace: namespace, Name: name}
		addon.Put(o, ref, map[string]vars.Value{"spec": spec})
	}
	for _, name := range slices.Sorted(maps.Keys(m.pools)) {
		put("IPAddressPool", name, vars.ValueOf(m.pools[name]))
	}
	for _, name := range m.layer2 {
		put("L2Advertisement", name, vars.ValueOf(metalLBAdvertisement{Pools: []string{name}}))
	}
	communities := func(pairs ...string) vars.Value {
		var list []map[string]string
		for pair := range slices.Chunk(pairs, 2) {
			list = append(list, map[string]string{"name": pair[0], "value": pair[1]})
		}
		return vars.ValueOf(map[string][]map[string]string{"communities": list})
	}
	for _, name := range slices.Sorted(maps.Keys(m.layer3.communities)) {
		put("Community", strings.ToLower(strings.ReplaceAll(name, "_", "-")), communities(name, m.layer3.communities[name]))
	}
	if m.layer3.peers != nil {
		put("Community", "well-known", communities("no-export", "65535:65281", "no-advertise", "65535:65282", "local-as", "65535:65283", "nopeer", "65535:65284"))
	}
	for _, name := range slices.Sorted(maps.Keys(m.layer3.peers)) {
		peer := m.layer3.peers[name]
		peer.Port, peer.HoldTime = cmp.Or(peer.Port, m.layer3.defaults.Port), cmp.Or(peer.HoldTime, m.layer3.defaults.HoldTime)
		put("BGPPeer", name, vars.ValueOf(peer))
		// With aggregation, the router also gets each address by itself, and keeps that to itself.
		outside := peer.announces
		if outside.Aggregation > 0 && outside.Aggregation <= 30 {
			put("BGPAdvertisement", name+"-local", vars.ValueOf(metalLBAdvertisement{outside.Pools, 32, []string{"no-advertise"}, outside.LocalPref}))
			outside.LocalPref = 0
		}
		put("BGPAdvertisement", name+"-external", vars.ValueOf(outside))
	}
	for i, peer := range m.older.peers {
		put("BGPPeer", "peer-"+strconv.Itoa(i+1), vars.ValueOf(peer))
	}
	for _, name := range m.older.routed {
		put("BGPAdvertisement", name, vars.ValueOf(metalLBAdvertisement{Pools: []string{name}}))
	}
}
