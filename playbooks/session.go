// Package playbooks has one file per command. Each surveys the hosts that it needs,
// builds the spec, and runs a graph of the roles' steps.
package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/preflight"
)

// Session is what every command is given.
type Session struct {
	Source   *spec.Source
	Pool     *ssh.Pool
	UI       *ui.Printer
	Redactor *ui.Redactor
	Stdin    io.Reader
	// Interrupt is closed at the first Ctrl-C.
	Interrupt <-chan struct{}

	Forks                     int
	DryRun, Yes               bool
	Tags, SkipTags, SkipGates []string
	Limit                     []string // host names; nil is all
	// Bundle, if set, has all that the hosts are given.
	Bundle *bundle.Bundle
}

// UsageError is a fault in the command line or the inventory. No host has been changed.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Gates returns the names of the gates that can be skipped.
func Gates() []string {
	return slices.Concat(preflight.Gates, []string{controlplane.Gate, gatePlaneFlags, gateNetwork, gatePackages, gateOtherChanges, gateOtherCluster}, upgradeGates, restoreGates)
}

func (s *Session) skips(gate string) bool { return slices.Contains(s.SkipGates, gate) }

func (s *Session) selects(host string) bool { return s.Limit == nil || slices.Contains(s.Limit, host) }

// whole refuses tags for a command that is not safe in parts.
func (s *Session) whole(command string) error {
	if len(s.SkipTags) > 0 || slices.ContainsFunc(s.Tags, func(tag string) bool { return tag != command && tag != "all" }) {
		return UsageError{fmt.Errorf("%s does not take --tags or --skip-tags: it is not safe in parts", command)}
	}
	return nil
}

// run is one attempt at a command.
type run struct {
	*Session
	recap *engine.Recap
	// stop is closed by an interrupt, or when a lock is lost.
	stop     <-chan struct{}
	lockLost func()
	agreed   *bool

	survey   *survey.Survey
	live     *survey.Live
	versions map[string]release.Host
	// declared is the spec as far as the inventory alone gives it.
	declared func() (*spec.Cluster, error)
	// dropped are workers that have failed their checks, and are left alone.
	dropped []string
	// everyNode says that the run converges every node of the cluster.
	everyNode bool
	supplies  supplies
}

func (s *Session) newRun() *run {
	return &run{
		Session: s, recap: &engine.Recap{DryRun: s.DryRun}, stop: s.Interrupt, agreed: new(bool),
		declared: sync.OnceValues(func() (*spec.Cluster, error) { return s.Source.Build(spec.Observed{}) }),
		survey:   &survey.Survey{Forks: s.Forks, Connect: func(m spec.Machine) engine.Conn { return s.Pool.Conn(m.SSH) }},
	}
}

// errStopped ends a command whose recap has the reason.
var errStopped = errors.New("stopped")

func (s *Session) interrupted() bool {
	select {
	case <-s.Interrupt:
		return true
	default:
		return false
	}
}

// options are those of a graph that changes hosts, and is shown.
func (r *run) options() engine.Options {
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
		Connect: func(host string) engine.Conn { return r.Pool.Conn(r.survey.Host(host).SSH) },
		Forks:   r.Forks, DryRun: r.DryRun, Holder: holder(), Interrupt: r.stop,
		Redact: r.Redactor.Redact, Events: show,
	}
}

// execute runs the nodes, and adds the outcome to the recap. It returns errStopped unless all went well.
func (r *run) execute(ctx context.Context, nodes []engine.Node, o engine.Options) error {
	if err := r.checkSupply(ctx, nodes); err != nil {
		return err
	}
	return r.perform(ctx, nodes, o)
}

// perform is execute without the supplies' gates.
func (r *run) perform(ctx context.Context, nodes []engine.Node, o engine.Options) error {
	if o.DryRun {
		ctx = r.live.Impatient(ctx)
	}
	recap, err := runGraph(ctx, nodes, o)
	r.recap.Merge(recap)
	if err == nil && (recap.Err() != nil || recap.Interrupted) {
		return errStopped
	}
	return err
}

func runGraph(ctx context.Context, nodes []engine.Node, o engine.Options) (*engine.Recap, error) {
	var g engine.Graph
	g.Add(nodes...)
	return engine.Run(ctx, &g, o)
}

// rehearse plans the nodes without a word, and returns the changes that they would make.
func (r *run) rehearse(ctx context.Context, nodes []engine.Node, o engine.Options) (changes []engine.Event, err error) {
	o.DryRun = true
	o.Events = func(e engine.Event) {
		if e.Kind == engine.EventChange {
			changes = append(changes, e)
		}
	}
	_, err = runGraph(r.live.Impatient(ctx), nodes, o)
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

// confirm shows which cluster this is and what will happen to it, and asks, unless that is waived.
func (r *run) confirm(waived bool, what ...string) error {
	if *r.agreed {
		return nil
	}
	said := r.identity() + "\n" + strings.Join(what, "\n")
	r.UI.Info(said)
	switch {
	case r.DryRun || r.Yes || waived:
	case !r.UI.Interactive():
		return UsageError{errors.New("there is no terminal to ask on; add --yes to go ahead")}
	default:
		if yes, err := r.UI.Confirm(r.Stdin, "Go ahead?", said); err != nil || !yes {
			return cmp.Or(err, errors.New("nothing was changed"))
		}
	}
	*r.agreed = true
	return nil
}
