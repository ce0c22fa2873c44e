package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
)

const (
	// A command starts again while that gets it further, within these bounds.
	maxAttempts, maxIdleAttempts = 10, 3
	// linkPatience is how long a host may be away, and the run still go on with it.
	linkPatience = 90 * time.Second
)

// Change runs a command that changes hosts. When a link breaks, the hosts may have changed
// unseen, so nothing is replayed: the command waits for the link, and starts again from its survey.
func (s *Session) Change(ctx context.Context, command func(context.Context, *Run) error) (*engine.Recap, error) {
	if !s.DryRun {
		s.Source.KeepPasswords()
	}
	total, agreed, began := &engine.Recap{DryRun: s.DryRun}, false, time.Now()
	for attempt, idle := 1, 0; ; attempt++ {
		r := s.NewRun()
		r.Agreed = &agreed
		err := r.attempt(ctx, command)
		if r.Recap.Changed == 0 {
			idle++
		}
		// A step may fail of another host's link, and in any words.
		failed := err != nil || r.Recap.Err() != nil || r.Recap.Interrupted
		away := s.Machines(func(m spec.Machine) bool { return s.Pool.Conn(m.SSH).Broke() })
		broken := failed && len(away) > 0 || r.Recap.Interrupted || errors.Is(r.Recap.Err(), engine.ErrConnectionLost)
		again := broken && attempt < maxAttempts && idle < maxIdleAttempts
		if again && !s.interrupted() {
			s.redial(ctx, away)
		}
		if r.Recap.Interrupted = s.interrupted() || ctx.Err() != nil; again && !r.Recap.Interrupted {
			total.Merge(changesOf(r.Recap))
			continue
		}
		total.Merge(r.Recap)
		total.Elapsed = engine.Seconds(time.Since(began))
		switch {
		case broken && !r.Recap.Interrupted && r.Recap.Err() == nil:
			err = errors.New("the links to the hosts keep breaking; run the command again")
		case errors.Is(err, ErrStopped):
			err = nil
		}
		return total, err
	}
}

// attempt runs the command once. It stops gently at an interrupt, and when a lock is lost.
func (r *Run) attempt(ctx context.Context, command func(context.Context, *Run) error) error {
	return r.UnlessInterrupted(context.Background(), func(gentle context.Context) error {
		stop, cancel := context.WithCancel(gentle)
		defer cancel()
		r.stop, r.lockLost = stop.Done(), cancel
		return command(ctx, r)
	})
}

// redial waits until the machines take a login again. The survey that follows reports those that do not.
func (s *Session) redial(ctx context.Context, machines []spec.Machine) {
	if len(machines) == 0 {
		s.Warn("the link to a host broke; looking at the hosts again")
		return
	}
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	s.Warn(fmt.Sprintf("the link to %s broke; waiting up to %s for it, and then looking at the hosts again", prose.Some(names, 5), linkPatience))
	var waits sync.WaitGroup
	for _, m := range machines {
		waits.Go(func() {
			_ = s.UnlessInterrupted(ctx, func(ctx context.Context) error {
				return engine.Await(ctx, m.Name, linkPatience, s.Pool.Conn(m.SSH).Connect)
			})
		})
	}
	waits.Wait()
}

// changesOf keeps what an abandoned attempt did. What failed in it is tried again.
func changesOf(recap *engine.Recap) *engine.Recap {
	kept := &engine.Recap{Hosts: map[string]engine.Counts{}, Cluster: engine.Counts{Changed: recap.Cluster.Changed}}
	for host, counts := range recap.Hosts {
		kept.Hosts[host] = engine.Counts{Changed: counts.Changed}
	}
	return kept
}

// UnlessInterrupted ends a wait outside any graph at the first interrupt.
func (s *Console) UnlessInterrupted(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.Interrupt:
			cancel()
		case <-ctx.Done():
		}
	}()
	return wait(ctx)
}
