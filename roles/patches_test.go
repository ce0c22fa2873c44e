package roles

import (
	"testing"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
)

func TestPatchesReachEachKindOfAddon(t *testing.T) {
	objects := rendered(t, `metallb_enabled: true
addons_patches:
- {addon: metallb, kind: DaemonSet, patch: {spec: {template: {spec: {containers: [{name: speaker, resources: {limits: {memory: 99Mi}}}]}}}}}
- addon: metallb
  patch: |
    kind: Deployment
    metadata: {name: controller}
    spec: {revisionHistoryLimit: 7}
- {addon: metallb, kind: ConfigMap, name: "*excludel2", type: delete}`, string(sharedtest.Read(t, "manifests/metallb-native-v0.16.1.yaml")))
	says(t, objects["DaemonSet metallb-system/speaker"], "memory: 99Mi", "image: quay.io/metallb/speaker")
	says(t, objects["Deployment metallb-system/controller"], "revisionHistoryLimit: 7")
	same(t, objects["ConfigMap metallb-system/metallb-excludel2"], "")

	c := build(t, groupVars("kube_network_plugin: cilium\naddons_patches: [{addon: cilium, kind: DaemonSet, patch: [{op: remove, path: /spec/minReadySeconds}]}]"))
	same(t, addons.All(c)[0].Patches, addon.Patches{
		{Origin: "item 1 of addons_patches", Kind: "DaemonSet", Name: "*", Type: addon.JSONPatch, Body: `[{"op":"remove","path":"/spec/minReadySeconds"}]`},
	})
}

func TestPatchesRefuse(t *testing.T) {
	const own = "addon_manifests: [{name: team, content: {apiVersion: v1, kind: Namespace, metadata: {name: team}}}]\naddons_patches: "
	for settings, want := range map[string]string{
		own + "[{addon: metallb, kind: Service, patch: {a: b}}]":                                                            "patches metallb, which spray does not install in this cluster",
		own + "[{addon: taem, kind: Namespace, patch: {a: b}}]":                                                             "did you mean team?",
		own + "[{addon: team, kind: Service, patch: {a: b}}]":                                                               "item 1 of addons_patches matches no object",
		own + "[{addon: team, kind: Namespace, patch: {a: b}}]":                                                             `unknown field "a"`,
		own + "[{addon: team, patch: {a: b}}]":                                                                              "lacks kind",
		own + "[{addon: team, kind: Namespace}]":                                                                            "lacks patch",
		own + "[{addon: team, kind: Namespace, type: json, patch: {a: b}}]":                                                 "does not suit the type json",
		own + "[{addon: team, kind: Namespace, type: delete, patch: {a: b}}]":                                               "its type is delete",
		"kube_network_plugin: cilium\nhelm_version: 3.12.0\naddons_patches: [{addon: cilium, kind: Service, type: delete}]": "helm 3.12.0 cannot",
	} {
		_, err := Open(load(t, groupVars(settings)), spec.CommandLine{})
		refused(t, err, want)
	}
}
