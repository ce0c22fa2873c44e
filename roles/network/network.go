// Package network connects the pods of all nodes. flannel is defined here; every other plugin is its publisher's, as an add-on.
package network

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Addons returns the plugin, if spray manages it as an add-on.
func Addons(c *spec.Cluster) []addon.Addon {
	n := c.Network
	a := addon.Addon{Name: n.Plugin, Namespace: metav1.NamespaceSystem, Files: n.Files, Chart: n.Chart, Images: n.Images, Adopt: n.Adopt, Early: true, Lasting: true}
	switch n.Plugin {
	case "calico":
		a.Signs, a.RollOnConfig, a.Adjust = []string{"calico/node"}, true, func(o *addon.Objects) { adjustCalico(o, c) }
	case "cilium":
		a.Signs = []string{"cilium/cilium"}
		// Hubble tolerates no taint, so it may have nowhere to run.
		a.Awaits = func(_, name string) bool { return name == "cilium" || name == "cilium-operator" }
	case "weave":
		a.Signs, a.RollOnConfig, a.Adjust = []string{"weaveworks/weave-kube"}, true, func(o *addon.Objects) { adjustWeave(o, n.Weave) }
	case "custom_cni":
		a.Name, a.Namespace = cmp.Or(n.Release, "custom-cni"), n.Namespace
	default:
		return nil
	}
	return []addon.Addon{a}
}

// NodeImages are those that the add-on runs on every node.
func NodeImages(c *spec.Cluster) []string {
	switch n := c.Network; n.Plugin {
	case "calico":
		return []string{n.Calico.CNIImage, n.Calico.NodeImage}
	case "cilium":
		return []string{n.Images[0]}
	case "weave":
		return []string{n.Weave.KubeImage, n.Weave.NPCImage}
	}
	return nil
}

// Claimed adds to the steps that apply a plugin the one that records it as spray's. A new plugin is recorded
// first, so that half of one is finished; another's last, so that an adoption that is refused leaves no trace.
func Claimed(c *spec.Cluster, api *kube.API, apply []engine.Step) []engine.Step {
	claim := []engine.Step{api.Objects(fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system}, data: {plugin: %s}}\n",
		layout.PluginRecord, c.Network.Plugin))}
	if c.Network.Adopt {
		return slices.Concat(apply, claim)
	}
	return slices.Concat(claim, apply)
}

// agents are the k8s-app labels of each plugin's pod on a node.
var agents = map[string]string{"flannel": app, "calico": calicoNode, "cilium": "cilium", "weave": weaveNet}

// Ready returns the steps that wait for the plugin's pod on h, where spray knows which that is.
func Ready(c *spec.Cluster, api *kube.API, h *spec.Host) []engine.Step {
	label, known := agents[c.Network.Plugin]
	// Until it has been applied, which in an upgrade comes last, another's copy may have other labels.
	if !known || c.Network.Adopt {
		return nil
	}
	return []engine.Step{(&kube.Pods{API: api, App: label, Node: h.NodeName}).Ready(c.StartTimeout)}
}

const weaveNet = "weave-net"

func adjustWeave(o *addon.Objects, w spec.Weave) {
	o.Image("weaveworks/weave-kube", w.KubeImage)
	o.Image("weaveworks/weave-npc", w.NPCImage)
	addon.Set(o, "DaemonSet", weaveNet, weaveNet, "spec", "template", "metadata", "labels", "k8s-app")
	// Some releases ask for the tag latest, and with it a pull at each start.
	o.Pod(weaveNet, func(pod *corev1.PodSpec) { setPullPolicy(pod, string(corev1.PullIfNotPresent)) })
	o.Container(weaveNet, "weave", func(c *corev1.Container) {
		addon.SetEnv(c, "IPALLOC_RANGE", w.Range.String())
		addon.SetEnv(c, "CHECKPOINT_DISABLE", "1") // nobody answers that check for new versions
		if w.MTU > 0 {
			addon.SetEnv(c, "WEAVE_MTU", strconv.Itoa(w.MTU))
		}
		if w.Password != "" {
			secret := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: weaveNet}, Key: "password"}
			c.Env = append(c.Env, corev1.EnvVar{Name: "WEAVE_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: secret}})
		}
	})
	if w.Password != "" {
		addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "Secret", Namespace: metav1.NamespaceSystem, Name: weaveNet},
			corev1.Secret{Data: map[string][]byte{"password": []byte(w.Password)}})
	}
}

func setPullPolicy(pod *corev1.PodSpec, policy string) {
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			list[i].ImagePullPolicy = corev1.PullPolicy(policy)
		}
	}
}
