package addon

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const sample = `# a comment
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: hook, creationTimestamp: null, annotations: {cert-manager.io/inject-ca-from: shop/serving}},
  webhooks: [{clientConfig: {service: {namespace: shop, name: shop}}}]}
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  status: {replicas: 3}
  spec:
    template:
      spec:
        initContainers: [{name: setup, image: "example.test:5000/shop/setup@sha256:00"}]
        containers: [{name: web, image: "example.test/shop/web:1", args: [--a=1, --ab=2], envFrom: [{configMapRef: {name: settings}}]}]
- {apiVersion: example.test/v1, kind: Deployment, metadata: {name: custom}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: null}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: unread, namespace: shop}}
- {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop}, stringData: {password: a}}
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
`

func build(t *testing.T, adjust func(*Objects)) (objects []*Object, text string) {
	t.Helper()
	objects, err := Addon{Files: []File{{}}, Adjust: adjust, RollOnConfig: true}.Build([][]byte{[]byte(sample)})
	if err != nil {
		t.Fatal(err)
	}
	all, err := yaml.Marshal(objects)
	if err != nil {
		t.Fatal(err)
	}
	return objects, string(all)
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestObjectsComeInOrderAndTidy(t *testing.T) {
	objects, text := build(t, nil)
	var names []string
	for _, o := range objects {
		names = append(names, o.GetName())
	}
	same(t, names, []string{"shop", "settings", "unread", "login", "custom", "web", "hook"})
	for word, want := range map[string]bool{"null": false, "status": false, "stringData": false, "password: YQ==": true} {
		same(t, strings.Contains(text, word), want)
	}
}

func TestEdits(t *testing.T) {
	objects, text := build(t, func(o *Objects) {
		o.Move("shop", "store")
		o.Image("shop/setup", "mirror/setup:2")
		o.Image("eb", "wrong")
		o.Container("web", "web", func(c *corev1.Container) { SetFlag(c, "a", "3") })
	})
	same(t, Images(objects...), []string{"mirror/setup:2", "example.test/shop/web:1"})
	for word, want := range map[string]bool{"namespace: shop": false, "from: store/serving": true, "name: shop": true, "--a=1": false, "--ab=2": true, "--a=3": true} {
		if strings.Contains(text, word) != want {
			t.Errorf("has %q: %t\n%s", word, !want, text)
		}
	}
}

func TestPodsRollOnlyForWhatTheyRead(t *testing.T) {
	template := func(settings, unread string) any {
		objects, _ := build(t, func(o *Objects) {
			Set(o, "ConfigMap", "settings", settings, "data", "key")
			Set(o, "ConfigMap", "unread", unread, "data", "key")
		})
		return objects[5].Object["spec"]
	}
	same(t, template("a", "a"), template("a", "b"))
	same(t, cmp.Equal(template("a", "a"), template("b", "a")), false)
}

func TestFaultsAreNamed(t *testing.T) {
	for want, c := range map[string]struct {
		manifest string
		adjust   func(*Objects)
	}{
		"has no workload absent":     {sample, func(o *Objects) { o.Pod("absent", func(*corev1.PodSpec) {}) }},
		"has no container db in web": {sample, func(o *Objects) { o.Container("web", "db", func(*corev1.Container) {}) }},
		"has no Service web":         {sample, func(o *Objects) { Set(o, "Service", "web", 1, "spec", "port") }},
		"is not a Kubernetes object": {"<html>hunter2</html>", nil},
		"document 2 lacks":           {"{apiVersion: v1, kind: Secret, metadata: {name: a}}\n---\npassword: hunter2", nil},
		"pin is not text":            {"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pin: 1234}}", nil},
		"holds no objects":           {"# nothing", nil},
	} {
		_, err := Addon{Files: []File{{URL: "https://me:hunter2@example.test/a"}}, Adjust: c.adjust}.Build([][]byte{[]byte(c.manifest)})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %v, want %q and no secret", err, want)
		}
	}
}

func TestACopyIsKnownByItsImage(t *testing.T) {
	a := Addon{Signs: []string{"metallb/controller"}}
	for image, want := range map[string]bool{
		"quay.io/metallb/controller:v0.13.9": true, "metallb/controller": true, "mirror:5000/quay.io_metallb_controller:v1@sha256:00": true,
		"quay.io/notmetallb/controller:v1": false, "quay.io/metallb/controller-tools:v1": false, "controller": false,
	} {
		if a.MatchesImage(image) != want {
			t.Errorf("MatchesImage(%s) = %t", image, !want)
		}
	}
}
