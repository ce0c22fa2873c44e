package playbooks

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/staticpod"
)

const (
	upgradeStage    = "upgrade/stage"
	upgradeSnapshot = "upgrade/snapshot"
	upgradePlane    = "upgrade/controlplane"
	upgradePlanes   = "upgrade/controlplane-nodes"
	upgradeNode     = "upgrade/node"
)

// hopGraph orders a hop: the trial of etcd, stage everywhere, snapshot, etcd, the control planes, the nodes, the add-ons.
func (r *run) hopGraph(h *hop) ([]engine.Node, error) {
	b, err := r.newBuilder(h.c)
	if err != nil {
		return nil, err
	}
	tried := b.tryEtcd(h, 0, engine.After(preinstall.Fetcher))
	for _, host := range r.members(h.c.Hosts) {
		b.stage(h, host, tried)
	}
	b.add(upgradeSnapshot, "", "", b.snapshot(h), engine.AfterAll(upgradeStage))
	if err := b.nameServiceFirst(b.upgradeEtcd(h, engine.AfterAll(upgradeSnapshot))); err != nil {
		return nil, err
	}

	// The new version's access rules first: its certificates may have no rights without them.
	b.add(planeAccess, "", "", b.clusterPlane().Access(), engine.AfterAll(dnsUpstreams))
	var planes []engine.Need
	for _, host := range r.members(h.c.ControlPlanes()) {
		b.upgradePlane(h, host)
		planes = append(planes, engine.AfterOn(upgradeNode, host.Name))
	}
	b.add(upgradePlanes, "", "", b.letWatchersReturn(h), planes...)
	for _, host := range r.members(h.c.Nodes()) {
		b.upgradeNode(h, host)
	}
	b.add(planeRecord, "", "", do(b.clusterPlane().Record()), engine.AfterAll(upgradeNode))
	b.addons(engine.AfterAll(planeRecord))
	for _, host := range r.members(h.c.Nodes()) {
		if r.selects(host.Name) && !r.skips(gateNodes) {
			b.add(nodeReady, host.Name, "", append(b.ready(host), b.resolves(host)...), engine.AfterAll(addonsRollout))
		}
		b.unpin(h, host)
	}
	b.removeWorkerKeys(upgradeNode)
	b.guardTraffic(h)
	b.upgradeHooks(h)
	return b.nodes, nil
}

// pullAhead has one control plane pull the images of the later hops. Only a pull shows
// that a registry, through the host's mirrors and logins, really gives an image. A supply's gate has asked already.
func (r *run) pullAhead(ctx context.Context, hops []*hop) error {
	var pull []string
	host := r.members(hops[0].c.ControlPlanes())[0]
	for _, h := range hops[1:] {
		b, err := r.newBuilder(h.c)
		if err != nil {
			return err
		}
		pull = slices.Concat(pull, b.ownImages(hostIn(h.c, host.Name)), b.addonImages())
		if h.c.DNS.CoreDNS {
			pull = append(pull, h.c.Images.CoreDNS)
		}
	}
	if len(pull) == 0 || r.skips(gateDownloads) || !r.selects(host.Name) || host.IsSentImages() {
		return nil
	}
	slices.Sort(pull)
	return r.execute(ctx, []engine.Node{{Name: "upgrade/images", Host: host.Name, Steps: do(containerd.Pull(host, slices.Compact(pull)...))}}, r.options())
}

// runtimes returns the host as it is at each containerd that it runs in the hop, the last being where it ends.
func (h *hop) runtimes(name string) (hosts []*spec.Host) {
	n := h.nodes[name]
	if host := hostIn(h.c, name); host.Runtime.Foreign() && n.Moves() {
		return []*spec.Host{host}
	}
	versions := n.ContainerdSteps
	if len(versions) == 0 && n.Moves() && !n.Containerd.IsZero() {
		versions = append(versions, n.Containerd) // its pause image and tools move with the kubelet
	}
	for _, v := range versions {
		hosts = append(hosts, hostIn(h.containerd[v], name))
	}
	return hosts
}

