package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// gateOtherCluster keeps a reset from hosts whose cluster the inventory does not describe.
var gateOtherCluster = graph.NewGate("other-cluster")

// CheckReset refuses to erase the hosts if a cluster that is to stay needs one of them. It reports every reason at once.
func CheckReset(ctx context.Context, r *survey.State, hosts []*survey.Host, limited bool) error {
	problems := parallel.Map(r.Forks, hosts, func(h *survey.Host) error {
		if err := checkOwnCluster(ctx, r, h); err != nil || !limited || h.InOtherCluster(r.Survey.Keys) {
			return err
		}
		return checkNotNeeded(r, h)
	})
	if !limited {
		problems = append(problems, checkCoversCluster(r))
	}
	if err := errors.Join(problems...); err != nil || !limited {
		return spec.Usage(err)
	}
	return checkKeysRemain(r, hosts)
}

// checkOwnCluster refuses a host that holds another cluster's keys or data, or is a node of one that runs.
func checkOwnCluster(ctx context.Context, r *survey.State, h *survey.Host) error {
	// Without a control plane to compare it with, any node may be another cluster's.
	foreign := h.InOtherCluster(r.Survey.Keys)
	if r.Skips(gateOtherCluster) || !foreign && len(r.Survey.Keys.Cluster.Key) > 0 {
		return nil
	}
	var what string
	switch {
	case foreign && (len(h.Keys.Cluster.Key) > 0 || h.EtcdData && h.OwnsEtcdData()):
		what = "holds keys or etcd data of another cluster"
	case h.Joined && h.KnownToItsAPI(ctx):
		what = "is a node of a live cluster whose control planes this inventory does not reach"
	default:
		return nil
	}
	return fmt.Errorf("%s %s: %s. Correct its address in the inventory, or erase it with that cluster's own inventory; --skip-gate %s erases it regardless",
		h.Name, what, survey.DescribeOrigin(h), gateOtherCluster)
}

// checkNotNeeded refuses to reset a host that the rest of its cluster depends on. It goes by what the host is, whatever the inventory calls it.
func checkNotNeeded(r *survey.State, h *survey.Host) error {
	for _, other := range r.Survey.Reachable(func(other *survey.Host) bool { return !r.Selects(other.Name) }) {
		if other.Facts.Identity == h.Facts.Identity {
			return fmt.Errorf("%s and %s are the same machine; give it one name in the inventory", other.Name, h.Name)
		}
	}
	name := cmp.Or(h.KubeletName(), h.NodeName)
	registered := r.Live.Nodes[name] != nil
	if name != h.NodeName && (registered || r.Live.APIErr != nil) {
		return fmt.Errorf("%s is running as the node %s, which the cluster may still have; correct its name or address in the inventory", h.Name, name)
	}
	plane := (h.APIServer != nil || len(h.Keys.Cluster.Key) > 0) && (r.Live.APIErr != nil || registered)
	member := h.EtcdData && h.OwnsEtcdData() && (!r.Live.Etcd.HasQuorum() || r.Live.Etcd.MemberOn(h.Name, h.Facts) != nil)
	if plane || member {
		return fmt.Errorf("%s is a control plane or etcd member of a live cluster; take it out with `spray remove-node %[1]s`, or reset every host, without --limit", h.Name)
	}
	if registered && h.Joined {
		r.Warn(fmt.Sprintf("%s is not drained, and its Node stays; `spray remove-node %[1]s` does both", h.Name))
	}
	return nil
}

// checkKeysRemain refuses to erase the last copy of a key while other hosts of the cluster stay.
func checkKeysRemain(r *survey.State, erased []*survey.Host) error {
	last := r.Survey.KeysOnlyOn(func(h *survey.Host) bool { return slices.Contains(erased, h) })
	if len(last) == 0 {
		return nil
	}
	return spec.Usage(fmt.Errorf("no other reachable host has the key of the %s; copy its file to the same place on a control plane that stays, or reset every host, without --limit", strings.Join(last, ", ")))
}

// checkCoversCluster refuses a reset of every host if the inventory is plainly not the whole cluster's.
func checkCoversCluster(r *survey.State) error {
	misnamed := r.Survey.Reachable(func(h *survey.Host) bool {
		return h.RanControlPlane() && h.KubeletName() != "" && h.KubeletName() != h.NodeName
	})
	var names []string
	for _, s := range r.NotInInventory() {
		serves := s.Member != nil && s.Member.Healthy() || s.ControlPlane && kube.NodeReady(r.Live.Nodes[s.Name]) == nil
		if serves || len(misnamed) > 0 {
			names = append(names, s.Name)
		}
	}
	if len(names) == 0 || r.Skips(gateOtherCluster) {
		return nil
	}
	return fmt.Errorf("these hosts are part of a live cluster that also has %s, which the inventory lacks; check the addresses in the inventory, or add those hosts to it; "+
		"--skip-gate %s erases the listed hosts regardless", prose.Some(names, 5), gateOtherCluster)
}
