// Package ui shows a run to people and to scripts. Results go to standard output;
// progress, warnings, errors and questions go to standard error.
package ui

import (
	"encoding/json"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/prose"
)

// Options says what to show.
type Options struct {
	// JSON puts one event per line on standard output, and nothing else.
	JSON bool
	// Verbosity 1 adds diffs and the critical path, and 2 the end of every node.
	Verbosity int
	// Redact, if set, is applied to texts that did not come through the engine:
	// messages, questions and the recap's failures.
	Redact func(string) string
	// Interrupt is closed at the first signal. It ends a question, and no other is put after it.
	Interrupt <-chan struct{}
}

// Redactor holds the secrets that a command keeps out of all its output.
type Redactor = secret.Set

// Printer shows events, messages and questions. It is safe for concurrent use, and must be closed.
type Printer struct {
	opts           Options
	stdin          *os.File
	stdout, stderr stream
	live           bool
	stop           func()
	skips          atomic.Pointer[func(warning string) bool]

	mu       sync.Mutex
	progress progress
	held     []*heldLine
	// planned are a dry run's changes that have yet to be printed, and outlook all of them.
	planned []*plannedChange
	outlook []engine.Event
	// addresses has each host's own.
	addresses map[string][]string
	drawn     int // lines of live progress on the screen
	err       error
	logFile   *os.File
}

type stream struct {
	io.Writer
	// size is nil unless this is a terminal that can move its cursor.
	size   func() (columns, rows int)
	colour bool
}

func newStream(w io.Writer) stream {
	f, ok := w.(*os.File)
	if !ok || !isTerminal(f) || os.Getenv("TERM") == "dumb" {
		return stream{Writer: w}
	}
	return stream{Writer: w, colour: os.Getenv("NO_COLOR") == "", size: func() (int, int) {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 && rows > 0 {
			return columns, rows
		}
		return 80, 24
	}}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// New returns a Printer, which shows live progress if stderr is a terminal.
func New(stdout, stderr io.Writer, o Options) *Printer {
	return newPrinter(newStream(stdout), newStream(stderr), o)
}

func newPrinter(stdout, stderr stream, o Options) *Printer {
	if o.Redact == nil {
		o.Redact = func(text string) string { return text }
	}
	p := &Printer{opts: o, stdin: os.Stdin, stdout: stdout, stderr: stderr, live: stderr.size != nil && !o.JSON}
	p.progress = progress{began: time.Now(), running: map[nodeID]*activity{}}
	quit := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		ticker := time.NewTicker(200 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.tick()
			case <-quit:
				return
			}
		}
	})
	p.stop = sync.OnceFunc(func() { close(quit); ticking.Wait() })
	return p
}

// Close ends the live progress, and returns the first error in writing to standard output.
func (p *Printer) Close() error {
	p.stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
	p.writePlanned()
	if p.logFile != nil {
		_, p.logFile = p.logFile.Close(), nil // as with its writes
	}
	return p.err
}

// Event shows one event of a run.
func (p *Printer) Event(e engine.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress.update(e)
	p.logEvent(e)
	if p.opts.JSON {
		p.writeJSON(e)
		return
	}
	p.show(e)
	// The caller may print as soon as the last node has ended.
	if len(p.progress.running) == 0 {
		p.flush()
	}
}

// Announce shows a result in the middle of a run: as an event with JSON on, and else as text.
func Announce[Event any](p *Printer, event Event, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.log(p.opts.Redact(text)); p.opts.JSON {
		p.writeJSON(event)
		return
	}
	p.flush()
	p.writePlanned()
	p.write(&p.stdout, p.stdout.fold(prose.Printable(p.opts.Redact(text))))
}

// Info tells the user something, on standard error.
func (p *Printer) Info(msg string) {
	msg = p.opts.Redact(msg)
	p.say(msg, p.stderr.fold(prose.Printable(msg))+"\n")
}

// Warn warns the user, on standard error.
func (p *Printer) Warn(msg string) {
	if skips := p.skips.Load(); skips == nil || !(*skips)(msg) {
		msg = p.opts.Redact(msg)
		p.say("warning: "+msg, p.stderr.labelled(yellow, "warning:", msg))
	}
}

// SkipWarnings has Warn also pass over the warnings that skip holds for. restore ends that, and all later calls.
func (p *Printer) SkipWarnings(skip func(warning string) bool) (restore func()) {
	before := p.skips.Load()
	either := func(warning string) bool { return skip(warning) || before != nil && (*before)(warning) }
	p.skips.Store(&either)
	return func() { p.skips.Store(before) }
}

func (p *Printer) say(plain, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log(plain)
	p.flush()
	p.write(&p.stderr, text)
}

func (p *Printer) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.live {
		for _, l := range p.progress.longWaits() {
			p.writeLine(l.line, l.hosts)
		}
		return
	}
	p.release(false)
	p.draw()
}

// flush prints the lines that are held back, and erases the live progress.
func (p *Printer) flush() {
	p.release(true)
	p.erase()
}

func (p *Printer) write(to *stream, text string) {
	p.erase()
	if _, err := io.WriteString(to, text); to == &p.stdout && p.err == nil {
		p.err = err
	}
}

func (p *Printer) writeJSON(value any) {
	encoder := json.NewEncoder(p.stdout)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); p.err == nil {
		p.err = err
	}
}
