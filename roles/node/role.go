package node

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
)

// Role keeps each host's Node.
type Role struct{}

// EndpointsDigest returns a digest of what h must know of other hosts.
func EndpointsDigest(c *spec.Cluster, h spec.Machine) string {
	switch {
	case h.ControlPlane:
		return layout.Digest(slices.Concat(apiproxy.Upstreams(c), etcd.Endpoints(c))...)
	case c.API.Direct != "":
		return layout.Digest(c.API.Direct)
	case c.API.Proxy:
		return layout.Digest(apiproxy.Upstreams(c)...)
	}
	return layout.Digest()
}

// Install takes each running kubelet to a Ready node. Its taints come before its network, so that no pod slips in.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Nodes() {
		// The boot ID tells its kubelet's reports from those of an earlier boot, or of a machine that it replaces.
		bootID := g.Survey.Host(h.Name).BootID
		register := graph.Do(watch(g, h, "the node to register", func(node *corev1.Node) error {
			if node.Status.NodeInfo.BootID != bootID {
				return errors.New("its kubelet has not reported since the host started")
			}
			return nil
		}), label(g, h))
		if g.Recovery.Reconnect {
			register = slices.Insert(register, 0, AwaitHeartbeat(g, h.NodeName, h.Release.NodeLeases, g.Recovery.Since))
		}
		if kubelet.Approved(h) {
			register = append(register, kubelet.For(g).AllowServingRequests(h))
		}
		g.Add(h, graph.NodeRegistered, register...).Tags("node node-label node-taint").AfterEncrypting()
		g.Add(h, graph.NodeReady, append(AwaitReady(g, h), dns.AwaitDNS(g, h)...)...).Tags("node").
			After(graph.NodeAttached).AfterAll(graph.KubeProxyApplied, graph.DNSApplied)
		done := g.Add(h, graph.NodeJoined, joined(g, h)...).Tags("node").Serves(graph.TakeOver|graph.UpdateEndpoints).
			After(graph.NodeReady, graph.ToolsReady).AfterAll(graph.AccessGranted)
		if h.ControlPlane && g.Intends("", graph.Resize) { // it is done only once the cluster's record is, so that a rerun comes back to that
			done.AfterAll(graph.ClusterRecorded)
		}
	}
}

// watch returns the step that waits until h's Node passes the check.
func watch(g *graph.Builder, h *spec.Host, what string, check func(*corev1.Node) error) engine.Step {
	api := g.API
	return engine.Watch(what, g.Cluster.StartTimeout, api.WatchNode(h.NodeName), func(ctx context.Context, _ engine.Observer) error {
		node, err := api.Node(ctx, h.NodeName)
		if err != nil {
			return err
		}
		return check(node)
	})
}

// joined returns the steps that end h's join. The last notes on its Node that it is complete, and with which endpoints.
func joined(g *graph.Builder, h *spec.Host) []engine.Step {
	endpoints := EndpointsDigest(g.Cluster, h.Machine)
	return append(kubelet.For(g).FinishJoin(h), g.API.EditNode(h.NodeName, "mark "+h.NodeName+" as joined", func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, layout.JoinedMark, endpoints)
	}, nil))
}

// JoinedWith returns the digest of the endpoints that a Node has joined with; it is empty for an unfinished or absent Node.
func JoinedWith(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.Annotations[layout.JoinedMark]
}

// AwaitReady returns the steps that wait until a node can take pods, and their traffic. The operator's own network plugin is awaited
// only if it works already: it may be installed only later.
func AwaitReady(g *graph.Builder, h *spec.Host) (waits []engine.Step) {
	c := g.Cluster
	if g.Skips(graph.NetworkGate) || !c.Network.Managed && !g.Live.Connects(h.NodeName) {
		return nil
	}
	// In the order in which they need each other, so that an error names the cause.
	if c.KubeProxy.Enabled && (c.Network.Managed || !g.Live.KubeProxy.IsZero()) {
		waits = graph.Do(kubeproxy.Pod(c, g.API, h).Ready(c.StartTimeout))
	}
	return append(waits, graph.WithSkipHint(append(network.Ready(g, h), watch(g, h, "the node to be Ready", kube.NodeReady))...)...)
}

// AwaitHeartbeat returns the step that waits for a heartbeat of the node's kubelet from after a time.
func AwaitHeartbeat(g *graph.Builder, node string, leases bool, since time.Time) engine.Step {
	return engine.Until("the kubelet to report", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		beat, err := g.API.Heartbeat(ctx, node, leases)
		if err == nil && !beat.After(since) {
			err = errors.New("it has not since etcd's data was replaced")
		}
		return err
	})
}
