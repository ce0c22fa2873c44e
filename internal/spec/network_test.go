package spec

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/sharedtest"
)

func runs(plugin string, n LiveNetwork) func(*Observed) {
	return func(o *Observed) { o.Live = &Live{NetworkPlugin: plugin, Network: n} }
}

func others(names ...string) func(*Observed) { return runs("cni", LiveNetwork{Others: names}) }

func TestWhichPluginIsManaged(t *testing.T) {
	const named = "kube_network_plugin: "
	for _, c := range []struct {
		vars string
		live func(*Observed)
		want string // empty: refused
	}{
		{"", runs("", LiveNetwork{}), "flannel"},
		{named + "calico", runs("", LiveNetwork{}), "calico"},
		{named + "none", runs("", LiveNetwork{}), "none"},
		{named + "kube-ovn", runs("", LiveNetwork{}), "cni"},
		{"", runs("calico", LiveNetwork{}), "calico"},
		{named + "cni", runs("flannel", LiveNetwork{}), ""},
		{named + "cilium", runs("calico", LiveNetwork{}), ""},
		{"", others("calico"), "cni"},
		{named + "flannel", others("flannel"), "cni"},
		{named + "calico", others("flannel", "calico"), "cni"},
		{named + "flannel", others("the network plugin of a file"), "cni"},
		{named + "flannel", others("calico"), ""},
		{"addons_adopt: [calico]", others("calico"), "calico"},
		{named + "flannel\naddons_adopt: [flannel]", others("flannel"), "flannel"},
		{named + "cni\naddons_adopt: [calico]", others("calico"), "cni"},
		{named + "calico\naddons_adopt: [calico]", others("the network plugin of a file"), "cni"},
	} {
		got, err := attempt(open(t, vars(c.vars)), c.live)
		switch {
		case c.want == "":
			refused(t, err, "cannot change on a running cluster, which has ")
		case err != nil || got.Network.Plugin != c.want:
			t.Errorf("%q does not give %s: %v", c.vars, c.want, err)
		default:
			same(t, got.Network.Adopt, strings.Contains(c.vars, "adopt") && c.want != "cni")
		}
	}
	says(t, strings.Join(build(t, nil, others("weave")).Warnings, "\n"), "spray did not install weave, and leaves it as it is", "addons_adopt")
	_, err := attempt(open(t, vars(named+"kube-ovn")))
	refused(t, err, "does not install kube-ovn")
}

func TestCalicoModes(t *testing.T) {
	for written, want := range map[string]string{
		"":                              "vxlan Never Always 4789",
		"calico_ipip_mode: CrossSubnet": "bird CrossSubnet Never 179",
		"calico_vxlan_mode: Never":      "bird Never Never 179",
	} {
		n := build(t, vars("kube_network_plugin: calico\n"+written)).Network
		same(t, strings.Join([]string{n.Calico.Backend, n.Calico.Pool.IPIP, n.Calico.Pool.VXLAN, valueOf(n.Ports()[0].Number).String()}, " "), want)
	}
	for written, want := range map[string]string{
		"calico_ipip_mode: Always\ncalico_vxlan_mode: Always":             "both IPIP and VXLAN",
		"calico_network_backend: vxlan\ncalico_vxlan_mode: Never":         "nothing would carry routes",
		"kube_pods_subnet: 10.233.64.0/18\ncalico_pool_cidr: 10.9.0.0/16": "not within the pod range",
		"kube_pods_subnet: 10.233.64.0/18\ncalico_pool_blocksize: 20":     "for each of 5 nodes",
		"calico_manifest_checksum: sha256:" + strings.Repeat("ab", 32):    "set calico_version too",
	} {
		_, err := Open(load(t, vars("kube_network_plugin: calico\n"+written)), CommandLine{})
		refused(t, err, want)
	}
}

