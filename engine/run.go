package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// DefaultForks applies when Options.Forks is not positive.
const DefaultForks = 50

// Options says how to run a graph.
type Options struct {
	// Connect is called at most once for a host, and must be cheap. The caller closes the connections.
	Connect func(host string) Conn
	// Forks bounds the hosts at work. A host that only waits is not at work.
	Forks  int
	DryRun bool
	// Tags selects nodes together with their prerequisites. Nodes with one of SkipTags count as satisfied.
	Tags, SkipTags []string
	// Limit, unless nil, names the hosts that may change. A direct prerequisite on another host is only checked.
	Limit []string
	// Holder describes this run to Conn.Lock, which is called before a host's first change.
	Holder string
	// Interrupt is closed to stop gently: nothing new starts and pure waits end, but a step's changes
	// finish, and so does a unit that has changed something. Cancelling the context abandons even those.
	Interrupt <-chan struct{}
	// Redact is applied to the texts of events, and to the errors in the Recap.
	Redact func(string) string
	// Events is called serially, and never after Run has returned. The run waits for it.
	Events func(Event)
}

// Run brings every selected node to its desired state, or in a dry run reports what that takes.
// Its error, ErrInvalidGraph, means that nothing ran; failures are in the Recap.
func Run(ctx context.Context, g *Graph, o Options) (*Recap, error) {
	began := time.Now()
	vertices, err := g.link()
	if err != nil {
		return nil, err
	}
	g.warnOfUnusedTags(o)
	assignRoles(vertices, o)

	gentle, interrupt := context.WithCancel(ctx)
	defer interrupt()
	r := &run{
		Options: o, ctx: ctx, gentle: gentle, vertices: vertices, left: len(vertices), done: make(chan struct{}),
		budgets: map[*Budget]*budget{}, queues: map[string]queue{}, recap: &Recap{DryRun: o.DryRun},
	}
	if r.freeSlots = o.Forks; o.Forks <= 0 {
		r.freeSlots = DefaultForks
	}
	r.locked(r.begin)
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-o.Interrupt:
		interrupt()
		r.locked(func() { r.skipAll(r.vertices, ready, errInterrupted) })
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	}
	r.locked(func() {
		r.skipAll(r.vertices, running, errAbandoned)
		r.sumUp(time.Since(began))
	})
	return r.recap, nil
}

// skip is the error of a node that did not fail, but could not be run to its end.
type skip string

func (s skip) Error() string { return string(s) }

const (
	errInterrupted skip = "the run was interrupted"
	errAbandoned   skip = "the run was abandoned"
	errHostGone    skip = "the host is unreachable"
)

// run is the scheduler. All its methods need mu, except where they say otherwise.
type run struct {
	Options
	ctx    context.Context
	gentle context.Context // also ends at the first interrupt
	done   chan struct{}   // closed when all vertices have ended and no goroutine is left

	mu       sync.Mutex
	vertices []*vertex
	left     int // vertices that have not ended, plus goroutines
	last     *vertex
	timings  []Timing
	recap    *Recap

	freeSlots         int
	returning, unseen []*host // hosts that wait for a slot
	budgets           map[*Budget]*budget
	queues            map[string]queue
}

// locked calls f with mu held.
func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// stopped says why nothing new may start, if so. It does not need mu.
func (r *run) stopped() error {
	if r.ctx.Err() != nil {
		return errAbandoned
	}
	select {
	case <-r.Interrupt:
		return errInterrupted
	default:
		return nil
	}
}

func (r *run) begin() {
	r.left++
	defer r.finishOne()
	hosts := map[string]*host{}
	for _, v := range r.vertices {
		if v.role == passed {
			continue
		}
		if v.host = hosts[v.node.Host]; v.host == nil {
			v.host = &host{name: v.node.Host}
			hosts[v.node.Host] = v.host
		}
		v.host.vertices = append(v.host.vertices, v)
	}
	if err := r.stopped(); err != nil {
		r.skipAll(r.vertices, ready, err)
		return
	}
	if cluster := hosts[""]; cluster != nil {
		cluster.users++ // for good: the cluster needs no slot
		r.open(cluster)
	}
	for _, v := range r.vertices {
		if v.want == 0 && v.state == blocked {
			r.release(v)
		}
	}
	r.fillSlots()
}

