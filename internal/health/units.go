package health

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/settings"
)

const (
	// KubeletUnit is the kubelet's systemd unit.
	KubeletUnit steps.Unit = "kubelet.service"

	// ProbeTimeout bounds one question to a service.
	ProbeTimeout = 10 * time.Second
)

// unitState is what systemd says of a unit.
type unitState struct {
	loaded, disabled bool
	active           string
	// crashed says that it has died, and has not stayed up since.
	crashed bool
}

// UnitStates holds what systemd says of each unit.
type UnitStates map[steps.Unit]unitState

// ServiceOf returns the service that a timer starts.
func ServiceOf(timer steps.Unit) steps.Unit {
	return steps.Unit(strings.TrimSuffix(string(timer), ".timer") + ".service")
}

// RuntimeUnit returns the unit of the host's container runtime.
func (e *Exam) RuntimeUnit() steps.Unit { return steps.Unit(e.Has.Runtime().Name + ".service") }

func (e *Exam) askUnits(ctx context.Context) (UnitStates, error) {
	units := slices.Concat([]steps.Unit{e.RuntimeUnit(), KubeletUnit}, e.units)
	script := "cat /proc/uptime; echo; systemctl show --property=LoadState,ActiveState,UnitFileState,Result,NRestarts,ActiveEnterTimestampMonotonic"
	for _, unit := range units {
		script += " " + engine.Quote(string(unit))
	}
	out, err := e.Has.Target.Query(ctx, engine.Command{Script: script})
	if err != nil {
		return nil, err
	}
	return parseUnits(out, units)
}

// parseUnits reads the host's uptime and then a paragraph for each unit.
func parseUnits(out string, units []steps.Unit) (UnitStates, error) {
	const steady = 10 // seconds; a kubelet reports itself healthy before it has done all that can end it
	paragraphs := strings.Split(out, "\n\n")
	if len(paragraphs) != len(units)+1 {
		return nil, fmt.Errorf("systemd described %d of %d units", len(paragraphs)-1, len(units))
	}
	seconds, _, _ := strings.Cut(paragraphs[0], " ")
	uptime, _ := strconv.ParseFloat(seconds, 64) // without it, no unit counts as just started
	states := UnitStates{}
	for i, unit := range units {
		p := settings.FromLines([]byte(paragraphs[i+1]))
		micros, _ := strconv.ParseFloat(p["ActiveEnterTimestampMonotonic"], 64)
		restarts, _ := strconv.Atoi(p["NRestarts"]) // absent before systemd 235
		age := uptime - micros/1e6
		states[unit] = unitState{
			loaded: p["LoadState"] == "loaded", disabled: p["UnitFileState"] == "disabled", active: p["ActiveState"],
			crashed: p["Result"] != "success" && p["Result"] != "" || restarts > 0 && p["ActiveState"] == "active" && 0 <= age && age < steady,
		}
	}
	return states, nil
}

// Fault says what is wrong with a service that should be running, or is empty.
func (s unitState) Fault() string {
	switch {
	case s.active == "active" && !s.crashed:
		return ""
	case !s.loaded:
		return "is missing"
	case s.active == "active":
		return "has just crashed"
	case s.crashed:
		return "crashes"
	case s.active == "activating":
		return "has not come up"
	}
	return "is stopped"
}

// Restart returns the Remedy that restarts a unit on the host.
func (e *Exam) Restart(unit steps.Unit) Remedy {
	return Runs(ExecOn(e.Has.Name, "systemctl", "restart", string(unit)), "%s restarts it")
}

// Failed reports whether the unit's last run has failed.
func (s unitState) Failed() bool { return s.active == "failed" }

// RunAgain returns the Remedy for a timer's service that has failed.
func (e *Exam) RunAgain(service steps.Unit) Remedy {
	return Runs(ExecOn(e.Has.Name, "systemctl", "start", string(service)), "fix what its log names, and %s runs it again")
}

