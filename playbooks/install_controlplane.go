package playbooks

import (
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/containerd"
)

func (b *builder) controlPlane(h *spec.Host) {
	role, own := b.plane(h)
	b.add(planeKeys, h.Name, planeTags, role.Authorities(own), engine.AfterAll(etcdFounding))
	b.add(planeConfig, h.Name, planeTags+" client", role.Inputs(own), engine.After(planeKeys))
	if h.Paths.StackedEtcd {
		b.startKubelet(h, engine.After(planeKeys))
	} else {
		b.startKubelet(h, engine.After(planeKeys), engine.AfterAll(etcdFounded))
	}

	etcdUp := engine.AfterAll(etcdFounded)
	if h.Paths.StackedEtcd && h.EtcdMember && b.needsRepairFirst(h) { // the working member comes after its kubelet, which waits for this host
		etcdUp = engine.After(etcdService)
	}
	needs := []engine.Need{engine.After(planeConfig), engine.After(tools), engine.After(kubeletService), etcdUp}
	if h.EtcdMember {
		needs = append(needs, engine.After(etcdKeys))
	}
	// New control planes come up before running ones restart, so that even a single one can be spared.
	for _, other := range surveyed(b.c.ControlPlanes()) {
		if b.survey.Host(h.Name).APIServer != nil && b.survey.Host(other.Name).APIServer == nil && len(b.live.APIServers) > 0 && b.selects(other.Name) {
			needs = append(needs, engine.AfterOn(planeAPIServer, other.Name))
		}
	}
	apiServer, manager, scheduler := role.Pods(own)
	b.add(planeAPIServer, h.Name, planeTags, do(apiproxy.Retire(b.c, h), apiServer), needs...).Roll = b.nodeRoll(h)
	b.add(planeManager, h.Name, planeTags, do(manager), engine.After(planeAPIServer), engine.After(managerImages)).Roll = b.managerRoll()
	b.add(planeScheduler, h.Name, planeTags, do(scheduler), engine.After(planeAPIServer), engine.After(managerImages)).Roll = b.managerRoll()
	// Last, so that a setting that the pods refuse is not left for kubeadm to apply.
	b.add(proxyService, h.Name, planeTags, do(role.Settings(own)), engine.After(planeAPIServer), engine.After(planeManager), engine.After(planeScheduler))
}

// needsRepairFirst reports whether h's API server is down, while just one other works.
// A recovery has an order of its own, which starts from the seed of the new data.
func (b *builder) needsRepairFirst(h *spec.Host) bool {
	return !b.survey.Reviving && b.live.APIErr == nil && len(b.live.APIServers) == 1 && b.live.APIServers[h.Name].IsZero() && b.survey.Host(h.Name).Joined
}

// repairPlanesFirst has the only working control plane wait for the repair of the others. Its gate
// would wait for them too, but with the budget that their own restarts need.
func (b *builder) repairPlanesFirst() {
	const repaired = "controlplane/repaired"
	broken := slices.DeleteFunc(surveyed(b.c.ControlPlanes()), func(h *spec.Host) bool { return !b.needsRepairFirst(h) })
	for _, h := range broken {
		b.add(repaired, h.Name, planeTags, nil, engine.After(planeAPIServer))
	}
	b.amend(containerd.Service, func(n *engine.Node) { // its kubelet and its API server come after that
		if len(broken) > 0 && !b.live.APIServers[n.Host].IsZero() {
			n.Needs = append(slices.Clone(n.Needs), engine.AfterSettled(repaired))
		}
	})
}

// managerRoll needs no gate: the API serves without them.
func (b *builder) managerRoll() *engine.Roll {
	return &engine.Roll{Budgets: []*engine.Budget{b.planeBudget}}
}
