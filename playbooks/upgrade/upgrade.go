// Package upgrade walks a cluster from version to version. Each hop is a graph, and all are checked before the first begins.
package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles"
	"github.com/spray/spray/roles/certs"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/hooks"
	"github.com/spray/spray/roles/hop"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/network/policy"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/reboot"
	"github.com/spray/spray/roles/runtime"
	"github.com/spray/spray/roles/traffic"
)

// checkers lists the roles that have gates.
var checkers = []graph.Checker{etcd.Role{}, controlplane.Role{}, node.Role{}, download.Role{}, kubelet.Role{}}

// upgraders lists the roles of a hop, in the order of its stages.
var upgraders = []graph.Upgrader{
	preinstall.Role{},
	download.Role{},
	etcd.Role{},
	controlplane.Role{},
	node.Role{},
	reboot.Role{},
	leftovers.Role{},
	roles.Runtime,
	roles.Network,
	policy.Role{},
	dns.Role{},
	roles.Addons,
	kubeproxy.Role{},
	traffic.Role{},
}

// Run walks the cluster to a version, one minor at a time. Every hop is checked before the first begins.
func Run(ctx context.Context, s *run.Session, request release.Request) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		if err := r.RefuseTags("upgrade"); err != nil {
			return err
		}
		links := r.ExpectBreaks()
		err := r.OpenAll(ctx, r.Source.Machines())
		r.ReportUnreachable()
		if err != nil {
			return err
		}
		if err := r.RequireClusterAndCore(); err != nil {
			return err
		}
		if r.Recap.Err() != nil {
			return errors.New("an upgrade needs every host; bring it back, leave it out with --limit, or take it out with `spray remove-node`")
		}
		if err := r.CheckEtcdDirectories(); err != nil {
			return err
		}
		if err := playbooks.RepairEtcd(ctx, r); err != nil {
			return err
		}
		if err := recoverInterrupted(ctx, r); err != nil {
			return err
		}
		r.WaitForStartingServices(ctx, !r.Skips(graph.NodesGate))
		r.ReadVersions(ctx, true)
		move, err := playbooks.PlanMove(ctx, r)
		if err == nil {
			err = move.Assume(r)
		}
		if err != nil {
			return err
		}
		plan, hops, usedV2, err := planHops(ctx, r, request)
		if err != nil {
			return err
		}
		// The plan is shown even if the inventory is refused.
		refusal, err := preflight.CheckChanges(r.State, hops[0].Cluster), showPlan(r, plan, hops)
		if err := cmp.Or(refusal, err); err != nil {
			return err
		}
		if err := checkHops(ctx, r, hops); err != nil {
			return err
		}
		if usedV2 {
			r.Info("etcd's v2 API ends with this upgrade. Each member first restarts on its old version to clear v2 from its log.")
		}
		takeover := playbooks.DescribeTakeover(r.State, r.Inherited(hops[0].Cluster))
		if len(takeover) > 0 {
			if err := showTakeover(ctx, r); err != nil {
				return err
			}
		}
		before, patched := append(takeover, move.Describe()...), reboot.Patched(r.State, hops[0].Cluster)
		if err := reboot.RefuseOwnHost(r.State, patched); err != nil {
			return err
		}
		if len(patched) > 0 {
			before = append(before, reboot.Describe(patched))
		}
		if len(plan.Hops) > 0 || len(before) > 0 {
			if err := r.Confirm(false, append(before, fmt.Sprintf("Upgrade it to %s as planned above, draining nodes in turn.", plan.To))...); err != nil {
				return err
			}
		}
		if len(move) > 0 {
			if err := move.Run(ctx, r); err != nil || r.DryRun { // no hop can be planned before the move is real
				return err
			}
			r.ReadVersions(ctx, true)
			if _, hops, _, err = planHops(ctx, r, request); err != nil {
				return err
			}
		}
		if err := pullAhead(ctx, r, hops); err != nil {
			return err
		}
		spec.SetPart(hops[len(hops)-1], playbooks.Restarter(links, reboot.DefaultWait))
		for _, h := range hops {
			if err := takeHop(ctx, r, h); err != nil || r.DryRun { // later hops cannot be planned before this one is real
				return err
			}
		}
		if _, commandLine := r.Source.KubeVersionOrigin(); r.Source.Pins().Kubernetes != plan.To || commandLine {
			r.Info(fmt.Sprintf("The control plane runs %s. Write `kube_version: %s` in the inventory.", plan.To, plan.To.Bare()))
		}
		return nil
	})
}

