package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

func TestScripts(t *testing.T) {
	f := newFixture(t)
	f.tool(t, "login", `echo "Welcome"; printf 'no newline' >&2; umask 077; cd /tmp; exec /bin/sh -x "$@"`)
	f.shell = filepath.Join(f.bin, "login")
	c := f.conn()
	for _, tc := range []struct {
		script, stdout, stderr string
		status                 int
	}{
		{script: ""},
		{script: "printf out; printf err >&2; exit 7", stdout: "out", stderr: "err", status: 7},
		{script: "false\necho on", stdout: "on\n"},
		{script: "cat"},
		{script: "kill -9 $$", status: 137},
		{script: "kill 0", status: 143},
		{script: `printf '%s|' 'a\nb\c' "é	%s" '\0101'`, stdout: "a\\nb\\c|é\t%s|\\0101|"},
		{script: "cd /tmp; umask 0; export LEAK=1"},
		{script: `echo "$PWD $(umask) $PATH $LC_ALL $TMOUT$LANG$FROM_LOGIN$LEAK$mark."`, stdout: "/ 0022 " + fixedPath + " C .\n"},
		{script: strings.Repeat("# padding\n", 50000) + "echo long", stdout: "long\n"},
	} {
		res, err := c.Exec(t.Context(), engine.Command{Script: tc.script})
		must(t, err)
		if string(res.Stdout) != tc.stdout || string(res.Stderr) != tc.stderr || res.Status != tc.status {
			t.Errorf("%.60q gave %q, %q, %d", tc.script, res.Stdout, res.Stderr, res.Status)
		}
	}
	res, err := c.Exec(t.Context(), engine.Command{Script: "if ( '"})
	if err != nil || res.Status != 2 || !bytes.HasPrefix(res.Stderr, []byte("sh: ")) {
		t.Errorf("a syntax error gave %v, %d, %q", err, res.Status, res.Stderr)
	}
	if run(t, c, "echo well") != "well" || f.logins.Load() != 1 || f.mostSessions.Load() != 1 {
		t.Errorf("%d logins, %d sessions", f.logins.Load(), f.mostSessions.Load())
	}
}

func checkBytesIntact(t *testing.T, c *Conn) {
	t.Helper()
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	var all errgroup.Group
	for _, data := range [][]byte{every, every[1:], []byte("\n\n"), noise(inlineLimit), noise(inlineLimit + 1), noise(chunkSize), noise(3<<20 + 1)} {
		all.Go(func() error {
			res, err := c.Exec(t.Context(), engine.Command{Script: "tee -a /dev/stderr", Stdin: data})
			if err == nil && (!bytes.Equal(res.Stdout, data) || !bytes.Equal(res.Stderr, data)) {
				err = fmt.Errorf("%d bytes came back changed, as %d and %d", len(data), len(res.Stdout), len(res.Stderr))
			}
			return err
		})
	}
	must(t, all.Wait())
}

func TestBytesArriveIntact(t *testing.T) { checkBytesIntact(t, newFixture(t).conn()) }

func TestShellUnderBash(t *testing.T)            { checkBash(t, false) }
func TestShellUnderBashOnATerminal(t *testing.T) { checkBash(t, true) }

func checkBash(t *testing.T, terminal bool) {
	f := newFixture(t)
	f.underBash(terminal)
	f.options.Timeout = time.Hour // the lack of SFTP must show at once
	c := f.conn()
	checkBytesIntact(t, c)
	if got := run(t, c, "readlink /proc/$PPID/exe"); filepath.Base(got) != "bash" {
		t.Fatalf("the root shell is %s", got)
	}
	checkCancel(t, c)
	must(t, c.Upload(t.Context(), "/dev/null", bytes.NewReader(noise(smallFile))))
	_, err := c.Lock(t.Context(), "me")
	must(t, err)
	if f.lockFree() || c.Close() != nil || !f.lockFree() || !f.clean() {
		t.Error("the lock was not taken and freed, or files are left")
	}
}

func TestCommandsRunTogether(t *testing.T) {
	f := newFixture(t)
	c, dir := f.conn(), engine.Quote(t.TempDir())
	const n = 20
	var all errgroup.Group
	for i := range n {
		all.Go(func() error {
			// None can end before all have started.
			script := fmt.Sprintf("cd %s; : >%d; until set -- *; [ $# = %d ]; do sleep 0.05; done; echo %[2]d", dir, i, n)
			res, err := c.Exec(t.Context(), engine.Command{Script: script})
			if err == nil && string(res.Stdout) != fmt.Sprintln(i) {
				err = fmt.Errorf("command %d got %q", i, res.Stdout)
			}
			return err
		})
	}
	must(t, all.Wait())
	if f.logins.Load() != 1 {
		t.Errorf("%d logins", f.logins.Load())
	}
}

