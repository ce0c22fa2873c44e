package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// task carries out one node. The scheduler owns it until it runs, and then its own goroutine does.
type task struct {
	r *run
	v *vertex

	steps, after sequence
	generation   int
	planCtx      context.Context
	cancelPlans  context.CancelFunc

	// These are guarded by r.mu.
	hasSlot  bool
	applying bool
	ahead    bool // see goAhead
	claim    *claim
	counted  bool // it has a change or a pending step in the recap
	warnings []string
	began    time.Time
	queued   time.Duration

	budgets []*budget
	touched bool // it has changed something, or in a dry run would have
	relocks int
	inUnit  bool
	// committed says that its unit has changed something, so that an interrupt must let it finish.
	committed bool
}

func (r *run) taskOf(v *vertex) *task {
	if v.task == nil {
		v.task = &task{r: r, v: v, steps: newSequence(v.node.Steps)}
		if roll := v.task.roll(); roll != nil {
			v.task.after = newSequence(roll.After)
			v.task.budgets = r.budgetsOf(roll)
		}
	}
	return v.task
}

// roll returns the node's Roll, or nil if the node is only checked.
func (t *task) roll() *Roll {
	if t.v.role != applied {
		return nil
	}
	return t.v.node.Roll
}

func (t *task) context() context.Context {
	if t.committed {
		return t.r.ctx
	}
	return t.r.gentle
}

// halted says why the node must not go on to another step, if so.
func (t *task) halted() error {
	if err := t.r.stopped(); err == errAbandoned || err != nil && !t.committed {
		return err
	}
	if t.v.host.unreachable.Load() && !t.committed {
		return errHostGone
	}
	return nil
}

func (t *task) run() {
	r := t.r
	var err error
	switch {
	case r.DryRun:
		err = t.preview()
	case t.roll() != nil:
		err = t.convergeInRoll()
	default:
		err = t.converge(&t.steps, nil)
	}
	t.dropPlans()
	r.locked(func() {
		// Dependents on this host start before the slot is given up, and so inherit it.
		r.end(t.v, err)
		t.dropClaim(err == nil && t.inUnit)
		r.grant(t.v)
		t.dropSlot()
		r.fillSlots()
		r.finishOne()
	})
}

// converge applies a sequence. prepare, if not nil, is called before each step that has changes,
// and may have the steps planned again by dropping the plans.
func (t *task) converge(s *sequence, prepare func(i int, p *plan) error) error {
	for i, unapplied := 0, 0; i < len(s.steps); i++ {
		p, err := t.planOf(s, i)
		if err == nil && p.err != nil {
			if err = t.sitOut(s.steps[i], p.err); err == nil {
				p, err = t.planOf(s, i)
			}
		}
		if err != nil {
			return err
		}
		if p.err != nil {
			return p.err
		}
		if len(p.changes) == 0 {
			continue
		}
		if prepare != nil {
			if err := prepare(i, p); err != nil {
				return err
			}
		}
		if !t.stale(p) && p.writes() {
			if err := t.lock(s, p); err != nil {
				return err
			}
		}
		if t.stale(p) {
			i, s.reach = unapplied-1, len(s.steps)
			continue
		}
		if err := t.apply(p); err != nil {
			return err
		}
		unapplied, s.reach = i+1, 1
	}
	return nil
}

const maxRelocks = 5

// lock makes sure that the run may carry out a plan that writes.
func (t *task) lock(s *sequence, p *plan) error {
	if t.v.role == checked {
		return outsideLimit(t.hostName(), p)
	}
	h := t.v.host
	err := h.lock(t.context(), t.r.Holder)
	if halt := t.halted(); halt != nil {
		return halt
	}
	// What After undoes, such as a cordon, need not be on the host that the unit has lost.
	if err != nil && (s != &t.after || !t.committed || !errors.Is(err, linkOf(h.name))) {
		return err
	}
	if p.lapses != h.lapses.Load() {
		if t.relocks++; t.relocks > maxRelocks {
			return fmt.Errorf("the run lock was lost %d times; check the network, then run again: %w", t.relocks, ErrConnectionLost)
		}
		t.dropPlans()
	}
	return nil
}

func outsideLimit(host string, p *plan) error {
	for _, c := range p.changes {
		if c.Kind.counts() {
			return fmt.Errorf("%s is outside --limit, but needs a change first (%s); add it to --limit, or run without one", host, c.Summary)
		}
	}
	return nil
}

