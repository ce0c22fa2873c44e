package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/roles/kubeproxy"
)

// addons adds the cluster's own objects. kube-proxy comes last, so its version shows that all have been applied.
func (b *builder) addons(needs ...engine.Need) {
	var proxy []engine.Step
	rollouts := b.networking(needs...)
	if b.c.KubeProxy.Enabled {
		proxy, rollouts = kubeproxy.Install(b.c, b.api), append(rollouts, kubeproxy.RolledOut(b.c, b.api))
	}
	b.add(kubeProxyObjects, "", "kube-proxy", proxy, append(needs, engine.AfterSettled(networkObjects), engine.AfterSettled(dnsObjects))...)
	b.add(addonsRollout, "", "apps", rollouts, engine.AfterAll(networkObjects), engine.AfterAll(dnsObjects), engine.AfterAll(kubeProxyObjects))
}
