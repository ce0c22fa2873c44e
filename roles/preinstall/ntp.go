package preinstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const (
	// restartOwed exists from before the time daemon or its configuration changes until it has restarted.
	restartOwed = steps.StateDir + "/ntp-restart-owed"
	zoneDir     = "/usr/share/zoneinfo"
	localtime   = "/etc/localtime"
	// zoneName is Debian's second record of the zone.
	zoneName = "/etc/timezone"
)

var timeZones = steps.Requirement{Name: "time zones", Deb: "tzdata", RPM: "tzdata", AnyOf: []string{zoneDir + "/Etc/UTC"}}

// keepTime returns the steps that install and run h's time daemon, and set its zone. With lenient, a clock that cannot be set only warns.
func keepTime(h *spec.Host, lenient bool) []engine.Step {
	n := Of(h).NTP
	withDaemon := func(plan func(context.Context, engine.Observer, daemon) ([]engine.Change, error)) engine.Step {
		return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			d, err := chooseDaemon(ctx, host, h)
			if err != nil {
				return nil, err
			}
			return plan(ctx, host, d)
		})
	}
	install := withDaemon(func(ctx context.Context, host engine.Observer, d daemon) ([]engine.Change, error) {
		// Debian allows only one time daemon, and a stock host has systemd's.
		packages := Install(h, d.need)
		packages.Replaces = strings.Fields("systemd-timesyncd chrony ntp ntpsec openntpd")
		if n.Zone != "" {
			packages.Needs = append(packages.Needs, timeZones)
		}
		changes, _, err := owingRestart(ctx, host, packages)
		return changes, err
	})
	run := withDaemon(func(ctx context.Context, host engine.Observer, d daemon) ([]engine.Change, error) {
		return d.run(ctx, host, n, lenient)
	})
	return []engine.Step{install, steps.Group{timeZone(n.Zone), run}}
}

// leaveTime returns the step that gives a host its own time settings back. The daemon runs on, since the host may have no other left.
func leaveTime() engine.Step {
	return steps.Group{timeZone(""), engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, owed, err := owingRestart(ctx, host, optionalFiles("ntp"))
		if err != nil || !owed {
			return nil, err
		}
		return append(changes, steps.Run("have the time daemon read its configuration", engine.Sh(`for unit in chronyd chrony ntpd ntp ntpsec; do
	if systemctl is-active --quiet $unit; then systemctl restart $unit || exit; break; fi
done
rm -f %s`, restartOwed))), nil
	})}
}

// owingRestart plans a step after whose changes the daemon must restart, and reports whether it must.
func owingRestart(ctx context.Context, host engine.Observer, step engine.Step) (changes []engine.Change, owed bool, err error) {
	marked := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Read(ctx, restartOwed)
		owed = len(found) > 0
		return nil, err
	})
	if changes, err = (steps.Group{step, marked}).Plan(ctx, host); len(changes) == 0 {
		return nil, owed, err
	}
	mark := engine.Change{Summary: "note that the time daemon must restart", Kind: engine.Bookkeeping, Apply: steps.File{Path: restartOwed}.Write}
	return slices.Insert(changes, 0, mark), true, nil
}

// run plans that d, and no other daemon, runs with its configuration.
func (d daemon) run(ctx context.Context, host engine.Observer, n *NTP, lenient bool) ([]engine.Change, error) {
	before := steps.Group{optionalFiles("ntp", vars.If(n.Managed, []steps.File{d.config}, nil)...)}
	for _, rival := range d.rivals {
		before = append(before, rival.Stopped())
	}
	changes, owed, errBefore := owingRestart(ctx, host, before)
	status, err := d.unit.Status(ctx, host)
	if err := errors.Join(errBefore, err); err != nil {
		return nil, err
	}
	far := false
	if n.Force {
		offset, uncertainty, err := facts.Clock(ctx, host)
		if err != nil {
			return nil, err
		}
		far = farOff(offset, uncertainty)
	}
	if !owed && !far && status.Current {
		return nil, nil
	}
	if n.Force {
		changes = append(changes, engine.Change{Summary: "set the clock from the time servers", Apply: func(ctx context.Context, host engine.Target) error {
			return d.setClock(ctx, host, far && !lenient)
		}})
	}
	return append(changes, engine.Change{Summary: vars.If(status.Running, "restart ", "start ") + string(d.unit), Apply: d.restart}), nil
}

// setClock stops the daemon, and steps the clock. If that fails, it only warns unless needed.
func (d daemon) setClock(ctx context.Context, host engine.Target, needed bool) error {
	_, err := host.Run(ctx, engine.Command{Script: engine.Sh("systemctl stop %s && timeout -k 10 60 ", string(d.unit)).Script + d.once.Script + " >&2"})
	if _, failed := errors.AsType[*engine.ExitError](err); !failed {
		return err
	}
	err = fmt.Errorf("the clock could not be set from the servers in %s: %w", d.config.Path, err)
	if needed {
		return errors.Join(fmt.Errorf("%w\n(to go on regardless: --skip-gate %s)", err, ClockGate), d.restart(ctx, host))
	}
	engine.Warn(ctx, err.Error())
	return nil
}

// restart starts the daemon anew, and waits until it runs.
func (d daemon) restart(ctx context.Context, host engine.Target) error {
	if _, err := host.Run(ctx, d.unit.Restart()); err != nil {
		return err
	}
	err := engine.Await(ctx, string(d.unit), 2*time.Minute, func(ctx context.Context) error {
		status, err := d.unit.Status(ctx, host)
		switch {
		case err != nil || status.Current:
			return err
		case status.Queued:
			return errors.New("it has not started yet")
		}
		return engine.Permanent(fmt.Errorf("it does not run; %s", d.unit.Log(ctx, host)))
	})
	if err == nil {
		_, err = host.Run(ctx, engine.Sh("rm -f %s", restartOwed))
	}
	return err
}

// timeZone returns the step that gives the host that zone, or with none the one that it had.
func timeZone(zone string) engine.Step {
	if zone == "" {
		return optionalFiles("zone")
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		rules := zoneDir + "/" + zone
		found, err := host.Read(ctx, localtime, zoneName, rules, zoneDir+"/Etc/UTC")
		if err != nil {
			return nil, err
		}
		// A dry run has not installed the zones.
		_, installed := found[zoneDir+"/Etc/UTC"]
		if file, known := found[rules]; installed && (!known || file.Mode.IsDir()) {
			return nil, fmt.Errorf("the host has no time zone %s; give ntp_timezone a name from `timedatectl list-timezones`", zone)
		}
		if link := found[localtime].Link; link == ".."+rules {
			rules = link
		}
		files := []steps.File{{Path: localtime, Link: rules}}
		if _, has := found[zoneName]; has {
			files = append(files, steps.File{Path: zoneName, Content: []byte(zone + "\n")})
		}
		return optionalFiles("zone", files...).Plan(ctx, host)
	})
}
