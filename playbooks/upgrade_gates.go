package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/preflight"
)

// The gates of an upgrade that can be skipped. Those on etcd's health and on the version skew cannot.
const (
	gateNodes     = "nodes"
	gateDownloads = "downloads"
	gateBudgets   = "disruption-budgets"
	gateAPIs      = "removed-apis"
	gateEndings   = "endings"
	gateFlags     = "kubelet-flags"
	gateV2        = "etcd-v2"
	gateDisk      = "disk" // as before an installation
)

var upgradeGates = []string{gateNodes, gateDownloads, gateBudgets, gateAPIs, gateEndings, gateFlags, gateV2, gateTraffic}

// gate makes a step of a check that returns what is wrong.
func (r *run) gate(name string, check func(context.Context, engine.Observer) ([]string, error)) engine.Step {
	var verdict atomic.Pointer[error] // a plan that fails is made again, and need not wait for the same answer twice
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if name != "" && r.skips(name) {
			return nil, nil
		}
		if err := verdict.Load(); err != nil {
			return nil, *err
		}
		problems, err := check(ctx, host)
		if err != nil || len(problems) == 0 || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
		if name != "" {
			problems = append(problems, "(to go on regardless: --skip-gate "+name+")")
		}
		err = errors.New(strings.Join(problems, "\n"))
		verdict.Store(&err)
		return nil, err
	})
}

// checkHops runs every gate, for all hops, and reports all that fail at once. Nothing has changed by then.
func (r *run) checkHops(ctx context.Context, hops []*hop) error {
	gates, err := r.gateGraph(hops)
	if err != nil {
		return err
	}
	if err := r.execute(ctx, gates, r.options()); err != nil {
		r.UI.Info("The upgrade has not begun, and nothing was changed.")
		return err
	}
	return nil
}

func (r *run) gateGraph(hops []*hop) ([]engine.Node, error) {
	last := hops[len(hops)-1]
	b, err := r.newBuilder(last.c)
	if err != nil {
		return nil, err
	}
	ofCluster := func(name string, check func(context.Context) ([]string, error)) {
		b.add("gate/"+name, "", "", do(r.gate(name, func(ctx context.Context, _ engine.Observer) ([]string, error) { return check(ctx) })))
	}
	b.add("gate/etcd", "", "", do(r.gate("", func(ctx context.Context, _ engine.Observer) ([]string, error) { return b.checkEtcd(ctx), nil })))
	b.add("gate/skew", "", "", do(r.gate("", func(context.Context, engine.Observer) ([]string, error) { return r.checkStrays(last), nil })))
	ofCluster(controlplane.Gate, b.checkAPIServers)
	ofCluster(gateNodes, b.checkNodes)
	ofCluster(gateBudgets, func(ctx context.Context) ([]string, error) { return b.checkBudgets(ctx, hops) })
	ofCluster(gateAPIs, func(ctx context.Context) ([]string, error) { return b.checkAPIs(ctx, hops) })
	ofCluster(gateEndings, func(ctx context.Context) ([]string, error) { return b.checkEndings(ctx, hops) })

	checked := slices.DeleteFunc(r.members(last.c.Hosts), func(h *spec.Host) bool { return !r.selects(h.Name) })
	for _, host := range checked {
		ofHost := func(name string, check func(context.Context, engine.Observer, string, []*hop) ([]string, error)) {
			b.add("gate/"+name, host.Name, "", do(r.gate(name, func(ctx context.Context, observer engine.Observer) ([]string, error) {
				return check(ctx, observer, host.Name, hops)
			})))
		}
		if host.Downloads.Supply == nil {
			ofHost(gateDownloads, checkDownloads)
		}
		ofHost(gateDisk, checkRoom)
		ofHost(gateFlags, r.checkKubeletFlags)
		if host.EtcdMember {
			ofHost(gateV2, b.checkV2Store)
		}
		b.nodes = append(b.nodes, r.planeFlagsGate(hops[0].c, host))
	}
	// The host checks depend on the version only through limits that tighten, so the last hop's stand for all.
	b.nodes = append(b.nodes, preflight.Nodes(last.c, preflight.Options{Hosts: checked, Serving: r.installed, Skip: r.skips})...)
	supplied, err := r.hopGates(hops)
	return append(b.nodes, supplied...), err
}

