package release

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	file := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it):\n%s", file, diff)
	}
}

func minor(n int) Release {
	r, err := lookup(Version{1, n, 0})
	if err != nil {
		panic(err)
	}
	return r
}

func TestParseVersion(t *testing.T) {
	for in, want := range map[string]Version{
		"v1.34.3": {1, 34, 3}, "V1.15.3": {1, 15, 3}, " 3.5.21-0\n": {3, 5, 21}, "v1.30.3+k3s1": {1, 30, 3},
		"1.6.20~ds1": {1, 6, 20}, "2.36": {2, 36, 0}, "1.7.24-0ubuntu1~24.04.2": {1, 7, 24},
	} {
		if got, err := ParseVersion(in); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", in, got, err, want)
		}
	}
	for _, in := range []string{"", "latest", "1", "1.", "1.2.x", "1.2.3.4", "-1.2.3", "vv1.2.3", "1.2.3 4", "1.99999999999999999999"} {
		_, err := ParseVersion(in)
		wantError(t, err, "is not a version")
	}
}

func TestVersionText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 200)
		want, got := Version{n.Draw(t, "major"), n.Draw(t, "minor"), n.Draw(t, "patch")}, Version{9, 9, 9}
		text, err := want.MarshalText()
		if err != nil || got.UnmarshalText(text) != nil || got != want {
			t.Fatalf("%v came back as %v through %q", want, got, text)
		}
	})
}

func TestParseKubernetes(t *testing.T) {
	for in, want := range map[string]string{"1.15.3": "v1.15.3", "V1.15.3": "v1.15.3", "1.15": "v1.15.12", "v1.15.0": "v1.15.0", "1.37.99": "v1.37.99"} {
		if got, err := ParseKubernetes(in); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", in, got, err, want)
		}
	}
	for in, want := range map[string]string{
		"v2.11.0":      "v2.11.0 is a Kubespray release, not a Kubernetes version: it shipped Kubernetes v1.15.3",
		"2.11.2":       "shipped Kubernetes v1.15.11",
		"2.11.1":       "shipped Kubernetes v1.15,",
		"2.8":          "v2.8 is a Kubespray release, not a Kubernetes version: it shipped Kubernetes v1.12.7",
		"v2.99.0":      "looks like a Kubespray release",
		"1.11.10":      "unsupported Kubernetes version 1.11: this spray knows 1.12 to 1.37",
		"1.38.0":       "get a newer spray",
		"1.3":          "If you meant 1.30, quote it",
		"v1.37.0-rc.1": "pre-release",
		"stable":       `"stable" is not a Kubernetes version`,
	} {
		_, err := ParseKubernetes(in)
		wantError(t, err, want)
	}
}

// The golden file holds, for each minor, every exported field that differs from the minor before.
func TestTable(t *testing.T) {
	var out strings.Builder
	var before Release
	for _, r := range All() {
		fmt.Fprintf(&out, "%s\n", r.Kubernetes)
		for _, field := range reflect.VisibleFields(reflect.TypeFor[Release]()) {
			if !field.IsExported() || field.Anonymous || field.Name == "Kubernetes" {
				continue
			}
			show := func(r Release) string {
				return fmt.Sprintf("%+v", reflect.ValueOf(r).FieldByIndex(field.Index).Interface())
			}
			if show(r) != show(before) {
				fmt.Fprintln(&out, strings.TrimRight("  "+field.Name+": "+show(r), " "))
			}
		}
		for _, e := range r.Ends() {
			fmt.Fprintf(&out, "  %s\n", e.Message)
		}
		before = r
	}
	golden(t, "table.txt", out.String())
}

func TestEachMinorFollowsFromTheLast(t *testing.T) {
	all := All()
	for i, r := range all {
		if err := r.Workable(); err != nil || !onLines(r.Etcd, r.etcdLines) || !onLines(r.Containerd, r.containerdLines) {
			t.Errorf("%s: its own defaults do not suit it: %v", r.Kubernetes, err)
		}
		if _, warnings := r.Pin(Pins(r.Components)); len(warnings) > 0 {
			t.Errorf("%s: pinning the defaults warns: %q", r.Kubernetes, warnings)
		}
		if i == 0 {
			continue
		}
		before := all[i-1]
		if r.Kubernetes.Minor != before.Kubernetes.Minor+1 || !r.EndOfLife.After(before.EndOfLife) {
			t.Errorf("%s does not follow %s", r.Kubernetes, before.Kubernetes)
		}
		if r.Etcd.Before(before.Etcd) || r.Containerd.Before(before.Containerd) || r.CoreDNS.Before(before.CoreDNS) {
			t.Errorf("%s: a component goes down", r.Kubernetes)
		}
		if _, err := containerdSteps(before.Containerd, r.Containerd); err != nil || r.Etcd != before.Etcd && !legalEtcdStep(before.Etcd, r.Etcd) {
			t.Errorf("%s: etcd needs more than one step from the minor before, or containerd has no way: %v", r.Kubernetes, err)
		}
	}
}

func TestEndOfLifeWarning(t *testing.T) {
	r := minor(33)
	if got := r.EndOfLifeWarning(r.EndOfLife.Add(23 * time.Hour)); got != "" {
		t.Errorf("on the last day: %q", got)
	}
	if got := r.EndOfLifeWarning(day(2026, 6, 29)); !strings.Contains(got, "1.33 reached its end of life on 2026-06-28") {
		t.Errorf("a day later: %q", got)
	}
}

