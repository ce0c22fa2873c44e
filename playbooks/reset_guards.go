package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
)

// gateOtherCluster keeps a reset from hosts whose cluster the inventory does not describe.
const gateOtherCluster = "other-cluster"

// mayReset refuses to erase the hosts if a cluster that is to stay needs one of them. It reports every reason at once.
func (r *run) mayReset(ctx context.Context, hosts []*survey.Host, limited bool) error {
	problems := make([]error, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, h := range hosts {
		g.Go(func() error {
			if problems[i] = r.ofOtherCluster(ctx, h); problems[i] == nil && limited && !h.StrangerTo(r.survey.Keys) {
				problems[i] = r.maySpare(h)
			}
			return nil
		})
	}
	_ = g.Wait() // each has its own error
	if !limited {
		problems = append(problems, r.coversCluster())
	}
	if err := errors.Join(problems...); err != nil {
		return UsageError{err}
	}
	if limited {
		return r.keysRemain(hosts)
	}
	return nil
}

// ofOtherCluster refuses a host that holds another cluster's keys or data, or is a node of one that runs.
func (r *run) ofOtherCluster(ctx context.Context, h *survey.Host) error {
	// Without a control plane to compare it with, any node may be another cluster's.
	stranger := h.StrangerTo(r.survey.Keys)
	if r.skips(gateOtherCluster) || !stranger && len(r.survey.Keys.Cluster.Key) > 0 {
		return nil
	}
	var what string
	switch {
	case stranger && (len(h.Keys.Cluster.Key) > 0 || h.EtcdData && h.OwnsEtcdData()):
		what = "holds keys or etcd data of another cluster"
	case h.Joined && h.KnownToItsAPI(ctx):
		what = "is a node of a live cluster whose control planes this inventory does not reach"
	default:
		return nil
	}
	return fmt.Errorf("%s %s: %s. Correct its address in the inventory, or erase it with that cluster's own inventory; --skip-gate %s erases it regardless",
		h.Name, what, describeOrigin(h), gateOtherCluster)
}

// maySpare refuses to reset a host that the rest of its cluster depends on. It goes by what the host is, whatever the inventory calls it.
func (r *run) maySpare(h *survey.Host) error {
	for _, other := range r.survey.Reachable(func(other *survey.Host) bool { return !r.selects(other.Name) }) {
		if other.Facts.Identity == h.Facts.Identity {
			return fmt.Errorf("%s and %s are the same machine; give it one name in the inventory", other.Name, h.Name)
		}
	}
	name := h.KubeletName()
	if name == "" {
		name = h.NodeName
	}
	registered := r.live.Nodes[name] != nil
	if name != h.NodeName && (registered || r.live.APIErr != nil) {
		return fmt.Errorf("%s is running as the node %s, which the cluster may still have; correct its name or address in the inventory", h.Name, name)
	}
	plane := (h.APIServer != nil || len(h.Keys.Cluster.Key) > 0) && (r.live.APIErr != nil || registered)
	member := h.EtcdData && h.OwnsEtcdData() && (!r.live.Etcd.HasQuorum() || r.live.Etcd.MemberOn(h.Name, h.Facts) != nil)
	if plane || member {
		return fmt.Errorf("%s is a control plane or etcd member of a live cluster; take it out with `spray remove-node %[1]s`, or reset every host, without --limit", h.Name)
	}
	if registered && h.Joined {
		r.UI.Warn(fmt.Sprintf("%s is not drained, and its Node stays; `spray remove-node %[1]s` does both", h.Name))
	}
	return nil
}

// keysRemain refuses to erase the last copy of a key while other hosts of the cluster stay.
func (r *run) keysRemain(erased []*survey.Host) error {
	last := r.survey.KeysOnlyOn(func(h *survey.Host) bool { return slices.Contains(erased, h) })
	if len(last) == 0 {
		return nil
	}
	return UsageError{fmt.Errorf("no other reachable host has the key of the %s; copy its file to the same place on a control plane that stays, or reset every host, without --limit", strings.Join(last, ", "))}
}

// coversCluster refuses a reset of every host if the inventory is plainly not the whole cluster's.
func (r *run) coversCluster() error {
	left := r.leftBehind()
	misnamed := r.survey.Reachable(func(h *survey.Host) bool {
		return h.RanControlPlane() && h.KubeletName() != "" && h.KubeletName() != h.NodeName
	})
	var names []string
	for _, s := range left {
		serves := s.member != nil && s.member.Healthy() || s.controlPlane && kube.NodeReady(r.live.Nodes[s.name]) == nil
		if serves || len(misnamed) > 0 {
			names = append(names, s.name)
		}
	}
	if len(names) == 0 || r.skips(gateOtherCluster) {
		return nil
	}
	return fmt.Errorf("these hosts are part of a live cluster that also has %s, which the inventory lacks; check the addresses in the inventory, or add those hosts to it; "+
		"--skip-gate %s erases the listed hosts regardless", prose.Some(names, 5), gateOtherCluster)
}

// leftBehind returns the cluster's nodes and members that are none of the inventory's machines, under any name.
func (r *run) leftBehind() []stray {
	hosts := r.survey.Reachable(nil)
	return slices.DeleteFunc(r.strays(), func(s stray) bool {
		return slices.ContainsFunc(hosts, func(h *survey.Host) bool { return h.KubeletName() == s.name || h.HasAddress(s.address) })
	})
}
