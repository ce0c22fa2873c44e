// Package artifact turns the spec's downloads into steps that fetch and verify them on a host.
package artifact

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Download returns the step that stages d's programs in dir on h.
func Download(h *spec.Host, d spec.Download, dir string) steps.Download {
	web := steps.HTTP{Proxy: h.Proxy.HTTP, SecureProxy: h.Proxy.HTTPS, NoProxy: h.Proxy.NoProxy, SkipTLSVerify: h.Downloads.SkipTLSVerify}
	programs := map[string]string{}
	for member, name := range d.Members {
		programs[member] = path.Join(dir, name)
	}
	if len(programs) == 0 {
		programs[""] = path.Join(dir, d.Name)
	}
	return steps.Download{
		ID:       fmt.Sprintf("%s %s (%s)", d.Name, strings.TrimPrefix(d.Version, "v"), h.Facts.Arch),
		URL:      d.URL,
		HTTP:     web,
		Programs: programs,
		Checksum: d.Checksum,
		FindChecksum: func(ctx context.Context, host engine.Observer) (string, error) {
			return findChecksum(ctx, d, func(address string) ([]byte, error) { return web.Get(ctx, host, address) })
		},
	}
}

// findChecksum takes the first checksum file that exists and lists the download.
func findChecksum(ctx context.Context, d spec.Download, get func(address string) ([]byte, error)) (string, error) {
	var reasons []string
	for _, address := range d.ChecksumURLs {
		file, err := get(address)
		if failed := new(steps.FetchError); err != nil && !errors.As(err, &failed) {
			return "", err
		}
		var algorithm, sum string
		if err == nil {
			algorithm, sum, err = release.ParseChecksum(file, d.ChecksumName)
		}
		if err != nil {
			reasons = append(reasons, err.Error())
			continue
		}
		if u, err := url.Parse(address); err == nil && u.Scheme == "http" {
			engine.Warn(ctx, "checksums came over plain HTTP from "+u.Host+": they catch damage, but not tampering; use HTTPS, or set the *_checksum variables")
		}
		return algorithm + ":" + sum, nil
	}
	return "", fmt.Errorf("found no checksum for %s %s, and nothing is installed unverified; check the version, or set %s to \"sha256:HEX\"\n%s",
		d.Name, d.Version, d.ChecksumVar, strings.Join(reasons, "\n"))
}
