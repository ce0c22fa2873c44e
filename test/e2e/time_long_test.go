//go:build e2e && long

package e2e

import (
	"encoding/binary"
	"net"
	"strconv"
	"testing"
	"time"
)

// TestTime has each time daemon set a virtual machine's clock, which is an hour ahead. It builds no cluster.
func TestTime(t *testing.T) {
	l := newLab(t, shape{name: "time", controlPlanes: 1, virtual: true, with: []string{"chrony", "ntpsec"}})
	l.serveTime(t)
	l.setVars(t, "quick", "ansible_ssh_extra_args: -o ConnectTimeout=120\n")
	const skew, onlyTime = "date -s '+1 hour'", "--tags=ntp"
	sets := func(daemon, unit string) func(*testing.T) {
		return func(t *testing.T) {
			l.setVars(t, "time", timeSettings+"ntp_force_sync_immediately: true\nntp_package: "+daemon+"\n")
			r := l.spray(t, exitDone, "cluster", onlyTime)
			r.says(t, "so it is set from the time servers first")
			equal(t, "the hosts whose clock was set", r.changed("set the clock"), []string{"cp1"})
			before := time.Now().Unix()
			now, err := strconv.ParseInt(l.sh(t, "cp1", "date +%s"), 10, 64)
			must(t, err)
			equal(t, "that the clock is right", before-2 <= now && now <= time.Now().Unix()+2, true)
			equal(t, unit, l.sh(t, "cp1", "systemctl is-active "+unit), "active")
			equal(t, "a second run's changes", l.spray(t, exitDone, "cluster", onlyTime).recap(t).Changed, 0)
		}
	}
	l.step("refused", func(t *testing.T) {
		// The packages' own files name servers outside the lab. These name none, so only spray can set the clock.
		l.put(t, "cp1", "/etc/chrony/chrony.conf", "rtcsync\n")
		l.put(t, "cp1", "/etc/ntpsec/ntp.conf", "restrict default ignore\n")
		l.sh(t, "cp1", skew)
		l.spray(t, exitFailed, "cluster", "--tags=preinstall").says(t, "ahead of that of the machine that runs spray", "ntp_force_sync_immediately")
	})
	l.step("chrony", sets("chrony", "chrony"))
	l.step("ntpsec", func(t *testing.T) {
		l.sh(t, "cp1", "systemctl stop chrony; "+skew)
		l.setVars(t, "ntpd", "ntp_filter_interface: true\nntp_interfaces: [ignore wildcard, listen "+address("cp1")+"]\n")
		sets("ntp", "ntpsec")(t)
		contains(t, "ntpd's servers", l.sh(t, "cp1", "ntpq -np"), bridge)
		equal(t, "ntpd's sockets on every address", l.sh(t, "cp1", "grep ' 00000000:007B ' /proc/net/udp || :"), "")
	})
}

// serveTime answers NTP requests on the bridge with this machine's time, for the length of the test.
func (l *lab) serveTime(t *testing.T) {
	t.Helper()
	conn, err := inNetwork(l, func() (net.PacketConn, error) { return net.ListenPacket("udp4", bridge+":123") })
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	const size, secondsFrom1900, serverMode = 48, 2208988800, 4
	stamp := func(packet []byte) []byte {
		now := time.Now()
		return binary.BigEndian.AppendUint64(packet, uint64(now.Unix()+secondsFrom1900)<<32|uint64(now.Nanosecond())<<32/1e9)
	}
	go func() {
		for request := make([]byte, 1024); ; {
			n, from, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			if n >= size {
				// The client's version and interval, stratum 1, a precision of a microsecond, no delay and no dispersion.
				answer := append([]byte{request[0]&0x38 | serverMode, 1, request[2], 0xec, 0, 0, 0, 0, 0, 0, 0, 0}, "LOCL"...)
				_, _ = conn.WriteTo(stamp(stamp(append(stamp(answer), request[40:size]...))), from) // a client asks again
			}
		}
	}()
}
