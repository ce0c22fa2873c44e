package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spray/spray/test/lab/internal/sys"
)

const bootTimeout = 2 * time.Minute

func (l *Lab) hostPath(h host, elem ...string) string {
	return l.path("hosts", h.name(), filepath.Join(elem...))
}

// systemd is the host's first process, or a virtual machine's emulator.
func (l *Lab) systemd(h host) process { return recorded(l.hostPath(h, "init.json")) }

// boot starts a host, unless it runs, and returns once it takes logins.
func (l *Lab) boot(ctx context.Context, h host, s state) error {
	if l.systemd(h).alive() {
		return nil
	}
	// A host that shut itself down, or whose boot was cut short, has left its network and its mounts.
	if err := l.powerOff(ctx, h); err != nil {
		return err
	}
	var err error
	if s.virtual(h) {
		err = l.bootVirtual(ctx, h, s)
	} else if err = l.launch(ctx, h, s); err == nil {
		err = awaitLogins(ctx, l.systemd(h))
	}
	if err != nil {
		console, _ := os.ReadFile(l.hostPath(h, "console.log"))
		err = fmt.Errorf("boot: %w\n%s", err, sys.Tail(string(console)))
	}
	return err
}

func (l *Lab) launch(ctx context.Context, h host, s state) error {
	if err := l.mountDisk(ctx, h, s); err != nil {
		return err
	}
	if err := l.connect(ctx, h, s); err != nil {
		return err
	}
	spec, err := l.containerSpec(h, s)
	if err != nil {
		return err
	}
	if err := writeJSON(l.hostPath(h, "config.json"), spec); err != nil {
		return err
	}
	console, err := os.Create(l.hostPath(h, "console.log"))
	if err != nil {
		return err
	}
	pidFile := l.hostPath(h, "init.pid")
	cmd := sys.Command(ctx, "runc", "--root", l.hostPath(h, "runc"), "run", "--detach", "--pid-file", pidFile, "--bundle", l.hostPath(h), h.name())
	cmd.Stdout, cmd.Stderr = console, console
	// runc acts on variables such as NOTIFY_SOCKET, which are meant for the caller.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	if err := errors.Join(cmd.Run(), console.Close()); err != nil {
		return fmt.Errorf("runc: %w", err)
	}
	return l.recordInit(h, pidFile)
}

func (l *Lab) recordInit(h host, pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	p, _ := findProcess(pid)
	return writeJSON(l.hostPath(h, "init.json"), p)
}

var (
	sshListener  = regexp.MustCompile(`:0016 0+:0000 0A `)
	socketsInUse = regexp.MustCompile(`TCP6?: inuse [1-9]`)
)

// awaitLogins does not wait for the end of the boot, since etcd's unit may be waiting for other hosts.
func awaitLogins(ctx context.Context, systemd process) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	proc := fmt.Sprintf("/proc/%d/", systemd.PID)
	err := sys.Await(ctx, func() (bool, error) {
		if !systemd.alive() {
			return false, errors.New("the host's first process ended")
		}
		// The lists of sockets are costly: for each, the kernel walks its table of all namespaces.
		count4, _ := os.ReadFile(proc + "net/sockstat")
		count6, _ := os.ReadFile(proc + "net/sockstat6")
		if !socketsInUse.Match(append(count4, count6...)) || sys.Exists(proc+"root/run/nologin") {
			return false, nil
		}
		v4, _ := os.ReadFile(proc + "net/tcp")
		v6, _ := os.ReadFile(proc + "net/tcp6")
		return sshListener.Match(append(v4, v6...)), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("sshd takes no logins after %s; see `lab exec HOST -- journalctl -b`", bootTimeout)
	}
	return err
}

// powerOff works on a host in any state. The cable goes first, so that no peer sees a connection close.
func (l *Lab) powerOff(ctx context.Context, h host) error {
	cable := l.disconnect(ctx, h)
	l.halt(h)
	if err := errors.Join(destroyCgroups(ctx, l.cgroupName(h)), l.systemd(h).kill(ctx)); err != nil {
		return err
	}
	return errors.Join(cable,
		unmount(l.hostPath(h, "root")), unmount(l.hostPath(h, "netns")),
		removeUnmounted(l.hostPath(h, "runc")), os.RemoveAll(l.hostPath(h, "init.json")), os.RemoveAll(l.rebootRequest(h)))
}

// halt kills a host's first process. The rest dies with it, before systemd can restart anything or log a word.
func (l *Lab) halt(h host) {
	if systemd := l.systemd(h); systemd.alive() {
		_ = syscall.Kill(systemd.PID, syscall.SIGKILL) // it may just have ended
	}
}

// removeUnmounted deletes a directory after detaching all that is mounted in it. A killed runc leaves a mount too.
func removeUnmounted(dir string) error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for _, point := range mountsUnder(string(table), resolve(dir)) {
		if err := unmount(point); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}

func mountsUnder(table, dir string) []string {
	var points []string
	for line := range strings.Lines(table) {
		if f := strings.Fields(line); len(f) > 1 && strings.HasPrefix(f[1], dir+"/") {
			points = append(points, f[1])
		}
	}
	return points
}
