package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

// plan is one call of a step's Plan, which may still be running.
type plan struct {
	generation int
	lapses     int32
	// inTurn says that all that comes before the step had ended, so that an error is final.
	inTurn bool

	done    chan struct{}
	changes []Change
	err     error
}

func (p *plan) has(kinds ...Kind) bool {
	return p.err == nil && slices.ContainsFunc(p.changes, func(c Change) bool { return slices.Contains(kinds, c.Kind) })
}

// writes reports whether the plan does more than wait.
func (p *plan) writes() bool { return p.has(Plain, Disruptive, Bookkeeping) }

// sequence is a list of steps with their latest plans.
type sequence struct {
	steps []Step
	plans []*plan
	// reach is how many steps to plan at once. It falls to one after a change, which would waste
	// the rest, and grows while steps turn out converged, so plans and round trips both stay few.
	reach int
}

func newSequence(steps []Step) sequence {
	return sequence{steps: steps, plans: make([]*plan, len(steps)), reach: len(steps)}
}

// dropPlans makes every plan so far stale, and cancels those that still run.
func (t *task) dropPlans() {
	t.generation++
	if t.cancelPlans != nil {
		t.cancelPlans()
		t.planCtx, t.cancelPlans = nil, nil
	}
}

func (t *task) stale(p *plan) bool { return p == nil || p.generation != t.generation }

// planEarly starts to plan all the node's steps before their turn. It needs r.mu.
func (t *task) planEarly() {
	for _, s := range []*sequence{&t.steps, &t.after} {
		for i := range s.steps {
			t.startPlan(s, i, false)
		}
	}
}

// startPlan plans one step in the background. It needs r.mu, and the host must have its slot or be about to take it.
func (t *task) startPlan(s *sequence, i int, inTurn bool) {
	if t.planCtx == nil {
		t.planCtx, t.cancelPlans = context.WithCancel(context.WithValue(t.context(), scopeKey{}, planScope{t}))
	}
	ctx, r, h, step := t.planCtx, t.r, t.v.host, s.steps[i]
	p := &plan{generation: t.generation, lapses: h.lapses.Load(), inTurn: inTurn, done: make(chan struct{})}
	s.plans[i] = p
	h.users++
	r.left++
	go func() {
		p.err = guard(func() (err error) {
			if err = ctx.Err(); err == nil {
				p.changes, err = step.Plan(ctx, h.target)
			}
			return err
		})
		r.locked(func() {
			r.leave(h)
			r.finishOne()
		})
		close(p.done)
	}()
}

// planScope keeps a Plan from giving up a slot that belongs to its node's changes.
type planScope struct{ *task }

func (planScope) pause()        {}
func (planScope) resume() error { return nil }

func (t *task) await(p *plan) error {
	select {
	case <-p.done:
	case <-t.context().Done():
	}
	return t.halted()
}

// planOf returns a current plan for the step whose turn it is. Its error says only that the node must halt.
func (t *task) planOf(s *sequence, i int) (*plan, error) {
	for {
		if err := t.halted(); err != nil {
			return nil, err
		}
		if t.stale(s.plans[i]) {
			t.r.locked(func() {
				for j := i; j < min(i+s.reach, len(s.steps)); j++ {
					if t.stale(s.plans[j]) {
						t.startPlan(s, j, j == i)
					}
				}
			})
			s.reach = min(4*s.reach, len(s.steps))
		}
		p := s.plans[i]
		if err := t.await(p); err != nil {
			return nil, err
		}
		// A second try at an unreachable host would only double the time that it takes to say so.
		if p.err == nil || p.inTurn || errors.Is(p.err, ErrUnreachable) && errors.Is(p.err, linkOf(t.hostName())) {
			return p, nil
		}
		s.plans[i] = nil
	}
}

// disrupts reports whether one of the node's steps, from that one on, plans a Disruptive change.
func (t *task) disrupts(from int) (bool, error) {
	s := &t.steps
	var candidates []int
	for i := from; i < len(s.steps); i++ {
		// Its check may take seconds while the service is down, and cannot alter the answer.
		if _, waits := s.steps[i].(until); !waits {
			candidates = append(candidates, i)
		}
	}
	// The second round is for plans that failed because they came too early.
	for range 2 {
		t.r.locked(func() {
			for _, i := range candidates {
				if t.stale(s.plans[i]) {
					t.startPlan(s, i, false)
				}
			}
		})
		for _, i := range candidates {
			p := s.plans[i]
			if err := t.await(p); err != nil {
				return false, err
			}
			if p.has(Disruptive) {
				return true, nil
			}
			if p.err != nil {
				s.plans[i] = nil
			}
		}
	}
	return false, nil
}

var errPanic = errors.New("internal error")

// guard turns a panic into an error that says where it happened.
func guard(f func() error) (err error) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		callers := make([]uintptr, 16)
		frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
		frame, more := frames.Next()
		for more && strings.HasPrefix(frame.Function, "runtime.") {
			frame, more = frames.Next()
		}
		err = fmt.Errorf("%w: panic in %s (%s:%d): %v", errPanic, path.Base(frame.Function), path.Base(frame.File), frame.Line, value)
	}()
	return f()
}