func TestARunningPluginKeepsItsSettings(t *testing.T) {
	pool := CalicoPool{Name: "old", Range: prefix("10.233.64.0/19"), BlockSize: 24, IPIP: "Always", VXLAN: "Never"}
	calico := runs("calico", LiveNetwork{Calico: LiveCalico{Version: release.Version{Major: 3, Minor: 40}, Backend: "bird", Pools: []CalicoPool{pool}}})
	n := build(t, nil, calico).Network
	same(t, n.Calico.Pool, pool)
	same(t, n.Version.Line(), "3.40")

	cilium := runs("cilium", LiveNetwork{Cilium: LiveCilium{Version: release.Cilium.For(release.Default()), Tunnel: "geneve", ReplacesProxy: true}})
	same(t, build(t, nil, cilium).KubeProxy.Enabled, false)
	flannel := runs("flannel", LiveNetwork{Flannel: Flannel{Backend: "host-gw"}})
	for _, c := range []struct {
		written, running string
		live             func(*Observed)
	}{
		{"calico_pool_name: default-pool", "old", calico},
		{"calico_pool_cidr: 10.233.64.0/18", "10.233.64.0/19", calico},
		{"calico_pool_blocksize: 26", "24", calico},
		{"calico_ipip_mode: Never", "Always", calico},
		{"calico_vxlan_mode: Always", "Never", calico},
		{"cilium_tunnel_mode: vxlan", "geneve", cilium},
		{"cilium_kube_proxy_replacement: false", "true", cilium},
		{"flannel_backend_type: vxlan", "host-gw", flannel},
	} {
		name, wanted, _ := strings.Cut(c.written, ": ")
		_, err := attempt(open(t, vars(c.written)), c.live)
		refused(t, err, "all.yml:1: "+name, "which has "+c.running+" while the inventory has "+wanted)
	}
	_, err := attempt(open(t, vars("addons_adopt: calico")), runs("cni", LiveNetwork{Others: []string{"calico"}, Calico: LiveCalico{OnEtcd: true}}))
	refused(t, err, "keeps its data in etcd")
}

func TestPluginsFollowKubernetes(t *testing.T) {
	for minor := 12; minor <= release.Default().Minor; minor++ {
		now, before := release.Version{Major: 1, Minor: minor}, release.Version{Major: 1, Minor: minor - 1}
		for _, plugin := range []release.Plugin{release.Calico, release.Cilium, release.Weave} {
			if v := plugin.For(now); !v.IsZero() && !plugin.Suits(v, now) {
				t.Errorf("%s gets %s, which does not suit it", now, v)
			}
		}
		if old := release.Cilium.For(before); !old.IsZero() && release.Cilium.For(now).Minor > old.Minor+1 {
			t.Errorf("Cilium skips a minor at %s", now)
		}
	}
	old := LiveNetwork{Kubernetes: components(t, "1.33.1").Kubernetes, Cilium: LiveCilium{Version: release.Version{Major: 1, Minor: 15}}}
	_, err := attempt(open(t, nil), running(t, "1.33.1"), runs("cilium", old))
	refused(t, err, "one minor at a time", "has 1.15.0")
	same(t, build(t, vars("cilium_version: 1.16.3"), running(t, "1.33.1"), runs("cilium", old)).Network.Chart.File.Version, "1.16.3")
	says(t, strings.Join(open(t, vars("kube_version: 1.34.3\nkube_network_plugin: calico\ncalico_version: v3.22.1")).Warnings(), "\n"), "3.22 is not meant for Kubernetes 1.34")
}

