package staticpod

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

// deaf is a host on which nothing listens.
type deaf struct{ engine.Observer }

func (deaf) Dial(context.Context, string) (net.Conn, error) {
	return nil, errors.New("connection refused")
}

// showing is a host on which these processes have the marker.
type showing struct {
	deaf
	processes string
}

func (s showing) Query(context.Context, engine.Command) (string, error) { return s.processes, nil }

func TestRestartsAndLogComeFromTheNewestLog(t *testing.T) {
	host, p := stepstest.New(t, "cut", "touch"), &process{pod: "kube-apiserver", container: "kube-apiserver", marker: markerPrefix + "a"}
	const logs = "/var/log/pods/kube-system_kube-apiserver-cp1_"
	host.Write(map[string]string{
		logs + "new/kube-apiserver/2.log": "2020-01-01T00:00:00Z stderr F Error: unknown flag: --typo\n",
		logs + "old/kube-apiserver/9.log": "2020-01-01T00:00:00Z stderr F shutting down\n",
	})
	host.Sh("touch -d '-1 hour' " + logs + "old/*/*")
	host.Write(map[string]string{logs + "new/relay/0.log": "2020-01-01T00:00:00Z stderr F another container\n"})
	restarts := func(want int) {
		t.Helper()
		if s, err := p.Status(t.Context(), deaf{host}); err != nil || s.Running || s.Current || s.Restarts != want {
			t.Errorf("status = %+v, %v; want only %d restarts", s, err, want)
		}
	}
	restarts(0) // the logs are those of pods that are gone
	host.Sh("mkdir -p /var/lib/kubelet/pods/new")
	restarts(1) // only the one that is due
	if log := p.Log(t.Context(), host); !strings.HasSuffix(log, "2.log:\nError: unknown flag: --typo\n") {
		t.Errorf("log = %q", log)
	}
	host.Sh("touch -d '+1 hour' " + logs + "new/kube-apiserver/3.log")
	restarts(1) // a container that has yet to start has not crashed
	host.Sh("cd " + logs + "new/kube-apiserver; cp 2.log 3.log; touch -d '+1 hour' 3.log")
	restarts(2)
	host.Sh("cd " + logs + "new/kube-apiserver; rm 2.log; touch -d '+2 hours' 5.log")
	restarts(2) // 4 was made, and never started
}

func TestAProcessThatWasToldToEndIsNotTheNewOne(t *testing.T) {
	p := &process{pod: "nginx-proxy", marker: markerPrefix + "a"}
	current := func(processes string, want bool) {
		t.Helper()
		if s, err := p.Status(t.Context(), showing{processes: processes}); err != nil || s.Current != want {
			t.Errorf("with %q: %+v, %v; want current = %t", processes, s, err, want)
		}
	}
	current("", false)
	if script := p.Restart().Script; strings.Contains(script, "kill") {
		t.Errorf("the kubelet replaces a pod whose manifest has changed, but Restart runs %q", script)
	}
	current("/proc/41\n", true)
	if script := p.Restart().Script; !strings.Contains(script, "kill 41") {
		t.Errorf("Restart runs %q", script)
	}
	current("/proc/41\n", false)
	current("/proc/41\n/proc/97\n", true)
}

func TestEndAllEndsOnlyMarkedProcessesAndEtcdLast(t *testing.T) {
	host := stepstest.New(t)
	// Each program is a shell that notes its end. All in the sandbox share one root, so a mount namespace gives two of them the marker.
	host.Sh(`for program in etcd kube-apiserver other; do cp /bin/sh /usr/bin/$program; done
mkdir /pod; for d in usr .machine lib64 run dev; do mkdir /pod/$d; done; mkdir /pod` + markerPrefix + `a; ln -s usr/lib /pod/lib
loop='trap "sleep $1; echo $0 >> /run/ended; exit" TERM; : > /run/up-$0; while :; do sleep 0.05; done'
for run in 'etcd 0' 'kube-apiserver 0.5'; do
	setsid unshare --mount sh -c 'for d in usr .machine lib64 run dev; do mount --rbind /$d/ /pod/$d; done; exec unshare --root /pod "$1" -c "$0" "$@"' "$loop" $run >/dev/null 2>&1 &
done
setsid other -c "$loop" other 0 >/dev/null 2>&1 &
timeout 20 sh -c 'until [ -e /run/up-etcd ] && [ -e /run/up-kube-apiserver ] && [ -e /run/up-other ]; do sleep 0.05; done'`)
	host.Want(EndAll+"cat /run/ended", "kube-apiserver\netcd")
}
