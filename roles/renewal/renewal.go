// Package renewal keeps a timer on each control plane and etcd host that renews its certificates without spray.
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
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/staticpod"
	"github.com/spray/spray/roles/timer"
)

const (
	name = "k8s-certs-renew"
	// header tells spray's files from those of Kubespray or the operator.
	header = "# Written by spray, format v1. auto_renew_certificates controls it.\n"
)

var (
	//go:embed common.sh
	commonText string
	//go:embed renew.sh
	planeText string
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// monthly is Kubespray's calendar. Two first Mondays are up to five weeks apart.
	monthly, longestGap = "Mon *-*-1,2,3,4,5,6,7 03:00:00", 36 * day
)

var (
	autoRenew = vars.Declare(spec.RenewalVars, vars.Boolean, "auto_renew_certificates", "",
		"While this is unset, a timer on the host [renews each certificate that is due](certificates.md#the-timer). "+
			"With true it also renews the control plane's each time that it fires, and with false there is no timer.")
	renewCalendar = vars.Declare(spec.RenewalVars, vars.Matching("a calendar event of systemd", `[\w*~][\w *~,.:/+-]*`), "auto_renew_certificates_systemd_calendar", "",
		"When the timer that renews certificates fires. The default is each day at 03:00, or with `auto_renew_certificates: true` on each month's first Monday.")
)

// Settings holds the timers, by host.
type Settings struct{ Timers map[string]Timer }

// Timer is one host's timer.
type Timer struct {
	// Calendar is systemd's OnCalendar.
	Calendar string
	// Always renews the control plane's certificates whether or not they are due.
	Always bool
}

// Role runs the renewal timers.
type Role struct{}

// Configure reads which hosts get a timer, and when it fires.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	timers := map[string]Timer{}
	// An etcd host is mostly outside the group that has the variable, so it follows the control planes.
	unasked := r.Seen.Defaults.Timers()
	declined := !slices.ContainsFunc(c.ControlPlanes(), func(h *spec.Host) bool { return autoRenew.Or(r.On(h.Name), unasked) })
	for _, h := range c.Hosts {
		if !h.IsCore() {
			continue
		}
		own := r.On(h.Name)
		always := autoRenew.Get(own)
		if !autoRenew.Or(own, unasked && (h.ControlPlane || !declined)) {
			continue
		}
		if h.ControlPlane && r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 15) {
			if always {
				own.Warn("kubeadm renews no kubeconfig before 1.15, so no timer is installed", "use `spray certs renew` until then", autoRenew)
			}
			continue
		}
		standard := vars.If(c.CertValidity < 7*day, "hourly", "*-*-* 03:00:00")
		if always && h.ControlPlane {
			if standard = monthly; !own.IsSet(renewCalendar) && c.CertValidity < longestGap {
				own.Warn("certificates may expire between two of the timer's monthly runs", "set auto_renew_certificates_systemd_calendar", autoRenew)
			}
		}
		timers[h.Name] = Timer{renewCalendar.Or(own, standard), always}
	}
	spec.SetPart(c, Settings{timers})
}

var openssl = steps.Program("openssl", "openssl", "openssl")

// Packages names what the timer needs.
func (Role) Packages(*spec.Cluster, *spec.Host) []steps.Requirement {
	return []steps.Requirement{openssl}
}

// Install gives each control plane and etcd host the timer, or takes spray's away.
func (Role) Install(g *graph.Builder) {
	for _, h := range spec.CoreHosts(g.Cluster) {
		all := graph.Do(timerOf(h.Paths).RemoveOwn(header, leftovers(h.Paths)...))
		if t, wanted := spec.Part[Settings](g.Cluster).Timers[h.Name]; wanted {
			all = graph.Do(preinstall.Install(h, openssl), timerOf(h.Paths).Install(files(g.Cluster, h, t)))
			if !h.EtcdMember { // for the API server's certificate for etcd
				all = append(all, steps.File{Path: layout.EtcdCA(h.Paths).Key, Content: g.Survey.Keys.Etcd.Key, Secret: true})
			}
		}
		n := g.Add(h, graph.RenewalScheduled, all...).After(graph.PackagesReady)
		if h.ControlPlane {
			n.Tags(controlplane.Tags).After(graph.PlaneConfigured, graph.ToolsReady)
		} else {
			n.Tags("etcd").Serves(graph.Converge).After(graph.EtcdUp)
		}
	}
}

