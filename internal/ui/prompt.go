package ui

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// ErrInterrupted is a signal before or at a prompt.
var ErrInterrupted = errors.New("interrupted")

// Interactive reports whether someone can see a question and answer it.
func (p *Printer) Interactive() bool {
	stderr, ok := p.stderr.Writer.(*os.File)
	return ok && isTerminal(stderr) && isTerminal(p.stdin)
}

// Confirm asks a question, and reads one line. Only y and yes agree.
func (p *Printer) Confirm(in io.Reader, question string) (bool, error) {
	answer, err := p.ask(question+" [y/N] ", func() (string, error) { return readLine(in) })
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", err
}

// Password shows prompt and reads a line from standard input, on a terminal without echo.
func (p *Printer) Password(prompt string) (string, error) {
	read := func() (string, error) { return readLine(p.stdin) }
	fd := int(p.stdin.Fd())
	if state, err := term.GetState(fd); err == nil {
		// After Ctrl-C the read never returns, so it cannot turn the echo back on.
		defer func() { _ = term.Restore(fd, state) }()
		read = func() (string, error) {
			password, err := term.ReadPassword(fd)
			return string(password), err
		}
	}
	password, err := p.ask(prompt, read)
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	p.Info("")
	return password, nil
}

// ask keeps the lock until there is an answer, so that nothing is drawn over the question.
func (p *Printer) ask(prompt string, read func() (string, error)) (string, error) {
	select {
	case <-p.opts.Interrupt:
		return "", ErrInterrupted
	default:
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	p.write(&p.stderr, printable(p.opts.Redact(prompt)))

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
		p.write(&p.stderr, "\n")
	}
	return r.text, r.err
}

// readLine reads byte by byte, to leave the next answer for the next question.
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
