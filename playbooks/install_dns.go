package playbooks

import (
	"net/netip"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
)

const (
	networkPrepared = "network/prepare"
	cacheImage      = "dns/cache-image"
	cacheObjects    = "dns/cache"
	cacheAnswers    = "dns/cache-answers"
	cacheKubelet    = "dns/cache-kubelet"
	cacheRemoval    = "dns/cache-removal"
	hostResolver    = "dns/resolver"
	dnsUpstreams    = "dns/upstreams"

	cacheTags = "apps nodelocaldns"
)

// resolves waits until the cluster's DNS answers a node.
func (b *builder) resolves(h *spec.Host) []engine.Step {
	if !runsDNS(b.c) || b.skips(gateNetwork) {
		return nil
	}
	return gated(dns.Answers(b.c, b.api, kubeproxy.Pod(b.c, b.api, h)))
}

// runsDNS reports whether everything between a node and the cluster's DNS is spray's.
func runsDNS(c *spec.Cluster) bool {
	return c.Network.Managed() && (c.KubeProxy.Enabled || c.Network.Cilium.ReplacesProxy) && c.DNS.CoreDNS
}

// cacheImages is the image of the DNS cache, if that is on.
func (b *builder) cacheImages() []string {
	if b.c.DNS.Cache == nil {
		return nil
	}
	return []string{b.c.DNS.Cache.Image}
}

// nameService adds the objects of CoreDNS and of its cache, and returns the waits for their pods.
func (b *builder) nameService(needs ...engine.Need) (rollouts []engine.Step) {
	needs = append(slices.Clone(needs), engine.AfterSettled(networkPrepared)) // the pods may mount what that writes
	var coreDNS []engine.Step
	if b.c.DNS.CoreDNS {
		coreDNS, rollouts = dns.Install(b.c, b.api), do(dns.RolledOut(b.c, b.api))
	}
	b.add(dnsObjects, "", "apps coredns", coreDNS, needs...)
	if b.c.DNS.Cache != nil {
		cache := do(dns.InstallCache(b.c, b.api))
		if !b.skips(gateNetwork) {
			cache = append(cache, gated(dns.CacheRolledOut(b.c, b.api))...)
		}
		// A pod that is replaced leaves its node without DNS, which must not last for a pull.
		b.add(cacheObjects, "", cacheTags, cache, slices.Concat(needs, []engine.Need{engine.AfterSettled(cacheImage)})...)
	}
	return rollouts
}

// nameServiceFirst has the DNS pods mount their upstream resolvers before a hop drains any node. One that
// was made anew on a node that resolves through the cluster would else forward queries to itself.
func (b *builder) nameServiceFirst(after engine.Need) error {
	var move []engine.Step
	if b.c.DNS.MountsUpstreams && !b.live.Settings.Network.MountsUpstreams {
		c, err := b.steadySpec(nil)
		if err != nil {
			return err
		}
		if c.DNS.CoreDNS {
			move = append(dns.Install(c, b.api), dns.RolledOut(c, b.api))
		}
		if c.DNS.Cache != nil && b.liveCache().IsValid() {
			move = append(move, dns.InstallCache(c, b.api), dns.CacheRolledOut(c, b.api))
		}
	}
	b.add(dnsUpstreams, "", "", move, after)
	return nil
}

// replaceCache returns the steps that bring the cache of a drained node up to date.
func (b *builder) replaceCache(h *spec.Host) []engine.Step {
	if b.c.DNS.Cache == nil || !b.liveCache().IsValid() || !b.awaitsDNS(h) {
		return nil
	}
	var first steps.Group
	if h.ControlPlane { // its new kubelet may have restarted the leading controller manager
		first = b.watchersBack()
	}
	return gated(dns.ReplaceSparedCache(b.c, b.api, h, first), dns.CacheAnswers(b.c, b.api, h))
}

// beforeKubelet is what a node needs before its kubelet starts with these settings.
func (b *builder) beforeKubelet(h *spec.Host) []engine.Step {
	node, prepare := b.c.DNS.Nodes[h.Name], network.Prepare(b.c)
	prepare = append(prepare, b.calicoFiles(h)...)
	if node.Resolver == nil && h.Facts.Resolver.Steered {
		prepare = append(prepare, dns.Release())
	}
	if file := node.Upstreams; file != nil {
		prepare = append(prepare, steps.File{Path: file.Path, Content: file.Content, Link: file.Link})
	}
	return prepare
}

