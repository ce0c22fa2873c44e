package playbooks

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Reset removes the cluster from whole and half-installed hosts alike, whether spray or Kubespray built them.
// It leaves a host alone that has nothing of a cluster.
func Reset(ctx context.Context, s *Session) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		removal, err := r.Source.Removal()
		if err != nil {
			return err
		}
		if err := r.whole("reset"); err != nil {
			return err
		}
		if err := r.visit(ctx, r.machines(r.selected)); err != nil {
			return err
		}
		for _, h := range r.survey.Superseded() {
			h.Admit()
		}
		r.reportUnreachable()
		// Reset is the way out of hosts that disagree, so mayReset judges those.
		_ = r.survey.IdentifyAmong(func(h *survey.Host) bool { return !r.selects(h.Name) })
		r.live = r.survey.Look(ctx)
		r.readVersions(ctx, false)

		selected := r.survey.Reachable(func(h *survey.Host) bool { return r.selects(h.Name) })
		if len(selected) == 0 {
			return nil
		}
		hosts := slices.DeleteFunc(slices.Clone(selected), func(h *survey.Host) bool { return !h.Installed() })
		limited := len(r.machines(func(m spec.Machine) bool { return !r.selects(m.Name) })) > 0
		if err := r.mayReset(ctx, hosts, limited); err != nil {
			return err
		}
		if err := r.confirm(removal.ResetConfirmed, r.describeReset(hosts, limited)...); err != nil {
			return err
		}
		var nodes []engine.Node
		for _, h := range hosts {
			nodes = append(nodes, r.teardown(h)...)
		}
		if err := r.execute(ctx, nodes, r.options()); err != nil {
			return err
		}
		r.listKept(ctx, namesOf(selected))
		return nil
	})
}

func (r *run) describeReset(hosts []*survey.Host, limited bool) []string {
	if len(hosts) == 0 {
		return []string{"There is nothing of a cluster to erase."}
	}
	var lines, left []string
	for _, h := range hosts {
		if h.StrangerTo(r.survey.Keys) {
			lines = append(lines, fmt.Sprintf("%s belongs to another cluster: %s.", h.Name, describeOrigin(h)))
		} else if name := h.KubeletName(); name != "" && name != h.NodeName {
			lines = append(lines, fmt.Sprintf("%s is running as the node %s.", h.Name, name))
		}
	}
	for _, s := range r.leftBehind() {
		left = append(left, s.name)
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
