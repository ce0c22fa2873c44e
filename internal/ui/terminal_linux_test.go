package ui

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func openTerminal(t *testing.T) (keyboard, tty *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no pseudo-terminals:", err)
	}
	n, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0)); err != nil {
		t.Fatal(err)
	}
	if tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	return keyboard, tty
}

func TestTerminalIsRecognised(t *testing.T) {
	_, tty := openTerminal(t)
	for _, c := range []struct {
		term, noColor string
		live, colour  bool
	}{{"xterm", "", true, true}, {"xterm", "1", true, false}, {"dumb", "", false, false}} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		p := New(tty, tty, Options{})
		if p.stdin = tty; p.live != c.live || p.stdout.colour != c.colour || !p.Interactive() {
			t.Errorf("%+v: live %t, colour %t", c, p.live, p.stdout.colour)
		}
		closed(t, p)
	}
}

func TestAnInterruptEndsAPrompt(t *testing.T) {
	keyboard, tty := openTerminal(t)
	interrupt := make(chan struct{})
	p := New(tty, tty, Options{Interrupt: interrupt})
	defer closed(t, p)
	go func() {
		if _, err := bufio.NewReader(keyboard).ReadString('?'); err == nil {
			close(interrupt)
		}
	}()
	for _, question := range []string{"Go?", "And now?"} {
		if yes, err := p.Confirm(tty, question); yes || !errors.Is(err, ErrInterrupted) {
			t.Errorf("Confirm(%q) = %t, %v", question, yes, err)
		}
	}
}
