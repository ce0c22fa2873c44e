package playbooks_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/dns"
)

func stepsOf(nodes []engine.Node, names ...string) (count int) {
	for _, n := range nodes {
		if slices.Contains(names, n.Name) {
			count += len(n.Steps)
		}
	}
	return count
}

func TestAnothersPluginGetsNoStep(t *testing.T) {
	for _, plugin := range []string{"flannel", "calico", "cilium"} {
		w := running(t, usual("kube_network_plugin: "+plugin), "1.33.1", "w2")
		w.Live.Settings = &spec.Live{NetworkPlugin: "cni", Network: spec.LiveNetwork{Others: []string{plugin}}}
		for _, nodes := range [][]engine.Node{testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())), w.scaling(), testkit.Must(upgrade.HopGraph(w.Run, w.hops("1.34.3")[0]))} {
			testkit.Same(t, stepsOf(nodes, "network/objects", "network/attach"), 0)
		}
		// It has made the old nodes Ready, but nothing says that it reaches a new one.
		testkit.Same(t, stepsOf(testkit.Must(upgrade.HopGraph(w.Run, w.hops("1.34.3")[0])), "node/ready") > 0, true)
		testkit.Same(t, stepsOf(w.scaling(), "node/ready"), 0)
	}
}

func TestNothingAsksACacheThatDoesNotAnswer(t *testing.T) {
	const vars = "kube_network_plugin: calico\nenable_nodelocaldns: true\nresolvconf_mode: host_resolvconf\nnameservers: [192.0.2.1]"
	nodes := blank(t, usual(vars)).founding()
	valid(t, nodes)
	stops(t, nodes, "dns/cache-answers@w1", "dns/cache-kubelet@w1 dns/resolver@w1", "node/joined@w1 dns/resolver@w2")
	stops(t, nodes, "network/prepare@w1", "kubelet/service@w1 dns/resolver@w1", "")
	w := running(t, usual(vars), "1.33.1", "w2")
	valid(t, w.scaling())
	valid(t, testkit.Must(upgrade.HopGraph(w.Run, w.hops("1.34.3")[0])))

	w = running(t, usual("enable_nodelocaldns: false"), "1.33.1")
	w.Live.Settings.Network.Cache.IP = netip.MustParseAddr("169.254.25.10")
	testkit.Same(t, stepsOf(testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())), "dns/cache-removal", "dns/cache"), 1)
}

func TestCacheManifest(t *testing.T) {
	golden(t, "nodelocaldns.yaml", dns.CacheManifest(blank(t, usual(`enable_nodelocaldns: true
nodelocaldns_bind_metrics_host_ip: true
nodelocaldns_external_zones: [{zones: [a.example], nameservers: [192.0.2.1], cache: 0, rewrite: [name b.example a.example]}]`)).spec()))
}
