package steps

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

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
