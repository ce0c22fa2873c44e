package steps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

// Service is a long-running process together with the files and programs that it starts from.
//
// The host keeps a fingerprint of the inputs that the process last started well with. It is
// emptied before the first write and recorded after the health check, so a restart that is
// owed survives any crash. If the process was healthy before, a failed start puts the last
// good files back; the host does that by itself should the run die.
type Service struct {
	Name     string
	Process  Process
	Files    Files
	Programs []Download
	// Inputs are the other files that it reads. Their checksums are recorded at each good start, for Inputs.Changed.
	Inputs Inputs
	// Outdated, if set, returns the reasons, if any, why the process must restart although its files are in place.
	Outdated func(ctx context.Context, host engine.Observer) ([]string, error)
	// Stop, if set, ends a healthy process before its files are written. The last good ones are kept by then.
	Stop func(ctx context.Context, host engine.Target, writes []string) error
	// Prepare, if set, is planned whenever the process is to start, and applied just before it does.
	Prepare engine.Step
	// Healthy says whether the process works now.
	Healthy func(ctx context.Context, host engine.Observer) error
	// Confirm, if set, must pass too when a healthy process has been restarted. It is called before the
	// restart, to note what it needs, and returns the check.
	Confirm func(ctx context.Context) func(ctx context.Context) error
	// Restored is the same for a rollback. It too is called before the first restart, when the process was still well.
	Restored func(ctx context.Context) func(ctx context.Context) error
	// Steady is how long a healthy process must stay so when it has been restarted.
	Steady time.Duration
	// OneWay forbids going back to the old files, as when the new program migrates data.
	OneWay bool
	// MayGoBack, if set, lets a OneWay service that fails to start go back after all, unless it returns why not.
	// Only the run asks it, so a host whose run has died leaves such a service as it is.
	MayGoBack func(ctx context.Context, host engine.Observer) error
	Timeout   time.Duration
}

// Process is what runs a Service.
type Process interface {
	Status(ctx context.Context, host engine.Observer) (Status, error)
	// Restart is a script that makes the process run from the files that are in place. It does not wait.
	Restart() engine.Command
	// Log returns the end of the process's log.
	Log(ctx context.Context, host engine.Observer) string
}

// Status is the state of a Process.
type Status struct {
	Running bool
	// Current means that it is running as the Service wants, as far as the Process can tell.
	Current bool
	// Queued means that a restart has been asked for and is not over.
	Queued bool
	// Restarts counts how often it has been started again after it died.
	Restarts int
}

