// Package renewal keeps a timer on each control plane that renews its certificates without spray.
// Its files have Kubespray's names, so that runbooks hold, and a cluster never has two such timers.
package renewal

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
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

var (
	autoRenew = vars.Declare(spec.RenewalVars, vars.Boolean, "auto_renew_certificates", "false",
		"Give the control plane a timer that [renews its certificates](certificates.md).")
	renewCalendar = vars.Declare(spec.RenewalVars, vars.Matching("a calendar event of systemd", `[\w*~][\w *~,.:/+-]*`), "auto_renew_certificates_systemd_calendar",
		"Mon *-*-1,2,3,4,5,6,7 03:00:00", "When the timer that renews certificates fires. Control planes with the same time take turns.")
)

// Settings says where a timer renews certificates.
type Settings struct {
	// Calendars has systemd's OnCalendar for each control plane that has the timer, by host.
	Calendars map[string]string
}

// Role runs the renewal timers.
type Role struct{}

// Configure reads which control planes get a timer, and when it fires.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	// Two first Mondays are up to five weeks apart.
	const longestGap = 36 * 24 * time.Hour
	calendars := map[string]string{}
	for _, h := range c.ControlPlanes() {
		own := r.On(h.Name)
		if !autoRenew.Get(own) {
			continue
		}
		if r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 15) {
			own.Warn("kubeadm renews no kubeconfig before 1.15, so no timer is installed", "use `spray certs renew` until then", autoRenew)
			continue
		}
		calendar, set := renewCalendar.Lookup(own)
		if !set && c.CertValidity < longestGap {
			own.Warn("certificates may expire between two of the timer's monthly runs", "set auto_renew_certificates_systemd_calendar", autoRenew)
		}
		calendars[h.Name] = calendar
	}
	spec.SetPart(c, Settings{Calendars: calendars})
}

// Install gives each control plane the timer, or takes spray's away.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.ControlPlanes() {
		step := timerOf(h.Paths).RemoveOwn(header, leftovers(h.Paths)...)
		if calendar, wanted := spec.Part[Settings](g.Cluster).Calendars[h.Name]; wanted {
			step = timerOf(h.Paths).Install(files(g.Cluster, h, calendar))
		}
		g.Add(h, "controlplane/renewal", step).Tags(controlplane.Tags).After(graph.PlaneConfigured, graph.ToolsReady)
	}
}

// Examine checks the timer where the inventory asks for it. Elsewhere, a timer of that name may be the operator's own.
func (Role) Examine(e *health.Exam) {
	if e.Host != nil && spec.Part[Settings](e.Cluster).Calendars[e.Has.Name] != "" {
		e.Timer(health.Timer{Unit: name + ".timer", Expected: true})
	}
}

// Reset removes the timer before it could start a pod again.
func (Role) Reset(t *graph.Teardown) {
	t.Pods = append(t.Pods, timerOf(t.Machine.Paths).Remove(leftovers(t.Machine.Paths)...))
}

func timerOf(p layout.Paths) timer.Timer {
	return timer.Timer{Name: name, Script: path.Join(p.Bin, name+".sh")}
}

// script returns h's renewal script. It names no other host, so that none changes when a control plane comes or goes.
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

// leftovers returns the patterns of the files that a renewal leaves if it is cut short.
func leftovers(p layout.Paths) (patterns []string) {
	for _, dir := range slices.Compact([]string{p.Certs, p.Config, "/etc/kubernetes"}) {
		patterns = append(patterns, path.Join(dir, ".*.spray-old"))
	}
	return patterns
}
