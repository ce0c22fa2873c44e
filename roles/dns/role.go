package dns

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/runtime"
)

const (
	prepared    graph.Milestone = "network/prepare"
	cacheImage  graph.Milestone = "dns/cache-image"
	cacheUp     graph.Milestone = "dns/cache"
	cacheUsed   graph.Milestone = "dns/cache-kubelet"
	resolverSet graph.Milestone = "dns/resolver"

	cacheTags = "apps nodelocaldns"
)

// Install applies CoreDNS and its cache. It points the kubelets at the cache, and the hosts at the cluster's DNS, each only once that answers.
// Both come last on a node, so a cache that never starts leaves a cluster that works without it.
func (Role) Install(g *graph.Builder) {
	d := Of(g.Cluster)
	apply(g)
	for _, h := range g.Nodes() {
		if prepare := beforeKubelet(g, h); len(prepare) > 0 {
			g.Add(h, prepared, prepare...).Tags("preinstall resolvconf").Before(graph.KubeletUp)
		}
		ready := []graph.Milestone{graph.NodeJoined}
		if d.Cache != nil {
			useCache(g, h)
			ready = append(ready, cacheUsed)
		}
		if r := d.Nodes[h.Name].Resolver; r != nil {
			g.Add(h, resolverSet, onceAnswered(g, h, r.Cluster, "its resolver", steerResolver(g.Cluster, r))...).Tags("resolvconf").After(ready...)
		}
	}
	if running := liveCache(g); running.IsValid() && d.Cache == nil {
		hosts := map[string]*survey.Host{}
		for name := range g.Live.Nodes {
			hosts[name] = nil
		}
		for _, h := range g.Cluster.Nodes() {
			hosts[h.NodeName] = g.Survey.Host(h.Name)
		}
		g.AddOnce("dns/cache-removal", removeCache(g.API, running, hosts)).Tags(cacheTags).AfterAPI().AfterSettled(graph.KubeletUp, resolverSet)
	}
}

// apply adds the objects of CoreDNS and of its cache. Their pods may mount what the nodes' preparation writes.
func apply(g *graph.Builder) {
	c, d := g.Cluster, Of(g.Cluster)
	var objects []engine.Step
	if d.DropsAutoscaler {
		objects = graph.Do(removeAutoscaler(g.API))
	}
	if d.CoreDNS {
		objects = append(objects, g.RetryCrashing(d.App, installCoreDNS(c, g.API)))
	}
	least := d.Replicas
	if d.Autoscaler != nil {
		objects, least = append(objects, installAutoscaler(c, g.API)), dnsReplicas.Preset
	}
	coreDNS := g.AddOnce(graph.DNSApplied, objects...).Tags("apps coredns").AfterAPI().AfterSettled(prepared)
	if min(len(g.Live.Nodes), len(c.Nodes())) < least && len(g.Inherited(c)) == 0 { // it has a replica per node, in a cluster of very few
		coreDNS.Serves(graph.Resize)
	}
	if d.Cache == nil {
		return
	}
	// A pod that is replaced leaves its node without DNS, which must not last for a pull.
	cache := g.AddOnce(cacheUp, applyCache(c, g.API, !g.Skips(graph.NetworkGate))...).Tags(cacheTags).AfterAPI().AfterSettled(prepared, cacheImage)
	if !liveCache(g).IsValid() { // a new node would wait for a cache that is not there
		cache.Serves(graph.Resize)
	} else if g.Hop == nil { // pods depend on it, so it gets no image that a node cannot pull
		cache.AfterAll(cacheImage)
	}
}

// beforeKubelet returns what a node needs before its kubelet starts with these settings.
func beforeKubelet(g *graph.Builder, h *spec.Host) []engine.Step {
	node, prepare := Of(g.Cluster).Nodes[h.Name], network.Prepare(g, h)
	if node.Resolver == nil && h.Facts.Resolver.UsesClusterDNS {
		prepare = append(prepare, restoreResolver())
	}
	if file := node.Upstreams; file != nil {
		prepare = append(prepare, steps.File{Path: file.Path, Content: file.Content, Link: file.Link})
	}
	return prepare
}

// useCache moves h's kubelet to the cache.
func useCache(g *graph.Builder, h *spec.Host) {
	const answers = "dns/cache-answers"
	var pull, wait []engine.Step
	if !g.Skips(graph.NetworkGate) {
		pull = graph.WithSkipHint(runtime.Pull(h, cacheImages(g)...))
	}
	if awaitsDNS(g, h) {
		wait = graph.WithSkipHint(cacheAnswers(g.Cluster, g.API, h))
	}
	g.Add(h, cacheImage, pull...).Tags(cacheTags + " download").After(graph.ImagesReady)
	g.Add(h, answers, wait...).Tags(cacheTags).After(graph.NodeJoined, cacheImage).AfterAll(cacheUp)
	move := g.Add(h, cacheUsed, onceAnswered(g, h, Of(g.Cluster).Cache.IP, "its kubelet", kubelet.Cached(g, h)...)...).Tags(cacheTags).After(answers)
	if g.Survey.Host(h.Name).Joined { // a node that joins in this run has nothing yet that a roll would protect
		move.Roll(g.NodeRoll(h))
	}
}

