package ui

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/spray/spray/internal/prose"
)

// ErrInterrupted is the error of a prompt that a signal came before or ended.
var ErrInterrupted = errors.New("interrupted")

// Interactive reports whether someone can see a question and answer it.
func (p *Printer) Interactive() bool { return p.terminal() != nil }

// Confirm asks a question on the terminal, and reads one line: from in, if there is no terminal. Only y and yes agree.
// about is what has just been said of the matter. It is repeated on a terminal that standard error does not go to.
func (p *Printer) Confirm(in io.Reader, question string, about ...string) (bool, error) {
	screen := &p.stderr
	if t := p.terminal(); t != nil {
		in, screen = t.keyboard, t.screen
	}
	if screen != &p.stderr && len(about) > 0 {
		question = screen.fold(p.opts.Redact("\n"+strings.Join(about, "\n"))) + "\n" + question
	}
	answer, err := p.ask(screen, question+" [y/N] ", func() (string, error) { return readLine(in) })
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", err
}

// Password shows prompt and reads a line from standard input, on a terminal without echo.
func (p *Printer) Password(prompt string) (string, error) {
	if t := p.terminal(); t != nil && t.keyboard == p.stdin {
		return p.password(t.screen, p.stdin, prompt)
	}
	return p.password(&p.stderr, p.stdin, prompt)
}

// Passphrase is Password for what a script does not expect to be asked: it reads the terminal, also where standard input is a pipe.
func (p *Printer) Passphrase(prompt string) (string, error) {
	t := p.terminal()
	if t == nil {
		return "", errors.New("there is no terminal to ask on")
	}
	return p.password(t.screen, t.keyboard, prompt)
}

func (p *Printer) password(screen *stream, in *os.File, prompt string) (string, error) {
	read := func() (string, error) { return readLine(in) }
	fd := int(in.Fd())
	if state, err := term.GetState(fd); err == nil {
		// After Ctrl-C the read never returns, so it cannot turn the echo back on.
		defer func() { _ = term.Restore(fd, state) }()
		read = func() (string, error) {
			password, err := term.ReadPassword(fd)
			return string(password), err
		}
	}
	password, err := p.ask(screen, prompt, read)
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write(screen, "\n")
	return password, nil
}

// ask shows a prompt and returns the answer. It keeps the lock meanwhile, so that nothing is drawn over the question.
func (p *Printer) ask(screen *stream, prompt string, read func() (string, error)) (string, error) {
	select {
	case <-p.opts.Interrupt:
		return "", ErrInterrupted
	default:
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
	p.write(screen, prose.Printable(p.opts.Redact(prompt)))

	type reply struct {
		text string
		err  error
	}
	replies := make(chan reply, 1)
	go func() {
		text, err := read()
		replies <- reply{text, err}
	}()
	r := reply{err: ErrInterrupted}
	select {
	case r = <-replies:
	case <-p.opts.Interrupt:
	}
	if r.err != nil {
		p.write(screen, "\n")
	}
	return r.text, r.err
}

// readLine reads one line byte by byte, to leave the next answer for the next question.
func readLine(in io.Reader) (string, error) {
	var text []byte
	for b := make([]byte, 1); ; text = append(text, b[0]) {
		_, err := io.ReadFull(in, b)
		if err == nil && b[0] == '\n' || err == io.EOF && len(text) > 0 {
			return strings.TrimSuffix(string(text), "\r"), nil
		}
		if err != nil {
			return "", err
		}
	}
}

// terminal is where questions are put.
type terminal struct {
	keyboard *os.File
	screen   *stream
}

// controllingTerminal returns /dev/tty, or nil for a process without one, as under cron or in CI.
var controllingTerminal = sync.OnceValue(func() *os.File {
	tty, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	return tty
})

// terminal finds a terminal, wherever the standard streams go. It returns nil where nobody would answer: for a job
// in the background, and with /dev/null for input, which is what nohup and a script's & give a command.
func (p *Printer) terminal() *terminal {
	keyboard := p.stdin
	if isNull(keyboard) {
		return nil
	}
	if !isTerminal(keyboard) {
		keyboard = controllingTerminal()
	}
	if keyboard == nil || inBackground(keyboard) {
		return nil
	}
	if stderr, ok := p.stderr.Writer.(*os.File); ok && isTerminal(stderr) {
		return &terminal{keyboard, &p.stderr}
	}
	// Standard input may be open only for reading.
	screen := newStream(cmp.Or(controllingTerminal(), keyboard))
	return &terminal{keyboard, &screen}
}

func isNull(f *os.File) bool {
	own, err := f.Stat()
	if err != nil {
		return true
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(own, null)
}

// inBackground reports whether a read would stop the process. Only its controlling terminal names a foreground group.
func inBackground(tty *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != unix.Getpgrp()
}
