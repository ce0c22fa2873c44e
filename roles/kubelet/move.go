package kubelet

import (
	"context"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
)

// A Check is called before a kubelet restarts, to note what works, and returns the test that it works again.
type Check func(ctx context.Context) func(context.Context) error

// Move returns the steps that restart h's kubelet on another runtime. Unless moved passes, the kubelet goes back to its files and
// its runtime, and must then pass back.
func (r Steps) Move(h *spec.Host, moved, back Check) []engine.Step {
	r.moved, r.back = moved, back
	return r.service(h)
}

// and returns the Check that passes when both do. next may be nil.
func (c Check) and(next Check) Check {
	if next == nil {
		return c
	}
	return func(ctx context.Context) func(context.Context) error {
		first, second := c(ctx), next(ctx)
		return func(ctx context.Context) error {
			if err := first(ctx); err != nil {
				return err
			}
			return second(ctx)
		}
	}
}
