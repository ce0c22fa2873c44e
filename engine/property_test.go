package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// modelStep is a step whose state is one bit.
type modelStep struct {
	kind   Kind
	due    bool
	fails  bool
	awaits bool
	delay  time.Duration
}

type modelNode struct {
	Node
	steps []*modelStep

	end             EventKind
	inUnit, hadUnit bool
	applied         int
}

// world is a random graph on fake hosts, which checks the engine's promises as they are put to use.
// It runs on a fake clock, where a deadlock is a panic.
type world struct {
	t      *rapid.T
	opts   Options
	nodes  []*modelNode
	groups map[string][]*modelNode

	mu      sync.Mutex
	atWork  map[string]int
	locked  map[string]bool
	proven  map[string]bool
	closed  map[*Budget]time.Time
	changes int
}

func drawWorld(t *rapid.T, failures bool) *world {
	w := &world{
		t: t, groups: map[string][]*modelNode{}, atWork: map[string]int{}, locked: map[string]bool{},
		proven: map[string]bool{}, closed: map[*Budget]time.Time{},
	}
	oneIn := func(n int) bool { return rapid.IntRange(1, n).Draw(t, "die") == n }
	budgets := make([]*Budget, 3)
	for i := range budgets {
		budgets[i] = &Budget{Name: fmt.Sprint("b", i), Size: rapid.IntRange(1, 3).Draw(t, "size"), Canary: oneIn(2)}
	}
	hosts := []string{"", "h1", "h2", "h3", "h4", "h5", "h6"}
	for g := range rapid.IntRange(1, 6).Draw(t, "groups") {
		name, earlier, rolls := fmt.Sprint("g", g), slices.Clone(w.nodes), oneIn(2)
		shared := rapid.SliceOfNDistinct(rapid.SampledFrom(budgets), 0, 3, rapid.ID).Draw(t, "budgets")
		for _, host := range rapid.SliceOfNDistinct(rapid.SampledFrom(hosts), 1, len(hosts), rapid.ID).Draw(t, "hosts") {
			n := &modelNode{Node: Node{Name: name, Host: host}}
			for range rapid.IntRange(0, min(2, len(earlier))).Draw(t, "needs") {
				up := earlier[rapid.IntRange(0, len(earlier)-1).Draw(t, "upstream")]
				need := rapid.SampledFrom([]Need{
					AfterOn(up.Name, up.Host), AfterAll(up.Name), AfterQuorum(up.Name), AfterAny(up.Name), AfterSettled(up.Name),
				}).Draw(t, "need")
				n.Needs = append(n.Needs, need)
			}
			for range rapid.IntRange(0, 3).Draw(t, "steps") {
				s := &modelStep{
					kind: rapid.SampledFrom([]Kind{Disruptive, Plain, Wait, Bookkeeping}).Draw(t, "kind"),
					due:  !oneIn(3), fails: failures && oneIn(10), awaits: oneIn(3),
					delay: time.Duration(rapid.IntRange(0, 20).Draw(t, "delay")) * time.Millisecond,
				}
				n.steps, n.Steps = append(n.steps, s), append(n.Steps, w.step(n, s))
			}
			if rolls {
				n.Roll = w.roll(n, shared)
			}
			w.nodes, w.groups[name] = append(w.nodes, n), append(w.groups[name], n)
		}
	}
	w.opts = Options{Forks: rapid.IntRange(1, 4).Draw(t, "forks"), Events: w.observe, Connect: func(host string) Conn {
		return funcConn{lock: func(string) (<-chan struct{}, error) {
			w.with(func() { w.locked[host] = true })
			return nil, nil
		}}
	}}
	return w
}

func (w *world) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) expect(ok bool, format string, args ...any) {
	if !ok {
		w.t.Errorf(format, args...)
	}
}

func (w *world) work(host string, d time.Duration) {
	if host == "" {
		return
	}
	w.with(func() {
		w.atWork[host]++
		w.expect(len(w.atWork) <= w.opts.Forks, "at work: %v, forks: %d", w.atWork, w.opts.Forks)
	})
	time.Sleep(d)
	w.with(func() {
		if w.atWork[host]--; w.atWork[host] == 0 {
			delete(w.atWork, host)
		}
	})
}

var errModel = errors.New("as planned")

