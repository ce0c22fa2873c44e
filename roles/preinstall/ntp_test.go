package preinstall

import (
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/kubelet"
)

// systemd keeps each running unit as a file in /tmp/up. A unit does not start while /tmp/broken exists.
const systemd = `for unit; do :; done; mkdir -p /tmp/up; unit=/tmp/up/${unit%.service}
case $1 in
show) if [ -e $unit ]; then printf 'ActiveState=active\nUnitFileState=enabled\n'; else echo ActiveState=inactive; fi ;;
is-active) [ -e $unit ] ;;
stop) rm -f $unit ;;
restart) if [ -e /tmp/broken ]; then rm -f $unit; else : > $unit; fi ;;
esac`

func timeHost(t *testing.T, os facts.OS, n NTP) (*stepstest.Sandbox, *spec.Host) {
	t.Parallel()
	host := stepstest.New(t, "cut")
	host.Stub("systemctl", systemd)
	host.Stub("journalctl", "echo Could not parse")
	host.Write(map[string]string{"/tmp/up/systemd-timesyncd": ""})
	_, h := worker(facts.Facts{OS: os})
	Of(h).NTP = &n
	return host, h
}

var debian12 = facts.OS{ID: "debian", Version: "12", Family: "Debian"}

func TestChronyTakesOverAndGivesItsSettingsBack(t *testing.T) {
	host, h := timeHost(t, debian12, NTP{Managed: true, Servers: []string{"ntp.example iburst"}, AlwaysSteps: true, Zone: "Asia/Tokyo"})
	host.Write(map[string]string{"/etc/chrony/chrony.conf": "own\n", zoneName: "Etc/UTC\n", zoneDir + "/Etc/UTC": "", zoneDir + "/Asia/Tokyo": ""})
	host.Sh("ln -s " + zoneDir + "/Etc/UTC " + localtime)
	host.Stub("apt-get", `case $* in *--simulate) echo "Remv systemd-timesyncd [252]" ;; *--no-remove*) exit 100 ;; *) : > /usr/bin/chronyd ;; esac`)
	host.Changes("install chrony\nlink /etc/localtime to /usr/share/zoneinfo/Asia/Tokyo\nwrite /etc/timezone\nwrite /etc/chrony/chrony.conf\n"+
		"stop systemd-timesyncd.service\nstart chrony.service", keepTime(h, false)...)
	host.Want("grep -v '^#' /etc/chrony/chrony.conf", "server ntp.example iburst\ndriftfile /var/lib/chrony/drift\nmakestep 1.0 -1\nrtcsync")

	Of(h).NTP.Zone = "Asia/Tokio"
	host.Fails(keepTime(h, false)[1], "no time zone Asia/Tokio")

	if got := host.Converge(leaveTime()); !strings.HasSuffix(got, "have the time daemon read its configuration") {
		t.Errorf("turning it off did %q", got)
	}
	host.Want("cat /etc/chrony/chrony.conf /etc/timezone; readlink /etc/localtime; ls /tmp/up", "own\nEtc/UTC\n/usr/share/zoneinfo/Etc/UTC\nchrony")
}

func TestNoOtherPackageIsRemovedForADaemon(t *testing.T) {
	host, h := timeHost(t, debian12, NTP{})
	host.Stub("apt-get", `case $* in *--simulate) printf 'Remv systemd-timesyncd\nRemv other:amd64\n' ;; *--no-remove*) echo remove is disabled >&2; exit 100 ;; esac`)
	host.Fails(keepTime(h, false)[0], "remove is disabled")
}

