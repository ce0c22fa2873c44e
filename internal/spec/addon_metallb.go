package spec

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

var (
	metalLBOn    = declare(addonVars, boolean, "metallb_enabled", "false", "Install MetalLB, which gives addresses to Services of the type LoadBalancer.")
	metalLBFiles = publish("metallb", "metallb", rawGitHubURL, []fit{{29, "0.16.1"}, {22, "0.14.9"}}, "metallb/metallb/%s/config/manifests/metallb-native.yaml")

	metalLBController = declareImage("metallb_controller", quayRepo, "metallb/controller")
	metalLBSpeaker    = declareImage("metallb_speaker", quayRepo, "metallb/speaker")
	metalLBTag        = declare(addonVars, imageTag, "metallb_image_tag", "", "Of both images.")

	metalLBNamespace = declare(addonVars, namespaceName, "metallb_namespace", "metallb-system", "Where it runs.")
	metalLBSpeaks    = declare(addonVars, boolean, "metallb_speaker_enabled", "true", "Off, something else must announce the addresses.")
	metalLBClass     = declare(addonVars, word, "metallb_loadbalancer_class", "", "Serve only the Services of this class.")
	metalLBLog       = declare(addonVars, oneOf("all", "debug", "info", "warn", "error", "none"), "metallb_log_level", "info", "How much it logs.")
	metalLBSettings  = declare(addonVars, metalLBConfigs, "metallb_config", "", "See [add-ons](addons.md#metallb).").hidden()

	metalLBRange    = declare(addonVars, addressRanges, "metallb_ip_range", "", "The older way to give one pool.")
	metalLBPoolName = declare(addonVars, objectName, "metallb_pool_name", "loadbalanced", "Of that pool.")
	metalLBProtocol = declare(addonVars, oneOf("layer2", "bgp"), "metallb_protocol", "layer2", "Likewise.")
	metalLBAssign   = declare(addonVars, boolean, "metallb_auto_assign", "true", "Likewise, and the default of every pool.")
	metalLBAvoid    = declare(addonVars, boolean, "metallb_avoid_buggy_ips", "false", "Likewise.")
)

type metalLBConfig struct {
	pools               map[string]metalLBPool
	layer2              []string
	layer3              metalLBRouting
	speaker, controller metalLBPods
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
	addressRanges = listOf("a list of address ranges", textWhere("a range such as 10.0.0.0/24 or 10.0.0.10-10.0.0.20", func(s string) bool {
		from, to, _ := strings.Cut(s, "-")
		first, errFirst := netip.ParseAddr(strings.TrimSpace(from))
		last, errLast := netip.ParseAddr(strings.TrimSpace(to))
		_, err := netip.ParsePrefix(s)
		return err == nil || errFirst == nil && errLast == nil && first.BitLen() == last.BitLen() && !last.Less(first)
	}))
	poolNames    = listOf("a list of pools", objectName)
	systemNumber = between("an AS number", 1, min(math.MaxUint32, math.MaxInt))

	metalLBPools = mapOf("a map of name to pool", objectName, recordOf("{ip_range, auto_assign, avoid_buggy_ips}", func(rec *record) metalLBPool {
		return metalLBPool{need(rec, "ip_range", addressRanges), optional(rec, "auto_assign", boolean), optional(rec, "avoid_buggy_ips", boolean)}
	}))
	metalLBWorkload = recordOf("{nodeselector, tolerations, affinity}", func(rec *record) metalLBPods {
		return metalLBPods{placement{take(rec, "nodeselector", labels), take(rec, "tolerations", tolerations), take(rec, "affinity", affinity)}, take(rec, "replicas", count)}
	})
	metalLBPeers = mapOf("a map of name to peer", objectName, recordOf("{peer_address, peer_asn, my_asn, address_pool, ...}", func(rec *record) metalLBPeer {
		return metalLBPeer{
			need(rec, "my_asn", systemNumber), need(rec, "peer_asn", systemNumber), need(rec, "peer_address", anyIP), take(rec, "peer_port", port),
			take(rec, "password", password), take(rec, "router_id", anyIP), take(rec, "source_address", anyIP), take(rec, "hold_time", period), take(rec, "multihop", boolean),
			metalLBAdvertisement{
				need(rec, "address_pool", poolNames), take(rec, "aggregation_length", between("a prefix length", 1, 32)), take(rec, "communities", words), take(rec, "localpref", count),
			},
		}
	}))
	metalLBLayer3 = recordOf("{defaults, communities, metallb_peers}", func(rec *record) metalLBRouting {
		defaults := recordOf("{peer_port, hold_time}", func(rec *record) metalLBPeer {
			return metalLBPeer{Port: take(rec, "peer_port", port), HoldTime: take(rec, "hold_time", period)}
		})
		return metalLBRouting{take(rec, "defaults", defaults), take(rec, "communities", mapOf("a map", objectName, word)), take(rec, "metallb_peers", metalLBPeers)}
	})
	metalLBConfigs = recordOf("{address_pools, layer2, layer3, speaker, controller}", func(rec *record) metalLBConfig {
		return metalLBConfig{
			take(rec, "address_pools", metalLBPools), take(rec, "layer2", poolNames), take(rec, "layer3", metalLBLayer3),
			take(rec, "speaker", metalLBWorkload), take(rec, "controller", metalLBWorkload),
		}
	})
)

// optional is take for a key whose default is not its zero value.
func optional[T any](rec *record, key string, k kind[T]) *T {
	if v := take(rec, key, k); rec.has(key) {
		return &v
	}
	return nil
}