func TestDaemonNeitherBlocksNorLeaks(t *testing.T) {
	f := newFixture(t)
	c := f.conn()
	_, err := c.Lock(t.Context(), "me")
	must(t, err)
	pid, _, _ := strings.Cut(run(t, c, "{ sleep 0.1; echo late; exec sleep 60; } & echo $!"), "\n")
	defer func() { _ = exec.Command("sh", "-c", "kill "+pid).Run() }()
	if got := run(t, c, "sleep 0.2; echo next"); got != "next" {
		t.Errorf("the next command printed %q", got)
	}
	f.disconnect()
	eventually(t, "the lock is free", func() bool { return f.lockFree() && f.clean() })
	if !running(pid) {
		t.Error("the daemon was killed")
	}
}

func checkCancel(t *testing.T, c *Conn) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	// timeout moves its child to another process group.
	pid, result := background(ctx, t, c, `timeout 100 sh -c 'echo $$ >"$0"; exec sleep 100' "$pid"; :`)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	eventually(t, "the grandchild ends", func() bool { return !running(pid) })
	run(t, c, "true")
}

func TestCancel(t *testing.T) {
	c := newFixture(t).conn()
	checkCancel(t, c)

	ctx, cancel := context.WithCancel(t.Context())
	pid, result := background(ctx, t, c, `trap '' TERM; echo $$ >"$pid"; exec sleep 100`)
	cancel()
	<-result
	must(t, c.Close())
	eventually(t, "a command that ignores TERM ends", func() bool { return !running(pid) })
}

func TestSecretsStayPrivate(t *testing.T) {
	f := newFixture(t)
	stale := filepath.Join(f.run, "spray-ssh.99999999.OLD")
	writeFile(t, filepath.Join(stale, "1.s"), "secret")
	c := f.conn()
	secret := "s3cret" + filepath.Base(t.TempDir()) + fmt.Sprint(os.Getpid())
	res, err := c.Exec(t.Context(), engine.Command{Script: "cat /proc/[0-9]*/cmdline /proc/self/environ # " + secret, Stdin: []byte(secret)})
	if err != nil || len(res.Stdout) == 0 || bytes.Contains(res.Stdout, []byte(secret)) {
		t.Errorf("the secret shows in the process list, or: %v", err)
	}
	dirs, _ := filepath.Glob(f.run + "/*")
	if info, err := os.Stat(dirs[0]); err != nil || len(dirs) != 1 || dirs[0] == stale || info.Mode().Perm() != 0o700 {
		t.Fatalf("want one new directory of mode 0700, got %v, %v", dirs, info)
	}
	eventually(t, "the files are emptied", func() bool { return readFile(dirs[0]+"/1.s")+readFile(dirs[0]+"/1.i") == "" })
	for range 70 {
		run(t, c, "")
	}
	if files, _ := os.ReadDir(dirs[0]); len(files) > 64 {
		t.Errorf("%d files have piled up", len(files))
	}
	must(t, c.pool.Close())
	if !f.clean() {
		t.Error("files are left after Close")
	}
}

func TestCommandThatCannotStart(t *testing.T) {
	f := newFixture(t)
	c := f.conn()
	run(t, c, `cd "${0%/*}"; mkdir 2.o; ln -s /dev/full 3.i; ln -s /dev/full 4.i`)
	for _, stdin := range [][]byte{nil, noise(10), noise(2 * chunkSize)} {
		_, err := c.Exec(t.Context(), engine.Command{Script: "true", Stdin: stdin})
		wantText(t, err, "node1", "cannot start a command", f.run)
	}
	if run(t, c, "echo well") != "well" || f.logins.Load() != 1 {
		t.Error("the shell did not survive")
	}
}

func TestLocal(t *testing.T) {
	f := newFixture(t)
	f.sudo(t, "pw", false)
	f.withSFTP()
	t.Setenv("PATH", f.bin+":"+os.Getenv("PATH"))
	f.host = Config{Name: "here", Local: true, BecomePassword: "pw"}
	c := f.conn()
	checkBytesIntact(t, c)
	checkTransfers(t, c)
	checkDial(t, c)
	_, err := c.Lock(t.Context(), "me")
	must(t, err)
	if f.lockFree() || c.Close() != nil || !f.lockFree() || !f.clean() || f.logins.Load() != 0 {
		t.Error("the lock was not taken and freed, files are left, or SSH was used")
	}
}

func BenchmarkExec(b *testing.B) {
	c := newFixture(b).conn()
	run(b, c, "true")
	for _, size := range []int{0, 1000, 10000} {
		script := "echo hello #" + strings.Repeat("x", size)
		b.Run(fmt.Sprintf("script=%d", size), func(b *testing.B) {
			for b.Loop() {
				run(b, c, script)
			}
		})
	}
}
