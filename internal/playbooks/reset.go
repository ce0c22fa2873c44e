package playbooks

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/roles/addons"
	"github.com/spray/spray/internal/roles/apiproxy"
	"github.com/spray/spray/internal/roles/containerd"
	"github.com/spray/spray/internal/roles/controlplane"
	"github.com/spray/spray/internal/roles/dns"
	"github.com/spray/spray/internal/roles/etcd"
	"github.com/spray/spray/internal/roles/kubelet"
	"github.com/spray/spray/internal/roles/kubeproxy"
	"github.com/spray/spray/internal/roles/network"
	"github.com/spray/spray/internal/roles/preinstall"
	"github.com/spray/spray/internal/roles/renewal"
	"github.com/spray/spray/internal/spec"
)

// Reset removes the cluster from whole, half-installed and blank hosts alike, whether spray or Kubespray built them.
func Reset(ctx context.Context, s *Session) (*engine.Recap, error) {
	return s.change(ctx, func(ctx context.Context, r *run) error {
		removal, err := r.Source.Removal()
		if err := cmp.Or(err, r.whole("reset")); err != nil {
			return err
		}
		spared := r.machines(func(m spec.Machine) bool { return !r.selects(m.Name) })
		if err := r.visit(ctx, r.machines(r.selected)); err != nil {
			return err
		}
		r.reportUnreachable()
		// Reset is the way out of hosts that disagree, so it only tells of that.
		if err := r.survey.IdentifyAmong(func(h *cluster.Host) bool { return !r.selects(h.Name) }); err != nil {
			r.UI.Warn(err.Error())
		}
		r.live = r.survey.Look(ctx)
		r.readVersions(ctx, false)

		var nodes []engine.Node
		var names []string
		for _, h := range r.survey.Reachable(func(h *cluster.Host) bool { return r.selects(h.Name) }) {
			if len(spared) > 0 {
				if err := r.maySpare(h); err != nil {
					return err
				}
			}
			nodes, names = append(nodes, r.teardown(h)...), append(names, h.Name)
		}
		if len(names) == 0 {
			return nil
		}
		what := "Reset erases Kubernetes, etcd's data and all containers from " + strings.Join(names, ", ") + "."
		if err := r.confirm(removal.ResetConfirmed, what); err != nil {
			return err
		}
		if err := r.execute(ctx, nodes, r.options()); err != nil {
			return err
		}
		r.listKept(ctx, names)
		return nil
	})
}

// maySpare refuses to reset a host that the rest of its cluster depends on.
func (r *run) maySpare(h *cluster.Host) error {
	keys := r.survey.Keys
	plane := h.APIServer != nil && !stranger(h.Keys.Cluster, keys.Cluster) && (r.live.APIErr != nil || r.live.Nodes[h.NodeName] != nil)
	member := h.EtcdData && !stranger(h.Keys.Etcd, keys.Etcd) && (!r.live.Etcd.HasQuorum() || r.live.Etcd.MemberOn(h) != nil)
	if plane || member {
		return UsageError{fmt.Errorf("%s is a control plane or etcd member of a live cluster; take it out with `spray remove-node %[1]s`, or reset every host, without --limit", h.Name)}
	}
	if r.live.Nodes[h.NodeName] != nil {
		r.UI.Warn(fmt.Sprintf("%s is not drained, and its Node stays; `spray remove-node %[1]s` does both", h.Name))
	}
	return nil
}

// stranger reports whether a host has another authority than the cluster's. One that has lost the file is no stranger.
func stranger(has, clusters pki.Pair) bool {
	return len(has.Cert) > 0 && !cluster.SameAuthority(has, clusters)
}

const resetDone = "reset/host"

// teardown returns the nodes that undo every role on a host. They are apart where they can be,
// so that a mount that stays keeps only its own directory.
func (r *run) teardown(h *cluster.Host, needs ...engine.Need) []engine.Node {
	// A host may still run a role that the inventory has taken from it.
	m := h.Machine
	m.ControlPlane, m.Worker = m.ControlPlane || h.APIServer != nil, m.Worker || h.Joined
	m.EtcdMember = m.EtcdMember || (h.Managed || h.EtcdService) && h.EtcdCert != nil || h.EtcdPod != nil
	left := r.leftovers(h)

	var nodes []engine.Node
	var all []engine.Need
	add := func(name string, steps []engine.Step, after ...engine.Need) {
		nodes, all = append(nodes, engine.Node{Name: name, Host: m.Name, Steps: steps, Needs: after}), append(all, engine.After(name))
	}
	const first, services = "reset/kubeconfigs", "reset/kubespray-services"
	add(first, do(left.First()), needs...)
	needs = []engine.Need{engine.After(first)}
	add(services, do(left.StopServices(m.EtcdMember)), needs...)
	add("reset/system", do(left.System()), needs...)
	resolver := do(dns.Release())
	for _, step := range dns.ReleaseKubespray(left.IsClusterDNS) {
		resolver = append(resolver, left.IfKubespray(step))
	}
	add("reset/resolver", resolver, needs...)
	afterPods := needs
	if m.IsNode() {
		const pods = "reset/pods"
		afterPods = []engine.Need{engine.After(pods)}
		add(pods, append(do(renewal.Teardown(m), kubelet.Stop()), containerd.StopPods(m)...), needs...)
		add("reset/network", slices.Concat(network.Teardown(), kubeproxy.Teardown()), engine.After(pods))
		if runtime, foreign := h.ForeignRuntime(); foreign {
			// The kubelet's files tell which runtime it is, so they go second.
			add("reset/runtime", containerd.ForeignTeardown(m, runtime), engine.After(pods))
			add("reset/kubelet", kubelet.Teardown(m), engine.After("reset/runtime"))
		} else {
			add("reset/containerd", containerd.Teardown(m), engine.After(pods))
			add("reset/kubelet", kubelet.Teardown(m), engine.After(pods))
		}
		add("reset/controlplane", slices.Concat(addons.Teardown(m), controlplane.Teardown(m), apiproxy.Teardown(m)), engine.After(pods))
	}
	if m.EtcdMember {
		add("reset/etcd", append(do(etcd.Unschedule()), etcd.Teardown(m)...), append(afterPods, engine.After(services))...)
	}
	var last []engine.Step
	if isCore(m) {
		last = etcd.RemoveCertificates(m.Paths)
	}
	if h.Foreign() || h.TakenOver { // the ledger does not tell that its programs are the cluster's
		var programs steps.Purge
		for _, name := range []string{"kubelet", "kubeadm", "kubectl", "etcd", "etcdctl", "etcdutl"} {
			programs.Paths = append(programs.Paths, path.Join(m.Paths.Bin, name))
		}
		last = append(last, programs)
	}
	last = slices.Concat(last, preinstall.Teardown(m), left.Last(), do(
		steps.RemoveIfEmpty{m.Paths.Certs, m.Paths.Manifests, m.Paths.Config, path.Dir(cluster.EtcdCertDir)},
		// The state goes last: while it is there, systemd may not have heard of what was removed.
		steps.Command{
			Summary: "tell systemd, and delete " + steps.StateRoot,
			Unless:  engine.Sh("[ ! -e %s ]", steps.StateRoot),
			Run:     engine.Sh("systemctl daemon-reload && rm -rf --one-file-system %s", steps.StateRoot),
		},
	))
	add(resetDone, last, all...)
	return nodes
}
