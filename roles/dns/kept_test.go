package dns

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

// applied returns what the cluster holds after a takeover, and checks that the next run wants the same.
func applied(t *testing.T, c *spec.Cluster, wanted, running string) *unstructured.Unstructured {
	t.Helper()
	first, second := object(t, wanted), object(t, wanted)
	if err := keep(c, keptResources)(first, object(t, running)); err != nil {
		t.Fatal(err)
	}
	if err := keep(c, keptResources)(second, first.DeepCopy()); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(first, second); diff != "" {
		t.Errorf("a second run differs:\n%s", diff)
	}
	return first
}

func TestACorefileKeepsWhatWasAdded(t *testing.T) {
	const wanted = `{kind: ConfigMap, data: {Corefile: ".:53 {\n errors\n forward . /etc/resolv.conf\n cache 30\n}\n"}}`
	const running = `{kind: ConfigMap, metadata: {labels: {addonmanager.kubernetes.io/mode: x}}, data: {hosts: "192.0.2.7 db",
  Corefile: ".:53 {\n hosts /etc/coredns/hosts {\n fallthrough\n }\n proxy . 192.0.2.1\n cache 5\n}\ncorp.example {\n proxy . 192.0.2.2\n}\n"}}`
	for upstreams, forward := range map[string]string{"": "192.0.2.1", "192.0.2.9": "/etc/resolv.conf"} {
		c := new(spec.Cluster)
		spec.SetPart(c, Settings{Upstreams: strings.Fields(upstreams)})
		data, _, _ := unstructured.NestedStringMap(applied(t, c, wanted, running).Object, "data")
		want := settings.Map{
			"zone . errors": "(on)", "zone . cache": "30", "zone . forward": ". " + forward, "zone corp.example forward": ". 192.0.2.2",
			"zone . hosts": "/etc/coredns/hosts", "zone . hosts fallthrough": "(on)",
		}
		if diff := cmp.Diff(want, settings.FromCorefile(data["Corefile"])); diff != "" || data["hosts"] != "192.0.2.7 db" {
			t.Errorf("%v\n%s", data, diff)
		}
	}
}

func TestATakeoverSparesTheCachesPods(t *testing.T) {
	set := func(metadata, strategy, image string) *unstructured.Unstructured {
		return object(t, "{kind: DaemonSet, metadata: {"+metadata+"}, spec: {updateStrategy: {type: "+strategy+"}, template: {spec: {containers: [{image: "+image+"}]}}}}")
	}
	const theirs = "labels: {addonmanager.kubernetes.io/mode: x}"
	const taken = theirs + ", annotations: {v1.spray/kept: '{}'}"
	for _, c := range [][4]string{
		{theirs, "RollingUpdate", "wanted", "OnDelete"},
		{taken, "OnDelete", "wanted", "OnDelete"},
		{theirs, "RollingUpdate", "other", "RollingUpdate"},
		{taken, "OnDelete", "other", "RollingUpdate"},
		{taken, "RollingUpdate", "wanted", "RollingUpdate"},
		{"", "RollingUpdate", "wanted", "RollingUpdate"},
	} {
		want := set("", "RollingUpdate", "wanted")
		err := keepRunningPods(want, set(c[0], c[1], c[2]))
		if got, _, _ := unstructured.NestedString(want.Object, "spec", "updateStrategy", "type"); err != nil || got != c[3] {
			t.Errorf("%q: %s, %v", c, got, err)
		}
	}
}

func TestPodsKeepTheirSizeAndPlace(t *testing.T) {
	const wanted = `{kind: Deployment, spec: {template: {spec: {nodeSelector: {kubernetes.io/os: linux}, tolerations: [{key: own}],
  containers: [{image: new, resources: {limits: {memory: 300Mi}}}]}}}}`
	const pod = `spec: {template: {metadata: {annotations: {checksum/config: x, team: a}}, spec: {nodeSelector: {beta.kubernetes.io/os: linux, pool: infra},
  tolerations: [{key: theirs, tolerationSeconds: 30}, {key: own}], containers: [{image: old, resources: {limits: {memory: 1Gi}}}]}}}}`
	got := applied(t, inside, wanted, "{kind: Deployment, metadata: {labels: {addonmanager.kubernetes.io/mode: x}}, "+pod)
	want := object(t, `{kind: Deployment, spec: {template: {metadata: {annotations: {team: a}}, spec: {nodeSelector: {kubernetes.io/os: linux, pool: infra},
  tolerations: [{key: own}, {key: theirs, tolerationSeconds: 30}], containers: [{image: new, resources: {limits: {memory: 1Gi}}}]}}}}`)
	if diff := cmp.Diff(want.Object["spec"], got.Object["spec"]); diff != "" {
		t.Error(diff)
	}
	// On spray's own object, the same is drift.
	if diff := cmp.Diff(object(t, wanted), applied(t, inside, wanted, "{kind: Deployment, "+pod)); diff != "" {
		t.Error(diff)
	}
}
