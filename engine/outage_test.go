package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

type silence struct{}

func (silence) Error() string   { return "it is silent" }
func (silence) Service() string { return "the API" }

// silentFor is a step that meets an outage for the scene's first seconds, and is then the given step.
func (s *scene) silentFor(seconds time.Duration, then Step) Step {
	return StepFunc(func(ctx context.Context, host Observer) ([]Change, error) {
		if time.Since(s.began) < seconds*time.Second {
			return nil, fmt.Errorf("%w: %w", ErrPending, silence{})
		}
		return then.Plan(ctx, host)
	})
}

func TestAnOutageAfterAChangeIsWaitedOut(t *testing.T) {
	play(t, func(s *scene) {
		s.Forks = 1 // the wait must leave the slot to the other host
		recap := s.run(
			node("restart", "h", s.act(Disruptive, "restart", 1, nil)),
			node("use", "h", s.silentFor(60, s.act(Plain, "use", 0, nil)), After("restart")),
			node("other", "i", s.act(Plain, "other", 0, nil), AfterAll("restart")))
		s.want(recap, "restart@0 other@1 use@60", Counts{Changed: 3})
		if waits := s.eventsOf(EventWaiting); len(waits) != 1 || waits[0].What != "the API" || waits[0].Message != "it is silent" {
			s.Errorf("waits = %+v", waits)
		}
	})
}

func TestAnOutageThatEndsInFailure(t *testing.T) {
	for name, c := range map[string]struct {
		before        Kind
		lasts, ends   time.Duration
		says          string
		changedBefore int
	}{
		"nothing has changed": {before: Wait, lasts: 60, ends: 0, says: "it is silent"},
		"it lasts":            {before: Plain, lasts: 600, ends: 180, says: "waited 3m0s for the API: it is silent", changedBefore: 1},
		"it hid a fault":      {before: Plain, lasts: 60, ends: 60, says: "boom", changedBefore: 1},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				recap := s.run(node("a", "h", s.act(c.before, "a", 0, nil)), node("b", "h", s.silentFor(c.lasts, planError(errBoom)), After("a")))
				took := time.Since(s.began) / time.Second
				if recap.Failed != 1 || recap.Changed != c.changedBefore || took != c.ends || !strings.Contains(recap.Err().Error(), c.says) {
					s.Errorf("after %d s: %+v, %v", took, recap.Counts, recap.Err())
				}
			})
		})
	}
}

func TestAnInterruptEndsTheWaitForAnOutage(t *testing.T) {
	play(t, func(s *scene) {
		s.interruptAfter(5 * time.Second)
		recap := s.run(node("a", "h", s.act(Plain, "a", 0, nil)), node("b", "h", s.silentFor(600, converged), After("a")))
		if took := time.Since(s.began); took != 5*time.Second || errors.Is(recap.Err(), silence{}) {
			s.Errorf("after %s: %v", took, recap.Err())
		}
	})
}