// installed is serving for an upgrade, which opens no new port.
func (r *run) installed(h *spec.Host) (apiServer, etcd, kubelet bool) {
	return h.ControlPlane, h.EtcdMember, h.IsNode()
}

// atWork reports whether an interrupted run was changing the host, which excuses it from the gates: this run finishes it.
func (r *run) atWork(h *survey.Host, services ...string) bool {
	return h.Reachable() && slices.ContainsFunc(services, func(service string) bool {
		confirmed, begun := h.Started[service]
		return begun && !confirmed
	})
}

func (b *builder) checkEtcd(ctx context.Context) (problems []string) {
	err := patiently(ctx, "etcd to be healthy", func(ctx context.Context) error {
		state := b.etcd.Client.State(ctx)
		for _, m := range state.Members {
			if b.atWork(b.survey.Host(m.Host), "etcd") && state.HasQuorum() {
				m.Problem = nil
			}
		}
		if found := state.Problems(); len(found) > 0 {
			return errors.New(strings.Join(found, "\n"))
		}
		return nil
	})
	if err != nil {
		problems = append(problems, err.Error())
	}
	for _, h := range b.members(b.c.EtcdHosts()) {
		if err := b.etcd.CheckQuota(h); err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// patiently lets a service that an interrupted run left restarting, or rolling back, come up.
func patiently(ctx context.Context, what string, check func(context.Context) error) error {
	return engine.Await(ctx, what, 20*time.Second, check)
}

func (b *builder) checkAPIServers(ctx context.Context) (problems []string, _ error) {
	for _, h := range b.c.ControlPlanes() {
		has := b.survey.Host(h.Name)
		if !has.Reachable() {
			problems = append(problems, h.Name+" cannot be reached")
			continue
		}
		runs, _ := release.For(b.versions[h.Name].APIServer) // the planner has accepted it
		if has.APIServer == nil || b.atWork(has, release.APIServer) {
			continue
		}
		if err := patiently(ctx, "the API server of "+h.Name, func(ctx context.Context) error { return b.api.Ready(ctx, h.Name, runs) }); err != nil {
			problems = append(problems, fmt.Sprintf("%v; `spray cluster` repairs it", err))
		}
	}
	return problems, nil
}

func (b *builder) checkNodes(ctx context.Context) (problems []string, _ error) {
	if b.live.APIErr != nil {
		return nil, b.live.APIErr
	}
	for _, h := range b.c.Nodes() {
		node, has := b.live.Nodes[h.NodeName], b.survey.Host(h.Name)
		switch {
		case !b.selects(h.Name):
		case node == nil || !has.Joined:
			engine.Warn(ctx, h.Name+" has not joined, so it is left out; `spray scale` adds it at the version that the cluster runs")
		case kube.CordonedBySpray(node) || b.atWork(has, "kubelet", "containerd"):
		case kube.NodeReady(node) != nil:
			problems = append(problems, fmt.Sprintf("%s is not Ready (%v); repair it with `spray cluster`, or take it out with `spray remove-node %[1]s`", h.Name, kube.NodeReady(node)))
		}
	}
	return problems, nil
}

// checkStrays refuses to leave behind a member that spray cannot upgrade, where the skew would not allow it.
func (r *run) checkStrays(last *hop) (problems []string) {
	for _, s := range r.strays() {
		behind := false
		if s.node {
			kubelet, _ := release.ParseVersion(r.live.Nodes[s.name].Status.NodeInfo.KubeletVersion)
			rel, err := release.For(kubelet)
			behind = err != nil || kubelet.Minor+rel.KubeletSkew < last.To.Minor
		}
		if behind || s.controlPlane || s.member != nil {
			problems = append(problems, s.String())
		} else {
			r.UI.Warn(s.String() + "; it is not upgraded")
		}
	}
	return problems
}