func (w *world) step(n *modelNode, s *modelStep) Step {
	apply := func(ctx context.Context, _ Target) error {
		w.with(func() {
			w.expect(s.due, "%s: applied twice", n.Name)
			w.expect(s.kind == Wait || n.Host == "" || w.locked[n.Host], "%s changed without its lock", n.Host)
			w.expect(s.kind != Disruptive || n.Roll == nil || n.inUnit, "%s disrupted outside a unit", n.Name)
			w.expect(w.verdict(n) == met, "%s ran before its needs were met", label(n.Name, n.Host))
			for _, earlier := range n.steps[:slices.Index(n.steps, s)] {
				w.expect(!earlier.due, "%s: steps out of order", n.Name)
			}
			n.applied++
		})
		if s.awaits {
			tries := 0
			err := Await(ctx, "a second try", time.Minute, func(context.Context) error {
				if tries++; tries < 2 {
					return errModel
				}
				return nil
			})
			if err != nil {
				w.expect(s.kind == Wait, "%s: a change was cut short: %v", n.Name, err)
				return err
			}
		}
		w.work(n.Host, s.delay)
		w.mu.Lock()
		defer w.mu.Unlock()
		if !s.fails {
			if s.due = false; s.kind.counts() {
				w.changes++
			}
			return nil
		}
		if n.inUnit {
			for _, b := range n.Roll.Budgets {
				w.closed[b] = time.Now()
			}
		}
		return errModel
	}
	return StepFunc(func(context.Context, Observer) (changes []Change, _ error) {
		w.work(n.Host, s.delay/4)
		w.with(func() {
			if s.due {
				changes = []Change{{Summary: "change", Kind: s.kind, Apply: apply}}
			}
		})
		return changes, nil
	})
}

func (w *world) roll(n *modelNode, budgets []*Budget) *Roll {
	begin := func() {
		units := map[*Budget][]*modelNode{}
		n.inUnit, n.hadUnit = true, true
		for _, other := range w.nodes {
			if other.inUnit {
				w.expect(other == n || other.Host != n.Host, "%s is in two units", n.Host)
				for _, b := range other.Roll.Budgets {
					units[b] = append(units[b], other)
				}
			}
		}
		for _, b := range budgets {
			w.expect(len(units[b]) <= b.Size, "%d units in %+v", len(units[b]), b)
			for _, u := range units[b] {
				w.expect(!b.Canary || w.proven[u.Name] || len(units[b]) == 1, "%s's canary has company", u.Name)
			}
			closed, ok := w.closed[b]
			w.expect(!ok || closed.Equal(time.Now()), "a unit began after %s was closed", b.Name)
		}
	}
	toggle := func(when bool, f func()) []Step {
		return []Step{StepFunc(func(context.Context, Observer) (changes []Change, _ error) {
			w.with(func() {
				if n.inUnit == when {
					changes = []Change{{Kind: Bookkeeping, Apply: func(context.Context, Target) error { w.with(f); return nil }}}
				}
			})
			return changes, nil
		})}
	}
	return &Roll{Budgets: budgets, Before: toggle(false, begin), After: toggle(true, func() { n.inUnit = false })}
}

func (w *world) observe(e Event) {
	w.with(func() {
		n := w.find(e.Step, e.Host)
		w.expect(n.end == "", "an event after the end: %+v", e)
		switch e.Kind {
		case EventStart:
			w.expect(w.verdict(n) == met, "%s started before its needs were met", label(n.Name, n.Host))
		case EventDone, EventFailed, EventSkipped:
			n.end = e.Kind
			w.proven[n.Name] = w.proven[n.Name] || n.hadUnit && e.Kind == EventDone
		}
	})
}

func (w *world) find(name, host string) *modelNode {
	group := w.groups[name]
	return group[slices.IndexFunc(group, func(n *modelNode) bool { return n.Host == host })]
}

const met, undecided, lost = 0, 1, 2

// verdict works out from the events alone where a node's needs stand.
func (w *world) verdict(n *modelNode) int {
	verdict := met
	for _, need := range n.Needs {
		group := w.groups[need.name]
		if need.kind == needHost {
			group = []*modelNode{w.find(need.name, need.host)}
		}
		good, open := 0, 0
		for _, m := range group {
			if m.end == "" {
				open++
			} else if m.end == EventDone || need.kind == needSettled {
				good++
			}
		}
		want := map[needKind]int{needQuorum: len(group)/2 + 1, needAny: 1}[need.kind]
		if want == 0 {
			want = len(group)
		}
		if good+open < want {
			return lost
		} else if good < want {
			verdict = undecided
		}
	}
	return verdict
}

func (w *world) run(ctx context.Context) *Recap {
	var g Graph
	for _, n := range w.nodes {
		g.Add(n.Node)
	}
	recap, err := Run(ctx, &g, w.opts)
	if err != nil {
		w.t.Fatal(err)
	}
	ends := map[EventKind]int{}
	for _, n := range w.nodes {
		ends[n.end]++
	}
	w.expect(ends[""] == 0 && recap.Failed == ends[EventFailed] && recap.Skipped == ends[EventSkipped], "%v, but %+v", ends, recap.Counts)
	return recap
}

func property(t *testing.T, failures bool, check func(*rapid.T, *world)) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) { check(t, drawWorld(t, failures)) })
	})
}

