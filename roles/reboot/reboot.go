// Package reboot restarts a machine once, however often the command that asks for it is interrupted.
package reboot

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
)

const (
	// markFile holds "BOOT_ID SECONDS" from just before a reboot until the whole command has ended well.
	markFile   = steps.StateDir + "/reboot"
	bootIDFile = "/proc/sys/kernel/random/boot_id"
	// markLife keeps a command that was never finished from excusing a host from next month's.
	markLife = 24 * time.Hour
)

// bootState says how far a host's reboot has got.
type bootState struct {
	BootID string
	// Asked is when, by the host's clock, an unfinished command told it to reboot; or zero.
	Asked time.Time
	// Done says that it has booted since.
	Done bool
}

// readState returns the host's bootState.
func readState(ctx context.Context, host engine.Observer) (bootState, error) {
	out, err := host.Query(ctx, engine.Sh("cat %s; date +%%s; [ ! -e %s ] || cat %s", bootIDFile, markFile, markFile))
	return parse(out), err
}

func parse(out string) (s bootState) {
	var now, asked int64
	var earlier string
	if _, err := fmt.Sscan(out, &s.BootID, &now, &earlier, &asked); err == nil && time.Duration(now-asked)*time.Second < markLife {
		s.Asked, s.Done = time.Unix(asked, 0), earlier != s.BootID
	}
	return s
}

// Link is the run's hold on a host, which a reboot breaks.
type Link interface {
	// Expect says whether the link is about to break.
	Expect(breaks bool)
	// Forget lets the next command try to log in, whatever became of the last attempt.
	Forget()
	// Regain takes the host's lock again.
	Regain(ctx context.Context) error
}

// Step reboots a host, unless an unfinished command has done so, and waits until it can be worked on again.
type Step struct {
	Link    Link
	Timeout time.Duration
}

// Plan implements engine.Step.
func (s Step) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	state, err := readState(ctx, host)
	if err != nil || state.Done {
		return nil, err
	}
	return []engine.Change{{Summary: "reboot", Kind: engine.Disruptive, Apply: func(ctx context.Context, host engine.Target) error {
		if err := s.request(ctx, host, state.BootID); err != nil {
			return err
		}
		if err := Await(ctx, host, s.Link, s.Timeout, state.BootID); err != nil {
			return fmt.Errorf("%w\nlook at its console; once it is up, the same command carries on", err)
		}
		// Something on the host, such as a timer that it missed, may have the lock for a while.
		return engine.Await(ctx, "its lock", s.Timeout, func(ctx context.Context) error { return retryable(s.Link.Regain(ctx)) })
	}}}, nil
}

func (s Step) request(ctx context.Context, host engine.Target, boot string) error {
	_, err := host.Run(ctx, engine.Sh(`set -e; umask 077; f=%s; mkdir -p "${f%%/*}"
echo %s "$(date +%%s)" > "$f.new"; sync "$f.new"; mv -f "$f.new" "$f"; sync "${f%%/*}"`, markFile, boot))
	if err != nil {
		return err
	}
	s.Link.Expect(true)
	// One that an earlier run asked for may be under way. The shutdown may also end the command, or its link.
	_, err = host.Run(ctx, engine.Sh(`[ "$(cat %s)" != %s ] || systemctl reboot || [ $? -gt 128 ] || [ "$(systemctl is-system-running)" = stopping ]`, bootIDFile, boot))
	if exit := new(engine.ExitError); errors.As(err, &exit) && exit.Status < 128 {
		s.Link.Expect(false)
		return err
	}
	return ctx.Err()
}

// Await waits until the host takes a login, in another boot than the given one.
func Await(ctx context.Context, host engine.Observer, link Link, timeout time.Duration, boot string) error {
	// A host that is starting or stopping may refuse a good login; but refusals in quick succession get an address banned.
	const betweenLogins = 5 * time.Second
	forgot := time.Now()
	return engine.Await(ctx, host.Name()+" to boot", timeout, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		out, err := host.Query(ctx, engine.Sh("cat %s", bootIDFile))
		switch {
		case errors.Is(err, engine.ErrUnreachable) && time.Since(forgot) > betweenLogins:
			link.Forget()
			forgot = time.Now()
		case err == nil && strings.TrimSpace(out) == boot:
			err = errors.New("it has not gone down yet")
		}
		return retryable(err)
	})
}

// retryable strips an error of its type, so that a broken link, which is expected here, ends neither a wait nor the run.
func retryable(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}

// clearMark returns the step that lets the next command reboot the host again.
func clearMark() engine.Step {
	// Empty directories would make a host that spray has only rebooted pass for one that it manages.
	change := steps.Run("delete "+markFile, engine.Sh("rm -f %s && { rmdir %s %s 2>/dev/null || :; }", markFile, steps.StateDir, steps.StateRoot))
	change.Kind = engine.Bookkeeping
	return graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
		found, err := host.Stat(ctx, markFile)
		return len(found) > 0, err
	}, graph.Always(change))
}

// DefaultWait is how long a host may take to boot.
const DefaultWait = 15 * time.Minute
