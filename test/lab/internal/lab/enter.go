package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Run becomes a command on the operator's side of the lab's network. Only the network namespace
// differs from the caller's, so the command can itself run any of the lab's commands.
func (l *Lab) Run(command []string) error {
	if _, err := l.load(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	err = errors.Join(
		os.Setenv("PATH", strings.Join([]string{filepath.Dir(self), l.path("bin"), os.Getenv("PATH")}, ":")),
		os.Setenv("SPRAY_INVENTORY", l.Inventory()),
		os.Setenv("LAB_DIR", filepath.Dir(l.dir)),
		os.Setenv("LAB_NAME", l.name))
	if err != nil {
		return err
	}
	ns, err := unix.Open(l.netns(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", l.netns(), err)
	}
	// A namespace belongs to a thread, and the thread that calls exec is the one that remains.
	runtime.LockOSThread()
	if err := unix.Setns(ns, unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("enter the lab's network: %w", err)
	}
	return become(command)
}

// Exec becomes a command that runs as root inside a host.
func (l *Lab) Exec(name string, command []string) error {
	s, err := l.load()
	if err != nil {
		return err
	}
	hosts, err := l.existing(name)
	if err != nil {
		return err
	}
	if !l.systemd(hosts[0]).alive() {
		return fmt.Errorf("%s is off; `lab start %[1]s` boots it", name)
	}
	if s.virtual(hosts[0]) {
		return become(l.overSSH(hosts[0], command...))
	}
	args := []string{"runc", "--root", l.hostPath(hosts[0], "runc"), "exec"}
	if term.IsTerminal(unix.Stdin) && term.IsTerminal(unix.Stdout) {
		args = append(args, "--tty", "--env", "TERM="+os.Getenv("TERM"))
	}
	return become(append(append(args, name), command...))
}

func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", path, syscall.Exec(path, command, os.Environ()))
}
