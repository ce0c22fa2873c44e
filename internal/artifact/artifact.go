// Package artifact turns the spec's downloads into steps that fetch and verify them on a host.
package artifact

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"strings"
	"sync/atomic"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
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
	var expected atomic.Pointer[Checksum]
	expected.Store(&Checksum{d.Checksum, fromInventory})
	step := steps.Download{
		ID:       ID(h, d),
		URL:      d.URL,
		HTTP:     web,
		Programs: programs,
		Loose:    d.Loose,
		Adopt:    d.Installed,
		Checksum: d.Checksum,
		FindChecksum: func(ctx context.Context, host engine.Observer) (string, error) {
			found, err := FindChecksum(ctx, d, Fetcher{h.Name, func(address string, limits steps.Limits) ([]byte, error) {
				limited := web
				limited.Limits = limits
				return limited.Get(ctx, host, address)
			}})
			expected.Store(&found)
			return found.Sum, err
		},
		Advice: func() string { return expected.Load().Advice(d) },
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
