package kubeproxy

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

func TestKubeProxyKeepsWhatTheInventoryDoesNotGive(t *testing.T) {
	configMap := func(config string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"kind": "ConfigMap", "data": map[string]any{"config.conf": config}}}
	}
	const wanted = "{mode: ipvs, metricsBindAddress: '127.0.0.1:10249', ipvs: {scheduler: sh}}"
	live := configMap(`{mode: iptables, hostnameOverride: cp1, metricsBindAddress: '0.0.0.0:10249', portRange: "", enableProfiling: false,
  ipvs: {scheduler: rr, strictARP: true, tcpTimeout: 0s}, conntrack: {maxPerCore: 0, udpTimeout: 0s}}`)
	c := new(spec.Cluster)
	spec.SetPart(c, Settings{Given: []string{"ipvs.scheduler"}})
	edit := keep(c)
	for range 2 {
		want := configMap(wanted)
		if err := edit(want, live); err != nil {
			t.Fatal(err)
		}
		config, _, _ := unstructured.NestedString(want.Object, "data", "config.conf")
		expected := settings.Map{"mode": "ipvs", "metricsBindAddress": "0.0.0.0:10249", "ipvs.scheduler": "sh", "ipvs.strictARP": "true", "conntrack.maxPerCore": "0"}
		if diff := cmp.Diff(expected, settings.FromYAML([]byte(config))); diff != "" {
			t.Error(diff)
		}
		live = want
	}
}
