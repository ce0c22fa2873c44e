package engine

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestAwaitErrors(t *testing.T) {
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	calls := 0
	for want, check := range map[string]func(context.Context) error{
		"waited 1m0s for etcd: no answer":   hang,
		"waiting for etcd: boom":            func(context.Context) error { return Permanent(errBoom) },
		"waited 1m0s for etcd: unreachable": func(context.Context) error { return ErrUnreachable },
		"waited 1m0s for etcd: boom": func(ctx context.Context) error {
			if calls++; calls > 2 {
				return hang(ctx)
			}
			return errBoom
		},
	} {
		play(t, func(s *scene) {
			if err := Await(s.Context(), "etcd", time.Minute, check); err == nil || err.Error() != want {
				s.Errorf("%v, want %s", err, want)
			}
		})
	}
}

func TestAwaitBacksOff(t *testing.T) {
	play(t, func(s *scene) {
		var at []int64
		must(t, Await(s.Context(), "it", time.Minute, func(context.Context) error {
			if at = append(at, time.Since(s.began).Milliseconds()); len(at) < 7 {
				return errBoom
			}
			return nil
		}))
		if fmt.Sprint(at) != "[0 50 150 350 750 1250 1750]" {
			s.Error(at)
		}
	})
}

func TestAwaitHoldsNoSlotAndReportsItsReason(t *testing.T) {
	play(t, func(s *scene) {
		s.Forks = 1
		wait := Until("it", 3*time.Second, func(context.Context, Observer) error { return errors.New(time.Since(s.began).String()) })
		s.want(s.run(node("a", "1", wait), node("b", "2", s.act(Plain, "b", 1, nil))), "b@0", Counts{Changed: 1, Failed: 1})
		if waits := s.eventsOf(EventWaiting); len(waits) != 3 || waits[1].Message != "1.25s" || len(s.eventsOf(EventWaited)) != 1 {
			s.Errorf("%+v", s.events)
		}
	})
}

func TestAwaitEndsWhenItsOwnLinkBreaks(t *testing.T) {
	play(t, func(s *scene) {
		broken := funcConn{exec: func(context.Context, Command) (Result, error) { return Result{}, ErrConnectionLost }}
		ask := do(Wait, func(ctx context.Context) error {
			defer func() { s.note(scopeOf(ctx).hostName()) }()
			return Await(ctx, "it", time.Minute, func(ctx context.Context) error {
				_, err := NewTarget("own", broken).Query(ctx, Command{})
				return err
			})
		})
		s.want(s.run(node("a", "own", ask), node("a", "other", ask)), "own@0 other@60", Counts{Failed: 2})
	})
}

func TestNewsEndsAPause(t *testing.T) {
	play(t, func(s *scene) {
		heard := make(chan struct{})
		time.AfterFunc(4*time.Second, func() { heard <- struct{}{} })
		var at []int64
		must(t, await(s.Context(), "it", time.Minute, func(context.Context) <-chan struct{} { return heard }, func(context.Context) error {
			if at = append(at, time.Since(s.began).Milliseconds()); len(at) < 6 {
				return errBoom
			}
			return nil
		}))
		if got := fmt.Sprint(at); got != "[0 500 1500 3500 4000 6000]" {
			s.Errorf("checked at %s ms", got)
		}
	})
}
