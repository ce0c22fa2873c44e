package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/spray/spray/internal/ansiblecfg"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"spray": func() {
			ansiblecfg.SystemFile = filepath.Join(os.Getenv("HOME"), "etc-ansible.cfg") // each test has a home of its own
			status := Main(os.Args[1:], Build{Version: "v0.0.0-test", Commit: "0123456789abcdef"})
			savePeakMemory()
			os.Exit(status)
		},
	})
}

// Under the race detector a process would otherwise linger for a second.
const quickExit = "GORACE=atexit_sleep_ms=0"

// loopbackInventory is a valid cluster whose hosts are all at one port of this machine.
func loopbackInventory(address net.Addr) string {
	return fmt.Sprintf("[all:vars]\nansible_host=127.0.0.1\nansible_port=%d\n", address.(*net.TCPAddr).Port) +
		"[kube_control_plane]\ncp1\n[etcd]\ncp1\n[kube_node]\n" +
		// Other options make it another machine.
		"worker1 ansible_ssh_extra_args='-o HostKeyAlias=worker1'\n"
}

// closedInventory names a port that refuses, and that nothing else can take while the test runs.
func closedInventory(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = client.Close(), listener.Close() })
	return loopbackInventory(client.LocalAddr())
}

// TestScripts runs the transcripts in testdata. Each finds closed.ini in its directory.
func TestScripts(t *testing.T) {
	closed := closedInventory(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, quickExit, "HOME="+filepath.Join(env.WorkDir, ".home"))
			return os.WriteFile(filepath.Join(env.WorkDir, "closed.ini"), []byte(closed), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS COMMAND...
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if got := statusOf(ts.Exec(args[1], args[2:]...)); strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d, want %s", got, args[0])
				}
			},
			// document: standard output is one JSON value.
			"document": func(ts *testscript.TestScript, _ bool, _ []string) {
				if !json.Valid([]byte(ts.ReadFile("stdout"))) {
					ts.Fatalf("standard output is not one JSON document")
				}
			},
			// events: standard output is JSON lines, of which the last, and no other, is the recap.
			"events": func(ts *testscript.TestScript, _ bool, _ []string) {
				lines := strings.Split(strings.TrimSuffix(ts.ReadFile("stdout"), "\n"), "\n")
				for i, line := range lines {
					var e struct{ Event string }
					if ts.Check(json.Unmarshal([]byte(line), &e)); e.Event == "" || (e.Event == "recap") != (i == len(lines)-1) {
						ts.Fatalf("line %d of %d is the event %q", i+1, len(lines), e.Event)
					}
				}
			},
		},
	})
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}

func sprayCommand(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "spray", args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{quickExit, "HOME=" + cmd.Dir, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// spray runs the real command in an empty directory, and requires that exit status.
func spray(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd := sprayCommand(t, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if got := statusOf(cmd.Run()); got != status {
		t.Fatalf("spray %s: exit status %d, want %d\n%s%s", strings.Join(args, " "), got, status, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func mustHave(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "hosts.ini")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// fromRoot makes a path that is relative to the repository absolute.
func fromRoot(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../..", path))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestExamplesPassWithoutAWarning(t *testing.T) {
	examples, _ := filepath.Glob(fromRoot(t, "examples/*/hosts.*"))
	if dirs, _ := filepath.Glob(fromRoot(t, "examples/*")); len(examples) == 0 || len(examples) != len(dirs) {
		t.Fatalf("the inventories %v are not one for each of %v", examples, dirs)
	}
	for _, path := range examples {
		if _, stderr := spray(t, 0, "check", "-i", path); stderr != "" {
			t.Errorf("%s: %s", path, stderr)
		}
	}
}
