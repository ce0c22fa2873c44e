// Package cli is spray's command line: flags, wiring, output and exit statuses.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/go-logr/logr"
	"github.com/urfave/cli/v2"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/ansiblecfg"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/history"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/ui"
)

// A call is one use of a command.
type call struct {
	line  *line
	flags *cli.Context
	options

	// gentle ends at the first signal. A run lets its changes finish until hard ends, at the second.
	gentle, hard context.Context

	stdout, stderr io.Writer
	ui             *ui.Printer
	redactor       *ui.Redactor
	pool           *ssh.Pool
	packed         *bundle.Bundle     // the file of --bundle, once it is open
	config         *ansiblecfg.Config // once it is read
	memoryLimited  bool
	// start says who runs the command. recorder is nil unless the command changes hosts, and logFile empty unless it has a log.
	start    history.Start
	recorder *history.Recorder
	logFile  string
	planning run.Planning

	vaultPassword func() ([]byte, error)
	secrets       func() []string // grows as templates are evaluated
	warnings      []string

	// recap is what a run has done. It is nil in a query.
	recap *engine.Recap
	// nextSteps is the advice that follows the recap of a run that succeeded.
	nextSteps string
	// answered says that a query has begun to print its document.
	answered bool
	// pending says that a query's plan has something to do.
	pending bool
}

// Main runs a command line, and returns the exit status.
func Main(args []string, build Build) int {
	silenceLibraries()
	all := commands()
	l := split(args, all)
	c := &call{line: l, stdout: os.Stdout, stderr: os.Stderr, redactor: &ui.Redactor{}, start: history.Now()}
	c.start.Spray = build.short()
	switch {
	case len(args) > 0 && args[0] == completeWord:
		return c.show(complete(args[1:], all))
	case l.has("help") && l.command != nil:
		return c.show(l.command.help())
	case l.has("help") && l.family != nil:
		return c.show(familyHelp(l.family))
	case l.err != nil || l.command != nil:
	case l.has("version"):
		return c.show(build.String() + "\n")
	case l.has("help"):
		return c.show(overview(all))
	default:
		c.stdout = c.stderr
		return max(c.show(overview(all)), exitUsage)
	}

	// These come from the line itself, because a faulty one is reported in the same form.
	formats := l.values("output")
	c.json, c.verbosity = len(formats) > 0 && formats[len(formats)-1] == "json", len(l.values("verbose"))
	isRun := l.command != nil && l.command.isRun && (!l.has("from") || l.command.name != "upgrade")
	var stop func()
	c.gentle, c.hard, stop = watchSignals(secret.NewContext(context.Background(), c.redactor))
	defer stop()
	shown := ui.Options{Verbosity: c.verbosity, Redact: c.redactor.Redact, Interrupt: c.gentle.Done()}
	if isRun {
		c.recap, shown.JSON = &engine.Recap{DryRun: l.has("dry-run")}, c.json
		if l.command.name == "etcd backup" && slices.Equal(l.args, []string{"-"}) { // standard output is for the backup alone
			c.stdout = c.stderr
		}
		c.ui = ui.New(c.stdout, c.stderr, shown)
		surviveClosedPipe()
		defer context.AfterFunc(c.gentle, func() { c.ui.Warn("interrupted: what is running may finish; interrupt again to abandon it") })()
	} else {
		// Standard output is for the answer alone.
		c.ui = ui.New(c.stderr, c.stderr, shown)
	}
	if l.err != nil {
		return c.finish(l.err)
	}
	return c.finish(c.dispatch())
}

// silenceLibraries keeps the Kubernetes and gRPC clients' logs off the screen. Their errors still come back as errors.
func silenceLibraries() {
	klog.SetLogger(logr.Discard())
	log.SetOutput(io.Discard)
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
}

func (c *call) dispatch() error {
	if err := c.readPlanning(); err != nil {
		return err
	}
	command := c.line.command
	action := func(flags *cli.Context) error {
		c.flags = flags
		if err := errors.Join(command.checkArgs(c.line), c.read(flags)); err != nil {
			return err
		}
		return command.run(c)
	}
	app := &cli.App{
		Name: "spray", HideHelp: true, HideVersion: true, Writer: io.Discard, ErrWriter: io.Discard,
		// -e takes commas as they are.
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		Commands:                  []*cli.Command{{Name: command.name, HideHelp: true, Flags: command.flags(), Action: action}},
	}
	return app.Run(c.line.canonical())
}

func (c *call) show(text string) int {
	if _, err := io.WriteString(c.stdout, text); err != nil {
		_, _ = fmt.Fprintln(c.stderr, "error:", err)
		return exitFailed
	}
	return exitDone
}
