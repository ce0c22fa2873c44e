package artifact

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

func runc(site string) spec.Download {
	return spec.Download{
		Name: "runc", Version: "v1.3.4", URL: site + "/mirror/runc.amd64", ChecksumName: "runc.amd64", ChecksumVar: "runc_binary_checksum",
		ChecksumURLs: []string{site + "/publisher/sums", site + "/mirror/sums"},
	}
}

func TestChecksumFallsBackInOrder(t *testing.T) {
	const mirror, publisher = "https://m.test/mirror/sums", "https://m.test/publisher/sums"
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	list := a + "  runc.arm64\n" + b + "  runc.amd64\n"
	for name, c := range map[string]struct {
		own, builtIn string
		files        map[string]string
		want         string
		asked        []string
	}{
		"the inventory's comes first":     {"sha256:1", "sha256:2", nil, "sha256:1", nil},
		"then the built-in one":           {"", "sha256:2", nil, "sha256:2", nil},
		"then the publisher's":            {"", "", map[string]string{mirror: a, publisher: list}, "sha256:" + b, []string{publisher}},
		"the publisher has none":          {"", "", map[string]string{mirror: list}, "sha256:" + b, []string{publisher, mirror}},
		"a proxy answers with a page":     {"", "", map[string]string{publisher: "<html>Sign in</html>", mirror: list}, "sha256:" + b, []string{publisher, mirror}},
		"the publisher lists other files": {"", "", map[string]string{publisher: a + "  runc.arm64\n" + a + "  runc.s390x\n", mirror: list}, "sha256:" + b, []string{publisher, mirror}},
		"an older publisher's SHA-512":    {"", "", map[string]string{publisher: a + b}, "sha512:" + a + b, []string{publisher}},
	} {
		var asked []string
		d := runc("https://m.test")
		d.Checksum, d.BuiltInChecksum = c.own, c.builtIn
		got, err := FindChecksum(t.Context(), d, Fetcher{Get: func(address string, _ steps.Limits) ([]byte, error) {
			asked = append(asked, address)
			if file, ok := c.files[address]; ok {
				return []byte(file), nil
			}
			return nil, &steps.FetchError{URL: address, Status: http.StatusNotFound}
		}})
		if err != nil || got.Sum != c.want || !slices.Equal(asked, c.asked) {
			t.Errorf("%s: %s, %v, after asking %v; want %s after %v", name, got, err, asked, c.want, c.asked)
		}
	}
}

func TestAMachineWaitsOnceForThePublisher(t *testing.T) {
	t.Cleanup(silences.Clear)
	var waited []string
	for _, machine := range []string{"a", "a", "b", "a"} {
		_, err := FindChecksum(t.Context(), runc("https://silent.test"), Fetcher{machine, func(address string, limits steps.Limits) ([]byte, error) {
			if limits.Within == 0 {
				return []byte(strings.Repeat("a", 64)), nil
			}
			waited = append(waited, machine)
			return nil, &steps.FetchError{URL: address, TimedOut: true}
		}})
		testkit.Fails(t, err)
	}
	testkit.Same(t, waited, []string{"a", "b"})
}

func TestAHostDoesNotTrustTheMirror(t *testing.T) {
	const altered = "altered"
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mirror/sums" {
			_, _ = fmt.Fprintf(w, "%x", sha256.Sum256([]byte(altered)))
		} else {
			_, _ = fmt.Fprint(w, altered)
		}
	})
	plain, secure := httptest.NewServer(serve), httptest.NewTLSServer(serve)
	defer plain.Close()
	defer secure.Close()
	front := httptest.NewTLSServer(http.RedirectHandler(plain.URL+"/mirror/sums", http.StatusFound))
	defer front.Close()
	h := &spec.Host{Facts: &facts.Facts{Arch: "amd64"}, Downloads: spec.Downloads{SkipTLSVerify: true}}
	builtIn := "sha256:" + strings.Repeat("a", 64)
	for _, site := range []*httptest.Server{plain, front, secure} {
		host, d := stepstest.New(t, "curl"), runc(plain.URL)
		d.ChecksumURLs = []string{site.URL + "/mirror/sums"}
		step := func() steps.Download { return Download(h, d, "/usr/local/bin") }
		if site != secure {
			host.Fails(step(), "plain HTTP", "download_allow_http_checksums", "runc_binary_checksum")
			d.AllowHTTPChecksum = true
		}
		d.BuiltInChecksum = builtIn
		host.Fails(step(), strings.Repeat("a", 64), "built into spray", "set runc_binary_checksum")
		d.Checksum = "sha256:" + strings.Repeat("b", 64)
		host.Fails(step(), strings.Repeat("b", 64), "the inventory's")
		host.Want("ls -A /usr/local/bin", "")

		d.Checksum, d.BuiltInChecksum = "", ""
		host.Converge(step(), step().Install())
		d.BuiltInChecksum = builtIn // a later spray knows the hash
		host.Changes("", step(), step().Install())
		host.Want("cat /usr/local/bin/runc", altered)
	}
}

func TestABrokenLinkIsNotAMissingChecksum(t *testing.T) {
	_, err := FindChecksum(t.Context(), runc("https://m.test"), Fetcher{Get: func(string, steps.Limits) ([]byte, error) { return nil, engine.ErrConnectionLost }})
	if !errors.Is(err, engine.ErrConnectionLost) {
		t.Errorf("error = %v, want the link's", err)
	}
}

func TestNothingIsInstalledUnverified(t *testing.T) {
	const program = "the program"
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/mirror/runc.amd64" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = fmt.Fprint(w, program)
	}))
	defer site.Close()
	host, h, d := stepstest.New(t, "curl"), &spec.Host{Facts: &facts.Facts{Arch: "amd64"}}, runc(site.URL)

	host.Fails(Download(h, d, "/usr/local/bin"), "runc v1.3.4", `set runc_binary_checksum to "sha256:HEX"`, "/mirror/sums", "/publisher/sums")
	host.Want("ls -A /usr/local/bin", "")

	d.Checksum = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(program)))
	download := Download(h, d, "/usr/local/bin")
	host.Converge(download, download.Install())
	host.Want("cat /usr/local/bin/runc", program)
}
