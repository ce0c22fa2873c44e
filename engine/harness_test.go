package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// do is a step with one change, which is due until it has succeeded.
func do(kind Kind, apply func(context.Context) error) Step {
	var done atomic.Bool
	return StepFunc(func(context.Context, Observer) ([]Change, error) {
		if done.Load() {
			return nil, nil
		}
		return []Change{{Summary: "do it", Kind: kind, Apply: func(ctx context.Context, _ Target) error {
			err := apply(ctx)
			done.Store(err == nil)
			return err
		}}}, nil
	})
}

func planError(err error) Step {
	return StepFunc(func(context.Context, Observer) ([]Change, error) { return nil, err })
}

func node(name, host string, step Step, needs ...Need) Node {
	return Node{Name: name, Host: host, Steps: []Step{step}, Needs: needs}
}

var (
	errBoom   = errors.New("boom")
	converged = planError(nil)
)

func never(context.Context, Observer) error { return errBoom }

// scene is one run on a fake clock.
type scene struct {
	*testing.T
	Options
	began  time.Time
	mu     sync.Mutex
	log    []string
	events []Event
}

func play(t *testing.T, f func(s *scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, began: time.Now()}
		s.Connect = func(string) Conn { return funcConn{} }
		s.Events = func(e Event) { s.events = append(s.events, e) }
		f(s)
	})
}

// note logs name@second.
func (s *scene) note(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, fmt.Sprintf("%s@%d", name, time.Since(s.began)/time.Second))
}

// act is a step whose change is logged when it begins, takes some seconds, and returns err.
func (s *scene) act(kind Kind, name string, seconds time.Duration, err error) Step {
	return do(kind, func(context.Context) error {
		s.note(name)
		time.Sleep(seconds * time.Second)
		return err
	})
}

func (s *scene) run(nodes ...Node) *Recap {
	s.Helper()
	var g Graph
	g.Add(nodes...)
	recap, err := Run(s.Context(), &g, s.Options)
	must(s.T, err)
	return recap
}

// want compares the log, in any order, and the counts.
func (s *scene) want(recap *Recap, log string, counts Counts) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(slices.Sorted(slices.Values(s.log)), slices.Sorted(strings.FieldsSeq(log))) {
		s.Errorf("log = %v, want %s", s.log, log)
	}
	if recap.Counts != counts {
		s.Errorf("counts = %+v, want %+v; %v", recap.Counts, counts, recap.Err())
	}
}

func (s *scene) eventsOf(kind EventKind) []Event {
	return slices.DeleteFunc(slices.Clone(s.events), func(e Event) bool { return e.Kind != kind })
}

func (s *scene) interruptAfter(d time.Duration) {
	interrupt := make(chan struct{})
	time.AfterFunc(d, func() { close(interrupt) })
	s.Interrupt = interrupt
}
