package timer

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/testkit"
)

func TestATimerComesAndGoes(t *testing.T) {
	host := stepstest.New(t)
	host.Stub("systemd-analyze", `for last; do :; done; [ "$last" != never ]`)
	host.Stub("systemctl", `case $* in
restart*) : > /run/active ;;
*stop*|*disable*) rm -f /run/active ;;
show*NeedDaemonReload*) [ ! -e /run/active ] || printf 'UnitFileState=enabled\nActiveState=active\nNeedDaemonReload=no\n' ;;
is-*) [ -e /run/active ] ;;
esac`)
	timer, files := Timer{Name: "job", Script: "/opt/job.sh"}, Files{Script: []byte("# ours\n"), Service: []byte("a"), Timer: []byte("b"), Calendar: "never"}
	_, err := timer.Install(files).Plan(t.Context(), host)
	testkit.Fails(t, err, `does not take the calendar "never" for job.timer`)

	files.Calendar = "daily"
	host.Converge(timer.Install(files))
	files.Timer = []byte("c")
	host.Changes("write /etc/systemd/system/job.timer\nstart job.timer", timer.Install(files))
	host.Sh("rm /run/active")
	host.Changes("start job.timer", timer.Install(files))

	host.Changes("", timer.RemoveOwn("# theirs"))
	host.Converge(timer.RemoveOwn("# ours"))
	host.Want("ls -A /opt /etc/systemd/system | grep job || :; [ ! -e /run/active ]", "")
}
