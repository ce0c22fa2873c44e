package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
)

// leaver is a host that is being removed.
type leaver struct {
	spec.Machine
	node   bool // the cluster has its Node
	member *etcdclient.Member
	// reset says that the machine answers, and really is this node.
	reset bool
}

// RemoveNode takes hosts out of the cluster, whether they are alive or dead, and in the inventory or not.
func RemoveNode(ctx context.Context, s *run.Session, names []string) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		removal, err := r.Source.Removal()
		names := inventoryNames(r, slices.Concat(names, removal.Nodes))
		if err == nil && len(names) == 0 {
			err = spec.Usage(errors.New("name the hosts to remove: spray remove-node HOST"))
		}
		if err == nil && r.Limit != nil {
			err = spec.Usage(errors.New("remove-node does not take --limit: every host that names a leaving one must be updated"))
		}
		if err == nil {
			err = r.RefuseTags("remove-node")
		}
		if err != nil {
			return err
		}
		// Another machine at a leaver's address is no reason to stop, so findLeavers surveys the leavers.
		if err := r.Open(ctx, r.Machines(func(m spec.Machine) bool { return m.IsCore() && !slices.Contains(names, m.Name) })); err != nil {
			return err
		}
		r.WaitForStartingServices(ctx, false)
		leavers, err := findLeavers(ctx, r, names, removal.ResetNodes)
		if err != nil {
			return err
		}
		if err := checkRemoval(r, leavers); err != nil {
			return err
		}
		if err := stopOtherEtcd(ctx, r, leavers, removal); err != nil {
			return err
		}
		g, err := removalGraph(ctx, r, leavers, removal)
		if err != nil {
			return err
		}
		if err := r.Confirm(removal.RemoveConfirmed, describeLeavers(r, leavers)...); err != nil {
			return err
		}
		if err := r.Execute(ctx, g.Build(), r.Options()); err != nil || r.DryRun {
			return err
		}
		var erased []string
		for _, l := range leavers {
			if l.reset {
				erased = append(erased, l.Name)
			}
		}
		leftovers.ListKept(ctx, r.State, erased)
		r.Info("If the inventory still has " + strings.Join(names, ", ") + ", delete that now, or the next `spray cluster` or `spray scale` will add it again.")
		return nil
	})
}