func (k Kind) counts() bool { return k == Plain || k == Disruptive }

// apply carries out one step's changes.
func (t *task) apply(p *plan) error {
	r, changes, writes := t.r, p.changes, p.writes()
	if t.v.role == checked {
		changes, writes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Kind != Wait }), false
		if len(changes) == 0 {
			return nil
		}
	}
	t.dropPlans()
	t.touched = t.touched || writes
	t.committed = t.committed || t.inUnit && writes
	r.locked(func() {
		r.invalidateDownstream(t.v)
		// A repair holds units back until its node ends. A mere wait does not: it may be for one of them.
		if !t.inUnit {
			t.goAhead(t.touched)
			r.grant(nil)
		}
	})
	ctx := t.context()
	if writes {
		ctx = r.ctx
	}
	ctx = context.WithValue(ctx, scopeKey{}, t)
	for _, c := range changes {
		began := time.Now()
		switch err := t.applyOne(ctx, c); {
		case err == nil:
			t.report(c, time.Since(began))
		case ctx.Err() != nil:
			return r.stopped()
		case c.Kind == Wait || c.Summary == "":
			return err
		default:
			return fmt.Errorf("%s: %w", c.Summary, err)
		}
	}
	return nil
}

func (t *task) applyOne(ctx context.Context, c Change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.r.locked(func() { t.applying = true })
	err := guard(func() error { return c.Apply(ctx, t.v.host.target) })
	t.r.locked(func() { t.applying = false })
	// An Await that panicked, or was left running, has not taken the slot back.
	return cmp.Or(err, t.resume())
}

func (t *task) report(c Change, took time.Duration) {
	if c.Kind.counts() {
		t.count(Counts{Changed: 1}, Event{
			Kind: EventChange, Summary: c.Summary, Diff: c.Diff, Effects: c.Effects,
			DryRun: t.r.DryRun, Disruptive: c.Kind == Disruptive, Duration: Seconds(took),
		})
	}
}

func (t *task) count(c Counts, e Event) {
	t.r.locked(func() {
		if t.v.state != ended {
			t.counted = true
			t.r.recap.count(t.hostName(), c)
			t.r.emit(t.v, e)
		}
	})
}

func (t *task) hostName() string { return t.v.node.Host }

func (t *task) warn(msg string) {
	t.r.locked(func() {
		if !slices.Contains(t.warnings, msg) {
			t.warnings = append(t.warnings, msg)
			t.r.emit(t.v, Event{Kind: EventWarning, Message: msg})
		}
	})
}

func (t *task) waiting(what, reason string) {
	t.r.locked(func() { t.r.emit(t.v, Event{Kind: EventWaiting, What: what, Message: reason}) })
}

func (t *task) waited(what string) {
	t.r.locked(func() { t.r.emit(t.v, Event{Kind: EventWaited, What: what}) })
}

// preview reports what a node would change, for a dry run.
func (t *task) preview() error {
	var refusal error
	if roll := t.roll(); roll != nil {
		disrupts, err := t.disrupts(0)
		if err != nil {
			return err
		}
		if disrupts {
			// A gate that refuses should not hide the changes that it stands before.
			before := newSequence(roll.Before)
			refusal = t.previewSteps(&before)
		}
	}
	err := t.previewSteps(&t.steps)
	if err == nil {
		err = t.previewSteps(&t.after)
	}
	return cmp.Or(refusal, err)
}

func (t *task) previewSteps(s *sequence) error {
	for i := range s.steps {
		p, err := t.planOf(s, i)
		if err != nil {
			return err
		}
		if err = p.err; err == nil && len(p.changes) == 0 {
			continue
		}
		if err == nil && t.v.role == checked {
			err = outsideLimit(t.hostName(), p)
		}
		switch {
		case err == nil:
			for _, c := range p.changes {
				t.report(c, 0)
			}
		case t.mayResolve(err):
			t.count(Counts{PendingSteps: 1}, Event{Kind: EventPending, DryRun: true, Message: err.Error()})
		default:
			return err
		}
		t.touched = true
		t.r.locked(func() { t.r.invalidateDownstream(t.v) })
	}
	return nil
}

// mayResolve reports whether a real run could get past a plan's error.
func (t *task) mayResolve(err error) bool {
	if errors.Is(err, errPanic) || errors.Is(err, linkOf(t.hostName())) {
		return false
	}
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	return errors.Is(err, ErrPending) || t.touched || t.v.invalidated
}
