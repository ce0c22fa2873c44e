package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/recovery"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/hooks"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
	"github.com/spray/spray/roles/preinstall"
)

// gateNodesFirst takes the nodes back through a drain, before the control plane. Without it they follow that, undrained.
var gateNodesFirst = graph.NewGate("nodes-first")

// undoers lists the roles that go back while the newer control plane still serves: those that may not be newer than it.
var undoers = []graph.Upgrader{preinstall.Role{}, download.Role{}, etcd.Role{}, controlplane.Role{}, node.Role{}, dns.Role{}, kubeproxy.Role{}}

// Undo takes the cluster back to what it ran before its last hop: the nodes first, and then etcd and the control plane.
func Undo(ctx context.Context, s *run.Session) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		if err := r.RefuseTags("upgrade"); err != nil {
			return err
		}
		r.Survey.Recovering = true
		if err := r.OpenAll(ctx, r.Source.Machines()); err != nil {
			return err
		}
		if err := r.RequireCore(); err != nil {
			return err
		}
		r.WarnOfUnreachable()
		undoing, err := etcd.PlanUndo(ctx, r.State)
		if err != nil {
			return spec.Usage(err)
		}
		runs, coreDNS := r.Versions, r.Live.CoreDNS
		r.Undoing = undoing
		r.ReadVersions(ctx, false)
		if e := r.Survey.Recovery(); e != nil && r.Live.APIErr != nil {
			r.Live.Settings = r.Survey.Recall(e.Settings)
		}
		c, err := r.SteadySpec(nil)
		if err != nil {
			return err
		}
		before, err := confirmUndo(ctx, r, c)
		if err != nil {
			return err
		}
		if before != nil {
			defer before.Close()
		}
		if r.Live.APIErr == nil && r.Survey.Recovery() == nil && !r.Skips(gateNodesFirst) {
			r.Versions, r.Live.CoreDNS = runs, coreDNS
			if err := undoNodes(ctx, r, c); err != nil {
				return err
			}
		}
		if undoing.Restores {
			err = recovery.Undo(ctx, r, before)
		} else {
			err = playbooks.Converge(ctx, r)
		}
		if err != nil || r.DryRun {
			return err
		}
		return finishUndo(ctx, r)
	})
}

// confirmUndo checks the undo, says what it costs, and asks. It returns the snapshot from before the hop, if that is needed.
func confirmUndo(ctx context.Context, r *run.Run, c *spec.Cluster) (*etcd.Fetched, error) {
	u := r.Undoing
	what := fmt.Sprintf("Undo the upgrade from %s to %s. The nodes go back first, each after a drain, and then the control plane.", u.From, u.To)
	if !u.Restores {
		if err := preflight.CheckChanges(r.State, c); err != nil {
			return nil, err
		}
		return nil, r.Confirm(false, what, "etcd keeps its data, so nothing is lost.")
	}
	before, err := etcd.FetchSnapshot(ctx, r.Survey, c, u.SnapshotOccasion())
	if err != nil {
		return nil, err
	}
	if before == nil {
		return nil, fmt.Errorf("no etcd host has the snapshot from before the upgrade any more, and %s cannot run on newer data; "+
			"restore a backup of that time onto blank hosts, or stay at %s", u.From, u.To)
	}
	if err = recovery.CheckUndo(ctx, r, before); err == nil {
		err = r.Confirm(false, what,
			fmt.Sprintf("etcd goes back to %s, which was taken %s ago.", before.Location, duration.HumanDuration(before.Age)),
			"Every write to the API since then is lost. Today's data is set aside on the etcd hosts.",
			"The API is down for a while. Pods keep running, unless they belong to something that was created or changed since.")
	}
	if err != nil {
		before.Close()
		return nil, err
	}
	return before, nil
}

// undoNodes takes the nodes, kube-proxy and the DNS back to c, as a hop would take them forward. r.Versions are those that really run.
func undoNodes(ctx context.Context, r *run.Run, c *spec.Cluster) error {
	hop := node.HopBack(r.State, c)
	if err := hooks.ReadMarks(ctx, r.State, hop); err != nil {
		return err
	}
	g, err := r.NewGraph(c)
	if err != nil {
		return err
	}
	g.Upgrade(hop, undoers...)
	g.AddOnce(graph.RolledOut, slices.Concat(dns.Role{}.Rollouts(g), kubeproxy.Role{}.Rollouts(g))...).AfterAll(graph.DNSApplied, graph.KubeProxyApplied)
	if err := r.Execute(ctx, g.Build(), r.Options()); err != nil {
		if r.Recap.Err() != nil {
			r.Info("etcd's data is as it was. If the cluster is too broken for drains, add --skip-gate " + gateNodesFirst + ": the nodes then go back last, undrained.")
		}
		return err
	}
	if r.DryRun {
		r.ReadVersions(ctx, false)
		return nil
	}
	return r.Resurvey(ctx)
}

// finishUndo deletes the record of the hop, unless a host has been left out.
func finishUndo(ctx context.Context, r *run.Run) error {
	if len(r.Survey.Reachable(nil)) < len(r.Survey.Hosts()) {
		return errors.New("a host that was left out may still run the newer kubelet; run the same command again when it is back")
	}
	var nodes []engine.Node
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.IsCore() }) {
		nodes = append(nodes, engine.Node{Name: "undo/done", Host: h.Name, Steps: graph.Do(graph.OfKind(engine.Bookkeeping, steps.Purge{Paths: []string{layout.LastHopFile}}))})
	}
	if from := r.Undoing.From; r.Source.Pins().Kubernetes != from {
		r.Info(fmt.Sprintf("The cluster runs %s again. Write `kube_version: %s` in the inventory.", from, from.Bare()))
	}
	return r.Execute(ctx, nodes, r.Options())
}
