package playbooks

import (
	"encoding/json"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preinstall"
)

// The nodes of the graph that installs a cluster. Other commands use parts of it.
const (
	etcdFounding = "etcd/founding"
	etcdDownload = "etcd/download"
	etcdKeys     = "etcd/keys"
	etcdService  = "etcd/service"
	etcdFounded  = "etcd/founded"
	etcdHealth   = "etcd/health"

	kubeletDownload = "kubelet/download"
	kubeletService  = "kubelet/service"
	tools           = "download/tools"
	images          = "download/images"
	addonImages     = "download/addon-images"

	planeKeys      = "controlplane/keys"
	planeConfig    = "controlplane/config"
	planeAPIServer = "controlplane/apiserver"
	planeManager   = "controlplane/controller-manager"
	planeScheduler = "controlplane/scheduler"
	planeAccess    = "controlplane/access"
	planeRecord    = "controlplane/record"
	proxyService   = "apiproxy/service"

	kubeProxyObjects = "kube-proxy/objects"
	networkObjects   = "network/objects"
	dnsObjects       = "dns/objects"
	addonsRollout    = "addons/rollout"

	nodeRegistered = "node/registered"
	nodeNetwork    = "network/attach"
	nodeReady      = "node/ready"
	nodeJoined     = "node/joined"
)

// Tags are Kubespray's, in its old spellings too.
const (
	planeTags   = "control-plane master kubeadm"
	kubeletTags = "node kubelet"
)

// install adds everything that makes the surveyed hosts a cluster.
func (b *builder) install() error {
	if err := b.founding(); err != nil {
		return err
	}
	for _, h := range surveyed(b.c.Hosts) {
		b.nodes = append(b.nodes, preinstall.Install(b.c, h)...)
		if h.EtcdMember {
			b.etcdMember(h)
		}
		if h.IsNode() {
			b.runtime(h)
			if h.ControlPlane {
				b.controlPlane(h)
			} else {
				b.worker(h)
			}
			b.joining(h)
		}
	}
	b.add(etcdHealth, "", "etcd", do(b.etcd.Healthy()), engine.AfterAll(etcdService))
	b.add(planeAccess, "", planeTags+" cluster-roles", b.clusterPlane().Access(), b.apiUp()...)
	b.add(planeRecord, "", planeTags, do(b.clusterPlane().Record()), engine.AfterAll(planeAccess), engine.AfterSettled(nodeRegistered))
	b.addons(b.apiUp()...)
	return nil
}

// apiUp is met by the first API server of a new cluster. In a running one, all rolls end first.
func (b *builder) apiUp() []engine.Need {
	if len(b.live.APIServers) == 0 {
		return []engine.Need{engine.AfterAny(planeAPIServer)}
	}
	return []engine.Need{engine.AfterAny(planeAPIServer), engine.AfterSettled(planeAPIServer)}
}

// founding stores the record of a new cluster before anything else, and deletes it before
// any API server starts: so while it exists, etcd holds nothing that could be lost.
func (b *builder) founding() error {
	record, err := json.Marshal(b.survey.Founding)
	for _, h := range surveyed(b.c.ControlPlanes()) {
		if b.survey.Founding == nil {
			b.add(etcdFounding, h.Name, "", nil)
			b.add(etcdFounded, h.Name, "", nil, engine.AfterSettled(etcdService))
			continue
		}
		b.add(etcdFounding, h.Name, "etcd", do(etcd.Founding(record)))
		b.add(etcdFounded, h.Name, "etcd", do(etcd.Founded()), engine.AfterQuorum(etcdService), engine.After(planeKeys))
	}
	return err
}

func (b *builder) etcdMember(h *spec.Host) {
	b.add(etcdDownload, h.Name, "etcd download", do(etcd.Download(h)), engine.After(preinstall.Fetcher))
	b.add(etcdKeys, h.Name, "etcd etcd-secrets", b.etcd.Keys(h), engine.AfterAll(etcdFounding))
	needs := []engine.Need{engine.After(etcdDownload), engine.After(etcdKeys), engine.After(preinstall.System)}
	if b.survey.Founding != nil { // a founder cannot come up alone
		needs = append(needs, engine.AfterQuorum(etcdDownload))
	}
	// etcd takes one learner at a time, so one that an interrupted run has added goes first.
	learning := func(h *spec.Host) bool {
		m := b.live.Etcd.Member(h.Name, "")
		return m != nil && m.Learner
	}
	for _, other := range surveyed(b.c.EtcdHosts()) {
		if learning(other) && !learning(h) && !b.survey.Host(h.Name).EtcdData {
			needs = append(needs, engine.AfterOn(etcdService, other.Name))
		}
	}
	b.add(etcdService, h.Name, "etcd", b.etcd.Service(h), needs...).Roll = b.etcdRoll(h)
}

// runtime adds containerd, and everything that a node downloads.
func (b *builder) runtime(h *spec.Host) {
	b.nodes = append(b.nodes, containerd.Install(b.c, h, b.nodeRoll(h))...)
	b.add(kubeletDownload, h.Name, kubeletTags+" download", do(kubelet.Download(h)), engine.After(preinstall.Fetcher))
	b.add(tools, h.Name, "node download client", b.tools(h), engine.After(preinstall.Fetcher))
	b.add(images, h.Name, "download", do(containerd.Pull(h, b.ownImages(h)...)), engine.After(containerd.Service))
	b.add(addonImages, h.Name, "download", do(containerd.Pull(h, b.addonImages()...)), engine.After(images))
}

func (b *builder) tools(h *spec.Host) []engine.Step {
	if h.ControlPlane {
		_, h = b.plane(h)
	}
	var steps []engine.Step
	for _, d := range kubelet.Tools(h) {
		steps = append(steps, d, d.Install())
	}
	return steps
}

