package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spray/spray/test/lab/internal/sys"
)

// A process is known by its start as well as its ID, which the kernel reuses.
type process struct {
	PID     int
	Started string
}

// findProcess reports false for one that is gone. The start is empty then.
func findProcess(pid int) (process, bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	// The command's name comes before these fields, and may hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 20 || (fields[0] == "Z" && fields[17] == "1") {
		return process{PID: pid}, false
	}
	return process{pid, strings.TrimSpace(string(boot)) + "+" + fields[19]}, true
}

func (p process) alive() bool {
	now, ok := findProcess(p.PID)
	return ok && now == p
}

func (p process) kill(ctx context.Context) error {
	if !p.alive() {
		return nil
	}
	_ = syscall.Kill(p.PID, syscall.SIGKILL) // the wait below tells whether it worked
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := sys.Await(ctx, func() (bool, error) { return !p.alive(), nil }); err != nil {
		return fmt.Errorf("process %d does not end: %w", p.PID, err)
	}
	return nil
}

// recorded is the process in a file, or one that is not alive.
func recorded(path string) process {
	var p process
	if readJSON(path, &p) != nil {
		return process{}
	}
	return p
}

// A daemon writes readyWord to its descriptor readyFD once it serves.
const readyFD, readyWord = 3, "ready"

// startDaemon runs one of this program's hidden commands in the lab's network, and waits until it is ready.
func (l *Lab) startDaemon(name string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(l.path(name + ".log"))
	if err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return errors.Join(err, log.Close())
	}
	defer func() { _ = r.Close() }()
	cmd := exec.Command("nsenter", append([]string{"--net=" + l.netns(), self, "_" + name, "--name", l.name}, args...)...)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "LAB_DIR="+filepath.Dir(l.dir))
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{w}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), w.Close(), log.Close()); err != nil {
		return err
	}
	p, _ := findProcess(cmd.Process.Pid)
	if err := writeJSON(l.path(name+".pid"), p); err != nil {
		return err
	}
	if word, _ := io.ReadAll(r); string(word) != readyWord {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("the lab's %s process did not start: %s", name, sys.Tail(string(text)))
	}
	return nil
}

func (l *Lab) stopDaemon(ctx context.Context, name string) error {
	return recorded(l.path(name + ".pid")).kill(ctx)
}

func signalReady() error {
	f := os.NewFile(readyFD, "ready")
	_, err := f.WriteString(readyWord)
	return errors.Join(err, f.Close())
}

// inside reports whether a process is in the lab's own network namespace.
func (l *Lab) inside(pid string) bool {
	lab, err := os.Stat(l.netns())
	if err != nil {
		return false
	}
	its, err := os.Stat("/proc/" + pid + "/ns/net")
	return err == nil && os.SameFile(lab, its)
}

// killOperators ends what `lab run` left behind, which would keep the namespace alive. Called from
// inside `lab run` it spares them all: they are the caller's, and the namespace ends with them.
func (l *Lab) killOperators(ctx context.Context) error {
	if l.inside("self") {
		return nil
	}
	entries, err := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, _ := strconv.Atoi(e.Name()); pid > 0 && l.inside(e.Name()) {
			p, _ := findProcess(pid)
			err = errors.Join(err, p.kill(ctx))
		}
	}
	return err
}
