package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitPending     = 3
	exitInterrupted = 130
)

func usagef(format string, args ...any) error { return spec.Usage(fmt.Errorf(format, args...)) }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func isUsage(err error) bool {
	return is[spec.UsageError](err) || is[*vars.Error](err) || is[*inventory.Error](err)
}

// exitStatus returns the status for a command's outcome. A query has no recap.
func exitStatus(recap *engine.Recap, err error, signalled, pending bool) int {
	if recap == nil {
		recap = &engine.Recap{}
	}
	failed := err != nil || recap.Failed+recap.Unreachable > 0
	switch {
	case recap.Interrupted || errors.Is(err, ui.ErrInterrupted) || signalled && failed:
		return exitInterrupted
	// Status 2 promises that nothing was changed, and that the input alone is at fault.
	case isUsage(err) && (recap.DryRun || recap.Changed == 0):
		return exitUsage
	case failed:
		return exitFailed
	case pending:
		return exitPending
	}
	return exitDone
}

// finish closes the connections, prints the end of the output, and returns the exit status.
func (c *call) finish(err error) int {
	c.hideSecrets()
	pending := c.pending || c.recap != nil && c.recap.Pending()
	status := exitStatus(c.recap, err, c.gentle.Err() != nil, c.exitCode && pending)
	if status == exitInterrupted {
		if c.recap != nil {
			c.recap.Interrupted = true
		}
		if errors.Is(err, context.Canceled) || c.stoppedReading() {
			err = ui.ErrInterrupted
		}
	}
	c.endRecord(status, err)
	if c.pool != nil {
		if closeErr := c.pool.Close(); closeErr != nil && c.verbosity > 0 {
			c.ui.Warn("closing the connections: " + closeErr.Error())
		}
	}
	outErr := c.conclude(err)
	if err != nil {
		c.ui.Info("error: " + strings.TrimSpace(err.Error()))
	}
	if (status == exitFailed || status == exitInterrupted) && c.logFile != "" {
		c.ui.Info("The full log of this run is " + c.logFile)
	}
	if status == exitDone && c.nextSteps != "" {
		c.ui.Info(c.nextSteps)
	}
	if outErr = errors.Join(outErr, c.ui.Close()); outErr != nil {
		c.ui.Info("error: " + outErr.Error())
		if status == exitDone || status == exitPending {
			return exitFailed
		}
	}
	return status
}

// conclude ends standard output. With JSON that always takes a recap or a document, even after a refusal.
func (c *call) conclude(err error) error {
	switch {
	case c.json && err != nil && c.recap != nil:
		data, marshalErr := json.Marshal(c.recap)
		if marshalErr != nil {
			return marshalErr
		}
		c.ui.Failures(c.recap)
		message, _ := json.Marshal(err.Error()) // a string always marshals
		return c.event(json.RawMessage(fmt.Sprintf(`%s,"error":%s}`, data[:len(data)-1], message)))
	case c.json && err != nil && !c.answered:
		return c.document(map[string]string{"error": err.Error()})
	case c.recap != nil && err != nil && c.recap.DryRun && c.recap.Counts == engine.Counts{OK: c.recap.OK}: // it has not got far enough to say that nothing would change
	case c.recap != nil && (err == nil || c.recap.Counts != engine.Counts{}):
		c.ui.Recap(c.recap)
	}
	return nil
}

// abandonTimeout bounds the tidying up after a run is abandoned.
const abandonTimeout = 10 * time.Second

// watchSignals returns a context that ends at the first signal, and one that ends at the second.
func watchSignals(parent context.Context) (gentle, hard context.Context, stop func()) {
	hard, abandon := context.WithCancel(parent)
	gentle, interrupt := context.WithCancel(hard)
	signals, done := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		stages := []func(){
			interrupt,
			func() { abandon(); time.AfterFunc(abandonTimeout, func() { os.Exit(exitInterrupted) }) },
			func() { os.Exit(exitInterrupted) },
		}
		for _, stage := range stages {
			select {
			case <-signals:
				stage()
			case <-done:
				return
			}
		}
	}()
	return gentle, hard, func() { signal.Stop(signals); close(done); interrupt(); abandon() }
}

// surviveClosedPipe turns the end of `spray cluster | head` into a write error, so that it cuts no change in half.
func surviveClosedPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
