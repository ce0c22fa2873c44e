package steps

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

var conntrack = Package{Needs: []Requirement{Program("sed", "sed", "sed"), Program("conntrack", "conntrack", "conntrack-tools")}}

const provide = ": > /usr/bin/conntrack"

func wantCalls(t *testing.T, h *stepstest.Sandbox, want string) {
	t.Helper()
	if got := regexp.MustCompile(` -o \S+| -\S+`).ReplaceAllString(h.Calls(), ""); got != want {
		t.Errorf("calls:\n%s\nwant:\n%s", got, want)
	}
}

func TestPackageWithoutAManager(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Fails(conntrack, "lacks conntrack,")
	h.Sh(provide)
	h.Changes("", conntrack)
}

func TestPackageRefreshesOnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Stub("apt-get", `case $1 in
update) : > /tmp/lists; echo "E: one repository is gone"; exit 100 ;;
*) [ -e /tmp/lists ] || { echo "E: Unable to locate package"; exit 100; }; `+provide+` ;;
esac`)
	h.Changes("install conntrack", conntrack)
	wantCalls(t, h, "apt-get install conntrack\napt-get update\napt-get install conntrack")
	h.Sh("rm /usr/bin/conntrack")
	h.Converge(conntrack)
	wantCalls(t, h, "apt-get install conntrack")
}

func TestPackageWithDNFAndAProxy(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Stub("dnf", `echo "$https_proxy $no_proxy" > /tmp/proxy`)
	p := conntrack
	p.HTTP = HTTP{SecureProxy: "http://me:it's@proxy", NoProxy: "a,b"}
	h.Fails(p, "still lacks conntrack")
	wantCalls(t, h, "dnf install conntrack-tools")
	h.Want("cat /tmp/proxy", "http://me:it's@proxy a,b")
	h.Stub("dnf", "echo 'Error: Unable to find a match'; exit 1")
	h.Fails(p, "Unable to find a match")
}

func TestPackageWaitsForTheLock(t *testing.T) {
	t.Parallel()
	for program, c := range map[string]struct{ complaint, holder string }{
		"apt-get": {"E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 812 (unattended-upgr)\nN: Be aware", "812 (unattended-upgr)"},
		"dnf":     {"metadata already locked by 812\n  The application with PID 812 is: dnf-automatic", "dnf-automatic"},
		"yum":     {"Existing lock /var/run/yum.pid: another copy is running as pid 812.", "pid 812"},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			h := stepstest.New(t)
			busy := "echo " + engine.Quote(c.complaint) + " >&2; exit 100"
			h.Stub(program, busy)
			impatient := conntrack
			impatient.LockTimeout = time.Millisecond
			h.Fails(impatient, "the package manager", c.holder)

			h.Stub(program, "[ -e /tmp/free ] || { : > /tmp/free; "+busy+"; }; "+provide)
			h.Converge(conntrack)
			if calls := h.Calls(); strings.Contains(calls, "update") {
				t.Errorf("a lock led to a refresh:\n%s", calls)
			}
		})
	}
}

func TestPackageOutlivesItsShell(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	// It ends the shell that started it, as a dropped connection would, and only then prints and works.
	h.Stub("dnf", `read -r _ _ _ _ _ session _ < /proc/$$/stat; [ "$session" = $$ ] || exit 1; kill -9 $PPID; echo working && `+provide)
	if _, err := h.Try(conntrack); err == nil {
		t.Error("the step did not notice that its shell died")
	}
	if err := engine.Await(t.Context(), "the package", time.Minute, func(ctx context.Context) error {
		_, err := h.Query(ctx, engine.Command{Script: "[ -e /usr/bin/conntrack ]"})
		return err
	}); err != nil {
		t.Error(err)
	}
}