func (r *run) finishOne() {
	if r.left--; r.left == 0 {
		close(r.done)
	}
}

// release queues a vertex whose needs are met for a fork slot.
func (r *run) release(v *vertex) {
	v.state = ready
	if v.role == passed {
		r.end(v, nil)
		return
	}
	if err := r.stopped(); err != nil {
		r.end(v, err)
		return
	}
	t := r.taskOf(v)
	t.goAhead(true)
	r.enter(v.host, func() bool {
		if v.state != ready || r.stopped() != nil {
			return false
		}
		v.state, t.hasSlot, t.began = running, true, time.Now()
		r.emit(v, Event{Kind: EventStart})
		r.left++
		go t.run()
		return true
	})
}

// invalidateDownstream drops the early plans that a change in v makes worthless.
func (r *run) invalidateDownstream(v *vertex) {
	for _, d := range v.dependents {
		if d.invalidated {
			continue
		}
		d.invalidated = true
		if d.task != nil && d.state < running && !r.DryRun {
			d.task.dropPlans()
		}
		r.invalidateDownstream(d)
	}
}

// skipAll ends the vertices that have got no further than upTo.
func (r *run) skipAll(vertices []*vertex, upTo state, why error) {
	for _, v := range vertices {
		if v.state <= upTo {
			r.end(v, why)
		}
	}
}

// end records how a vertex ended, and tells its dependents.
func (r *run) end(v *vertex, err error) {
	if v.state == ended {
		return
	}
	if t := v.task; t != nil {
		if v.state < running {
			t.dropPlans()
		} else {
			v.took, r.last = Seconds(time.Since(t.began)-t.queued), v
			r.timings = append(r.timings, v.timing())
		}
		t.goAhead(false)
	}
	hostGone := v.role != passed && r.account(v, err)
	v.state, v.task = ended, nil
	if hostGone {
		r.skipAll(v.host.vertices, ready, errHostGone)
	}
	if _, skipped := err.(skip); err != nil && !skipped {
		err = skip(label(v.node.Name, v.node.Host) + " failed")
	} else if err == errHostGone {
		err = skip(v.host.name + " is unreachable")
	}
	for _, d := range v.dependents {
		switch {
		case d.state != blocked:
		case err == nil || d.settles:
			if d.want--; d.want == 0 {
				d.cause = v
				r.release(d)
			}
		default:
			if d.spare--; d.spare < 0 {
				r.end(d, err)
			}
		}
	}
	r.finishOne()
}

// account counts and announces a node's end, and reports whether it found its host unreachable.
func (r *run) account(v *vertex, err error) bool {
	name := v.node.Host
	gone := errors.Is(err, linkOf(name)) && errors.Is(err, ErrUnreachable)
	if gone && v.host.unreachable.Swap(true) {
		err = errHostGone
	}
	switch err.(type) {
	case nil:
		if !v.task.counted {
			r.recap.count(name, Counts{OK: 1})
		}
		r.emit(v, Event{Kind: EventDone, Duration: v.took})
		return false
	case skip:
		r.recap.count(name, Counts{Skipped: 1})
		r.emit(v, Event{Kind: EventSkipped, Message: err.Error()})
		return false
	}
	text, kind := r.redact(err.Error()), EventFailed
	if gone {
		kind = EventUnreachable
	}
	r.recap.record(Failure{Host: name, Step: v.node.Name, Message: text, Unreachable: gone, Err: &redactedError{text, err}})
	r.emit(v, Event{Kind: kind, Message: err.Error(), Duration: v.took})
	return gone
}

func (v *vertex) timing() Timing {
	return Timing{Host: v.node.Host, Step: v.node.Name, Duration: v.took}
}

func (r *run) sumUp(elapsed time.Duration) {
	r.recap.Elapsed = Seconds(elapsed)
	r.recap.Interrupted = r.stopped() != nil
	r.recap.Slowest = slowest(r.timings)
	for v := r.last; v != nil; v = v.cause {
		if v.role != passed {
			r.recap.CriticalPath = append(r.recap.CriticalPath, v.timing())
		}
	}
	slices.Reverse(r.recap.CriticalPath)
}
