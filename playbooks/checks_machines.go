package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// replacedElsewhere refuses a blank machine in the place of a node or member that the cluster has at another address.
// The old machine may be running, or come back, and two kubelets of one name would both run its pods.
func (r *run) replacedElsewhere(h *spec.Host) error {
	const refusal = "%s is %s at %s, but the inventory leads to another machine; correct its address. " +
		"If the old machine has gone for good, take it out with `spray remove-node %[1]s`, and add the new one with `spray scale`"
	has := r.survey.Host(h.Name)
	if node := r.live.Nodes[h.NodeName]; node != nil && !has.Joined {
		if address := kube.NodeAddress(node); address.IsValid() && !has.HasAddress(address) {
			return fmt.Errorf(refusal, h.Name, "a node", address)
		}
	}
	for _, m := range r.live.Etcd.Members {
		named := m.Name == cmp.Or(h.Etcd.MemberName, h.NodeName)
		if h.EtcdMember && !has.EtcdData && named && m.Host == "" && m.Address().IsValid() && !has.HasAddress(m.Address()) {
			return fmt.Errorf(refusal, h.Name, "an etcd member", m.Address())
		}
	}
	return nil
}

// checkKubeletsGone refuses a blank machine in the place of a node whose kubelet still answers, at whatever address.
func (r *run) checkKubeletsGone(ctx context.Context, c *spec.Cluster, check func(*spec.Host) bool) error {
	hosts := surveyed(c.Hosts)
	problems := make([]error, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, h := range hosts {
		if h.IsNode() && r.selects(h.Name) && check(h) && !r.survey.Host(h.Name).Joined {
			g.Go(func() error {
				if r.kubeletRuns(ctx, h.NodeName) {
					problems[i] = fmt.Errorf("the machine that the inventory gives for %s has no kubelet set up, but that node's kubelet is running; correct its address", h.Name)
				}
				return nil
			})
		}
	}
	_ = g.Wait() // each has its own error
	if err := errors.Join(problems...); err != nil {
		return UsageError{err}
	}
	return nil
}

// checkPeersGone refuses to restore onto a blank machine while a control plane or member that the inventory lacks still answers.
// With the API or etcd out of the inventory's reach, only the hosts' files tell of it.
func (r *run) checkPeersGone(ctx context.Context, c *spec.Cluster, check func(*spec.Host) bool) error {
	if !r.survey.Reviving || !slices.ContainsFunc(core(c), check) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	hosts, knocked := r.survey.Reachable(nil), map[netip.AddrPort]bool{}
	var g errgroup.Group
	for _, h := range hosts {
		for _, peer := range h.Origin.Peers {
			if knocked[peer] || slices.ContainsFunc(hosts, func(other *survey.Host) bool { return isCore(other.Machine) && other.HasAddress(peer.Addr()) }) {
				continue
			}
			knocked[peer] = true
			g.Go(func() error {
				conn, err := h.Target.Dial(ctx, peer.String())
				if err != nil {
					return nil
				}
				_ = conn.Close() // it was only a knock
				return UsageError{fmt.Errorf("%s uses an API server or etcd member at %s, which answers, and is no control plane or etcd host of the inventory; "+
					"going on would make two clusters, so correct the inventory's addresses, or power that machine off", h.Name, peer)}
			})
		}
	}
	return g.Wait()
}

// kubeletRuns reports whether the node's kubelet answers. One at an address that another node has taken over does not count.
func (r *run) kubeletRuns(ctx context.Context, name string) bool {
	node := r.live.Nodes[name]
	if node == nil {
		return false
	}
	taken := slices.ContainsFunc(r.survey.Reachable(nil), func(h *survey.Host) bool {
		return h.KubeletName() != "" && h.KubeletName() != name && h.HasAddress(kube.NodeAddress(node))
	})
	return !taken && r.live.API.KubeletAnswers(ctx, name)
}

// leadsElsewhere refuses to remove a node or member that is at work, when the inventory's address for it is another machine's.
// It would leave the cluster, and go on running.
func (r *run) leadsElsewhere(ctx context.Context, l *leaver, h *survey.Host) error {
	const refusal = "%s is running at %s, but the inventory leads to another machine; correct its address"
	if l.node {
		if address := kube.NodeAddress(r.live.Nodes[l.NodeName]); !h.HasAddress(address) && r.kubeletRuns(ctx, l.NodeName) {
			return UsageError{fmt.Errorf(refusal, l.Name, address)}
		}
	}
	switch m := l.member; {
	case m == nil || !m.Healthy():
	case m.Address().IsValid() && !h.HasAddress(m.Address()):
		return UsageError{fmt.Errorf(refusal, l.Name, m.Address())}
	case h.KubeletName() != "" && h.KubeletName() != l.NodeName, h.Origin.Member != "" && h.Origin.Member != l.Name:
		return UsageError{fmt.Errorf("the machine that the inventory gives for %s is the etcd member %s; correct its name or address", l.Name, cmp.Or(h.KubeletName(), h.Origin.Member))}
	}
	return nil
}
