package playbooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Cluster installs a cluster, or brings a running one in line with the inventory.
func Cluster(ctx context.Context, s *Session) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		err := r.openAll(ctx, r.machines(r.selected))
		if err == nil {
			err = r.retireSuperseded(ctx)
		}
		r.reportUnreachable()
		if err != nil {
			return err
		}
		if err := r.staleVersion(); err != nil {
			return UsageError{err}
		}
		if err := r.checkEtcdDirectories(); err != nil {
			return err
		}
		whole := len(r.Tags)+len(r.SkipTags) == 0
		if whole {
			if err := r.mendEtcd(ctx); err != nil {
				return err
			}
		}
		c, err := r.steadySpec(nil)
		if err != nil {
			return err
		}
		r.warn(c)
		if err := errors.Join(r.requireCore(), r.checkChanges(c), r.found(c)); err != nil {
			return err
		}
		r.showAddresses(c)
		if err := r.preflight(ctx, c, func(*spec.Host) bool { return true }); err != nil {
			return err
		}
		if err := r.takeOver(ctx, c, r.inherited(c), true); err != nil {
			return err
		}
		nodes, err := r.clusterGraph(c)
		if err != nil {
			return err
		}
		if err := r.confirmRestarts(ctx, nodes); err != nil {
			return err
		}
		if whole && !r.DryRun && r.mustStartAPI() {
			if nodes, err = r.startAPIFirst(ctx, nodes); err != nil {
				return err
			}
		}
		return r.execute(ctx, nodes, r.narrowed())
	})
}

// mustStartAPI reports whether the cluster's API is down, and the run has one of its control planes to work on.
func (r *run) mustStartAPI() bool {
	planes := r.survey.Reachable(func(h *survey.Host) bool { return h.RanControlPlane() && r.selects(h.Name) })
	return r.survey.Founding == nil && r.live.APIErr != nil && len(planes) > 0
}

// startAPIFirst starts the members and control planes that exist, and returns the graph for what the API then tells.
// Until it answers, the nodes and the add-ons' versions and settings are unknown.
func (r *run) startAPIFirst(ctx context.Context, nodes []engine.Node) ([]engine.Node, error) {
	const tag = "start-api"
	for i, n := range nodes {
		has := r.survey.Host(n.Host)
		if n.Name == etcdService && has.EtcdData || n.Name == planeAPIServer && has.RanControlPlane() {
			nodes[i].Tags = append(slices.Clone(n.Tags), tag)
		}
	}
	o := r.narrowed()
	o.Tags = []string{tag}
	if err := r.execute(ctx, nodes, o); err != nil {
		return nil, err
	}
	if err := engine.Await(ctx, "the API", time.Minute, r.lookAgain); err != nil {
		return nil, err
	}
	r.countNodes()
	r.warnOfStrays()
	c, err := r.steadySpec(nil)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.checkChanges(c), r.checkKubeletsGone(ctx, c, func(*spec.Host) bool { return true })); err != nil {
		return nil, err
	}
	return r.clusterGraph(c)
}

func (r *run) clusterGraph(c *spec.Cluster) ([]engine.Node, error) {
	b, err := r.steadyBuilder(c, nil)
	if err != nil {
		return nil, err
	}
	if err := b.install(); err != nil {
		return nil, err
	}
	if c.Local.Kubeconfig {
		b.add("client/kubeconfig", "", "client", do(b.localKubeconfig()), engine.AfterAll(planeAccess), engine.AfterSettled(planeConfig))
	}
	if c.Local.Kubectl {
		b.add("client/kubectl", "", "client", b.localKubectl(), engine.AfterAny(planeAPIServer), engine.AfterSettled(tools))
	}
	return b.nodes, nil
}

// steadySpec builds the spec with the versions that the cluster runs.
func (r *run) steadySpec(without []string) (*spec.Cluster, error) {
	o, err := r.current(without)
	if err != nil {
		return nil, err
	}
	return r.build(o)
}

// narrowed are the options with the operator's tags and limit.
func (r *run) narrowed() engine.Options {
	o := r.options()
	o.Tags, o.SkipTags, o.Limit = r.Tags, r.SkipTags, r.Limit
	return o
}

// requireCore fails unless there is a control plane and an etcd host to work with.
func (r *run) requireCore() error {
	if err := r.requireOne("control plane", func(m spec.Machine) bool { return m.ControlPlane }); err != nil {
		return err
	}
	return r.requireOne("etcd host", func(m spec.Machine) bool { return m.EtcdMember })
}

// requireOne fails, with each host's reason, unless one of that kind has been surveyed.
func (r *run) requireOne(kind string, is func(spec.Machine) bool) error {
	text := "no " + kind + " can be reached"
	for _, h := range r.survey.Hosts() {
		if !is(h.Machine) {
			continue
		}
		if h.Reachable() {
			return nil
		}
		text += "\n" + h.Name + ": " + h.WhyUnreachable()
	}
	return errors.New(text)
}

// showAddresses says which address each new host will use: on a host with two networks, that is a choice.
func (r *run) showAddresses(c *spec.Cluster) {
	var fresh []string
	for _, h := range surveyed(c.Hosts) {
		if has := r.survey.Host(h.Name); !has.Joined && !has.EtcdData && r.selects(h.Name) {
			fresh = append(fresh, fmt.Sprintf("%s at %s", h.Name, h.IP))
		}
	}
	if len(fresh) > 0 {
		r.UI.Info(fmt.Sprintf("Installing Kubernetes %s on %s.", c.Release.Kubernetes, prose.Some(fresh, 12)))
	}
}

// confirmRestarts asks, on a terminal, before anything that runs is restarted.
func (r *run) confirmRestarts(ctx context.Context, nodes []engine.Node) error {
	if r.Yes || r.DryRun || *r.agreed || !r.UI.Interactive() || r.live.API == nil {
		return nil
	}
	changes, err := r.rehearse(ctx, nodes, r.narrowed())
	hosts := map[string][]string{}
	for _, change := range changes {
		if change.Disruptive {
			hosts[change.Summary] = append(hosts[change.Summary], change.Host)
		}
	}
	if err != nil || len(hosts) == 0 {
		return err
	}
	lines := []string{"This will, in a roll (--dry-run shows why):"}
	for _, summary := range slices.Sorted(maps.Keys(hosts)) {
		line := "  " + summary
		if where := strings.Join(slices.Sorted(slices.Values(hosts[summary])), ", "); where != "" { // the cluster's own changes have no host
			line += " on " + where
		}
		lines = append(lines, line)
	}
	return r.confirm(false, lines...)
}
