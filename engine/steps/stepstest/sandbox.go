// Package stepstest lets tests run steps without root and without touching the machine.
package stepstest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
)

// baseTools are what every host is assumed to have. A script that needs more fails here too.
const baseTools = "sh base64 cat chmod cp date dd df env flock grep head id ln logger ls mkdir mktemp mount mountpoint mv nproc " +
	"readlink rm rmdir sed setsid sha256sum sha512sum sleep sort stat sync tail timeout true umount uname unshare"

// boot builds a root that holds only links to the machine's programs, which it mounts read-only.
// /proc/sys, /proc/swaps and /sys are ordinary files, for a test to fill in. setsid takes no option, as on CentOS 7.
const boot = `set -e
cd "$1"
mkdir -p .machine .sysctl usr/bin usr/lib usr/local/bin etc/systemd/system dev proc sys run tmp var/lib
ln -s usr/bin bin; ln -s usr/lib lib; ln -s ../run var/run
mount --bind . .; cd "$1"
mount --rbind /usr .machine; mount -o remount,bind,ro .machine
for f in /usr/lib/*-linux-gnu /usr/lib/ld-*; do [ ! -e "$f" ] || ln -s "/.machine${f#/usr}" usr/lib/; done
ln -s /.machine/lib64 lib64; ln -s /.machine/lib64 usr/lib64
for tool in $2; do f=$(readlink -e "/usr/bin/$tool") || { echo "there is no $tool"; exit 1; }; ln -s "/.machine${f#/usr}" "usr/bin/$tool"; done
rm usr/bin/setsid; printf '#!/bin/sh\ncase $1 in -*) exit 2; esac; exec /.machine/bin/setsid "$@"\n' > usr/bin/setsid; chmod 755 usr/bin/setsid
: > dev/null; mount --bind /dev/null dev/null
mount -t proc proc proc; mount --bind .sysctl proc/sys
echo Filename > .swaps; [ ! -e proc/swaps ] || mount --bind .swaps proc/swaps
chroot . /bin/sh -c 'echo ready'
cat`

// Sandbox is a nearly empty host with a real shell, in user, mount, PID and UTS namespaces of its own.
// It shares the machine's network, for servers on the loopback address.
type Sandbox struct {
	engine.Target
	t    *testing.T
	conn *sandboxConn
}

// New starts a Sandbox that has those programs besides the base ones, or skips the test where it cannot.
func New(t *testing.T, tools ...string) *Sandbox {
	t.Helper()
	root := t.TempDir()
	cmd := exec.Command("unshare", "--map-root-user", "--mount", "--uts", "--pid", "--fork", "--kill-child",
		"sh", "-c", "exec 2>&1\n"+boot, "sh", root, baseTools+" "+strings.Join(tools, " "))
	var complaint bytes.Buffer
	cmd.Env, cmd.Stderr = environment, &complaint
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Skipf("needs Linux with util-linux: %v", err)
	}
	stop := func() { _, _ = stdin.Close(), cmd.Wait() } // all in it ends with its first process
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		stop()
		t.Skipf("cannot set up a user namespace here: %s%s", line, &complaint)
	}
	t.Cleanup(stop)
	conn := &sandboxConn{root: root, pid: cmd.Process.Pid}
	return &Sandbox{Target: engine.NewTarget("sandbox", conn), t: t, conn: conn}
}

var environment = []string{"PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin", "LC_ALL=C"}

// Sh runs a script that must succeed, and returns its output without the last newline.
func (s *Sandbox) Sh(script string) string {
	s.t.Helper()
	out, err := s.Run(s.t.Context(), engine.Command{Script: "set -e\n" + script})
	if err != nil {
		s.t.Fatalf("%s: %v", script, err)
	}
	return strings.TrimSuffix(out, "\n")
}

