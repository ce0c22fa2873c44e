package steps

import (
	"context"
	"fmt"

	"github.com/spray/spray/engine"
)

// Find returns the file from which one of the Download's programs can be run now, whether it is staged or installed.
// program is its path in Programs.
func (d Download) Find(ctx context.Context, host engine.Observer, program string) (string, error) {
	found, err := d.observe(ctx, host)
	switch {
	case err != nil:
		return "", err
	case found[program] == staged:
		return d.staged(program), nil
	case found[program] == installed:
		return program, nil
	}
	return "", fmt.Errorf("%s has not been downloaded: %w", d.ID, engine.ErrPending)
}
