package run

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/plan"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
)

// Planning says what a command does with a saved plan. The zero value uses none.
type Planning struct {
	// File is that of --save-plan or --plan.
	File    string
	Request plan.Request
	// Approved is the plan to apply, or nil if one is to be saved.
	Approved *plan.Plan
}

// Command is a command that changes hosts.
type Command func(context.Context, *Run) error

// Change runs a command that changes hosts. It saves its plan, or first checks it against a saved one, if that is asked for.
func (s *Session) Change(ctx context.Context, command Command) (*engine.Recap, error) {
	if !s.DryRun || s.Planning.File != "" { // a plan could not be applied with other passwords
		s.Source.KeepPasswords()
	}
	switch {
	case s.Planning.File == "":
	case s.Planning.Approved == nil:
		return s.savePlan(ctx, command)
	default:
		if recap, err := s.checkPlan(ctx, command); recap != nil || err != nil {
			return recap, err
		}
	}
	return s.attempts(ctx, command)
}

// draft makes the session's dry run, and returns its plan, or nil if it has not ended well.
func (s *Session) draft(ctx context.Context, command Command, salt string) (*plan.Plan, *engine.Recap, error) {
	p := &plan.Plan{Made: s.Start.Began, By: s.Start.Who(), Spray: s.Start.Spray, Request: s.Planning.Request, Salt: salt}
	var inputs *spec.Inputs
	recap, err := s.attempts(ctx, func(ctx context.Context, r *Run) error {
		s.witness, inputs = &plan.Draft{}, s.Source.WatchInputs()
		err := command(ctx, r)
		// A new cluster's keys are the dry run's own.
		for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return len(h.Keys.Cluster.Key) > 0 }) {
			p.Cluster = strings.Join(pki.KeyIDs(h.Keys.Cluster.Cert), " ")
		}
		return err
	})
	if err != nil || recap.Err() != nil || recap.Interrupted {
		return nil, recap, err
	}
	s.witness.Fill(p, s.Source.Dir)
	p.Inputs = inputs.Digests(p.Digest)
	return p, recap, nil
}

func (s *Session) savePlan(ctx context.Context, command Command) (*engine.Recap, error) {
	p, recap, err := s.draft(ctx, command, rand.Text())
	if p == nil {
		s.Info("No plan was saved.")
		return recap, err
	}
	return recap, p.Write(s.Planning.File)
}

// checkPlan repeats the dry run in silence, and returns nothing if that agrees with the approved plan.
// It holds the cluster's locks from then on, so that no other run comes between the check and the changes.
func (s *Session) checkPlan(ctx context.Context, command Command) (*engine.Recap, error) {
	approved := s.Planning.Approved
	s.Info(fmt.Sprintf("Checking %s, which %s made at %s.", s.Planning.File, approved.By, approved.Made.UTC().Format("2006-01-02 15:04:05 UTC")))
	if !s.DryRun {
		r := s.NewRun()
		r.lockLost = func() {} // the run itself asks for the locks again, and watches them
		if err := r.lock(ctx, s.Machines(spec.Machine.IsCore)); err != nil {
			return nil, err
		}
	}
	silent := &Session{Request: s.Request, Console: Console{
		Pool: s.Pool, UI: ui.New(io.Discard, io.Discard, ui.Options{}), Redactor: s.Redactor, Interrupt: s.Interrupt, Bundle: s.Bundle, Start: s.Start,
	}}
	silent.DryRun = true
	now, recap, err := silent.draft(ctx, command, approved.Salt)
	if err = errors.Join(err, silent.UI.Close()); now == nil {
		failed := &engine.Recap{Interrupted: recap.Interrupted}
		for _, f := range recap.Failures {
			failed.Fail(f.Host, f.Step, f.Err)
		}
		s.Info("The plan could not be checked, and nothing was changed.")
		return failed, err
	}
	if differences := approved.Differences(now); differences != "" {
		return nil, spec.Usage(fmt.Errorf("%s is stale, and nothing was changed; save a new plan, and review that.\n%s", s.Planning.File, differences))
	}
	return nil, nil
}
