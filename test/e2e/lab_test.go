//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/kubernetes"
)

const (
	bridge         = "10.77.0.1"
	defaultVersion = "1.34.3"
)

// leftUp names a lab that was left for inspection. The machine has room for only one.
var leftUp string

// shape is the machines of a lab. All of them boot; the inventory says which are meant for the cluster.
type shape struct {
	name                         string
	controlPlanes, etcd, workers int
	mtu                          int
	diskGB                       int      // with 0, the hosts share the machine's disk
	versions                     []string // on the mirror; the first is the inventory's
	with                         []string // optional parts on the mirror, as for `lab up --with`
	systems                      []string // other kinds of host, as for `lab up --system`
	virtual                      bool     // cp1 is a virtual machine
	ipv6                         bool     // the hosts have IPv6 addresses too
	stacked                      bool     // in a cluster of Kubespray's, kubeadm runs etcd on the control planes
	ini                          bool     // the inventory is INI, with the old group names
	only                         []string // the machines of one cluster, in a lab that has several
}

type lab struct {
	shape
	owner *testing.T
	bin   string
	// dir has the inventory, and base is LAB_DIR.
	dir, base string
	reused    bool
	// operator, if set, is who runs spray.
	operator string
	// memberName, if set, gives the name of a host's etcd member, which is otherwise the host's own.
	memberName func(host string) string
	netns      *os.File
	client     kubernetes.Interface
}

// newLab boots blank hosts, and enters all of them in the inventory.
func newLab(t *testing.T, s shape) *lab {
	t.Helper()
	if leftUp != "" {
		t.Skipf("the lab %s is still up", leftUp)
	}
	if os.Geteuid() != 0 {
		t.Fatal("the lab needs root")
	}
	bin, err := filepath.Abs("../../bin")
	must(t, err)
	for _, program := range []string{"spray", "lab"} {
		if _, err := os.Stat(filepath.Join(bin, program)); err != nil {
			t.Fatalf("%v; run make build", err)
		}
	}
	base, err := filepath.Abs(cmp.Or(os.Getenv("LAB_DIR"), filepath.Join(os.TempDir(), "spray-e2e")))
	must(t, err)
	if s.versions == nil {
		s.versions = []string{defaultVersion}
	}
	l := &lab{shape: s, owner: t, bin: bin, base: base, dir: filepath.Join(base, s.name)}
	l.reused = os.Getenv("E2E_REUSE") == "1" && l.command(t.Context(), "run", "--", "true").Run() == nil
	t.Cleanup(l.leave)
	if !l.reused {
		up := []string{"up", "--control-planes", strconv.Itoa(s.controlPlanes), "--workers", strconv.Itoa(s.workers),
			"--mtu", strconv.Itoa(cmp.Or(s.mtu, 1500)), "--disk", strconv.Itoa(s.diskGB), "--kube-version", s.versions[0]}
		if s.etcd > 0 {
			up = append(up, "--etcd", strconv.Itoa(s.etcd))
		}
		if len(s.versions) > 1 {
			up = append(up, "--also", strings.Join(s.versions[1:], ","))
		}
		if s.ipv6 {
			up = append(up, "--ipv6")
		}
		if s.virtual {
			up = append(up, "--vm")
		}
		if len(s.systems) > 0 {
			up = append(up, "--system", strings.Join(s.systems, ","))
		}
		if len(s.with) > 0 {
			up = append(up, "--with", strings.Join(s.with, ","))
		}
		l.do(t, "down")
		l.do(t, up...)
		l.enlist(t, l.hosts()...)
		l.setVars(t, "quick", "etcd_election_timeout: 2500\ndrain_retry_delay_seconds: 2\nkubeadm_init_timeout: 180s\n")
	}
	l.openNetwork(t)
	return l
}

