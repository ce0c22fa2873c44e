package steps

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
)

func TestPurgeUnmountsFirst(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh(`mkdir -p /srv/volume/inner "/var/lib/k/pod one/v"; echo data > /srv/volume/f
mount --bind /srv/volume "/var/lib/k/pod one/v"; mount -t tmpfs none "/var/lib/k/pod one/v/inner"`)
	h.Changes("delete /var/lib/k", Purge{Paths: []string{"/var/lib/k", "/var/lib/absent"}})
	h.Want("cat /srv/volume/f; ls /var/lib", "data")
}

func TestPurgeStopsAtABusyMount(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh(`mkdir -p /srv/volume /var/lib/k/v; echo data > /srv/volume/f; : > /var/lib/k/state; mount --bind /srv/volume /var/lib/k/v
cd /var/lib/k/v; sleep 100 >/dev/null 2>&1 &`)
	h.Fails(Purge{Paths: []string{"/var/lib/k"}}, "/var/lib/k/v is still mounted")
	h.Want("cat /srv/volume/f; ls /var/lib/k", "data\nstate\nv")
}

func TestPurgeKeepsTheOperatorsArrangement(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh(`mkdir -p /var/lib/disk /srv/moved; mount -t tmpfs none /var/lib/disk; ln -s /srv/moved /var/lib/link
mkdir /var/lib/disk/lost+found; : > /var/lib/disk/.hidden; : > /srv/moved/f`)
	h.Converge(Purge{Paths: []string{"/var/lib/disk", "/var/lib/link"}})
	h.Want("ls -A /var/lib/disk; ls -A /var/lib/link/; mountpoint -q /var/lib/disk", "lost+found")
}

func TestPurgeStrikesTheLedger(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Write(map[string]string{"/etc/k/old": "old", "/etc/x-1": "old", "/etc/y": ""})
	h.Converge(Files{{Path: "/etc/k/old"}, {Path: "/etc/x-1"}})
	h.Write(map[string]string{"/etc/x-2": ""})
	h.Changes("delete /etc/x-*\ndelete /etc/k", Purge{Paths: []string{"/etc/k", "/etc/x-*"}})
	h.Changes("", Restore{Paths: []string{"/"}})
	h.Want("ls /etc", "systemd\ny")
}

func TestPurgeRefuses(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh("ln -s /etc /var/lib/sly")
	for _, p := range []string{"", "/", "/etc", "var/lib", "/var/lib/../../etc", "/*/lib", "/var/lib/sly"} {
		h.Fails(Purge{Paths: []string{p}}, "refusing")
	}
}
