// Package removal finds the hosts that leave a cluster, checks that they may, and has the nodes that take them out.
package removal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preflight"
)

// Leaver is a host that is being removed.
type Leaver struct {
	spec.Machine
	Node   bool // the cluster has its Node
	Member *etcdclient.Member
	// Reset says that the machine answers, and really is this node.
	Reset bool
}

// InventoryNames replaces node names with inventory names, and returns them sorted, without duplicates.
func InventoryNames(r *survey.State, names []string) []string {
	for _, m := range r.Source.Machines() {
		for i, name := range names {
			if name == m.NodeName {
				names[i] = m.Name
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Find looks the names up in the inventory, and then among the cluster's strays. visit surveys them. If it is nil, none is reset.
func Find(ctx context.Context, r *survey.State, names []string, visit func(context.Context, []spec.Machine) error) ([]*Leaver, error) {
	if len(r.Machines(func(m spec.Machine) bool { return m.ControlPlane && !slices.Contains(names, m.Name) })) == 0 {
		return nil, errors.New("that would remove the last control plane; add another first, or remove the whole cluster with `spray reset`")
	}
	if len(r.Machines(func(m spec.Machine) bool { return m.EtcdMember && !slices.Contains(names, m.Name) })) == 0 {
		return nil, errors.New("that would remove the last etcd member; add another first, or remove the whole cluster with `spray reset`")
	}
	var leavers []*Leaver
	var machines []spec.Machine
	strays := r.Strays()
	for _, name := range names {
		l := &Leaver{}
		if known := r.Machines(func(m spec.Machine) bool { return m.Name == name }); len(known) > 0 {
			l.Machine, l.Member = known[0], r.MemberOf(known[0])
		} else if i := slices.IndexFunc(strays, func(s survey.Stray) bool { return strings.EqualFold(s.Name, name) }); i >= 0 {
			s := strays[i]
			m, err := r.Source.Stray(s.Name, s.Address.String(), s.ControlPlane, s.Member != nil, s.Node && !s.ControlPlane)
			if err != nil {
				return nil, err
			}
			l.Machine, l.Member = m, s.Member
		} else {
			return nil, cmp.Or(r.RequireCluster(), r.RequireAPI(), error(spec.Usage(fmt.Errorf("neither the inventory nor the cluster has a host %s; `spray status` lists them", name))))
		}
		l.Node = r.Live.Nodes[l.NodeName] != nil
		leavers, machines = append(leavers, l), append(machines, l.Machine)
	}
	if visit != nil {
		if err := visit(ctx, machines); err != nil {
			return nil, err
		}
		if err := chooseResets(ctx, r, leavers); err != nil {
			return nil, err
		}
	}
	for _, s := range strays {
		claimed := slices.ContainsFunc(leavers, func(l *Leaver) bool { return l.Member == s.Member })
		if i := slices.IndexFunc(leavers, func(l *Leaver) bool { return l.EtcdMember && l.Member == nil }); i >= 0 && s.Member != nil && !claimed {
			return nil, fmt.Errorf("no etcd member has the name or address of %s, but %s at %s belongs to no host; if that is it, run `spray remove-node %[1]s %[2]s`",
				leavers[i].Name, s.Name, s.Address)
		}
	}
	return leavers, nil
}

// chooseResets decides which machines are reset, and drops the others from the survey.
func chooseResets(ctx context.Context, r *survey.State, leavers []*Leaver) error {
	for _, l := range leavers {
		h := r.Survey.Host(l.Name)
		h.Admit()
		if l.Reset = h.Reachable() && isSameNode(r, h); l.Reset {
			l.Member = cmp.Or(l.Member, r.Live.Etcd.MemberOn(h.Name, h.Facts))
			continue
		}
		if !h.Reachable() {
			r.Warn(fmt.Sprintf("%s cannot be reset (%v); should it come back, keep it off the network or run `spray reset --limit %[1]s`", l.Name, h.Err))
		} else if err := checkAddress(ctx, r, l, h); err != nil {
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

// checkAddress refuses to remove a running node or member whose address in the inventory is another machine's.
// It would leave the cluster, and go on running.
func checkAddress(ctx context.Context, r *survey.State, l *Leaver, h *survey.Host) error {
	const refusal = "%s is running at %s, but the inventory leads to another machine; correct its address"
	if l.Node {
		if address := kube.NodeAddress(r.Live.Nodes[l.NodeName]); !h.HasAddress(address) && preflight.KubeletRuns(ctx, r, l.NodeName) {
			return spec.Usage(fmt.Errorf(refusal, l.Name, address))
		}
	}
	switch m := l.Member; {
	case m == nil || !m.Healthy():
	case m.Address().IsValid() && !h.HasAddress(m.Address()):
		return spec.Usage(fmt.Errorf(refusal, l.Name, m.Address()))
	case h.KubeletName() != "" && h.KubeletName() != l.NodeName, h.Origin.Member != "" && h.Origin.Member != l.Name:
		return spec.Usage(fmt.Errorf("the machine that the inventory gives for %s is the etcd member %s; correct its name or address", l.Name, cmp.Or(h.KubeletName(), h.Origin.Member)))
	}
	return nil
}

// Check refuses a removal that would cost the quorum or the last working control plane. No flag passes it.
func Check(r *survey.State, leavers []*Leaver) error {
	if err := r.RequireCluster(); err != nil {
		return err
	}
	var members []*etcdclient.Member
	for _, l := range leavers {
		if l.Member != nil {
			members = append(members, l.Member)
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
