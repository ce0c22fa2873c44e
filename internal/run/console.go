package run

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/history"
	"github.com/spray/spray/internal/plan"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/ui"
)

// Console holds the operator's terminal and the connections to the hosts.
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
	// Start says who runs the command. History records it, and may be nil.
	Start   history.Start
	History *history.Recorder
	// witness, if set, gathers what a dry run would do.
	witness *plan.Draft

	asking sync.Mutex
}

// Info tells the operator what is going on.
func (c *Console) Info(text string) { c.UI.Info(text) }

// Warn shows the operator a warning.
func (c *Console) Warn(text string) { c.UI.Warn(text) }

// Note makes what the operator has been told of the run a part of its saved plan.
func (c *Console) Note(texts ...string) {
	for _, text := range texts {
		c.witness.Note(c.Redactor.Redact(text))
	}
}

// Hide keeps a secret out of all output.
func (c *Console) Hide(secret string) { c.Redactor.Add(secret) }

// Ask asks the operator a yes-or-no question. Concurrent calls take turns.
func (c *Console) Ask(question string) (bool, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	return c.UI.Confirm(c.Stdin, question)
}

func (c *Console) interrupted() bool {
	select {
	case <-c.Interrupt:
		return true
	default:
		return false
	}
}

// UnlessInterrupted calls wait with a context that the first interrupt cancels. It is for waits outside any graph.
func (c *Console) UnlessInterrupted(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.Interrupt:
			cancel()
		case <-ctx.Done():
		}
	}()
	return wait(ctx)
}

// ConfirmRestarts asks, on a terminal, before anything that runs is restarted.
func (r *Run) ConfirmRestarts(ctx context.Context, nodes []engine.Node) error {
	if r.Yes || r.DryRun || *r.Agreed || !r.UI.Interactive() || r.Live.API == nil {
		return nil
	}
	changes, err := r.Preview(ctx, nodes, r.Narrowed())
	hosts := map[string][]string{}
	for _, change := range changes {
		if change.Disruptive {
			hosts[change.Summary] = append(hosts[change.Summary], change.Host)
		}
	}
	if err != nil || len(hosts) == 0 {
		return err
	}
	lines := []string{"This will, in a roll (--dry-run shows why):"}
	for _, summary := range slices.Sorted(maps.Keys(hosts)) {
		line := "  " + summary
		if where := strings.Join(slices.Sorted(slices.Values(hosts[summary])), ", "); where != "" { // the cluster's own changes have no host
			line += " on " + where
		}
		lines = append(lines, line)
	}
	return r.Confirm(false, lines...)
}

// Confirm shows which cluster this is and what will happen to it, and asks, unless that is waived.
func (r *Run) Confirm(waived bool, what ...string) error {
	if *r.Agreed {
		return nil
	}
	said := r.Describe() + "\n" + strings.Join(what, "\n")
	r.Info(said)
	r.Note(what...)
	switch {
	case r.DryRun || r.Yes || waived:
	case !r.UI.Interactive():
		return spec.Usage(errors.New("there is no terminal to ask on; add --yes to go ahead"))
	default:
		if yes, err := r.UI.Confirm(r.Stdin, "Go ahead?", said); err != nil || !yes {
			return cmp.Or(err, errors.New("nothing was changed"))
		}
	}
	*r.Agreed = true
	return nil
}
