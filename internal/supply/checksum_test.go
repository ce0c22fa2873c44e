package supply

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

func TestTheCacheDoesNotTrustTheMirror(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/sum" {
			_, _ = fmt.Fprintf(w, "%x", sha256.Sum256([]byte("altered")))
		} else {
			_, _ = io.WriteString(w, "altered")
		}
	}))
	defer mirror.Close()
	front := httptest.NewTLSServer(http.RedirectHandler(mirror.URL+"/sum", http.StatusFound))
	defer front.Close()
	h := &spec.Host{Facts: &facts.Facts{Arch: "amd64"}, Downloads: spec.Downloads{SkipTLSVerify: true}}
	for _, address := range []string{mirror.URL + "/sum", front.URL} {
		dir := t.TempDir()
		d := spec.Download{Name: "runc", Version: "1", URL: mirror.URL + "/runc", ChecksumURLs: []string{address}, ChecksumVar: "runc_checksum", AllowHTTPChecksum: true}
		get := func() error { _, err := (&Cache{Dir: dir}).Program(t.Context(), h, d); return err }
		blob := must((&Cache{Dir: dir}).Program(t.Context(), h, d))

		// What the cache now holds does not pass a stricter check.
		d.AllowHTTPChecksum = false
		testkit.Fails(t, get(), "plain HTTP", "download_allow_http_checksums")
		d.AllowHTTPChecksum, d.BuiltInChecksum = true, "sha256:"+strings.Repeat("a", 64)
		testkit.Fails(t, get(), d.BuiltInChecksum, "built into spray", "set runc_checksum")

		packed := Packed{&bundle.Bundle{Index: bundle.Index{Files: map[string]bundle.Blob{Key(h, d): blob}}}}
		testkit.Fails(t, packed.HasProgram(t.Context(), h, d))
	}
}

func TestASilentServerIsGivenUp(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	_, err := new(Cache).newWeb(&spec.Host{}, nil).document(t.Context(), silent.URL, steps.Limits{Within: 50 * time.Millisecond})
	if failed, ok := errors.AsType[*steps.FetchError](err); !ok || !failed.TimedOut {
		t.Errorf("error = %v, want a transfer that timed out", err)
	}
}

func TestStockListsABundlesPrograms(t *testing.T) {
	key := Key(&spec.Host{Facts: &facts.Facts{Arch: "arm64"}}, spec.Download{Name: "runc", Version: "v1.4.4", ChecksumName: "runc.arm64"})
	b := &bundle.Bundle{Index: bundle.Index{Files: map[string]bundle.Blob{key: {}, "https://m.example/a.yaml": {}}}}
	testkit.Same(t, Stock(b), release.Stock{"runc": {{Major: 1, Minor: 4, Patch: 4}}})
}
