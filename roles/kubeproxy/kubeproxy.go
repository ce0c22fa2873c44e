// Package kubeproxy runs kube-proxy, under the names that kubeadm gives its objects.
package kubeproxy

import (
	_ "embed"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
)

const name = "kube-proxy"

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

// Install returns the steps that keep those objects in the cluster.
func Install(c *spec.Cluster, api *kube.API) []engine.Step {
	return []engine.Step{api.EditedObjects(Manifest(c), keep(c))}
}

// RolledOut returns the step that waits until no pod is left from older settings.
func RolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	return api.DaemonSetRolledOut(name, name, spec.RolloutTimeout(c))
}

// Pod is h's pod, or nil in a cluster without kube-proxy. It has no probe, so it is ready between two crashes.
func Pod(c *spec.Cluster, api *kube.API, h *spec.Host) *kube.Pods {
	if !c.KubeProxy.Enabled {
		return nil
	}
	return &kube.Pods{API: api, App: name, Node: h.NodeName}
}

// Teardown returns the step that clears what kube-proxy leaves in IPVS mode. Its
// interface shows that the IPVS table was kube-proxy's, which tolerates no other user of it.
func Teardown() []engine.Step {
	return []engine.Step{steps.Command{
		Summary: "clear kube-proxy's IPVS services, sets and interface",
		Unless:  engine.Command{Script: "[ ! -e /sys/class/net/kube-ipvs0 ]"},
		Run: engine.Command{Script: `set -e
if command -v ipvsadm >/dev/null; then ipvsadm --clear; fi
for set in $(ipset list -name 2>/dev/null); do case $set in KUBE-*) ipset destroy "$set";; esac; done
ip link delete kube-ipvs0`},
	}}
}
