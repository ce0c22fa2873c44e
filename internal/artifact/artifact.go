// Package artifact turns the spec's downloads into steps that fetch and verify them on a host.
package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Web returns the proxy and TLS settings with which h downloads.
func Web(h *spec.Host) steps.HTTP {
	p := h.Proxy
	return steps.HTTP{Proxy: p.HTTP, SecureProxy: p.HTTPS, NoProxy: p.NoProxy, CAFile: p.CAFile, SkipTLSVerify: h.Downloads.SkipTLSVerify}
}

// Download returns the step that stages d's programs in dir on h.
func Download(h *spec.Host, d spec.Download, dir string) steps.Download {
	web := Web(h)
	programs := map[string]string{}
	for member, name := range d.Members {
		programs[member] = path.Join(dir, name)
	}
	if len(programs) == 0 {
		programs[""] = path.Join(dir, d.Name)
	}
	step := steps.Download{
		ID:       ID(h, d),
		URL:      d.URL,
		HTTP:     web,
		Programs: programs,
		Loose:    d.Loose,
		Adopt:    d.Installed,
		Checksum: d.Checksum,
		FindChecksum: func(ctx context.Context, host engine.Observer) (string, error) {
			return FindChecksum(ctx, d, func(address string) ([]byte, error) { return web.Get(ctx, host, address) })
		},
	}
	if h.Downloads.Supply != nil {
		step.Sender = sender{h, d}
	}
	return step
}

// ID names the content of d, for h's architecture.
func ID(h *spec.Host, d spec.Download) string {
	return fmt.Sprintf("%s %s (%s)", d.Name, strings.TrimPrefix(d.Version, "v"), h.Facts.Arch)
}

// sender takes a download from the host's supply.
type sender struct {
	h *spec.Host
	d spec.Download
}

func (s sender) Available(ctx context.Context) error {
	return s.h.Downloads.Supply.HasProgram(ctx, s.h, s.d)
}

func (s sender) Parcel(ctx context.Context) (steps.Parcel, string, error) {
	from := s.h.Downloads.Supply
	blob, err := from.Program(ctx, s.h, s.d)
	open := func() (io.ReadCloser, error) { return from.Open(blob) }
	// The host records the inventory's checksum, if there is one, since a later run compares the two.
	return steps.Parcel{Name: ID(s.h, s.d), Key: s.d.Name + "-" + blob.Hex(), Size: blob.Size, Open: open}, cmp.Or(s.d.Checksum, blob.Digest), err
}

// FindChecksum returns d's checksum from the first of its checksum files that exists and lists it.
func FindChecksum(ctx context.Context, d spec.Download, get func(address string) ([]byte, error)) (string, error) {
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
