package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// UpgradeRequest says where an upgrade is to end, and through which patches it goes.
type UpgradeRequest struct {
	To  release.Version
	Via []release.Version
}

// Upgrade walks the cluster to a version, one minor at a time. Every hop is checked before the first begins.
func Upgrade(ctx context.Context, s *Session, request UpgradeRequest) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		if err := r.whole("upgrade"); err != nil {
			return err
		}
		err := r.openAll(ctx, r.Source.Machines())
		r.reportUnreachable()
		if err := cmp.Or(err, r.requireCluster(), r.requireCore()); err != nil {
			return err
		}
		if r.recap.Err() != nil {
			return errors.New("an upgrade needs every host; bring it back, leave it out with --limit, or take it out with `spray remove-node`")
		}
		if err := r.checkEtcdDirectories(); err != nil {
			return err
		}
		if err := r.mendEtcd(ctx); err != nil {
			return err
		}
		if err := r.settle(ctx); err != nil {
			return err
		}
		r.letSettle(ctx, !r.skips(gateNodes))
		r.readVersions(ctx, true)
		plan, err := release.Upgrade(r.state(), release.Request{To: request.To, Via: request.Via, Pins: release.Pins(r.Source.Pins()), Limit: r.Limit})
		if err != nil {
			return UsageError{err}
		}
		usedV2, err := r.usedV2(ctx, plan)
		if err != nil {
			return err
		}
		hops, err := r.specifyHops(plan, usedV2)
		if err != nil {
			return err
		}
		if err := cmp.Or(r.checkChanges(hops[0].c), r.showPlan(plan, hops)); err != nil {
			return err
		}
		if err := r.checkHops(ctx, hops); err != nil {
			return err
		}
		if usedV2 {
			r.UI.Info("etcd's v2 API ends with this upgrade. Each member first restarts on its old version to clear v2 from its log.")
		}
		if takeover := r.describeTakeover(r.inherited(hops[0].c)); len(plan.Hops) > 0 || len(takeover) > 0 {
			if len(takeover) > 0 {
				if err := r.showUpgradeTakeover(ctx); err != nil {
					return err
				}
			}
			if err := r.confirm(false, append(takeover, fmt.Sprintf("Upgrade it to %s as planned above, draining nodes in turn.", plan.To))...); err != nil {
				return err
			}
		}
		if err := r.pullAhead(ctx, hops); err != nil {
			return err
		}
		for _, h := range hops {
			if err := r.takeHop(ctx, h); err != nil || r.DryRun { // later hops cannot be planned before this one is real
				return err
			}
		}
		if r.Source.Pins().Kubernetes != plan.To || r.versionFromCommandLine() {
			r.UI.Info(fmt.Sprintf("The control plane runs %s. Write `kube_version: %s` in the inventory.", plan.To, plan.To.Bare()))
		}
		return nil
	})
}

// settle refuses a host that has yet to take one of its roles, and lets an API server come back that an interrupted run was replacing.
func (r *run) settle(ctx context.Context) error {
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.Joined || h.EtcdData }) {
		if h.APIServer == nil && h.RanControlPlane() {
			return lostManifest(h)
		}
		if h.EtcdMember && !h.EtcdData || h.ControlPlane && h.APIServer == nil {
			return fmt.Errorf("%s has not taken all of its roles; run `spray scale` first", h.Name)
		}
	}
	if r.live.APIErr == nil || r.DryRun {
		return nil
	}
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
		if err := steps.RollBackUnconfirmed(ctx, h.Target); err != nil {
			return err
		}
	}
	// If it does not come, the gates say why.
	_ = engine.Await(ctx, "the API", time.Minute, func(ctx context.Context) error { return r.lookAgain(ctx) })
	return ctx.Err()
}

func lostManifest(h *survey.Host) error {
	return fmt.Errorf("%s has lost its API server's manifest; run `spray cluster` first", h.Name)
}

func (r *run) versionFromCommandLine() bool {
	_, commandLine := r.Source.KubeVersionOrigin()
	return commandLine
}

// state is what really runs, for the planner. Nodes that were not surveyed count too: they bound the skew.
func (r *run) state() release.State {
	state := release.State{KubeProxy: r.live.KubeProxy, CoreDNS: r.live.CoreDNS}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(r.versions)) {
		state.Hosts, seen[r.survey.Host(name).NodeName] = append(state.Hosts, r.versions[name]), true
	}
	for _, name := range slices.Sorted(maps.Keys(r.live.Nodes)) {
		if kubelet, err := release.ParseVersion(r.live.Nodes[name].Status.NodeInfo.KubeletVersion); err == nil && !seen[name] {
			state.Hosts = append(state.Hosts, release.Host{Name: name, Kubelet: kubelet})
		}
	}
	return state
}

// hop is a release.Hop with its specs.
type hop struct {
	release.Hop
	// c is the cluster once the hop is over.
	c *spec.Cluster
	// etcd and containerd have the cluster at each version that these take on the way.
	etcd, containerd map[release.Version]*spec.Cluster
	// etcdRuns has the version of each member as the upgrade begins.
	etcdRuns map[string]release.Version
	// clearsV2 is the step of etcd at which the members turn v2 off and clear it from their logs, or zero.
	clearsV2 release.Version
	nodes    map[string]release.Node
	// marks are those of the nodes that have hooks, as the hop begins.
	marks map[string]hookMark
}

