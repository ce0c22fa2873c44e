package lab

import (
	_ "embed"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

//go:embed boot.sh
var bootScript string

// hostCapabilities leaves out SYS_TIME, SYS_MODULE and SYS_RAWIO, which would reach the machine.
var hostCapabilities = map[string]uintptr{
	"AUDIT_CONTROL": unix.CAP_AUDIT_CONTROL, "AUDIT_READ": unix.CAP_AUDIT_READ, "AUDIT_WRITE": unix.CAP_AUDIT_WRITE,
	"BLOCK_SUSPEND": unix.CAP_BLOCK_SUSPEND, "BPF": unix.CAP_BPF, "CHECKPOINT_RESTORE": unix.CAP_CHECKPOINT_RESTORE,
	"CHOWN": unix.CAP_CHOWN, "DAC_OVERRIDE": unix.CAP_DAC_OVERRIDE, "DAC_READ_SEARCH": unix.CAP_DAC_READ_SEARCH,
	"FOWNER": unix.CAP_FOWNER, "FSETID": unix.CAP_FSETID, "IPC_LOCK": unix.CAP_IPC_LOCK, "IPC_OWNER": unix.CAP_IPC_OWNER,
	"KILL": unix.CAP_KILL, "LEASE": unix.CAP_LEASE, "LINUX_IMMUTABLE": unix.CAP_LINUX_IMMUTABLE,
	"MAC_ADMIN": unix.CAP_MAC_ADMIN, "MAC_OVERRIDE": unix.CAP_MAC_OVERRIDE, "MKNOD": unix.CAP_MKNOD,
	"NET_ADMIN": unix.CAP_NET_ADMIN, "NET_BIND_SERVICE": unix.CAP_NET_BIND_SERVICE, "NET_BROADCAST": unix.CAP_NET_BROADCAST,
	"NET_RAW": unix.CAP_NET_RAW, "PERFMON": unix.CAP_PERFMON, "SETFCAP": unix.CAP_SETFCAP, "SETGID": unix.CAP_SETGID,
	"SETPCAP": unix.CAP_SETPCAP, "SETUID": unix.CAP_SETUID, "SYSLOG": unix.CAP_SYSLOG, "SYS_ADMIN": unix.CAP_SYS_ADMIN,
	"SYS_BOOT": unix.CAP_SYS_BOOT, "SYS_CHROOT": unix.CAP_SYS_CHROOT, "SYS_NICE": unix.CAP_SYS_NICE,
	"SYS_PACCT": unix.CAP_SYS_PACCT, "SYS_PTRACE": unix.CAP_SYS_PTRACE, "SYS_RESOURCE": unix.CAP_SYS_RESOURCE,
	"SYS_TTY_CONFIG": unix.CAP_SYS_TTY_CONFIG, "WAKE_ALARM": unix.CAP_WAKE_ALARM,
}

func capabilities() []string {
	var names []string
	for name, number := range hostCapabilities {
		if have, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, number, 0, 0, 0); err == nil && have == 1 {
			names = append(names, "CAP_"+name)
		}
	}
	return names
}

// containerSpec is a host as runc sees it.
func (l *Lab) containerSpec(h host, s state) (specs.Spec, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return specs.Spec{}, err
	}
	caps, kmsgMode := capabilities(), os.FileMode(0o644)
	var stores []specs.Mount
	for _, name := range s.imageStores() {
		stores = append(stores, specs.Mount{Type: "bind", Source: l.hostPath(h, "disk", name), Destination: "/var/lib/" + name, Options: []string{"bind"}})
	}
	// Real control planes have cores of their own. Among dozens of workers an equal share would starve them.
	shares := uint64(1024)
	if h.role != worker && s.Workers > 10 {
		shares *= 32
	}
	return specs.Spec{
		Version:  "1.0.2",
		Hostname: h.name(),
		Root:     &specs.Root{Path: l.hostPath(h, "root")},
		Process: &specs.Process{
			Args:         []string{"/bin/sh", "-c", bootScript},
			Env:          []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=runc"},
			Cwd:          "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: files.Max, Soft: files.Max}},
		},
		Mounts: append([]specs.Mount{
			mount("proc", "/proc", "nosuid", "noexec", "nodev"),
			mount("tmpfs", "/dev", "nosuid", "mode=755"),
			mount("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
			mount("tmpfs", "/dev/shm", "nosuid", "nodev", "mode=1777"),
			mount("mqueue", "/dev/mqueue", "nosuid", "noexec", "nodev"),
			mount("sysfs", "/sys", "nosuid", "noexec", "nodev", "ro"),
			mount("cgroup", "/sys/fs/cgroup", "nosuid", "noexec", "nodev", "rw"),
			mount("tmpfs", "/run", "nosuid", "nodev", "mode=755"),
		}, stores...),
		Linux: &specs.Linux{
			// A relative path keeps the host under the caller's limits.
			CgroupsPath: l.cgroupName(h),
			Devices:     []specs.LinuxDevice{{Path: "/dev/kmsg", Type: "c", Major: 1, Minor: 11, FileMode: &kmsgMode}},
			Resources:   &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}, CPU: &specs.LinuxCPU{Shares: &shares}},
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
				{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace},
				{Type: specs.NetworkNamespace, Path: l.hostPath(h, "netns")},
			},
		},
	}, nil
}

func mount(kind, at string, options ...string) specs.Mount {
	return specs.Mount{Type: kind, Source: kind, Destination: at, Options: options}
}
