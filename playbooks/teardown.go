package playbooks

import (
	"path"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/renewal"
)

const resetDone = "reset/host"

// teardownRoles returns the host with the roles that are undone on it. It may still run one that the inventory has taken from it.
func teardownRoles(h *survey.Host) spec.Machine {
	m := h.Machine
	m.ControlPlane, m.Worker = m.ControlPlane || h.RanControlPlane(), m.Worker || h.Joined
	m.EtcdMember = m.EtcdMember || (h.Managed || h.EtcdService) && h.EtcdCert != nil || h.Origin.Member != "" || h.EtcdPod != nil
	// Data that no file of the cluster's names is another program's.
	m.EtcdMember = m.EtcdMember && (!h.EtcdData || h.OwnsEtcdData())
	return m
}

// teardown returns the nodes that undo every role on a host. They are apart where they can be,
// so that a mount that stays keeps only its own directory.
func (r *run) teardown(h *survey.Host, needs ...engine.Need) []engine.Node {
	m, left := teardownRoles(h), r.leftovers(h)
	var nodes []engine.Node
	var all []engine.Need
	add := func(name string, steps []engine.Step, after ...engine.Need) {
		nodes, all = append(nodes, engine.Node{Name: name, Host: m.Name, Steps: steps, Needs: after}), append(all, engine.After(name))
	}
	const first, services = "reset/kubeconfigs", "reset/kubespray-services"
	add(first, do(h.RecordDirectories(), left.First()), needs...)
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
		steps.RemoveIfEmpty{m.Paths.Certs, m.Paths.Manifests, m.Paths.Config, path.Dir(layout.EtcdCertDir)},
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
