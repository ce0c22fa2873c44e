package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// unit is one change of a Service's files, from the first write to the confirmed start.
//
// While it is armed, the host holds a script that undoes it, and a watcher that runs the
// script as soon as it can take the run's lock, which is when the run has died.
type unit struct {
	service Service
	writes  []string // the paths that it will write
	// paths are those that it covers: the writes, and what a dead run has left unconfirmed.
	paths   []string
	running bool
	healthy bool // before it began
	armed   bool
	// undo is the script of a OneWay service that may go back. The host does not hold it, and no watcher runs.
	undo string
	// restored is the Service's check after a rollback, or nil.
	restored func(context.Context) error
}

func (u *unit) undoScript() string { return entry(unitsDir, u.service.Name+".undo") }

func (u *unit) begin(ctx context.Context, host engine.Target) error {
	// This is asked only now, since an earlier step may have put the file back.
	if s := u.service; u.running {
		if err := s.Inputs.Except(slices.Concat(s.Inputs.Files, s.Files)).Present(ctx, host, s.Name); err != nil {
			return err
		}
	}
	started := entry(StartedDir, u.service.Name)
	u.healthy = u.running && u.service.healthy(ctx, host) == nil
	kept, err := u.unconfirmed(ctx, host)
	if err != nil {
		return err
	}
	u.armed = (u.healthy && len(u.writes) > 0 || len(kept) > 0) && !u.service.OneWay
	u.paths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(u.writes, kept))))
	if len(kept) > 0 {
		kept = append(kept, started)
	}

	s := newScript()
	s.stateDirs()
	reversible := u.service.OneWay && u.service.MayGoBack != nil && u.healthy && len(u.paths) > 0
	if !u.armed {
		s.text.WriteString(u.disarm().Script)
		kept = nil
	}
	if u.armed || reversible {
		undo := newScript()
		for _, file := range u.paths {
			undo.text.WriteString(covers + url.PathEscape(file) + "\n")
		}
		for _, file := range append([]string{started}, u.paths...) {
			good := beside(file, "good")
			if !slices.Contains(kept, file) {
				s.line("rm -f %s; if [ -e %s ] || [ -L %s ]; then ln -PT %s %s; fi", good, file, file, file, good)
			}
			// The good file stays until the end, so that the script can run twice.
			undo.line("if [ %s -ef %s ]; then :", good, file)
			undo.line("elif [ -e %s ] || [ -L %s ]; then ln -fPT %s %s; mv -fT %s %s", good, good, good, beside(file, "new"), beside(file, "new"), file)
			undo.line("else rm -f %s; fi", file)
		}
		undo.text.WriteString(u.service.Process.Restart().Script + "\n")
		undo.text.WriteString(u.disarm().Script)
		if reversible {
			u.undo = undo.text.String()
		} else {
			u.watch(s, undo.text.String())
		}
	}
	s.line("rm -f %s; : > %s", started, started) // not in place: the last good one is a link to it
	return s.run(ctx, host, nil)
}

// watch adds to s the lines that store the undo script, and start its watcher.
func (u *unit) watch(s *script, undo string) {
	watcher := entry(unitsDir, u.service.Name+".watch")
	watch := engine.Sh("while [ -e %s ]; do flock -w 2 %s sh -c '[ ! -e \"$0\" ] || sh \"$0\" || rm -f \"$0\"' %s; done; exit 0\n",
		u.undoScript(), engine.LockPath, u.undoScript())
	s.line("printf %%s %s > %s", watch.Script, watcher)
	s.line("printf %%s %s > %s; mv -fT %s %s", undo, u.undoScript()+".new", u.undoScript()+".new", u.undoScript())
	s.line("systemd-run --quiet --description %s /bin/sh %s", "spray: roll back "+u.service.Name+" unless it is confirmed", watcher)
}

// covers starts the comments in which an undo script lists its files.
const covers = "# covers "

