package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/spray/spray/engine"
)

const (
	fixedPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	// The commands that print these spell them differently, so that a trace or
	// a complaint which quotes a command is not mistaken for them.
	passwordPrompt = "spray-password:"
	startedLine    = "spray started\n"
	readyLine      = "spray ready\n"
	announceReady  = "echo spray  ready"
)

// bootCommand starts a shell that evaluates one line of its input. Any login
// shell must read it alike (csh and fish too), so it has no backslash,
// exclamation mark, newline or nested single quote. Without sudoFlags it stays the login's user.
func bootCommand(sudoFlags string) string {
	// On a terminal bash reads beyond the end of a line, so cat turns it into a
	// pipe. Ending the shell that waits for cat then ends the session.
	const inner = `boot() { echo spray  started; read -r line && eval "$line"; }; ` +
		`if [ -t 0 ]; then stty raw -echo -iexten; cat | { (boot); kill $$; }; else boot; fi`
	outer := `exec 2>&1; export LC_ALL=C PATH="$PATH:` + fixedPath + `"; `
	if sudoFlags != "" {
		outer += `[ "$(id -u)" = 0 ] || exec sudo ` + sudoFlags + ` /bin/sh -c "$1"; `
	}
	return `exec /bin/sh -c '` + outer + `eval "$1"' sh '` + inner + `'`
}

// bootInput replaces the environment, and feeds the program through standard
// input, where no process list shows it.
func bootInput(program string) string {
	return "cd /; exec env -i PATH=" + fixedPath + " LC_ALL=C HOME=/root USER=root LOGNAME=root /bin/sh -c " +
		engine.Quote(`read -r line && eval "$(printf %b "$line")"`) + "\n" + string(escape(nil, []byte(program))) + "\n"
}

// sudo starts programs as root on one host.
type sudo struct {
	password string
	terminal atomic.Bool // the host has requiretty
}

// start runs a shell program, and returns once it has printed readyLine.
func (s *sudo) start(ctx context.Context, launch launcher, program string) (*process, error) {
	if strings.Contains(s.password, "\n") {
		return nil, finalError{errors.New("sudo's password has a line break; check ansible_become_password")}
	}
	flags := "-n"
	if s.password != "" {
		flags = `-S -p "spray"-password:`
	}
	for pause := 20 * time.Millisecond; ; pause *= 2 {
		terminal := s.terminal.Load()
		proc, err := launch(ctx, bootCommand(flags), terminal)
		// With MaxSessions 1, sshd may not yet have freed the session that lacked a terminal.
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused && terminal && pause < time.Second && wait(ctx, pause) {
			continue
		}
		if err != nil {
			return nil, err
		}
		err = boot(ctx, proc, program, s.password, terminal)
		if err == nil {
			return proc, nil
		}
		if terminal || !strings.Contains(err.Error(), "must have a tty") {
			return nil, withAdvice(err)
		}
		s.terminal.Store(true)
	}
}

func withAdvice(err error) error {
	for _, known := range [][2]string{
		{"password is required", "give sudo's password with -K or ansible_become_password"},
		{"authentication is required", "give sudo's password with -K or ansible_become_password"},
		{"must have a tty", "sudo has requiretty, so sshd must allow a terminal (PermitTTY)"},
		{"sudo: not found", "install sudo, or log in as root"},
		{"sudoers", "let this user run sudo, or log in as root"},
		{"not allowed to", "let this user run any command with sudo, or log in as root"},
	} {
		if strings.Contains(err.Error(), known[0]) {
			return fmt.Errorf("%w; %s", err, known[1])
		}
	}
	return err
}

// boot takes proc from bootCommand to a running program, or closes it.
func boot(ctx context.Context, proc *process, program, password string, terminal bool) error {
	var said tail
	_, err := await(ctx, func() (struct{}, error) {
		return struct{}{}, bootDialog(proc, &said, bootInput(program), password, terminal)
	}, func(struct{}) {})
	if err == nil {
		return nil
	}
	defer proc.close()
	if _, final := errors.AsType[finalError](err); final {
		return err
	}
	stderr := proc.stderr.String
	if ctx.Err() == nil {
		stderr = proc.stderrTail
	}
	text := strings.TrimSpace(stderr() + " " + said.String())
	if password != "" {
		text = strings.ReplaceAll(text, password, "***") // a terminal may have echoed it
	}
	switch {
	case ctx.Err() != nil && text != "":
		return fmt.Errorf("%w, after: %s", err, text)
	case ctx.Err() != nil:
		return err
	case text == "":
		return errors.New("the session ended without a word")
	}
	return errors.New(text)
}

func bootDialog(proc *process, said *tail, input, password string, terminal bool) error {
	// A failed write shows as the end of the output, along with the reason.
	send := func(s string) { _, _ = io.WriteString(proc.in, s) }
	// Sending early saves a round trip, but sudo would take it for a password, and a terminal might not be raw yet.
	early := password == "" && !terminal
	if early {
		send(input)
	}
	var line []byte
	for answered, started := false, false; ; {
		b, err := proc.out.ReadByte()
		if err != nil {
			said.add(line)
			return err
		}
		line = append(line, b)
		switch {
		case started && bytes.HasSuffix(line, []byte(readyLine)):
			return nil
		case !started && bytes.HasSuffix(line, []byte(startedLine)):
			if started = true; !early {
				send(input)
			}
		case !started && password != "" && bytes.HasSuffix(line, []byte(passwordPrompt)):
			if answered {
				return finalError{errors.New("sudo rejected the password; check -K or ansible_become_password")}
			}
			answered = true
			send(password + "\n")
		case b == '\n':
			said.add(line)
		default:
			continue
		}
		line = line[:0]
	}
}
