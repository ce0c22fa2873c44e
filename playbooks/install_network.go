package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/node"
)

// gateNetwork is skipped to go on without the pods of the network plugin and of the DNS cache, and without all that needs them.
const gateNetwork = "network-pods"

// ready waits until a node can take pods, and their traffic. With the operator's own
// network plugin there is nothing to wait for: it may be installed only later.
func (b *builder) ready(h *spec.Host) (steps []engine.Step) {
	if network.Managed(b.c) {
		steps = do(node.Ready(b.c, b.api, h), network.Ready(b.c, b.api, h))
	}
	if network.Managed(b.c) && b.c.KubeProxy.Enabled {
		steps = append(steps, kubeproxy.Ready(b.c, b.api, h))
	}
	return steps
}

// resolves waits until the cluster's DNS answers a node.
func (b *builder) resolves() []engine.Step {
	if !runsDNS(b.c) {
		return nil
	}
	return do(dns.Answers(b.c, b.api))
}

// runsDNS reports whether everything between a node and the cluster's DNS is spray's.
func runsDNS(c *spec.Cluster) bool { return network.Managed(c) && c.KubeProxy.Enabled && c.DNS.CoreDNS }

// addonImages are those that every node runs.
func (b *builder) addonImages() (list []string) {
	if b.c.KubeProxy.Enabled {
		list = append(list, b.c.Images.KubeProxy)
	}
	if network.Managed(b.c) {
		list = append(list, b.c.Images.Flannel)
	}
	return list
}

// attach connects a registered node to the pods' network.
func (b *builder) attach(h *spec.Host) []engine.Step {
	if !network.Managed(b.c) {
		return nil
	}
	return network.Attach(b.c, b.api, h)
}

// networking adds the objects of the network plugin and of the DNS, and returns the waits for their pods.
func (b *builder) networking(needs ...engine.Need) (rollouts []engine.Step) {
	var flannel, coreDNS []engine.Step
	if network.Managed(b.c) {
		flannel, rollouts = network.Install(b.c, b.api), append(rollouts, network.RolledOut(b.c, b.api))
	}
	if b.c.DNS.CoreDNS {
		coreDNS, rollouts = dns.Install(b.c, b.api), append(rollouts, dns.RolledOut(b.c, b.api))
	}
	b.add(networkObjects, "", "network flannel", flannel, needs...)
	b.add(dnsObjects, "", "apps coredns", coreDNS, needs...)
	return rollouts
}

// resolvers adds what the hosts' own resolvers need.
func (b *builder) resolvers() {}
