package weave

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/internal/addon"
)

func TestWeaveGetsItsPasswordFromASecret(t *testing.T) {
	const manifest = `{apiVersion: v1, kind: List, items: [{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: weave-net, namespace: kube-system},
spec: {template: {spec: {containers: [{name: weave, image: "weaveworks/weave-kube:latest"}]}}}}]}`
	w := settings{Range: netip.MustParsePrefix("10.233.64.0/18"), Password: "hunter2", KubeImage: "r/weave-kube:2.8.1"}
	objects, err := addon.Addon{Files: []addon.File{{}}, Adjust: func(o *addon.Objects) { adjust(o, w) }}.Build([][]byte{[]byte(manifest)})
	if err != nil || len(objects) != 2 || objects[0].GetKind() != "Secret" {
		t.Fatal(objects, err)
	}
	set, _ := objects[1].MarshalJSON()
	for part, want := range map[string]bool{"hunter2": false, "10.233.64.0/18": true, "r/weave-kube:2.8.1": true, `"secretKeyRef"`: true} {
		if strings.Contains(string(set), part) != want {
			t.Errorf("%s should be there (%t): %s", part, want, set)
		}
	}
}
