package reboot

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/spray/spray/engine/steps/stepstest"
)

type link struct{ expected, regained int }

func (l *link) Expect(breaks bool)           { l.expected += map[bool]int{true: 1, false: -1}[breaks] }
func (l *link) Forget()                      {}
func (l *link) Regain(context.Context) error { l.regained++; return nil }

func machine(t *testing.T, systemctl string) (*stepstest.Sandbox, *link, Step) {
	host, l := stepstest.New(t), &link{}
	host.Write(map[string]string{bootIDFile: "first\n"})
	host.Stub("systemctl", systemctl)
	return host, l, Step{Link: l, Timeout: 10 * time.Second}
}

func TestAHostRebootsOnceUntilTheCommandEnds(t *testing.T) {
	host, l, step := machine(t, "date +%N > "+bootIDFile)
	host.Changes("reboot", step)
	if *l != (link{1, 1}) {
		t.Errorf("the link: %+v", *l)
	}
	host.Converge(clearMark())
	host.Want("ls /var/lib", "")
	host.Changes("reboot", step)

	// A command that was given up yesterday excuses no host.
	host.Sh("echo first $(( $(date +%s) - 90000 )) > " + markFile)
	host.Changes("reboot", step)
}

func TestARefusedRebootIsStillOwed(t *testing.T) {
	host, l, step := machine(t, "echo Operation inhibited >&2; exit 1")
	host.Fails(step, "Operation inhibited")
	if *l != (link{}) {
		t.Errorf("the link: %+v", *l)
	}
	host.Stub("systemctl", "echo second > "+bootIDFile)
	if summaries, err := host.Try(step); err != nil || !slices.Equal(summaries, []string{"reboot"}) {
		t.Errorf("the next run: %q, %v", summaries, err)
	}
}

func TestAHostThatStaysUpFails(t *testing.T) {
	host, _, step := machine(t, ":")
	step.Timeout = 2 * time.Second
	host.Fails(step, "to boot", "console")
}