// resolvers points the kubelets at the cache, and the hosts at the cluster's DNS, each only once that answers.
// Both come last on a node, so a cache that never starts leaves a cluster that works without it.
func (b *builder) resolvers() {
	prepared := map[string]bool{}
	for _, h := range surveyed(b.c.Nodes()) {
		if prepare := b.beforeKubelet(h); len(prepare) > 0 {
			b.add(networkPrepared, h.Name, "preinstall resolvconf", prepare)
			prepared[h.Name] = true
		}
		needs := []engine.Need{engine.After(nodeJoined)}
		if b.c.DNS.Cache != nil {
			needs = append(needs, b.useCache(h))
		}
		if r := b.c.DNS.Nodes[h.Name].Resolver; r != nil {
			b.add(hostResolver, h.Name, "resolvconf", b.onceAnswered(h, r.Cluster, "its resolver", dns.Steer(b.c, r)), needs...)
		}
	}
	b.amend(kubeletService, func(n *engine.Node) {
		if prepared[n.Host] {
			n.Needs = append(n.Needs, engine.After(networkPrepared))
		}
	})
	switch running := b.liveCache(); {
	case !running.IsValid():
	case b.c.DNS.Cache != nil: // pods depend on it, so it gets no image that a node cannot pull
		b.amend(cacheObjects, func(n *engine.Node) { n.Needs = append(n.Needs, engine.AfterAll(cacheImage)) })
	default:
		hosts := map[string]*survey.Host{}
		for name := range b.live.Nodes {
			hosts[name] = nil
		}
		for _, h := range b.c.Nodes() {
			hosts[h.NodeName] = b.survey.Host(h.Name)
		}
		b.add(cacheRemoval, "", cacheTags, do(dns.RemoveCache(b.api, running, hosts)),
			append(b.apiUp(), engine.AfterSettled(kubeletService), engine.AfterSettled(hostResolver))...)
	}
}

func (b *builder) liveCache() netip.Addr {
	if b.live.Settings == nil {
		return netip.Addr{}
	}
	return b.live.Settings.Network.Cache.IP
}

// useCache moves h's kubelet to the cache, and returns the need for that.
func (b *builder) useCache(h *spec.Host) engine.Need {
	var pull, wait, move []engine.Step
	if !b.skips(gateNetwork) {
		pull = gated(containerd.Pull(h, b.cacheImages()...))
	}
	if b.awaitsDNS(h) {
		wait = gated(dns.CacheAnswers(b.c, b.api, h))
	}
	if cached := b.c.DNS.Nodes[h.Name].Cached; cached != nil {
		moved := *h
		moved.Kubelet = *cached
		move = b.onceAnswered(h, b.c.DNS.Cache.IP, "its kubelet", b.kubelet.Service(&moved)...)
	}
	b.add(cacheImage, h.Name, cacheTags+" download", pull, engine.After(images))
	b.add(cacheAnswers, h.Name, cacheTags, wait, engine.After(nodeJoined), engine.After(cacheImage), engine.AfterAll(cacheObjects))
	// A node that joins in this run has nothing yet that a roll would protect.
	if n := b.add(cacheKubelet, h.Name, cacheTags, move, engine.After(cacheAnswers)); b.survey.Host(h.Name).Joined {
		n.Roll = b.nodeRoll(h)
	}
	return engine.After(cacheKubelet)
}

// awaitsDNS reports whether a wait on h for the cluster's DNS can end: all on the way is spray's, or is up already.
func (b *builder) awaitsDNS(h *spec.Host) bool {
	node := b.live.Nodes[h.NodeName]
	return !b.skips(gateNetwork) && (runsDNS(b.c) || b.c.DNS.CoreDNS && node != nil && kube.NodeReady(node) == nil)
}

// onceAnswered holds back steps that point what, on h, at a server, unless the run has waited for that.
func (b *builder) onceAnswered(h *spec.Host, server netip.Addr, what string, steps ...engine.Step) []engine.Step {
	if b.awaitsDNS(h) && (runsDNS(b.c) || b.c.DNS.Cache != nil) {
		return steps
	}
	held := make([]engine.Step, len(steps))
	for i, step := range steps {
		held[i] = dns.IfAnswered(b.c, server, what, step)
	}
	return held
}
