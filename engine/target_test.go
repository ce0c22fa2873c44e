package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// funcConn answers Exec with a function, and grants or refuses the lock.
type funcConn struct {
	noConn
	exec func(context.Context, Command) (Result, error)
	lock func(holder string) (<-chan struct{}, error)
}

func (c funcConn) Exec(ctx context.Context, cmd Command) (Result, error) { return c.exec(ctx, cmd) }

func (c funcConn) Lock(_ context.Context, holder string) (<-chan struct{}, error) {
	if c.lock == nil {
		return nil, nil
	}
	return c.lock(holder)
}

func localExec(ctx context.Context, cmd Command) (Result, error) {
	var stdout, stderr bytes.Buffer
	sh := exec.CommandContext(ctx, "sh", "-c", cmd.Script)
	sh.Stdin, sh.Stdout, sh.Stderr = bytes.NewReader(cmd.Stdin), &stdout, &stderr
	if err := sh.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return Result{}, err
	}
	return Result{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Status: sh.ProcessState.ExitCode()}, nil
}

func localTarget(t *testing.T) Target {
	if runtime.GOOS != "linux" {
		t.Skip("needs GNU grep and coreutils")
	}
	return NewTarget("here", funcConn{exec: localExec})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("error = %v, want one with %q", err, part)
	}
}

var oddNames = []string{"plain", "a b", "it's", "new\nline", `back\tslash`, "a: b", "-x", "*", "ü", strings.Repeat("n", 200)}

func TestReadAndStatAnyName(t *testing.T) {
	host, dir := localTarget(t), t.TempDir()
	var paths []string
	for _, name := range oddNames {
		p := filepath.Join(dir, name)
		must(t, os.WriteFile(p, []byte(name), 0o600))
		paths = append(paths, p, p+".absent", p+"/below")
	}
	files, err := host.Read(t.Context(), paths...)
	must(t, err)
	stamps, err := host.Stat(t.Context(), paths...)
	must(t, err)
	if len(files) != len(oddNames) || len(stamps) != len(oddNames) {
		t.Errorf("%d files and %d stamps, want %d", len(files), len(stamps), len(oddNames))
	}
	for _, name := range oddNames {
		p := filepath.Join(dir, name)
		if f := files[p]; string(f.Content) != name || f.Mode != 0o600 || f.UID != os.Getuid() {
			t.Errorf("%q = %+v", name, f)
		}
		want, err := host.Query(t.Context(), Sh("stat -L -c %s %s", StampFormat, p))
		must(t, err)
		if string(stamps[p])+"\n" != want {
			t.Errorf("stamp of %q = %q, want %q", name, stamps[p], want)
		}
	}
}

func TestReadKindsOfFile(t *testing.T) {
	host, dir := localTarget(t), t.TempDir()
	must(t, os.WriteFile(dir+"/a", []byte("x"), 0o600))
	must(t, os.Link(dir+"/a", dir+"/hard"))
	must(t, os.Symlink("nowhere", dir+"/link"))
	socket, err := net.Listen("unix", dir+"/s")
	must(t, err)
	defer func() { must(t, socket.Close()) }()
	files, err := host.Read(t.Context(), dir+"/", dir+"/a", dir+"/hard", dir+"/link", dir+"/s", "/proc/sys/kernel/ostype")
	must(t, err)
	if !files[dir+"/"].Mode.IsDir() || string(files[dir+"/hard"].Content) != "x" || files[dir+"/link"].Link != "nowhere" ||
		files[dir+"/link"].Mode.Type() != fs.ModeSymlink || files[dir+"/s"].Mode.Type() != fs.ModeSocket ||
		string(files["/proc/sys/kernel/ostype"].Content) != "Linux\n" {
		t.Errorf("files = %+v", files)
	}
	if files, err = host.Read(t.Context(), dir+"/absent"); err != nil || len(files) != 0 {
		t.Errorf("only an absent file: %v, %v", files, err)
	}
	_, err = host.Read(t.Context(), "etc/passwd")
	wantError(t, err, "not an absolute path")
}

func TestReadAnyContent(t *testing.T) {
	host, dir := localTarget(t), t.TempDir()
	contents := []string{"", "\x00", "\x00\x00", "a", "a\n", "a\x00", "\x00a", "a\x00\x00b\n\n", "\xff\xfe\r\n", dir + "/0\x00x\x00", strings.Repeat("\x00", 1<<17)}
	var paths []string
	for i, content := range contents {
		paths = append(paths, fmt.Sprint(dir, "/", i))
		must(t, os.WriteFile(paths[i], []byte(content), 0o600))
	}
	files, err := host.Read(t.Context(), paths...)
	must(t, err)
	for i, want := range contents {
		if got, found := files[paths[i]]; !found || string(got.Content) != want {
			t.Errorf("%.40q was read as %.40q", want, got.Content)
		}
	}
}

