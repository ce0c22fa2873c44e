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
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/node"
)

// leaver is a host on its way out.
type leaver struct {
	spec.Machine
	node   bool // the cluster has its Node
	member *etcdclient.Member
	// reset says that the machine answers, and really is this node.
	reset bool
}

// RemoveNode takes hosts out of the cluster, whether they are alive or dead, and in the inventory or not.
func RemoveNode(ctx context.Context, s *Session, names []string) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		removal, err := r.Source.Removal()
		names := r.inventoryNames(slices.Concat(names, removal.Nodes))
		if err == nil && len(names) == 0 {
			err = UsageError{errors.New("name the hosts to remove: spray remove-node HOST")}
		}
		if err == nil && r.Limit != nil {
			err = UsageError{errors.New("remove-node does not take --limit: every host that names a leaving one must be updated")}
		}
		if err := cmp.Or(err, r.whole("remove-node")); err != nil {
			return err
		}
		// A stranger at a leaver's address is no reason to stop: it is told apart below.
		if err := r.open(ctx, r.machines(func(m spec.Machine) bool { return isCore(m) && !slices.Contains(names, m.Name) })); err != nil {
			return err
		}
		r.letSettle(ctx, false)
		leavers, err := r.findLeavers(ctx, names, removal.ResetNodes)
		if err != nil {
			return err
		}
		if err := r.mayLeave(leavers); err != nil {
			return err
		}
		if err := r.stopOtherEtcd(ctx, leavers, removal); err != nil {
			return err
		}
		b, err := r.removalGraph(ctx, leavers, removal)
		if err != nil {
			return err
		}
		if err := r.confirm(removal.RemoveConfirmed, r.describeLeavers(leavers)...); err != nil {
			return err
		}
		if err := r.execute(ctx, b.nodes, r.options()); err != nil || r.DryRun {
			return err
		}
		var erased []string
		for _, l := range leavers {
			if l.reset {
				erased = append(erased, l.Name)
			}
		}
		r.listKept(ctx, erased)
		r.UI.Info("If the inventory still has " + strings.Join(names, ", ") + ", delete that now, or the next `spray cluster` or `spray scale` will add it again.")
		return nil
	})
}

