package run

import (
	"github.com/spray/spray/internal/history"
	"github.com/spray/spray/internal/survey"
)

// HistoryCluster returns the cluster whose keys the run has, as the history knows it.
func (r *Run) HistoryCluster() history.Cluster {
	return history.ClusterOf(r.Survey.Keys.Cluster.Cert, r.Survey.Retired)
}

// beginRecord has the run appear in the history of the control planes that it has locked.
func (r *Run) beginRecord() {
	if r.changing() && !r.History.Begun() {
		r.History.Begin(r.HistoryCluster(), r.Survey.Targets(func(h *survey.Host) bool { return h.ControlPlane }))
	}
}

// changing reports whether the run may change hosts, and so locks them.
func (r *Run) changing() bool { return r.lockLost != nil && !r.DryRun }
