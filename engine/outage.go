package engine

import (
	"context"
	"errors"
	"time"
)

// Outage is an error, possibly wrapped, with which a Plan says that a service does not answer.
//
// A run that has changed something may be the cause: a restart of one service can take down another, some time after
// its own health check has passed. Such a run waits for the service, and plans the step once more.
type Outage interface {
	error
	// Service completes "waiting for".
	Service() string
}

const outageTimeout = 3 * time.Minute

// sitOut waits for the end of the outage that the step's plan has met. It returns planErr if that is none to wait for.
func (t *task) sitOut(step Step, planErr error) error {
	var changed bool
	t.r.locked(func() { changed = t.r.recap.Changed > 0 })
	outage, ok := errors.AsType[Outage](planErr)
	if !ok || !changed {
		return planErr
	}
	wait := until{what: outage.Service(), timeout: outageTimeout, check: func(ctx context.Context, host Observer) error {
		_, err := step.Plan(context.WithValue(ctx, scopeKey{}, planScope{t}), host)
		outage, _ := errors.AsType[Outage](err) // the next plan reports any other error
		return outage
	}}
	return t.apply(&plan{changes: []Change{{Kind: Wait, Apply: wait.await}}})
}
