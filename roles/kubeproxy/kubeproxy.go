// Package kubeproxy runs kube-proxy, under the names that kubeadm gives its objects.
package kubeproxy

import (
	"context"
	_ "embed"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

const app = "kube-proxy"

//go:embed kube-proxy.yaml
var manifestText string

type manifestData struct {
	*spec.Cluster
	Config, Server, Mark, Digest string
	// HopFrom is the value of HopMark, if the DaemonSet is to have that.
	HopMark, HopFrom string
}

var renderManifest = render.Template[manifestData](manifestText)

func manifestDataOf(c *spec.Cluster) manifestData {
	config, server := string(Of(c).Config), "https://"+spec.NodeEndpoint(c)
	return manifestData{Cluster: c, Config: config, Server: server, Mark: layout.InputsMark, Digest: layout.Digest(config, server)}
}

// Manifest returns kube-proxy's objects.
func Manifest(c *spec.Cluster) []byte { return renderManifest(manifestDataOf(c)) }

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

// Upgrade applies kube-proxy's objects last of all, so that their version, without layout.HopMark, shows that a hop is over.
func (Role) Upgrade(g *graph.Builder) { apply(g).AfterSettled(graph.AddonsInstalled) }

func apply(g *graph.Builder) *graph.Node {
	var all []engine.Step
	if g.Cluster.KubeProxy.Enabled {
		all = graph.Do(g.RetryCrashing(app, objects(g, Manifest(g.Cluster))))
	}
	return g.AddOnce(graph.KubeProxyApplied, all...).Tags(app).AfterAPI().AfterSettled(graph.NetworkApplied, graph.DNSApplied)
}

func objects(g *graph.Builder, manifest []byte) engine.Step {
	return g.API.EditedObjects(manifest, keep(g.Cluster), addons.PatchesOf(g.Cluster, app)...)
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
