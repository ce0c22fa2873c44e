package survey

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/cidrs"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Live is what the surveyed hosts are running. Each part is filled as far as the cluster answers.
type Live struct {
	// API is nil, and so are Settings, while no host has run a control plane.
	API      *kube.API
	Settings *spec.Live
	// APIErr is why the API did not answer. Nodes is then empty.
	APIErr error
	Nodes  map[string]*corev1.Node
	// APIServers holds the version of each that answers, by host.
	APIServers map[string]release.Version
	// KubeProxy and CoreDNS are the versions that the cluster's objects ask for. Until a hop is over, KubeProxy is that from before it.
	KubeProxy, CoreDNS release.Version

	Etcd *etcdclient.State

	recordedPlugin string
	// pluginPods says that a DaemonSet brings a network plugin to every node.
	pluginPods bool
}

// EtcdClient returns a client of the members on the reachable hosts, but for those whose data is superseded.
func (s *Survey) EtcdClient() (*etcdclient.Client, error) {
	var hosts []*etcdclient.Host
	for _, h := range s.Reachable(func(h *Host) bool { return (h.EtcdMember || h.EtcdData) && !h.Superseded() }) {
		hosts = append(hosts, &etcdclient.Host{Name: h.Name, Target: h.Target, Facts: h.Facts})
	}
	return etcdclient.New(s.Keys.Etcd, hosts)
}

// APIClient returns a client of the API servers on the reachable hosts, but for those whose data is superseded.
func (s *Survey) APIClient(port int) (*kube.API, error) {
	return kube.New(s.Keys.Cluster, s.Targets(func(h *Host) bool { return (h.ControlPlane || h.APIServer != nil) && !h.Superseded() }), port, s.Caller)
}

// Look returns what etcd and the API say of the cluster. It needs the keys that State.Identify gathers.
func (s *Survey) Look(ctx context.Context) *Live {
	l := &Live{Etcd: &etcdclient.State{}, APIErr: &kube.APIDownError{}, APIServers: map[string]release.Version{}}
	asking, giveUp := context.WithTimeout(ctx, 20*time.Second)
	defer giveUp()
	var wg sync.WaitGroup
	if etcd, err := s.EtcdClient(); err == nil {
		wg.Go(func() {
			// An API server without etcd takes requests, and never answers them.
			if l.Etcd = etcd.State(ctx); !l.Etcd.HasQuorum() {
				time.AfterFunc(probe.Timeout, giveUp)
			}
		})
	}
	if planes := planes(s.Reachable((*Host).RanControlPlane)); len(planes) > 0 {
		l.Settings = planes.settings()
		onDisk := make(chan []string, 1)
		go func() { onDisk <- pluginsOnDisk(ctx, planes[0]) }()
		if l.API, l.APIErr = s.APIClient(l.Settings.APIPort); l.APIErr == nil {
			l.APIErr = l.ask(asking, planes)
		}
		if l.APIErr != nil && asking.Err() != nil && ctx.Err() == nil {
			l.APIErr = kube.ErrSilent
		}
		l.resolveNetwork(s, planes[0], <-onDisk)
	}
	wg.Wait()
	return l
}

// PlanContext returns the context for planning. If the API has left the survey without an answer, each request in it fails at once.
func (l *Live) PlanContext(ctx context.Context) context.Context {
	return kube.FailFast(ctx, l != nil && errors.Is(l.APIErr, kube.ErrSilent))
}

func (l *Live) ask(ctx context.Context, planes []*Host) error {
	const system = metav1.NamespaceSystem
	var mu sync.Mutex
	var g errgroup.Group
	for _, h := range planes {
		g.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
			defer cancel()
			if v, err := l.API.Version(ctx, h.Name); err == nil {
				mu.Lock()
				defer mu.Unlock()
				l.APIServers[h.Name] = v
			}
			return nil
		})
	}
	g.Go(func() (err error) {
		l.Nodes, err = l.API.Nodes(ctx)
		return err
	})
	g.Go(func() error {
		list, err := l.API.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
		return errors.Join(err, l.readDaemonSets(ctx, list.Items))
	})
	g.Go(func() error {
		record, err := l.API.CoreV1().ConfigMaps(system).Get(ctx, layout.PluginRecord, metav1.GetOptions{})
		l.recordedPlugin = record.Data["plugin"]
		return kube.IgnoreNotFound(err)
	})
	g.Go(func() error {
		configMap, err := l.API.CoreV1().ConfigMaps(system).Get(ctx, "kube-proxy", metav1.GetOptions{})
		var config struct {
			Mode string `json:"mode"`
		}
		if yaml.Unmarshal([]byte(configMap.Data["config.conf"]), &config) == nil {
			l.Settings.KubeProxyMode = config.Mode
		}
		return kube.IgnoreNotFound(err)
	})
	g.Go(func() error { return l.readDNS(ctx) })
	return g.Wait()
}

