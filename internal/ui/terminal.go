package ui

import (
	"cmp"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// terminal is where questions are put.
type terminal struct {
	keyboard *os.File
	screen   *stream
}

// controllingTerminal is nil for a process without one, as under cron or in CI.
var controllingTerminal = sync.OnceValue(func() *os.File {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	return tty
})

// terminal finds one, wherever the standard streams go. It returns nil where nobody would answer: for a job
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