// Watch adds units for Units to ask about, besides the kubelet's and the runtime's.
func (e *Exam) Watch(units ...steps.Unit) { e.units = append(e.units, units...) }

// Service adds JudgeService as a check. The kubelet's check reports a failure to ask.
func (e *Exam) Service(component string, unit steps.Unit, own bool) {
	e.Check(component, func(ctx context.Context) ([]Finding, error) {
		if units, err := e.Units(); err == nil {
			return e.JudgeService(ctx, component, unit, units, own), nil
		}
		return nil, nil
	})
}

// JudgeService checks one unit. own says that its files are spray's: for any other, `spray cluster` would do nothing, or a takeover.
func (e *Exam) JudgeService(ctx context.Context, component string, unit steps.Unit, units UnitStates, own bool) []Finding {
	state := units[unit]
	fault := state.Fault()
	if fault == "" && state.disabled {
		enable := Runs(ExecOn(e.Has.Name, "systemctl", "enable", string(unit)), "%s fixes that")
		return []Finding{e.Warning(component, fmt.Sprintf("has %s disabled, so a boot may not start it", unit), enable)}
	}
	if fault == "" {
		return nil
	}
	remedy, log := e.Restart(unit), unit.Log(ctx, e.Has.Target)
	dropIns, _ := e.DropIns() // its own check reports the error
	i := slices.IndexFunc(dropIns, func(d drift.DropIn) bool { return d.Unit == unit })
	switch {
	case state.crashed && own && i >= 0:
		remedy = Runs(dropIns[i].Remedy(e.Has.Name), "it has a foreign drop-in, and %s starts it without that")
	case state.crashed && own:
		remedy = Runs(ClusterCommand, "%s puts back its files and starts it; any other cause that its log names must be mended first")
	case state.crashed:
		remedy.Advice = "fix what its log names; " + remedy.Advice
	case own:
		remedy = Runs(ClusterCommand, "%s starts it")
	}
	f := Problem(e.Has.Name, component, fmt.Sprintf("%s on %s %s", unit, e.Has.Name, fault), remedy)
	if f.Log, f.Starting = CauseIn(log), state.active == "active"; state.active == "inactive" && !state.crashed {
		f.Log = lastLine(log)
	}
	return []Finding{f}
}

// Timer is one of spray's timers.
type Timer struct {
	Unit steps.Unit
	// Expected says that the host must have it. Otherwise it is checked only if the host does.
	Expected bool
	// Frequent says that a run which fails is soon repeated, and so is only a warning.
	Frequent bool
}

// Timer adds the check that a timer of a control plane or etcd host runs, and of how its last run ended.
func (e *Exam) Timer(t Timer) {
	if !e.Has.IsCore() || e.Has.NotTakenOver() {
		return
	}
	name, service := string(t.Unit), ServiceOf(t.Unit)
	e.Watch(t.Unit, service)
	e.Check(name, func(ctx context.Context) ([]Finding, error) {
		units, err := e.Units()
		switch state := units[t.Unit]; {
		case err != nil || !t.Expected && !state.loaded: // the kubelet's check has the error
		case !state.loaded || !units[service].loaded:
			return []Finding{e.Problem(name, fmt.Sprintf("lacks %s or its service", name), Runs(ClusterCommand, "%s installs them"))}, nil
		case state.active != "active" || state.disabled:
			return []Finding{e.Problem(name, fmt.Sprintf("has %s stopped or disabled", name), Runs(ClusterCommand, "%s starts it"))}, nil
		case units[service].Failed():
			f := e.Problem(name, fmt.Sprintf("has failed in the last run of %s", service), e.RunAgain(service))
			if f.Log = CauseIn(service.Log(ctx, e.Has.Target)); t.Frequent {
				f.Severity = SeverityWarning
			}
			return []Finding{f}, nil
		}
		return nil, nil
	})
}
