package steps

import (
	"context"
	"errors"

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
