package graph

import (
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Hop is a release.Hop with its specs.
type Hop struct {
	release.Hop
	// Cluster is the cluster once the hop is over.
	Cluster *spec.Cluster
	// Before is the cluster as the hop begins. It is set only where a role has work to do at those versions.
	Before *spec.Cluster
	// AtEtcd and AtRuntime have the cluster at each version that these take on the way.
	AtEtcd, AtRuntime map[release.Version]*spec.Cluster
	// EtcdRuns has the version of each member as the upgrade begins.
	EtcdRuns map[string]release.Version
	// ClearsV2 is the step of etcd at which the members turn v2 off and clear it from their logs, or zero.
	ClearsV2 release.Version
	// Node has the plan of each node, by host.
	Node map[string]release.Node
	// Parts holds what roles have read of the hosts as the hop begins.
	spec.Parts
}

// TakesEtcd reports whether the host's member takes the step. One that is ahead of it does not.
func (h *Hop) TakesEtcd(host string, v release.Version) bool { return !v.Before(h.EtcdRuns[host]) }

// Ahead reports whether a host's API server is past the hop already. It never goes back.
func (g *Builder) Ahead(h *Hop, host *spec.Host) bool {
	return h.To.Before(g.Versions[host.Name].APIServer)
}

// Moves reports whether the hop changes a program of the host's node.
func (h *Hop) Moves(host *spec.Host) bool { return h.Node[host.Name].Moves() }
