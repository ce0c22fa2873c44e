package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/history"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
)

func (c *call) history() error {
	session, _, err := c.session()
	if err != nil {
		return err
	}
	log, err := playbooks.History(c.gentle, session)
	if err != nil {
		return err
	}
	if len(c.args) == 0 {
		runs, err := log.Runs(c.gentle)
		if err != nil {
			return err
		}
		return c.answer(struct {
			Runs []history.Run `json:"runs"`
		}{runs}, func(w io.Writer) error { return history.WriteList(w, runs) })
	}
	switch ids := log.Find(c.args[0]); len(ids) {
	case 0:
		return usagef("the history has no run %q; `spray history` lists them", c.args[0])
	case 1:
		r, err := log.Run(c.gentle, ids[0])
		if err != nil {
			return err
		}
		return c.answer(r, func(w io.Writer) error { return r.Write(w, c.verbosity > 0) })
	default:
		return usagef("%q is in the IDs of %d runs; name one of %s", c.args[0], len(ids), prose.Some(ids, 5))
	}
}

// commandText returns the command line without the values that may be secret.
func (c *call) commandText() string {
	text := "spray " + c.line.command.name
	for _, arg := range c.args {
		text += " " + engine.Quote(arg)
	}
	for _, given := range c.line.flags {
		switch inPlace := given.name == "extra-vars" && !strings.HasPrefix(given.value, "@"); {
		case !takesValue(c.line.command.flag(given.name)):
			text += " " + given.typed
		case inPlace, strings.HasPrefix(given.name, "ssh-"):
			text += " " + given.typed + " ..."
		default:
			text += " " + given.typed + " " + engine.Quote(given.value)
		}
	}
	return text
}

// openLog begins the log of a run on this machine. What exec prints is the hosts' own, and may be anything.
func (c *call) openLog() {
	if c.recap == nil || c.line.command.needsDashes {
		return
	}
	var err error
	heading := fmt.Sprintf("%s, by %s, with spray %s, on %s", c.commandText(), c.start.Who(), c.start.Spray, c.start.Began.Format(time.DateOnly))
	if c.logFile, err = c.ui.OpenLog(c.start.ID, heading); err != nil && c.verbosity > 0 {
		c.ui.Warn("this run has no log: " + err.Error())
	}
}

// newRecorder returns the recorder of a run on that inventory, or nil for a command that changes nothing.
func (c *call) newRecorder(source *spec.Source) *history.Recorder {
	if c.dryRun || !c.line.command.takes("yes") {
		return nil
	}
	start := sync.OnceValue(func() history.Start {
		s := c.start
		s.Command, s.Inventory = c.commandText(), source.Path()
		s.Commit, s.Modified = history.Revision(source.Dir)
		for _, d := range source.Inv.Definitions() {
			if d.Origin.File == spec.CommandLineOrigin && !slices.Contains(s.Variables, d.Name) {
				s.Variables = append(s.Variables, d.Name)
			}
		}
		for _, m := range source.Machines() {
			if m.ControlPlane {
				s.Login = cmp.Or(s.Login, m.SSH.User)
			}
		}
		return s
	})
	go start() // git answers while the hosts are surveyed
	return history.NewRecorder(func() history.Start {
		s := start()
		s.Command = c.redactor.Redact(s.Command)
		return s
	})
}

// endRecord stores how the run has ended.
func (c *call) endRecord(status int, err error) {
	if !c.recorder.Begun() {
		return
	}
	outcomes := map[int]string{exitDone: history.Succeeded, exitFailed: history.Failed, exitUsage: history.Refused, exitInterrupted: history.Interrupted}
	end := history.End{Ended: time.Now().UTC(), Outcome: outcomes[status]}
	if err != nil {
		end.Error = c.redactor.Redact(err.Error())
	}
	for _, f := range c.recap.Failures {
		f.Message = c.redactor.Redact(f.Message)
		end.Failures = append(end.Failures, f)
	}
	if err := c.recorder.Finish(end); err != nil {
		c.ui.Warn("the history lacks the end of this run: " + err.Error())
	}
}
