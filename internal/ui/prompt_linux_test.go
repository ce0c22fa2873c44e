package ui

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const askerVariable = "SPRAY_TEST_ASKER"

// TestAsker is the program that TestAsksWhereverThereIsATerminal starts. It writes its outcome to a file.
func TestAsker(t *testing.T) {
	file := os.Getenv(askerVariable)
	if file == "" {
		t.Skip("another test runs it")
	}
	p := New(os.Stdout, os.Stderr, Options{})
	defer closed(t, p)
	outcome := "not asked"
	if p.Interactive() {
		p.Info("It restarts the kubelets.")
		yes, err := p.Confirm(os.Stdin, "Go ahead?", "It restarts the kubelets.")
		outcome = fmt.Sprint(yes, err)
	}
	if err := os.WriteFile(file, []byte(outcome), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAsksWhereverThereIsATerminal(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		script     string
		noTerminal bool
		asked      bool
	}{
		{script: `ask`, asked: true},
		{script: `ask 2>&1 | tee log`, asked: true},
		{script: `ask >log 2>&1`, asked: true},
		{script: `ask </dev/tty >log 2>&1`, asked: true},
		{script: `echo no | ask 2>&1 | cat`, asked: true},
		{script: `ask </dev/null`},
		{script: `ask >log 2>&1 & wait`},
		{script: `set -m; ask & wait`},
		{script: `set -m; echo no | ask 2>&1 | tee log & wait`},
		{script: `echo yes | ask`, noTerminal: true},
	} {
		t.Run(c.script, func(t *testing.T) {
			t.Parallel()
			keyboard, tty := openTerminal(t)
			cmd := exec.CommandContext(t.Context(), "sh", "-c", `ask() { "$0" -test.run '^TestAsker$'; }; `+c.script, self)
			cmd.Dir, cmd.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setsid: true, Setctty: !c.noTerminal}
			cmd.Env = append(os.Environ(), askerVariable+"=outcome", "GORACE=atexit_sleep_ms=0")
			if !c.noTerminal {
				cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
			}
			shown := make(chan string, 1)
			go func() {
				if text, err := bufio.NewReader(keyboard).ReadString(']'); err == nil {
					shown <- text
					_, _ = keyboard.WriteString("y\n") // without it, the outcome is wrong
				}
			}()
			if err := cmd.Run(); err != nil {
				t.Fatal(err)
			}
			want := "not asked"
			if c.asked {
				want = "true <nil>"
			}
			if outcome, err := os.ReadFile(filepath.Join(cmd.Dir, "outcome")); string(outcome) != want {
				t.Fatalf("the outcome is %q (%v), want %q", outcome, err, want)
			}
			if !c.asked {
				return
			}
			if text := <-shown; !strings.Contains(text, "It restarts the kubelets.") || !strings.Contains(text, "Go ahead? [y/N]") {
				t.Errorf("the terminal shows %q", text)
			}
		})
	}
}
