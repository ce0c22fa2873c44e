package roles

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/network/calico"
	"github.com/spray/spray/roles/network/cilium"
	"github.com/spray/spray/roles/network/flannel"
)

func runs(plugin string, n spec.LiveNetwork) func(*spec.Observed) {
	return func(o *spec.Observed) { o.Live = &spec.Live{NetworkPlugin: plugin, Network: n} }
}

// runsWith is runs for a plugin of which the survey has read these settings.
func runsWith[T any](plugin string, n spec.LiveNetwork, settings T) func(*spec.Observed) {
	spec.SetPart(&n, settings)
	return runs(plugin, n)
}

func others(names ...string) func(*spec.Observed) {
	return runs("cni", spec.LiveNetwork{Others: names})
}

func TestWhichPluginIsManaged(t *testing.T) {
	const named = "kube_network_plugin: "
	for _, c := range []struct {
		given string
		live  func(*spec.Observed)
		want  string // empty: refused
	}{
		{"", runs("", spec.LiveNetwork{}), "flannel"},
		{named + "calico", runs("", spec.LiveNetwork{}), "calico"},
		{named + "none", runs("", spec.LiveNetwork{}), "none"},
		{named + "kube-ovn", runs("", spec.LiveNetwork{}), "cni"},
		{"", runs("calico", spec.LiveNetwork{}), "calico"},
		{named + "cni", runs("flannel", spec.LiveNetwork{}), ""},
		{named + "cilium", runs("calico", spec.LiveNetwork{}), ""},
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
		got, err := attempt(open(t, groupVars(c.given)), c.live)
		switch {
		case c.want == "":
			refused(t, err, "cannot change on a running cluster, which has ")
		case err != nil || got.Network.Plugin != c.want:
			t.Errorf("%q does not give %s: %v", c.given, c.want, err)
		default:
			same(t, got.Network.Adopt, strings.Contains(c.given, "adopt") && c.want != "cni")
		}
	}
	says(t, strings.Join(build(t, nil, others("weave")).Warnings, "\n"), "spray did not install weave, and leaves it as it is", "addons_adopt")
	_, err := attempt(open(t, groupVars(named+"kube-ovn")))
	refused(t, err, "does not install kube-ovn")
}

func TestCalicoModes(t *testing.T) {
	for written, want := range map[string]string{
		"":                              "vxlan Never Always 4789",
		"calico_ipip_mode: CrossSubnet": "bird CrossSubnet Never 179",
		"calico_vxlan_mode: Never":      "bird Never Never 179",
	} {
		c := build(t, groupVars("kube_network_plugin: calico\n"+written))
		s := spec.Part[calico.Settings](c)
		same(t, strings.Join([]string{s.Backend, s.Pool.IPIP, s.Pool.VXLAN, fmt.Sprint(c.Network.Ports[0].Number)}, " "), want)
	}
	for written, want := range map[string]string{
		"calico_ipip_mode: Always\ncalico_vxlan_mode: Always":             "both IPIP and VXLAN",
		"calico_network_backend: vxlan\ncalico_vxlan_mode: Never":         "nothing would carry routes",
		"kube_pods_subnet: 10.233.64.0/18\ncalico_pool_cidr: 10.9.0.0/16": "not within the pod range",
		"kube_pods_subnet: 10.233.64.0/18\ncalico_pool_blocksize: 20":     "for each of 5 nodes",
		"calico_manifest_checksum: sha256:" + strings.Repeat("ab", 32):    "set calico_version too",
	} {
		_, err := Open(load(t, groupVars("kube_network_plugin: calico\n"+written)), spec.CommandLine{})
		refused(t, err, want)
	}
}

func TestARunningPluginKeepsItsSettings(t *testing.T) {
	pool := calico.Pool{Name: "old", Range: prefix("10.233.64.0/19"), BlockSize: 24, IPIP: "Always", VXLAN: "Never"}
	onCalico := runsWith("calico", spec.LiveNetwork{}, calico.Running{Version: release.Version{Major: 3, Minor: 40}, Backend: "bird", Pools: []calico.Pool{pool}})
	c := build(t, nil, onCalico)
	same(t, spec.Part[calico.Settings](c).Pool, pool)
	same(t, c.Network.Version.Line(), "3.40")

	onCilium := runsWith("cilium", spec.LiveNetwork{}, cilium.Running{Version: versionOf(t, "cilium", release.Default().Minor), Tunnel: "geneve", ReplacesProxy: true})
	same(t, build(t, nil, onCilium).KubeProxy.Enabled, false)
	onFlannel := runsWith("flannel", spec.LiveNetwork{}, flannel.Settings{Backend: "host-gw"})
	for _, c := range []struct {
		written, running string
		live             func(*spec.Observed)
	}{
		{"calico_pool_name: default-pool", "old", onCalico},
		{"calico_pool_cidr: 10.233.64.0/18", "10.233.64.0/19", onCalico},
		{"calico_pool_blocksize: 26", "24", onCalico},
		{"calico_ipip_mode: Never", "Always", onCalico},
		{"calico_vxlan_mode: Always", "Never", onCalico},
		{"cilium_tunnel_mode: vxlan", "geneve", onCilium},
		{"cilium_kube_proxy_replacement: false", "true", onCilium},
		{"flannel_backend_type: vxlan", "host-gw", onFlannel},
	} {
		name, wanted, _ := strings.Cut(c.written, ": ")
		_, err := attempt(open(t, groupVars(c.written)), c.live)
		refused(t, err, "all.yml:1: "+name, "which has "+c.running+" while the inventory has "+wanted)
	}
	_, err := attempt(open(t, groupVars("addons_adopt: calico")), runsWith("cni", spec.LiveNetwork{Others: []string{"calico"}}, calico.Running{OnEtcd: true}))
	refused(t, err, "keeps its data in etcd")
}

