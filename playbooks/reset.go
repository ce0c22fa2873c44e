package playbooks

import (
	"context"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/firewall"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/kubevip"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/preflight"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/renewal"
)

// teardown lists the roles in the order in which they are undone, within each slot of a graph.Teardown.
var teardown = []graph.Resetter{
	renewal.Role{},
	kubelet.Role{},
	roles.Runtime,
	roles.Network,
	kubeproxy.Role{},
	dns.Role{},
	kubevip.Role{},
	controlplane.Role{},
	apiproxy.Role{},
	etcd.Role{},
	preinstall.Role{},
	firewall.Role{},
	leftovers.Role{},
}

// Reset removes the cluster from whole and half-installed hosts alike, whether spray or Kubespray built them.
// It leaves a host alone that has nothing of a cluster.
func Reset(ctx context.Context, s *run.Session) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		removal, err := r.Source.Removal()
		if err != nil {
			return err
		}
		if err := r.RefuseTags("reset"); err != nil {
			return err
		}
		if err := r.Visit(ctx, r.Machines(r.Selected)); err != nil {
			return err
		}
		for _, h := range r.Survey.Superseded() {
			h.Admit()
		}
		r.ReportUnreachable()
		// Reset is the way out of hosts that disagree, so preflight.MayReset judges those.
		_ = r.Survey.IdentifyAmong(func(h *survey.Host) bool { return !r.Selects(h.Name) })
		r.Live = r.Survey.Look(ctx)
		r.ReadVersions(ctx, false)

		selected := r.Survey.Reachable(func(h *survey.Host) bool { return r.Selects(h.Name) })
		if len(selected) == 0 {
			return nil
		}
		hosts := slices.DeleteFunc(slices.Clone(selected), func(h *survey.Host) bool { return !h.Installed() })
		limited := len(r.Machines(func(m spec.Machine) bool { return !r.Selects(m.Name) })) > 0
		if err := preflight.CheckReset(ctx, r.State, hosts, limited); err != nil {
			return err
		}
		if err := r.Confirm(removal.ResetConfirmed, run.DescribeReset(r.State, hosts, limited)...); err != nil {
			return err
		}
		g := graph.New(r.State, nil)
		for _, h := range hosts {
			g.Reset(h, teardown...)
		}
		if err := r.Execute(ctx, g.Build(), r.Options()); err != nil {
			return err
		}
		leftovers.ListKept(ctx, r.State, spec.Names(selected))
		return nil
	})
}
