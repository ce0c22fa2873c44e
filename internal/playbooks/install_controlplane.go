package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/roles/apiproxy"
	"github.com/spray/spray/internal/spec"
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

	needs := []engine.Need{engine.After(planeConfig), engine.After(tools), engine.After(kubeletService), engine.AfterAll(etcdFounded)}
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

// managerRoll needs no gate: the API serves without them.
func (b *builder) managerRoll() *engine.Roll {
	return &engine.Roll{Budgets: []*engine.Budget{b.planeBudget}}
}
