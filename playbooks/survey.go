package playbooks

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// isCore reports whether every command needs the machine: it holds keys or data.
func isCore(m spec.Machine) bool { return m.ControlPlane || m.EtcdMember }

func (s *Session) machines(keep func(spec.Machine) bool) []spec.Machine {
	return slices.DeleteFunc(s.Source.Machines(), func(m spec.Machine) bool { return !keep(m) })
}

// selected reports whether the machine is core, or within the limit.
func (s *Session) selected(m spec.Machine) bool { return isCore(m) || s.selects(m.Name) }

// visit surveys the machines. A run that will change something first locks the core ones.
func (r *run) visit(ctx context.Context, machines []spec.Machine) error {
	if r.lockLost != nil && !r.DryRun {
		if err := r.lock(ctx, machines); err != nil {
			return err
		}
	}
	r.survey.Add(ctx, machines...)
	return ctx.Err()
}

// lock connects, and asks for all the locks at once. Of two runs that get some each, the one
// that has the first asks again, and the other gives up.
func (r *run) lock(ctx context.Context, machines []spec.Machine) error {
	const tries = 4
	failures := make([]error, len(machines))
	refused := func(err error) bool { return errors.As(err, new(*engine.LockedError)) }
	for try := range tries {
		var g errgroup.Group
		g.SetLimit(r.Forks)
		for i, m := range machines {
			if try == 0 || refused(failures[i]) {
				g.Go(func() error { failures[i] = r.lockOne(ctx, m); return nil })
			}
		}
		_ = g.Wait() // each has its own error
		i := slices.IndexFunc(failures, refused)
		if i < 0 {
			break
		}
		hasFirst := false
		for j, m := range machines[:i] {
			hasFirst = hasFirst || isCore(m) && failures[j] == nil
		}
		if !hasFirst || try == tries-1 {
			return failures[i]
		}
	}
	for i, m := range machines {
		if failures[i] != nil {
			r.survey.AddFailed(m, failures[i])
		}
	}
	return nil
}

func (r *run) lockOne(ctx context.Context, m spec.Machine) error {
	if !isCore(m) {
		return r.Pool.Conn(m.SSH).Connect(ctx)
	}
	lost, err := r.Pool.Conn(m.SSH).Lock(ctx, holder())
	if err == nil {
		go r.watchLock(lost)
	}
	return err
}

func (r *run) watchLock(lost <-chan struct{}) {
	select {
	case <-lost:
		r.lockLost()
	case <-r.stop:
	}
}

// identify checks that the surveyed hosts are one cluster, and keeps its keys out of all output.
func (r *run) identify() error {
	err := r.survey.Identify()
	for _, secret := range r.Source.Secrets() {
		r.Redactor.Add(secret)
	}
	return err
}

// open surveys the machines, and asks the cluster that they run.
func (r *run) open(ctx context.Context, machines []spec.Machine) error {
	if err := r.visit(ctx, machines); err != nil {
		return err
	}
	err := r.identify()
	r.live = r.survey.Look(ctx)
	r.readVersions(ctx, false)
	return err
}

// openAll is open for a command that converges each host that it surveys.
func (r *run) openAll(ctx context.Context, machines []spec.Machine) error {
	if err := r.open(ctx, machines); err != nil {
		return err
	}
	r.countNodes()
	return nil
}

// countNodes settles whether the run converges every node of the cluster.
func (r *run) countNodes() {
	r.everyNode = len(r.Tags)+len(r.SkipTags) == 0 && !slices.ContainsFunc(r.strays(), func(s stray) bool { return s.node }) &&
		len(r.machines(func(m spec.Machine) bool {
			return m.IsNode() && (!r.selects(m.Name) || !r.survey.Host(m.Name).Reachable())
		})) == 0
}

func (r *run) readVersions(ctx context.Context, thorough bool) {
	r.versions = map[string]release.Host{}
	for _, v := range r.survey.Versions(ctx, r.live, thorough) {
		r.versions[v.Name] = v
	}
}

// reportUnreachable fails the hosts that could not be surveyed. One outside the limit only gets a warning.
func (r *run) reportUnreachable() {
	for _, h := range r.survey.Hosts() {
		switch {
		case h.Reachable():
		case r.selects(h.Name):
			r.recap.Fail(h.Name, "survey", h.Err)
		default:
			r.UI.Warn(fmt.Sprintf("%s: %v", h.Name, h.Err))
		}
	}
}

// requireCluster fails unless the hosts run a cluster whose keys are all at hand.
func (r *run) requireCluster() error {
	if len(r.survey.Reachable(nil)) == 0 {
		return errors.Join(errors.New("no control plane or etcd host can be reached"), r.survey.Hosts()[0].Err)
	}
	if !r.survey.Exists() || r.survey.Founding != nil || r.live.API == nil {
		return errors.New("the reachable hosts run no cluster; `spray cluster` installs one, or finishes an installation")
	}
	return r.requireKeys()
}

