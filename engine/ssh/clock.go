package ssh

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"
)

// clock is the time limit of one attempt to connect. It stands still while the
// attempt waits for its turn or for a person.
type clock struct {
	timer   *time.Timer
	left    time.Duration
	started time.Time
}

// startClock returns a context that ends when the time is up. t may be nil.
func (p *Pool) startClock(ctx context.Context, t *target) (context.Context, *clock, func()) {
	var configured int
	var own time.Duration
	if t != nil {
		own = t.timeout
		configured, _ = strconv.Atoi(t.settings.get("connecttimeout"))
	}
	limit := cmp.Or(own, p.options.Timeout, time.Duration(max(configured, 0))*time.Second, defaultTimeout)
	ctx, cancel := context.WithCancelCause(ctx)
	c := &clock{left: limit, started: time.Now()}
	c.timer = time.AfterFunc(limit, func() { cancel(fmt.Errorf("no answer within %s", limit)) })
	return ctx, c, func() {
		c.timer.Stop()
		cancel(nil)
	}
}

func (c *clock) pause() (resume func()) {
	c.timer.Stop()
	c.left -= time.Since(c.started)
	return func() {
		c.started = time.Now()
		c.timer.Reset(c.left)
	}
}

// wait sleeps for d. It reports false if ctx ends first.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// await runs f, which cannot be interrupted, and stops waiting for it when ctx
// ends. discard receives a result that comes too late.
func await[T any](ctx context.Context, f func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result)
	go func() {
		value, err := f()
		select {
		case results <- result{value, err}:
		case <-ctx.Done():
			if err == nil {
				discard(value)
			}
		}
	}()
	select {
	case r := <-results:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
