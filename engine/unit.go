package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// convergeInRoll applies a node that has a Roll, as a unit from the moment that one is called for.
func (t *task) convergeInRoll() error {
	err := t.converge(&t.steps, t.beforeStep)
	if _, skipped := err.(skip); skipped || !t.inUnit && errors.Is(err, linkOf(t.hostName())) {
		return err
	}
	if !t.inUnit {
		t.giveBack()
	}
	t.closeBudgets(err)
	afterErr := t.converge(&t.after, t.beforeAfter)
	t.closeBudgets(afterErr)
	if _, skipped := afterErr.(skip); err != nil && (afterErr == nil || skipped) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w\nand afterwards: %w", err, afterErr)
	}
	return afterErr
}

// beforeStep takes the budgets and then, if fresh plans still call for it, begins the unit.
func (t *task) beforeStep(i int, _ *plan) error {
	if t.inUnit {
		return nil
	}
	disrupts, err := t.disrupts(i)
	switch {
	case err != nil:
		return err
	case !disrupts:
		t.giveBack()
		return nil
	case t.claim == nil:
		return t.take(t.budgets)
	}
	if t.r.locked(func() { err = t.claim.refusal() }); err != nil {
		return err
	}
	t.inUnit = true
	before := newSequence(t.roll().Before)
	return t.converge(&before, nil)
}

// beforeAfter keeps an After that has no unit from undoing what another node's unit is in the middle of.
func (t *task) beforeAfter(_ int, p *plan) error {
	if t.claim != nil || !p.writes() {
		return nil
	}
	return t.take(nil)
}

// take waits, without a fork slot, for the host and the budgets. What was planned until then is stale.
func (t *task) take(budgets []*budget) error {
	r := t.r
	t.dropPlans()
	c := &claim{task: t, budgets: budgets, decided: make(chan struct{})}
	var (
		what  string
		since = time.Now()
	)
	r.locked(func() {
		t.claim = c
		t.goAhead(false)
		r.enqueue(c)
		if r.grant(nil); !c.granted && c.refusal() == nil {
			what = c.String()
			r.emit(t.v, Event{Kind: EventWaiting, What: what, Queued: true})
			t.dropSlot()
		}
	})
	select {
	case <-c.decided:
	case <-r.gentle.Done():
	}
	var err error
	r.locked(func() {
		err = c.refusal()
		t.queued += time.Since(since)
		if what != "" {
			r.emit(t.v, Event{Kind: EventWaited, What: what, Queued: true})
		}
	})
	if halt := t.halted(); halt != nil {
		return halt
	}
	if err != nil {
		return err
	}
	if t.resume() != nil {
		return errAbandoned
	}
	return nil
}

// giveBack returns a claim that turned out not to be needed.
func (t *task) giveBack() {
	if t.claim != nil {
		t.r.locked(func() {
			t.dropClaim(false)
			t.goAhead(true)
			t.r.grant(nil)
		})
	}
}

func (t *task) closeBudgets(err error) {
	if _, skipped := err.(skip); err == nil || skipped || !t.inUnit {
		return
	}
	t.r.locked(func() {
		for _, b := range t.budgets {
			if b.closed == nil {
				b.closed = skip("the roll stopped when " + label(t.v.node.Name, t.hostName()) + " failed")
			}
		}
		t.r.grant(nil)
	})
}

// String completes "waiting for".
func (c *claim) String() string {
	var names []string
	for _, b := range c.budgets {
		if b.Name != "" {
			names = append(names, b.Name)
		}
	}
	if len(names) == 0 {
		return "its turn"
	}
	return "its turn (" + strings.Join(names, ", ") + ")"
}
