package playbooks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/node"
)

// Scale adds the hosts that the inventory has and the cluster lacks. On the others it
// changes only what names the control planes and etcd members, and only if those have changed.
func Scale(ctx context.Context, s *Session) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		c, err := r.openForMembership(ctx, nil)
		r.reportUnreachable()
		if err != nil {
			return err
		}
		if err := r.staleVersion(); err != nil {
			r.UI.Warn(err.Error())
		}
		r.warn(c)
		if err := r.checkChanges(c); err != nil {
			return err
		}
		r.showAddresses(c)
		if err := r.preflight(ctx, c, r.isNew); err != nil {
			return err
		}
		along := r.takenAlong(c, false)
		if err := r.takeOver(ctx, c, along, false); err != nil {
			return err
		}
		if slices.ContainsFunc(surveyed(c.Hosts), r.isNew) {
			if err := r.confirmFirstChange("It adds the new hosts, and leaves the others as they are."); err != nil {
				return err
			}
		}
		b, err := r.steadyBuilder(c, nil)
		if err != nil {
			return err
		}
		if err := b.membership(r.isNew, along...); err != nil {
			return err
		}
		return r.execute(ctx, b.nodes, r.narrowed())
	})
}

// openForMembership surveys the core hosts, and of the workers only those that the cluster
// shows to need something. It returns the spec without the given hosts.
func (r *run) openForMembership(ctx context.Context, without []string) (*spec.Cluster, error) {
	if r.live == nil {
		if err := r.open(ctx, r.machines(isCore)); err != nil {
			return nil, err
		}
		r.letSettle(ctx, false)
	}
	if err := cmp.Or(r.requireCluster(), r.requireCore(), r.requireAPI()); err != nil {
		return nil, err
	}
	c, err := r.steadySpec(without)
	if err != nil {
		return nil, err
	}
	r.survey.Add(ctx, r.needy(ctx, c)...)
	if err := cmp.Or(r.identify(), r.requireKeys()); err != nil {
		return nil, err
	}
	r.readVersions(ctx, false)
	return r.steadySpec(without)
}

func (r *run) requireAPI() error {
	if r.live.APIErr != nil {
		return errors.Join(r.live.APIErr, errors.New("`spray status` shows why, and `spray cluster` starts what is stopped"))
	}
	return nil
}

// needy returns the workers that are new, unfinished, behind on their endpoints, or silent.
// A silent one may be a blank machine under an old name.
func (r *run) needy(ctx context.Context, c *spec.Cluster) (machines []spec.Machine) {
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(r.Forks)
	current := endpoints(c, spec.Machine{Worker: true})
	for _, h := range c.Nodes() {
		if isCore(h.Machine) || !r.selects(h.Name) {
			continue
		}
		g.Go(func() error {
			if node.JoinedWith(r.live.Nodes[h.NodeName]) != current || !r.live.API.KubeletAnswers(ctx, h.NodeName) {
				mu.Lock()
				defer mu.Unlock()
				machines = append(machines, h.Machine)
			}
			return nil
		})
	}
	_ = g.Wait() // none fails
	return machines
}

// isNew reports whether a surveyed host lacks any of its roles, or has not finished taking one.
func (r *run) isNew(h *spec.Host) bool {
	has := r.survey.Host(h.Name)
	if member := r.live.Etcd.Member(h.Name, ""); h.EtcdMember && (!has.EtcdData || member == nil || member.Learner || !member.Started) {
		return true
	}
	registered := r.live.Nodes[h.NodeName]
	unfinished := registered == nil || node.JoinedWith(registered) == "" && !has.Inherited("kubelet")
	return h.IsNode() && (!has.Joined || unfinished) || h.ControlPlane && has.APIServer == nil
}

// endpointNodes are those that carry a change of control planes or etcd members to a running host.
var endpointNodes = []string{planeConfig, planeAPIServer, proxyService, nodeJoined}

// membership adds the graph of install, with the steps only of the hosts to be installed,
// and of endpointNodes on hosts that are behind. Those that are taken over get all but etcd's. The other nodes stay for their order.
func (b *builder) membership(install func(*spec.Host) bool, takenOver ...*spec.Host) error {
	if err := b.install(); err != nil {
		return err
	}
	whole, behind, record := map[string]bool{}, map[string]bool{}, false
	for _, h := range surveyed(b.c.Hosts) {
		whole[h.Name] = install(h)
		mark := node.JoinedWith(b.live.Nodes[h.NodeName])
		has := b.survey.Host(h.Name)
		behind[h.Name] = has.Joined && (has.APIServer != nil) == h.ControlPlane && mark != "" && mark != endpoints(b.c, h.Machine)
		record = record || isCore(h.Machine) && (whole[h.Name] || behind[h.Name])
	}
	taken := map[string]bool{}
	for _, h := range takenOver {
		taken[h.Name], record = true, true
	}
	for i := range b.nodes {
		n := &b.nodes[i]
		keep := whole[n.Host] || taken[n.Host] && !strings.HasPrefix(n.Name, "etcd/") || behind[n.Host] && slices.Contains(endpointNodes, n.Name)
		switch n.Name {
		case planeRecord:
			keep = record
		case planeAccess, kubeProxyObjects: // another installer's may name a control plane
			keep = len(taken) > 0
		case dnsObjects: // it has a replica per node, in a cluster of very few
			keep = min(len(b.live.Nodes), len(b.c.Nodes())) < b.c.DNS.Replicas && len(b.inherited(b.c)) == 0
		case cacheObjects: // else a new node would wait for a cache that is not there
			keep = !b.liveCache().IsValid()
		case nodeJoined:
			// A control plane is done only once the cluster's record is, so that a rerun comes back to that.
			if b.survey.Host(n.Host).ControlPlane {
				n.Needs = append(n.Needs, engine.AfterAll(planeRecord))
			}
		}
		if !keep {
			n.Steps, n.Roll = nil, nil
		}
	}
	b.shareEtcdAddresses(whole)
	return nil
}
