package ssh

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
)

func TestSudo(t *testing.T) {
	for _, password := range []string{"", ` p@ss "\w$rd`} {
		for _, terminal := range []bool{false, true} {
			t.Run(fmt.Sprintf("password=%t,terminal=%t", password != "", terminal), func(t *testing.T) {
				f := newFixture(t)
				f.sudo(t, password, terminal)
				f.withSFTP()
				f.host.BecomePassword = password + "\n" // as a block in YAML gives it
				c := f.conn()
				data, path := noise(2*smallFile), filepath.Join(t.TempDir(), "file")
				must(t, c.Upload(t.Context(), path, bytes.NewReader(data)))
				var back bytes.Buffer
				must(t, c.Download(t.Context(), path, &back))
				res, err := c.Exec(t.Context(), engine.Command{Script: "cat", Stdin: data})
				if must(t, err); !bytes.Equal(res.Stdout, data) || !bytes.Equal(back.Bytes(), data) {
					t.Error("the bytes came back changed")
				}
				log := readFile(f.bin + "/log")
				if log == "" || strings.Contains(log, "p@ss") || terminal != (f.terminals.Load() == 2) {
					t.Errorf("%d terminals; sudo's log:\n%s", f.terminals.Load(), log)
				}
				if c.Close() != nil || !f.clean() {
					t.Error("files are left")
				}
			})
		}
	}
}

func TestSudoThatDoesNotAsk(t *testing.T) {
	f := newFixture(t)
	f.sudo(t, "", false)
	f.host.BecomePassword = "echo unused"
	run(t, f.conn(), "true")
}

func TestRootNeedsNoSudo(t *testing.T) {
	f := newFixture(t)
	f.tool(t, "sudo", "exit 1")
	run(t, f.conn(), "true")
}

func TestWrongSudoPasswordIsSentOnce(t *testing.T) {
	f := newFixture(t)
	f.sudo(t, "right", false)
	f.host.BecomePassword, f.tune.failureTTL = "wrong", 0
	c := f.conn()
	for range 3 {
		wantUnreachable(t, c, "node1", "sudo rejected the password", "-K")
	}
	if n := strings.Count(readFile(f.bin+"/log"), "attempt"); n != 1 {
		t.Errorf("%d attempts", n)
	}
}

func TestNoRootShell(t *testing.T) {
	f := newFixture(t)
	f.sudo(t, "right", true)
	wantUnreachable(t, f.conn(), "admin@127.0.0.1", "a password is required", "-K")

	f.tool(t, "sudo", `echo "admin is not in the sudoers file." >&2; exit 1`)
	wantUnreachable(t, f.conn(), "not in the sudoers file", "log in as root")

	f.tool(t, "sudo", `shift; exec "$@"`)
	f.tune.runDir = "/nonexistent"
	wantUnreachable(t, f.conn(), "mkdir", "/nonexistent")

	f.tool(t, "login", `echo "Please login as the user ubuntu"; exec cat >/dev/null`)
	f.shell, f.options.Timeout = filepath.Join(f.bin, "login"), 2*time.Second
	wantUnreachable(t, f.conn(), "no answer within 2s", "Please login as the user ubuntu")
}
