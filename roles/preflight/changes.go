package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

// CheckChanges refuses what the inventory asks of running hosts, but cannot be done in place.
func CheckChanges(r *survey.State, c *spec.Cluster) error {
	var problems []error
	const replace = "take the host out with `spray remove-node %[1]s`, and add it again with `spray scale`"
	for _, h := range c.Hosts {
		has := r.Survey.Host(h.Name)
		if !has.Reachable() {
			continue
		}
		node, member := r.Live.Nodes[h.NodeName], r.Live.Etcd.Member(h.Name, "")
		problems = append(problems, checkNotReplaced(r, h))
		switch {
		case has.RanControlPlane() && !h.ControlPlane, member != nil && has.EtcdData && !h.EtcdMember, has.Joined && !h.IsNode():
			problems = append(problems, fmt.Errorf("%s still has a role that the inventory has taken from it; "+replace, h.Name))
		case has.Joined && node != nil && kube.NodeAddress(node).IsValid() && kube.NodeAddress(node) != h.IP:
			problems = append(problems, fmt.Errorf("%s runs at %s, and its address cannot change to %s; set `ip` back, or "+replace,
				h.Name, kube.NodeAddress(node), h.IP))
		case !h.EtcdMember || !has.EtcdData:
		case member == nil && !has.OwnsEtcdData():
			problems = append(problems, has.OtherEtcdData())
		case member != nil && member.PeerURL != etcd.PeerURL(h):
			problems = append(problems, fmt.Errorf("the etcd member %s is at %s, and cannot move to %s; set its address back, or "+replace,
				h.Name, member.PeerURL, etcd.PeerURL(h)))
		case !r.Live.Etcd.HasQuorum() || r.Live.Etcd.Member(h.Name, etcd.PeerURL(h)) != nil:
		case node != nil:
			problems = append(problems, fmt.Errorf("%s has etcd data, but is no longer a member; "+replace, h.Name))
		default:
			problems = append(problems, fmt.Errorf("%s has etcd data, but is no longer a member; clear it with `spray reset --limit %[1]s`, and run again", h.Name))
		}
	}
	return spec.Usage(errors.Join(problems...))
}

// CheckFixed refuses to change a survey.FixedSetting on the hosts that check holds for.
func CheckFixed(ctx context.Context, r *survey.State, c *spec.Cluster, check func(*spec.Host) bool) error {
	if c.Cloud.Fault != nil {
		return c.Cloud.Fault
	}
	hosts := slices.DeleteFunc(spec.Surveyed(c.Hosts), func(h *spec.Host) bool { return !r.Selects(h.Name) || !check(h) })
	settings := parallel.Map(r.Forks, hosts, func(h *spec.Host) []survey.FixedSetting { return readFixed(ctx, r, h) })
	var found survey.Refusals
	for i, h := range hosts {
		found.Add(h.Name, settings[i]...)
	}
	if err := found.Err(survey.ReplaceHosts); err != nil {
		return err
	}
	return ctx.Err()
}

func readFixed(ctx context.Context, r *survey.State, h *spec.Host) []survey.FixedSetting {
	has := r.Survey.Host(h.Name)
	all := has.EtcdMoves()
	if !h.Runtime.Unmanaged {
		all = append(all, has.ContainerdMoves()...)
	}
	if !has.Joined || !h.IsNode() {
		return all
	}
	fixers := spec.RolesWith[graph.Fixer](r.Source)
	return slices.Concat(all, slices.Concat(parallel.Map(0, fixers, func(role graph.Fixer) []survey.FixedSetting {
		settings, _ := role.Fixed(ctx, has, h) // a host that has gone since the survey fails its own steps
		return settings
	})...))
}