func (l *Live) readDaemonSets(ctx context.Context, sets []appsv1.DaemonSet) error {
	n := &l.Settings.Network
	for _, set := range sets {
		switch plugin := PluginOf(&set); {
		case set.Namespace == metav1.NamespaceSystem && set.Name == "kube-proxy":
			unfinished, _ := release.ParseVersion(set.Annotations[layout.HopMark]) // mostly there is none
			l.KubeProxy = release.Older(podVersion(set.Spec.Template.Spec), unfinished)
		case set.Namespace == metav1.NamespaceSystem && set.Name == layout.CacheName:
			n.Cache = cacheSettings(&set)
		case set.Namespace == metav1.NamespaceSystem && set.Name == layout.PolicyName:
			n.PolicyController = true
		case strings.Contains(set.Name, "network-polic") && set.Spec.Template.Spec.HostNetwork:
			n.OtherPolicyController = true
		case IsOwnFlannel(&set):
			l.Settings.NetworkPlugin = plugin
		case plugin != "" && !slices.Contains(n.Others, plugin):
			n.Others, l.pluginPods = append(n.Others, plugin), true
		}
	}
	for _, set := range sets {
		i := slices.IndexFunc(pluginSigns, func(s PluginSign) bool { return s.Plugin == PluginOf(&set) && s.Read != nil })
		if i < 0 {
			continue
		}
		if err := pluginSigns[i].Read(ctx, PluginObjects{&set, l.API}, n); err != nil {
			return err
		}
	}
	return nil
}

func podVersion(pod corev1.PodSpec) release.Version {
	if len(pod.Containers) == 0 {
		return release.Version{}
	}
	return imageVersion(&pod.Containers[0])
}

// imageVersion returns the version in the tag of a container's image, or zero if the tag is no version.
func imageVersion(c *corev1.Container) release.Version {
	if c == nil {
		return release.Version{}
	}
	image, _, _ := strings.Cut(c.Image, "@")
	v, _ := release.ParseVersion(image[strings.LastIndexByte(image, ':')+1:])
	return v
}

// ReadVersions fills in Versions with what each reachable host runs. A program is asked itself where the cluster does not know
// its version; with thorough, always, and then the older answer counts.
func (r *State) ReadVersions(ctx context.Context, thorough bool) {
	l := r.Live
	all := parallel.Map(r.Survey.Forks, r.Survey.Reachable(nil), func(h *Host) release.Host {
		v := release.Host{
			Name:              h.Name,
			APIServer:         release.Older(l.APIServers[h.Name], h.planeVersion()),
			ControllerManager: imageVersion(h.ControllerManager),
			Scheduler:         imageVersion(h.Scheduler),
			Runc:              cmp.Or(h.Kept.Programs["runc"], h.runc), Crictl: h.Kept.Programs["crictl"], CNI: h.Kept.Programs["cni"],
		}
		ask := func(known *release.Version, program string) {
			if known.IsZero() || thorough {
				*known = release.Older(*known, h.ProgramVersion(ctx, program))
			}
		}
		if h.Joined {
			if node := l.Nodes[h.NodeName]; node != nil {
				_, runtime, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, "containerd://")
				v.Kubelet, _ = release.ParseVersion(node.Status.NodeInfo.KubeletVersion)
				v.Containerd, _ = release.ParseVersion(runtime)
			}
			ask(&v.Kubelet, "kubelet")
			if _, foreign := h.ForeignRuntime(); !foreign {
				ask(&v.Containerd, "containerd")
			}
		}
		if h.EtcdData {
			if m := l.Etcd.Member(h.Name, ""); m != nil {
				v.Etcd = m.Version
			}
			ask(&v.Etcd, "etcd")
			v.Etcd = cmp.Or(v.Etcd, imageVersion(h.EtcdPod))
		}
		return v
	})
	r.Versions = map[string]release.Host{}
	for _, v := range all {
		if r.Undoing != nil {
			v, l.CoreDNS = r.Undoing.before(v), r.Undoing.CoreDNS
		}
		r.Versions[v.Name] = v
	}
}