// Want fails the test unless the script prints want.
func (s *Sandbox) Want(script, want string) {
	s.t.Helper()
	if got := s.Sh(script); got != want {
		s.t.Errorf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

// Write writes files, by path, and makes their directories.
func (s *Sandbox) Write(files map[string]string) {
	s.t.Helper()
	var script strings.Builder
	for file, content := range files {
		script.WriteString(engine.Sh("[ -d %s ] || mkdir -p %s; printf %%s %s > %s\n", path.Dir(file), path.Dir(file), content, file).Script)
	}
	s.Sh(script.String())
}

// Stub installs a program that adds its command line to /tmp/calls, and then runs body.
func (s *Sandbox) Stub(program, body string) {
	s.t.Helper()
	if !path.IsAbs(program) {
		program = "/usr/bin/" + program
	}
	s.Sh(engine.Sh("mkdir -p %s; rm -f %s; printf %%s %s > %s; chmod 755 %s", path.Dir(program), program,
		"#!/bin/sh\necho \"${0##*/} $*\" >> /tmp/calls\n"+body+"\n", program, program).Script)
}

// Calls returns the command lines of the stubs that have run since the last call.
func (s *Sandbox) Calls() string {
	s.t.Helper()
	return s.Sh("cat /tmp/calls 2>/dev/null || :; : > /tmp/calls")
}

// Path returns where a file of the host lies on the machine, unless a mount in the host covers it.
func (s *Sandbox) Path(file string) string { return s.conn.root + file }

// Try plans and applies the steps in turn, and returns the summaries of the changes that a run would report.
func (s *Sandbox) Try(steps ...engine.Step) (summaries []string, err error) {
	for _, step := range steps {
		changes, err := step.Plan(s.t.Context(), s)
		if err != nil {
			return summaries, err
		}
		for _, change := range changes {
			if err := change.Apply(s.t.Context(), s); err != nil {
				return summaries, err
			}
			if change.Kind == engine.Plain || change.Kind == engine.Disruptive {
				summaries = append(summaries, change.Summary)
			}
		}
	}
	return summaries, nil
}

// Converge applies the steps, fails the test unless they then plan nothing, and returns the summaries, one to a line.
func (s *Sandbox) Converge(steps ...engine.Step) string {
	s.t.Helper()
	summaries, err := s.Try(steps...)
	if err != nil {
		s.t.Fatalf("after %q: %v", summaries, err)
	}
	if again, err := s.Try(steps...); err != nil || len(again) > 0 {
		s.t.Fatalf("a second run: %q, %v; want nothing", again, err)
	}
	return strings.Join(summaries, "\n")
}

// Changes is Converge for a test that knows the summaries.
func (s *Sandbox) Changes(want string, steps ...engine.Step) {
	s.t.Helper()
	if got := s.Converge(steps...); got != want {
		s.t.Errorf("changes:\n%s\nwant:\n%s", got, want)
	}
}

// Fails fails the test unless the step ends with an error that holds each of the parts.
func (s *Sandbox) Fails(step engine.Step, parts ...string) {
	s.t.Helper()
	_, err := s.Try(step)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			s.t.Errorf("error = %v, want one with %q", err, part)
		}
	}
}

type sandboxConn struct {
	engine.Conn // steps neither lock nor transfer
	root        string
	pid         int
}

func (c *sandboxConn) Exec(ctx context.Context, cmd engine.Command) (engine.Result, error) {
	ns := fmt.Sprintf("/proc/%d/ns/", c.pid)
	sh := exec.CommandContext(ctx, "nsenter", "--preserve-credentials", "--user="+ns+"user", "--mount="+ns+"mnt", "--uts="+ns+"uts",
		"--pid="+ns+"pid_for_children", "chroot", c.root, "/bin/sh", "-c", "umask 022\n"+cmd.Script)
	var stdout, stderr bytes.Buffer
	sh.Env, sh.Stdin, sh.Stdout, sh.Stderr = environment, bytes.NewReader(cmd.Stdin), &stdout, &stderr
	if err := sh.Run(); ctx.Err() != nil || err != nil && !errors.As(err, new(*exec.ExitError)) {
		return engine.Result{}, errors.Join(ctx.Err(), err)
	}
	return engine.Result{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Status: sh.ProcessState.ExitCode()}, nil
}

func (c *sandboxConn) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
