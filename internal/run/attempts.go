package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
)

const (
	// A command gets at most maxAttempts, of which at most maxUnchangedAttempts may change nothing.
	maxAttempts, maxUnchangedAttempts = 10, 3
	// linkPatience is how long a host may be away, and the run still go on with it.
	linkPatience = 90 * time.Second
)

// attempts runs the command. When a link breaks, the hosts may have changed
// unseen, so nothing is replayed: the command waits for the link, and starts again from its survey.
func (s *Session) attempts(ctx context.Context, command Command) (*engine.Recap, error) {
	total, agreed, began := &engine.Recap{DryRun: s.DryRun}, false, time.Now()
	for attempt, unchanged := 1, 0; ; attempt++ {
		r := s.NewRun()
		r.Agreed = &agreed
		err := r.attempt(ctx, command)
		if r.Recap.Changed == 0 {
			unchanged++
		}
		// A step may fail of another host's link, and in any words.
		failed := err != nil || r.Recap.Err() != nil || r.Recap.Interrupted
		away := s.Machines(func(m spec.Machine) bool { return s.Pool.Conn(m.SSH).Broke() })
		broken := failed && len(away) > 0 || r.Recap.Interrupted || errors.Is(r.Recap.Err(), engine.ErrConnectionLost)
		again := broken && attempt < maxAttempts && unchanged < maxUnchangedAttempts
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

// Unlocked runs a command that has a recap, but leaves the cluster as it is and takes no lock.
func (s *Session) Unlocked(ctx context.Context, command Command) (*engine.Recap, error) {
	began, r := time.Now(), s.NewRun()
	err := command(ctx, r)
	if r.Recap.Elapsed = engine.Seconds(time.Since(began)); errors.Is(err, ErrStopped) {
		err = nil
	}
	return r.Recap, err
}

// attempt runs the command once. It stops gently at an interrupt, and when a lock is lost.
func (r *Run) attempt(ctx context.Context, command Command) error {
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
	names := spec.Names(machines)
	s.Warn(fmt.Sprintf("the link to %s broke; waiting up to %s for it, and then looking at the hosts again", prose.Some(names, 5), linkPatience))
	parallel.Each(0, machines, func(m spec.Machine) {
		_ = s.UnlessInterrupted(ctx, func(ctx context.Context) error {
			return engine.Await(ctx, m.Name, linkPatience, s.Pool.Conn(m.SSH).Connect)
		})
	})
}

// changesOf returns only the counts of changes of an abandoned attempt, since what failed in it is tried again.
func changesOf(recap *engine.Recap) *engine.Recap {
	kept := &engine.Recap{Hosts: map[string]engine.Counts{}, Cluster: engine.Counts{Changed: recap.Cluster.Changed}}
	for host, counts := range recap.Hosts {
		kept.Hosts[host] = engine.Counts{Changed: counts.Changed}
	}
	return kept
}
