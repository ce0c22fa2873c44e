package ssh

import (
	"context"
	"errors"
	"sync"
	"time"
)

// finalError is a failure that must not be tried again, such as a wrong password.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

var errClosed = errors.New("the connection was closed")

type resource interface {
	alive() bool
	close() error
}

// lazy opens a resource on first need, once for all concurrent callers, and
// again when it has died. A failure is remembered for a while.
type lazy[T resource] struct {
	open       func(context.Context) (T, error)
	failureTTL time.Duration

	mu      sync.Mutex
	current *attempt[T]
}

type attempt[T resource] struct {
	done   chan struct{}
	cancel context.CancelCauseFunc
	value  T
	err    error
	ended  time.Time
}

func (l *lazy[T]) get(ctx context.Context) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	l.mu.Lock()
	if l.current == nil || l.current.stale(l.failureTTL) {
		// Others may be waiting too, so no single caller's context ends the attempt.
		own, cancel := context.WithCancelCause(context.Background())
		a := &attempt[T]{done: make(chan struct{}), cancel: cancel}
		l.current = a
		go func() {
			defer close(a.done)
			a.value, a.err = l.open(own)
			a.ended = time.Now()
		}()
	}
	a := l.current
	l.mu.Unlock()
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (a *attempt[T]) stale(failureTTL time.Duration) bool {
	if !isClosed(a.done) {
		return false
	}
	if a.err == nil {
		return !a.value.alive()
	}
	_, final := errors.AsType[finalError](a.err)
	return !final && time.Since(a.ended) >= failureTTL
}

// detach forgets the resource or the failure, and returns the way to close it.
func (l *lazy[T]) detach() func() error {
	l.mu.Lock()
	a := l.current
	l.current = nil
	l.mu.Unlock()
	return func() error {
		if a == nil {
			return nil
		}
		a.cancel(errClosed)
		if <-a.done; a.err != nil {
			return nil
		}
		return a.value.close()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// lifetime records why something ended. The first cause wins.
type lifetime struct {
	done  chan struct{}
	once  sync.Once
	cause error
}

func newLifetime() *lifetime { return &lifetime{done: make(chan struct{})} }

func (f *lifetime) end(cause error) {
	f.once.Do(func() {
		f.cause = cause
		close(f.done)
	})
}

func (f *lifetime) alive() bool { return !isClosed(f.done) }
