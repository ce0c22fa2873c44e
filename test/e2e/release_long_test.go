//go:build e2e && long

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const module = "github.com/spray/spray"

// succeed runs a command on this machine, and returns what it printed.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// freshClone has what is committed, not the working tree, and nothing beside it.
func freshClone(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	must(t, err)
	clone := filepath.Join(t.TempDir(), "spray")
	succeed(t, exec.Command("git", "clone", "--quiet", "file://"+root, clone))
	return clone
}

// TestPackages installs a cluster with the program from the .deb, and with that from `go install`.
func TestPackages(t *testing.T) {
	l := newLab(t, shape{name: "packages", controlPlanes: 1, workers: 1})
	clone := freshClone(t)
	commit := strings.TrimSpace(succeed(t, exec.Command("git", "-C", clone, "rev-parse", "--short=12", "HEAD")))
	installs := func(t *testing.T, program string) {
		contains(t, "the version", succeed(t, exec.Command(program, "--version")), "spray v", "commit "+commit)
		spray := func(args ...string) {
			cmd := l.command(t.Context(), append([]string{"run", "--", program}, args...)...)
			cmd.Dir = t.TempDir()
			succeed(t, cmd)
		}
		l.client = nil
		spray("cluster")
		l.wantNodes(t, l.hosts()...)
		spray("reset", "--yes")
		l.wantBlank(t, l.hosts()...)
	}
	l.step("deb", func(t *testing.T) {
		succeed(t, exec.Command("make", "-C", clone, "dist", "PLATFORMS=linux/"+runtime.GOARCH))
		succeed(t, exec.Command("sh", "-c", `cd "$0/dist" && sha256sum --check SHA256SUMS`, clone))
		// Into a root of its own, so that this machine's packages stay as they are.
		root := t.TempDir()
		succeed(t, exec.Command("sh", "-ec", `mkdir -p "$0/var/lib/dpkg"; : >"$0/var/lib/dpkg/status"; dpkg --root "$0" --install "$1"/dist/*.deb`, root, clone))
		for _, file := range []string{"man/man1/spray.1.gz", "bash-completion/completions/spray", "zsh/vendor-completions/_spray", "fish/vendor_completions.d/spray.fish"} {
			_, err := os.Stat(filepath.Join(root, "usr/share", file))
			must(t, err)
		}
		installs(t, filepath.Join(root, "usr/bin/spray"))
	})
	l.step("go_install", func(t *testing.T) {
		install, bin := exec.Command("go", "install", "-C", clone, module+"/cmd/spray"), t.TempDir()
		install.Env = append(os.Environ(), "GOBIN="+bin, "GOFLAGS=-buildvcs=auto") // Go's default, whatever this machine sets
		succeed(t, install)
		must(t, os.RemoveAll(clone))
		installs(t, filepath.Join(bin, "spray"))
	})
}

// TestRealHostsTest runs `make e2e-real` on the lab.
func TestRealHostsTest(t *testing.T) {
	l := newLab(t, shape{name: "real", controlPlanes: 1, workers: 2, versions: []string{"1.33.4", "1.34.3"}})
	// The lab's network has no way to Go's modules.
	succeed(t, exec.Command("go", "test", "-tags", "real", "-run", "^$", "../real"))
	life := func() *exec.Cmd {
		return l.command(t.Context(), "run", "--", "make", "-C", "../..", "--old-file", "build", "e2e-real", "INVENTORY="+l.inventory(), "E2E_UPGRADE_TO=1.34.3")
	}
	l.step("refuses_hosts_in_use", func(t *testing.T) {
		l.arrange(t, "worker2", "mkdir -p /var/lib/etcd/member", "rm -r /var/lib/etcd")
		out, _ := life().CombinedOutput() // it fails
		contains(t, "its output", string(out), "worker2: it has /var/lib/etcd/member", "FAIL")
		l.wantBlank(t, "cp1")
	})
	l.step("life", func(t *testing.T) {
		if out := succeed(t, life()); strings.Contains(out, "--- SKIP") {
			t.Errorf("it skipped a part:\n%s", out)
		}
		// This fails unless the reset has kept what the restore set aside.
		l.sh(t, "cp1", "rm -r /var/lib/etcd/member.aside-* /etc/kubernetes/ssl/*.aside-*")
		l.wantBlank(t, l.hosts()...)
	})
}

func TestDemo(t *testing.T) {
	if leftUp != "" {
		t.Skipf("the lab %s is still up", leftUp)
	}
	clone := freshClone(t)
	l := &lab{shape: shape{name: "demo"}, bin: filepath.Join(clone, "bin"), base: filepath.Join(clone, ".lab")}
	t.Cleanup(func() { l.do(t, "down") })
	succeed(t, exec.CommandContext(t.Context(), "make", "-C", clone, "demo"))
	contains(t, "what the demo's pod was answered", l.sh(t, "cp1", "kubectl --kubeconfig "+adminConf+" logs job/call"), "hello-")
}
