package facts

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

// replay answers with a report, over a link with delays and from a host whose clock is off.
type replay struct {
	engine.Observer
	report                  string
	connect, oneWay, offset time.Duration
	commands                int
}

func (r *replay) Query(context.Context, engine.Command) (string, error) {
	if r.commands++; r.commands == 1 {
		time.Sleep(r.connect)
	}
	time.Sleep(r.oneWay)
	now := time.Now().Add(r.offset)
	time.Sleep(r.oneWay)
	return fmt.Sprintf("start:%d.%09d\n%send:%[1]d.%09[2]d\n", now.Unix(), now.Nanosecond(), r.report), nil
}

func sample(t *testing.T, name string) string {
	content, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func gather(t *testing.T, host engine.Observer) *Facts {
	t.Helper()
	f, err := Gather(t.Context(), host)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestGather(t *testing.T) {
	address := func(prefix, device string, mtu int) Address {
		return Address{netip.MustParsePrefix(prefix), device, mtu}
	}
	server := func(a string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(a)} }
	for name, want := range map[string]*Facts{
		"ubuntu": {
			Hostname: "Node-A", FQDN: "node-a.example.com", OS: OS{"ubuntu", "24.04", "Debian", "debian"},
			Machine: "x86_64", Arch: "amd64", Kernel: "6.8.0-45-generic", Glibc: "2.39", CPUs: 4, MemoryMB: 7941,
			Systemd: true, CgroupV2: true, AppArmor: true, Swap: true, Networkd: true, Services: []string{"ufw.service"},
			Addresses: []Address{
				address("198.51.100.7/24", "ens3", 1500), address("203.0.113.9/24", "ens3", 1500),
				address("10.0.0.5/16", "ens4", 1450), address("10.9.0.1/32", "tun0", 0),
			},
			DefaultRoute: address("203.0.113.9/24", "ens3", 1500),
			Resolvers:    server("127.0.0.53"), StubUpstreams: server("10.0.0.2"),
		},
		"rocky-without-ip": {
			Hostname: "db1", FQDN: "db1", OS: OS{"rocky", "9.4", "RedHat", "rhel centos fedora"},
			Machine: "aarch64", Arch: "arm64", Kernel: "5.14.0-427.el9.aarch64", Glibc: "2.34", CPUs: 2, MemoryMB: 1700,
			Systemd: true, CgroupV2: true, SELinux: "enforcing", Services: []string{"NetworkManager.service", "firewalld.service"},
			Addresses:    []Address{address("10.0.0.5/24", "eth0", 9001), address("192.168.1.4/24", "eth1", 1500), address("2001:db8::5/64", "eth0", 9001)},
			DefaultRoute: address("10.0.0.5/24", "eth0", 9001), DefaultRoute6: address("2001:db8::5/64", "eth0", 9001),
			Resolvers: server("10.0.0.2"),
		},
	} {
		got := gather(t, &replay{report: sample(t, name)})
		if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}),
			cmpopts.IgnoreFields(Facts{}, "Resolver", "Identity", "ClockOffset", "ClockError")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestIdentity(t *testing.T) {
	report := sample(t, "ubuntu")
	identity := gather(t, &replay{report: report}).Identity
	for part, same := range map[string]bool{"boot_id:5": false, "[4026531840": false, "inet 10.0.0.5": false, "inet 10.233.0.1": true} {
		if other := gather(t, &replay{report: strings.Replace(report, part, part+"1", 1)}); (other.Identity == identity) != same {
			t.Errorf("after a change of %q, the identity is %q; it was %q", part, other.Identity, identity)
		}
	}
}

func TestClockAllowsForDelay(t *testing.T) {
	for connect, commands := range map[time.Duration]int{0: 1, 8 * time.Second: 2} {
		synctest.Test(t, func(t *testing.T) {
			host := &replay{report: sample(t, "ubuntu"), connect: connect, oneWay: 100 * time.Millisecond, offset: -72 * time.Hour}
			if f := gather(t, host); f.ClockOffset != host.offset || f.ClockError != host.oneWay || host.commands != commands {
				t.Errorf("connecting takes %s: offset %s ± %s after %d commands", connect, f.ClockOffset, f.ClockError, host.commands)
			}
		})
	}
}

func TestNotLinux(t *testing.T) {
	if _, err := Gather(t.Context(), &replay{report: "uname:mac 23.0 arm64\n"}); err == nil || !strings.Contains(err.Error(), "Linux") {
		t.Errorf("error = %v", err)
	}
}

func TestScriptOnABareHost(t *testing.T) {
	h := stepstest.New(t)
	h.Write(map[string]string{
		"/proc/sys/kernel/random/boot_id": "b00t\n", "/usr/lib/os-release": "ID=ubuntu\n", "/sys/fs/selinux/enforce": "0",
		"/etc/resolv.conf": "nameserver 192.0.2.1", "/etc/systemd/system/multi-user.target.wants/a.service": "",
	})
	f := gather(t, h)
	if f.OS.Family != "Debian" || f.SELinux != "permissive" || len(f.Resolvers) != 1 || len(f.Services) != 1 ||
		f.CPUs == 0 || f.MemoryMB == 0 || f.Systemd || f.Swap || f.ClockOffset.Abs() > f.ClockError+time.Millisecond {
		t.Errorf("facts = %+v", f)
	}
}
