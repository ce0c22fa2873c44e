package graph

import (
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Teardown has the slots of one host's reset. Each is a node, so that a mount that stays keeps only its own directory.
type Teardown struct {
	*survey.State
	Has *survey.Host
	// Machine has the roles that are undone.
	Machine spec.Machine

	// Leaves says that the cluster goes on without the host.
	Leaves bool
	// First comes before all, and Last after all. Services, System and Resolver wait for nothing else.
	First, Services, System, Resolver, Last []engine.Step
	// Pods ends all that runs on a node. The rest follow it.
	Pods, Network, Runtime, Kubelet, StaticPods, Etcd []engine.Step
}

// Reset adds the nodes that undo the roles on a host, and returns the first.
func (g *Builder) Reset(h *survey.Host, roles ...Resetter) *Node {
	t := &Teardown{State: g.State, Has: h, Machine: TeardownRoles(h), Leaves: g.Cluster != nil, First: Do(h.RecordDirectories())}
	for _, role := range roles {
		role.Reset(t)
	}
	var all []Milestone
	add := func(name Milestone, steps []engine.Step, after ...Milestone) *Node {
		all = append(all, name)
		return g.AddOn(h.Name, name, steps...).After(after...)
	}
	const first, services, pods = "reset/kubeconfigs", "reset/kubespray-services", "reset/pods"
	start, p, stopped := add(first, t.First), t.Machine.Paths, Milestone(first)
	add(services, t.Services, first)
	add("reset/system", t.System, first)
	add("reset/resolver", t.Resolver, first)
	if t.Machine.IsNode() {
		stopped = pods
		add(pods, t.Pods, first)
		add("reset/network", t.Network, pods)
		if _, foreign := h.ForeignRuntime(); foreign {
			add("reset/runtime", t.Runtime, pods)
			add("reset/kubelet", t.Kubelet, "reset/runtime") // its files tell which runtime it is
		} else {
			add("reset/containerd", t.Runtime, pods)
			add("reset/kubelet", t.Kubelet, pods)
		}
		add("reset/controlplane", t.StaticPods, pods)
	}
	if t.Machine.EtcdMember {
		add("reset/etcd", t.Etcd, stopped, services)
	}
	g.AddOn(h.Name, Erased, append(t.Last,
		steps.RemoveIfEmpty{p.Certs, p.Manifests, p.Config, path.Dir(layout.EtcdCertDir)},
		// The state goes last: while it is there, systemd may not have heard of what was removed.
		steps.Command{
			Summary: "tell systemd, and delete " + steps.StateRoot,
			Unless:  engine.Sh("[ ! -e %s ]", steps.StateRoot),
			Run:     engine.Sh("systemctl daemon-reload && rm -rf --one-file-system %s", steps.StateRoot),
		})...).After(all...)
	return start
}

// TeardownRoles returns the host with the roles that are undone on it. It may still run one that the inventory has taken from it.
func TeardownRoles(h *survey.Host) spec.Machine {
	m := h.Machine
	m.ControlPlane, m.Worker = m.ControlPlane || h.RanControlPlane(), m.Worker || h.Joined
	m.EtcdMember = m.EtcdMember || (h.Managed || h.EtcdService) && h.EtcdCert != nil || h.Origin.Member != "" || h.EtcdPod != nil
	// Data that no file of the cluster's names is another program's.
	m.EtcdMember = m.EtcdMember && (!h.EtcdData || h.OwnsEtcdData())
	return m
}