// Upgrade has the DNS pods mount their upstream resolvers before a hop drains any node. Otherwise a pod that restarts on a node
// that resolves through the cluster would forward queries to itself. Their new version is applied after the nodes.
func (Role) Upgrade(g *graph.Builder) {
	var mount []engine.Step
	if c := g.Hop.Before; c != nil && Of(c).CoreDNS {
		mount = graph.Do(installCoreDNS(c, g.API), coreDNSRolledOut(c, g.API))
	}
	if c := g.Hop.Before; c != nil && Of(c).Cache != nil && liveCache(g).IsValid() {
		mount = append(mount, applyCache(c, g.API, true)...)
	}
	g.AddOnce(graph.UpstreamsMounted, mount...).AfterAll(graph.EtcdUpgraded)
	apply(g)
}

// MustMountUpstreams reports whether the DNS pods have yet to mount the nodes' upstream resolvers, as c has them do.
func MustMountUpstreams(c *spec.Cluster, live *spec.Live) bool {
	return Of(c).MountsUpstreams && !live.Network.MountsUpstreams
}

// Stage names the new images, and the node's preparation.
func (Role) Stage(g *graph.Builder, hop *graph.Hop, h *spec.Host, s *graph.Staging) {
	if !h.IsNode() {
		return
	}
	if Of(hop.Cluster).CoreDNS && hop.Components.CoreDNS != g.Live.CoreDNS {
		s.Images = append(s.Images, hop.Cluster.Images.CoreDNS)
	}
	s.Prepare, s.NetworkImages = append(s.Prepare, beforeKubelet(g, h)...), append(s.NetworkImages, cacheImages(g)...)
}

// UpgradeNode brings the cache of a drained node up to date.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if Of(g.Cluster).Cache == nil || !g.Hop.Moves(h) || !liveCache(g).IsValid() || !awaitsDNS(g, h) {
		return
	}
	var first steps.Group
	if h.ControlPlane { // its new kubelet may have restarted the leading controller manager
		first = kubeproxy.AwaitWatchers(g)
	}
	u.Verify = append(u.Verify, graph.WithSkipHint(replaceOutdatedCache(g.Cluster, g.API, h, first), cacheAnswers(g.Cluster, g.API, h))...)
}

// Rollouts waits until none of CoreDNS's pods is left from older settings, and until its autoscaler runs.
func (Role) Rollouts(g *graph.Builder) []engine.Step {
	all := vars.If(Of(g.Cluster).CoreDNS, graph.Do(coreDNSRolledOut(g.Cluster, g.API)), nil)
	if Of(g.Cluster).Autoscaler != nil && Runs(g.Cluster) && !g.Skips(graph.NetworkGate) {
		all = append(all, graph.WithSkipHint(autoscalerRuns(g.Cluster, g.API))...)
	}
	return all
}

// Supply names the images of CoreDNS, its autoscaler and its cache.
func (Role) Supply(g *graph.Builder, _ *spec.Host, s *graph.Supplies) {
	if s.Others = append(s.Others, cacheImages(g)...); Of(g.Cluster).CoreDNS {
		s.Others = append(s.Others, g.Cluster.Images.CoreDNS)
	}
	if a := Of(g.Cluster).Autoscaler; a != nil {
		s.Others = append(s.Others, a.Image)
	}
}

// Reset gives the host its own resolver back.
func (Role) Reset(t *graph.Teardown) {
	left := leftovers.On(t.State, t.Has)
	t.Resolver = graph.Do(restoreResolver())
	for _, step := range undoKubespray(left.IsClusterDNS) {
		t.Resolver = append(t.Resolver, left.IfKubespray(step))
	}
}

