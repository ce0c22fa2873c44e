package playbooks

import (
	"context"
	"errors"

	"github.com/spray/spray/internal/history"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
)

// History opens the record of the cluster's runs. It needs only SSH to one control plane.
func History(ctx context.Context, s *run.Session) (*history.Log, error) {
	r := s.NewRun()
	if err := r.Visit(ctx, r.Machines(spec.Machine.IsControlPlane)); err != nil {
		return nil, err
	}
	hosts := r.Survey.Targets(nil)
	if len(hosts) == 0 {
		return nil, errors.Join(errors.New("no control plane can be reached"), r.Survey.Hosts()[0].Err)
	}
	r.WarnOfUnreachable()
	if err := r.Identify(); err != nil { // the history may tell how that came about
		r.Warn(err.Error())
	}
	return history.Open(ctx, r.HistoryCluster(), hosts)
}