func TestCiliumValues(t *testing.T) {
	c := build(t, vars(`kube_network_plugin: cilium
cilium_kube_proxy_replacement: strict
cilium_tunnel_mode: disabled
cilium_version: 1.18.2
quay_image_repo: r:5000
cilium_l2announcements: true
cilium_extra_values: {ipam: {operator: {clusterPoolIPv4MaskSize: 25}}, envoy: null}
`))
	same(t, c.KubeProxy.Enabled, false)
	same(t, c.Network.Images, []string{"r:5000/cilium/cilium:v1.18.2", "r:5000/cilium/operator-generic:v1.18.2"})
	fields(t, c.Network.Chart.Values, `{kubeProxyReplacement: "true", k8sServiceHost: 127.0.0.1, k8sServicePort: "6443", routingMode: native, tunnelProtocol: null,
ipv4NativeRoutingCIDR: 10.233.64.0/18, l2announcements: {enabled: true}, envoy: null,
ipam: {mode: cluster-pool, operator: {clusterPoolIPv4PodCIDRList: [10.233.64.0/18], clusterPoolIPv4MaskSize: 25}}}`)
}

func TestCustomCNI(t *testing.T) {
	const custom = "kube_network_plugin: custom_cni\n"
	n := build(t, vars(custom+"custom_cni_chart_release_name: net\ncustom_cni_chart_ref: some/antrea\ncustom_cni_chart_repository_url: https://charts.example.com\ncustom_cni_chart_version: 2.0.0")).Network
	same(t, n.Chart.File.Key(), "https://charts.example.com antrea 2.0.0")
	for written, want := range map[string]string{
		"":                                   "either manifests or a chart",
		"custom_cni_chart_release_name: net": "names no chart",
		"custom_cni_chart_release_name: net\ncustom_cni_chart_ref: oci://r/net": "has no version",
	} {
		_, err := Open(load(t, vars(custom+written)), CommandLine{})
		refused(t, err, want)
	}
	_, err := attempt(open(t, vars(custom+"custom_cni_manifests: [absent.yaml]")))
	refused(t, err, "absent.yaml")
}

func TestAPluginsOtherVariablesAreReported(t *testing.T) {
	const set = "calico_bpf_enabled: true\ntypha_enabled: true\ncalico_datastore: kdd\ncalico_apiserver_enabled: false\ncilium_enable_bandwidth_manager: true\n"
	statuses := func(s *Source) map[string]Status {
		found := map[string]Status{}
		for _, f := range s.Report() {
			if f.Status != Harmless && f.Variable != networkPlugin.name {
				found[f.Variable] = f.Status
			}
		}
		return found
	}
	same(t, statuses(open(t, vars(set+"kube_network_plugin: flannel"))), nil)
	s := open(t, vars(set+"kube_network_plugin: calico"))
	same(t, statuses(s), map[string]Status{"calico_bpf_enabled": Unsupported, "typha_enabled": Unsupported})
	_, err := attempt(s)
	refused(t, err, "calico_bpf_enabled", "does not pass it on")
	if _, err := attempt(s, others("calico")); err != nil {
		t.Errorf("a Calico that is left alone: %v", err)
	}
}

func TestSamplesAreQuietOfTheNetwork(t *testing.T) {
	cases, _ := filepath.Glob(filepath.Join(sharedtest.Path(t, "inventories"), "*sample*/case.json"))
	for _, name := range cases {
		var c struct{ Inventory string }
		data, _ := os.ReadFile(name) // an empty one fails below
		if err := json.Unmarshal(data, &c); err != nil {
			t.Fatal(err)
		}
		s, _ := openPath(t, filepath.Join(filepath.Dir(name), c.Inventory)) // other faults are not this test's
		for _, warning := range s.Warnings() {
			for _, word := range strings.Fields("dns resolv ndots calico cilium network_plugin") {
				if strings.Contains(warning, word) {
					t.Error(warning)
				}
			}
		}
	}
}

func clusterDNS(t *testing.T, k Kubelet) string {
	t.Helper()
	var config struct{ ClusterDNS []netip.Addr }
	if err := yaml.Unmarshal(k.Config, &config); err != nil || len(config.ClusterDNS) != 1 {
		t.Fatalf("%v in %s", err, k.Config)
	}
	return config.ClusterDNS[0].String()
}
