package steps

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spray/spray/engine/steps/stepstest"
)

func checksumOf(content string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
}

// serve answers the nth request, counted from 1, and returns the server's address and the count.
func serve(t *testing.T, answer func(n int32, w http.ResponseWriter, r *http.Request)) (string, *atomic.Int32) {
	var n atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(n.Add(1), w, r) }))
	t.Cleanup(server.Close)
	return server.URL, &n
}

func program(t *testing.T, content string) Download {
	address, _ := serve(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(content)) })
	return Download{ID: "tool " + checksumOf(content)[7:11], URL: address, Checksum: checksumOf(content), Programs: map[string]string{"": "/opt/bin/tool"}}
}

func TestDownloadStagesThenInstalls(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t, "curl")
	h.Write(map[string]string{"/opt/bin/tool": "original"})
	d := program(t, "new")
	h.Fails(d.Install(), "has not been downloaded")
	h.Changes("download "+d.ID, d)
	h.Want("cat /opt/bin/tool", "original")
	h.Changes("install "+d.ID, d, d.Install())
	h.Want("cd /opt/bin; ls -A; stat -c %a tool; cat tool", "tool\n755\nnew")

	h.Sh("echo tampered > /opt/bin/tool")
	h.Changes("download "+d.ID+"\ninstall "+d.ID, d, d.Install())
	h.Converge(Restore{Paths: []string{"/"}})
	h.Want("ls -A /opt/bin; cat /opt/bin/tool", "tool\noriginal")
}

func TestDownloadAdoptsWhatIsInPlace(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t, "curl")
	h.Sh("mkdir -p /opt/bin; printf same > /opt/bin/tool; chmod 755 /opt/bin/tool")
	d := program(t, "same")
	d.Checksum = fmt.Sprintf("sha512:%x", sha512.Sum512([]byte("same")))
	h.Changes("download "+d.ID, d, d.Install())
}

func TestDownloadArchive(t *testing.T) {
	t.Parallel()
	var archive bytes.Buffer
	zip := gzip.NewWriter(&archive)
	w := tar.NewWriter(zip)
	for _, name := range []string{"./bin/a", "./bin/b", "./README"} {
		headerErr := w.WriteHeader(&tar.Header{Name: name, Mode: 0o4700, Uid: 1001, Size: int64(len(name))})
		if _, err := w.Write([]byte(name)); errors.Join(headerErr, err) != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := errors.Join(w.Close(), zip.Close()); err != nil {
		t.Fatal(err)
	}
	h := stepstest.New(t, "curl", "gzip", "tar")
	d := program(t, archive.String())
	d.Programs = map[string]string{"bin/a": "/opt/bin/a", "bin/c": "/opt/bin/c"}
	h.Fails(d, "does not hold bin/c")
	d.Programs = map[string]string{"bin/a": "/opt/bin/a", "bin/b": "/opt/bin/renamed"}
	h.Converge(d, d.Install())
	h.Want("cd /opt/bin; ls -A; stat -c %a a; cat renamed", "a\nrenamed\n755\n./bin/b")
}

func TestDownloadOverBadHTTP(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first    http.HandlerFunc
		requests int32
		failure  string
	}{
		"redirect": {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/signed?a=[1]", http.StatusFound) }, 2, ""},
		"busy":     {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, 2, ""},
		"limited":  {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }, 2, ""},
		"cut": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "4")
			_, _ = w.Write([]byte("go"))
		}, 2, ""},
		"absent":  {http.NotFound, 1, "404"},
		"damaged": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("evil")) }, 1, "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address, requests := serve(t, func(n int32, w http.ResponseWriter, r *http.Request) {
				if _, password, _ := r.BasicAuth(); n == 1 && password == "hunter2" {
					c.first(w, r)
				} else {
					_, _ = w.Write([]byte("good"))
				}
			})
			h, d := stepstest.New(t, "curl"), program(t, "good")
			d.URL = strings.Replace(address, "//", "//me:hunter2@", 1)
			_, err := h.Try(d, d.Install())
			switch {
			case c.failure == "" && err == nil:
				h.Want("ls -A /opt/bin; cat /opt/bin/tool", "tool\ngood")
			case c.failure == "" || err == nil || !strings.Contains(err.Error(), c.failure) || strings.Contains(err.Error(), "hunter2"):
				t.Errorf("error = %v, want %q and no password", err, c.failure)
			default:
				h.Want("ls -A /opt/bin", "")
			}
			if requests.Load() != c.requests {
				t.Errorf("%d requests, want %d", requests.Load(), c.requests)
			}
		})
	}
}

func TestDownloadNeedsAChecksum(t *testing.T) {
	t.Parallel()
	d := program(t, "x")
	d.Checksum = ""
	stepstest.New(t, "curl").Fails(d, "no SHA-256 or SHA-512 checksum")
}

func TestALimitedTransferWaitsOnce(t *testing.T) {
	t.Parallel()
	address, asked := serve(t, func(_ int32, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	d := Download{ID: "tool", URL: address, Checksum: checksumOf(""), Programs: map[string]string{"": "/opt/bin/tool"}}
	d.HTTP.Limits.Within = 300 * time.Millisecond
	stepstest.New(t, "curl").Fails(d, "timed out")
	if asked.Load() > 1 {
		t.Errorf("it asked %d times", asked.Load())
	}
}

// AppArmor may keep curl from writing any file.
func TestCurlWritesOnlyToAPipe(t *testing.T) {
	t.Parallel()
	h, d := stepstest.New(t, "curl"), program(t, "new")
	h.Stub("curl", `case "$*" in *--output*) exit 23 ;; esac; [ -p /proc/self/fd/1 ] || exit 23; exec /.machine/bin/curl "$@"`)
	h.Changes("download "+d.ID, d)
}