// Fingerprint identifies the content of files.
func (files Files) Fingerprint() string {
	sum := sha256.New()
	for _, f := range files {
		_, _ = fmt.Fprintf(sum, "%q %q %q\n", f.Path, f.Link, f.Content) // a hash takes every write
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (s Service) fingerprint() string {
	inputs := []string{s.Files.Fingerprint()}
	for _, d := range s.Programs {
		inputs = append(inputs, d.ID)
	}
	return strings.Join(inputs, "\n") + "\n"
}

// OweRestart returns the Change that makes the named Service restart, for a step
// that is about to change one of its inputs.
func OweRestart(service string) engine.Change {
	emptyRecord := engine.Sh(`f=%s; [ ! -e "$f" ] || { rm -f "$f"; : > "$f"; }`, entry(StartedDir, service))
	return bookkeeping(Run("note that "+service+" must restart", emptyRecord))
}

// observation is all that a Service's plan follows from.
type observation struct {
	writes   []engine.Change
	paths    []string
	status   Status
	started  string
	outdated []string
}

func (s Service) observe(ctx context.Context, host engine.Observer) (o observation, err error) {
	var files []write
	installs, programs := make([]engine.Change, len(s.Programs)), make([][]string, len(s.Programs))
	var g errgroup.Group
	g.Go(func() (err error) { files, err = slices.Concat(s.Inputs.Files, s.Files).stale(ctx, host); return err })
	g.Go(func() (err error) { o.status, err = s.Process.Status(ctx, host); return err })
	g.Go(func() error {
		record, err := host.Read(ctx, entry(StartedDir, s.Name))
		o.started, _ = splitRecord(string(record[entry(StartedDir, s.Name)].Content))
		return err
	})
	if s.Outdated != nil {
		g.Go(func() (err error) { o.outdated, err = s.Outdated(ctx, host); return err })
	}
	for i, d := range s.Programs {
		g.Go(func() (err error) { installs[i], programs[i], err = d.install(ctx, host); return err })
	}
	err = g.Wait()
	for i, paths := range programs {
		if len(paths) > 0 {
			o.writes, o.paths = append(o.writes, installs[i]), append(o.paths, paths...)
		}
	}
	for _, w := range files {
		o.writes = append(o.writes, w.Change)
		if !slices.ContainsFunc(s.Files, func(f File) bool { return f.Path == w.path && f.Lasting }) {
			o.paths = append(o.paths, w.path)
		}
	}
	return o, err
}

// Plan implements engine.Step.
func (s Service) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	health := make(chan error, 1) // asked meanwhile, since it mostly is needed and takes several round trips
	go func() { health <- s.healthy(ctx, host) }()
	o, err := s.observe(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(o.writes)+len(o.outdated) == 0 && o.status.Current && o.started == s.fingerprint() {
		if <-health == nil {
			return slices.Concat(s.Inputs.Files, s.Files).noteSecrets(ctx, host)
		}
		wait := func(ctx context.Context, host engine.Target) error { return s.await(ctx, host, 0, nil) }
		return []engine.Change{{Summary: "wait for " + s.Name, Kind: engine.Wait, Apply: wait}}, nil
	}

	changes := o.writes
	if s.Prepare != nil {
		prepared, err := s.Prepare.Plan(ctx, host)
		if err != nil {
			return nil, err
		}
		changes = append(changes, prepared...)
	}
	u := &unit{service: s, writes: o.paths, running: o.status.Running}
	start := engine.Change{Summary: "start " + s.Name, Apply: u.restart}
	if o.status.Running {
		start.Summary, start.Kind = "restart "+s.Name, engine.Disruptive
	}
	if len(o.writes) == 0 { // else the writes have the reason
		start.Effects = o.outdated
	}
	changes = append(changes, start)
	if s.Stop != nil {
		changes = slices.Insert(changes, 0, engine.Change{Summary: "stop " + s.Name, Kind: engine.Bookkeeping, Apply: u.stop})
	}
	for i := range changes {
		changes[i].Apply = u.guard(changes[i].Apply)
	}
	begin := engine.Change{Summary: "keep the last good files of " + s.Name, Kind: engine.Bookkeeping, Apply: u.begin}
	return append([]engine.Change{begin}, changes...), nil
}

// healthy runs the health check once, with a time limit.
func (s Service) healthy(ctx context.Context, host engine.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return s.Healthy(ctx, host)
}

// AskedAhead begins a health check at once, for a Plan that needs round trips to make its Service.
// The first call of the result gets that answer, and later ones ask anew.
func AskedAhead(ctx context.Context, host engine.Observer, healthy func(context.Context, engine.Observer) error) func(context.Context, engine.Observer) error {
	answer := make(chan error, 1)
	go func() {
		defer close(answer)
		answer <- Service{Healthy: healthy}.healthy(ctx, host)
	}()
	return func(ctx context.Context, host engine.Observer) error {
		if err, first := <-answer; first {
			return err
		}
		return healthy(ctx, host)
	}
}

// await waits until the process has been healthy for steady, and confirm, if set, passes. It gives up
// at the first sign of a crash loop, and its error holds the process's log.
func (s Service) await(ctx context.Context, host engine.Observer, steady time.Duration, confirm func(context.Context) error) error {
	const crashLoop, lookEvery = 2, time.Second
	fewest, restarts := -1, 0
	var upSince, looked time.Time
	var waitingFor error
	err := engine.Await(ctx, s.Name, s.Timeout, func(ctx context.Context) error {
		// Its status costs the host several processes, and while it does not answer tells only of a crash.
		if waitingFor != nil && time.Since(looked) < lookEvery && s.healthy(ctx, host) != nil {
			return waitingFor
		}
		status, err := s.Process.Status(ctx, host)
		if looked, waitingFor = time.Now(), nil; err != nil {
			return err
		}
		if fewest < 0 || status.Restarts < fewest {
			fewest = status.Restarts
		}
		if status.Restarts-fewest >= crashLoop {
			return engine.Permanent(errors.New("it keeps crashing"))
		}
		if !status.Current || status.Restarts != restarts {
			upSince, restarts = time.Time{}, status.Restarts
		}
		if !status.Current {
			return errors.New("it has not started yet")
		}
		if waitingFor = s.healthy(ctx, host); waitingFor != nil {
			return waitingFor
		}
		if upSince.IsZero() {
			upSince = time.Now()
		}
		if time.Since(upSince) < steady {
			return errors.New("it has yet to show that it stays up")
		}
		if confirm == nil {
			return nil
		}
		return confirm(ctx)
	})
	if err == nil || ctx.Err() != nil || errors.Is(err, engine.ErrConnectionLost) {
		return err
	}
	return fmt.Errorf("%s did not come up: %w\n%s", s.Name, err, strings.TrimSpace(s.Process.Log(ctx, host)))
}
