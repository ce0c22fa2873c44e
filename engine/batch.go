package engine

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// batchWindow is long enough for a host's steps to ask, and short beside a round trip.
	batchWindow = 2 * time.Millisecond
	// busyWindow applies while an earlier fetch is under way: then many steps are at work, and not in step.
	busyWindow = 20 * time.Millisecond
)

// batcher joins concurrent questions about paths into one fetch.
type batcher[T any] struct {
	// fetch gets clean, distinct paths. Its error is about them all.
	fetch func(ctx context.Context, paths []string) (map[string]answer[T], error)

	mu   sync.Mutex
	open *batch[T]
	busy atomic.Int32
}

// answer is the result for one path. It has its own error, so that an unreadable path fails only those who asked for it.
type answer[T any] struct {
	value T
	err   error
}

type batch[T any] struct {
	paths   map[string]bool
	callers int
	cancel  context.CancelFunc
	done    chan struct{}
	answers map[string]answer[T]
	err     error
}

func (b *batcher[T]) get(ctx context.Context, paths []string) (map[string]T, error) {
	for _, p := range paths {
		if !path.IsAbs(p) || strings.ContainsRune(p, 0) {
			return nil, fmt.Errorf("%q is not an absolute path", p)
		}
	}
	found := make(map[string]T, len(paths))
	if len(paths) == 0 {
		return found, nil
	}
	shared := b.join(ctx, paths)
	defer b.leave(shared)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-shared.done:
	}
	if shared.err != nil {
		return nil, shared.err
	}
	for _, p := range paths {
		if a, ok := shared.answers[path.Clean(p)]; a.err != nil {
			return nil, a.err
		} else if ok {
			found[p] = a.value
		}
	}
	return found, nil
}

func (b *batcher[T]) join(ctx context.Context, paths []string) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		// The fetch belongs to all its callers, so it outlives the first.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		shared := &batch[T]{paths: map[string]bool{}, cancel: cancel, done: make(chan struct{})}
		b.open = shared
		window := batchWindow
		if b.busy.Load() > 0 {
			window = busyWindow
		}
		time.AfterFunc(window, func() { b.flush(ctx, shared) })
	}
	b.open.callers++
	for _, p := range paths {
		b.open.paths[path.Clean(p)] = true
	}
	return b.open
}

func (b *batcher[T]) leave(shared *batch[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if shared.callers--; shared.callers == 0 {
		shared.cancel()
		if b.open == shared {
			b.open = nil
		}
	}
}

func (b *batcher[T]) flush(ctx context.Context, shared *batch[T]) {
	defer close(shared.done)
	b.mu.Lock()
	if b.open == shared {
		b.open = nil
	}
	b.mu.Unlock()
	if shared.err = ctx.Err(); shared.err == nil {
		b.busy.Add(1)
		defer b.busy.Add(-1)
		shared.answers, shared.err = b.fetch(ctx, slices.Sorted(maps.Keys(shared.paths)))
	}
}
