package playbooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
	"github.com/spray/spray/roles/runtime"
)

// takeOver checks that the hosts lose no setting when spray rewrites their files, and asks the operator to confirm.
// besides describes what else the command does. etcd and the DNS are taken over only with whole.
func takeOver(ctx context.Context, r *run.Run, c *spec.Cluster, hosts []*spec.Host, whole bool, besides ...string) error {
	if len(hosts) == 0 {
		return nil
	}
	if err := preflight.CheckFixed(ctx, r.State, c, func(h *spec.Host) bool { return slices.Contains(hosts, h) }); err != nil {
		return err
	}
	gates := graph.New(r.State, c)
	for _, h := range hosts {
		if controlplane.GateFlags(gates, c, h.Name); r.Survey.Host(h.Name).ForeignFlags {
			kubelet.GateFlags(gates, h)
		}
	}
	if err := r.Execute(ctx, gates.Build(), r.Options()); err != nil {
		r.Info("The takeover has not begun, and nothing was changed.")
		return err
	}
	if !r.DryRun { // which ends with the same list
		changes, err := TakeoverChanges(ctx, r)
		if err != nil {
			return err
		}
		r.UI.Outlook(slices.DeleteFunc(changes, func(e engine.Event) bool {
			taken := slices.ContainsFunc(hosts, func(h *spec.Host) bool { return h.Name == e.Host })
			return !whole && e.Step != string(graph.KubeProxyApplied) && (!taken || strings.HasPrefix(e.Step, "etcd/"))
		}))
	}
	return r.Confirm(false, append(DescribeTakeover(r.State, hosts), besides...)...)
}

// TakeoverChanges plans a takeover at the running versions. It returns nothing once the operator has agreed.
func TakeoverChanges(ctx context.Context, r *run.Run) ([]engine.Event, error) {
	if *r.Agreed {
		return nil, nil
	}
	c, err := r.SteadySpec(nil)
	if err != nil {
		return nil, err
	}
	nodes, err := ClusterGraph(r, c)
	if err != nil {
		return nil, err
	}
	return r.Preview(ctx, nodes, r.Narrowed())
}

// DescribeTakeover returns the lines that tell the operator what a takeover of the hosts does.
func DescribeTakeover(r *survey.State, hosts []*spec.Host) []string {
	if len(hosts) == 0 {
		return nil
	}
	runtimes := map[string]bool{}
	for _, h := range hosts {
		if h.Runtime.Foreign() && !runtime.Leaves(r.Source, r.Survey.Host(h.Name)) {
			runtimes[h.Runtime.Name] = true
		}
	}
	lines := []string{
		"spray did not build it. It takes over " + prose.Some(spec.Names(hosts), 12) + ": it rewrites their settings from the inventory,",
		"and restarts each service in a roll. CAs, keys and data stay, and so do the settings that the inventory",
		"does not give. --dry-run shows every difference.",
	}
	for _, name := range slices.Sorted(maps.Keys(runtimes)) {
		lines = append(lines, fmt.Sprintf("The runtime %s is used as it is: spray installs and upgrades only containerd.", name))
	}
	return append(lines, kubelet.DescribeKeptFlags(r, hosts)...)
}

// hostsToTakeOver returns the inherited hosts that a change of members takes over. Only one of control planes or etcd
// members does, since every host names those; and once that has begun, each run goes on with it.
func hostsToTakeOver(r *survey.State, c *spec.Cluster, coreLeaves bool) []*spec.Host {
	begun := slices.ContainsFunc(spec.Surveyed(c.Hosts), func(h *spec.Host) bool {
		has := r.Survey.Host(h.Name)
		// A restore takes over etcd alone, which is no beginning.
		return h.IsCore() && (isNew(r, h) || has.TakenOver && has.Joined && !has.Inherited("kubelet"))
	})
	if !coreLeaves && !begun {
		return nil
	}
	// etcd members learn of each other from etcd, so they need not restart while their quorum changes.
	return slices.DeleteFunc(r.Inherited(c), func(h *spec.Host) bool {
		has := r.Survey.Host(h.Name)
		return !has.Inherited("kubelet") && !has.Inherited(release.APIServer)
	})
}

// confirmFirstChange asks before the first change to a cluster in which spray has no node yet.
func confirmFirstChange(r *run.Run, what string) error {
	for _, n := range r.Live.Nodes {
		if node.JoinedWith(n) != "" {
			return nil
		}
	}
	if len(r.Survey.Reachable((*survey.Host).NotTakenOver)) == 0 {
		return nil
	}
	return r.Confirm(false, "spray did not build it. "+what)
}