func TestFailureIsNotAbsence(t *testing.T) {
	host, dir := localTarget(t), t.TempDir()
	must(t, os.Symlink("loop", dir+"/loop"))
	var wg sync.WaitGroup
	wg.Go(func() { _, err := host.Read(t.Context(), dir+"/loop/x"); wantError(t, err, "Too many levels") })
	wg.Go(func() { _, err := host.Stat(t.Context(), dir+"/loop/x"); wantError(t, err, "Too many levels") })
	wg.Go(func() {
		if files, err := host.Read(t.Context(), dir); err != nil || len(files) != 1 {
			t.Errorf("a neighbour in the batch got %v, %v", files, err)
		}
	})
	wg.Wait()

	for _, res := range []Result{{Status: 127, Stderr: []byte("sh: not found")}, {}, {Stdout: make([]byte, 1024)}} {
		broken := NewTarget("h", funcConn{exec: func(context.Context, Command) (Result, error) { return res, nil }})
		_, err := broken.Read(t.Context(), "/x")
		wantError(t, err, "read ")
		_, err = broken.Stat(t.Context(), "/x")
		wantError(t, err, "stat ")
	}
}

func TestReadRetriesAChangingFile(t *testing.T) {
	localTarget(t)
	p := t.TempDir() + "/f"
	must(t, os.WriteFile(p, []byte("x"), 0o600))
	torn := 0
	host := NewTarget("h", funcConn{exec: func(ctx context.Context, cmd Command) (Result, error) {
		if torn--; torn >= 0 { // a write that keeps the size
			cmd.Script = Sh(`grep() { command grep "$@"; sleep 0.02; printf y > %s; }`+"\n", p).Script + cmd.Script
		}
		return localExec(ctx, cmd)
	}})
	torn = 2
	_, err := host.Read(t.Context(), p)
	must(t, err)
	torn = 3
	_, err = host.Read(t.Context(), p)
	wantError(t, err, "keeps changing")
}

func TestConcurrentCallsShareACommandThatOutlivesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var execs atomic.Int32
		host := NewTarget("h", funcConn{exec: func(ctx context.Context, _ Command) (Result, error) {
			execs.Add(1)
			time.Sleep(time.Second)
			var res Result
			for i := range 10 {
				res.Stdout = fmt.Appendf(res.Stdout, "stamp%d /%d\x00", i, i)
			}
			return res, ctx.Err()
		}})
		impatient, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		var wg sync.WaitGroup
		wg.Go(func() { _, err := host.Stat(impatient, "/0"); wantError(t, err, "deadline") })
		synctest.Wait()
		for i := range 10 {
			wg.Go(func() {
				p := fmt.Sprint("/", i)
				if got, err := host.Stat(t.Context(), p); err != nil || len(got) != 1 || got[p] != Stamp(fmt.Sprint("stamp", i)) {
					t.Errorf("%s: %v, %v", p, got, err)
				}
			})
		}
		wg.Wait()
		_, err := host.Stat(t.Context(), "/0")
		must(t, err)
		if execs.Load() != 2 {
			t.Errorf("%d commands, want one for the batch and one for the later call", execs.Load())
		}
	})
}

func TestShellWordsSurvive(t *testing.T) {
	host := NewTarget("here", funcConn{exec: localExec})
	for _, word := range append([]string{"", "$HOME", "`id`", "%s", "~", "a=b", "{a,b}", "#"}, oddNames...) {
		if got, err := host.Query(t.Context(), Sh("printf '%%s|%d' %s 1", word)); err != nil || got != word+"|1" {
			t.Errorf("%q came back as %q, %v", word, got, err)
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("a missing argument did not panic")
		}
	}()
	Sh("ls %s/x")
}

func TestExitError(t *testing.T) {
	host := NewTarget("here", funcConn{exec: localExec})
	key := "-----BEGIN PRIVATE KEY-----" + strings.Repeat("\nAAAA", 30)
	for cmd, want := range map[string]string{
		"echo out; echo ' err ' >&2; exit 3": "err",
		"echo out; exit 3":                   "out",
		"exit 3":                             "exit status 3",
		"yes | head -n 99; exit 3":           strings.Repeat("y\n", 19) + "y",
		"echo 'x\n" + key + "'; exit 3":      key,
	} {
		_, err := host.Run(t.Context(), Command{Script: cmd})
		if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Status != 3 || err.Error() != want {
			t.Errorf("%s: %v, want %q", cmd, err, want)
		}
	}
}

func TestDiff(t *testing.T) {
	for _, c := range [][3]string{
		{"a\n", "a\n", ""},
		{"a\nb\n", "a\nc\n", "--- /f\n+++ /f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"},
		{"a\n", "\x00", "binary files differ\n"},
		{"\xff", "a", "binary files differ\n"},
	} {
		if got := Diff("/f", []byte(c[0]), []byte(c[1])); got != c[2] {
			t.Errorf("Diff(%q, %q) = %q", c[0], c[1], got)
		}
	}
}