// versionOf returns the plugin's version for a new cluster of that minor, or zero if it has none. It must suit that.
func versionOf(t *testing.T, plugin string, minor int) release.Version {
	s, err := Open(load(t, groupVars(fmt.Sprintf("kube_network_plugin: %s\nkube_version: '1.%d'", plugin, minor))), spec.CommandLine{})
	if err != nil {
		return release.Version{}
	}
	same(t, strings.Contains(fmt.Sprint(s.Warnings()), "is not meant for"), false)
	return s.Outline().Network.Version
}

func TestPluginsFollowKubernetes(t *testing.T) {
	for _, plugin := range []string{"calico", "cilium", "weave"} {
		var before release.Version
		for minor := 12; minor <= release.Newest().Minor; minor++ {
			v := versionOf(t, plugin, minor)
			if v.Before(before) || plugin == "cilium" && !before.IsZero() && v.Minor > before.Minor+1 {
				t.Errorf("%s goes from %s to %s at 1.%d", plugin, before, v, minor)
			}
			before = v
		}
		same(t, before.IsZero(), false)
	}
	old := runsWith("cilium", spec.LiveNetwork{Kubernetes: components(t, "1.33.1").Kubernetes}, cilium.Running{Version: release.Version{Major: 1, Minor: 15}})
	_, err := attempt(open(t, nil), running(t, "1.33.1"), old)
	refused(t, err, "one minor at a time", "has 1.15.0")
	same(t, build(t, groupVars("cilium_version: 1.16.3"), running(t, "1.33.1"), old).Network.Addons[0].Chart.File.Version, "1.16.3")
	says(t, strings.Join(open(t, groupVars("kube_version: 1.34.3\nkube_network_plugin: calico\ncalico_version: v3.22.1")).Warnings(), "\n"), "3.22 is not meant for Kubernetes 1.34")
}

func TestCiliumValues(t *testing.T) {
	c := build(t, groupVars(`kube_network_plugin: cilium
cilium_kube_proxy_replacement: strict
cilium_tunnel_mode: disabled
cilium_version: 1.18.2
quay_image_repo: r:5000
cilium_l2announcements: true
cilium_extra_values: {ipam: {operator: {clusterPoolIPv4MaskSize: 25}}, envoy: null}
`))
	same(t, c.KubeProxy.Enabled, false)
	same(t, c.Network.Addons[0].Images, []string{"r:5000/cilium/cilium:v1.18.2", "r:5000/cilium/operator-generic:v1.18.2"})
	fields(t, c.Network.Addons[0].Chart.Values, `{kubeProxyReplacement: "true", k8sServiceHost: 127.0.0.1, k8sServicePort: "6443", routingMode: native, tunnelProtocol: null,
ipv4NativeRoutingCIDR: 10.233.64.0/18, l2announcements: {enabled: true}, envoy: null,
ipam: {mode: cluster-pool, operator: {clusterPoolIPv4PodCIDRList: [10.233.64.0/18], clusterPoolIPv4MaskSize: 25}}}`)
}

func TestCustomCNI(t *testing.T) {
	const custom = "kube_network_plugin: custom_cni\n"
	n := build(t, groupVars(custom+"custom_cni_chart_release_name: net\ncustom_cni_chart_ref: some/antrea\ncustom_cni_chart_repository_url: https://charts.example.com\ncustom_cni_chart_version: 2.0.0")).Network
	same(t, n.Addons[0].Chart.File.Key(), "https://charts.example.com antrea 2.0.0")
	for written, want := range map[string]string{
		"":                                   "either manifests or a chart",
		"custom_cni_chart_release_name: net": "names no chart",
		"custom_cni_chart_release_name: net\ncustom_cni_chart_ref: oci://r/net": "has no version",
	} {
		_, err := Open(load(t, groupVars(custom+written)), spec.CommandLine{})
		refused(t, err, want)
	}
	_, err := attempt(open(t, groupVars(custom+"custom_cni_manifests: [absent.yaml]")))
	refused(t, err, "absent.yaml")
}

func TestAPluginsOtherVariablesAreReported(t *testing.T) {
	const set = "calico_datastore: etcd\ncalico_cni_pool: false\ncalico_cni_pool_ipv6: true\ncilium_etcd_operator: true\n"
	statuses := func(s *spec.Source) map[string]vars.Status {
		found := map[string]vars.Status{}
		for _, f := range s.Report() {
			if f.Status != vars.Harmless && f.Variable != network.Chosen.Name {
				found[f.Variable] = f.Status
			}
		}
		return found
	}
	same(t, statuses(open(t, groupVars(set+"kube_network_plugin: flannel"))), nil)
	s := open(t, groupVars(set+"kube_network_plugin: calico"))
	same(t, statuses(s), map[string]vars.Status{"calico_datastore": vars.Unsupported, "calico_cni_pool": vars.Unsupported})
	_, err := attempt(s)
	refused(t, err, "calico_datastore", "does not pass it on")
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

func clusterDNS(t *testing.T, k kubelet.Settings) string {
	t.Helper()
	var config struct{ ClusterDNS []netip.Addr }
	if err := yaml.Unmarshal(k.Config, &config); err != nil || len(config.ClusterDNS) != 1 {
		t.Fatalf("%v in %s", err, k.Config)
	}
	return config.ClusterDNS[0].String()
}
