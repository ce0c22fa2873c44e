// Package run carries out one command: it locks and surveys the hosts, builds the spec, asks the operator, runs graphs, and retries.
package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
)

// Narrowed are the options with the operator's tags and limit.
func (r *Run) Narrowed() engine.Options {
	o := r.Options()
	o.Tags, o.SkipTags, o.Limit = r.Tags, r.SkipTags, r.Limit
	return o
}

// Session is what every command is given.
type Session struct {
	survey.Request
	Console
}

// Console is the way to the operator and to the hosts.
type Console struct {
	Pool     *ssh.Pool
	UI       *ui.Printer
	Redactor *ui.Redactor
	Stdin    io.Reader
	// Interrupt is closed at the first Ctrl-C.
	Interrupt <-chan struct{}
	// Yes answers every question beforehand.
	Yes bool
	// Bundle, if set, has all that the hosts are given.
	Bundle *bundle.Bundle

	asking sync.Mutex
}

// Info tells the operator what is going on.
func (c *Console) Info(text string) { c.UI.Info(text) }

// Warn tells the operator of something that stops nothing.
func (c *Console) Warn(text string) { c.UI.Warn(text) }

// Hide keeps a secret out of all output.
func (c *Console) Hide(secret string) { c.Redactor.Add(secret) }

// Ask puts a question, one at a time.
func (c *Console) Ask(question string) (bool, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	return c.UI.Confirm(c.Stdin, question)
}

// Run is one attempt at a command.
type Run struct {
	*survey.State
	*Console
	Recap *engine.Recap
	// stop is closed by an interrupt, or when a lock is lost.
	stop     <-chan struct{}
	lockLost func()
	// Agreed says that the operator has said yes, in this attempt or in an earlier one.
	Agreed   *bool
	Supplies supplies
}

// NewRun begins a run. One that changes hosts is begun by Change.
func (s *Session) NewRun() *Run {
	state := survey.NewState(s.Request, &s.Console, func(m spec.Machine) engine.Conn { return s.Pool.Conn(m.SSH) })
	return &Run{State: state, Console: &s.Console, Recap: &engine.Recap{DryRun: s.DryRun}, stop: s.Interrupt, Agreed: new(bool)}
}

// ErrStopped ends a command whose recap has the reason.
var ErrStopped = errors.New("stopped")

func (s *Console) interrupted() bool {
	select {
	case <-s.Interrupt:
		return true
	default:
		return false
	}
}

// Options are those of a graph that changes hosts, and is shown.
func (r *Run) Options() engine.Options {
	warned := map[[2]string]bool{}
	show := func(e engine.Event) {
		if e.Kind == engine.EventWarning { // once for a host, however many of its steps have the same to say
			if warned[[2]string{e.Host, e.Message}] {
				return
			}
			warned[[2]string{e.Host, e.Message}] = true
		}
		r.UI.Event(e)
	}
	return engine.Options{
		Connect: func(host string) engine.Conn { return r.Pool.Conn(r.Survey.Host(host).SSH) },
		Forks:   r.Forks, DryRun: r.DryRun, Holder: holder(), Interrupt: r.stop,
		Redact: r.Redactor.Redact, Events: show,
	}
}

// Execute runs the nodes, and adds the outcome to the recap. It returns errStopped unless all went well.
func (r *Run) Execute(ctx context.Context, nodes []engine.Node, o engine.Options) error {
	if err := r.checkSupply(ctx, nodes); err != nil {
		return err
	}
	return r.Perform(ctx, nodes, o)
}

// Perform is execute without the supplies' gates.
func (r *Run) Perform(ctx context.Context, nodes []engine.Node, o engine.Options) error {
	if o.DryRun {
		ctx = r.Live.Impatient(ctx)
	}
	recap, err := Graph(ctx, nodes, o)
	r.Recap.Merge(recap)
	if err == nil && (recap.Err() != nil || recap.Interrupted) {
		return ErrStopped
	}
	return err
}

func Graph(ctx context.Context, nodes []engine.Node, o engine.Options) (*engine.Recap, error) {
	var g engine.Graph
	g.Add(nodes...)
	return engine.Run(ctx, &g, o)
}

// Preview plans the nodes without a word, and returns the changes that they would make.
func (r *Run) Preview(ctx context.Context, nodes []engine.Node, o engine.Options) (changes []engine.Event, err error) {
	o.DryRun = true
	o.Events = func(e engine.Event) {
		if e.Kind == engine.EventChange {
			changes = append(changes, e)
		}
	}
	_, err = Graph(r.Live.Impatient(ctx), nodes, o)
	return changes, err
}

func holder() string {
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	machine, _ := os.Hostname() // only a courtesy to whoever finds the lock taken
	return fmt.Sprintf("%s@%s, process %d, since %s", name, machine, os.Getpid(), time.Now().UTC().Format(time.RFC3339))
}
