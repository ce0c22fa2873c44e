package playbooks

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
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/renewal"
)

const (
	kubeletUnit steps.Unit = "kubelet.service"
	etcdUnit    steps.Unit = "etcd.service"

	// probeTimeout bounds one question to a service.
	probeTimeout = 10 * time.Second
)

var ownTimers = []steps.Unit{etcd.BackupTimer, renewal.TimerUnit, kubelet.ApproverTimer}

// unitState is what systemd says of a unit.
type unitState struct {
	loaded, disabled bool
	active           string
	// crashed says that it has died, and has not stayed up since.
	crashed bool
}

type unitStates map[steps.Unit]unitState

func serviceOf(timer steps.Unit) steps.Unit {
	return steps.Unit(strings.TrimSuffix(string(timer), ".timer") + ".service")
}

func (e *examination) runtime() spec.Runtime {
	if len(e.has.Runtimes) == 0 {
		return spec.Runtime{Name: spec.ContainerdRuntime}
	}
	return e.has.Runtimes[0]
}

func (e *examination) runtimeUnit() steps.Unit { return steps.Unit(e.runtime().Name + ".service") }

func (e *examination) askUnits(ctx context.Context) (unitStates, error) {
	units := []steps.Unit{e.runtimeUnit(), kubeletUnit}
	if isCore(e.has.Machine) {
		units = append(units, etcdUnit)
		for _, timer := range ownTimers {
			units = append(units, timer, serviceOf(timer))
		}
	}
	script := "cat /proc/uptime; echo; systemctl show --property=LoadState,ActiveState,UnitFileState,Result,NRestarts,ActiveEnterTimestampMonotonic"
	for _, unit := range units {
		script += " " + engine.Quote(string(unit))
	}
	out, err := e.has.Target.Query(ctx, engine.Command{Script: script})
	if err != nil {
		return nil, err
	}
	return parseUnits(out, units)
}

