package survey

import (
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
)

// Foreign reports whether the host is part of a cluster, and spray has never written to it.
func (h *Host) Foreign() bool { return !h.Managed && (h.Joined || h.EtcdData) }

// Inherited reports whether the host runs the service from files that are not spray's.
func (h *Host) Inherited(service string) bool {
	if _, begun := h.Started[service]; begun {
		return false
	}
	switch service {
	case "kubelet":
		return h.Joined
	case "etcd":
		return h.EtcdData && (h.EtcdService || h.EtcdPod != nil)
	}
	return service == release.APIServer && h.APIServer != nil
}

// NotTakenOver reports whether that holds for any service.
func (h *Host) NotTakenOver() bool {
	return h.Inherited("kubelet") || h.Inherited("etcd") || h.Inherited(release.APIServer)
}

func (h *Host) keptNames(files map[string]engine.File) []string {
	if list, exists := files[layout.KeptNamesFile]; exists || h.Started[release.APIServer] {
		return strings.Fields(string(list.Content))
	}
	leaf, err := pki.Leaf(files[layout.KubePair(h.Paths, "apiserver").Cert].Content)
	if err != nil || h.APIServer == nil {
		return nil
	}
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}

// KeptNames returns those of each reachable host.
func (s *Survey) KeptNames() map[string][]string {
	names := map[string][]string{}
	for _, h := range s.Reachable(func(h *Host) bool { return len(h.kept) > 0 }) {
		names[h.Name] = h.kept
	}
	return names
}
