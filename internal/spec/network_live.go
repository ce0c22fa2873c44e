package spec

import (
	"net/netip"

	"github.com/spray/spray/internal/release"
)

// LiveNetwork is what a running cluster's plugin and DNS are like. A zero field is unknown, or absent.
type LiveNetwork struct {
	// Others are the plugins that spray did not install.
	Others []string
	// Kubernetes is the control plane's version.
	Kubernetes release.Version
}

// HostDNS is how one node resolves names.
type HostDNS struct {
	Server netip.Addr
}

// configureNode settles the kubelet together with what the network asks of its host.
func (h hostReader) configureNode(s *shared) { h.configureKubelet(s) }
