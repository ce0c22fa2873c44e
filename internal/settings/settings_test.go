package settings

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func want(t *testing.T, before, after Map, lines ...string) {
	t.Helper()
	if diff := cmp.Diff(strings.Join(lines, "\n"), strings.Join(Changes("x", before, after), "\n")); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestOnlyMeaningCounts(t *testing.T) {
	want(t, FromYAML([]byte(`{a: True, b: 60s, c: 1Gi, d: "", e: [], f: {g: 1}, size: 256M, list: [p, q]}`)),
		FromYAML([]byte(`{a: "true", b: 1m0s, c: 1024Mi, f: {g: 2, h: false}, size: 256Mi, list: [q, p]}`)),
		"x: f.g: 1 -> 2", "x: f.h: unset -> false", "x: list: p,q -> q,p", "x: size: 256M -> 256Mi")
	want(t, FromFlags([]string{"prog", "--a=True", "-conf", "/one", "--b"}), FromFlags([]string{"prog", "--a", "-conf=/two"}),
		"x: --b: true -> unset", "x: -conf: /one -> /two")
	want(t, FromTOML([]byte("a.b = 1\n")), FromTOML([]byte("[a]\nb = 1\n")))
}

func TestAPodsVolumesGoByTheirPaths(t *testing.T) {
	pod := func(text string) Map {
		var spec corev1.PodSpec
		if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
			t.Fatal(err)
		}
		return FromPod(spec)
	}
	want(t, pod(`{containers: [{name: c, volumeMounts: [{name: one, mountPath: /etc}]}], volumes: [{name: one, hostPath: {path: /a}}], tolerations: [{key: k}]}`),
		pod(`{containers: [{name: c, securityContext: {privileged: true}, volumeMounts: [{name: two, mountPath: /etc}]}], volumes: [{name: two, hostPath: {path: /a}}]}`),
		"x: securityContext.privileged: unset -> true", "x: loses tolerations {key:k}")
}

func TestCorefiles(t *testing.T) {
	const apart = "a.example:53 {\n  errors {\n  }\n  forward . 1.1.1.1 { # a remark\n    prefer_udp\n  }\n}\nb.example. {\n  errors\n  forward . 1.1.1.1\n}\n"
	want(t, FromCorefile(apart), FromCorefile("a.example b.example {\n errors\n forward . 1.1.1.1\n}"), "x: loses zone a.example forward prefer_udp")
	const quoted = ".:53 {\n    template IN A {\n        answer \"{{ .Name }}  60 # IN\"\n    }\n}\nimport more/*\n"
	if got := FormatBlocks(ParseBlocks(quoted)); got != quoted {
		t.Errorf("got:\n%s", got)
	}
}