// specifyHops builds every spec of every hop, so that a setting which a later version rejects stops the plan.
// With nothing to move there is still one hop: it finishes whatever an interrupted run left at its very end.
func (r *run) specifyHops(plan release.Plan, usedV2 bool) ([]*hop, error) {
	if len(plan.Hops) == 0 {
		c, err := r.steadySpec(nil)
		if err != nil {
			return nil, err
		}
		return []*hop{{Hop: release.Hop{From: plan.To, To: plan.To, Components: c.Release.Components}, c: c}}, nil
	}
	var hops []*hop
	for _, planned := range plan.Hops {
		h := &hop{Hop: planned, etcd: map[release.Version]*spec.Cluster{}, containerd: map[release.Version]*spec.Cluster{}, nodes: map[string]release.Node{}}
		h.etcdRuns = map[string]release.Version{}
		for name, v := range r.versions {
			h.etcdRuns[name] = v.Etcd
		}
		var err error
		build := func(edit func(*release.Components)) *spec.Cluster {
			components := h.Components
			edit(&components)
			c, problem := r.build(r.observed(components, nil))
			err = cmp.Or(err, problem)
			return c
		}
		h.c = build(func(*release.Components) {})
		// A member that runs the new version, but was never confirmed in it, takes its last step again. So does an inherited one.
		unconfirmed := r.survey.Reachable(func(has *survey.Host) bool { return has.EtcdData && r.atWork(has, "etcd") || has.Inherited("etcd") })
		if len(hops) == 0 && len(h.EtcdSteps) == 0 && len(unconfirmed) > 0 {
			h.EtcdSteps = []release.Version{h.Components.Etcd}
		}
		if usedV2 {
			r.planV2Clearing(h, hops)
		}
		for _, v := range h.EtcdSteps {
			h.etcd[v] = build(func(c *release.Components) { c.Etcd = v })
		}
		for _, n := range h.Nodes {
			// A node that an interrupted run has left cordoned may not have passed its checks.
			if has := r.survey.Host(n.Name); len(hops) == 0 && has != nil && n.Kubelet == h.To && r.selects(n.Name) {
				node := r.live.Nodes[has.NodeName]
				n.KubeletMoves = n.KubeletMoves || node != nil && kube.CordonedBySpray(node)
			}
			h.nodes[n.Name] = n
			for _, v := range append(slices.Clone(n.ContainerdSteps), n.Containerd) {
				if n.Moves() && !v.IsZero() && h.containerd[v] == nil {
					h.containerd[v] = build(func(c *release.Components) { c.Containerd = v })
				}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", h.To, err)
		}
		hops = append(hops, h)
	}
	return hops, nil
}

// members are the surveyed hosts that are in the cluster. One that has yet to join is for `spray scale`.
func (r *run) members(hosts []*spec.Host) []*spec.Host {
	return slices.DeleteFunc(surveyed(hosts), func(h *spec.Host) bool {
		has := r.survey.Host(h.Name)
		return !has.Joined && !has.EtcdData
	})
}

// takeHop runs a hop's graph, and then looks for itself whether everything runs the new version.
func (r *run) takeHop(ctx context.Context, h *hop) error {
	if h.From != h.To {
		r.UI.Info(fmt.Sprintf("Upgrading from %s to %s.", h.From, h.To))
	}
	if err := r.readHookMarks(ctx, h); err != nil {
		return err
	}
	nodes, err := r.hopGraph(h)
	if err != nil {
		return err
	}
	if err := r.perform(ctx, nodes, r.options()); err != nil || r.DryRun {
		return err
	}
	return engine.Await(ctx, "every component to run its new version", time.Minute, func(ctx context.Context) error {
		return cmp.Or(r.lookAgain(ctx), h.arrived(r))
	})
}

// arrived names whatever the hop was to move, and does not run the new version.
func (h *hop) arrived(r *run) error {
	var behind []string
	check := func(host, component string, runs, want release.Version) {
		if runs != want {
			behind = append(behind, fmt.Sprintf("the %s of %s runs %s, not %s", component, host, cmp.Or(versionText(runs), "nothing"), want))
		}
	}
	for _, host := range r.members(h.c.Hosts) {
		v, n := r.versions[host.Name], h.nodes[host.Name]
		if slices.Contains(h.ControlPlanes, host.Name) {
			check(host.Name, "API server", r.live.APIServers[host.Name], h.To)
			check(host.Name, "controller manager", cmp.Or(v.ControllerManager, h.To), h.To)
			check(host.Name, "scheduler", cmp.Or(v.Scheduler, h.To), h.To)
		}
		if host.EtcdMember && len(h.EtcdSteps) > 0 {
			check(host.Name, "etcd", v.Etcd, h.Components.Etcd)
		}
		if n.KubeletMoves {
			check(host.Name, "kubelet", v.Kubelet, n.Kubelet)
		}
		if len(n.ContainerdSteps) > 0 {
			check(host.Name, "containerd", v.Containerd, n.Containerd)
		}
	}
	if len(behind) > 0 {
		return errors.New(strings.Join(behind, "; "))
	}
	return nil
}