// Examine checks that the cluster's DNS answers a node that is Ready.
func (Role) Examine(e *health.Exam) {
	if e.Node == nil || health.WhyNotReady(e.Has, e.Node) != nil || e.Host == nil || !Runs(e.Cluster) || e.Cluster.Faults.Of(spec.ForDNS) != nil {
		return
	}
	e.Check(health.ComponentDNS, func(ctx context.Context) ([]health.Finding, error) {
		if Ask(ctx, e.Has.Target, e.Cluster) == nil {
			return nil, nil
		}
		pods := "k8s-app in (kube-proxy," + strings.Join(network.Agents(), ",") + ")"
		remedy := health.Runs(health.Kubectl(e.State, "delete", "pod", "--namespace", metav1.NamespaceSystem, "--selector", pods,
			"--field-selector", "spec.nodeName="+e.Has.NodeName), "unless a firewall stands between the nodes, %s has its routes and rules made again")
		f := e.Problem(health.ComponentDNS, "gets no answer from the cluster's DNS", remedy)
		if !e.Has.NotTakenOver() {
			f.FixedBy = []graph.Milestone{graph.DNSApplied, graph.KubeProxyApplied, graph.NetworkApplied}
		}
		return []health.Finding{f}, nil
	})
}

// Workloads names CoreDNS, its autoscaler and its cache.
func (Role) Workloads(_ context.Context, w *health.Workloads) error {
	w.System("Deployment", "coredns", graph.DNSApplied, w.Own && Of(w.Cluster).CoreDNS)
	w.System("DaemonSet", layout.CacheName, cacheUp, w.Own && usesCache(w.State, w.Cluster))
	if !w.Own {
		return nil
	}
	d := Of(w.Cluster)
	for _, server := range d.Servers {
		if server.Suffix != "" {
			w.System("Deployment", server.Deployment(), graph.DNSApplied, true)
		}
		if d.Autoscaler != nil {
			w.System("Deployment", autoscalerName+server.Suffix, graph.DNSApplied, true)
		}
	}
	if usesCache(w.State, w.Cluster) && d.Cache.Standby != nil {
		w.System("DaemonSet", standbyName, cacheUp, true)
	}
	return nil
}

// usesCache reports whether a kubelet sends its pods to the DNS cache that the inventory asks for.
func usesCache(s *survey.State, c *spec.Cluster) bool {
	return Of(c).Cache != nil && slices.ContainsFunc(s.Survey.Reachable(nil), func(h *survey.Host) bool {
		return slices.Contains(s.Live.Settings.Network.Resolvers(h.Name), Of(c).Cache.IP)
	})
}

// AwaitDNS returns the wait until the cluster's DNS answers a node. That takes CoreDNS, the node's kube-proxy and the pod network.
func AwaitDNS(g *graph.Builder, h *spec.Host) []engine.Step {
	if !Runs(g.Cluster) || g.Skips(graph.NetworkGate) {
		return nil
	}
	pods := &kube.Pods{API: g.API, App: Of(g.Cluster).App, Needs: kubeproxy.Pod(g.Cluster, g.API, h)}
	return graph.WithSkipHint(awaitAnswer(g.Cluster, pods, "the cluster's DNS", g.Cluster.DNS.ServiceIP))
}

// Runs reports whether everything between a node and the cluster's DNS is spray's.
func Runs(c *spec.Cluster) bool {
	return c.Network.Managed && (c.KubeProxy.Enabled || c.Network.ReplacesProxy) && Of(c).CoreDNS
}

// cacheImages returns the image of the DNS cache, if that is on.
func cacheImages(g *graph.Builder) []string {
	if Of(g.Cluster).Cache == nil {
		return nil
	}
	return []string{Of(g.Cluster).Cache.Image}
}

// liveCache returns the address of the running cache, or the zero address.
func liveCache(g *graph.Builder) netip.Addr {
	if g.Live.Settings == nil {
		return netip.Addr{}
	}
	return g.Live.Settings.Network.Cache.IP
}

// awaitsDNS reports whether h can wait for the cluster's DNS: spray runs everything on the way, or that is up already.
func awaitsDNS(g *graph.Builder, h *spec.Host) bool {
	node := g.Live.Nodes[h.NodeName]
	return !g.Skips(graph.NetworkGate) && (Runs(g.Cluster) || Of(g.Cluster).CoreDNS && node != nil && kube.NodeReady(node) == nil)
}

// onceAnswered guards steps that point what, on h, at server. Unless the run has waited for that server,
// they are skipped with a warning while it does not answer.
func onceAnswered(g *graph.Builder, h *spec.Host, server netip.Addr, what string, steps ...engine.Step) []engine.Step {
	if awaitsDNS(g, h) && (Runs(g.Cluster) || Of(g.Cluster).Cache != nil) {
		return steps
	}
	c, held := g.Cluster, make([]engine.Step, len(steps))
	for i, step := range steps {
		held[i] = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			changes, err := step.Plan(ctx, host)
			if err != nil || len(changes) == 0 || askTwice(ctx, host, c, server) == nil {
				return changes, err
			}
			engine.Warn(ctx, fmt.Sprintf("%s does not answer here, so %s does not ask it yet; run `spray cluster` once it does", server, what))
			return nil, nil
		})
	}
	return held
}
