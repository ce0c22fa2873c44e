package addon

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const patchable = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 1, later: true, template: {spec: {
  containers: [{name: web, image: web, args: [a], envFrom: [{configMapRef: {name: settings}}]}, {name: log, image: log}]}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {mode: fast}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop}, data: {user: YQ==}}
---
{apiVersion: example.test/v1, kind: Shelf, metadata: {name: web}, spec: {sizes: [1, 2], colour: red}}
`

func patchOf(t *testing.T, kind, name string, how PatchType, body string) Patch {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return Patch{"the patch", kind, name, how, string(data)}
}

func TestPatches(t *testing.T) {
	for name, c := range map[string]struct {
		patch      Patch
		has, lacks string
	}{
		"merges containers by name": {patchOf(t, "Deployment", "web", StrategicPatch, "spec: {template: {spec: {containers: [{name: log, args: [b]}]}}}"),
			"- b\n        image: log\n", patchMark},
		"keeps the others":  {patchOf(t, "Deployment", "w*", StrategicPatch, "spec: {template: {spec: {containers: [{name: log, args: [b]}]}}}"), "image: web\n", patchMark},
		"a merge replaces":  {patchOf(t, "Deployment", "*", MergePatch, "spec: {template: {spec: {containers: [{name: log, image: b}]}}}"), "image: b\n", "image: web"},
		"a custom kind":     {patchOf(t, "Shelf", "*", StrategicPatch, "spec: {sizes: [3], colour: null}"), "sizes:\n  - 3\n", "colour"},
		"operations":        {patchOf(t, "Deployment", "web", JSONPatch, "[{op: add, path: /spec/template/spec/containers/0/args/-, value: b}]"), "- a\n        - b\n", patchMark},
		"replaces readers":  {patchOf(t, "ConfigMap", "settings", StrategicPatch, "data: {mode: safe}"), patchMark, "fast"},
		"and only those":    {patchOf(t, "Secret", "login", StrategicPatch, "stringData: {user: b}"), "user: Yg==", patchMark},
		"every kind":        {patchOf(t, "*", "*", StrategicPatch, "metadata: {labels: {team: a}}"), "kind: Shelf\nmetadata:\n  labels:\n    team: a", patchMark},
		"deletes an object": {patchOf(t, "Shelf", "web", DeletePatch, ""), "kind: Deployment", "Shelf"},
	} {
		patched, err := Patches{c.patch}.ApplyTo([]byte(patchable))
		if text := string(patched); err != nil || !strings.Contains(text, c.has) || strings.Contains(text, c.lacks) {
			t.Errorf("%s: %v; want %q and no %q in:\n%s", name, err, c.has, c.lacks, text)
		}
	}
}

func TestPatchesThatWouldDoNothingFail(t *testing.T) {
	for want, patch := range map[string]Patch{
		"the patch matches no object; of the kind Deployment, the add-on has web": patchOf(t, "Deployment", "wbe", StrategicPatch, "spec: {replicas: 2}"),
		"the add-on has the kinds ConfigMap, Deployment, Secret, Shelf":           patchOf(t, "DaemonSet", "web", DeletePatch, ""),
		`does not fit Deployment shop/web: unknown field "spec.replica"`:          patchOf(t, "Deployment", "web", StrategicPatch, "spec: {replica: 2}"),
		"cannot unmarshal number":   patchOf(t, "Secret", "login", MergePatch, "stringData: {port: 2}"),
		"there is no container wbe": patchOf(t, "Deployment", "web", StrategicPatch, "spec: {template: {spec: {containers: [{name: wbe, args: [b]}]}}}"),
		"/spec/absent":              patchOf(t, "Shelf", "web", JSONPatch, "[{op: remove, path: /spec/absent}]"),
		"namespace or name":         patchOf(t, "ConfigMap", "*", StrategicPatch, "metadata: {namespace: other}"),
	} {
		if _, err := (Patches{patch}).ApplyTo([]byte(patchable)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestPatchesComeAfterTheSettings(t *testing.T) {
	a := Addon{
		Files:   []File{{Name: "a"}},
		Adjust:  func(o *Objects) { Set(o, "ConfigMap", "settings", "adjusted", "data", "mode") },
		Patches: Patches{patchOf(t, "ConfigMap", "settings", JSONPatch, "[{op: test, path: /data/mode, value: adjusted}, {op: replace, path: /data/mode, value: patched}]")},
	}
	objects, err := a.Build([][]byte{[]byte(patchable)})
	if err != nil || text(objects[0], "data", "mode") != "patched" {
		t.Errorf("%v: %v", err, objects)
	}
}
