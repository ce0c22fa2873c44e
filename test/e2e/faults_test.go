//go:build e2e

package e2e

import (
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// An operation is a command that a trial disturbs.
type operation struct {
	name string
	args []string
	// hosts are the inventory, and nodes the cluster once the command is through.
	hosts, nodes []string
	// points is about how many changes and waits it has, at any of which the fault may come.
	points int
}

// A fault befalls a run, at a host. It returns once things are as they were, or the run has ended.
type fault struct {
	name   string
	strike func(t *testing.T, l *lab, r *run, victim string)
	// survived says that the disturbed run itself must succeed.
	survived bool
}

var (
	killed = fault{name: "kill", strike: func(_ *testing.T, _ *lab, r *run, _ string) {
		_ = r.cmd.Process.Kill() // it may just have ended
	}}
	// All connections are reset.
	dropped = fault{name: "drop", survived: true, strike: func(t *testing.T, l *lab, _ *run, _ string) {
		var to []string
		for _, host := range l.hosts() {
			to = append(to, "dst "+address(host)+":22")
		}
		l.do(t, "run", "--", "ss", "--kill", "--tcp", "state", "established", strings.Join(to, " or "))
	}}
	// One connection falls silent, for long enough that spray gives it up, and the host its lock.
	silenced = fault{name: "silence", survived: true, strike: func(t *testing.T, l *lab, r *run, victim string) {
		rule := []string{"to", address(victim), "ipproto", "tcp", "dport", "22", "blackhole"}
		l.do(t, append([]string{"run", "--", "ip", "rule", "add"}, rule...)...)
		r.lasts(38 * time.Second)
		l.do(t, append([]string{"run", "--", "ip", "rule", "delete"}, rule...)...)
	}}
	rebooted = fault{name: "reboot", strike: func(t *testing.T, l *lab, _ *run, victim string) {
		l.do(t, "stop", victim)
		l.do(t, "start", victim)
	}}
	filled = fault{name: "fill", strike: func(t *testing.T, l *lab, r *run, victim string) {
		l.sh(t, victim, `fallocate -l $(( $(stat -f -c '%a * %S' /) - 4000000 )) /ballast || :; cat /dev/zero >>/ballast 2>/dev/null || :`)
		r.lasts(20 * time.Second)
		l.sh(t, victim, "rm /ballast")
	}}
)

// lasts waits until the run ends, or that long.
func (r *run) lasts(d time.Duration) {
	select {
	case <-r.ended:
	case <-time.After(d):
	}
}

func faultLab(t *testing.T, s shape) *lab {
	s.diskGB = 8
	l := newLab(t, s)
	// Else a node would take no pods for five minutes after its disk was full.
	l.setVars(t, "pressure", "kubelet_config_extra_args: {evictionPressureTransitionPeriod: 5s}\n")
	return l
}

// TestFaults has four fixed trials on a small cluster. TestManyFaults has the rest.
func TestFaults(t *testing.T) {
	l := faultLab(t, shape{name: "faults", controlPlanes: 1, workers: 2})
	all, two, struck := l.hosts(), without(l.hosts(), "worker2"), 0
	l.trial(1, rebooted, operation{"cluster", []string{"cluster"}, two, two, 150}, &struck)
	l.trial(1, dropped, operation{"scale", []string{"scale"}, all, all, 35}, &struck)
	l.trial(1, killed, operation{"remove", []string{"remove-node", "worker2", "--yes"}, all, two, 15}, &struck)
	l.trial(1, filled, operation{"reset", []string{"reset", "--yes"}, all, nil, 40}, &struck)
	t.Logf("%d faults struck", struck)
}

// trial disturbs a command at a point that follows from the seed. The same command must then converge, a third
// run change nothing, and no acknowledged write be lost. It counts a fault that comes before the run's end.
func (l *lab) trial(seed uint64, f fault, op operation, struck *int) {
	l.step(op.name+"_"+f.name, func(t *testing.T) {
		l.client = nil
		l.enlist(t, op.hosts...)
		defer l.explainFailure(t, op.hosts)
		noWriteLost := l.keepWriting(t)
		name := fnv.New64()
		_, _ = name.Write([]byte(op.name)) // a hash takes every write
		if _, at := l.disturb(t, rand.New(rand.NewPCG(seed, name.Sum64())), f, op); at != nil {
			*struck++
		}

		l.spray(t, exitDone, op.args...)
		if op.nodes == nil {
			l.wantBlank(t, op.hosts...)
		} else {
			l.wantNodes(t, op.nodes...)
			l.wantEtcd(t, withRole(op.nodes, "cp")...)
			l.wantBlank(t, without(op.hosts, op.nodes...)...)
		}
		unchanged := l.watch(t, files, op.hosts...)
		equal(t, "the changes of a third run", l.spray(t, exitDone, op.args...).recap(t).Changed, 0)
		unchanged()
		if op.nodes == nil {
			return
		}
		noWriteLost(t)
		// Nothing is left for another command either.
		l.enlist(t, op.nodes...)
		version := l.awaitHealth(t).Version
		l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code", "-e", "kube_version="+version)
	})
}

// disturb returns the run once it has ended, and the event after which the fault struck, or nil if it came too late.
func (l *lab) disturb(t *testing.T, random *rand.Rand, f fault, op operation) (*run, *event) {
	point, delay := random.IntN(op.points), time.Duration(random.IntN(400))*time.Millisecond
	r := l.start(t, slices.Concat(op.args, []string{"-o", "json"})...)
	var seen []event
	for ; len(seen) <= point; seen = r.eventsOf("change", "waited") {
		if r.lasts(20 * time.Millisecond); isClosed(r.ended) {
			break
		}
	}
	if r.lasts(delay); isClosed(r.ended) {
		t.Logf("the run ended after %d points, before point %d", len(seen), point)
		r.wait(t, exitDone)
		return r, nil
	}
	// Mostly the host that is being worked on, else a control plane.
	victim, controlPlanes := seen[point].Host, withRole(op.hosts, "cp")
	if other := controlPlanes[random.IntN(len(controlPlanes))]; random.IntN(3) == 0 || victim == "" {
		victim = other
	}
	t.Logf("fault: %s at %s, %s after point %d: %s", f.name, victim, delay, point, seen[point])
	f.strike(t, l, r, victim)
	if <-r.ended; f.survived {
		r.wait(t, exitDone)
	}
	t.Logf("the disturbed run: %s after %s and %d points", r.cmd.ProcessState, since(r.began), len(r.eventsOf("change", "waited")))
	return r, &seen[point]
}

// explainFailure logs the hosts' own account, which goes with the lab.
func (l *lab) explainFailure(t *testing.T, hosts []string) {
	for _, host := range hosts {
		if t.Failed() {
			said, _ := l.try(host, `df -h /; crictl ps -a 2>&1 | cut -c 30-140; for u in etcd containerd kubelet; do
	journalctl -u $u -n 200 -o short | grep -vE ' I[0-9]{4} |level=info|"level":"info"' | tail -n 6 | cut -c 1-500; done`) // whatever it gives
			t.Logf("%s:\n%s", host, said)
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
