package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spray/spray/test/lab/internal/sys"
)

// machineTools are the commands that the lab runs, and their packages.
var machineTools = map[string]string{
	"runc": "runc", "mmdebstrap": "mmdebstrap", "ip": "iproute2", "ssh-keygen": "openssh-client",
	"nsenter": "util-linux", "unshare": "util-linux", "mount": "mount", "mkfs.ext4": "e2fsprogs",
}

// CompletePath adds the directories that sudo and su are apt to leave out.
func CompletePath() error {
	dirs := strings.Split(os.Getenv("PATH"), ":")
	for _, dir := range []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/local/go/bin"} {
		if !slices.Contains(dirs, dir) && sys.Exists(dir) {
			dirs = append(dirs, dir)
		}
	}
	return os.Setenv("PATH", strings.Join(dirs, ":"))
}

// InstallTools installs the packages that the lab needs and the machine lacks.
func InstallTools(ctx context.Context, progress io.Writer, virtual bool) error {
	tools := maps.Clone(machineTools)
	if virtual {
		tools[emulator] = "qemu-system-x86"
	}
	var missing []string
	for tool, pkg := range tools {
		if _, err := exec.LookPath(tool); err != nil && !slices.Contains(missing, pkg) {
			missing = append(missing, pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("the lab needs Debian or Ubuntu, and their packages %s", strings.Join(missing, ", "))
	}
	_, _ = fmt.Fprintf(progress, "lab: installing %s on this machine with apt-get\n", strings.Join(missing, ", "))
	// One broken third-party source fails the update; that matters only if the install fails too.
	update := sys.Run(ctx, "apt-get", "update")
	cmd := sys.Command(ctx, "apt-get", append([]string{"install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"}, missing...)...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if _, err := sys.Output(cmd); err != nil {
		return errors.Join(update, err)
	}
	return nil
}
