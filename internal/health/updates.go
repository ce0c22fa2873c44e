package health

import (
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
)

// MarkUpdates takes the outcome of a dry run of `spray cluster`. It marks the hosts that would change,
// and advises that command where it would mend a finding.
func (r *Report) MarkUpdates(changes []engine.Event, err error) {
	if err != nil {
		r.Add(Warning("", "inventory", "cannot tell which hosts need an update: "+err.Error(), Remedy{}))
		return
	}
	stale, changing := map[string]bool{}, map[string]bool{}
	for _, change := range changes {
		stale[change.Host], changing[change.Step] = true, true
	}
	for i := range r.Hosts {
		if h := &r.Hosts[i]; h.Reachable {
			h.NeedsUpdate = new(stale[h.Name])
		}
	}
	for i := range r.Findings {
		if f := &r.Findings[i]; slices.ContainsFunc(f.FixedBy, func(node graph.Milestone) bool { return changing[string(node)] }) {
			way := Runs(ClusterCommand, "the cluster's objects are not as the inventory has them, and %s puts them back")
			f.Advice, f.Command = way.Advice, way.Command
		}
	}
	if stale[""] {
		r.Add(Warning("", "inventory", "the cluster's own objects need an update; `spray cluster --dry-run` shows it", Remedy{}))
	}
}
