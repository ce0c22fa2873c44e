package ui

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// screen records what is written to it.
type screen struct {
	mu  sync.Mutex
	raw string
}

func (s *screen) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.raw += string(b)
	return len(b), nil
}

var erasure = regexp.MustCompile(`\r\x1b\[(\d+)A\x1b\[J`)

// String is what a terminal would show.
func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := strings.NewReplacer(wrapOff, "", wrapOn, "").Replace(s.raw)
	for m := erasure.FindStringSubmatchIndex(text); m != nil; m = erasure.FindStringSubmatchIndex(text) {
		up, _ := strconv.Atoi(text[m[2]:m[3]])
		lines := strings.SplitAfter(text[:m[0]], "\n")
		text = strings.Join(lines[:len(lines)-1-up], "") + text[m[1]:]
	}
	return text
}

func (s *screen) terminal() stream {
	return stream{Writer: s, size: func() (int, int) { return 80, 24 }}
}

func same(t *testing.T, got *screen, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func closed(t *testing.T, p *Printer) {
	t.Helper()
	if err := p.Close(); err != nil {
		t.Error(err)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func sample(p *Printer) {
	p.Info("hello")
	p.Warn("careful with hunter2")
	p.Event(engine.Event{Kind: engine.EventStart, Host: "n1", Step: "etcd"})
	p.Event(engine.Event{Kind: engine.EventChange, Host: "n1", Step: "etcd", Summary: "write /f", Diff: "-a\n+b\r"})
	p.Event(engine.Event{Kind: engine.EventFailed, Host: "n1", Step: "etcd", Message: "n1 broke\n\x1b[2Jlog"})
	timings := []engine.Timing{{Host: "n1", Step: "etcd", Duration: engine.Seconds(1234 * time.Millisecond)}}
	r := &engine.Recap{Elapsed: engine.Seconds(2 * time.Second), Slowest: timings, CriticalPath: timings}
	for _, host := range []string{"n1", "n10", "n2"} {
		r.Fail(host, "etcd", errors.New(host+" broke\nlog"))
	}
	r.Fail("n3", "survey", fmt.Errorf("hunter2: %w", engine.ErrUnreachable))
	p.Recap(r)
}

var hide = strings.NewReplacer("hunter2", "X").Replace

func TestPlainOutput(t *testing.T) {
	var out, errs screen
	p := New(&out, &errs, Options{Redact: hide})
	sample(p)
	closed(t, p)
	same(t, &out, `changed: [n1] etcd: write /f

Recap after 2s
  n1   ok=0  changed=0  failed=1  skipped=0  unreachable=0
  n2   ok=0  changed=0  failed=1  skipped=0  unreachable=0
  n3   ok=0  changed=0  failed=0  skipped=0  unreachable=1
  n10  ok=0  changed=0  failed=1  skipped=0  unreachable=0

Slowest steps
    1.2s  etcd  n1
`)
	same(t, &errs, `hello
warning: careful with X
failed: [n1] etcd: n1 broke ...

failed: [n1, n2, n10] etcd
  <host> broke
  log

unreachable: [n3] survey
  X: unreachable
`)
}

func TestDiffsShowWhenVerboseAndInDryRuns(t *testing.T) {
	var out, dry screen
	p := New(&out, io.Discard, Options{Verbosity: 1})
	sample(p)
	closed(t, p)
	if got := out.String(); !strings.Contains(got, "write /f\n-a\n+b\\r\n") || !strings.Contains(got, "Critical path\n    1.2s  etcd  n1\n") {
		t.Error(got)
	}
	p = newPrinter(stream{Writer: &dry, colour: true}, stream{Writer: io.Discard}, Options{})
	p.Event(engine.Event{Kind: engine.EventChange, Step: "dns", Summary: "restart", Diff: "+b\n", DryRun: true, Disruptive: true})
	p.Event(engine.Event{Kind: engine.EventPending, Host: "n1", Step: "join", Message: "no token yet", DryRun: true})
	closed(t, p)
	same(t, &dry, "\x1b[33mwould change:\x1b[0m [cluster] dns: restart (disruptive)\n\x1b[32m+b\x1b[0m\n\x1b[33mwill run:\x1b[0m [n1] join: no token yet\n")
}

func TestJSONIsOnlyEventsAndEndsWithTheRecap(t *testing.T) {
	var out screen
	p := New(&out, io.Discard, Options{JSON: true, Redact: hide})
	sample(p)
	closed(t, p)
	var kinds []engine.EventKind
	for l := range strings.Lines(out.String()) {
		var e engine.Event
		if err := json.Unmarshal([]byte(l), &e); err != nil || strings.Contains(l, "hunter2") {
			t.Fatal(l, err)
		}
		kinds = append(kinds, e.Kind)
	}
	if fmt.Sprint(kinds) != "[start change failed recap]" {
		t.Error(kinds)
	}
}

func TestOnlyALongWaitGetsALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var errs screen
		p := New(io.Discard, &errs, Options{})
		defer closed(t, p)
		for _, host := range []string{"a", "b", "brief", "queued"} {
			p.Event(engine.Event{Kind: engine.EventStart, Host: host, Step: "s"})
			p.Event(engine.Event{Kind: engine.EventWaiting, Host: host, Step: "s", What: "etcd", Message: "refused", Queued: host == "queued"})
		}
		pass(9 * time.Second)
		same(t, &errs, "")
		p.Event(engine.Event{Kind: engine.EventWaited, Host: "brief", Step: "s", What: "etcd"})
		pass(30 * time.Second)
		same(t, &errs, "waiting: [a, b] s: 10s for etcd: refused\n")
	})
}

