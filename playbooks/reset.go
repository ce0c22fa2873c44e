package playbooks

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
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
		if err := r.Whole("reset"); err != nil {
			return err
		}
		if err := r.Visit(ctx, r.Machines(r.Selected)); err != nil {
			return err
		}
		for _, h := range r.Survey.Superseded() {
			h.Admit()
		}
		r.ReportUnreachable()
		// Reset is the way out of hosts that disagree, so mayReset judges those.
		_ = r.Survey.IdentifyAmong(func(h *survey.Host) bool { return !r.Selects(h.Name) })
		r.Live = r.Survey.Look(ctx)
		r.ReadVersions(ctx, false)

		selected := r.Survey.Reachable(func(h *survey.Host) bool { return r.Selects(h.Name) })
		if len(selected) == 0 {
			return nil
		}
		hosts := slices.DeleteFunc(slices.Clone(selected), func(h *survey.Host) bool { return !h.Installed() })
		limited := len(r.Machines(func(m spec.Machine) bool { return !r.Selects(m.Name) })) > 0
		if err := preflight.MayReset(ctx, r.State, hosts, limited); err != nil {
			return err
		}
		if err := r.Confirm(removal.ResetConfirmed, describeReset(r.State, hosts, limited)...); err != nil {
			return err
		}
		g := graph.New(r.State, nil)
		for _, h := range hosts {
			g.Reset(h, teardown...)
		}
		if err := r.Execute(ctx, g.Build(), r.Options()); err != nil {
			return err
		}
		leftovers.ListKept(ctx, r.State, namesOf(selected))
		return nil
	})
}

func describeReset(r *survey.State, hosts []*survey.Host, limited bool) []string {
	if len(hosts) == 0 {
		return []string{"There is nothing of a cluster to erase."}
	}
	var lines, left []string
	for _, h := range hosts {
		if h.StrangerTo(r.Survey.Keys) {
			lines = append(lines, fmt.Sprintf("%s belongs to another cluster: %s.", h.Name, survey.DescribeOrigin(h)))
		} else if name := h.KubeletName(); name != "" && name != h.NodeName {
			lines = append(lines, fmt.Sprintf("%s is running as the node %s.", h.Name, name))
		}
	}
	for _, s := range r.LeftBehind() {
		left = append(left, s.Name)
	}
	if len(left) > 0 && !limited {
		lines = append(lines, fmt.Sprintf("The inventory lacks %s, which will be left without a cluster.", prose.Some(left, 12)))
	}
	lines = append(lines, "Reset erases Kubernetes, etcd's data and all containers from "+prose.Some(namesOf(hosts), len(hosts))+".")
	return append(lines, describeErasure(hosts)...)
}

func namesOf(hosts []*survey.Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return names
}

// describeErasure lists each directory of data that a reset of the hosts deletes, once for the hosts that share it.
func describeErasure(hosts []*survey.Host) []string {
	var order []string
	holders := map[string][]string{}
	for _, h := range hosts {
		for _, data := range erasedData(h) {
			if holders[data] = append(holders[data], h.Name); len(holders[data]) == 1 {
				order = append(order, data)
			}
		}
	}
	if len(order) == 0 {
		return nil
	}
	lines := []string{"This data is deleted:"}
	for _, data := range order {
		lines = append(lines, fmt.Sprintf("  %s, on %s", data, prose.Some(holders[data], 5)))
	}
	return lines
}

func erasedData(h *survey.Host) (all []string) {
	m := graph.TeardownRoles(h)
	if m.EtcdMember && h.EtcdData {
		all = append(all, "etcd's data in "+path.Join(m.Paths.EtcdData, "member"))
	}
	if len(h.Keys.Etcd.Key) > 0 {
		all = append(all, "etcd's CA and keys in "+path.Dir(layout.EtcdCA(m.Paths).Key))
	}
	if len(h.Keys.Cluster.Key) > 0 {
		all = append(all, "the cluster's CA and keys, with any encryption key, in "+m.Paths.Certs)
	}
	if !m.IsNode() {
		return all
	}
	all = append(all, "pods' files, emptyDir volumes and logs in "+layout.KubeletDir+" and /var/log/pods")
	if runtime, foreign := h.ForeignRuntime(); foreign {
		return append(all, "Kubernetes' containers in "+runtime.Name)
	}
	return append(all, "Kubernetes' containers and images in "+strings.Join([]string{m.Paths.ContainerdRoot, m.Paths.ContainerdState}, " and "))
}
