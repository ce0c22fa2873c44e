// Package kubeproxy runs kube-proxy, under the names that kubeadm gives its objects.
package kubeproxy

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

const app = "kube-proxy"

//go:embed kube-proxy.yaml
var manifestText string

type manifestData struct {
	*spec.Cluster
	Config, Server, Mark, Digest string
}

var renderManifest = render.Template[manifestData](manifestText)

// Manifest returns kube-proxy's objects.
func Manifest(c *spec.Cluster) []byte {
	config, server := string(Of(c).Config), "https://"+spec.NodeEndpoint(c)
	return renderManifest(manifestData{c, config, server, layout.InputsMark, layout.Digest(config, server)})
}

// Manifests implements addons.Patchable.
func (Role) Manifests(c *spec.Cluster) map[string][]byte {
	if !c.KubeProxy.Enabled {
		return nil
	}
	return map[string][]byte{app: Manifest(c)}
}

// Pod returns h's kube-proxy pod, or nil in a cluster without kube-proxy. It has no probe, so it is ready between two crashes.
func Pod(c *spec.Cluster, api *kube.API, h *spec.Host) *kube.Pods {
	if !c.KubeProxy.Enabled {
		return nil
	}
	return &kube.Pods{API: api, App: app, Node: h.NodeName}
}

// Install applies kube-proxy's objects, after the network's and the DNS's. A takeover does so too,
// since another installer's may name one control plane.
func (Role) Install(g *graph.Builder) { apply(g).Serves(graph.TakeOver | g.FollowsEndpoint()) }

// Upgrade applies kube-proxy's objects last of all, so that their version shows that a hop is over.
func (Role) Upgrade(g *graph.Builder) { apply(g).AfterSettled(graph.AddonsInstalled) }

func apply(g *graph.Builder) *graph.Node {
	var all []engine.Step
	if g.Cluster.KubeProxy.Enabled {
		all = graph.Do(g.RetryCrashing(app, g.API.EditedObjects(Manifest(g.Cluster), keep(g.Cluster), addons.PatchesOf(g.Cluster, app)...)))
	}
	return g.AddOnce(graph.KubeProxyApplied, all...).Tags(app).AfterAPI().AfterSettled(graph.NetworkApplied, graph.DNSApplied)
}

// Rollouts waits until no kube-proxy pod is left from older settings.
func (Role) Rollouts(g *graph.Builder) []engine.Step {
	return vars.If(g.Cluster.KubeProxy.Enabled, graph.Do(g.API.DaemonSetRolledOut(app, app, spec.RolloutTimeout(g.Cluster))), nil)
}

// Supply names kube-proxy's image.
func (Role) Supply(g *graph.Builder, _ *spec.Host, s *graph.Supplies) {
	if g.Cluster.KubeProxy.Enabled {
		s.Daemons = append(s.Daemons, g.Cluster.Images.KubeProxy)
	}
}

// Workloads names kube-proxy's DaemonSet.
func (Role) Workloads(_ context.Context, w *health.Workloads) error {
	w.System("DaemonSet", app, graph.KubeProxyApplied, w.Own && w.Cluster.KubeProxy.Enabled)
	return nil
}

// Reset clears what kube-proxy leaves in IPVS mode. Its interface shows that the IPVS table was kube-proxy's, which shares it with nobody.
func (Role) Reset(t *graph.Teardown) {
	t.Network = append(t.Network, steps.Command{
		Summary: "clear kube-proxy's IPVS services, sets and interface",
		Unless:  engine.Command{Script: "[ ! -e /sys/class/net/kube-ipvs0 ]"},
		Run: engine.Command{Script: `set -e
if command -v ipvsadm >/dev/null; then ipvsadm --clear; fi
for set in $(ipset list -name 2>/dev/null); do case $set in KUBE-*) ipset destroy "$set";; esac; done
ip link delete kube-ipvs0`},
	})
}

// AwaitWatchers returns the step that delays a drain until each kube-proxy watches Services again. A restart of the API servers ends
// its watch, perhaps several times, and it waits out client-go's back-off. Until then, and while the controller managers elect a leader,
// it would send traffic to pods that the drain has ended. With a single node there is no other pod to send it to.
func AwaitWatchers(g *graph.Builder) []engine.Step {
	// The back-off is below a minute. Whatever is behind for longer has another fault, which is no reason to stop.
	const timeout, usualBackOff = 75 * time.Second, 30 * time.Second
	if len(g.Cluster.Nodes()) < 2 || !g.Cluster.Rollout.Drain.Enabled {
		return nil
	}
	wait := func(ctx context.Context, _ engine.Target) error {
		nodes := g.Survey.Targets(func(h *survey.Host) bool {
			node := g.Live.Nodes[h.NodeName]
			return node != nil && kube.NodeReady(node) == nil
		})
		least := time.After(usualBackOff) // for where the probe itself is refused, as by an admission policy
		if err := g.API.AwaitWatchers(ctx, nodes, g.Survey.Keys.Cluster, g.Cluster.API.Port, g.Forks, timeout); err != nil && ctx.Err() == nil {
			engine.Warn(ctx, fmt.Sprintf("Services may lag behind the drains: %v", err))
			select {
			case <-least:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	return graph.Do(graph.Always(engine.Change{Summary: "check that Services follow their pods", Kind: engine.Bookkeeping, Apply: wait}))
}
