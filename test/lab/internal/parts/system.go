package parts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spray/spray/test/lab/internal/sys"
)

// The hosts' login, which has sudo.
const (
	User   = "lab"
	UserID = 1000
)

var (
	// barePackages are on every host, and hostPackages on those of the machine's own distribution.
	barePackages    = []string{"systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "procps", "netbase", "openssl"}
	hostPackages    = []string{"iproute2", "curl", "iptables", "nftables", "libseccomp2"}
	offeredPackages = []string{
		"iptables", "nftables", "conntrack", "socat", "ipset", "ipvsadm", "kmod", "libseccomp2",
		"ethtool", "apparmor", "ca-certificates", "iproute2", "curl",
	}
	imagePackages = []string{"nginx", "libnginx-mod-stream", "conntrack", "ipset"}
)

// downloadHook runs while the new root still has its package lists. With an empty status file apt
// fetches all dependencies, so the repository serves a host whatever has been removed from it.
const downloadHook = `set -e
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
fetch() { dir=$1; shift; mkdir -p "$dir/partial"; apt-get install --yes --download-only -o Dir::Cache::archives="$dir" "$@"; }
: > "$LAB_SCRATCH/status"
fetch "$LAB_SCRATCH/offered" -o Dir::State::status="$LAB_SCRATCH/status" $LAB_OFFERED
fetch "$LAB_OUT/debs" $LAB_IMAGES
cd "$LAB_OUT/debs"
apt-get download runc containerd`

// system holds rootfs, the hosts' shared root; apt, their repository; and debs, packages that other
// parts take programs from. All are of the machine's own distribution, from its own apt sources.
func system() part {
	return part{"system", func(ctx context.Context, j job) error {
		if err := bootstrap(ctx, j, "", include(hostPackages...), "--customize-hook="+downloadHook); err != nil {
			return err
		}
		return writeRepository(ctx, filepath.Join(j.scratch, "offered"), filepath.Join(j.out, "apt"))
	}}
}

// virtualSystem holds the rootfs of a host that boots a kernel of its own.
func virtualSystem() part {
	return part{"system-vm", func(ctx context.Context, j job) error {
		return bootstrap(ctx, j, "", include(hostPackages...), include("udev", "kmod", "linux-image-cloud-"+arch))
	}}
}

func include(packages ...string) string { return "--include=" + strings.Join(packages, ",") }

// bootstrap makes the job's rootfs, of that suite of Debian or else of the machine's own distribution.
func bootstrap(ctx context.Context, j job, debian string, options ...string) error {
	args, err := bootstrapArgs(ctx, debian, filepath.Join(j.out, "rootfs"))
	if err != nil {
		return err
	}
	// In a mount namespace of its own, a killed run leaves no /dev or /proc mounted in the cache.
	cmd := sys.Command(ctx, "unshare", slices.Concat([]string{"--mount", "mmdebstrap"}, options, args)...)
	cmd.Env = append(os.Environ(), "LAB_OUT="+j.out, "LAB_SCRATCH="+j.scratch,
		"LAB_OFFERED="+strings.Join(offeredPackages, " "), "LAB_IMAGES="+strings.Join(imagePackages, " "))
	if _, err := sys.Output(cmd); err != nil {
		return err
	}
	for _, pattern := range []string{"ssh/ssh_host_*", "apt/apt.conf.d/99mmdebstrap", "apt/sources.list.d/*", "resolv.conf"} {
		files, _ := filepath.Glob(filepath.Join(j.out, "rootfs/etc", pattern))
		for _, file := range files {
			if err := os.Remove(file); err != nil {
				return err
			}
		}
	}
	return nil
}

func bootstrapArgs(ctx context.Context, debian, root string) ([]string, error) {
	targets, err := aptTargets(ctx)
	if err != nil {
		return nil, err
	}
	suite, sources := distributionSources(targets)
	if suite == "" {
		// A fresh cloud image has no package lists yet.
		if err := sys.Run(ctx, "apt-get", "update"); err != nil {
			return nil, err
		}
		if targets, err = aptTargets(ctx); err != nil {
			return nil, err
		}
		if suite, sources = distributionSources(targets); suite == "" {
			return nil, errors.New("apt has no Debian or Ubuntu source on this machine, and the hosts are made from one")
		}
	}
	if debian != "" {
		suite, sources = debian, debianSources(targets, suite, debian)
	}
	args := []string{
		"--mode=root", "--variant=minbase", include(barePackages...),
		`--aptopt=APT::Sandbox::User "root"`,
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		fmt.Sprintf(`--customize-hook=chroot "$1" useradd --create-home --uid %d --user-group --shell /bin/bash %s`, UserID, User),
	}
	// mmdebstrap does not read the machine's apt configuration, which knows how to reach the sources.
	options, err := sys.Output(sys.Command(ctx, "apt-config", "dump", "--no-empty",
		"Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until", "Acquire::Check-Date"))
	if err != nil {
		return nil, err
	}
	for option := range strings.Lines(options) {
		args = append(args, "--aptopt="+strings.TrimSpace(option))
	}
	return slices.Concat(args, []string{suite, root}, sources), nil
}

func aptTargets(ctx context.Context) (string, error) {
	return sys.Output(sys.Command(ctx, "apt-get", "indextargets", "--format",
		"$(ORIGIN)|$(REPO_URI)|$(RELEASE)|$(COMPONENT)", "Identifier: Packages"))
}

// distributionSources picks the distribution's release, updates and security sources out of aptTargets.
func distributionSources(targets string) (suite string, sources []string) {
	for line := range strings.Lines(targets) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 4 || (f[0] != "Debian" && f[0] != "Ubuntu") || (f[3] != "main" && f[3] != "universe") {
			continue
		}
		release, pocket, _ := strings.Cut(f[2], "-")
		if pocket != "" && pocket != "updates" && pocket != "security" {
			continue
		}
		suite = cmp.Or(suite, release)
		if source := "deb " + strings.Join(f[1:], " "); release == suite && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return suite, sources
}

// debianSources returns another suite at the source of the machine's own. On Ubuntu there is none, and mmdebstrap takes its default.
func debianSources(targets, own, suite string) []string {
	for line := range strings.Lines(targets) {
		if f := strings.Split(strings.TrimSpace(line), "|"); len(f) == 4 && f[0] == "Debian" && f[2] == own {
			return []string{"deb " + f[1] + " " + suite + " main"}
		}
	}
	return nil
}
