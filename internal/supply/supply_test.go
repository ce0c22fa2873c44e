package supply

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fails(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("error = %v, want one with %q", err, part)
	}
}

func TestAProgramIsFetchedOnceAndVerified(t *testing.T) {
	const program = "the program"
	var fetched atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/sum" {
			_, _ = fmt.Fprintf(w, "%x", sha256.Sum256([]byte(program)))
		} else if w.Header().Set("Content-Length", fmt.Sprint(len(program))); fetched.Add(1) == 1 {
			_, _ = io.WriteString(w, program[:3]) // and the connection drops
		} else {
			_, _ = io.WriteString(w, program)
		}
	}))
	defer site.Close()
	dir, h := t.TempDir(), &spec.Host{Facts: &facts.Facts{Arch: "amd64"}}
	d := spec.Download{Name: "runc", Version: "1", URL: site.URL + "/runc", ChecksumURLs: []string{site.URL + "/sum"}, ChecksumVar: "runc_checksum", AllowHTTPChecksum: true}
	get := func(wantFetched int32) (blob bundle.Blob) {
		t.Helper()
		cache := &Cache{Dir: dir}
		var hosts sync.WaitGroup
		for range 5 {
			hosts.Go(func() { must(cache.Program(t.Context(), h, d)) })
		}
		hosts.Wait()
		blob = must(cache.Program(t.Context(), h, d))
		if got := must(Read(cache, blob)); string(got) != program || fetched.Load() != wantFetched {
			t.Errorf("%q after %d requests; want %d", got, fetched.Load(), wantFetched)
		}
		return blob
	}
	get(2)
	blob := get(2)
	if err := os.WriteFile(filepath.Join(dir, "v1/blobs", blob.Hex()), []byte("the pr0gram"), 0o600); err != nil {
		t.Fatal(err)
	}
	get(3)

	d.Checksum = "sha256:" + strings.Repeat("0", 64)
	_, err := (&Cache{Dir: dir}).Program(t.Context(), h, d)
	fails(t, err, "not the file that was published")
	packed := Packed{&bundle.Bundle{Index: bundle.Index{Files: map[string]bundle.Blob{Key(h, d): blob}}}}
	fails(t, packed.HasProgram(t.Context(), h, d), "correct runc_checksum")
	fails(t, packed.HasImage(t.Context(), h, "r.example/a:1"), "the bundle lacks r.example/a:1 (amd64)")
}

func TestImagesComeThroughMirrorsAndLogins(t *testing.T) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	plain := httptest.NewServer(store)
	defer plain.Close()
	var list v1.ImageIndex = empty.Index
	builds := map[string]v1.Image{}
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(random.Image(64, 2))
		config := must(image.ConfigFile())
		config.Architecture = arch
		builds[arch] = must(mutate.ConfigFile(image, config))
		list = mutate.AppendManifests(list, mutate.IndexAddendum{Add: builds[arch], Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	tag := must(name.NewTag(strings.TrimPrefix(plain.URL, "http://") + "/proxy/team/app:1"))
	must(0, remote.WriteIndex(tag, list))
	must(0, remote.Write(tag.Tag("single"), builds["amd64"]))

	mirror := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "me:secret" || r.Header.Get("X-Site") != "a" {
			w.Header().Set("WWW-Authenticate", `Basic realm="mirror"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer mirror.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(0, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mirror.Certificate().Raw}), 0o600))
	both := []string{"pull", "resolve"}
	h := &spec.Host{Facts: &facts.Facts{Arch: "arm64"},
		Logins: []spec.Login{{Registry: strings.TrimPrefix(mirror.URL, "https://"), Username: "me", Password: "secret"}},
		Registries: []spec.Registry{{Prefix: "r.example", Server: plain.URL, Mirrors: []spec.Mirror{
			{Host: plain.URL, Capabilities: both}, // which lacks the image under that name
			{Host: mirror.URL + "/v2/proxy", OverridePath: true, Capabilities: both, CA: []string{ca}, Header: map[string][]string{"X-Site": {"a"}}},
		}}},
	}

	cache := &Cache{Dir: t.TempDir()}
	for reference, want := range map[string]struct {
		root  v1.Hash
		blobs int
	}{
		"r.example/team/app:1":                               {must(builds["arm64"].Digest()), 4},
		"r.example/team/app@" + must(list.Digest()).String(): {must(list.Digest()), 5},
	} {
		image := must(cache.Image(t.Context(), h, reference))
		if image.Blobs[0].Digest != want.root.String() || len(image.Blobs) != want.blobs {
			t.Errorf("%s: %+v; want %+v", reference, image, want)
		}
		for _, blob := range image.Blobs {
			must(0, bundle.Verify(blob, cache.Open))
		}
	}
	_, err := cache.Image(t.Context(), h, "r.example/team/app:single")
	fails(t, err, "built for amd64 alone")
	fails(t, cache.HasImage(t.Context(), h, "r.example/team/app:2"), "MANIFEST_UNKNOWN")

	h.Logins = nil
	must((&Cache{Dir: cache.Dir}).Image(t.Context(), h, "r.example/team/app:1"))
	_, err = (&Cache{Dir: cache.Dir, Refresh: true}).Image(t.Context(), h, "r.example/team/app:1")
	fails(t, err, "401")
}
