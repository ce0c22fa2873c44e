// Package renewal keeps a timer on each control plane that renews its certificates without spray.
// Its files have Kubespray's names, so that runbooks hold, and a cluster never has two such timers.
package renewal

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/staticpod"
)

const (
	name        = "k8s-certs-renew"
	timer       = steps.Unit(name + ".timer")
	service     = steps.Unit(name + ".service")
	timerFile   = "/etc/systemd/system/" + string(timer)
	serviceFile = "/etc/systemd/system/" + string(service)
	// stampFile is systemd's note of when the timer last fired.
	stampFile = "/var/lib/systemd/timers/stamp-" + string(timer)
	// header tells spray's files from those of Kubespray or the operator.
	header = "# Written by spray, format v1. auto_renew_certificates controls it.\n"
)

//go:embed renew.sh
var scriptText string

func scriptFile(p layout.Paths) string { return path.Join(p.Bin, name+".sh") }

// script names no other host, so that none changes when a control plane comes or goes.
func script(c *spec.Cluster, h *spec.Host) []byte {
	text := "#!/bin/sh\n" + header
	for _, setting := range [][2]string{
		{"bin", h.Paths.Bin}, {"config", h.Paths.Config}, {"certs", h.Paths.Certs}, {"manifests", h.Paths.Manifests},
		{"node", h.NodeName}, {"port", strconv.Itoa(c.API.Port)}, {"patience", strconv.Itoa(int(c.StartTimeout.Seconds()))},
		{"lock", engine.LockPath}, {"receipts", staticpod.ReceiptDir}, {"markers", staticpod.MarkerPattern},
	} {
		text += setting[0] + "=" + engine.Quote(setting[1]) + "\n"
	}
	return []byte(text + "\n" + scriptText)
}

func files(c *spec.Cluster, h *spec.Host, calendar string) steps.Files {
	return steps.Files{
		{Path: scriptFile(h.Paths), Content: script(c, h), Mode: 0o755},
		{Path: serviceFile, Content: fmt.Appendf(nil, `%s[Unit]
Description=Renew the control plane's certificates
After=kubelet.service

[Service]
Type=oneshot
ExecStart=%s
`, header, render.UnitPath(scriptFile(h.Paths)))},
		{Path: timerFile, Content: fmt.Appendf(nil, `%s[Unit]
Description=Renew the control plane's certificates

[Timer]
OnCalendar=%s
Persistent=true

[Install]
WantedBy=timers.target
`, header, calendar)},
	}
}

// Timer returns the steps that give h the timer, or take spray's away.
func Timer(c *spec.Cluster, h *spec.Host) []engine.Step {
	calendar, wanted := spec.Part[Settings](c).Calendars[h.Name]
	if !wanted {
		return []engine.Step{retire(h.Machine)}
	}
	t := string(timer)
	return []engine.Step{understands(calendar), files(c, h, calendar), steps.Command{
		Summary: "start " + t,
		Unless: engine.Sh(`[ "$(systemctl show --property=ActiveState,UnitFileState,NeedDaemonReload %s | sort | tr '\n' ' ')" = %s ]`,
			t, "ActiveState=active NeedDaemonReload=no UnitFileState=enabled "),
		Run: engine.Sh("systemctl enable --quiet --no-reload %s && systemctl daemon-reload && systemctl restart %s", t, t),
	}}
}

// understands asks the host's systemd, which would ignore a faulty calendar with a line in its journal. One before 236 cannot be asked.
func understands(calendar string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		_, err := host.Query(ctx, engine.Sh("! systemd-analyze calendar daily >/dev/null 2>&1 || systemd-analyze calendar -- %s", calendar))
		if errors.As(err, new(*engine.ExitError)) {
			err = fmt.Errorf("systemd does not take the calendar %q; write it as `man systemd.time` says, or leave it unset", calendar)
		}
		return nil, err
	})
}

// retire goes by the script, which is written first and deleted last.
func retire(m spec.Machine) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
		live, err := host.Read(ctx, scriptFile(m.Paths))
		if err != nil || !strings.Contains(string(live[scriptFile(m.Paths)].Content), header) {
			return nil, err
		}
		return Teardown(m).Plan(ctx, host)
	})
}

// Teardown returns the step that removes the timer, whoever installed it.
func Teardown(m spec.Machine) engine.Step {
	paths := []string{timerFile, serviceFile, stampFile}
	for _, dir := range slices.Compact([]string{m.Paths.Certs, m.Paths.Config, "/etc/kubernetes"}) {
		paths = append(paths, path.Join(dir, ".*.spray-old")) // of a renewal that was cut short
	}
	units := steps.Group{timer.Stopped(), service.Stopped(), steps.Purge{Paths: paths}}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := units.Plan(ctx, host)
		if err != nil {
			return nil, err
		}
		last, err := steps.Purge{Paths: []string{scriptFile(m.Paths)}}.Plan(ctx, host)
		if err != nil || len(changes)+len(last) == 0 {
			return nil, err
		}
		reload := steps.Run("tell systemd", engine.Command{Script: "systemctl daemon-reload"})
		reload.Kind = engine.Bookkeeping
		return slices.Concat(changes, []engine.Change{reload}, last), nil
	})
}

// Install gives each control plane the timer, or takes spray's away.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.ControlPlanes() {
		g.Add(h, "controlplane/renewal", Timer(g.Cluster, h)...).Tags(controlplane.Tags).After(graph.PlaneConfigured, graph.ToolsReady)
	}
}

// Examine checks the timer where the inventory asks for it. One of its name may else be the operator's own.
func (Role) Examine(e *health.Exam) {
	if e.Host != nil && spec.Part[Settings](e.Cluster).Calendars[e.Has.Name] != "" {
		e.Timer(health.Timer{Unit: timer, Expected: true})
	}
}

// Reset removes the timer before it could start a pod again.
func (Role) Reset(t *graph.Teardown) { t.Pods = append(t.Pods, Teardown(t.Machine)) }