// planHops plans from what runs. usedV2 says that etcd must first be cleared of its v2 API.
func planHops(ctx context.Context, r *run.Run, request release.Request) (plan release.Plan, hops []*graph.Hop, usedV2 bool, err error) {
	plan, err = release.Upgrade(hop.StateOf(r.State), release.Request{To: request.To, Via: request.Via, Pins: release.Pins(r.Source.Pins()), Limit: r.Limit, Stock: r.Source.Versions.Stock})
	if err != nil {
		return plan, nil, false, spec.Usage(err)
	}
	if usedV2, err = etcd.UsedV2(ctx, r.State, plan); err == nil {
		hops, err = SpecifyHops(r, plan, usedV2)
	}
	return plan, hops, usedV2, err
}

// recoverInterrupted refuses a host that has yet to take one of its roles, and lets an API server come back that an interrupted run was replacing.
func recoverInterrupted(ctx context.Context, r *run.Run) error {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.Joined || h.EtcdData }) {
		if h.APIServer == nil && h.RanControlPlane() {
			return certs.LostManifest(h)
		}
		if h.EtcdMember && !h.EtcdData || h.ControlPlane && h.APIServer == nil {
			return fmt.Errorf("%s has not taken all of its roles; run `spray scale` first", h.Name)
		}
	}
	if r.Live.APIErr == nil || r.DryRun {
		return nil
	}
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
		if err := steps.RollBackUnconfirmed(ctx, h.Target); err != nil {
			return err
		}
	}
	// If it does not come, the gates say why.
	_ = r.AwaitAPI(ctx)
	return ctx.Err()
}

// SpecifyHops builds every spec of every hop, so that a setting which a later version rejects stops the plan.
// With nothing to move there is still one hop: it finishes whatever an interrupted run left at its very end.
func SpecifyHops(r *run.Run, plan release.Plan, usedV2 bool) ([]*graph.Hop, error) {
	if len(plan.Hops) == 0 {
		c, err := r.SteadySpec(nil)
		if err != nil {
			return nil, err
		}
		return []*graph.Hop{{Hop: release.Hop{From: plan.To, To: plan.To, Components: c.Release.Components}, Cluster: c}}, nil
	}
	return hop.Specify(r.State, plan, usedV2, r.BuildSpec)
}

// takeHop runs a hop's graph, and then checks that everything runs the new version.
func takeHop(ctx context.Context, r *run.Run, h *graph.Hop) error {
	if h.From != h.To {
		r.Info(fmt.Sprintf("Upgrading from %s to %s.", h.From, h.To))
	}
	if err := hooks.ReadMarks(ctx, r.State, h); err != nil {
		return err
	}
	if h.ControlPlaneMoves || len(h.EtcdSteps) > 0 {
		h.Record, h.Resumed = r.RecordHop(h.Hop)
	}
	nodes, err := HopGraph(r, h)
	if err != nil {
		return err
	}
	if err := r.Perform(ctx, nodes, r.Options()); err != nil || r.DryRun {
		return err
	}
	return engine.Await(ctx, "every component to run its new version", time.Minute, func(ctx context.Context) error {
		if err := r.LookAgain(ctx); err != nil {
			return err
		}
		return hop.CheckVersions(h, r.State)
	})
}

// HopGraph returns the graph of one hop.
func HopGraph(r *run.Run, h *graph.Hop) ([]engine.Node, error) {
	g, err := r.NewGraph(h.Cluster)
	if h.Before = nil; err == nil && dns.MustMountUpstreams(h.Cluster, r.Live.Settings) {
		h.Before, err = r.SteadySpec(nil)
	}
	if err != nil {
		return nil, err
	}
	g.Upgrade(h, upgraders...)
	return g.Build(), nil
}

