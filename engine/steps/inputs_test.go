package steps

import (
	"context"
	"testing"

	"github.com/spray/spray/engine"
)

// reading is the app with inputs. Its process is the one in /run/pid, and without that file there is none to ask.
func reading(in Inputs) Service {
	s := app("good 1")
	s.Inputs = in
	s.Outdated = func(ctx context.Context, host engine.Observer) ([]string, error) {
		return in.Changed(ctx, host, s.Name, engine.Sh("cat /run/pid 2>/dev/null"))
	}
	return s
}

func TestServiceRestartsForAFileThatItReads(t *testing.T) {
	h := runningApp(t)
	h.Write(map[string]string{"/etc/a b": "one"})
	s := reading(Inputs{Paths: []string{"/etc/a b", "/etc/systemd", "/etc/absent"}})
	h.Sh("rm /run/app")
	h.Changes("start app", s)

	h.Write(map[string]string{"/etc/a b": "one"})
	h.Changes("", s)
	h.Write(map[string]string{"/etc/a b": "two"})
	h.Changes("restart app", s)
	h.Sh("rm '/etc/a b'") // it would not start
	h.Changes("", s)
}

func TestServiceIsNotRestartedWithoutAFileThatItReads(t *testing.T) {
	h := runningApp(t)
	h.Write(map[string]string{"/etc/a b": "one", "/etc/dropped": "one"})
	hooked := Files{{Path: "/etc/hooked", Content: []byte("one")}}
	with := func(version string, paths ...string) Service {
		s := reading(Inputs{Paths: append(paths, "/etc/a b", "/etc/absent", "/etc/hooked"), Files: hooked})
		s.Files = app(version).Files
		return s
	}
	h.Changes("write /etc/hooked\nrestart app", with("good 1", "/etc/dropped"))

	h.Sh("mv '/etc/a b' /etc/aside; rm /etc/dropped /etc/hooked")
	const state = "cat /etc/app.conf /run/app " + StartedDir + "/app"
	before := h.Sh(state)
	h.Fails(with("good 2"), "app was not restarted: /etc/a b is gone")
	h.Want(state, before)

	// A file that spray writes, that no setting names any more, or that never was there, does not count.
	h.Sh("mv /etc/aside '/etc/a b'")
	h.Changes("write /etc/hooked\nwrite /etc/app.conf\nrestart app", with("good 2"))
}

func TestAnInputIsRolledBackWithItsService(t *testing.T) {
	h := runningApp(t)
	with := func(content string) Service {
		s := reading(Inputs{Files: Files{{Path: "/etc/extra", Content: []byte(content)}}})
		s.Confirm = func(context.Context) func(context.Context) error {
			return func(ctx context.Context) error {
				_, err := h.Query(ctx, engine.Sh("grep -q good /etc/extra"))
				return engine.Permanent(err)
			}
		}
		return s
	}
	h.Changes("write /etc/extra\nrestart app", with("good"))
	h.Fails(with("bad"), "back on its last good files")
	h.Want("cat /etc/extra", "good")
	h.Changes("", with("good"))
}

func TestWhatAProcessHasReadFollowsFromItsStart(t *testing.T) {
	// The host booted at 1000, and the record is of 2000.
	process := func(ticks string) string { return "process S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 " + ticks + " 0\n" }
	recorded, later := process("99000"), process("200000") // at 1990 and at 3000
	for name, c := range map[string]struct {
		record, process, file string
		changed               bool
	}{
		"the same, written again":                 {"read a /f\n", recorded, "a 2500 2500 2500", false},
		"another, with an old date":               {"read a /f\n", recorded, "b 10 10 10", true},
		"no checksum, and older":                  {"", recorded, "a 1500 1500 1500", false},
		"no checksum, and newer":                  {"", recorded, "a 2500 2500 2500", true},
		"no checksum, and moved into place":       {"", recorded, "a 10 2500 10", true},
		"changed before a boot":                   {"read a /f\n", later, "b 2500 2500 2500", false},
		"changed before a boot, and back since":   {"read a /f\n", later, "a 3500 3500 3500", true},
		"a link that has moved since a boot":      {"read a /f\n", later, "b 10 10 3500", true},
		"put back by a rollback, whose link went": {"read a /f\n", later, "a 1500 3001 1500", false},
		"mended after a start that failed":        {"", "", "b 2500 2500 2500", true},
	} {
		seen := parseInputs(c.record + "recorded 2000\n" + c.process + "clock 4000 5000\nfile " + c.file + " /f\n")
		if got := seen.changed("/f", seen.files["/f"]); got != c.changed {
			t.Errorf("%s: changed = %t", name, got)
		}
	}
}
