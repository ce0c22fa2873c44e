package spec

import (
	"net/netip"
	"slices"

	"github.com/spray/spray/internal/vars"
)

// Leftovers says where a reset looks on one host, besides its Paths.
type Leftovers struct {
	// Downloads is where Kubespray put the files that it fetched.
	Downloads string
	// Snapshots, Volumes and AuditLogs hold what a reset keeps.
	Snapshots, Volumes, AuditLogs string

	services, services6 netip.Prefix
	caches              []netip.Addr
}

// IsClusterDNS reports whether a name server is inside the cluster, and so goes with it.
func (l Leftovers) IsClusterDNS(server netip.Addr) bool {
	return l.services.Contains(server) || l.services6.Contains(server) || slices.Contains(l.caches, server)
}

const defaultReleaseDir = "/tmp/releases"

// Leftovers returns where a reset looks on a host. live may be nil.
// A value that cannot be read counts as unset: it must not stop a reset.
func (s *Source) Leftovers(host string, live *Live) Leftovers {
	p := s.newPass(Observed{Components: s.Versions.standard, Live: live}, true)
	r := p.readerOf(func(m Machine) bool { return m.Name == host })
	if len(r.Scopes) == 0 { // the inventory no longer has it
		r = p.readerOf(Machine.IsControlPlane)
	}
	l := Leftovers{
		Downloads: defaultReleaseDir, Snapshots: EtcdBackupDir.Get(r), Volumes: LocalPathRoot.Get(r), AuditLogs: AuditLogDir.Get(r),
		services: ServiceRange.Get(r), services6: serviceRange6.Get(r), caches: []netip.Addr{CacheIP.Get(r)},
	}
	if live != nil {
		l.caches = append(l.caches, live.Network.Cache.IP)
	}
	if found := r.Scopes[0].Named("local_release_dir"); found.Set() && found.Err == nil && !found.Waits {
		if dir, err := vars.AbsolutePath.Parse(found.Value); err == nil {
			l.Downloads = dir
		}
	}
	return l
}

// Removal holds the variables of remove-node and reset.
type Removal struct {
	// Nodes are the host patterns of the variable node.
	Nodes []string
	// ResetNodes says that removed machines are also wiped.
	ResetNodes bool
	// Ungraceful says that a node is removed although its drain fails.
	Ungraceful bool
	// RemoveConfirmed and ResetConfirmed answer those commands' questions beforehand.
	RemoveConfirmed, ResetConfirmed bool
}

// Removal reads the variables of remove-node and reset.
func (s *Source) Removal() (Removal, error) {
	p := s.Static()
	removal := p.readerOf(Machine.IsControlPlane).removal()
	return removal, p.Problems.Err()
}

func (r *Reader) removal() Removal {
	skip, confirmed := skipConfirmation.Get(r), confirmDelete.Get(r)
	return Removal{
		Nodes:           removeNodes.Get(r),
		ResetNodes:      resetNodes.Get(r),
		Ungraceful:      ungracefulRemoval.Get(r),
		RemoveConfirmed: skip || confirmed,
		ResetConfirmed:  confirmReset.Get(r),
	}
}