// downloads are the programs that the hop brings to a host.
func (h *hop) downloads(host *spec.Host) (all []steps.Download) {
	for _, v := range h.EtcdSteps {
		if host.EtcdMember && h.takesEtcd(host.Name, v) {
			all = append(all, etcd.Download(hostIn(h.etcd[v], host.Name)))
		}
	}
	for _, at := range h.runtimes(host.Name) {
		all = append(all, containerd.Downloads(at)...)
	}
	if h.nodes[host.Name].Moves() {
		all = append(all, kubelet.Download(host))
	}
	if h.nodes[host.Name].Moves() || host.ControlPlane {
		all = append(all, kubelet.Tools(host)...)
	}
	slices.SortStableFunc(all, func(a, b steps.Download) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(all, func(a, b steps.Download) bool { return a.ID == b.ID })
}

// stage fetches all that a host needs before anything stops. Only what downloads need comes before the trial of etcd.
func (b *builder) stage(h *hop, host *spec.Host, tried []engine.Need) {
	if !b.selects(host.Name) {
		b.add(upgradeStage, host.Name, "", nil)
		return
	}
	for _, n := range preinstall.Install(h.c, host) {
		if n.Name != preinstall.Fetcher {
			n.Needs = slices.Concat(n.Needs, tried)
		}
		b.nodes = append(b.nodes, n)
	}
	var fetch steps.Group
	for _, d := range h.downloads(host) {
		fetch = append(fetch, d)
	}
	staging := do(fetch)
	// No service runs kubeadm or kubectl, so the new ones can be in place early.
	if host.ControlPlane && !b.ahead(h, host) || h.nodes[host.Name].KubeletMoves {
		staging = append(staging, b.tools(host)...)
	}
	if host.IsNode() {
		pull := b.addonImages()
		if h.c.DNS.CoreDNS && h.Components.CoreDNS != b.live.CoreDNS {
			pull = append(pull, h.c.Images.CoreDNS)
		}
		if host.ControlPlane || h.nodes[host.Name].Moves() {
			pull = append(pull, b.ownImages(host)...)
		}
		for _, v := range h.EtcdSteps {
			if image := hostIn(h.etcd[v], host.Name).Etcd.Image; image != "" {
				pull = append(pull, image)
			}
		}
		staging = append(staging, b.pull(host, pull...))
	}
	b.add(upgradeStage, host.Name, "", staging, engine.After(preinstall.Packages), engine.After(preinstall.System))
}

// snapshot saves one on the first healthy member, unless the hop leaves etcd and the control plane alone.
func (b *builder) snapshot(h *hop) []engine.Step {
	members := b.members(h.c.EtcdHosts())
	if !h.ControlPlaneMoves && len(h.EtcdSteps) == 0 {
		return nil
	}
	i := max(0, slices.IndexFunc(members, func(host *spec.Host) bool {
		m := b.live.Etcd.Member(host.Name, "")
		return m != nil && m.Healthy()
	}))
	return do(on(b.survey.Host(members[i].Name), b.etcd.Snapshot(members[i], "upgrade to "+h.To.String())))
}

// on lets a node of the cluster run a step on a core host, which the run has locked.
func on(host *survey.Host, step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host.Target)
		for i, change := range changes {
			changes[i].Summary += " on " + host.Name
			changes[i].Apply = func(ctx context.Context, _ engine.Target) error { return change.Apply(ctx, host.Target) }
		}
		return changes, err
	})
}

// ahead reports whether a host's API server is past the hop already. It never goes back.
func (b *builder) ahead(h *hop, host *spec.Host) bool {
	return h.To.Before(b.versions[host.Name].APIServer)
}

// upgradePlane replaces a control plane's three pods as one unit. Their certificates are renewed with them.
func (b *builder) upgradePlane(h *hop, host *spec.Host) {
	if !b.selects(host.Name) || b.ahead(h, host) {
		b.add(upgradePlane, host.Name, "", nil, engine.AfterAll(planeAccess))
		return
	}
	role := b.clusterPlane()
	role.Renew = slices.Contains(h.ControlPlanes, host.Name)
	apiServer, manager, scheduler := role.Pods(host)
	roll := b.nodeRoll(host)
	roll.Before = append(do(b.etcd.Healthy()), roll.Before...)
	b.add(upgradePlane, host.Name, "", slices.Concat(role.Authorities(host), role.Config(host), do(apiServer, manager, scheduler, b.etcd.Healthy())), engine.AfterAll(planeAccess)).Roll = roll
}

// upgradeNode drains a node once for all that moves on it. One that stays as it is still gets
// the labels of the new version, and loses a cordon that an interrupted run left.
func (b *builder) upgradeNode(h *hop, host *spec.Host) {
	after := engine.AfterAll(upgradePlanes)
	if host.ControlPlane {
		after = engine.AfterAll(upgradePlane)
	}
	if !b.selects(host.Name) || b.live.Nodes[host.NodeName] == nil {
		b.add(upgradeNode, host.Name, "", nil, after)
		return
	}
	var steps []engine.Step
	for _, at := range h.runtimes(host.Name) {
		steps = append(steps, containerd.ServiceSteps(h.c, at)...)
	}
	if h.nodes[host.Name].Moves() {
		steps = slices.Concat(steps, b.kubelet.Service(host), do(kubelet.RunsAsIntended(host)))
		if host.ControlPlane || h.c.API.Proxy {
			steps = append(steps, staticpod.Adopted(b.api, host.NodeName, h.c.StartTimeout))
		}
		if host.EtcdMember && host.Paths.StackedEtcd {
			steps = append(steps, b.etcd.Healthy())
		}
		if host.ControlPlane && !b.ahead(h, host) {
			apiServer, manager, scheduler := b.clusterPlane().Pods(host)
			steps = append(steps, apiServer, manager, scheduler)
		} else if h.c.API.Proxy && !host.ControlPlane {
			steps = append(steps, apiproxy.Service(h.c, host))
		}
		steps = slices.Concat(steps, b.ready(host), b.replaceCache(host))
		if node.JoinedWith(b.live.Nodes[host.NodeName]) == "" { // it was inherited, and is now spray's
			steps = slices.Concat(steps, b.kubelet.Joined(host), do(node.MarkJoined(b.api, host, endpoints(b.c, host.Machine))))
		}
	}
	steps = append(steps, node.Labelled(h.c, b.api, host))

	policy, roll := h.c.Rollout, b.nodeRoll(host)
	if host.EtcdMember && host.Paths.StackedEtcd { // a new kubelet may restart the member
		roll.Budgets, roll.Before = append(roll.Budgets, b.etcdBudget), append(roll.Before, b.etcd.CanSpare(host))
	}
	drain, uncordon := b.drainAround(host)
	roll.Before = append(roll.Before, b.hold("upgrade "+host.Name, policy.ConfirmBefore, policy.PauseBefore), drain)
	roll.After = do(uncordon)
	b.add(upgradeNode, host.Name, "", steps, after).Roll = roll
}
