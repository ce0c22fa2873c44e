package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/spray/spray/test/lab/internal/parts"
	"github.com/spray/spray/test/lab/internal/sys"
)

// maskedUnits would act on the machine's kernel or devices, or disturb a test at a random time.
var maskedUnits = []string{
	// Each would take one of the machine's inotify instances.
	"systemd-ask-password-console.path", "systemd-ask-password-wall.path",
	"systemd-udevd.service", "systemd-udevd-control.socket", "systemd-udevd-kernel.socket", "systemd-udev-trigger.service",
	"systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount",
	"systemd-modules-load.service", "systemd-journald-audit.socket", "systemd-pstore.service", "systemd-remount-fs.service",
	"sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "dev-hugepages.mount", "apparmor.service",
	"sys-fs-fuse-connections.mount", "getty.target", "getty@.service", "getty-static.service", "console-getty.service",
	"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer",
}

// imageStores are the directories of /var/lib that need an ordinary file system, since overlays do not nest.
func (s state) imageStores() []string {
	if s.Docker {
		return []string{"containerd", "docker"}
	}
	return []string{"containerd"}
}

// mountDisk puts the host's own files over the shared root file system, and fills a new disk.
func (l *Lab) mountDisk(ctx context.Context, h host, s state) error {
	root, upper, work := l.hostPath(h, "root"), l.hostPath(h, "disk", "upper"), l.hostPath(h, "disk", "work")
	if err := l.limitDisk(ctx, h, s.DiskGB); err != nil {
		return err
	}
	// A volatile overlay leaves a mark in its work directory that forbids mounting it again.
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	dirs := []string{root, upper, work}
	for _, name := range s.imageStores() {
		dirs = append(dirs, l.hostPath(h, "disk", name))
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	// Without volatile (Linux 5.10), each power cut waits for a sync of the machine's whole file system.
	lower := s.system(h).RootFS
	if s.virtual(h) {
		lower = s.VirtualRootFS
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off", lower, upper, work)
	err := unix.Mount("overlay", root, "overlay", 0, options+",volatile")
	if errors.Is(err, unix.EINVAL) {
		err = unix.Mount("overlay", root, "overlay", 0, options)
	}
	if err != nil {
		return fmt.Errorf("mount an overlay of %s (%s must be on an ordinary file system): %w", lower, runtimeRoot, err)
	}
	done := l.hostPath(h, "disk", "provisioned")
	if sys.Exists(done) {
		return nil
	}
	adapt := adaptToContainer
	if s.virtual(h) {
		adapt = func(root string) error { return l.makeVirtualDisks(ctx, h, s, root) }
	}
	if err := l.provision(ctx, h, s.system(h), root); err != nil {
		return err
	}
	if err := adapt(root); err != nil {
		return err
	}
	return os.WriteFile(done, nil, 0o644)
}

// limitDisk gives a host a file system of its own, which a test can fill. It stays mounted until eraseDisk.
func (l *Lab) limitDisk(ctx context.Context, h host, gigabytes int) error {
	dir, image := l.hostPath(h, "disk"), l.hostPath(h, "disk.img")
	if gigabytes == 0 || sys.Exists(filepath.Join(dir, "lost+found")) {
		return nil
	}
	return errors.Join(
		os.MkdirAll(dir, 0o755),
		sys.Run(ctx, "mkfs.ext4", "-qF", "-m", "0", "-O", "^has_journal", image, fmt.Sprint(gigabytes, "G")),
		sys.Run(ctx, "mount", "-o", "loop,nobarrier,noinit_itable", image, dir))
}

func (l *Lab) eraseDisk(h host) error {
	return errors.Join(unmount(l.hostPath(h, "disk")), removeUnmounted(l.hostPath(h, "disk")), os.RemoveAll(l.hostPath(h, "disk.img")))
}

func (l *Lab) provision(ctx context.Context, h host, system parts.System, root string) error {
	login, err := os.ReadFile(l.path("authorized_keys"))
	if err != nil {
		return err
	}
	var machineID [16]byte
	_, _ = rand.Read(machineID[:]) // never fails
	ssh := "home/" + parts.User + "/.ssh"
	repository := "http://" + mirrorAddr + system.Repository
	sources, source := "etc/apt/sources.list", "deb [trusted=yes] "+repository+" ./\n"
	if system.RPM {
		sources, source = "etc/yum.repos.d/lab.repo", "[lab]\nname=lab\nbaseurl="+repository+"\ngpgcheck=0\n"
	}
	var errs []error
	for path, text := range map[string]string{
		"etc/hostname":           h.name() + "\n",
		"etc/hosts":              "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n",
		"etc/resolv.conf":        "nameserver " + bridgeIP + "\n",
		"etc/fstab":              "# <file system> <mount point> <type> <options> <dump> <pass>\n",
		"etc/machine-id":         fmt.Sprintf("%x\n", machineID),
		sources:                  source,
		ssh + "/authorized_keys": string(login),
	} {
		errs = append(errs, sys.WriteFile(filepath.Join(root, path), text, 0o644))
	}
	errs = append(errs, sys.WriteFile(filepath.Join(root, "etc/sudoers.d", parts.User), parts.User+" ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440))
	for _, path := range []string{ssh, ssh + "/authorized_keys"} {
		errs = append(errs, os.Chown(filepath.Join(root, path), parts.UserID, parts.UserID))
	}
	for _, kind := range []string{"ed25519", "ecdsa"} {
		errs = append(errs, newKey(ctx, filepath.Join(root, "etc/ssh/ssh_host_"+kind+"_key"), kind))
	}
	return errors.Join(errs...)
}

func adaptToContainer(root string) error {
	errs := []error{
		sys.WriteFile(filepath.Join(root, "etc/systemd/journald.conf.d/lab.conf"), "[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\n", 0o644),
		sys.WriteFile(filepath.Join(root, "etc/systemd/system.conf.d/lab.conf"), "[Manager]\nDefaultTimeoutStopSec=15s\n", 0o644),
		sys.WriteFile(filepath.Join(root, "usr/lib/systemd/system-shutdown/lab"), shutdownHook, 0o755),
	}
	for _, unit := range maskedUnits {
		path := filepath.Join(root, "etc/systemd/system", unit)
		errs = append(errs, os.RemoveAll(path), os.Symlink("/dev/null", path))
	}
	return errors.Join(errs...)
}

func newKey(ctx context.Context, path, kind string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return sys.Run(ctx, "ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "lab", "-f", path)
}
