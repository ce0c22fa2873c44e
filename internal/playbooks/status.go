package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/roles/dns"
	"github.com/spray/spray/internal/spec"
)

// Status reports on the cluster, as far as it answers. With wait, it looks until all is healthy or that time has passed.
func Status(ctx context.Context, s *Session, wait time.Duration) (*Report, error) {
	const pause = 2 * time.Second
	for deadline := time.Now().Add(wait); ; {
		r := s.newRun()
		report, c, err := r.health(ctx)
		if err != nil {
			return nil, err
		}
		if report.Healthy || time.Now().Add(pause).After(deadline) {
			r.findUpdates(ctx, c, report)
			return report, ctx.Err()
		}
		select {
		case <-time.After(pause):
		case <-s.Interrupt:
			return report, nil
		}
	}
}

// health returns a nil spec where the inventory does not fit the cluster.
func (r *run) health(ctx context.Context) (*Report, *spec.Cluster, error) {
	report := &Report{Problems: []string{}, Warnings: []string{}, Strays: []string{}}
	if err := r.open(ctx, r.machines(r.selected)); ctx.Err() != nil {
		return nil, nil, ctx.Err()
	} else if err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	c, err := r.steadySpec(nil)
	if err = errors.Join(err, r.staleVersion()); err != nil {
		report.Warnings = append(report.Warnings, err.Error())
	}
	oldest, newest := r.planeVersions()
	if report.Version = versionText(oldest); oldest != newest {
		report.Warnings = append(report.Warnings, fmt.Sprintf("the control plane is between %s and %s; finish with `spray upgrade --to %[2]s`", oldest, newest))
	}
	switch {
	case r.live.API == nil && len(r.live.Etcd.Members) == 0:
		report.Problems = append(report.Problems, "the reachable hosts run no cluster; `spray cluster` installs one")
	case r.live.APIErr != nil:
		report.Problems = append(r.live.Etcd.Problems(), append(report.Problems, r.live.APIErr.Error())...)
	default:
		report.Problems = append(report.Problems, r.live.Etcd.Problems()...)
	}

	hosts := r.survey.Hosts()
	report.Hosts = make([]HostReport, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, h := range hosts {
		g.Go(func() error { report.Hosts[i] = r.hostReport(ctx, c, h); return nil })
	}
	_ = g.Wait() // none fails
	for _, h := range report.Hosts {
		report.Problems = append(report.Problems, h.problems...)
		if days := h.CertificateDays; days != nil && *days >= 0 && *days < expiryWarning {
			report.Warnings = append(report.Warnings, fmt.Sprintf("a certificate on %s expires in %d days; `spray certs check` names it, and `spray certs renew` renews all but the authorities", h.Name, *days))
		}
	}
	for _, s := range r.strays() {
		report.Strays, report.Warnings = append(report.Strays, s.name), append(report.Warnings, s.String())
	}
	for i, problem := range report.Problems {
		report.Problems[i] = r.Redactor.Redact(problem)
	}
	report.Healthy = len(report.Problems) == 0
	return report, c, nil
}

func (r *run) hostReport(ctx context.Context, c *spec.Cluster, h *cluster.Host) HostReport {
	node, member := r.live.Nodes[h.NodeName], r.memberOf(h.Machine)
	report := HostReport{Name: h.Name, Roles: roles(h.Machine), Reachable: h.Reachable()}
	problem := func(text string) { report.problems = append(report.problems, h.Name+" "+text) }

	report.Joined = (!h.IsNode() || node != nil && (h.Joined || !h.Reachable()) || h.Joined && r.live.APIErr != nil) && (!h.EtcdMember || member != nil || h.EtcdData)
	report.Kubelet, report.APIServer = versionText(r.versions[h.Name].Kubelet), versionText(r.live.APIServers[h.Name])
	if member != nil || h.EtcdData {
		report.Etcd = &EtcdReport{Version: strings.TrimPrefix(versionText(r.versions[h.Name].Etcd), "v")}
		if member != nil {
			report.Etcd.Healthy, report.Etcd.Leader = member.Healthy(), member.Leader
		}
	}
	var notReady error
	if node != nil {
		notReady, report.Kubelet = cluster.NodeReady(node), node.Status.NodeInfo.KubeletVersion
		if h.Reachable() && notReady == nil && node.Status.NodeInfo.BootID != h.BootID {
			notReady = errors.New("its kubelet has not reported since the host started")
		}
		report.Ready = notReady == nil
	}
	switch {
	case !h.Reachable():
		problem("cannot be reached: " + h.WhyUnreachable())
		return report
	case !report.Joined:
		if r.live.API != nil {
			problem("has not joined; `spray scale` adds it")
		}
		return report
	case notReady != nil:
		problem(fmt.Sprintf("is not Ready: %v", notReady))
	case node != nil && c != nil && runsDNS(c):
		if dns.Ask(ctx, h.Target, c) != nil {
			problem("gets no answer from the cluster's DNS")
		}
	}
	if h.ControlPlane && r.live.API != nil && c != nil {
		if err := r.live.API.Ready(ctx, h.Name, c.Release); err != nil {
			problem(fmt.Sprintf("has an API server that is not ready: %v", err))
		}
	}
	if end, err := h.FirstExpiry(ctx); err == nil && !end.IsZero() {
		report.CertificateDays = new(daysUntil(end))
		if time.Until(end) < 0 {
			problem("has a certificate that has expired; `spray certs renew` renews all but the authorities")
		}
	}
	return report
}

func roles(m spec.Machine) []string {
	var roles []string
	for role, has := range map[string]bool{"control-plane": m.ControlPlane, "etcd": m.EtcdMember, "worker": m.Worker} {
		if has {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return roles
}

// findUpdates marks the hosts that `spray cluster` would change.
func (r *run) findUpdates(ctx context.Context, c *spec.Cluster, report *Report) {
	if c == nil || r.requireCluster() != nil || r.requireCore() != nil {
		return
	}
	nodes, err := r.clusterGraph(c)
	var changes []engine.Event
	if err == nil {
		changes, err = r.rehearse(ctx, nodes, r.options())
	}
	if err != nil {
		report.Warnings = append(report.Warnings, "cannot tell which hosts need an update: "+err.Error())
		return
	}
	stale := map[string]bool{}
	for _, change := range changes {
		stale[change.Host] = true
	}
	for i := range report.Hosts {
		if h := &report.Hosts[i]; h.Reachable {
			h.NeedsUpdate = new(stale[h.Name])
		}
	}
	if stale[""] {
		report.Warnings = append(report.Warnings, "the cluster's own objects need an update; `spray cluster --dry-run` shows it")
	}
}
