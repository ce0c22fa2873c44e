package survey

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Stray is a member of the cluster that the inventory lacks.
type Stray struct {
	Name         string
	Address      netip.Addr
	Node         bool
	ControlPlane bool
	Member       *etcdclient.Member
}

func (s Stray) String() string {
	role := vars.If(s.Node, "a node", "an etcd member")
	return fmt.Sprintf("%s is %s of the cluster, but not in the inventory; add it there, or take it out with `spray remove-node %s`", s.Name, role, s.Name)
}

// Strays returns the nodes and etcd members that the inventory lacks, sorted by name.
func (r *State) Strays() []Stray {
	nodes, members := map[string]bool{}, map[*etcdclient.Member]bool{}
	for _, m := range r.Source.Machines() {
		nodes[m.NodeName] = m.IsNode()
		if m.EtcdMember {
			members[r.MemberOf(m)] = true
		}
	}
	var strays []Stray
	for name, node := range r.Live.Nodes {
		if !nodes[name] {
			strays = append(strays, Stray{Name: name, Address: kube.NodeAddress(node), Node: true, ControlPlane: kube.IsControlPlane(node)})
		}
	}
	for _, member := range r.Live.Etcd.Members {
		if members[member] {
			continue
		}
		i := slices.IndexFunc(strays, func(s Stray) bool { return s.Address == member.Address() || s.Name == member.Name })
		if i < 0 {
			i, strays = len(strays), append(strays, Stray{Name: member.String(), Address: member.Address()})
		}
		strays[i].Member = member
	}
	slices.SortFunc(strays, func(a, b Stray) int { return strings.Compare(a.Name, b.Name) })
	return strays
}

// WarnOfStrays warns of each node and etcd member that the inventory lacks.
func (r *State) WarnOfStrays() {
	for _, s := range r.Strays() {
		r.Warn(s.String())
	}
}

// LostNode reports whether h's kubelet has run, and the API has no Node for it. A kubelet registers only when it starts.
func (r *State) LostNode(h *Host) bool {
	ran := h.Joined && (h.Started["kubelet"] || h.Inherited("kubelet"))
	return ran && r.Live.API != nil && r.Live.APIErr == nil && r.Live.Nodes[h.NodeName] == nil
}

// NotInInventory returns the cluster's nodes and members that are none of the inventory's machines, under any name.
func (r *State) NotInInventory() []Stray {
	hosts := r.Survey.Reachable(nil)
	return slices.DeleteFunc(r.Strays(), func(s Stray) bool {
		return slices.ContainsFunc(hosts, func(h *Host) bool { return h.KubeletName() == s.Name || h.HasAddress(s.Address) })
	})
}

// leftOut returns the hosts that no API server and no node may be pointed at: those with superseded data, and the etcd
// hosts that neither answer nor are members, since they may come back with such data. While there is one, the control
// planes that were declared dead with it stay out too: their API servers still list it.
func (r *State) leftOut() (names []string) {
	absent := r.Machines(func(m spec.Machine) bool { return m.IsCore() && !r.Survey.Host(m.Name).Reachable() })
	if len(absent) == 0 {
		return nil
	}
	// A member that no host accounts for may be that of one which does not answer.
	allKnown := len(r.Live.Etcd.Members) > 0 && !slices.ContainsFunc(r.Strays(), func(s Stray) bool { return s.Member != nil })
	for _, m := range absent {
		if r.Survey.Host(m.Name).Superseded() || m.EtcdMember && r.MemberOf(m) == nil && (allKnown || r.DeclaredDead(m)) {
			names = append(names, m.Name)
		}
	}
	for _, m := range absent {
		if len(names) > 0 && !m.EtcdMember && r.DeclaredDead(m) {
			names = append(names, m.Name)
		}
	}
	return names
}

// DeclaredDead reports whether the last restore or recovery went on without the machine.
func (r *State) DeclaredDead(m spec.Machine) bool {
	last := r.Survey.Replacement()
	return last != nil && slices.Contains(last.Dead, m.Name)
}

// MemberOf returns the etcd member on a machine, or nil. That of a machine that
// cannot be asked is known by its address, or else by its name.
func (r *State) MemberOf(m spec.Machine) *etcdclient.Member {
	if member := r.Live.Etcd.Member(m.Name, ""); member != nil || r.Survey.Host(m.Name).Reachable() {
		return member
	}
	if !slices.ContainsFunc(r.Live.Etcd.Members, func(member *etcdclient.Member) bool { return member.Host == "" }) {
		return nil
	}
	addresses := []string{m.SSH.Address}
	if declared, err := r.Declared(); err == nil {
		if i := slices.IndexFunc(declared.Hosts, func(h *spec.Host) bool { return h.Name == m.Name }); i >= 0 {
			addresses = append(addresses, declared.Hosts[i].AccessIP.String())
		}
	}
	if node := r.Live.Nodes[m.NodeName]; node != nil {
		addresses = append(addresses, kube.NodeAddress(node).String())
	}
	for _, matches := range []func(*etcdclient.Member) bool{
		func(member *etcdclient.Member) bool { return slices.Contains(addresses, member.Address().String()) },
		func(member *etcdclient.Member) bool { return member.Name == m.NodeName },
	} {
		for _, member := range r.Live.Etcd.Members {
			if member.Host == "" && matches(member) {
				return member
			}
		}
	}
	return nil
}
