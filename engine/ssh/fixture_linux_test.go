package ssh

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/spray/spray/engine"
)

// TestMain lets the test binary stand in for programs that may not be installed.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "sftp-server":
		if s, err := sftp.NewServer(struct {
			io.Reader
			io.WriteCloser
		}{os.Stdin, os.Stdout}); err == nil {
			_ = s.Serve()
		}
	case "proxy":
		if conn, err := net.Dial("tcp", os.Args[2]); err == nil {
			go func() { _, _ = io.Copy(conn, os.Stdin); _ = conn.Close() }()
			_, _ = io.Copy(os.Stdout, conn)
		}
	default:
		// sshd's sessions die of a hang-up. Under nohup these would ignore it, unless this process catches it.
		if signal.Ignored(syscall.SIGHUP) {
			signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
		}
		os.Exit(m.Run())
	}
}

// fixture is an operator's home and one host.
type fixture struct {
	*server
	t         testing.TB
	home, run string
	key       ed25519.PrivateKey
	signer    ssh.Signer
	host      Config
	options   Options
	tune      tuning

	warnMu   sync.Mutex
	warnings []string
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, home: emptyHome(t), run: t.TempDir(), tune: defaultTuning()}
	f.key, f.signer = newKey(t)
	f.server = newServer(t, f.signer.PublicKey())
	f.host = Config{Name: "node1", Address: "127.0.0.1", Port: f.port, User: "admin", KeyFile: filepath.Join(f.home, "key")}
	writeKey(t, f.host.KeyFile, f.key)
	f.options = Options{Timeout: time.Minute, Warn: func(s string) {
		f.warnMu.Lock()
		defer f.warnMu.Unlock()
		f.warnings = append(f.warnings, s)
	}}
	f.tune.runDir, f.tune.lockPath, f.tune.systemDir = f.run, filepath.Join(t.TempDir(), "lock"), t.TempDir()
	f.tune.sftpServers = []string{"/nonexistent", filepath.Join(f.bin, "sftp-server")}
	f.tune.lockWait, f.tune.failureTTL, f.tune.grace = 100*time.Millisecond, time.Minute, time.Second
	return f
}

func (f *fixture) self() string {
	path, err := os.Executable()
	must(f.t, err)
	return engine.Quote(path)
}

func (f *fixture) withSFTP() {
	f.tool(f.t, "sftp-server", fmt.Sprintf("echo >>%s/sftp-started; exec %s sftp-server", f.bin, f.self()))
}

// underBash runs the root shell in bash, which is /bin/sh on the RHEL family.
func (f *fixture) underBash(terminal bool) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		f.t.Skip("bash is not installed")
	}
	must(f.t, os.Symlink(bash, filepath.Join(f.bin, "sh")))
	f.sudo(f.t, "", terminal)
	f.tool(f.t, "env", `for arg; do shift; [ "$arg" = /bin/sh ] && arg=${0%/*}/sh; set -- "$@" "$arg"; done; exec /usr/bin/env "$@"`)
}

func (f *fixture) pool() *Pool {
	f.configure(func() {})
	p := NewPool(f.options)
	p.tune = f.tune
	f.t.Cleanup(func() { _ = p.Close() })
	return p
}

// conn is the host as a new run sees it.
func (f *fixture) conn() *Conn { return f.pool().Conn(f.host) }

func (f *fixture) knownHosts() string { return filepath.Join(f.home, ".ssh", "known_hosts") }
func (f *fixture) hostName() string   { return fmt.Sprintf("[127.0.0.1]:%d", f.port) }

func (f *fixture) warned() string {
	f.warnMu.Lock()
	defer f.warnMu.Unlock()
	return strings.Join(f.warnings, "\n")
}

func (f *fixture) clean() bool {
	entries, err := os.ReadDir(f.run)
	return err == nil && len(entries) == 0
}

func (f *fixture) lockFree() bool {
	return exec.Command("flock", "-n", f.tune.lockPath, "true").Run() == nil
}

func run(t testing.TB, c *Conn, script string) string {
	t.Helper()
	res, err := c.Exec(t.Context(), engine.Command{Script: script})
	if err != nil || res.Status != 0 {
		t.Fatalf("%s: %v, status %d: %s", script, err, res.Status, res.Stderr)
	}
	return strings.TrimSpace(string(res.Stdout))
}

func try(c *Conn) error {
	_, err := c.Exec(context.Background(), engine.Command{Script: "true"})
	return err
}

func wantUnreachable(t testing.TB, c *Conn, parts ...string) {
	t.Helper()
	err := try(c)
	if !errors.Is(err, engine.ErrUnreachable) {
		t.Fatalf("got %v, want ErrUnreachable", err)
	}
	wantText(t, err, parts...)
}

// background runs a script that prints a pid to $pid, and returns when it has.
func background(ctx context.Context, t testing.TB, c *Conn, script string) (pid string, result <-chan error) {
	t.Helper()
	file, errs := filepath.Join(t.TempDir(), "pid"), make(chan error, 1)
	go func() {
		_, err := c.Exec(ctx, engine.Command{Script: "pid=" + engine.Quote(file) + "; " + script})
		errs <- err
	}()
	eventually(t, "the command starts", func() bool { return strings.HasSuffix(readFile(file), "\n") })
	return strings.TrimSpace(readFile(file)), errs
}

func running(pid string) bool {
	stat := readFile("/proc/" + pid + "/stat")
	return stat != "" && !strings.Contains(stat, ") Z ")
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out until %s", what)
		}
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}