func TestPropertyConvergesThenRests(t *testing.T) {
	property(t, false, func(t *rapid.T, w *world) {
		recap := w.run(t.Context())
		w.expect(recap.Changed == w.changes && recap.Failed+recap.Skipped == 0, "%d changes, but %+v", w.changes, recap.Counts)
		for _, n := range w.nodes {
			w.expect(!n.inUnit && !slices.ContainsFunc(n.steps, func(s *modelStep) bool { return s.due }), "%s is not converged", n.Name)
			n.end = ""
		}
		clear(w.locked)
		recap = w.run(t.Context())
		w.expect(recap.Counts == Counts{OK: len(w.nodes)} && len(w.locked) == 0, "rerun: %+v, locks %v", recap.Counts, w.locked)
	})
}

func TestPropertyFailureSkipsExactlyItsDependents(t *testing.T) {
	property(t, true, func(t *rapid.T, w *world) {
		w.run(t.Context())
		for _, n := range w.nodes {
			want := EventDone
			if slices.ContainsFunc(n.steps, func(s *modelStep) bool { return s.due && s.fails }) {
				want = EventFailed
			}
			stopped := n.Roll != nil && !n.hadUnit &&
				slices.ContainsFunc(n.steps, func(s *modelStep) bool { return s.due && s.kind == Disruptive }) &&
				slices.ContainsFunc(n.Roll.Budgets, func(b *Budget) bool { return !w.closed[b].IsZero() })
			if w.verdict(n) == lost || stopped {
				want = EventSkipped
			}
			w.expect(n.end == want, "%s: %s, want %s", label(n.Name, n.Host), n.end, want)
			w.expect(!n.inUnit, "%s: After did not run", n.Name)
		}
	})
}

func TestPropertyDryRunAppliesNothing(t *testing.T) {
	property(t, true, func(t *rapid.T, w *world) {
		w.opts.DryRun = true
		recap, due := w.run(t.Context()), 0
		for _, n := range w.nodes {
			w.expect(n.applied == 0 && !n.hadUnit && n.end == EventDone, "%+v", n)
			for _, s := range n.steps {
				if s.due && s.kind.counts() {
					due++
				}
			}
		}
		w.expect(recap.Changed == due && recap.Pending() == (due > 0) && len(w.locked) == 0, "%d due, but %+v", due, recap.Counts)
	})
}

func TestPropertyInterruptFinishesUnitsAndStartsNothing(t *testing.T) {
	property(t, false, func(t *rapid.T, w *world) {
		// Off the grid of the delays, so that "after" is never a tie.
		at := time.Now().Add(time.Duration(rapid.IntRange(0, 200).Draw(t, "at"))*time.Millisecond + time.Microsecond)
		interrupt := make(chan struct{})
		defer time.AfterFunc(time.Until(at), func() { close(interrupt) }).Stop()
		w.opts.Interrupt = interrupt
		w.opts.Events = func(e Event) {
			w.expect(e.Kind != EventStart || e.Time.Before(at), "started after the interrupt: %+v", e)
			w.observe(e)
		}
		recap := w.run(t.Context())
		w.expect(recap.Failed == 0 && recap.Changed == w.changes && recap.Interrupted != time.Now().Before(at), "%+v", recap)
		for _, n := range w.nodes {
			w.expect(!n.hadUnit || !n.inUnit && n.end == EventDone, "%s's unit was cut short", n.Name)
		}
	})
}

func TestPropertyTagsAndLimitChangeOnlyWhatTheySelect(t *testing.T) {
	property(t, false, func(t *rapid.T, w *world) {
		var g Graph
		for _, n := range w.nodes {
			n.Tags = []string{n.Name}
			n.Steps, n.Roll = []Step{do(Plain, func(context.Context) error { w.with(func() { n.applied++ }); return nil })}, nil
			if n.Host == "h1" {
				n.Steps = nil
			}
			g.Add(n.Node)
		}
		tag := rapid.SampledFrom(g.Tags())
		w.opts.Tags, w.opts.SkipTags = []string{tag.Draw(t, "tag")}, rapid.SliceOfN(tag, 0, 1).Draw(t, "skip")
		w.opts.Limit, w.opts.Events = []string{"h2", "h3", "h4", "h5", "h6"}, nil
		recap, err := Run(t.Context(), &g, w.opts)
		w.expect(err == nil && recap.Failed+recap.Skipped == 0, "%+v, %v", recap, err)
		wanted := map[*modelNode]bool{}
		for _, n := range slices.Backward(w.nodes) {
			left := slices.Contains(w.opts.SkipTags, n.Name)
			selected := n.Host != "h1" && (wanted[n] || n.Name == w.opts.Tags[0] && !left)
			w.expect((n.applied == 1) == (selected && !left), "%s applied %d times", label(n.Name, n.Host), n.applied)
			for _, need := range n.Needs {
				for _, m := range w.groups[need.name] {
					wanted[m] = wanted[m] || selected && need.kind != needSettled && (need.kind != needHost || need.host == m.Host)
				}
			}
		}
	})
}
