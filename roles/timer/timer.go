// Package timer installs and removes the systemd timers of several roles.
package timer

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
)

// Timer is a systemd timer that runs one script of spray's.
type Timer struct {
	// Name is that of both units, without the suffix.
	Name string
	// Script is the path of the script. It is written first and deleted last, so it shows that the rest may be there.
	Script string
}

// Files is what a Timer consists of.
type Files struct {
	Script, Service, Timer []byte
	ScriptMode             fs.FileMode
	// Calendar is the timer's OnCalendar, if it has one.
	Calendar string
}

// File returns the path of the unit with that suffix.
func (t Timer) File(suffix string) string { return "/etc/systemd/system/" + t.Name + suffix }

// Install returns the step that writes the files, and starts the timer anew if they change.
func (t Timer) Install(f Files) engine.Step {
	unit := t.Name + ".timer"
	files := steps.Files{{Path: t.Script, Content: f.Script, Mode: f.ScriptMode}, {Path: t.File(".service"), Content: f.Service}, {Path: t.File(".timer"), Content: f.Timer}}
	start := steps.Run("start "+unit, engine.Sh("systemctl enable --quiet --no-reload %s && systemctl daemon-reload && systemctl restart %s", unit, unit))
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		var state string
		var asking errgroup.Group
		asking.Go(func() (err error) {
			state, err = host.Query(ctx, engine.Sh("systemctl show --property ActiveState,UnitFileState,NeedDaemonReload %s | sort", unit))
			return err
		})
		changes, err := files.Plan(ctx, host)
		if err := cmp.Or(err, asking.Wait()); err != nil { // waits even after an error
			return nil, err
		}
		if len(changes) > 0 || state != "ActiveState=active\nNeedDaemonReload=no\nUnitFileState=enabled\n" {
			return append(changes, start), checkCalendar(ctx, host, unit, f.Calendar)
		}
		return nil, nil
	})
}

// checkCalendar refuses a calendar that systemd would ignore, with only a line in its journal. A systemd before 236 cannot be asked.
func checkCalendar(ctx context.Context, host engine.Observer, unit, calendar string) error {
	if calendar == "" {
		return nil
	}
	out, err := host.Query(ctx, engine.Sh("systemd-analyze calendar -- %s >/dev/null 2>&1 || ! systemd-analyze calendar daily >/dev/null 2>&1 || echo faulty", calendar))
	if out != "" {
		return fmt.Errorf("systemd does not take the calendar %q for %s; write it as `man systemd.time` says, or leave it unset", calendar, unit)
	}
	return err
}

// Remove returns the step that stops both units and deletes the timer, whoever installed it, and the other paths.
func (t Timer) Remove(others ...string) engine.Step {
	stamp := "/var/lib/systemd/timers/stamp-" + t.Name + ".timer" // systemd's note of when it last fired
	units := steps.Group{
		steps.Unit(t.Name + ".timer").Stopped(), steps.Unit(t.Name + ".service").Stopped(),
		steps.Purge{Paths: append([]string{t.File(".timer"), t.File(".service"), stamp}, others...)},
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := units.Plan(ctx, host)
		if err != nil {
			return nil, err
		}
		last, err := steps.Purge{Paths: []string{t.Script}}.Plan(ctx, host)
		if err != nil || len(changes)+len(last) == 0 {
			return nil, err
		}
		reload := steps.Run("tell systemd", engine.Command{Script: "systemctl daemon-reload"})
		reload.Kind = engine.Bookkeeping
		return slices.Concat(changes, []engine.Change{reload}, last), nil
	})
}

// RemoveOwn is Remove for a host that has the script, with the mark in it.
func (t Timer) RemoveOwn(mark string, others ...string) engine.Step {
	return graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
		found, err := host.Read(ctx, t.Script)
		return len(found) > 0 && strings.Contains(string(found[t.Script].Content), mark), err
	}, t.Remove(others...))
}