var documentStart = regexp.MustCompile(`(?m)^---\s*$`)

// kubeadmSettings returns the settings of all kubeadm documents in a file.
func kubeadmSettings(file []byte) settings.Map {
	all := settings.Map{}
	for _, document := range documentStart.Split(string(file), -1) {
		if m := settings.FromYAML([]byte(document)); strings.HasPrefix(m["apiVersion"], "kubeadm.k8s.io/") {
			all.Add("", m)
		}
	}
	return all
}

// RanControlPlane reports whether the host has a control plane's manifests, or the file that they came from.
func (h *Host) RanControlPlane() bool {
	return h.APIServer != nil || len(h.Keys.Cluster.Key) > 0 && (h.ControllerManager != nil || h.Scheduler != nil || len(h.kubeadm) > 0)
}

// planeVersion returns the version of the host's API server, or without its manifest the newest that the other files name.
func (h *Host) planeVersion() release.Version {
	if v := imageVersion(h.APIServer); !v.IsZero() || !h.RanControlPlane() {
		return v
	}
	configured, _ := release.ParseVersion(h.kubeadm["kubernetesVersion"]) // unknown stays zero
	return release.Newer(configured, release.Newer(imageVersion(h.ControllerManager), imageVersion(h.Scheduler)))
}

// planes are the control planes whose files tell the cluster's settings.
type planes []*Host

// first returns the first value that any source finds on any host. Earlier sources are asked on all hosts before later ones.
func (p planes) first(sources ...func(*Host) string) string {
	for _, source := range sources {
		if i := slices.IndexFunc(p, func(h *Host) bool { return source(h) != "" }); i >= 0 {
			return source(p[i])
		}
	}
	return ""
}

func serverFlag(name string) func(*Host) string {
	return func(h *Host) string { return flag(h.APIServer, name) }
}

func managerFlag(name string) func(*Host) string {
	return func(h *Host) string { return flag(h.ControllerManager, name) }
}

func configured(names ...string) func(*Host) string {
	return func(h *Host) string { return h.kubeadm.Ending(names...) }
}

// managerArg finds a controller manager's flag in each of kubeadm's three forms.
func managerArg(name string) func(*Host) string {
	return configured("controllerManager.extraArgs["+name+"].value", "controllerManager.extraArgs."+name, "controllerManagerExtraArgs."+name)
}

// settings reads what cannot change from files, which are there with the API down too. What none of them tells stays unknown.
func (p planes) settings() *spec.Live {
	live := &spec.Live{
		Name:      p.first(managerFlag("cluster-name"), configured("clusterName")),
		DNSDomain: p.first(func(h *Host) string { return settings.FromYAML(h.kubeletConfig)["clusterDomain"] }, configured("networking.dnsDomain")),
	}
	live.APIPort, _ = strconv.Atoi(cmp.Or(p.first(serverFlag("secure-port"), configured(".bindPort"), func(h *Host) string {
		_, port, _ := net.SplitHostPort(h.Origin.server)
		return port
	}), "6443"))
	const services, maskSize = "service-cluster-ip-range", "node-cidr-mask-size"
	live.Services, live.Second.Services = cidrs.Parse(p.first(serverFlag(services), managerFlag(services), configured("networking.serviceSubnet")))
	live.Pods, live.Second.Pods = cidrs.Parse(p.first(managerFlag("cluster-cidr"), configured("networking.podSubnet")))
	nodePrefix := func(pods netip.Prefix) int {
		ofFamily := maskSize + vars.If(pods.Addr().Is6(), "-ipv6", "-ipv4")
		bits, _ := strconv.Atoi(p.first(managerFlag(maskSize), managerFlag(ofFamily), managerArg(maskSize), managerArg(ofFamily)))
		return bits
	}
	if live.NodePrefix = nodePrefix(live.Pods); live.Second.Used() {
		live.Second.NodePrefix = nodePrefix(live.Second.Pods)
	}
	live.Network.NoNodeRanges = p.first(managerFlag("allocate-node-cidrs"), managerArg("allocate-node-cidrs")) == "false"
	return live
}