// checkNotReplaced refuses a blank machine in the place of a node or member that the cluster has at another address.
// The old machine may be running, or come back, and two kubelets of one name would both run its pods.
func checkNotReplaced(r *survey.State, h *spec.Host) error {
	const refusal = "%s is %s at %s, but the inventory leads to another machine; correct its address. " +
		"If the old machine has gone for good, take it out with `spray remove-node %[1]s`, and add the new one with `spray scale`"
	has := r.Survey.Host(h.Name)
	if node := r.Live.Nodes[h.NodeName]; node != nil && !has.Joined {
		if address := kube.NodeAddress(node); address.IsValid() && !has.HasAddress(address) {
			return fmt.Errorf(refusal, h.Name, "a node", address)
		}
	}
	for _, m := range r.Live.Etcd.Members {
		named := m.Name == cmp.Or(etcd.Of(h).MemberName, h.NodeName)
		if h.EtcdMember && !has.EtcdData && named && m.Host == "" && m.Address().IsValid() && !has.HasAddress(m.Address()) {
			return fmt.Errorf(refusal, h.Name, "an etcd member", m.Address())
		}
	}
	return nil
}

// CheckKubeletsGone refuses a blank machine in the place of a node whose kubelet still answers, at whatever address.
func CheckKubeletsGone(ctx context.Context, r *survey.State, c *spec.Cluster, check func(*spec.Host) bool) error {
	return spec.Usage(errors.Join(parallel.Map(r.Forks, spec.Surveyed(c.Nodes()), func(h *spec.Host) error {
		if r.Selects(h.Name) && check(h) && !r.Survey.Host(h.Name).Joined && KubeletRuns(ctx, r, h.NodeName) {
			return fmt.Errorf("the machine that the inventory gives for %s has no kubelet set up, but that node's kubelet is running; correct its address", h.Name)
		}
		return nil
	})...))
}

// CheckPeersGone refuses to restore onto a blank machine while a control plane or member that the inventory lacks still answers.
// With the API or etcd out of the inventory's reach, only the hosts' files name such a peer.
func CheckPeersGone(ctx context.Context, r *survey.State, c *spec.Cluster, check func(*spec.Host) bool) error {
	if !r.Survey.Recovering || !slices.ContainsFunc(spec.CoreHosts(c), check) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	hosts, dialled := r.Survey.Reachable(nil), map[netip.AddrPort]bool{}
	var group errgroup.Group
	for _, h := range hosts {
		for _, peer := range h.Origin.Peers {
			if dialled[peer] || slices.ContainsFunc(hosts, func(other *survey.Host) bool { return other.IsCore() && other.HasAddress(peer.Addr()) }) {
				continue
			}
			dialled[peer] = true
			group.Go(func() error {
				conn, err := h.Target.Dial(ctx, peer.String())
				if err != nil {
					return nil
				}
				_ = conn.Close() // that it opened is the answer
				return spec.Usage(fmt.Errorf("%s uses an API server or etcd member at %s, which answers, and is no control plane or etcd host of the inventory; "+
					"going on would make two clusters, so correct the inventory's addresses, or power that machine off", h.Name, peer))
			})
		}
	}
	return group.Wait()
}

// KubeletRuns reports whether the node's kubelet answers. One at an address that another node has taken over does not count.
func KubeletRuns(ctx context.Context, r *survey.State, name string) bool {
	node := r.Live.Nodes[name]
	if node == nil {
		return false
	}
	taken := slices.ContainsFunc(r.Survey.Reachable(nil), func(h *survey.Host) bool {
		return h.KubeletName() != "" && h.KubeletName() != name && h.HasAddress(kube.NodeAddress(node))
	})
	return !taken && r.Live.API.KubeletAnswers(ctx, name)
}

// Serving returns an Options.Serving that reports what runs on a host now. Such a port is dialled without a temporary listener.
func Serving(r *survey.State) func(*spec.Host) (apiServer, etcd, kubelet bool) {
	return func(h *spec.Host) (apiServer, etcd, kubelet bool) {
		node, member := r.Live.Nodes[h.NodeName], r.MemberOf(h.Machine)
		_, apiServer = r.Live.APIServers[h.Name]
		has := r.Survey.Host(h.Name)
		return apiServer, member != nil && member.Healthy(), node != nil && kube.NodeReady(node) == nil && (has == nil || has.Joined)
	}
}

// Installed is the Options.Serving of an upgrade, which opens no new port.
func Installed(h *spec.Host) (apiServer, etcd, kubelet bool) {
	return h.ControlPlane, h.EtcdMember, h.IsNode()
}