// ownImages are those of h's static pods.
func (b *builder) ownImages(h *spec.Host) []string {
	list := []string{h.Containerd.Pause}
	if h.ControlPlane {
		role, _ := b.plane(h)
		return append(list, role.Cluster.Images.APIServer, role.Cluster.Images.ControllerManager, role.Cluster.Images.Scheduler)
	}
	if b.c.API.Proxy {
		list = append(list, b.c.Images.Nginx)
	}
	return list
}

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

// startKubelet starts it as late as can be: one that finds no API waits ever longer before it asks again.
func (b *builder) startKubelet(h *spec.Host, needs ...engine.Need) {
	steps := b.kubelet.Service(h)
	if !b.survey.Host(h.Name).Joined && b.live.Nodes[h.NodeName] != nil {
		steps = slices.Insert(steps, 0, node.MarkJoining(b.api, h))
	}
	b.add(kubeletService, h.Name, kubeletTags, steps, append(needs, engine.After(kubeletDownload), engine.After(images))...).Roll = b.nodeRoll(h)
}

func (b *builder) controlPlane(h *spec.Host) {
	role, own := b.plane(h)
	b.add(planeKeys, h.Name, planeTags, role.Authorities(own), engine.AfterAll(etcdFounding))
	b.add(planeConfig, h.Name, planeTags+" client", role.Config(own), engine.After(planeKeys))
	b.startKubelet(h, engine.After(planeKeys), engine.AfterAll(etcdFounded))

	needs := []engine.Need{engine.After(planeConfig), engine.After(tools), engine.After(kubeletService)}
	if h.EtcdMember {
		needs = append(needs, engine.After(etcdKeys))
	}
	// New control planes come up before running ones restart, so that even a single one can be spared.
	for _, other := range surveyed(b.c.ControlPlanes()) {
		if b.survey.Host(h.Name).APIServer != nil && b.survey.Host(other.Name).APIServer == nil && len(b.live.APIServers) > 0 && b.selects(other.Name) {
			needs = append(needs, engine.AfterOn(planeAPIServer, other.Name))
		}
	}
	apiServer, manager, scheduler := role.Pods(own)
	b.add(planeAPIServer, h.Name, planeTags, do(apiproxy.Retire(b.c, h), apiServer), needs...).Roll = b.nodeRoll(h)
	b.add(planeManager, h.Name, planeTags, do(manager), engine.After(planeAPIServer)).Roll = b.managerRoll()
	b.add(planeScheduler, h.Name, planeTags, do(scheduler), engine.After(planeAPIServer)).Roll = b.managerRoll()
	b.add(proxyService, h.Name, "", nil, engine.After(planeAPIServer), engine.After(planeManager), engine.After(planeScheduler))
}

// managerRoll needs no gate: the API serves without them.
func (b *builder) managerRoll() *engine.Roll {
	return &engine.Roll{Budgets: []*engine.Budget{b.planeBudget}}
}

func (b *builder) worker(h *spec.Host) {
	b.startKubelet(h, engine.AfterAny(planeAPIServer))
	var steps []engine.Step
	if b.c.API.Proxy {
		steps = do(apiproxy.Service(b.c, h))
	}
	b.add(proxyService, h.Name, "node nginx", steps, append(b.apiUp(), engine.After(kubeletService))...).Roll = b.nodeRoll(h)
}

// joining takes a running kubelet to a Ready node. Its taints come before its network, so no pod slips in.
func (b *builder) joining(h *spec.Host) {
	b.add(nodeRegistered, h.Name, "node node-label node-taint", node.Registered(b.c, b.api, h, b.survey.Host(h.Name).BootID), engine.After(proxyService))
	var attach []engine.Step
	if network.Managed(b.c) {
		attach = network.Attach(b.c, b.api, h)
	}
	b.add(nodeNetwork, h.Name, "network flannel", attach, engine.After(nodeRegistered), engine.After(addonImages), engine.AfterAll(networkObjects))
	b.add(nodeReady, h.Name, "node", append(b.ready(h), b.resolves()...), engine.After(nodeNetwork), engine.AfterAll(kubeProxyObjects), engine.AfterAll(dnsObjects))
	b.add(nodeJoined, h.Name, "node", append(b.kubelet.Joined(h), node.MarkJoined(b.api, h, endpoints(b.c, h.Machine))),
		engine.After(nodeReady), engine.After(tools), engine.AfterAll(planeAccess))
}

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

// addons adds the cluster's own objects. kube-proxy comes last, so its version shows that all have been applied.
func (b *builder) addons(needs ...engine.Need) {
	var flannel, coreDNS, proxy, rollouts []engine.Step
	if network.Managed(b.c) {
		flannel, rollouts = network.Install(b.c, b.api), append(rollouts, network.RolledOut(b.c, b.api))
	}
	if b.c.DNS.CoreDNS {
		coreDNS, rollouts = dns.Install(b.c, b.api), append(rollouts, dns.RolledOut(b.c, b.api))
	}
	if b.c.KubeProxy.Enabled {
		proxy, rollouts = kubeproxy.Install(b.c, b.api), append(rollouts, kubeproxy.RolledOut(b.c, b.api))
	}
	b.add(networkObjects, "", "network flannel", flannel, needs...)
	b.add(dnsObjects, "", "apps coredns", coreDNS, needs...)
	b.add(kubeProxyObjects, "", "kube-proxy", proxy, append(needs, engine.AfterSettled(networkObjects), engine.AfterSettled(dnsObjects))...)
	b.add(addonsRollout, "", "apps", rollouts, engine.AfterAll(networkObjects), engine.AfterAll(dnsObjects), engine.AfterAll(kubeProxyObjects))
}
