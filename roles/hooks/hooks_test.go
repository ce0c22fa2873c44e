package hooks

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

var node = &spec.Host{Machine: spec.Machine{Name: "w1", NodeName: "node-1", Paths: layout.Paths{Bin: "/opt/bin"}}}

func script(name, text string) spec.Hook {
	return spec.Hook{Name: name, Command: text, Timeout: time.Minute}
}

func TestGuards(t *testing.T) {
	host := stepstest.New(t)
	creates, unless := script("a", `echo "$SPRAY_NODE" 'it'"'"'s' >> /tmp/a`), script("b", "echo b >> /tmp/b")
	creates.Creates, unless.Unless = "/tmp/a", "true\ngrep -q b /tmp/b"
	host.Changes("run the hook a\nrun the hook b", installSteps(node, []spec.Hook{creates, unless})...)
	host.Want("cat /tmp/a /tmp/b", "node-1 it's\nb")
}

func TestFailures(t *testing.T) {
	host := stepstest.New(t)
	host.Fails(installSteps(node, []spec.Hook{script("a", "echo why; (exit 3); : > /tmp/went-on")})[0], "status 3", "why")
	host.Want("ls /tmp", "")
	slow := script("a", "sleep 60")
	slow.Timeout = 100 * time.Millisecond
	host.Fails(installSteps(node, []spec.Hook{slow})[0], "more than 100ms")
}

func TestTheScriptIsInNoArgumentList(t *testing.T) {
	host := stepstest.New(t)
	// The sandbox's own shells do take their scripts as arguments, so this looks only at those that the hook starts.
	hook := script("a", "cat /proc/$$/cmdline /proc/$PPID/cmdline > /tmp/a; env >> /tmp/a # hunter2")
	hook.Creates = "/tmp/a"
	host.Converge(installSteps(node, []spec.Hook{hook})...)
	host.Want("grep -ac hunter2 /tmp/a || :", "0")
}

func upgradeTo(minor int) Upgrade {
	return Upgrade{From: release.Version{Major: 1, Minor: minor - 1}, To: release.Version{Major: 1, Minor: minor}, Containerd: release.Version{Major: 2}}
}

func TestUpgradeHooksFireOnceAndStayOwed(t *testing.T) {
	host := stepstest.New(t)
	hooks := spec.HostHooks{
		BeforeUpgrade: []spec.Hook{script("a", "echo before $SPRAY_KUBE_VERSION_FROM >> /tmp/log")},
		AfterUpgrade:  []spec.Hook{script("a", "echo after $SPRAY_KUBE_VERSION >> /tmp/log"), script("b", "[ -e /tmp/mended ]")},
	}
	all := func(u Upgrade) []engine.Step {
		return slices.Concat(u.beforeSteps(node, hooks), u.afterSteps(node, hooks))
	}
	latest := func(want Upgrade, wantOwed bool) {
		t.Helper()
		if got, owed, err := latestUpgrade(t.Context(), host); err != nil || got != want || owed != wantOwed {
			t.Errorf("latestUpgrade = %v, %t, %v; want %v, %t", got, owed, err, want, wantOwed)
		}
	}
	latest(Upgrade{}, false)
	for range 2 {
		if _, err := host.Try(all(upgradeTo(33))...); err == nil {
			t.Fatal("the failure went unnoticed")
		}
		latest(upgradeTo(33), true)
	}
	host.Sh(": > /tmp/mended")
	host.Changes("run the hook b", all(upgradeTo(33))...)
	latest(upgradeTo(33), false)
	host.Converge(all(upgradeTo(34))...)
	host.Want("cat /tmp/log", "before 1.32.0\nafter 1.33.0\nbefore 1.33.0\nafter 1.34.0")
}

func TestACommandOutlivesItsRunAndIsNotRepeated(t *testing.T) {
	host := stepstest.New(t)
	steps := upgradeTo(33).beforeSteps(node, spec.HostHooks{BeforeUpgrade: []spec.Hook{script("a", "echo began >> /tmp/log; until [ -e /tmp/go ]; do sleep 0.05; done")}})
	host.Converge(steps[0])
	changes, err := steps[1].Plan(t.Context(), host)
	if err != nil || len(changes) != 1 {
		t.Fatal(changes, err)
	}
	killed, kill := context.WithCancel(t.Context())
	ended := make(chan error, 2)
	go func() { _ = changes[0].Apply(killed, host); ended <- nil }()
	host.Sh("until [ -e /tmp/log ]; do sleep 0.05; done")
	kill()
	go func() { ended <- changes[0].Apply(t.Context(), host) }()
	host.Sh(": > /tmp/go")
	for range 2 {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}
	host.Want("cat /tmp/log", "began")
}
