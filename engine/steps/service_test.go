package steps

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

// fakeProcess "runs" by copying its configuration to /run/app. On a bad one it crashes at every look.
type fakeProcess struct{}

func (fakeProcess) Status(ctx context.Context, host engine.Observer) (Status, error) {
	out, err := host.Query(ctx, engine.Command{Script: `! grep -qs bad /run/app || echo >> /run/crashes; [ ! -e /run/app ] || grep -c '' /run/crashes || :`})
	restarts, _ := strconv.Atoi(strings.TrimSpace(out))
	return Status{Running: out != "", Current: out != "", Restarts: restarts}, err
}

func (fakeProcess) Restart() engine.Command {
	return engine.Command{Script: ": > /run/crashes; cp /etc/app.conf /run/app"}
}

func (fakeProcess) Log(context.Context, engine.Observer) string { return "its last words" }

func app(config string) Service {
	return Service{
		Name: "app", Process: fakeProcess{}, Timeout: time.Minute,
		Files: Files{{Path: "/etc/app.conf", Content: []byte(config)}},
		Healthy: func(ctx context.Context, host engine.Observer) error {
			_, err := host.Query(ctx, engine.Command{Script: "grep -q good /run/app"})
			return err
		},
	}
}

func runningApp(t *testing.T) *stepstest.Sandbox {
	t.Parallel()
	h := stepstest.New(t, "curl")
	h.Stub("systemd-run", "")
	h.Changes("write /etc/app.conf\nstart app", app("good 1"))
	return h
}

// dieBeforeRestart applies all of a plan but its last change.
func dieBeforeRestart(t *testing.T, h *stepstest.Sandbox, s Service) {
	changes, err := s.Plan(t.Context(), h)
	if err != nil || changes[len(changes)-1].Kind != engine.Disruptive {
		t.Fatalf("plan = %+v, %v; want it to end in a restart", changes, err)
	}
	for _, change := range changes[:len(changes)-1] {
		if err := change.Apply(t.Context(), h); err != nil {
			t.Fatal(err)
		}
	}
}

func TestServiceRestartsForItsInputs(t *testing.T) {
	h := runningApp(t)
	s := app("good 2")
	h.Changes("write /etc/app.conf\nrestart app", s)
	s.Programs = []Download{program(t, "v2")}
	h.Converge(s.Programs[0])
	h.Changes("install "+s.Programs[0].ID+"\nrestart app", s)
	h.Want("cat /run/app; echo; ls -A /etc; ls -A /opt/bin", "good 2\napp.conf\nsystemd\ntool")

	if err := OweRestart("app").Apply(t.Context(), h); err != nil {
		t.Fatal(err)
	}
	h.Changes("restart app", s)
	h.Sh("rm /run/app")
	h.Changes("start app", s)
}

func TestServiceOwesARestartAfterACrash(t *testing.T) {
	h := runningApp(t)
	dieBeforeRestart(t, h, app("good 2"))
	h.Changes("restart app", app("good 2"))
	h.Want("cat /run/app; echo; ls -A /etc", "good 2\napp.conf\nsystemd")
}

func TestServiceRollsBack(t *testing.T) {
	h := runningApp(t)
	bad := app("bad")
	bad.Files = append(bad.Files, File{Path: "/etc/extra"})
	h.Fails(bad, "keeps crashing", "its last words", "back on its last good files")
	h.Want("cat /run/app; echo; ls -A /etc", "good 1\napp.conf\nsystemd")
	h.Changes("", app("good 1"))
}

func TestHostRollsBackWhenTheRunDies(t *testing.T) {
	h := runningApp(t)
	dieBeforeRestart(t, h, app("bad"))
	h.Sh("sh " + entry(unitsDir, "app.watch"))
	h.Changes("", app("good 1"))
}

// The second run must not take the first one's unconfirmed files for good ones.
func TestServiceRollsBackAfterACrash(t *testing.T) {
	h := runningApp(t)
	dieBeforeRestart(t, h, app("bad"))
	h.Fails(app("bad"), "back on its last good files")
	h.Changes("", app("good 1"))
}

// A static pod is stopped by taking its manifest away, which only a write brings back.
func TestStopIsToldOnlyOfWhatWillBeWritten(t *testing.T) {
	h := runningApp(t)
	s := app("good 2")
	s.Stop = func(ctx context.Context, host engine.Target, writes []string) error {
		_, err := host.Run(ctx, engine.Command{Script: "rm -f " + engine.QuoteAll(writes)})
		return err
	}
	dieBeforeRestart(t, h, s)
	h.Changes("restart app", s)
	h.Want("cat /etc/app.conf", "good 2")
}

func TestOneWayServiceStays(t *testing.T) {
	h := runningApp(t)
	bad := app("bad")
	bad.OneWay = true
	h.Fails(bad, "keeps crashing")
	h.Want("cat /etc/app.conf", "bad")
}

func TestOneWayServiceGoesBackOnlyIfItMay(t *testing.T) {
	h := runningApp(t)
	h.Calls()
	bad, refusal := app("bad"), error(nil)
	bad.OneWay, bad.MayGoBack = true, func(context.Context, engine.Observer) error { return refusal }
	h.Fails(bad, "keeps crashing", "back on its last good files")
	h.Want("cat /run/app; echo; ls -A /etc", "good 1\napp.conf\nsystemd")
	if watchers := h.Calls(); watchers != "" {
		t.Errorf("the host would go back without asking: %s", watchers)
	}
	refusal = errors.New("it has migrated")
	h.Fails(bad, "keeps crashing", "it has migrated")
	h.Want("cat /etc/app.conf", "bad")
}
