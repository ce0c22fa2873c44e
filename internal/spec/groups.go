package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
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
func (p *Reader) arrangeGroups() {
	inv := p.Inv
	add := func(name string, children ...string) {
		if err := inv.AddGroup(name, children...); err != nil {
			problem := vars.Problem{Cause: err.Error()}
			if placed, ok := errors.AsType[*inventory.Error](err); ok {
				problem = vars.Problem{Origin: placed.Origin.String(), Cause: placed.Err.Error()}
			}
			p.Problems.Add(problem)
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
		for _, host := range s.Inv.Members(group) {
			hosts[host] = true
		}
	}
	return hosts
}

// findMachines lists the hosts that have a role, and warns of those that have none.
func (p *Reader) findMachines() {
	s := p.Source
	controlPlanes, workers, members := s.members(controlPlaneGroup), s.members(workerGroup), s.members(etcdGroup)
	inCluster, ungrouped := s.members(clusterGroups...), s.members("ungrouped")
	groups, reflectors := s.Inv.Groups(), s.members(reflectorGroup)
	for _, name := range slices.Sorted(slices.Values(s.Inv.Hosts())) {
		m := Machine{Name: name, ControlPlane: controlPlanes[name], Worker: workers[name], EtcdMember: members[name], Reflector: reflectors[name]}
		if m.Reflector && !m.IsNode() {
			m.Worker, m.OnlyReflects = true, true
		}
		switch hasRole := m.IsNode() || m.EtcdMember; {
		case (hasRole || inCluster[name]) && slices.Contains(groups, name) && p.isMisplacedGroup(name):
			p.Problems.Add(vars.Problem{Origin: s.Inv.HostOrigin(name).String(), Cause: name + " is a group, but is listed as a host",
				Fix: "list it under children: in an INI file, in a section such as [etcd:children]"})
			p.mislisted = true
		case hasRole:
			s.machines = append(s.machines, m)
		case inCluster[name] || ungrouped[name] && name != bastionHost && name != "localhost":
			p.Warnings.Add(vars.Problem{Hosts: []string{name}, Cause: "has no role, so spray leaves it alone", Fix: "add it to kube_control_plane, kube_node or etcd"})
		}
	}
	roles := []string{controlPlaneGroup, workerGroup, "kube-master"}
	for _, group := range groups {
		hint := vars.Nearest(group, roles, "")
		if hint != "" && slices.ContainsFunc(s.Inv.Members(group), func(host string) bool { return !controlPlanes[host] && !workers[host] }) {
			p.Warnings.Add(vars.Problem{Origin: s.Inv.GroupOrigin(group).String(), Cause: fmt.Sprintf("the group %s gives its hosts no role", group), Fix: hint})
		}
	}
}

// isMisplacedGroup reports whether a host's name is really a group's, unlike a host that only shares the name, as in "[etcd] etcd".
func (p *Reader) isMisplacedGroup(name string) bool {
	if slices.Contains(p.Inv.Members(name), name) && !strings.Contains(name, "_") && !slices.Contains([]string{"kube-master", "kube-node", "k8s-cluster"}, name) {
		return false
	}
	scope := p.Inv.Scope(name, nil)
	return !slices.ContainsFunc(sshHost.Spellings, func(address string) bool {
		_, set := scope.Origin(address)
		return set
	})
}

// checkRoles reports whether there is enough of a cluster to describe.
func (p *Reader) checkRoles(c *Cluster) bool {
	for group, hosts := range map[string][]*Host{controlPlaneGroup: c.ControlPlanes(), etcdGroup: c.EtcdHosts()} {
		problem := vars.Problem{Origin: p.Inv.GroupOrigin(group).String(), Cause: "the group " + group + " has no hosts", Fix: "add at least one"}
		switch {
		case len(hosts) > 0 || p.mislisted:
			continue
		case len(p.Seen.Without) > 0:
			problem.Cause, problem.Fix = "the group "+group+" would be left with no hosts", "add another first"
		case group == etcdGroup:
			problem.Fix = "add an odd number; the control planes will do"
		}
		p.Problems.Add(problem)
	}
	if n := len(c.EtcdHosts()); n > 0 && n%2 == 0 {
		p.Warnings.Add(vars.Problem{Origin: p.Inv.GroupOrigin(etcdGroup).String(),
			Cause: fmt.Sprintf("etcd has %d members, which survive no more failures than %d", n, n-1), Fix: "use an odd number"})
	}
	return len(c.ControlPlanes()) > 0
}

// checkUnread warns of variables that are set only for hosts on which they are not read.
func (p *Reader) checkUnread() {
	controlPlanes := p.readerOf(Machine.IsControlPlane)
	members := p.readerOf(Machine.IsEtcdMember)
	others := p.readerOf(func(m Machine) bool { return !m.ControlPlane })
	if len(controlPlanes.Scopes) == 0 || len(members.Scopes) == 0 {
		return
	}
	workers := p.Source.members(workerGroup)
	for _, d := range vars.Declarations {
		switch {
		case !p.Mentions(d) || d.Anywhere:
		case d.Section == EtcdVars && !members.IsSet(d) && controlPlanes.IsSet(d):
			controlPlanes.Warn("has no effect, since no etcd host has it", "set it for the group etcd, or for all", d)
		case !d.Section.PerHost:
			theirs := controlPlanes.Setting(d)
			for _, s := range others.Scopes {
				// An etcd host of its own rightly misses what k8s_cluster overrides.
				found := s.Find(d)
				if found.Set() && found.Origin != theirs.Origin && string(found.Value.JSON) != string(theirs.Value.JSON) && (workers[s.Host] || !theirs.Set()) {
					p.Warnings.Add(vars.Problem{Origin: found.Origin, Variable: found.Name,
						Cause: "has no effect here: it is one setting for the whole cluster, and is read on the control planes", Fix: "set it for k8s_cluster"})
				}
			}
		}
	}
}

// placeEtcd decides whether etcd is stacked. The control planes are then its members.
func (p *Reader) placeEtcd() {
	s := p.Source
	rel, _ := release.For(release.Default())
	p.Seen.Components = rel.Components
	// Inventories set it for any of several groups, so one host that has it is enough.
	for _, m := range s.machines {
		if m.ControlPlane || m.EtcdMember {
			r := p.On(m.Name)
			r.refuseFacts(etcdType, etcdByKubeadm)
			kind, old := etcdType.Get(r), etcdByKubeadm.Get(r)
			s.stackedEtcd = s.stackedEtcd || kind == "kubeadm" || old
			s.etcdInDocker = s.etcdInDocker || kind == "docker"
		}
	}
	if !s.stackedEtcd {
		return
	}
	for i, m := range s.machines {
		if s.machines[i].EtcdMember = m.ControlPlane; m.EtcdMember && !m.ControlPlane {
			p.Warnings.Add(vars.Problem{Hosts: []string{m.Name}, Cause: "gets no etcd, which runs on the control planes with etcd_deployment_type: kubeadm", Fix: "take it out of the group etcd"})
		}
	}
	s.machines = slices.DeleteFunc(s.machines, func(m Machine) bool { return !m.IsNode() })
}
