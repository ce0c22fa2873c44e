package playbooks

import (
	"context"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/removal"
)

// The tests are a package of their own, since they also build the graphs of upgrade, which imports this one.
var (
	ChangesSettings   = changesSettings
	InstallTags       = installTags
	HostsToTakeOver   = hostsToTakeOver
	IsNew             = isNew
	PrepareNewCluster = prepareNewCluster
	RenewalGraph      = renewalGraph
	Renewers          = renewers
	Resize            = resize
	Teardown          = teardown
)

// RemovalGraph is that of `spray remove-node` for one host.
func RemovalGraph(ctx context.Context, r *run.Run, h *survey.Host) (*graph.Builder, error) {
	return removalGraph(ctx, r, []*removal.Leaver{{Machine: h.Machine, Node: h.IsNode(), Member: r.MemberOf(h.Machine), Reset: h.Reachable()}}, spec.Removal{})
}
