package facts

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// script prints lines of "source:text". One grep reads all the files, since processes are the cost.
const script = `echo "start:$(date +%s.%N)"
echo "uname:$(uname -nrm)"
echo "netns:$(readlink /proc/1/ns/net)"
echo "libc:$(getconf GNU_LIBC_VERSION 2>/dev/null)"
echo "cpus:$(nproc)"
for p in /run/systemd/system /sys/fs/cgroup/cgroup.controllers /run/systemd/netif/state /etc/systemd/system/multi-user.target.wants/*; do
	if [ -e "$p" ] || [ -L "$p" ]; then echo "exists:$p"; fi
done
if command -v ip >/dev/null; then
	{ ip -o address show; ip -o -4 route show default; } 2>/dev/null | sed 's/^/ip:/'
else
	set -- /proc/net/fib_trie /proc/net/route /proc/net/if_inet6
fi
grep -asH '' /usr/lib/os-release /etc/os-release /proc/sys/kernel/random/boot_id /proc/meminfo /proc/swaps \
	/etc/resolv.conf /run/systemd/resolve/resolv.conf /sys/fs/selinux/enforce /sys/module/apparmor/parameters/enabled \
	/sys/class/net/*/mtu "$@"
grep -asHv '^0\.0\.0\.0' /etc/hosts
echo "end:$(date +%s.%N)"`

// roughClock is the uncertainty beyond which the first command has probably paid for connecting.
const roughClock = 250 * time.Millisecond

// Gather asks a host for its facts. It changes nothing, and never waits on DNS.
func Gather(ctx context.Context, host engine.Observer) (*Facts, error) {
	out, offset, uncertainty, err := timed(ctx, host, script)
	if err != nil {
		return nil, err
	}
	f, err := parse(out)
	if err != nil {
		return nil, err
	}
	f.ClockOffset, f.ClockError = offset, uncertainty
	if uncertainty > roughClock {
		if _, offset, uncertainty, err = timed(ctx, host, `now=$(date +%s.%N); echo "start:$now"; echo "end:$now"`); err != nil {
			return nil, err
		}
		if uncertainty < f.ClockError {
			f.ClockOffset, f.ClockError = offset, uncertainty
		}
	}
	return f, nil
}

// report holds the script's lines by their source.
type report map[string][]string

func (r report) first(source string) string {
	if lines := r[source]; len(lines) > 0 {
		return strings.TrimSpace(lines[0])
	}
	return ""
}

// timed runs a script that reads the clock as it starts and ends. It did the first after it was
// sent and the second before its answer came, which bounds the offset on both sides.
func timed(ctx context.Context, host engine.Observer, script string) (r report, offset, uncertainty time.Duration, err error) {
	sent := time.Now()
	out, err := host.Query(ctx, engine.Command{Script: script})
	received := time.Now()
	if err != nil {
		return nil, 0, 0, err
	}
	r = report{}
	for line := range strings.Lines(out) {
		source, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		r[source] = append(r[source], text)
	}
	var readings [2]time.Time
	for i, source := range []string{"start", "end"} {
		sinceEpoch, err := time.ParseDuration(r.first(source) + "s")
		if err != nil {
			return nil, 0, 0, fmt.Errorf("its `date +%%s.%%N` printed %q: a host needs Linux with coreutils", r.first(source))
		}
		readings[i] = time.Unix(0, 0).Add(sinceEpoch)
	}
	most, least := readings[0].Sub(sent), readings[1].Sub(received)
	return r, least + (most-least)/2, (most - least).Abs() / 2, nil
}

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}

func parse(r report) (*Facts, error) {
	uname, bootID := strings.Fields(r.first("uname")), r.first("/proc/sys/kernel/random/boot_id")
	if len(uname) != 3 || bootID == "" {
		return nil, fmt.Errorf("it does not look like Linux with /proc mounted (`uname -nrm` printed %q)", r.first("uname"))
	}
	exists := func(p string) bool { return slices.Contains(r["exists"], p) }
	f := &Facts{
		Hostname: uname[0], Kernel: uname[1], Machine: uname[2],
		FQDN:          fqdn(uname[0], r["/etc/hosts"]),
		Arch:          architectures[uname[2]],
		OS:            parseOS(r),
		Glibc:         strings.TrimPrefix(r.first("libc"), "glibc "),
		Systemd:       exists("/run/systemd/system"),
		CgroupV2:      exists("/sys/fs/cgroup/cgroup.controllers"),
		SELinux:       map[string]string{"0": "permissive", "1": "enforcing"}[r.first("/sys/fs/selinux/enforce")],
		AppArmor:      r.first("/sys/module/apparmor/parameters/enabled") == "Y",
		Swap:          len(r["/proc/swaps"]) > 1,
		Networkd:      exists("/run/systemd/netif/state"),
		Resolvers:     Nameservers(strings.Join(r["/etc/resolv.conf"], "\n")),
		StubUpstreams: Nameservers(strings.Join(r["/run/systemd/resolve/resolv.conf"], "\n")),
	}
	f.CPUs, _ = strconv.Atoi(r.first("cpus"))
	for _, line := range r["/proc/meminfo"] {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "MemTotal:" {
			kB, _ := strconv.Atoi(fields[1])
			f.MemoryMB = kB / 1024
		}
	}
	for _, p := range r["exists"] {
		if strings.HasSuffix(path.Dir(p), ".wants") {
			f.Services = append(f.Services, path.Base(p))
		}
	}
	f.Addresses, f.DefaultRoute = parseNetwork(r)

	// Containers share a boot ID, and machines resumed from one snapshot share the namespace too.
	var addresses []string
	for _, a := range f.Addresses {
		addresses = append(addresses, a.Prefix.Addr().String())
	}
	slices.Sort(addresses)
	f.Identity = strings.Join(append([]string{bootID, r.first("netns")}, addresses...), " ")
	return f, nil
}

var families = map[string]string{
	"debian": "Debian", "ubuntu": "Debian",
	"rhel": "RedHat", "centos": "RedHat", "fedora": "RedHat", "amzn": "RedHat", "openEuler": "RedHat",
	"suse": "Suse", "opensuse": "Suse", "sles": "Suse",
	"arch": "Archlinux", "flatcar": "Flatcar", "gentoo": "Gentoo", "alpine": "Alpine",
}

func parseOS(r report) OS {
	lines := r["/etc/os-release"]
	if len(lines) == 0 {
		lines = r["/usr/lib/os-release"]
	}
	values := map[string]string{}
	for _, line := range lines {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = strings.Trim(value, `"'`)
	}
	os := OS{ID: values["ID"], Version: values["VERSION_ID"], Family: values["NAME"]}
	for _, id := range strings.Fields(os.ID + " " + values["ID_LIKE"]) {
		if family, known := families[id]; known {
			os.Family = family
			break
		}
	}
	return os
}

func fqdn(hostname string, hosts []string) string {
	for _, line := range hosts {
		line, _, _ = strings.Cut(line, "#")
		for _, name := range strings.Fields(line) {
			if short, _, long := strings.Cut(name, "."); long && strings.EqualFold(short, hostname) {
				return name
			}
		}
	}
	return hostname
}
