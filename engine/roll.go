package engine

import (
	"errors"
	"fmt"
	"slices"
	"sort"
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
		t.releaseClaim()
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
		t.releaseClaim()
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
	var what string
	since := time.Now()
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

// releaseClaim returns a claim that turned out not to be needed.
func (t *task) releaseClaim() {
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

// String describes the claim, to follow "waiting for".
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

// budget is a Budget within one run. Budgets, claims and queues are guarded by r.mu.
type budget struct {
	*Budget
	used   int
	ahead  int             // nodes that its units must wait for
	proven map[string]bool // the node names of units that have succeeded
	canary *claim          // the unit that has it to itself
	closed error
}

func (r *run) budgetsOf(roll *Roll) []*budget {
	var budgets []*budget
	for _, b := range roll.Budgets {
		if b == nil {
			continue
		}
		if r.budgets[b] == nil {
			r.budgets[b] = &budget{Budget: b, proven: map[string]bool{}}
		}
		if !slices.Contains(budgets, r.budgets[b]) {
			budgets = append(budgets, r.budgets[b])
		}
	}
	return budgets
}

func (b *budget) needsCanary(name string) bool { return b.Canary && !b.proven[name] }

func (b *budget) admits(name string) bool {
	if b.ahead > 0 || b.canary != nil {
		return false
	}
	return b.used == 0 || b.used < b.Size && !b.needsCanary(name)
}

// goAhead holds back, or stops holding back, the units of the task's budgets. A task is ahead while
// it repairs, and also from being ready until its plan is known. Without the latter, neither
// "a repair goes first" nor the graph's order would survive one host answering sooner than another.
func (t *task) goAhead(ahead bool) {
	if t.ahead == ahead || t.v.state == ended {
		return
	}
	t.ahead = ahead
	for _, b := range t.budgets {
		if ahead {
			b.ahead++
		} else {
			b.ahead--
		}
	}
}

// claim is a request for a host and budgets. It gets all or none, so claims cannot deadlock.
type claim struct {
	task      *task
	budgets   []*budget
	decided   chan struct{} // closed when it is granted or refused
	granted   bool
	withdrawn bool
}

func (c *claim) name() string { return c.task.v.node.Name }

func (c *claim) refusal() error {
	for _, b := range c.budgets {
		if b.closed != nil {
			return b.closed
		}
	}
	return nil
}

// queue holds, in the graph's order, claims that differ only in their host.
// So the first speaks for all, and granting does not slow down with the number of hosts.
type queue []*claim

func (r *run) enqueue(c *claim) {
	key := c.name()
	for _, b := range c.budgets {
		key += fmt.Sprintf(" %p", b)
	}
	q := r.queues[key]
	at := sort.Search(len(q), func(i int) bool { return q[i].task.v.index > c.task.v.index })
	r.queues[key] = slices.Insert(q, at, c)
}

// grant decides all the claims that can be decided. ended is the vertex whose end prompts it, if any.
func (r *run) grant(ended *vertex) {
	for c := r.nextClaim(); c != nil; c = r.nextClaim() {
		switch v := c.task.v; {
		case c.withdrawn:
		case c.refusal() != nil:
			close(c.decided)
		case v.host.inUnit:
			v.host.parked = append(v.host.parked, c)
		default:
			c.granted, v.host.inUnit = true, true
			for _, b := range c.budgets {
				if b.used++; b.needsCanary(c.name()) {
					b.canary = c
				}
			}
			if ended != nil && v.state == running {
				v.cause = ended
			}
			close(c.decided)
		}
	}
}

// nextClaim removes the first claim that its budgets either admit or refuse.
func (r *run) nextClaim() (first *claim) {
	var firstKey string
	for key, q := range r.queues {
		if len(q) == 0 {
			delete(r.queues, key)
			continue
		}
		c := q[0]
		mustWait := c.refusal() == nil && slices.ContainsFunc(c.budgets, func(b *budget) bool { return !b.admits(c.name()) })
		if !mustWait && (first == nil || c.task.v.index < first.task.v.index) {
			first, firstKey = c, key
		}
	}
	if first != nil {
		r.queues[firstKey] = r.queues[firstKey][1:]
	}
	return first
}

// dropClaim frees the task's host and budgets, or withdraws its request for them. Call grant afterwards.
func (t *task) dropClaim(succeeded bool) {
	c, h := t.claim, t.v.host
	if c == nil {
		return
	}
	if t.claim, c.withdrawn = nil, true; !c.granted {
		return
	}
	for _, b := range c.budgets {
		if b.used--; b.canary == c {
			b.canary = nil
		}
		if succeeded {
			b.proven[c.name()] = true
		}
	}
	for _, parked := range h.parked {
		t.r.enqueue(parked)
	}
	h.inUnit, h.parked = false, nil
}
