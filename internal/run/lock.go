package run

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
)

// lock connects, and asks for all the locks at once. Of two runs that get some each, the one
// that has the first asks again, and the other gives up.
func (r *Run) lock(ctx context.Context, machines []spec.Machine) error {
	const tries = 4
	failures := make([]error, len(machines))
	refused := func(err error) bool { return errors.As(err, new(*engine.LockedError)) }
	for try := range tries {
		var g errgroup.Group
		g.SetLimit(r.Forks)
		for i, m := range machines {
			if try == 0 || refused(failures[i]) {
				g.Go(func() error { failures[i] = r.lockOne(ctx, m); return nil })
			}
		}
		_ = g.Wait() // each has its own error
		i := slices.IndexFunc(failures, refused)
		if i < 0 {
			break
		}
		hasFirst := false
		for j, m := range machines[:i] {
			hasFirst = hasFirst || m.IsCore() && failures[j] == nil
		}
		if !hasFirst || try == tries-1 {
			return failures[i]
		}
	}
	for i, m := range machines {
		if failures[i] != nil {
			r.Survey.AddFailed(m, failures[i])
		}
	}
	return nil
}

func (r *Run) lockOne(ctx context.Context, m spec.Machine) error {
	if !m.IsCore() {
		return r.Pool.Conn(m.SSH).Connect(ctx)
	}
	lost, err := r.Pool.Conn(m.SSH).Lock(ctx, r.Start.Holder())
	if err == nil {
		go r.watchLock(lost)
	}
	return err
}

func (r *Run) watchLock(lost <-chan struct{}) {
	select {
	case <-lost:
		r.lockLost()
	case <-r.stop:
	}
}

// Link is the run's connection to a host that reboots, and its lock there. It implements reboot.Link.
type Link struct {
	r        *Run
	machine  spec.Machine
	expected *atomic.Int32
}

// ExpectBreaks lets the run outlive the loss of a core host's lock, as often as it reboots one. It must precede the survey.
func (r *Run) ExpectBreaks() func(spec.Machine) Link {
	expected, stop := &atomic.Int32{}, r.lockLost
	r.lockLost = func() {
		if expected.Add(-1) < 0 {
			stop()
		}
	}
	return func(m spec.Machine) Link { return Link{r, m, expected} }
}

// Expect says whether the link is about to break.
func (l Link) Expect(breaks bool) {
	switch {
	case !l.machine.IsCore(): // only their locks are watched
	case breaks:
		l.expected.Add(1)
	default:
		l.expected.Add(-1)
	}
}

// Forget closes the connection, so that the next command logs in again.
func (l Link) Forget() {
	conn := l.r.Pool.Conn(l.machine.SSH)
	_ = conn.Close() // there is no link to close badly
	conn.Broke()
}

// Regain takes the host's lock again.
func (l Link) Regain(ctx context.Context) error {
	conn := l.r.Pool.Conn(l.machine.SSH)
	lost, err := conn.Lock(ctx, l.r.Start.Holder())
	conn.Broke() // this break is no reason to start again
	if err == nil && l.machine.IsCore() {
		go l.r.watchLock(lost)
	}
	return err
}