// inventoryNames takes a host by its node's name too, and each host once.
func (r *run) inventoryNames(names []string) []string {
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
func (r *run) findLeavers(ctx context.Context, names []string, reset bool) ([]*leaver, error) {
	if len(r.machines(func(m spec.Machine) bool { return m.ControlPlane && !slices.Contains(names, m.Name) })) == 0 {
		return nil, errors.New("that would remove the last control plane; add another first, or remove the whole cluster with `spray reset`")
	}
	if len(r.machines(func(m spec.Machine) bool { return m.EtcdMember && !slices.Contains(names, m.Name) })) == 0 {
		return nil, errors.New("that would remove the last etcd member; add another first, or remove the whole cluster with `spray reset`")
	}
	var leavers []*leaver
	var machines []spec.Machine
	strays := r.strays()
	for _, name := range names {
		l := &leaver{}
		if known := r.machines(func(m spec.Machine) bool { return m.Name == name }); len(known) > 0 {
			l.Machine, l.member = known[0], r.memberOf(known[0])
		} else if i := slices.IndexFunc(strays, func(s stray) bool { return strings.EqualFold(s.name, name) }); i >= 0 {
			s := strays[i]
			m, err := r.Source.Stray(s.name, s.address.String(), s.controlPlane, s.member != nil, s.node && !s.controlPlane)
			if err != nil {
				return nil, err
			}
			l.Machine, l.member = m, s.member
		} else {
			return nil, cmp.Or(r.requireCluster(), r.requireAPI(), error(UsageError{fmt.Errorf("neither the inventory nor the cluster has a host %s; `spray status` lists them", name)}))
		}
		l.node = r.live.Nodes[l.NodeName] != nil
		leavers, machines = append(leavers, l), append(machines, l.Machine)
	}
	if reset {
		if err := r.visit(ctx, machines); err != nil {
			return nil, err
		}
		if err := r.recognise(ctx, leavers); err != nil {
			return nil, err
		}
	}
	for _, s := range strays {
		claimed := slices.ContainsFunc(leavers, func(l *leaver) bool { return l.member == s.member })
		if i := slices.IndexFunc(leavers, func(l *leaver) bool { return l.EtcdMember && l.member == nil }); i >= 0 && s.member != nil && !claimed {
			return nil, fmt.Errorf("no etcd member has the name or address of %s, but %s at %s belongs to no host; if that is it, run `spray remove-node %[1]s %[2]s`",
				leavers[i].Name, s.name, s.address)
		}
	}
	return leavers, nil
}

// recognise decides which machines are reset, and drops the others from the survey.
func (r *run) recognise(ctx context.Context, leavers []*leaver) error {
	for _, l := range leavers {
		h := r.survey.Host(l.Name)
		h.Admit()
		if l.reset = h.Reachable() && r.isItself(h); l.reset {
			l.member = cmp.Or(l.member, r.live.Etcd.MemberOn(h.Name, h.Facts))
			continue
		}
		if h.Reachable() {
			if err := r.leadsElsewhere(ctx, l, h); err != nil {
				return err
			}
		}
		switch {
		case !h.Reachable():
			r.UI.Warn(fmt.Sprintf("%s cannot be reset (%v); should it come back, keep it off the network or run `spray reset --limit %[1]s`", l.Name, h.Err))
		case h.Managed || h.Joined || h.EtcdData:
			r.UI.Warn(fmt.Sprintf("the machine at %s's address is not that node of this cluster, so it is left alone", l.Name))
		}
		r.survey.Forget(l.Name)
	}
	return nil
}

// isItself reports whether the machine holds a certificate that this cluster issued to that very name.
// One with none left, but with this cluster's authority, is what an interrupted run leaves.
func (r *run) isItself(h *survey.Host) bool {
	keys := r.survey.Keys
	switch {
	case slices.ContainsFunc(r.survey.Reachable(nil), func(other *survey.Host) bool { return other != h && other.Facts.Identity == h.Facts.Identity }):
		return false
	case h.KubeletCert != nil:
		return h.KubeletName() == h.NodeName && keys.Cluster.Signed(h.KubeletCert)
	case h.EtcdCert != nil:
		return keys.Etcd.Signed(h.EtcdCert)
	}
	return h.Managed && !h.EtcdData && !h.Joined && !h.StrangerTo(keys)
}

// mayLeave refuses what would cost the quorum or the last working control plane. No flag passes it.
func (r *run) mayLeave(leavers []*leaver) error {
	if err := r.requireCluster(); err != nil {
		return err
	}
	var members []*etcdclient.Member
	for _, l := range leavers {
		if l.member != nil {
			members = append(members, l.member)
		}
	}
	if len(members) > 0 {
		if err := etcd.MayLeave(r.live.Etcd, members...); err != nil {
			return err
		}
		if staying, _ := r.live.Etcd.Voters(members...); staying%2 == 0 {
			r.UI.Warn(fmt.Sprintf("etcd is left with %d members; an even number survives no more failures than one fewer, so add or remove another", staying))
		}
	}
	if len(r.live.APIServers) == 0 {
		return errors.New("that would remove the last control plane that works; repair another with `spray cluster` first")
	}
	return nil
}

// stopOtherEtcd stops each leaver's etcd that is another cluster than that of the hosts that stay. The API servers send
// it a share of their requests, so until then nothing that they answer can be trusted, and no drain would end.
func (r *run) stopOtherEtcd(ctx context.Context, leavers []*leaver, removal spec.Removal) error {
	staying := map[survey.EtcdClusterID]bool{}
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.EtcdCluster() != "" }) {
		if !slices.ContainsFunc(leavers, func(l *leaver) bool { return l.Name == h.Name }) {
			staying[h.EtcdCluster()] = true
		}
	}
	var nodes []engine.Node
	for _, l := range leavers {
		if h := r.survey.Host(l.Name); l.reset && len(staying) > 0 && !h.Superseded() && h.EtcdCluster() != "" && !staying[h.EtcdCluster()] {
			nodes = append(nodes, engine.Node{Name: "remove/other-etcd", Host: l.Name, Steps: etcd.Stop(h.Machine)})
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	if err := r.confirm(removal.RemoveConfirmed, r.describeLeavers(leavers)...); err != nil {
		return err
	}
	if err := r.execute(ctx, nodes, r.options()); err != nil || r.DryRun {
		return err
	}
	// The members and the API servers that stay are still the same.
	live := r.survey.Look(ctx)
	live.Etcd, live.APIServers, r.live = r.live.Etcd, r.live.APIServers, live
	for _, l := range leavers {
		l.node = live.Nodes[l.NodeName] != nil
	}
	return nil
}

// removalGraph drains the leavers, then has every other host forget them, and only then stops them.
func (r *run) removalGraph(ctx context.Context, leavers []*leaver, removal spec.Removal) (*builder, error) {
	const drain, leave, gone = "remove/drain", "remove/etcd", "remove/node"
	var names []string
	for _, l := range leavers {
		names = append(names, l.Name)
	}
	c, err := r.openForMembership(ctx, names)
	if err != nil {
		return nil, err
	}
	for _, h := range r.survey.Hosts() {
		switch {
		case h.Reachable() || slices.Contains(names, h.Name):
		case h.Superseded():
			r.UI.Warn(h.Err.Error())
		default:
			r.UI.Warn(fmt.Sprintf("%s cannot be reached (%v); when it is back, `spray scale` brings it up to date", h.Name, h.WhyUnreachable()))
		}
	}
	// A leaving control plane still serves while those that stay restart.
	if r.live.API, err = r.survey.APIClient(c.API.Port); err != nil {
		return nil, err
	}
	b, err := r.steadyBuilder(c, names)
	if err != nil {
		return nil, err
	}
	along := r.takenAlong(c, slices.ContainsFunc(leavers, func(l *leaver) bool { return isCore(l.Machine) }))
	if err := r.takeOver(ctx, c, along, false, r.describeLeavers(leavers)...); err != nil {
		return nil, err
	}
	if err := b.membership(func(*spec.Host) bool { return false }, along...); err != nil {
		return nil, err
	}
	for i := range b.nodes {
		if len(b.nodes[i].Steps) > 0 {
			b.nodes[i].Needs = append(b.nodes[i].Needs, engine.AfterAll(drain))
		}
	}

	// Dead members go first: that is the order in which each removal keeps the quorum.
	slices.SortStableFunc(leavers, func(a, b *leaver) int { return cmp.Compare(a.rank(), b.rank()) })
	var cordons, drains, leaves, deletions []engine.Step
	for _, l := range leavers {
		if l.node {
			cordons, drains = append(cordons, b.api.Drain(l.NodeName, kube.DrainPolicy{})), append(drains, b.drainToRemove(l, removal)...)
			deletions = append(deletions, node.Delete(b.api, l.NodeName))
		}
		if l.member != nil {
			leaves = append(leaves, b.etcd.Leave(l.member))
		}
	}
	if len(cordons) < 2 { // else pods would move from one leaver to the next
		cordons = nil
	}
	b.add(drain, "", "", slices.Concat(cordons, drains))
	b.add(leave, "", "", leaves, engine.AfterAll(drain), engine.AfterAll(planeAPIServer), engine.AfterSettled(proxyService))
	deletion := []engine.Need{engine.AfterAll(leave)}
	for _, l := range leavers {
		if l.reset {
			b.add("remove/apiserver", l.Name, "", do(controlplane.Retire(r.survey.Host(l.Name).Machine, c.API.Port)), engine.AfterAll(leave))
			b.nodes = append(b.nodes, r.teardown(r.survey.Host(l.Name), engine.After("remove/apiserver"))...)
			deletion = append(deletion, engine.AfterOn(resetDone, l.Name))
		}
	}
	b.add(gone, "", "", deletions, deletion...)
	return b, nil
}

func (l *leaver) rank() int {
	if l.member != nil && !l.member.Healthy() {
		return 0
	}
	return 1
}

func (b *builder) drainToRemove(l *leaver, removal spec.Removal) []engine.Step {
	d := b.c.Rollout.Drain
	// The kubelet of a superseded host listens to its own API server, so no eviction would end.
	d.Enabled, d.FailOnFailure = !b.survey.Host(l.Name).Superseded(), !removal.Ungraceful
	if removal.Ungraceful || !d.Enabled {
		return do(b.api.Drain(l.NodeName, d))
	}
	return do(b.api.Drain(l.NodeName, d), node.VolumesDetached(b.api, l.NodeName, d.Timeout))
}

func (r *run) describeLeavers(leavers []*leaver) []string {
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
			what, erased = append(what, "erase Kubernetes and its data from it"), append(erased, r.survey.Host(l.Name))
		}
		lines = append(lines, fmt.Sprintf("Remove %s: %s.", l.Name, cmp.Or(strings.Join(what, ", "), "the cluster has nothing of it")))
	}
	return append(lines, describeErasure(erased)...)
}
