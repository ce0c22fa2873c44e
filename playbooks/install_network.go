package playbooks

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/node"
)

// gateNetwork is skipped to go on without the pods of the network plugin and of the DNS cache, and without all that needs them.
const gateNetwork = "network-pods"

// gated has the errors of steps name that way out.
func gated(steps ...engine.Step) (hinted []engine.Step) {
	for _, step := range steps {
		hinted = append(hinted, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			changes, err := step.Plan(ctx, host)
			for i, change := range changes {
				changes[i].Apply = func(ctx context.Context, host engine.Target) error {
					err := change.Apply(ctx, host)
					if err != nil && ctx.Err() == nil {
						err = fmt.Errorf("%w\n(to go on without these pods: --skip-gate %s)", err, gateNetwork)
					}
					return err
				}
			}
			return changes, err
		}))
	}
	return hinted
}

// ready waits until a node can take pods, and their traffic. The operator's own
// network plugin is awaited only if it works already: it may be installed only later.
func (b *builder) ready(h *spec.Host) (steps []engine.Step) {
	managed := b.c.Network.Managed()
	if b.skips(gateNetwork) || !managed && !b.live.Connects(h.NodeName) {
		return nil
	}
	// In the order in which they need each other, so that an error names the cause.
	if b.c.KubeProxy.Enabled && (managed || !b.live.KubeProxy.IsZero()) {
		steps = do(kubeproxy.Pod(b.c, b.api, h).Ready(b.c.StartTimeout))
	}
	return append(steps, gated(append(network.Ready(b.c, b.api, h), node.Ready(b.c, b.api, h))...)...)
}

// addonImages are those that every node runs, but for the add-ons'.
func (b *builder) addonImages() (list []string) {
	if b.c.KubeProxy.Enabled {
		list = append(list, b.c.Images.KubeProxy)
	}
	if b.c.Network.Plugin == "flannel" {
		list = append(list, b.c.Images.Flannel)
	}
	return list
}

// attach connects a registered node to the pods' network. Every plugin but flannel does that itself.
func (b *builder) attach(h *spec.Host) []engine.Step {
	if b.c.Network.Plugin != "flannel" {
		return nil
	}
	steps := network.Attach(b.c, b.api, h, !b.skips(gateNetwork))
	if b.survey.Host(h.Name).Joined && !b.skips(gateNetwork) {
		steps = append(network.FollowNode(b.c, b.api, h, b.live.Nodes[h.NodeName]), steps...)
	}
	return gated(steps...)
}

// networking adds the objects of the network plugin and of the DNS, and returns the waits for their pods.
func (b *builder) networking(needs ...engine.Need) (rollouts []engine.Step) {
	n, awaited := b.c.Network, !b.skips(gateNetwork)
	var plugin []engine.Step
	if n.Plugin == "flannel" {
		if plugin = network.Install(b.c, b.api); awaited {
			rollouts = gated(network.RolledOut(b.c, b.api))
		}
	}
	for _, a := range network.Addons(b.c) {
		if !awaited {
			a.Awaits = addon.Nothing
		}
		plugin, rollouts = network.Claimed(b.c, b.api, b.installer().Apply(a)), gated(b.installer().Settle(a)...)
	}
	after := slices.Clone(needs)
	if n.Adopt { // the old pods must not wait for a pull
		after = append(after, engine.AfterSettled(addonImages))
	}
	b.add(networkObjects, "", "network flannel calico cilium weave custom_cni policy-controller", plugin, after...)
	b.amend(upgradeStage, b.stageNetwork)
	return append(rollouts, b.nameService(needs...)...)
}

// calicoFiles gives h what its peers have for a Calico that spray did not install.
func (b *builder) calicoFiles(h *spec.Host) []engine.Step {
	if b.c.Network.Managed() || b.live.Settings == nil || !slices.Contains(b.live.Settings.Network.Others, "calico") {
		return nil
	}
	peers := b.survey.Reachable(func(peer *survey.Host) bool { return peer.Joined && peer.Name != h.Name })
	return do(network.CalicoFiles{Peers: peers, API: b.api, EtcdAuthority: b.survey.Keys.Etcd}.For(h))
}

// stageNetwork gives a node what its network needs before an upgrade stops anything.
func (b *builder) stageNetwork(n *engine.Node) {
	h := hostIn(b.c, n.Host)
	if !h.IsNode() || !b.selects(h.Name) {
		return
	}
	n.Steps = append(n.Steps, b.beforeKubelet(h)...)
	if pull := append(network.NodeImages(b.c), b.cacheImages()...); len(pull) > 0 && !b.skips(gateNetwork) {
		n.Steps = append(n.Steps, gated(containerd.Pull(h, pull...))...)
	}
}