// observed is what the survey adds to the inventory, with the given versions.
func (r *run) observed(components release.Components, without []string) spec.Observed {
	o := spec.Observed{
		Facts: map[string]*facts.Facts{}, Addresses: map[string]netip.Addr{}, Runtimes: map[string][]spec.Runtime{},
		Components: components, Live: r.live.Settings, Without: slices.Concat(without, r.leftOut()), KubeletFlags: map[string][]string{},
		Kept: map[string]spec.Kept{}, EveryNode: r.everyNode && len(r.dropped) == 0,
	}
	for _, m := range r.Source.Machines() {
		if h := r.survey.Host(m.Name); h.Reachable() && !slices.Contains(r.dropped, m.Name) {
			o.Facts[m.Name], o.Runtimes[m.Name] = h.Facts, h.Runtimes
			o.KubeletFlags[m.Name], o.Kept[m.Name] = h.KeptFlags, h.Kept
		}
		if node := r.live.Nodes[m.NodeName]; node != nil && kube.NodeAddress(node).IsValid() {
			o.Addresses[m.Name] = kube.NodeAddress(node)
		} else if member := r.memberOf(m); member != nil && member.Address().IsValid() {
			o.Addresses[m.Name] = member.Address()
		}
	}
	return o
}

// memberOf returns the etcd member on a machine, or nil. That of a machine that
// cannot be asked is known by its address, or else by its name.
func (r *run) memberOf(m spec.Machine) *etcdclient.Member {
	if member := r.live.Etcd.Member(m.Name, ""); member != nil || r.survey.Host(m.Name).Reachable() {
		return member
	}
	if !slices.ContainsFunc(r.live.Etcd.Members, func(member *etcdclient.Member) bool { return member.Host == "" }) {
		return nil
	}
	addresses := []string{m.SSH.Address}
	if declared, err := r.declared(); err == nil {
		if i := slices.IndexFunc(declared.Hosts, func(h *spec.Host) bool { return h.Name == m.Name }); i >= 0 {
			addresses = append(addresses, declared.Hosts[i].AccessIP.String())
		}
	}
	if node := r.live.Nodes[m.NodeName]; node != nil {
		addresses = append(addresses, kube.NodeAddress(node).String())
	}
	for _, matches := range []func(*etcdclient.Member) bool{
		func(member *etcdclient.Member) bool { return slices.Contains(addresses, member.Address().String()) },
		func(member *etcdclient.Member) bool { return member.Name == m.NodeName },
	} {
		for _, member := range r.live.Etcd.Members {
			if member.Host == "" && matches(member) {
				return member
			}
		}
	}
	return nil
}

func (r *run) build(o spec.Observed) (*spec.Cluster, error) {
	if err := r.checkKubernetesDirectories(o.Without); err != nil {
		return nil, err
	}
	c, err := r.Source.Build(o)
	if err != nil {
		return nil, err
	}
	for _, secret := range c.Secrets {
		r.Redactor.Add(secret)
	}
	addresses := map[string][]string{}
	for _, h := range surveyed(c.Hosts) {
		addresses[h.Name] = []string{h.IP.String(), h.AccessIP.String()}
	}
	r.UI.KnowAddresses(addresses)
	r.supply(c)
	return c, nil
}

// stray is a member of the cluster that the inventory lacks.
type stray struct {
	name         string
	address      netip.Addr
	node         bool
	controlPlane bool
	member       *etcdclient.Member
}

// strays lists them, by name.
func (r *run) strays() []stray {
	nodes, members := map[string]bool{}, map[*etcdclient.Member]bool{}
	for _, m := range r.Source.Machines() {
		nodes[m.NodeName] = m.IsNode()
		if m.EtcdMember {
			members[r.memberOf(m)] = true
		}
	}
	var strays []stray
	for name, node := range r.live.Nodes {
		if !nodes[name] {
			strays = append(strays, stray{name: name, address: kube.NodeAddress(node), node: true, controlPlane: kube.IsControlPlane(node)})
		}
	}
	for _, member := range r.live.Etcd.Members {
		if members[member] {
			continue
		}
		i := slices.IndexFunc(strays, func(s stray) bool { return s.address == member.Address() || s.name == member.Name })
		if i < 0 {
			i, strays = len(strays), append(strays, stray{name: member.String(), address: member.Address()})
		}
		strays[i].member = member
	}
	slices.SortFunc(strays, func(a, b stray) int { return strings.Compare(a.name, b.name) })
	return strays
}

func (s stray) String() string {
	role := "a node"
	if !s.node {
		role = "an etcd member"
	}
	return fmt.Sprintf("%s is %s of the cluster, but not in the inventory; add it there, or take it out with `spray remove-node %s`", s.name, role, s.name)
}
