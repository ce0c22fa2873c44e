// Package multus installs Multus from its publisher's manifest, beside the network plugin.
package multus

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/network"
)

// Addon is Multus, in its thin form.
var Addon = addons.Builtin{Publication: files, On: network.Multus.Get, Describe: describe}

const (
	imagePath = "k8snetworkplumbingwg/multus-cni"
	daemonSet = "kube-multus-ds"
)

var (
	files = addons.Publish("multus", "multus", spec.RawGitHubURL, addons.Fits{21: "4.2.2"}, imagePath+"/%s/deployments/multus-daemonset.yml")
	image = network.ImageVars("multus", imagePath, spec.GitHubRepo.Name)

	isolation = vars.Declare(spec.PluginVars, vars.Boolean, "multus_namespace_isolation", "false",
		"Let a pod use only the NetworkAttachmentDefinitions of its own namespace, and those of `default`.")
)

func init() {
	network.AddTraces(network.Traces{
		Configs: []string{"00-multus.conf", "00-multus.conflist"},
		Files:   []string{layout.CNIConfigDir + "/multus.d", "/opt/cni/bin/multus", "/opt/cni/bin/passthru", "/var/lib/cni/multus"},
	})
	vars.Ignored(`multus_conf_file=auto multus_cni_conf_dir_host=/etc/cni/net.d multus_cni_bin_dir_host=/opt/cni/bin multus_cni_run_dir_host=/run
		multus_cni_conf_dir=/host/etc/cni/net.d multus_cni_bin_dir=/host/opt/cni/bin multus_cni_run_dir=/host/run
		multus_kubeconfig_file_host=/etc/cni/net.d/multus.d/multus.kubeconfig`, "",
		"Multus uses the CNI directories that containerd does, and makes its configuration from the network plugin's", "change its DaemonSet with addons_patches")
}

func describe(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	name, isolated := image.Get(r, spec.GitHubRepo.Get(r)+"/"+imagePath, v.String()), isolation.Get(r)
	// Its configuration stays on the nodes, and without its service account no pod would start. So it is never pruned.
	return addon.Addon{Namespace: metav1.NamespaceSystem, Signs: []string{imagePath}, Lasting: true, Adjust: func(o *addon.Objects) {
		o.Image(imagePath, name) // the manifest names a snapshot
		o.Pod(daemonSet, func(pod *corev1.PodSpec) {
			network.SetPullPolicy(pod, c.Images.PullPolicy)
			pod.PriorityClassName = "system-node-critical"
		})
		o.Container(daemonSet, "kube-multus", func(main *corev1.Container) {
			addon.SetFlag(main, "namespace-isolation", strconv.FormatBool(isolated))
		})
	}}, true
}
