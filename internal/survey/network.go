package survey

import (
	"cmp"
	"context"
	"net/netip"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// PluginSign says how a network plugin is found.
type PluginSign struct {
	Plugin string
	// DaemonSet is the prefix of its DaemonSet's name. File is a word in the name of its file in layout.CNIConfigDir.
	DaemonSet, File string
	// Read, if set, notes the settings that cannot change. What is malformed stays unknown.
	Read func(context.Context, PluginObjects, *spec.LiveNetwork) error
}

var pluginSigns []PluginSign

// RegisterPlugins registers the signs of network plugins. Call it only while packages initialize.
func RegisterPlugins(signs ...PluginSign) {
	pluginSigns = append(pluginSigns, slices.DeleteFunc(signs, func(s PluginSign) bool { return s.DaemonSet == "" })...)
}

// PluginObjects gives access to the objects of a running plugin, from one of its DaemonSets.
type PluginObjects struct {
	*appsv1.DaemonSet
	API *kube.API
}

// ConfigMap returns the data of a ConfigMap in the DaemonSet's namespace, or nil if there is none.
func (o PluginObjects) ConfigMap(ctx context.Context, name string) (map[string]string, error) {
	configMap, err := o.API.CoreV1().ConfigMaps(o.Namespace).Get(ctx, name, metav1.GetOptions{})
	return configMap.Data, kube.IgnoreNotFound(err)
}

// Env returns an environment variable of the first container that has it.
func (o PluginObjects) Env(name string) string {
	for _, c := range o.Spec.Template.Spec.Containers {
		if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
			return c.Env[i].Value
		}
	}
	return ""
}

// Version returns the version of the first container's image.
func (o PluginObjects) Version() release.Version { return podVersion(o.Spec.Template.Spec) }

// IsOwnFlannel reports whether the DaemonSet is spray's flannel. Kubespray's has the same name.
func IsOwnFlannel(set *appsv1.DaemonSet) bool {
	return set.Name == "kube-flannel" && metav1.HasAnnotation(set.Spec.Template.ObjectMeta, layout.InputsMark)
}

// PluginOf returns the plugin that a DaemonSet belongs to, or "".
func PluginOf(set *appsv1.DaemonSet) string {
	for _, sign := range pluginSigns {
		if set.Spec.Template.Spec.HostNetwork && (set.Name == sign.DaemonSet || strings.HasPrefix(set.Name, sign.DaemonSet+"-")) {
			return sign.Plugin
		}
	}
	return ""
}

// pluginsOnDisk names the plugins whose configuration a host has, but for one that spray wrote. The files
// tell while the API is down, and of a plugin that has no DaemonSet, or one that spray does not know.
func pluginsOnDisk(ctx context.Context, h *Host) []string {
	out, _ := h.Target.Query(ctx, engine.Sh(`for f in %s/*; do [ ! -e "$f" ] || echo "${f##*/}"; done`, layout.CNIConfigDir)) // silence shows no plugin
	var plugins []string
	for _, name := range strings.Fields(out) {
		plugin := PluginOfFile(name)
		if plugin != "" && plugin != "calico" { // spray writes Calico's only for another installer's
			ledger, _ := steps.ReadLedger(ctx, h.Target) // without it, the file counts as another's
			if slices.Contains(slices.Concat(ledger.Created, ledger.Replaced), path.Join(layout.CNIConfigDir, name)) {
				continue
			}
		}
		if plugin != "" && !slices.Contains(plugins, plugin) {
			plugins = append(plugins, plugin)
		}
	}
	return plugins
}

// PluginOfFile returns the plugin that a file in layout.CNIConfigDir belongs to, or "" if the file connects no pods.
func PluginOfFile(name string) string {
	has := func(word string) bool { return strings.Contains(name, word) }
	if !slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name)) || slices.ContainsFunc([]string{"loopback", "podman", "nerdctl", "crio", "multus"}, has) {
		return ""
	}
	for _, sign := range pluginSigns {
		if has(sign.File) {
			return sign.Plugin
		}
	}
	return "the network plugin of " + path.Join(layout.CNIConfigDir, name)
}

