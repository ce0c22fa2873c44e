package playbooks_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/testkit"
)

func TestCalicosManifestGetsTheSettings(t *testing.T) {
	manifest := sharedtest.Read(t, "manifests/calico-v3.31.7.yaml")
	for vars, parts := range map[string]map[string]bool{
		"": {
			`"spec":{"blockSize":26,"cidr":"10.233.64.0/18","ipipMode":"Never","natOutgoing":true,"vxlanMode":"Always"}`: true,
			`"calico_backend":"vxlan"`: true, "can-reach=$(NODEIP)": true, `\"bandwidth\": true}}\n  ]`: true, "-bird-": false, "CALICO_IPV4POOL": false,
		},
		"calico_ipip_mode: Always\ncalico_mtu: 1400\nglobal_as_num: 65001\ncalico_ip_auto_method: interface=eth.*\ncalico_cni_name: pods": {
			`"calico_backend":"bird"`: true, `"veth_mtu":"1400"`: true, `"asNumber":65001`: true, "interface=eth.*": true, "-bird-ready": true, "k8s-pod-network": false,
		},
	} {
		c := blank(t, usual("kube_version: 1.34.3\nkube_network_plugin: calico\nquay_image_repo: r:5000\n"+vars)).spec()
		objects := testkit.Must(c.Network.Addons[0].Build([][]byte{manifest}))
		testkit.Same(t, slices.Compact(slices.Sorted(slices.Values(addon.Images(objects...)))),
			[]string{"r:5000/calico/cni:v3.31.7", "r:5000/calico/kube-controllers:v3.31.7", "r:5000/calico/node:v3.31.7"})
		var text string
		for _, o := range slices.DeleteFunc(objects, addon.IsPrerequisite) {
			text += string(testkit.Must(o.MarshalJSON()))
		}
		for part, want := range parts {
			if strings.Contains(text, part) != want {
				t.Errorf("with %q, %s should be there: %t", vars, part, want)
			}
		}
	}
}