// checkHops runs every gate, for all hops, and reports all that fail at once. Nothing has changed by then.
func checkHops(ctx context.Context, r *run.Run, hops []*graph.Hop) error {
	gates, err := GateGraph(r, hops)
	if err != nil {
		return err
	}
	if err = r.Execute(ctx, gates, r.Options()); err != nil {
		r.Info("The upgrade has not begun, and nothing was changed.")
	}
	return err
}

// GateGraph returns the gates of all hops.
func GateGraph(r *run.Run, hops []*graph.Hop) ([]engine.Node, error) {
	last := hops[len(hops)-1].Cluster
	g, err := r.NewGraph(last)
	if err != nil {
		return nil, err
	}
	for _, role := range checkers {
		role.CheckUpgrade(g, hops)
	}
	// The host checks depend on the version only through limits that tighten, so the last hop's stand for all.
	hosts := preflight.Nodes(last, preflight.Options{Hosts: g.Chosen(last.Hosts), Serving: preflight.Installed, Skip: r.Skips})
	supplied, err := supplyGates(r, hops)
	return slices.Concat(g.Build(), hosts, supplied), err
}

// supplyGates returns the supplies' gates for all hops together.
func supplyGates(r *run.Run, hops []*graph.Hop) ([]engine.Node, error) {
	first, last := hops[0], hops[len(hops)-1]
	var nodes []engine.Node
	r.Supplies.Remedy = fmt.Sprintf(" --from %s --to %s", first.From.Bare(), last.To.Bare())
	for _, h := range hops {
		if !slices.ContainsFunc(h.Cluster.Hosts, func(h *spec.Host) bool { return h.Downloads.Supply != nil }) {
			continue
		}
		own, err := HopGraph(r, h)
		if err != nil {
			return nil, err
		}
		if nodes = append(nodes, own...); h != last && h.From != h.To {
			r.Supplies.Remedy += " --via " + h.To.Bare()
		}
	}
	var etcd, runtime release.Version
	for _, v := range r.Versions {
		etcd, runtime = release.Older(etcd, v.Etcd), release.Older(runtime, v.Containerd)
	}
	if !etcd.IsZero() {
		r.Supplies.Remedy += " --from-etcd " + etcd.Bare()
	}
	if !runtime.IsZero() {
		r.Supplies.Remedy += " --from-containerd " + runtime.Bare()
	}
	return r.SupplyGates(nodes), nil
}

// pullAhead has one control plane pull the images of the later hops. Only a pull shows
// that a registry, through the host's mirrors and logins, really gives an image. A supply's gate has asked already.
func pullAhead(ctx context.Context, r *run.Run, hops []*graph.Hop) error {
	var pull []string
	host := r.Members(hops[0].Cluster.ControlPlanes())[0]
	for _, h := range hops[1:] {
		g, err := r.NewGraph(h.Cluster)
		if err != nil {
			return err
		}
		s := g.Supplies(h.Cluster.Host(host.Name))
		pull = slices.Concat(pull, s.First, s.Managers, s.Daemons)
		if dns.Of(h.Cluster).CoreDNS {
			pull = append(pull, h.Cluster.Images.CoreDNS)
		}
	}
	if len(pull) == 0 || r.Skips(graph.DownloadsGate) || !r.Selects(host.Name) || host.IsSentImages() {
		return nil
	}
	slices.Sort(pull)
	return r.Execute(ctx, []engine.Node{{Name: "upgrade/images", Host: host.Name, Steps: graph.Do(runtime.Pull(host, slices.Compact(pull)...))}}, r.Options())
}

// showTakeover shows what an upgrade changes besides versions. Its dry run ends with a list
// of its own, to which this adds the static pods: only the next kubeadm could render those.
func showTakeover(ctx context.Context, r *run.Run) error {
	changes, err := playbooks.TakeoverChanges(ctx, r)
	if !r.DryRun {
		r.UI.Outlook(changes)
		return err
	}
	r.UI.AddToOutlook(slices.DeleteFunc(changes, func(e engine.Event) bool {
		return !slices.Contains([]graph.Milestone{graph.APIServerUp, graph.ControllerManagerUp, graph.SchedulerUp}, graph.Milestone(e.Step))
	}))
	return err
}