func TestLiveProgressAt250Hosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tty screen
		p := newPrinter(tty.terminal(), tty.terminal(), Options{})
		defer closed(t, p)
		recap := &engine.Recap{Hosts: map[string]engine.Counts{}}
		for i := range 250 {
			e := engine.Event{Kind: engine.EventStart, Host: fmt.Sprint("node", i+1), Step: "kubelet"}
			p.Event(e)
			e.Kind, e.Summary = engine.EventChange, "write /f"
			p.Event(e)
			e.Summary = "mark " + e.Host + " as joined"
			p.Event(e)
			e.Summary = "ask node1"
			p.Event(e)
			e.Kind, e.What, e.Message, e.Queued = engine.EventWaiting, "its turn", "", true
			if i < 50 {
				e.What, e.Message, e.Queued = "the node", strings.Repeat("why ", 50), false
			}
			p.Event(e)
			recap.Hosts[e.Host] = engine.Counts{Changed: 1}
		}
		pass(3 * time.Second)
		same(t, &tty, `3s: 250 running, 0 done, 750 changed
  kubelet                      3s  node1, node2 and 48 more
    node1 and 49 more: waiting 3s for the node
      why why why why why why why why why why why why why why why why why wh...
    200 queued, each for its turn
`)
		for i := range 40 {
			p.Event(engine.Event{Kind: engine.EventStart, Step: fmt.Sprint("step", i)})
		}
		pass(time.Second)
		if got := tty.String(); strings.Count(got, "\n") != maxRows || !strings.HasSuffix(got, "  and 30 more steps\n") {
			t.Error(got)
		}
		p.Recap(recap)
		pass(time.Second)
		same(t, &tty, `changed: [node1, node2, node3 and 247 more] kubelet: write /f
changed: [node1, node2, node3 and 247 more] kubelet: mark <host> as joined
changed: [node1, node2, node3 and 247 more] kubelet: ask node1

Recap after 0s
  node1 and 249 more  ok=0  changed=1  failed=0  skipped=0  unreachable=0
`)
	})
}

func TestRedirectedOutputKeepsALinePerChange(t *testing.T) {
	var out, tty screen
	p := newPrinter(stream{Writer: &out}, tty.terminal(), Options{})
	for _, host := range []string{"a", "b"} {
		p.Event(engine.Event{Kind: engine.EventStart, Host: host, Step: "s"})
		p.Event(engine.Event{Kind: engine.EventChange, Host: host, Step: "s", Summary: "x"})
	}
	closed(t, p)
	same(t, &out, "changed: [a] s: x\nchanged: [b] s: x\n")
}

func TestOnlyATerminalGetsFoldedLines(t *testing.T) {
	var tty, file screen
	long := strings.Repeat("something ", 8) + "more"
	for _, stderr := range []stream{tty.terminal(), {Writer: &file}} {
		p := newPrinter(stream{Writer: io.Discard}, stderr, Options{})
		p.Warn(long)
		closed(t, p)
	}
	same(t, &tty, "warning:"+strings.Repeat(" something", 7)+"\n  something more\n")
	same(t, &file, "warning: "+long+"\n")
}

func TestPrompts(t *testing.T) {
	var tty screen
	p := newPrinter(tty.terminal(), tty.terminal(), Options{})
	p.Event(engine.Event{Kind: engine.EventStart, Step: "s"})
	p.tick()
	in, typed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	p.stdin = in
	_, err = typed.WriteString("YES\nyep\n\n pass word\r\ny")
	if err := errors.Join(err, typed.Close()); err != nil {
		t.Fatal(err)
	}
	confirm := func(want bool) {
		t.Helper()
		if got, err := p.Confirm(in, "Go?"); got != want || err != nil {
			t.Errorf("Confirm = %t, %v", got, err)
		}
	}
	p.stop()
	confirm(true)
	same(t, &tty, "Go? [y/N] ")
	confirm(false)
	confirm(false)
	if got, err := p.Password("Password: "); got != " pass word" || err != nil {
		t.Errorf("Password = %q, %v", got, err)
	}
	confirm(true)
	confirm(false)
	if _, err := p.Password(""); !errors.Is(err, io.EOF) || p.Interactive() {
		t.Errorf("%v, interactive: %t", err, p.Interactive())
	}
	if err := errors.Join(in.Close(), p.Close()); err != nil {
		t.Error(err)
	}
}

func TestCloseReportsLostOutput(t *testing.T) {
	r, w := io.Pipe()
	r.CloseWithError(os.ErrClosed)
	p := New(w, io.Discard, Options{JSON: true})
	p.Recap(&engine.Recap{})
	if err := p.Close(); !errors.Is(err, os.ErrClosed) {
		t.Error(err)
	}
}

func TestTable(t *testing.T) {
	var out screen
	if err := prose.Table(&out, []string{"HOST", "STATE"}, [][]string{{"nöde-one", "a\nb"}, {"n2"}}); err != nil {
		t.Fatal(err)
	}
	same(t, &out, "HOST      STATE\nnöde-one  a b\nn2\n")
}