// Examine checks the timer where the inventory asks for it. Elsewhere, a timer of that name may be the operator's own.
func (Role) Examine(e *health.Exam) {
	if e.Host != nil && spec.Part[Settings](e.Cluster).Timers[e.Has.Name].Calendar != "" {
		e.Timer(health.Timer{Unit: name + ".timer", Expected: true})
	}
}

// Reset removes the timer before it could start a pod again.
func (Role) Reset(t *graph.Teardown) {
	own, p := timerOf(t.Machine.Paths), t.Machine.Paths
	if t.Machine.IsNode() {
		t.Pods = append(t.Pods, own.Remove(leftovers(p)...))
	} else {
		t.First = append(t.First, own.RemoveOwn(header))
	}
}

func timerOf(p layout.Paths) timer.Timer {
	return timer.Timer{Name: name, Script: path.Join(p.Bin, name+".sh")}
}

// script returns h's renewal script. It names no other host, so that none changes when one comes or goes.
func script(c *spec.Cluster, h *spec.Host, t Timer) []byte {
	seconds := func(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
	ca, client := layout.EtcdCA(h.Paths), layout.EtcdClientPair(h.Paths)
	settings := [][2]string{{"lock", engine.LockPath}, {"etcd_ca", ca.Cert}, {"etcd_ca_key", ca.Key}, {"etcd_margin", seconds(year / 3)}}
	if h.ControlPlane {
		settings = append(settings, [][2]string{
			{"bin", h.Paths.Bin}, {"config", h.Paths.Config}, {"certs", h.Paths.Certs}, {"manifests", h.Paths.Manifests},
			{"node", h.NodeName}, {"port", strconv.Itoa(c.API.Port)}, {"patience", seconds(c.StartTimeout)},
			{"receipts", staticpod.ReceiptDir}, {"markers", staticpod.MarkerPattern}, {"etcd_client", client.Cert}, {"etcd_client_key", client.Key},
			// Before 1.31 kubeadm issues for a year, whatever is asked.
			{"always", vars.If(t.Always, "yes", "")}, {"margin", seconds(min(c.CertValidity, year) / 3)},
		}...)
	}
	text := "#!/bin/sh\n" + header
	for _, setting := range settings {
		text += setting[0] + "=" + engine.Quote(setting[1]) + "\n"
	}
	text += "\n" + commonText + "\n"
	if h.EtcdMember {
		for _, pair := range slices.Compact([]layout.PairFiles{spec.EtcdMemberPair(h.Machine), spec.EtcdPeerPair(h.Machine), spec.EtcdAdminPair(h.Machine)}) {
			text += engine.Sh("renew_for_etcd %s %s\n", pair.Cert, pair.Key).Script
		}
	}
	return []byte(text + vars.If(h.ControlPlane, "\n"+planeText, ""))
}

func files(c *spec.Cluster, h *spec.Host, t Timer) timer.Files {
	return timer.Files{
		Script: script(c, h, t), ScriptMode: 0o755, Calendar: t.Calendar,
		Service: fmt.Appendf(nil, `%s[Unit]
Description=Renew the cluster's certificates on this host
After=kubelet.service

[Service]
Type=oneshot
ExecStart=%s
`, header, render.UnitWord(timerOf(h.Paths).Script)),
		Timer: fmt.Appendf(nil, `%s[Unit]
Description=Renew the cluster's certificates on this host

[Timer]
OnCalendar=%s
Persistent=true

[Install]
WantedBy=timers.target
`, header, t.Calendar),
	}
}

// leftovers returns the patterns of the files that a renewal leaves if it is cut short.
func leftovers(p layout.Paths) (patterns []string) {
	for _, dir := range slices.Compact([]string{p.Certs, p.Config, "/etc/kubernetes"}) {
		patterns = append(patterns, path.Join(dir, ".*.spray-old"))
	}
	return patterns
}
