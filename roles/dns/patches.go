package dns

import (
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Manifests implements addons.Patchable.
func (Role) Manifests(c *spec.Cluster) map[string][]byte {
	all := map[string][]byte{}
	for _, server := range Of(c).Servers {
		all[server.Deployment()] = manifest(c, server, mountedUpstreams(c, nil), true)
	}
	if Of(c).Autoscaler != nil {
		all[autoscalerName] = AutoscalerManifest(c)
	}
	if cache := Of(c).Cache; cache != nil {
		if all[layout.CacheName] = CacheManifest(c); cache.Standby != nil {
			all[standbyName] = renderCache(firstCache(c, mountedUpstreams(c, nil)).standby())
		}
	}
	return all
}
