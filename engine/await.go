package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// quietPause is the longest pause of a wait that has News.
	quietPause = 2 * time.Second
	// reasonEvery bounds how often a wait reports a new reason.
	reasonEvery = time.Second
	// planTimeout bounds the one check that Until makes while planning.
	planTimeout = 3 * time.Second
)

// scope is what a step can reach of its run, through its context.
type scope interface {
	hostName() string
	warn(msg string)
	waiting(what, reason string)
	waited(what string)
	// pause gives up the host's fork slot, and resume takes it again. Both may be repeated.
	pause()
	resume() error
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	if s, ok := ctx.Value(scopeKey{}).(scope); ok {
		return s
	}
	return noScope{}
}

type noScope struct{}

func (noScope) hostName() string    { return "" }
func (noScope) warn(string)         {}
func (noScope) waiting(_, _ string) {}
func (noScope) pause()              {}
func (noScope) waited(string)       {}
func (noScope) resume() error       { return nil }

// Warn emits a warning for the node that ctx belongs to, once however often its step is planned.
// Outside a run it does nothing.
func Warn(ctx context.Context, msg string) { scopeOf(ctx).warn(msg) }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that waiting will not cure. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// Await calls check until it returns nil or timeout has passed. what completes "waiting for".
//
// A Permanent error ends it at once, and so does a failure of the link to the node's own host;
// a check that expects one, as after a reboot, returns it unwrapped (with %v).
// Inside a run, the host's fork slot is free from the first failed check until Await returns.
func Await(ctx context.Context, what string, timeout time.Duration, check func(ctx context.Context) error) error {
	return await(ctx, what, timeout, nil, check)
}

func await(ctx context.Context, what string, timeout time.Duration, news News, check func(context.Context) error) error {
	s := scopeOf(ctx)
	err := poll(ctx, s, what, timeout, news, check)
	return cmp.Or(err, s.resume()) // it resumes after an error too
}

func poll(parent context.Context, s scope, what string, timeout time.Duration, news News, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	var heard <-chan struct{}
	first, longest := firstPause, longestPause
	if news != nil {
		heard, first, longest = news(ctx), longestPause, quietPause
	}
	deadline, _ := ctx.Deadline()
	var (
		reason  error
		shown   string
		shownAt time.Time
	)
	defer func() {
		if !shownAt.IsZero() {
			s.waited(what)
		}
	}()
	for pause := first; ; pause = min(2*pause, longest) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if errors.As(err, new(permanentError)) || errors.Is(err, linkOf(s.hostName())) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		// A call that was cut off says nothing about the condition. The clock decides,
		// because a socket's deadline can fire before the context's.
		if ctx.Err() == nil && time.Now().Before(deadline) {
			if reason = err; err.Error() != shown && time.Since(shownAt) >= reasonEvery {
				shown, shownAt = err.Error(), time.Now()
				s.waiting(what, shown)
			}
		} else if reason == nil && !errors.Is(err, context.DeadlineExceeded) {
			reason = err
		}
		s.pause()
		select {
		case <-time.After(pause):
		case <-heard:
		case <-ctx.Done():
		}
		switch {
		case parent.Err() != nil:
			return fmt.Errorf("waiting for %s: %w", what, parent.Err())
		case ctx.Err() != nil && reason == nil:
			return fmt.Errorf("waited %s for %s: no answer", timeout, what)
		case ctx.Err() != nil:
			return fmt.Errorf("waited %s for %s: %w", timeout, what, reason)
		}
	}
}

// Until is a step that changes nothing and holds its node until check returns nil.
func Until(what string, timeout time.Duration, check func(ctx context.Context, host Observer) error) Step {
	return until{what, timeout, nil, check}
}

// News returns a channel that, until ctx ends, receives whenever a condition may have changed.
type News func(ctx context.Context) <-chan struct{}

// Watch is Until with notifications. It checks at once after each, and otherwise only
// every few seconds, so a late or lost notification only costs time.
func Watch(what string, timeout time.Duration, news News, check func(ctx context.Context, host Observer) error) Step {
	return until{what, timeout, news, check}
}

type until struct {
	what    string
	timeout time.Duration
	news    News
	check   func(context.Context, Observer) error
}

func (u until) Plan(ctx context.Context, host Observer) ([]Change, error) {
	ctx, cancel := context.WithTimeout(ctx, min(u.timeout, planTimeout))
	defer cancel()
	// A dry run never waits, so only here can it learn that the host is gone.
	if err := u.check(ctx, host); err == nil || errors.Is(err, linkOf(scopeOf(ctx).hostName())) {
		return nil, err
	}
	return []Change{{Summary: "wait for " + u.what, Kind: Wait, Apply: u.await}}, nil
}

func (u until) await(ctx context.Context, host Target) error {
	return await(ctx, u.what, u.timeout, u.news, func(ctx context.Context) error { return u.check(ctx, host) })
}

// Meter shows how far a transfer has come, as a wait of the node that ctx belongs to. what completes
// "waiting for". have bytes of total are there already; a total below 0 is unknown.
// It says nothing of a transfer that ends within a second. Call done when no more is read.
func Meter(ctx context.Context, what string, r io.Reader, have, total int64) (metered io.Reader, done func()) {
	now := time.Now()
	m := &meter{Reader: r, scope: scopeOf(ctx), what: what, first: have, have: have, total: total, began: now, shownAt: now}
	return m, func() {
		if m.shownAt != m.began {
			m.scope.waited(what)
		}
	}
}

type meter struct {
	io.Reader
	scope              scope
	what               string
	first, have, total int64
	began, shownAt     time.Time
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.have += int64(n); time.Since(m.shownAt) >= reasonEvery {
		m.shownAt = time.Now()
		text := Megabytes(m.have)
		if m.total >= 0 {
			text += " of " + Megabytes(m.total)
		}
		m.scope.waiting(m.what, fmt.Sprintf("%s, at %s/s", text, Megabytes(int64(float64(m.have-m.first)/time.Since(m.began).Seconds()))))
	}
	return n, err
}

// Megabytes spells a size for people.
func Megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
