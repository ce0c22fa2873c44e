package parts

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spray/spray/test/lab/internal/sys"
)

func TestComponentsFollowKubernetes(t *testing.T) {
	for _, c := range []struct{ kubernetes, etcd, pin, coreDNS string }{
		{"1.15.4 1.16.5 1.17.5", "3.2.21 3.3.15 3.4.16", "3.2.21", "1.8.4"},
		{"1.17.5 1.18.8", "3.4.16", "3.4.16", "1.8.4"},
		{"1.21.2", "3.4.16", "3.4.16", "1.14.7"},
		{"1.22.4 1.20.3", "3.4.16 3.5.33", "", "1.8.4 1.14.7"},
		{"1.33.4 1.34.3", "3.5.33 3.5.37 3.6.14 3.6.17", "", "1.14.7"},
		{"1.36.3 1.37.2", "3.6.14 3.6.17 3.7.5", "", "1.14.7"},
	} {
		s, err := Select(strings.Fields(c.kubernetes)...)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Join(s.etcd(), " ") != c.etcd || s.etcdPin() != c.pin || strings.Join(s.coreDNS(), " ") != c.coreDNS {
			t.Errorf("%s: etcd %v, pin %q, CoreDNS %v", c.kubernetes, s.etcd(), s.etcdPin(), s.coreDNS())
		}
	}
}

func TestUpstreamVersion(t *testing.T) {
	for debian, want := range map[string]string{"1.6.20~ds1-1+deb12u3\n": "1.6.20", "1.1.5+ds1-1": "1.1.5", "1:1.1.12-0ubuntu3": "1.1.12"} {
		if got := upstreamVersion(debian); got != want {
			t.Errorf("%q: got %q", debian, got)
		}
	}
}

func TestDistributionSources(t *testing.T) {
	suite, sources := distributionSources(`Vendor|http://vendor.test/|stable|main
Ubuntu|http://a.test/|noble-updates|main
Ubuntu|http://a.test/|noble|universe
Ubuntu|http://a.test/|noble|universe
Ubuntu|http://a.test/|noble|multiverse
Ubuntu|http://a.test/|noble-backports|main
Ubuntu|http://a.test/|jammy|main
`)
	want := []string{"deb http://a.test/ noble-updates main", "deb http://a.test/ noble universe"}
	if suite != "noble" || !slices.Equal(sources, want) {
		t.Errorf("got %s, %q", suite, sources)
	}
}

func TestStagingModules(t *testing.T) {
	got := stagingModules("require k8s.io/api v0.0.0\nreplace (\n\tk8s.io/api => ./staging/src/k8s.io/api\n)\n", "1.37.2")
	if !slices.Equal(got, []string{"k8s.io/api v0.37.2"}) {
		t.Errorf("got %q", got)
	}
}

func TestPartIsBuiltOnceAndOnlyWhole(t *testing.T) {
	c := &Cache{dir: t.TempDir(), progress: io.Discard, active: map[string]bool{}}
	broken := part{"p", func(_ context.Context, j job) error {
		return errors.Join(os.WriteFile(filepath.Join(j.out, "half"), nil, 0o644), errors.New("cut short"))
	}}
	if err := c.ensure(t.Context(), broken); err == nil || sys.Exists(c.path(broken)) {
		t.Fatalf("a failed build: error %v, kept %v", err, sys.Exists(c.path(broken)))
	}
	var builds atomic.Int32
	p := part{"p", func(_ context.Context, j job) error {
		builds.Add(1)
		return os.WriteFile(filepath.Join(j.out, "whole"), nil, 0o644)
	}}
	if err := c.ensureAll(t.Context(), []part{p, p, p}); err != nil {
		t.Fatal(err)
	}
	if builds.Load() != 1 || !sys.Exists(c.path(p, "whole")) || sys.Exists(c.path(p, "half")) {
		t.Errorf("%d builds, or the wrong files", builds.Load())
	}
}

func TestArchiveHasDirectoriesAndChecksum(t *testing.T) {
	path := filepath.Join(t.TempDir(), releaseFile)
	if err := writeArchive(path, []entry{{name: "a/b/one", text: "1"}, {name: "a/two", link: "b/one"}}); err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile(path)
	zr, err := gzip.NewReader(strings.NewReader(string(content)))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	tr := tar.NewReader(zr)
	for h, err := tr.Next(); err == nil; h, err = tr.Next() {
		names = append(names, h.Name)
	}
	if want := []string{"a/", "a/b/", "a/b/one", "a/two"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
	recorded, _ := os.ReadFile(path + sumSuffix)
	if sum, _, err := hashFile(path); err != nil || sum != string(recorded) {
		t.Errorf("recorded %s, is %s (%v)", recorded, sum, err)
	}
}
