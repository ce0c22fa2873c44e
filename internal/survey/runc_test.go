package survey

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/testkit"
)

func TestRuncIsKnownFromItsRecord(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path[1:]) }))
	defer site.Close()
	host := stepstest.New(t, "curl")
	runc := func(version string) steps.Download {
		return steps.Download{ID: "runc " + version + " (amd64)", URL: site.URL + "/" + version, Programs: map[string]string{"": "/usr/local/bin/runc"},
			Checksum: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(version)))}
	}
	found := func() string { return downloadedRunc(host.Sh(listRunc)).Bare() }
	testkit.Same(t, found(), "0.0.0")
	host.Converge(runc("1.4.4"), runc("1.4.4").Install())
	host.Converge(runc("1.5.0")) // only staged
	testkit.Same(t, found(), "1.4.4")
	host.Converge(runc("1.3.4"), runc("1.3.4").Install())
	testkit.Same(t, found(), "1.3.4")
	host.Sh("echo changed >> /usr/local/bin/runc")
	testkit.Same(t, found(), "1.5.0")
}
