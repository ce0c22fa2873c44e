package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/internal/survey"
)

// Visit surveys the machines. A run that will change something first locks the core ones.
func (r *Run) Visit(ctx context.Context, machines []spec.Machine) error {
	if r.changing() {
		if err := r.lock(ctx, machines); err != nil {
			return err
		}
	}
	r.Survey.Add(ctx, machines...)
	return ctx.Err()
}

// Open surveys the machines, and asks the cluster that they run.
func (r *Run) Open(ctx context.Context, machines []spec.Machine) error {
	if err := r.Visit(ctx, machines); err != nil {
		return err
	}
	err := r.Identify()
	if err == nil && r.Survey.Exists() { // on other hosts, the record begins with the first change
		r.beginRecord()
	}
	r.Live = r.Survey.Look(ctx)
	r.ReadVersions(ctx, false)
	return err
}

// OpenAll is Open for a command that converges each host that it surveys.
func (r *Run) OpenAll(ctx context.Context, machines []spec.Machine) error {
	if err := r.Open(ctx, machines); err != nil {
		return err
	}
	r.CountNodes()
	return nil
}

// ReportUnreachable fails the hosts that could not be surveyed. One outside the limit only gets a warning.
func (r *Run) ReportUnreachable() {
	for _, h := range r.Survey.Hosts() {
		switch {
		case h.Reachable():
		case r.Selects(h.Name):
			r.Recap.Fail(h.Name, "survey", h.Err)
		default:
			r.Warn(fmt.Sprintf("%s: %v", h.Name, h.Err))
		}
	}
}

// WarnOfUnreachable warns of each host that could not be surveyed.
func (r *Run) WarnOfUnreachable() {
	for _, h := range r.Survey.Hosts() {
		if !h.Reachable() {
			r.Warn(fmt.Sprintf("%s: %v", h.Name, h.Err))
		}
	}
}

// BuildSpec builds the spec, hides its secrets from the output, and gives its hosts their supplies.
func (r *Run) BuildSpec(o spec.Observed) (*spec.Cluster, error) {
	if err := r.CheckKubernetesDirectories(o.Without); err != nil {
		return nil, err
	}
	if r.Bundle != nil {
		o.Lacks = func(image string) bool {
			return !slices.ContainsFunc(r.Bundle.Images, func(has bundle.Image) bool { return supply.SameImage(has.Name, bundle.Canonical(image)) })
		}
	}
	c, err := r.Source.Build(o)
	if err != nil {
		return nil, err
	}
	for _, secret := range c.Secrets {
		r.Hide(secret)
	}
	addresses := map[string][]string{}
	for _, h := range spec.Surveyed(c.Hosts) {
		addresses[h.Name] = []string{h.IP.String(), h.AccessIP.String()}
	}
	r.UI.SetAddresses(addresses)
	r.supply(c)
	return c, nil
}

// SteadySpec builds the spec with the versions that the cluster runs.
func (r *Run) SteadySpec(without []string) (*spec.Cluster, error) {
	o, err := r.Current(without)
	if err != nil {
		return nil, err
	}
	return r.BuildSpec(o)
}

// Query surveys the core hosts of a running cluster, and takes no lock.
func (s *Session) Query(ctx context.Context) (*Run, error) {
	r := s.NewRun()
	if err := r.Open(ctx, r.Machines(spec.Machine.IsCore)); err != nil {
		return nil, err
	}
	if r.Live.API == nil {
		return nil, r.RequireCluster()
	}
	return r, nil
}

// WaitForStartingServices gives what is starting, as after a reboot or a rollback, a minute before the gates judge it.
// With nodes, that goes for their readiness too.
func (r *Run) WaitForStartingServices(ctx context.Context, nodes bool) {
	const patience = time.Minute
	why := r.Starting(ctx, nodes)
	if why == nil || r.DryRun {
		return
	}
	r.Info(fmt.Sprintf("Waiting up to %s, since %v.", patience, why))
	// If it does not come, the gates say so.
	_ = r.UnlessInterrupted(ctx, func(gentle context.Context) error {
		return engine.Await(gentle, "the cluster", patience, func(context.Context) error {
			_ = r.LookAgain(ctx) // whole, even at the deadline
			return r.Starting(ctx, nodes)
		})
	})
}

// AwaitAPI surveys the core hosts and the cluster again until the API answers, for up to a minute.
func (r *Run) AwaitAPI(ctx context.Context) error {
	return engine.Await(ctx, "the API", time.Minute, r.LookAgain)
}

// Resurvey looks at all surveyed hosts and at the cluster again, between two graphs. It fails if a host has been lost.
func (r *Run) Resurvey(ctx context.Context) error {
	hosts := r.Survey.Reachable(nil)
	r.Survey.Refresh(ctx, (*survey.Host).Reachable)
	for _, h := range hosts {
		if !h.Reachable() {
			r.Recap.Fail(h.Name, "survey", h.Err)
			return ErrStopped
		}
	}
	if err := r.Identify(); err != nil {
		return err
	}
	return engine.Await(ctx, "the API", time.Minute, func(ctx context.Context) error {
		r.Live = r.Survey.Look(ctx)
		r.ReadVersions(ctx, false)
		return r.Live.APIErr
	})
}