func TestEachDistributionsDaemon(t *testing.T) {
	host, h := timeHost(t, debian12, NTP{})
	redHat, ubuntu := facts.OS{ID: "rocky", Version: "9.4", Family: "RedHat"}, facts.OS{ID: "ubuntu", Version: "22.04", Family: "Debian"}
	for _, c := range []struct {
		os        facts.OS
		n         NTP
		has, want string
	}{
		{debian12, NTP{}, "", "chrony chrony.service /etc/chrony/chrony.conf"},
		{debian12, NTP{Package: "ntp"}, "", "ntpsec ntpsec.service /etc/ntpsec/ntp.conf"},
		{debian12, NTP{}, "ntpq ntpkeygen", "ntpsec ntpsec.service /etc/ntpsec/ntp.conf"},
		{ubuntu, NTP{}, "ntpq", "ntp ntp.service /etc/ntp.conf"},
		{ubuntu, NTP{WantsNTPD: true}, "", "ntp ntp.service /etc/ntp.conf"},
		{ubuntu, NTP{Package: "chrony"}, "ntpq", "chrony chrony.service /etc/chrony/chrony.conf"},
		{redHat, NTP{}, "chronyd ntpq", "chrony chronyd.service /etc/chrony.conf"},
		{redHat, NTP{Package: "ntpsec"}, "chronyd", "ntpsec ntpd.service /etc/ntp.conf"},
	} {
		host.Sh("cd /usr/bin; rm -f chronyd ntpq ntpkeygen; for p in " + c.has + "; do : > $p; done")
		h.Facts.OS, Of(h).NTP = c.os, &c.n
		d, err := chooseDaemon(t.Context(), host, h)
		if got := d.need.Deb + " " + string(d.unit) + " " + d.config.Path; got != c.want || err != nil {
			t.Errorf("%+v: %s, %v", c, got, err)
		}
	}
	n := &NTP{Servers: []string{"pool.example iburst", "2001:db8::1"}, AlwaysSteps: true, Restrict: []string{"::1"}, Interfaces: []string{"ignore wildcard"}}
	const want = configHead + "driftfile /var/lib/ntpsec/ntp.drift\ntinker panic 0\npool pool.example iburst\nserver 2001:db8::1\n" +
		"restrict default kod limited nomodify noquery\nrestrict ::1\ninterface ignore wildcard\n"
	if got := string(ntpd(n, true, true).config.Content); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestADaemonThatDidNotStartIsStartedByTheNextRun(t *testing.T) {
	host, h := timeHost(t, debian12, NTP{Managed: true, Force: true, Servers: []string{"ntp.example"}})
	host.Stub("chronyd", "[ ! -e /tmp/up/chrony ] && : > /tmp/set")
	host.Write(map[string]string{"/tmp/broken": "", "/tmp/up/chrony": ""})
	host.Fails(keepTime(h, false)[1], "does not run", "Could not parse")
	host.Sh("rm /tmp/broken /tmp/set; : > /tmp/up/chrony")
	host.Changes("set the clock from the time servers\nrestart chrony.service", keepTime(h, false)...)
	host.Want("ls /tmp/set", "/tmp/set")
}

func TestAClockThatIsFarOffMustBeSet(t *testing.T) {
	host, h := timeHost(t, debian12, NTP{Force: true})
	host.Stub("chronyd", "echo No suitable source >&2; exit 1")
	host.Stub("date", "echo 1000.0")
	host.Fails(keepTime(h, false)[1], "No suitable source", "--skip-gate clock")
	host.Want("ls /tmp/up", "chrony")
	host.Fails(checkClock(h, nil), "behind that of the machine that runs spray")
	if _, err := host.Try(keepTime(h, true)...); err != nil {
		t.Errorf("with the gate skipped: %v", err)
	}
}

func TestClocksThatWillBeSetAreNoReference(t *testing.T) {
	var hosts []*spec.Host
	for _, offset := range []time.Duration{time.Hour, time.Hour, 0} {
		_, h := worker(facts.Facts{ClockOffset: offset})
		Of(h).NTP, hosts = &NTP{Force: true}, append(hosts, h)
	}
	if ReferenceClock(hosts) != hosts[2] || ReferenceClock(hosts[:2]) != nil || SetsClock(hosts[2]) {
		t.Error("the hosts that are an hour ahead count")
	}
}

func TestSmallSettingsGoOnAndOff(t *testing.T) {
	host, h := timeHost(t, debian12, NTP{})
	const state = "cat /etc/fstab; cat /etc/gai.conf /etc/profile.d/* /etc/apt/apt.conf.d/* 2>/dev/null | grep -v '^#'; ls /etc/systemd/system"
	host.Write(map[string]string{fstab: "/swap none swap sw 0 0\n"})
	h.ControlPlane = true
	spec.SetPart(h, Settings{PreferIPv4: true, HoldKernel: true, KubectlAlias: "k", Masks: []string{"locksmithd.service"}})
	host.Converge(extras(h), swap(h))
	host.Want("set +e; "+state, disabled+"/swap none swap sw 0 0\nprecedence ::ffff:0:0/96 100\nalias k=kubectl\nUnattended-Upgrade::Package-Blacklist:: \"linux-\";\nlocksmithd.service\nswap.target")
	spec.SetPart(h, Settings{})
	spec.SetPart(h, kubelet.Settings{})
	host.Converge(extras(h), swap(h))
	host.Want("set +e; "+state, "/swap none swap sw 0 0")
}