// inventoryNames replaces node names with inventory names, and returns them sorted, without duplicates.
func inventoryNames(r *run.Run, names []string) []string {
	for _, m := range r.Source.Machines() {
		for i, name := range names {
			if name == m.NodeName {
				names[i] = m.Name
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// findLeavers looks the names up in the inventory, and then among the cluster's strays.
func findLeavers(ctx context.Context, r *run.Run, names []string, reset bool) ([]*leaver, error) {
	if len(r.Machines(func(m spec.Machine) bool { return m.ControlPlane && !slices.Contains(names, m.Name) })) == 0 {
		return nil, errors.New("that would remove the last control plane; add another first, or remove the whole cluster with `spray reset`")
	}
	if len(r.Machines(func(m spec.Machine) bool { return m.EtcdMember && !slices.Contains(names, m.Name) })) == 0 {
		return nil, errors.New("that would remove the last etcd member; add another first, or remove the whole cluster with `spray reset`")
	}
	var leavers []*leaver
	var machines []spec.Machine
	strays := r.Strays()
	for _, name := range names {
		l := &leaver{}
		if known := r.Machines(func(m spec.Machine) bool { return m.Name == name }); len(known) > 0 {
			l.Machine, l.member = known[0], r.MemberOf(known[0])
		} else if i := slices.IndexFunc(strays, func(s survey.Stray) bool { return strings.EqualFold(s.Name, name) }); i >= 0 {
			s := strays[i]
			m, err := r.Source.Stray(s.Name, s.Address.String(), s.ControlPlane, s.Member != nil, s.Node && !s.ControlPlane)
			if err != nil {
				return nil, err
			}
			l.Machine, l.member = m, s.Member
		} else {
			return nil, cmp.Or(r.RequireCluster(), r.RequireAPI(), error(spec.Usage(fmt.Errorf("neither the inventory nor the cluster has a host %s; `spray status` lists them", name))))
		}
		l.node = r.Live.Nodes[l.NodeName] != nil
		leavers, machines = append(leavers, l), append(machines, l.Machine)
	}
	if reset {
		if err := r.Visit(ctx, machines); err != nil {
			return nil, err
		}
		if err := chooseResets(ctx, r, leavers); err != nil {
			return nil, err
		}
	}
	for _, s := range strays {
		claimed := slices.ContainsFunc(leavers, func(l *leaver) bool { return l.member == s.Member })
		if i := slices.IndexFunc(leavers, func(l *leaver) bool { return l.EtcdMember && l.member == nil }); i >= 0 && s.Member != nil && !claimed {
			return nil, fmt.Errorf("no etcd member has the name or address of %s, but %s at %s belongs to no host; if that is it, run `spray remove-node %[1]s %[2]s`",
				leavers[i].Name, s.Name, s.Address)
		}
	}
	return leavers, nil
}

// chooseResets decides which machines are reset, and drops the others from the survey.
func chooseResets(ctx context.Context, r *run.Run, leavers []*leaver) error {
	for _, l := range leavers {
		h := r.Survey.Host(l.Name)
		h.Admit()
		if l.reset = h.Reachable() && isSameNode(r.State, h); l.reset {
			l.member = cmp.Or(l.member, r.Live.Etcd.MemberOn(h.Name, h.Facts))
			continue
		}
		if !h.Reachable() {
			r.Warn(fmt.Sprintf("%s cannot be reset (%v); should it come back, keep it off the network or run `spray reset --limit %[1]s`", l.Name, h.Err))
		} else if err := checkAddress(ctx, r.State, l, h); err != nil {
			return err
		} else if h.Managed || h.Joined || h.EtcdData {
			r.Warn(fmt.Sprintf("the machine at %s's address is not that node of this cluster, so it is left alone", l.Name))
		}
		r.Survey.Forget(l.Name)
	}
	return nil
}

// isSameNode reports whether the machine holds a certificate that this cluster issued to that very name.
// One with none left, but with this cluster's CA, is what an interrupted run leaves.
func isSameNode(r *survey.State, h *survey.Host) bool {
	keys := r.Survey.Keys
	switch {
	case slices.ContainsFunc(r.Survey.Reachable(nil), func(other *survey.Host) bool { return other != h && other.Facts.Identity == h.Facts.Identity }):
		return false
	case h.KubeletCert != nil:
		return h.KubeletName() == h.NodeName && keys.Cluster.Signed(h.KubeletCert)
	case h.EtcdCert != nil:
		return keys.Etcd.Signed(h.EtcdCert)
	}
	return h.Managed && !h.EtcdData && !h.Joined && !h.InOtherCluster(keys)
}

// checkRemoval refuses a removal that would cost the quorum or the last working control plane. No flag passes it.
func checkRemoval(r *run.Run, leavers []*leaver) error {
	if err := r.RequireCluster(); err != nil {
		return err
	}
	var members []*etcdclient.Member
	for _, l := range leavers {
		if l.member != nil {
			members = append(members, l.member)
		}
	}
	if len(members) > 0 {
		if err := etcd.MayLeave(r.Live.Etcd, members...); err != nil {
			return err
		}
		if staying, _ := r.Live.Etcd.Voters(members...); staying%2 == 0 {
			r.Warn(fmt.Sprintf("etcd is left with %d members; an even number survives no more failures than one fewer, so add or remove another", staying))
		}
	}
	if len(r.Live.APIServers) == 0 {
		return errors.New("that would remove the last control plane that works; repair another with `spray cluster` first")
	}
	return nil
}

// stopOtherEtcd stops each leaver's etcd that is another cluster than that of the hosts that stay. The API servers send
// it a share of their requests, so until then nothing that they answer can be trusted, and no drain would end.
func stopOtherEtcd(ctx context.Context, r *run.Run, leavers []*leaver, removal spec.Removal) error {
	staying := map[survey.EtcdClusterID]bool{}
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdCluster() != "" }) {
		if !slices.ContainsFunc(leavers, func(l *leaver) bool { return l.Name == h.Name }) {
			staying[h.EtcdCluster()] = true
		}
	}
	var nodes []engine.Node
	for _, l := range leavers {
		if h := r.Survey.Host(l.Name); l.reset && len(staying) > 0 && !h.Superseded() && h.EtcdCluster() != "" && !staying[h.EtcdCluster()] {
			nodes = append(nodes, engine.Node{Name: "remove/other-etcd", Host: l.Name, Steps: etcd.Stop(h.Machine)})
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	if err := r.Confirm(removal.RemoveConfirmed, describeLeavers(r, leavers)...); err != nil {
		return err
	}
	if err := r.Execute(ctx, nodes, r.Options()); err != nil || r.DryRun {
		return err
	}
	// The members and the API servers that stay are still the same.
	live := r.Survey.Look(ctx)
	live.Etcd, live.APIServers, r.Live = r.Live.Etcd, r.Live.APIServers, live
	for _, l := range leavers {
		l.node = live.Nodes[l.NodeName] != nil
	}
	return nil
}

// removalGraph returns a graph that drains the leavers, then has every other host forget them, and only then stops them.
func removalGraph(ctx context.Context, r *run.Run, leavers []*leaver, removal spec.Removal) (*graph.Builder, error) {
	const drain, leave, retire, gone = "remove/drain", "remove/etcd", "remove/apiserver", "remove/node"
	names := spec.Names(leavers)
	c, err := openForMembership(ctx, r, names)
	if err != nil {
		return nil, err
	}
	for _, h := range r.Survey.Hosts() {
		switch {
		case h.Reachable() || slices.Contains(names, h.Name):
		case h.Superseded():
			r.Warn(h.Err.Error())
		default:
			r.Warn(fmt.Sprintf("%s cannot be reached (%v); when it is back, `spray scale` brings it up to date", h.Name, h.WhyUnreachable()))
		}
	}
	// A leaving control plane still serves while those that stay restart.
	if r.Live.API, err = r.Survey.APIClient(c.API.Port); err != nil {
		return nil, err
	}
	g, err := r.SteadyGraph(c, names)
	if err != nil {
		return nil, err
	}
	inherited := hostsToTakeOver(r.State, c, slices.ContainsFunc(leavers, func(l *leaver) bool { return l.IsCore() }))
	if err := takeOver(ctx, r, c, inherited, false, describeLeavers(r, leavers)...); err != nil {
		return nil, err
	}
	resize(g, func(*spec.Host) bool { return false }, inherited)
	// Dead members go first: that is the order in which each removal keeps the quorum.
	rank := func(l *leaver) int { return vars.If(l.member != nil && !l.member.Healthy(), 0, 1) }
	slices.SortStableFunc(leavers, func(a, b *leaver) int { return cmp.Compare(rank(a), rank(b)) })
	var cordons, drains, leaves, deletions []engine.Step
	for _, l := range leavers {
		if l.node {
			cordons, drains = append(cordons, g.API.Drain(l.NodeName, spec.DrainPolicy{})), append(drains, drainToRemove(g, l, removal)...)
			deletions = append(deletions, node.Delete(g.API, l.NodeName))
		}
		if l.member != nil {
			leaves = append(leaves, etcd.For(g).Leave(l.member))
		}
	}
	if len(cordons) < 2 { // else pods would move from one leaver to the next
		cordons = nil
	}
	g.AddOnce(drain, slices.Concat(cordons, drains)...).Serves(graph.Resize).First()
	g.AddOnce(leave, leaves...).Serves(graph.Resize).AfterAll(graph.APIServerUp).AfterSettled(graph.PlaneSettled, graph.ProxyUp)
	if len(leaves) > 0 {
		etcd.SaveMembers(g, "remove/members", leave)
	}
	deletion := g.AddOnce(gone, deletions...).Serves(graph.Resize).AfterAll(leave)
	for _, l := range leavers {
		if has := r.Survey.Host(l.Name); l.reset {
			g.Intents[l.Name] = graph.Converge
			g.AddOn(l.Name, retire, controlplane.StopAPIServer(has.Machine, c.API.Port)).AfterAll(leave)
			g.Reset(has, teardown...).After(retire)
			deletion.AfterOn(graph.Erased, l.Name)
		}
	}
	return g, nil
}

// drainToRemove returns the steps that drain a leaver, and wait for its volumes to detach.
func drainToRemove(g *graph.Builder, l *leaver, removal spec.Removal) []engine.Step {
	d := g.Cluster.Rollout.Drain
	// The kubelet of a superseded host listens to its own API server, so no eviction would end.
	d.Enabled, d.FailOnFailure = !g.Survey.Host(l.Name).Superseded(), !removal.Ungraceful
	if removal.Ungraceful || !d.Enabled {
		return graph.Do(g.API.Drain(l.NodeName, d))
	}
	return graph.Do(g.API.Drain(l.NodeName, d), node.VolumesDetached(g.API, l.NodeName, d.Timeout))
}

// describeLeavers returns the lines that tell the operator what the removal will do.
func describeLeavers(r *run.Run, leavers []*leaver) []string {
	var lines []string
	var erased []*survey.Host
	for _, l := range leavers {
		var what []string
		if l.node {
			what = append(what, "drain it and delete its Node")
		}
		if l.member != nil {
			what = append(what, "take it out of etcd")
		}
		if l.reset {
			what, erased = append(what, "erase Kubernetes and its data from it"), append(erased, r.Survey.Host(l.Name))
		}
		lines = append(lines, fmt.Sprintf("Remove %s: %s.", l.Name, cmp.Or(strings.Join(what, ", "), "the cluster has nothing of it")))
	}
	return append(lines, run.DescribeErasure(erased)...)
}

// checkAddress refuses to remove a running node or member whose address in the inventory is another machine's.
// It would leave the cluster, and go on running.
func checkAddress(ctx context.Context, r *survey.State, l *leaver, h *survey.Host) error {
	const refusal = "%s is running at %s, but the inventory leads to another machine; correct its address"
	if l.node {
		if address := kube.NodeAddress(r.Live.Nodes[l.NodeName]); !h.HasAddress(address) && preflight.KubeletRuns(ctx, r, l.NodeName) {
			return spec.Usage(fmt.Errorf(refusal, l.Name, address))
		}
	}
	switch m := l.member; {
	case m == nil || !m.Healthy():
	case m.Address().IsValid() && !h.HasAddress(m.Address()):
		return spec.Usage(fmt.Errorf(refusal, l.Name, m.Address()))
	case h.KubeletName() != "" && h.KubeletName() != l.NodeName, h.Origin.Member != "" && h.Origin.Member != l.Name:
		return spec.Usage(fmt.Errorf("the machine that the inventory gives for %s is the etcd member %s; correct its name or address", l.Name, cmp.Or(h.KubeletName(), h.Origin.Member)))
	}
	return nil
}
