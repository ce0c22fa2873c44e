package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/inventory"
)

const (
	controlPlaneGroup = "kube_control_plane"
	workerGroup       = "kube_node"
	etcdGroup         = "etcd"
	reflectorGroup    = "calico_rr"
	bastionHost       = "bastion"
)

var (
	oldGroups     = [][2]string{{controlPlaneGroup, "kube-master"}, {workerGroup, "kube-node"}, {reflectorGroup, "calico-rr"}}
	clusterGroups = []string{"k8s_cluster", "k8s-cluster"}
)

// arrangeGroups makes both spellings of each group exist, for group_vars and for templates.
func (p *pass) arrangeGroups() {
	inv := p.source.inv
	add := func(name string, children ...string) {
		if err := inv.AddGroup(name, children...); err != nil {
			problem := Problem{Cause: err.Error()}
			if placed, ok := errors.AsType[*inventory.Error](err); ok {
				problem = Problem{Origin: placed.Origin.String(), Cause: placed.Err.Error()}
			}
			p.problems.add(problem)
		}
	}
	written := inv.Groups()
	for _, pair := range oldGroups {
		if current, old := pair[0], pair[1]; slices.Contains(written, old) {
			add(current, old)
		} else {
			add(current)
			add(old, current)
		}
	}
	add(etcdGroup)
	for _, name := range clusterGroups {
		add(name, controlPlaneGroup, workerGroup, reflectorGroup)
	}
}

func (s *Source) members(groups ...string) map[string]bool {
	hosts := map[string]bool{}
	for _, group := range groups {
		for _, host := range s.inv.Members(group) {
			hosts[host] = true
		}
	}
	return hosts
}

// findMachines settles names and roles.
func (p *pass) findMachines() {
	s := p.source
	controlPlanes, workers, members := s.members(controlPlaneGroup), s.members(workerGroup), s.members(etcdGroup)
	inCluster, ungrouped := s.members(clusterGroups...), s.members("ungrouped")
	groups := s.inv.Groups()
	for _, name := range slices.Sorted(slices.Values(s.inv.Hosts())) {
		m := Machine{Name: name, ControlPlane: controlPlanes[name], Worker: workers[name], EtcdMember: members[name]}
		switch hasRole := m.IsNode() || m.EtcdMember; {
		case (hasRole || inCluster[name]) && slices.Contains(groups, name) && p.standsForGroup(name):
			p.problems.add(Problem{Origin: s.inv.HostOrigin(name).String(), Cause: name + " is a group, but is listed as a host",
				Fix: "list it under children: in an INI file, in a section such as [etcd:children]"})
			p.mislisted = true
		case hasRole:
			s.machines = append(s.machines, m)
		case inCluster[name] || ungrouped[name] && name != bastionHost && name != "localhost":
			p.warnings.add(Problem{Hosts: []string{name}, Cause: "has no role, so spray leaves it alone", Fix: "add it to kube_control_plane, kube_node or etcd"})
		}
	}
	roles := []string{controlPlaneGroup, workerGroup, "kube-master"}
	for _, group := range groups {
		hint := nearest(group, roles, "")
		if hint != "" && slices.ContainsFunc(s.inv.Members(group), func(host string) bool { return !controlPlanes[host] && !workers[host] }) {
			p.warnings.add(Problem{Origin: s.inv.GroupOrigin(group).String(), Cause: fmt.Sprintf("the group %s gives its hosts no role", group), Fix: hint})
		}
	}
}

// standsForGroup tells a misplaced group from a host that only shares its name, as in "[etcd] etcd".
func (p *pass) standsForGroup(name string) bool {
	if slices.Contains(p.source.inv.Members(name), name) && !strings.Contains(name, "_") && !slices.Contains([]string{"kube-master", "kube-node", "k8s-cluster"}, name) {
		return false
	}
	vars := p.source.inv.Scope(name, nil)
	return !slices.ContainsFunc(sshHost.spellings, func(address string) bool {
		_, set := vars.Origin(address)
		return set
	})
}

// checkRoles reports whether there is enough of a cluster to describe.
func (p *pass) checkRoles(c *Cluster) bool {
	for group, hosts := range map[string][]*Host{controlPlaneGroup: c.ControlPlanes(), etcdGroup: c.EtcdHosts()} {
		problem := Problem{Origin: p.source.inv.GroupOrigin(group).String(), Cause: "the group " + group + " has no hosts", Fix: "add at least one"}
		switch {
		case len(hosts) > 0 || p.mislisted:
			continue
		case len(p.seen.Without) > 0:
			problem.Cause, problem.Fix = "the group "+group+" would be left with no hosts", "add another first"
		case group == etcdGroup:
			problem.Fix = "add an odd number; the control planes will do"
		}
		p.problems.add(problem)
	}
	if n := len(c.EtcdHosts()); n > 0 && n%2 == 0 {
		p.warnings.add(Problem{Origin: p.source.inv.GroupOrigin(etcdGroup).String(),
			Cause: fmt.Sprintf("etcd has %d members, which survive no more failures than %d", n, n-1), Fix: "use an odd number"})
	}
	return len(c.ControlPlanes()) > 0
}
