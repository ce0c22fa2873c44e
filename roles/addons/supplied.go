package addons

import (
	"context"
	"sync"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
)

// SuppliedFiles is the addons.Fetcher that takes manifests and charts from a host's supply.
type SuppliedFiles struct{ H *spec.Host }

func (s SuppliedFiles) Fetch(ctx context.Context, f addon.File) ([]byte, error) {
	blob, err := s.Blob(ctx, f)
	if err != nil {
		return nil, err
	}
	return supply.Read(s.H.Downloads.Supply, blob)
}

func (s SuppliedFiles) Blob(ctx context.Context, f addon.File) (bundle.Blob, error) {
	cache, cached := s.H.Downloads.Supply.(*supply.Cache)
	if !cached {
		return s.H.Downloads.Supply.(supply.Packed).File(f.Key(), f.String())
	}
	web := Web{
		Get: func(ctx context.Context, address string) ([]byte, error) { return cache.Get(ctx, s.H, address) },
		OCI: func(ctx context.Context, ref string) ([]byte, error) { return cache.Chart(ctx, s.H, ref) },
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
func addonFetcher(g *graph.Builder) Fetcher {
	for _, h := range g.Cluster.ControlPlanes() {
		if h.Downloads.Supply != nil {
			return SuppliedFiles{h}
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
		m.images, err = Images(ctx, SuppliedFiles{h}, list)
		m.known = err == nil
	}
	return m.images, err
}

// ManifestImages returns the images that the add-ons run. h's supply is asked for their manifests.
func ManifestImages(ctx context.Context, g *graph.Builder, h *spec.Host) ([]string, error) {
	return graph.Shared(g, func() *manifestImages { return &manifestImages{} }).get(ctx, h, All(g.Cluster))
}
