package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/reboot"
)

// Reboot drains, reboots and awaits the selected hosts, within the budgets of an upgrade. wait, unless it is zero, bounds one host's boot.
func Reboot(ctx context.Context, s *run.Session, wait time.Duration) (*engine.Recap, error) {
	wait = cmp.Or(wait, reboot.DefaultWait)
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		if err := r.RefuseTags("reboot"); err != nil {
			return err
		}
		links := r.ExpectBreaks()
		if err := openForReboot(ctx, r, links, wait); err != nil {
			return err
		}
		c, err := r.SteadySpec(nil)
		if err != nil {
			return err
		}
		g, err := r.SteadyGraph(c, nil)
		if err != nil {
			return err
		}
		done, err := reboot.Rebooted(ctx, g)
		if err != nil {
			return err
		}
		if err := reboot.Check(ctx, g, done); err != nil {
			return err
		}
		reboot.Add(g, done, Restarter(links, wait))
		what := "It drains and reboots the chosen hosts in turn, and takes nothing over."
		if patched := reboot.Patched(r.State, c); len(patched) > 0 {
			what = reboot.Describe(patched) + " It takes nothing over."
		}
		if err := confirmFirstChange(r, what); err != nil {
			return err
		}
		if len(reboot.Patched(r.State, c)) > 0 && !r.DryRun {
			r.Info("With system_upgrade, system_upgrade_reboot decides which hosts are rebooted. By default those are the ones that need it.")
		}
		if err := r.ConfirmRestarts(ctx, g.Build()); err != nil {
			return err
		}
		return r.Execute(ctx, g.Build(), r.Options())
	})
}

// Restarter returns the steps that reboot hosts over the run's links. wait bounds one host's boot.
func Restarter(links func(spec.Machine) run.Link, wait time.Duration) reboot.Restarter {
	return func(h *spec.Host) engine.Step { return reboot.Step{Link: links(h.Machine), Timeout: wait} }
}

// openForReboot surveys, and waits for what an interrupted run left booting.
func openForReboot(ctx context.Context, r *run.Run, links func(spec.Machine) run.Link, wait time.Duration) error {
	machines := r.Machines(r.Selected)
	if len(r.Machines(func(m spec.Machine) bool { return m.ControlPlane && r.Selects(m.Name) })) > 0 {
		machines = r.Source.Machines() // each one's kube-proxy has to find the API again
	}
	if err := r.Open(ctx, machines); err != nil {
		return err
	}
	for _, h := range r.Survey.Hosts() {
		if node := r.Live.Nodes[h.NodeName]; h.Reachable() || !r.Selects(h.Name) || node == nil || !kube.CordonedBySpray(node) || r.DryRun {
			continue
		}
		r.Info(fmt.Sprintf("Waiting up to %s for %s, which an earlier run has cordoned, and which may be booting.", wait, h.Name))
		if r.UnlessInterrupted(ctx, func(ctx context.Context) error { return reboot.Await(ctx, h.Target, links(h.Machine), wait, "") }) != nil {
			break
		}
		r.Survey.Forget(h.Name)
		if err := r.Open(ctx, []spec.Machine{h.Machine}); err != nil {
			return err
		}
	}
	r.ReportUnreachable()
	if r.Recap.Err() != nil {
		return errors.New("no host is rebooted while a chosen one is down; wait for it to boot and run again, or leave it out of the pattern, as in 'all:!HOST'")
	}
	if err := r.RequireClusterAndCore(); err != nil || r.Live.APIErr == nil {
		return err
	}
	if err := r.UnlessInterrupted(ctx, r.AwaitAPI); err != nil {
		return fmt.Errorf("%w\nno node can be drained without it; `spray cluster` repairs it, and `spray exec HOST -- systemctl reboot` asks nothing", err)
	}
	return nil
}