func TestPin(t *testing.T) {
	r, warnings := minor(34).Pin(Pins{Kubernetes: v("1.20.0"), Etcd: v("3.5.21"), Containerd: v("1.7.28"), Runc: v("1.4.1"), Pause: "3.9"})
	want := minor(34).Components
	want.Etcd, want.Containerd, want.Runc, want.Pause = v("3.5.21"), v("1.7.28"), v("1.4.1"), "3.9"
	if r.Components != want {
		t.Errorf("got %+v, want %+v", r.Components, want)
	}
	if diff := cmp.Diff([]string{
		"etcd is pinned to 3.5.21, but Kubernetes 1.34 is known to work with 3.5.24+ or 3.6; unpinned, it would be 3.6.14",
		"pause is pinned to 3.9; unpinned, with Kubernetes 1.34 it would be 3.10.1",
	}, warnings); diff != "" {
		t.Error(diff)
	}
	for _, tc := range []struct {
		minor int
		pins  Pins
		want  string
	}{
		{22, Pins{Containerd: v("2.0.0")}, "cannot serve the kubelet"},
		{26, Pins{Containerd: v("1.5.18")}, "use 1.6.15+ or 1.7"},
		{20, Pins{CoreDNS: v("1.14.7")}, "use a CoreDNS before 1.11"},
		{12, Pins{Etcd: v("2.3.8")}, "too old"},
	} {
		r, _ := minor(tc.minor).Pin(tc.pins)
		wantError(t, r.Workable(), tc.want)
	}
}

func TestComponentTraits(t *testing.T) {
	var out strings.Builder
	for _, version := range versions("3.2.32,3.3.27,3.4.3,3.4.16,3.5.9,3.5.37,3.6.17,3.7.5") {
		fmt.Fprintf(&out, "etcd %s %+v\n", version, EtcdTraits(version))
	}
	for _, version := range versions("1.2.13,1.4.13,1.6.20,1.6.39,1.7.13,1.7.35,2.0.13,2.1.9,2.3.7") {
		fmt.Fprintf(&out, "containerd %s %+v\n", version, ContainerdTraits(version))
	}
	for _, version := range versions("1.2.2,1.6.5,1.8.4,1.14.6") {
		fmt.Fprintf(&out, "coredns %s %+v\n", version, CoreDNSTraits(version))
	}
	golden(t, "traits.txt", out.String())

	for glibc, want := range map[Version]bool{{}: true, {2, 34, 0}: true, {2, 35, 0}: false} {
		if got := ContainerdTraits(v("2.3.7")).NeedsStatic(glibc); got != want {
			t.Errorf("glibc %s: static is %t", glibc.Line(), got)
		}
	}
}

func TestEtcdRejects(t *testing.T) {
	for _, tc := range []struct{ version, setting, want string }{
		{"3.5.37", "ETCD_ENABLE_V2", ""},
		{"3.6.17", "--enable-v2", "etcd 3.6 removed --enable-v2: remove it"},
		{"3.6.17", "ETCD_PROXY_DIAL_TIMEOUT", "removed"},
		{"3.6.17", "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", ""},
		{"3.7.5", "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "ETCD_FEATURE_GATES"},
		{"3.3.27", "ETCD_LOG_LEVEL", "came with 3.4"},
		{"3.7.5", "ETCD_LOG_OUTPUTS", ""},
	} {
		if got := EtcdTraits(v(tc.version)).Rejects(tc.setting); !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s %s: got %q, want %q", tc.version, tc.setting, got, tc.want)
		}
	}
	for _, line := range etcdLines {
		e := EtcdTraits(line.newest)
		if got := e.Rejects(e.CorruptCheck.Name) + e.Rejects(e.WatchProgressInterval); got != "" {
			t.Errorf("%s rejects its own settings: %s", line.newest, got)
		}
	}
}

func TestSteps(t *testing.T) {
	for _, tc := range []struct {
		steps          func(from, to Version) ([]Version, error)
		from, to, want string
	}{
		{etcdSteps, "3.5.37", "3.5.37", ""},
		{etcdSteps, "3.5.21", "3.5.24", "3.5.24"},
		{etcdSteps, "3.5.31", "3.6.5", "3.5.33,3.6.5"},
		{etcdSteps, "3.5.32", "3.6.5", "3.6.5"},
		{etcdSteps, "3.6.8", "3.7.5", "3.6.14,3.7.5"},
		{etcdSteps, "3.2.24", "3.6.14", "3.3.27,3.4.45,3.5.33,3.6.14"},
		{containerdSteps, "1.6.20", "2.1.9", "2.0.11,2.1.9"},
		{containerdSteps, "1.7.13", "2.2.10", "2.0.11,2.1.9,2.2.10"},
		{containerdSteps, "1.7.13", "2.3.4", "2.3.4"},
		{containerdSteps, "1.6.20", "2.4.2", "1.7.34,2.3.4,2.4.2"},
		{containerdSteps, "2.9.0", "2.9.1", "2.9.1"},
	} {
		if got, err := tc.steps(v(tc.from), v(tc.to)); err != nil || !cmp.Equal(got, versions(tc.want)) {
			t.Errorf("%s to %s: got %v, %v; want %s", tc.from, tc.to, got, err, tc.want)
		}
	}
	_, err := containerdSteps(v("2.3.7"), v("2.6.0"))
	wantError(t, err, "no way from containerd 2.3.7 to 2.6.0")
}
