package survey

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
)

// pluginSigns are what the name of a plugin's DaemonSet begins with, and a word in the name of its file in CNIConfigDir.
var pluginSigns = []struct{ plugin, daemonSet, file string }{
	{"flannel", "kube-flannel", "flannel"}, {"calico", "calico-node", "calico"}, {"cilium", "cilium", "cilium"}, {"weave", "weave-net", "weave"},
	{"canal", "canal", "canal"}, {"kube-router", "kube-router", "kuberouter"}, {"kube-ovn", "kube-ovn-cni", "kube-ovn"}, {"contiv", "contiv-netplugin", "contiv"},
	{"antrea", "antrea-agent", "antrea"}, {"kindnet", "kindnet", "kindnet"},
}

// IsOwnFlannel tells spray's flannel from Kubespray's, which has the same name.
func IsOwnFlannel(set *appsv1.DaemonSet) bool {
	return set.Name == "kube-flannel" && metav1.HasAnnotation(set.Spec.Template.ObjectMeta, layout.InputsMark)
}

// PluginOf returns the plugin that a DaemonSet belongs to, or "".
func PluginOf(set *appsv1.DaemonSet) string {
	for _, sign := range pluginSigns {
		if set.Spec.Template.Spec.HostNetwork && (set.Name == sign.daemonSet || strings.HasPrefix(set.Name, sign.daemonSet+"-")) {
			return sign.plugin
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
		if plugin == "flannel" {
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

// PluginOfFile returns "" for a file that connects no pods.
func PluginOfFile(name string) string {
	has := func(word string) bool { return strings.Contains(name, word) }
	if !slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name)) || slices.ContainsFunc([]string{"loopback", "podman", "nerdctl", "crio"}, has) {
		return ""
	}
	for _, sign := range pluginSigns {
		if has(sign.file) {
			return sign.plugin
		}
	}
	return "the network plugin of " + path.Join(layout.CNIConfigDir, name)
}

// settleNetwork completes what the API has told with what a control plane shows.
// The plugin is another's where none is spray's, and the cluster or that host has one.
func (l *Live) settleNetwork(s *Survey, plane *Host, onDisk []string) {
	live, n := l.Settings, &l.Settings.Network
	n.Kubernetes, n.Resolvers = plane.planeVersion(), s.podResolvers
	n.MountsUpstreams = (n.MountsUpstreams || n.DNSApp == "") && (n.Cache.MountsUpstreams || !n.Cache.IP.IsValid()) && (n.MountsUpstreams || n.Cache.MountsUpstreams)
	if asked := s.podResolvers(plane.Name); l.APIErr != nil && !n.Cache.IP.IsValid() && len(asked) > 0 && asked[0].IsLinkLocalUnicast() {
		n.Cache.IP = asked[0]
	}
	if own := l.recordedPlugin; own != "" {
		live.NetworkPlugin = own
		n.Others = slices.DeleteFunc(n.Others, func(other string) bool { return other == own || own == "custom_cni" })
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