// parseUnits reads the host's uptime and then a paragraph for each unit.
func parseUnits(out string, units []steps.Unit) (unitStates, error) {
	const steady = 10 // seconds; a kubelet reports itself healthy before it has done all that can end it
	paragraphs := strings.Split(out, "\n\n")
	if len(paragraphs) != len(units)+1 {
		return nil, fmt.Errorf("systemd described %d of %d units", len(paragraphs)-1, len(units))
	}
	seconds, _, _ := strings.Cut(paragraphs[0], " ")
	uptime, _ := strconv.ParseFloat(seconds, 64) // without it, no unit counts as just started
	states := unitStates{}
	for i, unit := range units {
		p := map[string]string{}
		for line := range strings.Lines(paragraphs[i+1]) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			p[name] = value
		}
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

// fault says what is wrong with a service that should be running, or is empty.
func (s unitState) fault() string {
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

// services checks the runtime and the kubelet.
func (e *examination) services(ctx context.Context) (found []Finding, _ error) {
	units, err := e.units()
	if err != nil || !e.has.Joined {
		return nil, err
	}
	own := !e.has.Inherited("kubelet")
	found = slices.Concat(e.service(ctx, componentRuntime, e.runtimeUnit(), units, own && !e.runtime().Foreign()),
		e.service(ctx, componentKubelet, kubeletUnit, units, own))
	if slices.ContainsFunc(found, Finding.isProblem) || e.h == nil || e.h.Kubelet.HealthPort == 0 || !own {
		return found, nil
	}
	probing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// It has the inventory's port only once that is applied, so a Node that is Ready has the last word on a closed one.
	err = probe.Health(probing, e.has.Target, release.HealthEndpoint{Port: e.h.Kubelet.HealthPort, Path: "/healthz"}.URL())
	if err != nil && (probing.Err() != nil || e.node == nil || kube.NodeReady(e.node) != nil) {
		f := e.problem(componentKubelet, fmt.Sprintf("has a kubelet that runs, but is not healthy: %v", err), e.restart(kubeletUnit))
		f.Log = causeIn(kubeletUnit.Log(ctx, e.has.Target))
		found = append(found, f)
	}
	return found, nil
}

func (e *examination) restart(unit steps.Unit) remedy {
	return runs(execOn(e.has.Name, "systemctl", "restart", string(unit)), "%s restarts it")
}

// service checks one unit. own says that its files are spray's: for any other, `spray cluster` would do nothing, or a takeover.
func (e *examination) service(ctx context.Context, component string, unit steps.Unit, units unitStates, own bool) []Finding {
	state := units[unit]
	fault := state.fault()
	if fault == "" && state.disabled {
		enable := runs(execOn(e.has.Name, "systemctl", "enable", string(unit)), "%s mends that")
		return []Finding{e.warning(component, fmt.Sprintf("has %s disabled, so a boot may not start it", unit), enable)}
	}
	if fault == "" {
		return nil
	}
	way, log := e.restart(unit), unit.Log(ctx, e.has.Target)
	dropIns, _ := e.dropIns() // its own check reports the error
	i := slices.IndexFunc(dropIns, func(d drift.DropIn) bool { return d.Unit == unit })
	switch {
	case state.crashed && own && i >= 0:
		way = runs(dropIns[i].Remedy(e.has.Name), "it has a foreign drop-in, and %s starts it without that")
	case state.crashed && own:
		way = runs(clusterCommand, "%s puts back its files and starts it; any other cause that its log names must be mended first")
	case state.crashed:
		way.advice = "mend what its log names; " + way.advice
	case own:
		way = runs(clusterCommand, "%s starts it")
	}
	f := problemOf(e.has.Name, component, fmt.Sprintf("%s on %s %s", unit, e.has.Name, fault), way)
	if f.Log, f.starting = causeIn(log), state.active == "active"; state.active == "inactive" && !state.crashed {
		f.Log = lastLine(log)
	}
	return []Finding{f}
}

// timers checks those that the host has of spray's, or that the inventory asks for, and how their last runs ended.
func (e *examination) timers(ctx context.Context) (found []Finding, _ error) {
	units, err := e.units()
	if err != nil || !isCore(e.has.Machine) || e.has.NotTakenOver() {
		return nil, nil // the check of the services has the error
	}
	expected := map[steps.Unit]bool{etcd.BackupTimer: units[etcd.BackupTimer].loaded, kubelet.ApproverTimer: units[kubelet.ApproverTimer].loaded}
	if e.h != nil { // one with the renewal's name may be the operator's own
		_, expected[renewal.TimerUnit] = e.c.Renewal.Calendars[e.has.Name]
		expected[etcd.BackupTimer] = expected[etcd.BackupTimer] || e.c.Backups[e.has.Name].Schedule != ""
	}
	if _, begun := e.has.Started[strings.TrimSuffix(string(kubelet.ApproverTimer), ".timer")]; begun && e.h != nil && e.h.Kubelet.RotateServing {
		expected[kubelet.ApproverTimer] = expected[kubelet.ApproverTimer] || e.c.ControlPlane.ApproveServing
	}
	for _, timer := range ownTimers {
		state, service := units[timer], serviceOf(timer)
		switch {
		case !expected[timer]:
		case !state.loaded || !units[service].loaded:
			found = append(found, e.problem(string(timer), fmt.Sprintf("lacks %s or its service", timer), runs(clusterCommand, "%s installs them")))
		case state.active != "active" || state.disabled:
			found = append(found, e.problem(string(timer), fmt.Sprintf("has %s stopped or disabled", timer), runs(clusterCommand, "%s starts it")))
		case units[service].active == "failed":
			again := runs(execOn(e.has.Name, "systemctl", "start", string(service)), "mend what its log names, and %s runs it again")
			f := e.problem(string(timer), fmt.Sprintf("has failed in the last run of %s", service), again)
			if f.Log = causeIn(service.Log(ctx, e.has.Target)); timer == kubelet.ApproverTimer { // it runs again within a minute
				f.Severity = severityWarning
			}
			found = append(found, f)
		}
	}
	return found, nil
}