// unconfirmed returns the files of a unit that a dead run left armed, if this run took the lock
// before the watcher. What is in place of those is not known to be good; what was kept is.
func (u *unit) unconfirmed(ctx context.Context, host engine.Observer) (paths []string, err error) {
	files, err := host.Read(ctx, u.undoScript())
	for line := range strings.SplitSeq(string(files[u.undoScript()].Content), "\n") {
		if escaped, listed := strings.CutPrefix(line, covers); listed {
			file, _ := url.PathUnescape(escaped)
			paths = append(paths, file)
		}
	}
	return paths, err
}

func (u *unit) disarm() engine.Command {
	files := []string{u.undoScript(), beside(entry(StartedDir, u.service.Name), "good")}
	for _, file := range u.paths {
		files = append(files, beside(file, "good"))
	}
	return engine.Command{Script: "rm -f " + engine.QuoteAll(files) + "\n"}
}

func (u *unit) stop(ctx context.Context, host engine.Target) error {
	if !u.armed {
		return nil
	}
	return u.service.Stop(ctx, host, u.writes)
}

// RollBackUnconfirmed undoes every unit that a dead run left on a host whose reboot has since ended the watcher.
func RollBackUnconfirmed(ctx context.Context, host engine.Target) error {
	_, err := host.Run(ctx, engine.Sh(`for f in %s/*.undo; do [ ! -e "$f" ] || sh "$f" || exit; done`, unitsDir))
	return err
}

// LastGood returns the path at which a file of a Service is kept while a change of it is unconfirmed.
func LastGood(file string) string { return beside(file, "good") }

func (u *unit) restart(ctx context.Context, host engine.Target) error {
	var confirm func(context.Context) error
	var steady time.Duration
	// After a dead run's change it may be down, but the last good files are there to go back to.
	if u.healthy || u.armed {
		if steady = u.service.Steady; u.service.Confirm != nil {
			confirm = u.service.Confirm(ctx)
		}
		if u.service.Restored != nil {
			u.restored = u.service.Restored(ctx)
		}
	}
	read, err := u.service.Inputs.record(ctx, host)
	if err != nil {
		return err
	}
	if _, err := host.Run(ctx, u.service.Process.Restart()); err != nil {
		return err
	}
	if err := u.service.await(ctx, host, steady, confirm); err != nil {
		return err
	}
	s := newScript()
	if u.armed || u.undo != "" {
		s.text.WriteString(u.disarm().Script)
	}
	s.line("printf %%s %s > %s", u.service.fingerprint()+read, entry(StartedDir, u.service.Name))
	return s.run(ctx, host, nil)
}

// guard rolls the unit back when apply fails. Where the host is out of reach, its watcher will.
func (u *unit) guard(apply func(context.Context, engine.Target) error) func(context.Context, engine.Target) error {
	return func(ctx context.Context, host engine.Target) error {
		cause := apply(ctx, host)
		if cause == nil || !u.armed && u.undo == "" || ctx.Err() != nil || errors.Is(cause, engine.ErrConnectionLost) {
			return cause
		}
		undo := engine.Sh("[ ! -e %s ] || sh %s", u.undoScript(), u.undoScript())
		if u.undo != "" {
			if err := u.service.MayGoBack(ctx, host); err != nil {
				return fmt.Errorf("%w\n%w", cause, err)
			}
			undo = engine.Command{Script: u.undo}
		}
		_, err := host.Run(ctx, undo)
		if err == nil {
			err = engine.Await(ctx, u.service.Name+" on its last good files", u.service.Timeout, func(ctx context.Context) error {
				if status, err := u.service.Process.Status(ctx, host); err != nil || status.Queued {
					return cmp.Or(err, errors.New("it has not started yet"))
				}
				if err := u.service.healthy(ctx, host); err != nil || u.restored == nil {
					return err
				}
				return u.restored(ctx)
			})
		}
		if err != nil {
			return fmt.Errorf("%w\ngoing back to the last good files failed too: %w", cause, err)
		}
		return fmt.Errorf("%w\n%s is back on its last good files, and healthy", cause, u.service.Name)
	}
}
