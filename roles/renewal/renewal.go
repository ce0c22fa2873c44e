// Package renewal keeps a timer on each control plane that renews its certificates without spray.
// Its files have Kubespray's names, so that runbooks hold, and a cluster never has two such timers.
package renewal

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/staticpod"
	"github.com/spray/spray/roles/timer"
)

const (
	name = "k8s-certs-renew"
	// header tells spray's files from those of Kubespray or the operator.
	header = "# Written by spray, format v1. auto_renew_certificates controls it.\n"
)

//go:embed renew.sh
var scriptText string

func timerOf(p layout.Paths) timer.Timer {
	return timer.Timer{Name: name, Script: path.Join(p.Bin, name+".sh")}
}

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

func files(c *spec.Cluster, h *spec.Host, calendar string) timer.Files {
	return timer.Files{
		Script: script(c, h), ScriptMode: 0o755, Calendar: calendar,
		Service: fmt.Appendf(nil, `%s[Unit]
Description=Renew the control plane's certificates
After=kubelet.service

[Service]
Type=oneshot
ExecStart=%s
`, header, render.UnitWord(timerOf(h.Paths).Script)),
		Timer: fmt.Appendf(nil, `%s[Unit]
Description=Renew the control plane's certificates

[Timer]
OnCalendar=%s
Persistent=true

[Install]
WantedBy=timers.target
`, header, calendar),
	}
}

// halfDone returns the patterns of the files that a renewal leaves if it is cut short.
func halfDone(p layout.Paths) (patterns []string) {
	for _, dir := range slices.Compact([]string{p.Certs, p.Config, "/etc/kubernetes"}) {
		patterns = append(patterns, path.Join(dir, ".*.spray-old"))
	}
	return patterns
}

// Install gives each control plane the timer, or takes spray's away.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.ControlPlanes() {
		step := timerOf(h.Paths).RemoveOwn(header, halfDone(h.Paths)...)
		if calendar, wanted := spec.Part[Settings](g.Cluster).Calendars[h.Name]; wanted {
			step = timerOf(h.Paths).Install(files(g.Cluster, h, calendar))
		}
		g.Add(h, "controlplane/renewal", step).Tags(controlplane.Tags).After(graph.PlaneConfigured, graph.ToolsReady)
	}
}

// Examine checks the timer where the inventory asks for it. One of its name may else be the operator's own.
func (Role) Examine(e *health.Exam) {
	if e.Host != nil && spec.Part[Settings](e.Cluster).Calendars[e.Has.Name] != "" {
		e.Timer(health.Timer{Unit: name + ".timer", Expected: true})
	}
}

// Reset removes the timer before it could start a pod again.
func (Role) Reset(t *graph.Teardown) {
	t.Pods = append(t.Pods, timerOf(t.Machine.Paths).Remove(halfDone(t.Machine.Paths)...))
}
