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
	"github.com/spray/spray/internal/spec"
)

// startPatience is how long Status looks again, unasked, while its only problems are pods that may be starting.
const startPatience = 30 * time.Second

// Status reports on the cluster, as far as it answers. With wait, it looks until all is healthy or that time has passed.
func Status(ctx context.Context, s *Session, wait time.Duration) (*Report, error) {
	const pause = 2 * time.Second
	for began, announced := time.Now(), false; ; {
		r := s.newRun()
		report, c, err := r.health(ctx)
		if err != nil {
			return nil, err
		}
		patience := wait
		starting := report.onlyStarting()
		if starting != nil {
			patience = max(wait, startPatience)
		}
		if report.Healthy || time.Since(began)+pause > patience {
			r.findUpdates(ctx, c, report)
			report.conclude(r.Redactor.Redact)
			return report, ctx.Err()
		}
		if patience > wait && !announced {
			s.UI.Info(fmt.Sprintf("Waiting up to %s, since %s.", patience, starting.Text))
			announced = true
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
	report := &Report{Findings: []Finding{}, Strays: []string{}}
	if err := r.open(ctx, r.machines(r.selected)); ctx.Err() != nil {
		return nil, nil, ctx.Err()
	} else if err != nil {
		report.add(worded(severityProblem, "", "", err.Error()))
	}
	c, err := r.steadySpec(nil)
	if err = errors.Join(err, r.staleVersion()); err != nil {
		report.add(warningOf("", "inventory", err.Error(), remedy{}))
	}
	oldest, newest := r.planeVersions()
	if report.Version = versionText(oldest); oldest != newest {
		report.add(warningOf("", "", fmt.Sprintf("the control plane is between %s and %s", oldest, newest), runs("spray upgrade --to "+newest.String(), "finish with %s")))
	}

	hosts := r.survey.Hosts()
	report.Hosts = make([]HostReport, len(hosts))
	var workloads, space []Finding
	var g, perHost errgroup.Group
	g.Go(func() error { workloads = r.workloadFindings(ctx, c); return nil })
	g.Go(func() error { space = r.etcdSpace(ctx); return nil })
	perHost.SetLimit(r.Forks)
	for i, h := range hosts {
		perHost.Go(func() error { report.Hosts[i] = r.hostReport(ctx, c, h); return nil })
	}
	_, _ = g.Wait(), perHost.Wait() // none fails

	var onHosts []Finding
	for _, h := range report.Hosts {
		onHosts = append(onHosts, h.findings...)
	}
	if r.live.API == nil && len(r.live.Etcd.Members) == 0 && len(r.survey.Reachable(hasBegun)) == 0 {
		report.add(problemOf("", "", "the reachable hosts run no cluster", runs(clusterCommand, "%s installs one")))
	} else {
		report.add(slices.Concat(r.apiDown(onHosts), r.etcdFindings(onHosts), space)...)
	}
	report.add(slices.Concat(withoutSymptoms(onHosts, workloads), workloads)...)
	for _, s := range r.strays() {
		report.Strays = append(report.Strays, s.name)
		report.add(warningOf("", "inventory", s.String(), remedy{}))
	}
	report.conclude(r.Redactor.Redact)
	return report, c, nil
}

// apiDown says why the API does not answer, if so, from what was found on the hosts.
func (r *run) apiDown(onHosts []Finding) []Finding {
	if r.live.APIErr == nil {
		return nil
	}
	text := "the API is down, so the state of the nodes and pods is unknown: "
	f := problemOf("", componentAPI, text+r.live.APIErr.Error(), remedy{})
	if len(r.survey.Reachable(isPlane)) > 0 && !r.live.Etcd.HasQuorum() {
		f.Text = text + "etcd does not serve"
		return []Finding{f}
	}
	// In the order in which they need each other.
	for _, component := range []string{componentRuntime, componentKubelet, componentAPIServer} {
		for _, cause := range onHosts {
			if cause.Component == component && cause.isProblem() && r.survey.Host(cause.Host).ControlPlane {
				f.Text = text + cause.Text
				return []Finding{f}
			}
		}
	}
	return []Finding{f}
}

// withoutSymptoms leaves out each node's complaint of the DNS where the pods that it takes have a problem.
func withoutSymptoms(onHosts, workloads []Finding) []Finding {
	explained := slices.ContainsFunc(workloads, func(f Finding) bool { return f.isProblem() && !strings.HasPrefix(f.Component, addonComponent) })
	return slices.DeleteFunc(onHosts, func(f Finding) bool { return explained && f.Component == componentDNS })
}

// findUpdates marks the hosts that `spray cluster` would change, and advises it where it would mend a finding.
func (r *run) findUpdates(ctx context.Context, c *spec.Cluster, report *Report) {
	if c == nil || r.requireCluster() != nil || r.requireCore() != nil {
		return
	}
	var nodes []engine.Node
	var changes []engine.Event
	err := c.Faults.Of(spec.Use{})
	if err == nil {
		nodes, err = r.clusterGraph(c)
	}
	if err == nil {
		changes, err = r.rehearse(ctx, nodes, r.options())
	}
	if err != nil {
		report.add(warningOf("", "inventory", "cannot tell which hosts need an update: "+err.Error(), remedy{}))
		return
	}
	stale, changing := map[string]bool{}, map[string]bool{}
	for _, change := range changes {
		stale[change.Host], changing[change.Step] = true, true
	}
	for i := range report.Hosts {
		if h := &report.Hosts[i]; h.Reachable {
			h.NeedsUpdate = new(stale[h.Name])
		}
	}
	for i := range report.Findings {
		if f := &report.Findings[i]; slices.ContainsFunc(f.mendedBy, func(step string) bool { return changing[step] }) {
			way := runs(clusterCommand, "the cluster's objects are not as the inventory has them, and %s puts them back")
			f.Advice, f.Command = way.advice, way.command
		}
	}
	if stale[""] {
		report.add(warningOf("", "inventory", "the cluster's own objects need an update; `spray cluster --dry-run` shows it", remedy{}))
	}
}
