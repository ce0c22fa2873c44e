// Package steps has the steps that most roles are made of: files, downloads,
// packages, kernel settings and services.
//
// What they must remember is kept on the host, under StateDir.
package steps

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

// Command runs a script unless its guard says that the work is done.
type Command struct {
	Summary string
	// Unless changes nothing, and exits with 0 when Run is not needed.
	Unless engine.Command
	Run    engine.Command
}

// Plan implements engine.Step.
func (c Command) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	_, err := host.Query(ctx, c.Unless)
	if exit := new(engine.ExitError); !errors.As(err, &exit) {
		return nil, err
	}
	return []engine.Change{Run(c.Summary, c.Run)}, nil
}

// Run returns a Change that runs cmd.
func Run(summary string, cmd engine.Command) engine.Change {
	return engine.Change{Summary: summary, Apply: func(ctx context.Context, host engine.Target) error {
		_, err := host.Run(ctx, cmd)
		return err
	}}
}

// bookkeeping returns c as a change that is neither counted nor shown.
func bookkeeping(c engine.Change) engine.Change {
	c.Kind = engine.Bookkeeping
	return c
}

// Group makes one step of several whose plans do not depend on each other's changes.
// They are planned together and once, not again after each that changes something.
// Their changes keep their order.
type Group []engine.Step

// Plan implements engine.Step.
func (group Group) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	plans := make([][]engine.Change, len(group))
	var g errgroup.Group
	for i, step := range group {
		g.Go(func() (err error) { plans[i], err = step.Plan(ctx, host); return err })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(plans...), nil
}
