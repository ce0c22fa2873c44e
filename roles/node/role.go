package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
)

// EndpointsDigest is a digest of what h must know of other hosts.
func EndpointsDigest(c *spec.Cluster, h spec.Machine) string {
	switch {
	case h.ControlPlane:
		return layout.Digest(slices.Concat(apiproxy.Upstreams(c), etcd.Endpoints(c))...)
	case c.API.Proxy:
		return layout.Digest(apiproxy.Upstreams(c)...)
	}
	return layout.Digest()
}

// Install takes each running kubelet to a Ready node. Its taints come before its network, so that no pod slips in.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Nodes() {
		register := Registered(g.Cluster, g.API, h, g.Survey.Host(h.Name).BootID)
		if g.Recovery.Reconnect {
			register = slices.Insert(register, 0, Reports(g, h.NodeName, h.Release.NodeLeases, g.Recovery.Since))
		}
		if kubelet.Approved(h) {
			register = append(register, kubelet.For(g).Allowed(h))
		}
		g.Add(h, graph.NodeRegistered, register...).Tags("node node-label node-taint").AfterEncrypting()
		g.Add(h, graph.NodeReady, append(AwaitReady(g, h), dns.Resolves(g, h)...)...).Tags("node").
			After(graph.NodeAttached).AfterAll(graph.KubeProxyApplied, graph.DNSApplied)
		done := g.Add(h, graph.NodeJoined, joined(g, h)...).Tags("node").Serves(graph.TakeOver|graph.UpdateEndpoints).
			After(graph.NodeReady, graph.ToolsReady).AfterAll(graph.AccessGranted)
		if h.ControlPlane && g.Intends("", graph.Resize) { // it is done only once the cluster's record is, so that a rerun comes back to that
			done.AfterAll(graph.ClusterRecorded)
		}
	}
}

func joined(g *graph.Builder, h *spec.Host) []engine.Step {
	return append(kubelet.For(g).Joined(h), MarkJoined(g.API, h, EndpointsDigest(g.Cluster, h.Machine)))
}

// AwaitReady waits until a node can take pods, and their traffic. The operator's own
// network plugin is awaited only if it works already: it may be installed only later.
func AwaitReady(g *graph.Builder, h *spec.Host) (waits []engine.Step) {
	c := g.Cluster
	if g.Skips(graph.NetworkGate) || !c.Network.Managed && !g.Live.Connects(h.NodeName) {
		return nil
	}
	// In the order in which they need each other, so that an error names the cause.
	if c.KubeProxy.Enabled && (c.Network.Managed || !g.Live.KubeProxy.IsZero()) {
		waits = graph.Do(kubeproxy.Pod(c, g.API, h).Ready(c.StartTimeout))
	}
	return append(waits, graph.WithSkipHint(append(network.Ready(g, h), Ready(c, g.API, h))...)...)
}

// Reports waits for a heartbeat of the node's kubelet from after a time.
func Reports(g *graph.Builder, node string, leases bool, since time.Time) engine.Step {
	return engine.Until("the kubelet to report", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		beat, err := g.API.Heartbeat(ctx, node, leases)
		if err == nil && !beat.After(since) {
			err = errors.New("it has not since etcd's data was replaced")
		}
		return err
	})
}
