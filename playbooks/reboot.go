package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/reboot"
)

// Reboot drains, reboots and awaits the selected hosts, within the budgets of an upgrade. wait bounds one host's boot.
func Reboot(ctx context.Context, s *Session, wait time.Duration) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		if err := r.whole("reboot"); err != nil {
			return err
		}
		links := r.expectBreaks()
		if err := r.openForReboot(ctx, links, wait); err != nil {
			return err
		}
		c, err := r.steadySpec(nil)
		if err != nil {
			return err
		}
		b, err := r.steadyBuilder(c, nil)
		if err != nil {
			return err
		}
		done, err := b.rebooted(ctx)
		if err != nil {
			return err
		}
		if err := b.checkReboot(ctx, done); err != nil {
			return err
		}
		b.reboots(done, func(h *spec.Host) engine.Step { return reboot.Step{Link: links(h.Machine), Timeout: wait} })
		if err := r.confirmFirstChange("It drains and reboots the chosen hosts in turn, and takes nothing over."); err != nil {
			return err
		}
		if err := r.confirmRestarts(ctx, b.nodes); err != nil {
			return err
		}
		return r.execute(ctx, b.nodes, r.options())
	})
}

// openForReboot surveys, and waits for what an interrupted run left booting.
func (r *run) openForReboot(ctx context.Context, links func(spec.Machine) reboot.Link, wait time.Duration) error {
	machines := r.machines(r.selected)
	if len(r.machines(func(m spec.Machine) bool { return m.ControlPlane && r.selects(m.Name) })) > 0 {
		machines = r.Source.Machines() // each one's kube-proxy has to find the API again
	}
	if err := r.open(ctx, machines); err != nil {
		return err
	}
	for _, h := range r.survey.Hosts() {
		if node := r.live.Nodes[h.NodeName]; h.Reachable() || !r.selects(h.Name) || node == nil || !kube.CordonedBySpray(node) || r.DryRun {
			continue
		}
		r.UI.Info(fmt.Sprintf("Waiting up to %s for %s, which an earlier run has cordoned, and which may be booting.", wait, h.Name))
		if r.unlessInterrupted(ctx, func(ctx context.Context) error { return reboot.Await(ctx, h.Target, links(h.Machine), wait, "") }) != nil {
			break
		}
		r.survey.Forget(h.Name)
		if err := r.open(ctx, []spec.Machine{h.Machine}); err != nil {
			return err
		}
	}
	r.reportUnreachable()
	if r.recap.Err() != nil {
		return errors.New("no host is rebooted while a chosen one is down; wait for it to boot and run again, or leave it out of the pattern, as in 'all:!HOST'")
	}
	if err := cmp.Or(r.requireCluster(), r.requireCore()); err != nil || r.live.APIErr == nil {
		return err
	}
	err := r.unlessInterrupted(ctx, func(ctx context.Context) error { return engine.Await(ctx, "the API", time.Minute, r.lookAgain) })
	if err != nil {
		return fmt.Errorf("%w\nno node can be drained without it; `spray cluster` repairs it, and `spray exec HOST -- systemctl reboot` asks nothing", err)
	}
	return nil
}

// rebootLink is a reboot.Link.
type rebootLink struct {
	r        *run
	machine  spec.Machine
	expected *atomic.Int32
}

// expectBreaks lets the run outlive the loss of a core host's lock, as often as it reboots one. It must precede the survey.
func (r *run) expectBreaks() func(spec.Machine) reboot.Link {
	expected, stop := &atomic.Int32{}, r.lockLost
	r.lockLost = func() {
		if expected.Add(-1) < 0 {
			stop()
		}
	}
	return func(m spec.Machine) reboot.Link { return rebootLink{r, m, expected} }
}

func (l rebootLink) Expect(breaks bool) {
	switch {
	case !isCore(l.machine): // only their locks are watched
	case breaks:
		l.expected.Add(1)
	default:
		l.expected.Add(-1)
	}
}

func (l rebootLink) Forget() {
	conn := l.r.Pool.Conn(l.machine.SSH)
	_ = conn.Close() // there is no link to close badly
	conn.Broke()
}

func (l rebootLink) Regain(ctx context.Context) error {
	conn := l.r.Pool.Conn(l.machine.SSH)
	lost, err := conn.Lock(ctx, holder())
	conn.Broke() // this break is no reason to start again
	if err == nil && isCore(l.machine) {
		go l.r.watchLock(lost)
	}
	return err
}

func (b *builder) chosen() []*spec.Host {
	return slices.DeleteFunc(surveyed(b.c.Hosts), func(h *spec.Host) bool { return !b.selects(h.Name) })
}

// rebooted names the chosen hosts that an unfinished command has rebooted already.
func (b *builder) rebooted(ctx context.Context) (done []string, _ error) {
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(b.Forks)
	for _, h := range b.chosen() {
		g.Go(func() error {
			state, err := reboot.Observe(ctx, b.survey.Host(h.Name).Target)
			mu.Lock()
			defer mu.Unlock()
			if state.Done {
				done = append(done, h.Name)
			}
			return err
		})
	}
	err := g.Wait()
	if slices.Sort(done); len(done) > 0 {
		b.UI.Info("Carrying on from an unfinished run, which has rebooted " + strings.Join(done, ", ") + ".")
	}
	return done, err
}

// checkReboot runs the gates that can be judged before the first host goes down.
func (b *builder) checkReboot(ctx context.Context, done []string) error {
	own, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it, and only Linux can be a host
	drained := map[string]bool{}
	for _, h := range b.chosen() {
		if len(own) > 0 && strings.TrimSpace(string(own)) == b.survey.Host(h.Name).BootID {
			return UsageError{fmt.Errorf("spray is running on %s, and would not outlive its reboot; run it elsewhere, or use the pattern 'all:!%[1]s'", h.Name)}
		}
		drained[h.NodeName] = !slices.Contains(done, h.Name)
	}
	for _, m := range b.Source.Machines() {
		if node := b.live.Nodes[m.NodeName]; node != nil && kube.CordonedBySpray(node) && !b.selects(m.Name) {
			b.UI.Warn(m.Name + " is still cordoned by an earlier run; finish that command, or reboot it too")
		}
	}
	policy := b.c.Rollout.Drain
	if !policy.Enabled || policy.Fallback || !policy.FailOnFailure || b.skips(gateBudgets) {
		return nil
	}
	problems, err := b.api.BlockingBudgets(ctx, b.c.Release.PolicyAPI, policy.PodSelector, func(node string) bool { return drained[node] })
	if err != nil || len(problems) == 0 {
		return err
	}
	return fmt.Errorf("%s\nadd replicas, loosen the budget, or override it with -e drain_fallback_enabled=true\n(to go on regardless: --skip-gate %s)",
		strings.Join(problems, "\n"), gateBudgets)
}
