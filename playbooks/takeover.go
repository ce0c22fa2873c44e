package playbooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/node"
)

const gatePlaneFlags = "control-plane-flags"

// inherited returns the selected hosts that still run something from another installer's files.
func (r *run) inherited(c *spec.Cluster) []*spec.Host {
	return slices.DeleteFunc(surveyed(c.Hosts), func(h *spec.Host) bool { return !r.selects(h.Name) || !r.survey.Host(h.Name).NotTakenOver() })
}

// takeOver checks that the hosts lose no setting when their files become spray's, and asks: about that, and about all else that the command does.
// Only with whole does it take over etcd and the DNS too.
func (r *run) takeOver(ctx context.Context, c *spec.Cluster, hosts []*spec.Host, whole bool, besides ...string) error {
	if len(hosts) == 0 {
		return nil
	}
	if err := r.checkFixed(ctx, c, func(h *spec.Host) bool { return slices.Contains(hosts, h) }); err != nil {
		return err
	}
	var gates []engine.Node
	for _, h := range hosts {
		gates = append(gates, r.planeFlagsGate(c, h))
		if r.survey.Host(h.Name).ForeignFlags {
			gates = append(gates, engine.Node{Name: "gate/" + gateFlags, Host: h.Name, Steps: do(r.gate(gateFlags,
				func(ctx context.Context, host engine.Observer) ([]string, error) {
					return r.lostKubeletFlags(ctx, host, h)
				}))})
		}
	}
	if err := r.execute(ctx, gates, r.options()); err != nil {
		r.UI.Info("The takeover has not begun, and nothing was changed.")
		return err
	}
	if !r.DryRun { // which ends with the same list
		changes, err := r.takeoverChanges(ctx)
		if err != nil {
			return err
		}
		r.UI.Outlook(slices.DeleteFunc(changes, func(e engine.Event) bool {
			taken := slices.ContainsFunc(hosts, func(h *spec.Host) bool { return h.Name == e.Host })
			return !whole && e.Step != kubeProxyObjects && (!taken || strings.HasPrefix(e.Step, "etcd/"))
		}))
	}
	return r.confirm(false, append(r.describeTakeover(hosts), besides...)...)
}

// takeoverChanges plans a takeover at the running versions. It returns nothing once the operator has agreed.
func (r *run) takeoverChanges(ctx context.Context) ([]engine.Event, error) {
	if *r.agreed {
		return nil, nil
	}
	c, err := r.steadySpec(nil)
	if err != nil {
		return nil, err
	}
	nodes, err := r.clusterGraph(c)
	if err != nil {
		return nil, err
	}
	return r.rehearse(ctx, nodes, r.narrowed())
}

// showUpgradeTakeover names what an upgrade changes besides versions. Its dry run ends with a list
// of its own, to which this adds the static pods: only the next kubeadm could render those.
func (r *run) showUpgradeTakeover(ctx context.Context) error {
	changes, err := r.takeoverChanges(ctx)
	if !r.DryRun {
		r.UI.Outlook(changes)
		return err
	}
	r.UI.Foresee(slices.DeleteFunc(changes, func(e engine.Event) bool {
		return !slices.Contains([]string{planeAPIServer, planeManager, planeScheduler}, e.Step)
	}))
	return err
}

func (r *run) describeTakeover(hosts []*spec.Host) []string {
	if len(hosts) == 0 {
		return nil
	}
	var names []string
	runtimes := map[string]bool{}
	for _, h := range hosts {
		if names = append(names, h.Name); h.Runtime.Foreign() {
			runtimes[h.Runtime.Name] = true
		}
	}
	lines := []string{
		"spray did not build it. It takes over " + prose.Some(names, 12) + ": it rewrites their settings from the inventory,",
		"and restarts each service in a roll. Authorities, keys and data stay, and so do the settings that the inventory",
		"does not give. --dry-run shows every difference.",
	}
	for _, name := range slices.Sorted(maps.Keys(runtimes)) {
		lines = append(lines, fmt.Sprintf("The runtime %s is used as it is: spray installs and upgrades only containerd.", name))
	}
	return append(lines, r.describeKeptFlags(hosts)...)
}

func (r *run) planeFlagsGate(c *spec.Cluster, h *spec.Host) engine.Node {
	return engine.Node{Name: "gate/" + gatePlaneFlags, Host: h.Name, Steps: do(r.gate(gatePlaneFlags,
		func(context.Context, engine.Observer) ([]string, error) {
			return controlplane.LostFlags(c, r.survey.Host(h.Name)), nil
		}))}
}

// takenAlong returns the inherited hosts that a change of members takes over. Only one of control planes or etcd
// members does, since every host names those; and once that has begun, each run goes on with it.
func (r *run) takenAlong(c *spec.Cluster, coreLeaves bool) []*spec.Host {
	begun := slices.ContainsFunc(surveyed(c.Hosts), func(h *spec.Host) bool {
		has := r.survey.Host(h.Name)
		// A restore takes over etcd alone, which is no beginning.
		return isCore(h.Machine) && (r.isNew(h) || has.TakenOver && has.Joined && !has.Inherited("kubelet"))
	})
	if !coreLeaves && !begun {
		return nil
	}
	// etcd members learn of each other from etcd, so they need not restart while their quorum changes.
	return slices.DeleteFunc(r.inherited(c), func(h *spec.Host) bool {
		has := r.survey.Host(h.Name)
		return !has.Inherited("kubelet") && !has.Inherited(release.APIServer)
	})
}

// confirmFirstChange asks before the first change to a cluster in which spray has no node yet.
func (r *run) confirmFirstChange(what string) error {
	for _, n := range r.live.Nodes {
		if node.JoinedWith(n) != "" {
			return nil
		}
	}
	if len(r.survey.Reachable((*survey.Host).NotTakenOver)) == 0 {
		return nil
	}
	return r.confirm(false, "spray did not build it. "+what)
}
