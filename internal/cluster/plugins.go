package cluster

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

// CNIConfigDir is where the runtime finds the pods' network.
const CNIConfigDir = "/etc/cni/net.d"

// pluginSigns are what the name of a plugin's DaemonSet begins with, and a word in the name of its file in CNIConfigDir.
var pluginSigns = []struct{ plugin, daemonSet, file string }{
	{"flannel", "kube-flannel", "flannel"}, {"calico", "calico-node", "calico"}, {"cilium", "cilium", "cilium"}, {"weave", "weave-net", "weave"},
	{"canal", "canal", "canal"}, {"kube-router", "kube-router", "kuberouter"}, {"kube-ovn", "kube-ovn-cni", "kube-ovn"}, {"contiv", "contiv-netplugin", "contiv"},
	{"antrea", "antrea-agent", "antrea"}, {"kindnet", "kindnet", "kindnet"},
}

// isOwnFlannel tells spray's flannel from Kubespray's, which has the same name.
func isOwnFlannel(set *appsv1.DaemonSet) bool {
	return set.Name == "kube-flannel" && metav1.HasAnnotation(set.Spec.Template.ObjectMeta, InputsMark)
}

// pluginOf returns the plugin that a DaemonSet belongs to, or "".
func pluginOf(set *appsv1.DaemonSet) string {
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
	out, _ := h.Target.Query(ctx, engine.Sh(`for f in %s/*; do [ ! -e "$f" ] || echo "${f##*/}"; done`, CNIConfigDir)) // silence shows no plugin
	var plugins []string
	for _, name := range strings.Fields(out) {
		plugin := pluginOfFile(name)
		if plugin == "flannel" {
			ledger, _ := steps.ReadLedger(ctx, h.Target) // without it, the file counts as another's
			if slices.Contains(slices.Concat(ledger.Created, ledger.Replaced), path.Join(CNIConfigDir, name)) {
				continue
			}
		}
		if plugin != "" && !slices.Contains(plugins, plugin) {
			plugins = append(plugins, plugin)
		}
	}
	return plugins
}

// pluginOfFile returns "" for a file that connects no pods.
func pluginOfFile(name string) string {
	has := func(word string) bool { return strings.Contains(name, word) }
	if !slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name)) || slices.ContainsFunc([]string{"loopback", "podman", "nerdctl", "crio"}, has) {
		return ""
	}
	for _, sign := range pluginSigns {
		if has(sign.file) {
			return sign.plugin
		}
	}
	return "the network plugin of " + path.Join(CNIConfigDir, name)
}

// settlePlugin says that the plugin is another's, where none is spray's and the cluster or a host shows one.
func (l *Live) settlePlugin(onDisk []string) {
	if l.Settings.NetworkPlugin != "" {
		return
	}
	if len(l.OtherPlugins) == 0 {
		l.OtherPlugins = onDisk
	}
	if len(l.OtherPlugins) > 0 {
		l.Settings.NetworkPlugin = "cni"
	}
}
