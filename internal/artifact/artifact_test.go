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
)

func runc(site string) spec.Download {
	return spec.Download{
		Name: "runc", Version: "v1.3.4", URL: site + "/mirror/runc.amd64", ChecksumName: "runc.amd64", ChecksumVar: "runc_binary_checksum",
		ChecksumURLs: []string{site + "/mirror/sums", site + "/publisher/sums"},
	}
}

func TestChecksumFallsBackInOrder(t *testing.T) {
	const mirror, publisher = "/mirror/sums", "/publisher/sums"
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	list := a + "  runc.arm64\n" + b + "  runc.amd64\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
		asked []string
	}{
		"the mirror's comes first":       {map[string]string{mirror: a, publisher: list}, "sha256:" + a, []string{mirror}},
		"the mirror has none":            {map[string]string{publisher: list}, "sha256:" + b, []string{mirror, publisher}},
		"the mirror answers with a page": {map[string]string{mirror: "<html>Sign in</html>", publisher: list}, "sha256:" + b, []string{mirror, publisher}},
		"the mirror lists other files":   {map[string]string{mirror: a + "  runc.arm64\n" + a + "  runc.s390x\n", publisher: list}, "sha256:" + b, []string{mirror, publisher}},
		"an older publisher's SHA-512":   {map[string]string{publisher: a + b}, "sha512:" + a + b, []string{mirror, publisher}},
	} {
		var asked []string
		got, err := FindChecksum(t.Context(), runc(""), func(address string) ([]byte, error) {
			asked = append(asked, address)
			if file, ok := c.files[address]; ok {
				return []byte(file), nil
			}
			return nil, &steps.FetchError{URL: address, Status: http.StatusNotFound}
		})
		if err != nil || got != c.want || !slices.Equal(asked, c.asked) {
			t.Errorf("%s: %s, %v, after asking %v; want %s after %v", name, got, err, asked, c.want, c.asked)
		}
	}
}

func TestABrokenLinkIsNotAMissingChecksum(t *testing.T) {
	_, err := FindChecksum(t.Context(), runc(""), func(string) ([]byte, error) { return nil, engine.ErrConnectionLost })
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
