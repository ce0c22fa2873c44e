package steps

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
)

// Unit is a systemd unit, such as "etcd.service", that is enabled and running. It is a Process.
type Unit string

func (u Unit) show(ctx context.Context, host engine.Observer) (map[string]string, error) {
	out, err := host.Query(ctx, engine.Sh("systemctl show --property=ActiveState,UnitFileState,NRestarts,Job %s", string(u)))
	properties := map[string]string{}
	for line := range strings.Lines(out) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[name] = value
	}
	return properties, err
}

// Status implements Process.
func (u Unit) Status(ctx context.Context, host engine.Observer) (Status, error) {
	p, err := u.show(ctx, host)
	s := Status{Running: p["ActiveState"] == "active"}
	// While a restart is queued, the process that is active is still the old one.
	s.Queued = p["Job"] != "" && p["Job"] != "0"
	s.Current = s.Running && p["UnitFileState"] == "enabled" && !s.Queued
	s.Restarts, _ = strconv.Atoi(p["NRestarts"]) // absent before systemd 235
	return s, err
}

// Restart implements Process.
func (u Unit) Restart() engine.Command {
	return engine.Sh(`systemctl enable --quiet --no-reload %s && systemctl daemon-reload && { systemctl reset-failed %s 2>/dev/null; systemctl restart --no-block %s; }`,
		string(u), string(u), string(u))
}

// Log implements Process.
func (u Unit) Log(ctx context.Context, host engine.Observer) string {
	out, err := host.Query(ctx, engine.Sh("journalctl --unit %s --lines 3000 --no-pager --output cat | cut -c 1-600", string(u)))
	if err != nil {
		return "its journal could not be read: " + err.Error()
	}
	lines := strings.Split(strings.TrimSpace(out), "\n")
	if words := crashLines(lines); words != nil {
		return "its last words, from `journalctl -u " + string(u) + "`:\n" + strings.Join(words, "\n")
	}
	return "the end of `journalctl -u " + string(u) + "`:\n" + strings.Join(recentLines(lines), "\n")
}

// Stopped returns the step that stops and disables the unit. It leaves the unit's file.
func (u Unit) Stopped() engine.Step { return u.stopped(engine.Sh("systemctl stop %s", string(u))) }

// Killed is Stopped for a service whose data is about to go, and which is not worth waiting for.
func (u Unit) Killed() engine.Step {
	return u.stopped(engine.Sh("systemctl stop --no-block %s; systemctl kill --signal KILL %s 2>/dev/null; systemctl stop %s", string(u), string(u), string(u)))
}

func (u Unit) stopped(stop engine.Command) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		p, err := u.show(ctx, host)
		if err != nil || p["ActiveState"] == "inactive" && p["UnitFileState"] != "enabled" {
			return nil, err
		}
		// A unit whose file is gone can be stopped, but not disabled.
		cmd := engine.Sh("systemctl disable --quiet --no-reload %s 2>/dev/null\n", string(u))
		cmd.Script += stop.Script + engine.Sh("\nsystemctl reset-failed %s 2>/dev/null; ! systemctl is-active --quiet %s", string(u), string(u)).Script
		return []engine.Change{Run("stop "+string(u), cmd)}, nil
	})
}

var (
	died      = regexp.MustCompile(`\.service: [Mm]ain process exited, code=`)
	stackDump = regexp.MustCompile(`^goroutine \d+ .*\[`)
	// infoLine matches the informational lines of klog, etcd and containerd.
	infoLine = regexp.MustCompile(`^I\d{4} |^Flag --|^\{"level":"info"| level=info `)
)

// crashLines picks from a unit's journal the lines that say why it died, if it has since it was last
// told to stop. By then the next start may have buried them. It returns nil for a unit that has not.
func crashLines(lines []string) []string {
	end := len(lines) - 1
	for ; end >= 0 && !died.MatchString(lines[end]); end-- {
		if strings.HasPrefix(lines[end], "Stopping ") {
			return nil
		}
	}
	if end < 0 {
		return nil
	}
	start := end
	for start > 0 && !strings.HasPrefix(lines[start-1], "Started ") && !strings.HasPrefix(lines[start-1], "Starting ") {
		start--
	}
	said := slices.Clone(lines[start:end])
	if i := slices.IndexFunc(said, stackDump.MatchString); i >= 0 {
		said = said[:i]
	}
	said = slices.DeleteFunc(said, func(line string) bool { return line == "" || infoLine.MatchString(line) })
	return append(said[max(0, len(said)-6):], lines[end])
}

// recentLines returns the last warnings and errors of a unit that still runs, and its very last lines, which show its progress.
func recentLines(lines []string) []string {
	split := max(0, len(lines)-3)
	earlier := slices.DeleteFunc(slices.Clone(lines[max(0, split-200):split]), infoLine.MatchString)
	return append(earlier[max(0, len(earlier)-9):], lines[split:]...)
}
