package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spray/spray/test/lab/internal/parts"
	"github.com/spray/spray/test/lab/internal/sys"
)

const (
	emulator = "qemu-system-x86_64"
	// virtualBootTimeout allows for a machine without KVM.
	virtualBootTimeout = 10 * time.Minute
)

func (s state) virtual(h host) bool { return s.VirtualRootFS != "" && h == host{controlPlane, 1} }

// makeVirtualDisks turns a provisioned root into a disk, and adds one for swap.
func (l *Lab) makeVirtualDisks(ctx context.Context, h host, s state, root string) error {
	network := fmt.Sprintf("[Match]\nName=eth0\n[Link]\nMTUBytes=%d\n[Network]\nAddress=%s%s\nGateway=%s\n", s.MTU, h.ip(), prefixLength, bridgeIP)
	swap := l.hostPath(h, "disk", "swap.img")
	return errors.Join(
		sys.WriteFile(filepath.Join(root, "etc/systemd/network/eth0.network"), network, 0o644),
		os.Symlink("/lib/systemd/system/systemd-networkd.service", filepath.Join(root, "etc/systemd/system/multi-user.target.wants/systemd-networkd.service")),
		sys.WriteFile(filepath.Join(root, "etc/fstab"), "/dev/vda / ext4 defaults 0 0\n/dev/vdb none swap sw 0 0\n", 0o644),
		sys.WriteFile(filepath.Join(root, "etc/hosts"), "127.0.0.1 localhost\n127.0.1.1 "+h.name()+"\n", 0o644), // as Debian's installer leaves it
		sys.Run(ctx, "mkfs.ext4", "-qF", "-d", root, l.hostPath(h, "disk", "root.img"), "12G"),
		os.WriteFile(swap, nil, 0o600), os.Truncate(swap, 256<<20), sys.Run(ctx, "mkswap", "--quiet", swap))
}

func (l *Lab) bootVirtual(ctx context.Context, h host, s state) error {
	if err := l.mountDisk(ctx, h, s); err != nil {
		return err
	}
	err := ip(ctx, l.netns(), "tuntap add "+h.name()+" mode tap", fmt.Sprintf("link set %s mtu %d master %s up", h.name(), s.MTU, bridgeName))
	if err != nil {
		return err
	}
	drive := func(name string) string {
		return "if=virtio,format=raw,cache=unsafe,file=" + l.hostPath(h, "disk", name)
	}
	pidFile, cpu := l.hostPath(h, "init.pid"), bestProcessor()
	_, err = sys.Output(inNamespace(ctx, l.netns(), emulator, "-nodefaults", "-display", "none", "-daemonize", "-pidfile", pidFile,
		"-accel", cpu.accelerator, "-cpu", cpu.model, "-smp", "2", "-m", "3072",
		"-kernel", filepath.Join(s.VirtualRootFS, "vmlinuz"), "-initrd", filepath.Join(s.VirtualRootFS, "initrd.img"),
		"-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet "+cpu.kernelOptions, "-serial", "file:"+l.hostPath(h, "console.log"),
		"-drive", drive("root.img"), "-drive", drive("swap.img"), "-device", "virtio-rng-pci",
		"-nic", "tap,script=no,downscript=no,model=virtio-net-pci,ifname="+h.name()+",mac="+h.mac()))
	if err == nil {
		err = l.recordInit(h, pidFile)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, virtualBootTimeout)
	defer cancel()
	return sys.Await(ctx, func() (bool, error) {
		if !l.systemd(h).alive() {
			return false, errors.New("the virtual machine ended")
		}
		time.Sleep(time.Second)
		login := l.overSSH(h, "true")
		return sys.Run(ctx, login[0], login[1:]...) == nil, nil
	})
}

type processor struct{ accelerator, model, kernelOptions string }

// bestProcessor is KVM only with the hardware's support: a paravirtual /dev/kvm hangs on a stock kernel.
func bestProcessor() processor {
	processors, _ := os.ReadFile("/proc/cpuinfo") // without it, emulation
	if regexp.MustCompile(`\b(vmx|svm)\b`).Match(processors) && unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil {
		return processor{accelerator: "kvm", model: "host"}
	}
	// The kernel distrusts an emulated TSC and falls back on the HPET, whose reads then take half of its time.
	return processor{"tcg,thread=multi", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt", "tsc=reliable clocksource=tsc mitigations=off"}
}

// overSSH is the command line that runs a command as root in a virtual machine, to which there is no other way.
func (l *Lab) overSSH(h host, command ...string) []string {
	line := []string{"nsenter", "--net=" + l.netns(), "ssh", "-F", "none", "-i", l.path("key"), "-o", "BatchMode=yes", "-o", "LogLevel=error",
		"-o", "ConnectTimeout=60", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", parts.User + "@" + h.ip().String(), "sudo"}
	for _, word := range command {
		line = append(line, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return line
}
