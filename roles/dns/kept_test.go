package dns

import (
	"encoding/json"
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
	if err := keep(c, Of(c).Pods)(first, object(t, running)); err != nil {
		t.Fatal(err)
	}
	if err := keep(c, Of(c).Pods)(second, first.DeepCopy()); err != nil {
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

func TestTheInventoryReplacesOnlyWhatItSets(t *testing.T) {
	const theirs = "metadata: {labels: {addonmanager.kubernetes.io/mode: x}}"
	deployment := func(metadata, selector, cpu, memory string) string {
		return "{kind: Deployment, spec: {template: {spec: {nodeSelector: {" + selector + "}, containers: [{resources: {requests: {cpu: " + cpu + "}, limits: {memory: " + memory + "}}}]}}}, " + metadata + "}"
	}
	c := new(spec.Cluster)
	spec.SetPart(c, Settings{Pods: Pods{NodeSelector: map[string]string{"pool": "new"}, Amounts: []Amount{{List: "limits", Resource: "memory", Value: "2Gi", Standard: "300Mi", Set: true}}}})
	got := applied(t, c, deployment("", "pool: new", "100m", "2Gi"), deployment(theirs, "rack: old", "700m", "1Gi"))
	if diff := cmp.Diff(object(t, deployment("", "pool: new", "700m", "2Gi")).Object["spec"], got.Object["spec"]); diff != "" {
		t.Error(diff)
	}
	unset := object(t, deployment("", "", "100m", "300Mi"))
	err := keep(inside, Pods{})(unset, got)
	if diff := cmp.Diff(object(t, deployment("", "", "700m", "300Mi")).Object["spec"], unset.Object["spec"]); diff != "" || err != nil {
		t.Errorf("once the variables are gone: %v\n%s", err, diff)
	}

	const wanted = `{kind: ConfigMap, data: {Corefile: ".:53 {\n rewrite name suffix old new\n forward . /etc/resolv.conf {\n policy sequential\n }\n}\n"}}`
	const running = `{kind: ConfigMap, ` + theirs + `, data: {Corefile: ".:53 {\n rewrite name a b\n rewrite name suffix old new\n forward lan 192.0.2.2\n forward . 192.0.2.1 {\n policy random\n }\n}\n"}}`
	const forwards = "    forward lan 192.0.2.2\n    forward . 192.0.2.1 {\n        policy sequential\n    }\n"
	for _, given := range []Fragment{nil, {{Words: []string{"rewrite"}}}} {
		spec.SetPart(c, Settings{Options: Options{Rewrites: given, Forward: map[string]string{"policy": "sequential"}}})
		text, _, _ := unstructured.NestedString(applied(t, c, wanted, running).Object, "data", "Corefile")
		if strings.Contains(text, "rewrite name a b") != (given == nil) || strings.Count(text, "suffix") != 1 || !strings.Contains(strings.Replace(text, "    rewrite name a b\n", "", 1), forwards) {
			t.Errorf("with the rules %v:\n%s", given, text)
		}
	}
}

func TestAnAutoscalerKeepsItsTuning(t *testing.T) {
	a := &Autoscaler{Parameters: map[string]json.RawMessage{"min": []byte("3"), "nodesPerReplica": []byte("16")}, Given: []string{"min"}}
	for running, want := range map[string]string{
		`data: {linear: '{"min": 2, "nodesPerReplica": 4, "max": 9}'}`:                                  `{"max":9,"min":3,"nodesPerReplica":4}`,
		`data: {linear: '{"nodesPerReplica": 4}'}, metadata: {annotations: {v1.spray/inputs: earlier}}`: `{"min":3,"nodesPerReplica":16}`,
		`data: {ladder: '{}'}`: "",
	} {
		live := object(t, "{kind: ConfigMap, "+running+"}")
		for range 2 {
			next := object(t, `{kind: ConfigMap, metadata: {annotations: {v1.spray/inputs: x}}, data: {linear: '{"min":3,"nodesPerReplica":16}'}}`)
			err := a.keepParameters(t.Context(), next, live)
			if got, _, _ := unstructured.NestedString(next.Object, "data", "linear"); got != want || err != nil {
				t.Errorf("%s became %s, %v", running, got, err)
			}
			if want != "" {
				live = next
			}
		}
	}
}

func TestNewLinesRollACacheThatWasSpared(t *testing.T) {
	set := func(metadata, digest string) *unstructured.Unstructured {
		return object(t, "{kind: DaemonSet, metadata: {"+metadata+"}, spec: {updateStrategy: {type: OnDelete}, template: {metadata: {annotations: {v1.spray/inputs: "+digest+"}}, spec: {containers: [{}]}}}}")
	}
	for digest, spared := range map[string]bool{"same": true, "other": false} {
		want := set("", digest)
		unstructured.RemoveNestedField(want.Object, "spec", "updateStrategy")
		err := keepRunningPods(want, set("annotations: {v1.spray/kept: '{}'}", "same"))
		if _, got, _ := unstructured.NestedString(want.Object, "spec", "updateStrategy", "type"); got != spared || err != nil {
			t.Errorf("%s: spared %t, %v", digest, got, err)
		}
	}
}
