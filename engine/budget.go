package engine

import (
	"fmt"
	"slices"
	"sort"
)

// budget is a Budget within one run. Everything in this file needs r.mu.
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
type queue struct{ claims []*claim }

func (r *run) enqueue(c *claim) {
	key := c.name()
	for _, b := range c.budgets {
		key += fmt.Sprintf(" %p", b)
	}
	if r.queues[key] == nil {
		r.queues[key] = &queue{}
	}
	q := r.queues[key]
	at := sort.Search(len(q.claims), func(i int) bool { return q.claims[i].task.v.index > c.task.v.index })
	q.claims = slices.Insert(q.claims, at, c)
}

// grant decides all the claims that can be decided. ended is the vertex whose end prompts it, if any.
func (r *run) grant(ended *vertex) {
	for {
		c := r.nextClaim()
		if c == nil {
			return
		}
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
func (r *run) nextClaim() *claim {
	var first *queue
	for key, q := range r.queues {
		if len(q.claims) == 0 {
			delete(r.queues, key)
			continue
		}
		c := q.claims[0]
		mustWait := c.refusal() == nil && slices.ContainsFunc(c.budgets, func(b *budget) bool { return !b.admits(c.name()) })
		if !mustWait && (first == nil || c.task.v.index < first.claims[0].task.v.index) {
			first = q
		}
	}
	if first == nil {
		return nil
	}
	c := first.claims[0]
	first.claims = first.claims[1:]
	return c
}

// dropClaim is to be followed by grant.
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
