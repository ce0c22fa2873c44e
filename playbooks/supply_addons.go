package playbooks

import (
	"context"
	"sync"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/roles/addons"
)

// suppliedFiles is the addons.Fetcher that takes manifests and charts from a host's supply.
type suppliedFiles struct{ h *spec.Host }

func (s suppliedFiles) Fetch(ctx context.Context, f addon.File) ([]byte, error) {
	blob, err := s.blob(ctx, f)
	if err != nil {
		return nil, err
	}
	return supply.Read(s.h.Downloads.Supply, blob)
}

func (s suppliedFiles) blob(ctx context.Context, f addon.File) (bundle.Blob, error) {
	cache, cached := s.h.Downloads.Supply.(*supply.Cache)
	if !cached {
		return s.h.Downloads.Supply.(supply.Packed).File(f.Key(), f.String())
	}
	web := addons.Web{
		Get: func(ctx context.Context, address string) ([]byte, error) { return cache.Get(ctx, s.h, address) },
		OCI: func(ctx context.Context, ref string) ([]byte, error) { return cache.Chart(ctx, s.h, ref) },
	}
	return cache.Document(ctx, f.Key()+" "+f.Checksum, f.Version != "" || f.Checksum != "", func() ([]byte, error) {
		content, err := web.Fetch(ctx, f)
		if err != nil {
			return nil, err
		}
		return content, f.Verify(content)
	})
}

// addonFetcher is nil where the control planes fetch for themselves.
func (b *builder) addonFetcher() addons.Fetcher {
	for _, h := range b.c.ControlPlanes() {
		if h.Downloads.Supply != nil {
			return suppliedFiles{h}
		}
	}
	return nil
}

// manifestImages are those that the add-ons run. Their manifests are read once, however many hosts ask.
type manifestImages struct {
	mu     sync.Mutex
	known  bool
	images []string
}

func (m *manifestImages) get(ctx context.Context, h *spec.Host, list []addon.Addon) (_ []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.known {
		m.images, err = addons.Images(ctx, suppliedFiles{h}, list)
		m.known = err == nil
	}
	return m.images, err
}