// resolveNetwork completes what the API has told with what a control plane shows.
// The plugin is another's where none is spray's, and the cluster or that host has one.
func (l *Live) resolveNetwork(s *Survey, plane *Host, onDisk []string) {
	live, n := l.Settings, &l.Settings.Network
	n.Kubernetes, n.Resolvers = plane.planeVersion(), s.podResolvers
	n.MountsUpstreams = (n.MountsUpstreams || n.DNSApp == "") && (n.Cache.MountsUpstreams || !n.Cache.IP.IsValid()) && (n.MountsUpstreams || n.Cache.MountsUpstreams)
	if asked := s.podResolvers(plane.Name); l.APIErr != nil && !n.Cache.IP.IsValid() && len(asked) > 0 && asked[0].IsLinkLocalUnicast() {
		n.Cache.IP = asked[0]
	}
	if own := l.recordedPlugin; own != "" {
		live.NetworkPlugin = own
		n.Others = slices.DeleteFunc(n.Others, func(other string) bool {
			return other == own || !slices.ContainsFunc(pluginSigns, func(s PluginSign) bool { return s.Plugin == own })
		})
	}
	if live.NetworkPlugin != "" {
		return
	}
	if len(n.Others) == 0 {
		n.Others = onDisk
	}
	if len(n.Others) > 0 {
		live.NetworkPlugin = "cni"
	}
}

// Connects reports whether a network that spray did not install is known to make that node Ready:
// it has done so before, or its DaemonSet has for another node.
func (l *Live) Connects(node string) bool {
	for name, other := range l.Nodes {
		if (name == node || l.pluginPods) && kube.NodeReady(other) == nil {
			return true
		}
	}
	return false
}

func cacheSettings(set *appsv1.DaemonSet) (cache spec.LiveCache) {
	if set.Spec.Selector != nil {
		cache.App = set.Spec.Selector.MatchLabels["k8s-app"]
	}
	cache.MountsUpstreams = slices.ContainsFunc(set.Spec.Template.Spec.Volumes, IsUpstreamVolume)
	for _, c := range set.Spec.Template.Spec.Containers {
		if set.Labels[kube.KubesprayLabel] != "" {
			cache.Image = cmp.Or(cache.Image, c.Image)
		}
		args := strings.FieldsFunc(strings.Join(c.Args, " "), func(r rune) bool { return r == ' ' || r == '=' || r == ',' })
		if i := slices.Index(args, "-localip"); i >= 0 && i+1 < len(args) {
			cache.IP, _ = netip.ParseAddr(args[i+1])
		}
	}
	return cache
}

// IsUpstreamVolume reports whether a DNS pod's volume is the node's list of resolvers outside the cluster.
func IsUpstreamVolume(v corev1.Volume) bool { return v.Name == "upstreams" && v.HostPath != nil }

// readDNS finds the cluster's DNS, and whether spray's objects can take its place.
func (l *Live) readDNS(ctx context.Context) error {
	const system = metav1.NamespaceSystem
	n := &l.Settings.Network
	var deployments *appsv1.DeploymentList
	var listing errgroup.Group
	listing.Go(func() (err error) {
		deployments, err = l.API.AppsV1().Deployments(system).List(ctx, metav1.ListOptions{})
		return err
	})
	service, err := l.API.CoreV1().Services(system).Get(ctx, "coredns", metav1.GetOptions{})
	if err := listing.Wait(); err != nil {
		return err
	}
	for _, d := range deployments.Items {
		switch d.Name {
		case "dns-autoscaler":
			n.Autoscaled = true
		case "coredns":
			l.CoreDNS = podVersion(d.Spec.Template.Spec)
			n.MountsUpstreams = slices.ContainsFunc(d.Spec.Template.Spec.Volumes, IsUpstreamVolume)
			if labels := d.Spec.Selector.MatchLabels; len(labels) == 1 && labels["k8s-app"] != "" && len(d.Spec.Selector.MatchExpressions) == 0 {
				n.DNSApp = labels["k8s-app"]
			} else {
				n.OtherDNS = "the Deployment coredns, which selects its pods by other labels"
			}
		}
	}
	if apierrors.IsNotFound(err) {
		if service, err = l.API.CoreV1().Services(system).Get(ctx, "kube-dns", metav1.GetOptions{}); err == nil {
			n.OtherDNS = "the Service kube-dns"
		}
	}
	l.Settings.DNSServiceIP, _ = netip.ParseAddr(service.Spec.ClusterIP)
	return kube.IgnoreNotFound(err)
}

// podResolvers returns what a surveyed host's kubelet gives to pods.
func (s *Survey) podResolvers(host string) []netip.Addr {
	var kubelet struct {
		ClusterDNS []netip.Addr `json:"clusterDNS"`
	}
	if h := s.Host(host); h.Reachable() {
		_ = yaml.Unmarshal(h.kubeletConfig, &kubelet) // a host without the file has none
	}
	return kubelet.ClusterDNS
}
