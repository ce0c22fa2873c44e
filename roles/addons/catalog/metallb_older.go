package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// These variables are from before metallb_config.
var (
	metalLBRange = declare(addressRanges, "metallb_ip_range", "",
		"The addresses of one MetalLB pool. This older form applies only if `metallb_config` has no pools.")
	metalLBPoolName = declare(vars.ObjectName, "metallb_pool_name", "loadbalanced", "The name of the pool that `metallb_ip_range` gives.")
	metalLBProtocol = declare(metalLBProtocols, "metallb_protocol", "layer2",
		"How the pool of `metallb_ip_range` is announced. `bgp` needs peers, in `metallb_peers` or in `metallb_config`.")
	metalLBMorePools = declare(vars.MapOf("a map of name to pool", olderPoolNames, olderPools), "metallb_additional_address_pools", "",
		"Further MetalLB pools by name, each with `ip_range`, `protocol`, `auto_assign` and `avoid_buggy_ips`. This older form applies only if `metallb_config` has no pools.")
	metalLBOlderPeers = declare(vars.ListOf("a list of peers", olderPeers), "metallb_peers", "",
		"MetalLB's routers, each with `peer_address`, `peer_asn`, `my_asn`, `password`, `source_address` and `node_selectors`. "+
			"This older form applies only if `metallb_config` has no peers.").Hidden()

	metalLBProtocols = vars.OneOf("layer2", "bgp")
)

// metalLBOlder has the older form's peers, and the pools that are announced to all of them.
type metalLBOlder struct {
	peers  []olderPeer
	routed []string
}

type olderPeer struct {
	metalLBPeer
	Nodes []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
}

type olderPool struct {
	metalLBPool
	protocol string
}

var (
	// olderPoolNames may have underscores, which no object's name can.
	olderPoolNames = vars.Kind[string]{Name: vars.ObjectName.Name, Parse: func(v vars.Value) (string, error) {
		name, _ := v.Scalar()
		return vars.ObjectName.Parse(vars.ValueOf(strings.ReplaceAll(strings.ToLower(name), "_", "-")))
	}}
	olderPools = vars.RecordOf("{ip_range, protocol, auto_assign, avoid_buggy_ips}", func(rec *vars.Record) olderPool {
		return olderPool{
			metalLBPool{vars.Need(rec, "ip_range", addressRanges), vars.Optional(rec, "auto_assign", vars.Boolean), vars.Optional(rec, "avoid_buggy_ips", vars.Boolean)},
			cmp.Or(vars.Take(rec, "protocol", metalLBProtocols), "layer2"),
		}
	})
	olderSelectors = vars.ListOf("a list of node selectors", vars.RecordOf("{match-labels, match-expressions}", func(rec *vars.Record) metav1.LabelSelector {
		expressions := vars.KubernetesType[[]metav1.LabelSelectorRequirement]("a list of {key, operator, values}")
		return metav1.LabelSelector{MatchLabels: vars.Take(rec, "match-labels", vars.Labels), MatchExpressions: vars.Take(rec, "match-expressions", expressions)}
	}))
	olderPeers = vars.RecordOf("{peer_address, peer_asn, my_asn, password, source_address, node_selectors}", func(rec *vars.Record) olderPeer {
		return olderPeer{metalLBPeer{
			MyASN: vars.Need(rec, "my_asn", vars.ASNumber), PeerASN: vars.Need(rec, "peer_asn", vars.ASNumber), Address: vars.Need(rec, "peer_address", vars.AnyIP),
			Password: vars.Take(rec, "password", vars.Password), Source: vars.Take(rec, "source_address", vars.AnyIP),
		}, vars.Take(rec, "node_selectors", olderSelectors)}
	})
)

// addOlderForm fills in from the older variables what metallb_config lacks.
func (m *metalLBConfig) addOlderForm(r *spec.Reader) {
	pools := map[string]olderPool{}
	maps.Copy(pools, metalLBMorePools.Get(r))
	if ranges, name, protocol := metalLBRange.Get(r), metalLBPoolName.Get(r), metalLBProtocol.Get(r); ranges != nil {
		pools[name] = olderPool{metalLBPool{Addresses: ranges}, protocol}
	}
	if peers := metalLBOlderPeers.Get(r); m.layer3.peers == nil {
		m.older.peers = peers
	}
	for _, peer := range m.older.peers {
		r.Hide(peer.Password)
	}
	if m.pools != nil {
		return
	}
	m.pools = map[string]metalLBPool{}
	listed := m.layer2 != nil
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		m.pools[name] = pools[name].metalLBPool
		if pools[name].protocol == "layer2" && !listed {
			m.layer2 = append(m.layer2, name)
		} else if pools[name].protocol == "bgp" && m.older.peers != nil {
			m.older.routed = append(m.older.routed, name)
		}
	}
}
