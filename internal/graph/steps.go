package graph

import (
	"context"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/survey"
)

// AwaitCertificate returns the steps that wait until a service presents the certificate that is in its file.
func (g *Builder) AwaitCertificate(h *survey.Host, service string) (steps []engine.Step) {
	for _, l := range h.Listeners() {
		if l.Name == service {
			steps = append(steps, engine.Until(service+" to serve its certificate", g.Cluster.StartTimeout, l.Check))
		}
	}
	return steps
}

// Edit returns a step that plans the given one, and lets edit alter each of its changes.
func Edit(step engine.Step, edit func(*engine.Change)) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		for i := range changes {
			edit(&changes[i])
		}
		return changes, err
	})
}

// OfKind gives each change of the step that kind.
func OfKind(kind engine.Kind, step engine.Step) engine.Step {
	return Edit(step, func(c *engine.Change) { c.Kind = kind })
}

// OnError lets handle replace the error of each change of the step that fails.
func OnError(step engine.Step, handle func(context.Context, engine.Target, error) error) engine.Step {
	return Edit(step, func(c *engine.Change) {
		apply := c.Apply
		c.Apply = func(ctx context.Context, host engine.Target) error {
			if err := apply(ctx, host); err != nil {
				return handle(ctx, host, err)
			}
			return nil
		}
	})
}

// OnHost lets a node of the cluster run a step on a core host, which the run has locked.
func OnHost(host *survey.Host, step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host.Target)
		for i, change := range changes {
			changes[i].Summary += " on " + host.Name
			changes[i].Apply = func(ctx context.Context, _ engine.Target) error { return change.Apply(ctx, host.Target) }
		}
		return changes, err
	})
}

// Fetching is a step that brings something to a host, and can check beforehand that it is available.
type Fetching interface {
	Available(context.Context, engine.Observer) error
}

// RetryCrashing wraps a step that applies an app's objects, so that the app's crashing pods restart at once when it changes them.
func (g *Builder) RetryCrashing(app string, step engine.Step) engine.Step {
	if g.Live.API == nil || g.Hop != nil {
		return step
	}
	return (&kube.Pods{API: g.API, App: app}).RestartCrashing(step)
}

// Always returns a step that plans these changes every time.
func Always(changes ...engine.Change) engine.Step {
	return engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) { return slices.Clone(changes), nil })
}

// When returns a step that plans the given one only while the condition holds.
func When(condition func(context.Context, engine.Observer) (bool, error), step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if holds, err := condition(ctx, host); err != nil || !holds {
			return nil, err
		}
		return step.Plan(ctx, host)
	})
}
