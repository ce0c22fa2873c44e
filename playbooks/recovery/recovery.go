// Package recovery has `etcd restore` and `etcd recover`, which both replace etcd's data.
package recovery

import (
	"context"
	"fmt"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/restore"
)

// recovery is one attempt at a restore or a recovery. Both have the same stages: prepare, halt, replace the data, start, converge.
//
// Until the new data serves, a run that follows a killed one begins anew, which is safe because data is
// only ever set aside. From then on the cluster may have taken writes, so it only starts and converges.
type recovery struct {
	*run.Run
	attempt restore.Attempt
}

func newRecovery(r *run.Run, request restore.Attempt) *recovery {
	request.State, request.SteadySpec = r.State, r.SteadySpec
	return &recovery{r, request}
}

// runRecovery runs a command that replaces the data.
func runRecovery(ctx context.Context, s *run.Session, command string, request restore.Attempt, replace func(context.Context, *recovery) error) (*engine.Recap, error) {
	if s.Limit != nil {
		for _, m := range s.Machines(spec.Machine.IsCore) {
			s.Limit = append(s.Limit, m.Name)
		}
	}
	// A link that breaks while the records are deleted must not make for a second restore.
	converged := false
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		v := newRecovery(r, request)
		if err := r.RefuseTags(command); err != nil {
			return err
		}
		v.Survey.Recovering = true
		if err := v.Open(ctx, v.Machines(v.Selected)); err != nil {
			return err
		}
		if err := v.begin(ctx); err != nil {
			return err
		}
		if e := v.attempt.Earlier; e != nil && e.Undo && !v.Survey.ReachedAPIServer(e) {
			v.Warn(fmt.Sprintf("an undo is unfinished, and this goes on with the newer programs; `%s` would finish it instead", e.Command()))
		}
		if !converged {
			if err := v.bringBack(ctx, replace); err != nil || v.DryRun {
				return err
			}
		}
		converged = true
		return v.Execute(ctx, v.attempt.Finish(), v.Options())
	})
}

// bringBack calls replace unless the new data serves already, and then brings up the cluster.
func (v *recovery) bringBack(ctx context.Context, replace func(context.Context, *recovery) error) error {
	if v.attempt.CanContinue() {
		replace = continueEarlier
	} else if err := v.attempt.RequireNoQuorum(ctx, 15*time.Second); err != nil {
		return err
	}
	if err := v.attempt.RequireDead(ctx); err != nil {
		return err
	}
	if err := replace(ctx, v); err != nil {
		return err
	}
	if v.DryRun {
		v.Info(vars.If(len(v.attempt.Record.Resumed) > 0,
			"It would then start etcd, and the control planes as they were.",
			"It would then start etcd and the control planes, and bring all nodes in line with the inventory, as `spray cluster` does."))
		return nil
	}
	if err := v.start(ctx); err != nil {
		return err
	}
	return v.converge(ctx)
}

// begin checks the hosts, and drafts the record of a new attempt.
func (v *recovery) begin(ctx context.Context) error {
	if err := v.attempt.CheckHosts(); err != nil {
		return err
	}
	if v.attempt.Earlier = v.Survey.Recovery(); v.attempt.Earlier != nil && v.Survey.ReachedAPIServer(v.attempt.Earlier) {
		v.WaitForStartingServices(ctx, false) // its data may have taken writes, and must not be replaced because a host is just booting
	}
	return v.attempt.Draft(ctx)
}

// continueEarlier brings in the hosts that the earlier attempt has missed, since they were dead or have been wiped.
func continueEarlier(ctx context.Context, v *recovery) error {
	resumed := v.attempt.Record.Resumed
	v.attempt.Record = *v.attempt.Earlier
	v.attempt.Record.Dead, v.attempt.Record.Resumed = v.attempt.Dead, resumed
	c, err := v.attempt.Spec()
	if err != nil {
		return err
	}
	if err := v.Confirm(false, fmt.Sprintf("etcd has run on its new data since %s, and keeps it. This finishes that run.", v.attempt.Record.Placed.UTC().Format("2006-01-02 15:04:05 UTC"))); err != nil {
		return err
	}
	nodes, err := v.attempt.CatchUp(ctx, c)
	if err != nil {
		return err
	}
	return v.Execute(ctx, nodes, v.Options())
}
