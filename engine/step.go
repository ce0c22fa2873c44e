// Package engine runs a graph of idempotent steps on many hosts.
//
// A step observes its target and returns the changes that would bring it to the
// desired state. Only the engine applies them, so a dry run, a drift check, a
// rerun and a resumed run are one code path.
package engine

import (
	"context"
	"errors"
)

// Step is one piece of desired state.
type Step interface {
	// Plan compares the target with the desired state. No changes means converged.
	// It changes nothing, does not wait, and may be called more than once.
	Plan(ctx context.Context, host Observer) ([]Change, error)
}

// StepFunc makes a Step of a function.
type StepFunc func(ctx context.Context, host Observer) ([]Change, error)

// Plan calls f.
func (f StepFunc) Plan(ctx context.Context, host Observer) ([]Change, error) { return f(ctx, host) }

// Change is one thing to do.
type Change struct {
	Summary string // a lower-case imperative: "write /etc/etcd.env"
	Diff    string // unified, if there is one
	// Effects say, a line each, what will behave differently afterwards: "kubelet: maxPods: 110 -> 90".
	Effects []string
	Kind    Kind
	Apply   func(ctx context.Context, host Target) error
}

// Kind says how the engine treats a Change.
type Kind int

const (
	// Plain changes are reported and counted.
	Plain Kind = iota
	// Disruptive changes interrupt something that works. A step that plans one runs in its node's Roll.
	Disruptive
	// Bookkeeping belongs to the changes beside it: it is applied, but neither counted nor shown in a dry run.
	Bookkeeping
	// Wait changes nothing: it awaits a condition. It is neither counted nor shown in a dry run,
	// needs no lock, and ends at the first interrupt unless it is part of a step that changes something.
	Wait
)

// ErrPending is what Plan returns, possibly wrapped, when it cannot tell because
// a prerequisite does not exist yet. A dry run reports the step as one that will run.
var ErrPending = errors.New("a prerequisite does not exist yet")