func (r *reader) metalLB(c *Cluster, v release.Version) (addon.Addon, bool) {
	config, namespace, speaks, class, log := r.metalLBConfig(), metalLBNamespace.get(r), metalLBSpeaks.get(r), metalLBClass.get(r), metalLBLog.get(r)
	tag := metalLBTag.or(r, v.String())
	images := map[string]string{"controller": metalLBController.get(r, tag), "speaker": metalLBSpeaker.get(r, tag)}
	if speaks && config.layer2 != nil {
		r.needsStrictARP(c, metalLBOn.declaration)
	}
	if !v.IsZero() && !v.AtLeast(0, 13) {
		r.warn("is older than 0.13, whose settings have another form, so spray leaves MetalLB as it is", "remove it", metalLBFiles.version.declaration)
		return addon.Addon{}, false
	}
	// kubeadm's label keeps a control plane from announcing, and a small cluster may have no other node.
	everywhere := !v.Before(release.Version{Minor: 14, Patch: 6}) && len(c.Nodes()) == len(c.ControlPlanes())

	return addon.Addon{Namespace: namespace, Signs: []string{"metallb/controller", "metallb-controller"}, Adjust: func(o *addon.Objects) {
		o.Move("metallb-system", namespace)
		for name, pods := range map[string]metalLBPods{"controller": config.controller, "speaker": config.speaker} {
			o.Pod(name, pods.apply)
			o.Container(name, name, func(c *corev1.Container) {
				c.Image = images[name]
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
		// Some versions have a placeholder where the controller puts its authority.
		o.Each(func(object *addon.Object) bool {
			unstructured.RemoveNestedField(object.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
			return true
		})
		config.addTo(o, namespace)
	}}, true
}

// metalLBConfig adds the older variables to metallb_config, and checks what it refers to.
func (r *reader) metalLBConfig() metalLBConfig {
	config, d := metalLBSettings.get(r), metalLBSettings.declaration
	pools, assign, avoid := map[string]metalLBPool{}, metalLBAssign.get(r), metalLBAvoid.get(r)
	if ranges, name, protocol := metalLBRange.get(r), metalLBPoolName.get(r), metalLBProtocol.get(r); ranges != nil && config.pools == nil {
		config.pools = map[string]metalLBPool{name: {Addresses: ranges}}
		if protocol == "layer2" && config.layer2 == nil {
			config.layer2 = []string{name}
		}
	}
	for name, pool := range config.pools {
		pools[name] = metalLBPool{pool.Addresses, cmp.Or(pool.AutoAssign, &assign), cmp.Or(pool.AvoidBuggyIPs, &avoid)}
	}
	config.pools = pools

	announced := config.layer2
	for _, peer := range config.layer3.peers {
		r.hide(peer.Password)
		announced = slices.Concat(announced, peer.announces.Pools)
	}
	for _, name := range announced {
		if _, known := pools[name]; !known {
			r.warn("announces the pool "+name+", which it does not define", nearest(name, slices.Sorted(maps.Keys(pools)), "add it to address_pools"), d)
		}
	}
	if config.controller.replicas > 1 || config.speaker.replicas > 0 {
		r.warn("sets replicas, but MetalLB runs one controller, and a speaker on each node", "remove that key", d)
	}
	return config
}

// addTo names the objects as Kubespray does, so that adopting its copy doubles none.
func (m metalLBConfig) addTo(o *addon.Objects, namespace string) {
	put := func(kind, name string, spec value) {
		ref := addon.Ref{APIVersion: "metallb.io/" + choose(kind == "BGPPeer", "v1beta2", "v1beta1"), Kind: kind, Namespace: namespace, Name: name}
		addon.Put(o, ref, map[string]value{"spec": spec})
	}
	for _, name := range slices.Sorted(maps.Keys(m.pools)) {
		put("IPAddressPool", name, valueOf(m.pools[name]))
	}
	for _, name := range m.layer2 {
		put("L2Advertisement", name, valueOf(metalLBAdvertisement{Pools: []string{name}}))
	}
	communities := func(pairs ...string) value {
		var list []map[string]string
		for pair := range slices.Chunk(pairs, 2) {
			list = append(list, map[string]string{"name": pair[0], "value": pair[1]})
		}
		return valueOf(map[string][]map[string]string{"communities": list})
	}
	for _, name := range slices.Sorted(maps.Keys(m.layer3.communities)) {
		put("Community", name, communities(name, m.layer3.communities[name]))
	}
	if m.layer3.peers != nil {
		put("Community", "well-known", communities("no-export", "65535:65281", "no-advertise", "65535:65282", "local-as", "65535:65283", "nopeer", "65535:65284"))
	}
	for _, name := range slices.Sorted(maps.Keys(m.layer3.peers)) {
		peer := m.layer3.peers[name]
		peer.Port, peer.HoldTime = cmp.Or(peer.Port, m.layer3.defaults.Port), cmp.Or(peer.HoldTime, m.layer3.defaults.HoldTime)
		put("BGPPeer", name, valueOf(peer))
		// With aggregation, the router also gets each address by itself, and keeps that to itself.
		outside := peer.announces
		if outside.Aggregation > 0 && outside.Aggregation <= 30 {
			put("BGPAdvertisement", name+"-local", valueOf(metalLBAdvertisement{outside.Pools, 32, []string{"no-advertise"}, outside.LocalPref}))
			outside.LocalPref = 0
		}
		put("BGPAdvertisement", name+"-external", valueOf(outside))
	}
}
