package suggest

import (
	"slices"
	"testing"
)

func TestNearest(t *testing.T) {
	names := []string{"maxPods", "kube_version", "kubelet_max_pods", "ip", "port", "sort", "etcd_version"}
	for typed, want := range map[string]string{
		"maxPod":        "maxPods",
		"max-pods":      "maxPods",
		"kube_verison":  "kube_version",
		"KUBE_VERSION":  "kube_version",
		"fort":          "port",
		"id":            "",
		"":              "",
		"gitlab_domain": "",
	} {
		if got := Nearest(typed, slices.Values(names)); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", typed, got, want)
		}
	}
}
