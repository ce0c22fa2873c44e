package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/kubelet"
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
	managerImages   = "download/manager-images"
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
	b.add(etcdHealth, "", "etcd", do(b.etcd.FreeSpace(), b.etcd.Healthy()), engine.AfterAll(etcdService))
	b.add(planeAccess, "", planeTags+" cluster-roles", b.clusterPlane().Access(), b.apiUp()...)
	b.add(planeRecord, "", planeTags, do(b.clusterPlane().Record()), engine.AfterAll(planeAccess), engine.AfterSettled(nodeRegistered))
	b.addons(b.apiUp()...)
	b.encryption()
	b.kubeletExtras()
	b.repairPlanesFirst()
	b.removeWorkerKeys(kubeletService)
	b.resolvers()
	b.scheduleBackups()
	b.scheduleRenewal()
	b.retryCrashing()
	b.nameDropIns()
	b.installHooks()
	return nil
}

// apiUp is met by the first API server of a new cluster. In a running one, all rolls end first.
func (b *builder) apiUp() []engine.Need {
	if len(b.live.APIServers) == 0 {
		return []engine.Need{engine.AfterAny(planeAPIServer)}
	}
	return []engine.Need{engine.AfterAny(planeAPIServer), engine.AfterSettled(planeAPIServer)}
}

// runtime adds containerd, and everything that a node downloads. What is needed first gets the line first.
func (b *builder) runtime(h *spec.Host) {
	b.nodes = append(b.nodes, containerd.Install(b.c, h, b.nodeRoll(h))...)
	b.add(kubeletDownload, h.Name, kubeletTags+" download", do(kubelet.Download(h)), engine.After(containerd.Download))
	b.add(tools, h.Name, "node download client", b.tools(h), engine.After(containerd.Download))
	b.add(images, h.Name, "download", do(b.pull(h, b.firstImages(h)...)), engine.After(containerd.Service))
	last := images
	if h.ControlPlane {
		last = b.add(managerImages, h.Name, "download", do(containerd.Pull(h, b.managerImages(h)...)), engine.After(images)).Name
	}
	b.add(addonImages, h.Name, "download", do(containerd.Pull(h, b.addonImages()...)), engine.After(last))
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
	return append(b.firstImages(h), b.managerImages(h)...)
}

// firstImages are those that must be there when its kubelet starts.
func (b *builder) firstImages(h *spec.Host) []string {
	list := []string{h.Containerd.Pause}
	if h.Etcd.Image != "" {
		list = append(list, h.Etcd.Image)
	}
	if h.APIOnOwnIP || !h.ControlPlane && b.c.API.Proxy {
		list = append(list, h.Nginx)
	}
	if !h.ControlPlane {
		return list
	}
	if vip := b.c.Addons.VIP.Image; vip != "" {
		list = append(list, vip)
	}
	role, _ := b.plane(h)
	return append(list, role.Cluster.Images.APIServer)
}

// managerImages can come while the API server starts.
func (b *builder) managerImages(h *spec.Host) []string {
	if !h.ControlPlane {
		return nil
	}
	role, _ := b.plane(h)
	return []string{role.Cluster.Images.ControllerManager, role.Cluster.Images.Scheduler}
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
	b.add(nodeNetwork, h.Name, "network flannel", b.attach(h), engine.After(nodeRegistered), engine.After(addonImages), engine.AfterAll(networkObjects))
	b.add(nodeReady, h.Name, "node", append(b.ready(h), b.resolves(h)...), engine.After(nodeNetwork), engine.AfterAll(kubeProxyObjects), engine.AfterAll(dnsObjects))
	b.add(nodeJoined, h.Name, "node", append(b.kubelet.Joined(h), node.MarkJoined(b.api, h, endpoints(b.c, h.Machine))),
		engine.After(nodeReady), engine.After(tools), engine.AfterAll(planeAccess))
}
