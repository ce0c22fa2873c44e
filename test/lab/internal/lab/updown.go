package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spray/spray/test/lab/internal/parts"
	"github.com/spray/spray/test/lab/internal/sys"
)

// marker shows that a directory is a lab's, and may be deleted with it.
const marker = ".made-by-lab"

// Shape is the hosts and the network of a new lab.
type Shape struct {
	ControlPlanes, Etcd, Workers, MTU, DiskGB int
	IPv6                                      bool
	// Systems has the kind of each host that does not run the machine's distribution, by name, and under "" that of the rest.
	Systems map[string]string
}

// Check refuses a shape that the lab cannot make.
func (s Shape) Check() error {
	for _, c := range []struct {
		flag             string
		value, low, high int
	}{
		{"control-planes", s.ControlPlanes, 1, controlPlane.limit},
		{"etcd", s.Etcd, 0, etcdMember.limit},
		{"workers", s.Workers, 0, worker.limit},
		{"mtu", s.MTU, 576, 9000},
		{"disk", s.DiskGB, 0, 1000},
	} {
		if c.value < c.low || c.value > c.high {
			return fmt.Errorf("--%s is %d, and must be from %d to %d", c.flag, c.value, c.low, c.high)
		}
	}
	for name := range s.Systems {
		if _, err := parseHost(name); name != "" && err != nil {
			return err
		}
	}
	return nil
}

// checkInotify refuses more hosts than can boot: one that gets no inotify instance hangs without a word.
func checkInotify(hosts int) error {
	const blankHost = 4
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances")
	if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && limit < hosts*blankHost {
		return fmt.Errorf("%d hosts need at least %d inotify instances, and fs.inotify.max_user_instances is %d", hosts, hosts*blankHost, limit)
	}
	return nil
}

func (s Shape) hosts() []host {
	var hosts []host
	add := func(r role, count int) {
		for n := 1; n <= count; n++ {
			hosts = append(hosts, host{r, n})
		}
	}
	add(controlPlane, s.ControlPlanes)
	add(etcdMember, s.Etcd)
	add(worker, s.Workers)
	return hosts
}

// CheckFree refuses a lab that is up, or whose directory holds something else.
func (l *Lab) CheckFree() error {
	if sys.Exists(l.runtime) {
		return fmt.Errorf("a lab is up in %s: run `lab down` first, or choose another --name", l.dir)
	}
	if entries, _ := os.ReadDir(l.dir); len(entries) > 0 && !sys.Exists(filepath.Join(l.dir, marker)) {
		return fmt.Errorf("%s holds files that are not a lab's: move them, or choose another --name", l.dir)
	}
	return nil
}

// Up makes the lab. If that fails, nothing of it is left.
func (l *Lab) Up(ctx context.Context, shape Shape, kit parts.Kit) error {
	if err := errors.Join(l.CheckFree(), checkInotify(len(shape.hosts())), os.MkdirAll(runtimeRoot, 0o700)); err != nil {
		return err
	}
	// Of two that race to here, one fails.
	if err := os.Mkdir(l.runtime, 0o700); err != nil {
		return err
	}
	if err := l.create(ctx, shape, kit); err != nil {
		return errors.Join(err, l.Down(context.WithoutCancel(ctx)))
	}
	return nil
}

func (l *Lab) create(ctx context.Context, shape Shape, kit parts.Kit) error {
	s := state{RootFS: kit.RootFS, VirtualRootFS: kit.VirtualRootFS, MTU: shape.MTU, DiskGB: shape.DiskGB, ControlPlaneEtcd: shape.Etcd == 0, ControlPlaneNode: shape.Workers == 0, Docker: kit.Docker, IPv6: shape.IPv6, Workers: shape.Workers}
	s.Systems = map[string]parts.System{}
	for name, kind := range shape.Systems {
		s.Systems[name] = kit.Systems[kind]
	}
	key := filepath.Join(l.dir, "id_ed25519")
	vars, err := groupVars(kit.Pins, kit.Catalog.Checksums, key, l.knownHosts(), cgroupV1() && (s.VirtualRootFS == "" || len(shape.hosts()) > 1))
	if err != nil {
		return err
	}
	err = errors.Join(
		os.RemoveAll(l.dir),
		sys.WriteFile(filepath.Join(l.dir, marker), "", 0o644),
		sys.WriteFile(l.Inventory(), emptyInventory, 0o644),
		sys.WriteFile(filepath.Join(l.dir, "group_vars/all/lab.yml"), vars, 0o644),
		sys.WriteFile(l.knownHosts(), "", 0o644),
		newKey(ctx, key, "ed25519"),
		sys.Run(ctx, "cp", key+".pub", l.path("authorized_keys")),
		sys.Run(ctx, "cp", key, l.path("key")),
		os.Mkdir(l.path("bin"), 0o755),
		os.Symlink(kit.Kubectl, l.path("bin", "kubectl")),
		writeJSON(l.path("catalog.json"), kit.Catalog),
		l.createNetwork(ctx, s),
		writeJSON(l.path("state.json"), s))
	if err != nil {
		return err
	}
	if err := errors.Join(l.startDaemon("serve"), l.startDaemon("mirror")); err != nil {
		return err
	}
	return l.add(ctx, shape.hosts(), s)
}

// Down removes whatever there is of the lab. It trusts no record, so it also works after a crash.
func (l *Lab) Down(ctx context.Context) error {
	// First, so that it boots no host meanwhile.
	if err := l.stopDaemon(ctx, "serve"); err != nil {
		return err
	}
	hosts, err := l.allHosts()
	if err != nil {
		return err
	}
	// All at once: on a full machine the hosts that still run would starve those that are dying.
	for _, h := range hosts {
		l.halt(h)
	}
	err = l.onHosts(ctx, hosts, func(h host) error {
		if err := l.powerOff(ctx, h); err != nil {
			return err
		}
		return l.eraseDisk(h)
	})
	if err := errors.Join(err, l.stopDaemon(ctx, "delay"), l.stopDaemon(ctx, "mirror"), l.killOperators(ctx)); err != nil {
		return err
	}
	if err := removeUnmounted(l.runtime); err != nil {
		return err
	}
	if sys.Exists(filepath.Join(l.dir, marker)) {
		return os.RemoveAll(l.dir)
	}
	return nil
}

func (l *Lab) allHosts() ([]host, error) {
	entries, err := os.ReadDir(l.path("hosts"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var hosts []host
	for _, e := range entries {
		if h, err := parseHost(e.Name()); err == nil {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}
