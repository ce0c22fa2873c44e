//go:build e2e

package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const pollEvery = 400 * time.Millisecond

// patience is for what takes seconds on an idle machine, and far longer with five hosts on two cores.
var patience = 3 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func since(began time.Time) time.Duration { return time.Since(began).Round(100 * time.Millisecond) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s: no %q in:\n%s", what, word, text)
		}
	}
}

// eventually polls until check passes.
func eventually(t *testing.T, what string, check func(ctx context.Context) error) {
	t.Helper()
	began := time.Now()
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	// Not the test's context, which has ended by the time of its clean-ups.
	for err := check(context.Background()); err != nil; err = check(context.Background()) {
		if time.Since(began) > patience {
			t.Fatalf("waited %s for %s: %v", since(began), what, err)
		}
		<-tick.C
	}
	if time.Since(began) > 2*time.Second {
		t.Logf("waited %s for %s", since(began), what)
	}
}

// obtain repeats a request until it is answered.
func obtain[T any](t *testing.T, what string, request func(ctx context.Context) (T, error)) (answer T) {
	t.Helper()
	eventually(t, what, func(ctx context.Context) (err error) { answer, err = request(ctx); return err })
	return answer
}

// repeat calls work in the background until the test ends or stop is called, which waits for it.
func repeat(t *testing.T, every time.Duration, work func()) (stop func()) {
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		tick := time.NewTicker(every)
		defer tick.Stop()
		for {
			work()
			select {
			case <-quit:
				return
			case <-tick.C:
			}
		}
	})
	stop = sync.OnceFunc(func() { close(quit); running.Wait() })
	t.Cleanup(stop)
	return stop
}
