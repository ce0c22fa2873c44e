package dns

import (
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Manifests implements addons.Patchable.
func (Role) Manifests(c *spec.Cluster) map[string][]byte {
	all := map[string][]byte{}
	if Of(c).CoreDNS {
		all["coredns"] = Manifest(c)
	}
	if Of(c).Cache != nil {
		all[layout.CacheName] = CacheManifest(c)
	}
	return all
}