func (l *lab) leave() {
	t := l.owner
	if l.netns != nil {
		_ = l.netns.Close() // it was only read
	}
	if !l.reused && (!t.Failed() || os.Getenv("E2E_KEEP") != "1") {
		l.do(t, "down")
		return
	}
	leftUp = l.name
	t.Logf("the lab is still up:\n  export LAB_DIR=%s LAB_NAME=%s\n  %[3]s/lab run -- spray status -i %[4]s\n"+
		"  %[3]s/lab exec cp1 -- kubectl --kubeconfig /etc/kubernetes/admin.conf get pods -A\n  %[3]s/lab down",
		l.base, l.name, l.bin, l.inventory())
}

// step runs one link of the test's chain.
func (l *lab) step(name string, test func(t *testing.T)) {
	l.owner.Helper()
	if !l.owner.Run(name, test) {
		l.owner.FailNow()
	}
}

func (l *lab) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(l.bin, "lab"), args...)
	cmd.Env = append(os.Environ(), "LAB_DIR="+l.base, "LAB_NAME="+l.name)
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// do runs one of the lab's own commands. It has no deadline, since the first `up` builds Kubernetes.
func (l *lab) do(t *testing.T, args ...string) {
	t.Helper()
	began := time.Now()
	if out, err := l.command(context.Background(), args...).CombinedOutput(); err != nil {
		t.Fatalf("lab %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	t.Logf("lab %s: %s", strings.Join(args, " "), since(began))
}

// publish puts a file on the mirror, at <original host>/<original path>, and returns its address there.
func (l *lab) publish(t *testing.T, path, content string) string {
	t.Helper()
	l.write(t, filepath.Join("files", path), content)
	return "http://" + bridge + ":8080/" + path
}

// try runs a script as root on a host, and returns its standard output.
func (l *lab) try(host, script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := l.command(ctx, "exec", host, "--", "sh", "-ec", script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %s: %w\n%s%s", host, script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (l *lab) sh(t *testing.T, host, script string) string {
	t.Helper()
	out, err := l.try(host, script)
	must(t, err)
	return out
}

// arrange runs a script now, and another that undoes it when the test ends.
func (l *lab) arrange(t *testing.T, host, script, undo string) {
	t.Helper()
	l.sh(t, host, script)
	t.Cleanup(func() { l.sh(t, host, undo) })
}

// put writes a file on a host. The content ends with a newline.
func (l *lab) put(t *testing.T, host, path, content string) {
	t.Helper()
	l.sh(t, host, fmt.Sprintf("mkdir -p %s; cat >%s <<'END'\n%sEND", filepath.Dir(path), path, content))
}

// openNetwork takes the operator's network namespace from a process that is inside it.
func (l *lab) openNetwork(t *testing.T) {
	t.Helper()
	cmd := l.command(t.Context(), "run", "--", "sh", "-c", "echo; exec cat")
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	if _, err = io.ReadFull(stdout, make([]byte, 1)); err == nil {
		l.netns, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", cmd.Process.Pid))
	}
	must(t, errors.Join(err, stdin.Close(), cmd.Wait()))
}

// inNetwork opens a socket in the lab's network, where it then stays.
func inNetwork[T any](l *lab, open func() (T, error)) (socket T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer func() { _ = home.Close() }()
		if err = unix.Setns(int(l.netns.Fd()), unix.CLONE_NEWNET); err != nil {
			return
		}
		socket, err = open()
		// A thread that cannot go back stays locked, and so ends with the goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return socket, err
}

// dial takes only addresses: a name would be resolved on another thread, outside the lab.
func (l *lab) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("%s is no address in the lab", address)
	}
	dialer := net.Dialer{Timeout: time.Second}
	return inNetwork(l, func() (net.Conn, error) { return dialer.DialContext(ctx, network, address) })
}

// listen opens a port on the bridge, for the length of the test.
func (l *lab) listen(t *testing.T, port string) net.Listener {
	t.Helper()
	listener, err := inNetwork(l, func() (net.Listener, error) { return net.Listen("tcp4", bridge+":"+port) })
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}
