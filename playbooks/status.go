package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

// startPatience is how long Status looks again, unasked, while its only problems are pods that may be starting.
const startPatience = 30 * time.Second

// Status reports on the cluster, as far as it answers. With wait, it looks until all is healthy or that time has passed.
func Status(ctx context.Context, s *run.Session, wait time.Duration) (*health.Report, error) {
	const pause = 2 * time.Second
	for began, announced, first := time.Now(), false, true; ; first = false {
		r := s.NewRun()
		report, c, err := openForStatus(ctx, r)
		if err != nil {
			return nil, err
		}
		updates := sync.OnceValue(func() func(*health.Report) { return findUpdates(ctx, r, c) })
		// Most runs end with their first look. But the dry run adopts the safe defaults, which the health checks must not see.
		if first && r.Defaults() != spec.EarlierDefaults {
			updates()
		}
		examine(ctx, r, c, report)
		patience := wait
		starting := report.OnlyStarting()
		if starting != nil {
			patience = max(wait, startPatience)
		}
		if report.Healthy || time.Since(began)+pause > patience {
			updates()(report)
			report.Conclude(r.Redactor.Redact)
			return report, ctx.Err()
		}
		if patience > wait && !announced {
			s.Info(fmt.Sprintf("Waiting up to %s, since %s.", patience, starting.Text))
			announced = true
		}
		select {
		case <-time.After(pause):
		case <-s.Interrupt:
			return report, nil
		}
	}
}

// openForStatus surveys the hosts, and returns the beginning of a report and the spec. The spec is nil if the inventory does not fit the cluster.
func openForStatus(ctx context.Context, r *run.Run) (*health.Report, *spec.Cluster, error) {
	report := &health.Report{Findings: []health.Finding{}, Strays: []string{}}
	if err := r.Open(ctx, r.Machines(r.Selected)); ctx.Err() != nil {
		return nil, nil, ctx.Err()
	} else if err != nil {
		report.Add(health.FromSentence(health.SeverityProblem, "", "", err.Error()))
	}
	c, err := r.SteadySpec(nil)
	if err = errors.Join(err, r.StaleVersion()); err != nil {
		report.Add(health.Warning("", "inventory", err.Error(), health.Remedy{}))
	}
	oldest, newest := r.PlaneVersions()
	if report.Version = health.VersionText(oldest); oldest != newest {
		report.Add(health.Warning("", "", fmt.Sprintf("the control plane is between %s and %s", oldest, newest), health.Runs("spray upgrade --to "+newest.String(), "finish with %s")))
	}
	return report, c, nil
}

// examine completes the report with the health of the hosts, etcd and the workloads.
func examine(ctx context.Context, r *run.Run, c *spec.Cluster, report *health.Report) {
	hosts := r.Survey.Hosts()
	var workloads, space, whole []health.Finding
	var background sync.WaitGroup
	background.Go(func() { workloads = health.WorkloadFindings(ctx, r.State, c) })
	background.Go(func() { whole = health.ClusterFindings(ctx, r.State, c) })
	background.Go(func() { space = etcd.SpaceFindings(ctx, r.State) })
	report.Hosts = parallel.Map(r.Forks, hosts, func(h *survey.Host) health.HostReport { return health.Examine(ctx, r.State, c, h) })
	background.Wait()

	var onHosts []health.Finding
	for _, h := range report.Hosts {
		onHosts = append(onHosts, h.Findings...)
	}
	installed := r.Survey.Reachable(func(h *survey.Host) bool { return h.Joined || h.EtcdData })
	if r.Live.API == nil && len(r.Live.Etcd.Members) == 0 && len(installed) == 0 {
		report.Add(health.Problem("", "", "the reachable hosts run no cluster", health.Runs(health.ClusterCommand, "%s installs one")))
	} else {
		report.Add(slices.Concat(apiDown(r.State, onHosts), etcd.Findings(r.State, onHosts), space)...)
	}
	report.Add(slices.Concat(withoutSymptoms(onHosts, workloads), workloads, whole)...)
	for _, s := range r.Strays() {
		report.Strays = append(report.Strays, s.Name)
		report.Add(health.Warning("", "inventory", s.String(), health.Remedy{}))
	}
	report.Conclude(r.Redactor.Redact)
}

// apiDown says why the API does not answer, if so, from what was found on the hosts.
func apiDown(r *survey.State, onHosts []health.Finding) []health.Finding {
	if r.Live.APIErr == nil {
		return nil
	}
	down := func(why string) []health.Finding {
		text := "the API is down, so the state of the nodes and pods is unknown: " + why
		return []health.Finding{health.Problem("", health.ComponentAPI, text, health.Remedy{})}
	}
	if len(r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane })) > 0 && !r.Live.Etcd.HasQuorum() {
		return down("etcd does not serve")
	}
	// In the order in which they need each other.
	for _, component := range []string{health.ComponentRuntime, health.ComponentKubelet, health.ComponentAPIServer} {
		for _, cause := range onHosts {
			if cause.Component == component && cause.IsProblem() && r.Survey.Host(cause.Host).ControlPlane {
				return down(cause.Text)
			}
		}
	}
	return down(r.Live.APIErr.Error())
}

// withoutSymptoms drops the nodes' DNS findings if a workload other than an add-on has a problem, which explains them.
func withoutSymptoms(onHosts, workloads []health.Finding) []health.Finding {
	explained := slices.ContainsFunc(workloads, func(f health.Finding) bool {
		return f.IsProblem() && !strings.HasPrefix(f.Component, health.AddonComponent)
	})
	return slices.DeleteFunc(onHosts, func(f health.Finding) bool { return explained && f.Component == health.ComponentDNS })
}

// findUpdates starts a dry run of `spray cluster`. The function that it returns waits for that, and enters the outcome in a report.
func findUpdates(ctx context.Context, r *run.Run, c *spec.Cluster) func(*health.Report) {
	if c == nil || r.RequireCluster() != nil || r.RequireCore() != nil {
		return func(*health.Report) {}
	}
	var nodes []engine.Node
	var changes []engine.Event
	var planning sync.WaitGroup
	err := c.Faults.Of(spec.Use{})
	if r.AdoptsDefaults = err == nil && r.Defaults() == spec.EarlierDefaults; r.AdoptsDefaults {
		c, err = r.SteadySpec(nil)
	}
	if err == nil {
		nodes, err = ClusterGraph(r, c)
	}
	if err == nil {
		planning.Go(func() { changes, err = r.Preview(ctx, nodes, r.Options()) })
	}
	return func(report *health.Report) {
		planning.Wait()
		report.MarkUpdates(changes, err)
	}
}
