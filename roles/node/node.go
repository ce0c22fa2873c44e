// Package node keeps a host's Node object: its labels and taints, and its removal.
package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Taint is a Node's taint.
type Taint struct{ Key, Value, Effect string }

var taints = vars.ListOf("a list of key=value:Effect", vars.ScalarOf("key=value:Effect, with the effect NoSchedule, PreferNoSchedule or NoExecute", func(s string) (Taint, bool) {
	pair, effect, _ := strings.Cut(s, ":")
	key, value, _ := strings.Cut(pair, "=")
	return Taint{key, value, effect}, len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0 &&
		slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect)
}))

var (
	nodeLabels = vars.Declare(spec.HostVars, vars.Labels, "node_labels", "", "The labels that the host's Node gets.")
	nodeTaints = vars.Declare(spec.HostVars, taints, "node_taints", "", "The taints that the host's Node gets.")
)

// Settings are what a Node is given.
type Settings struct {
	Labels map[string]string
	Taints []Taint
}

// Configure reads each node's labels and taints.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Nodes() {
		s := spec.SetPart(h.Host, Settings{Labels: nodeLabels.Get(h), Taints: nodeTaints.Get(h)})
		for i, t := range s.Taints {
			if slices.ContainsFunc(s.Taints[:i], func(o Taint) bool { return o.Key == t.Key && o.Effect == t.Effect }) {
				h.Refuse(fmt.Sprintf("has %s twice with the effect %s", t.Key, t.Effect), "keep one", nodeTaints)
			}
		}
	}
}

// Of returns the settings of h's Node.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

const (
	// These list what spray has set, so that it can take off what the inventory drops, and nothing else.
	labelsMark = layout.MarkPrefix + "labels"
	taintsMark = layout.MarkPrefix + "taints"
)

// label returns the step that gives h's Node its labels and taints.
func label(g *graph.Builder, h *spec.Host) engine.Step {
	c := g.Cluster
	edit := func(node *corev1.Node) { setLabelsAndTaints(node, c, h) }
	return g.API.EditNode(h.NodeName, "set the labels and taints of "+h.NodeName, edit, describe)
}

func setLabelsAndTaints(node *corev1.Node, c *spec.Cluster, h *spec.Host) {
	labels := map[string]string{}
	var taints []corev1.Taint
	if h.ControlPlane {
		for _, key := range c.Release.ControlPlaneLabels {
			labels[key] = ""
		}
		for _, key := range c.Release.ControlPlaneTaints {
			if !h.Worker {
				taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
			}
		}
	}
	if h.OnlyReflects {
		taints = append(taints, corev1.Taint{Key: "node-role.kubernetes.io/calico-rr", Effect: corev1.TaintEffectNoSchedule})
	}
	maps.Copy(labels, Of(h).Labels)
	for _, t := range Of(h).Taints {
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	kube.SetLabels(node, labelsMark, labels)
	setTaints(node, taints)
	setSocket(node, c, h)
}

// setSocket tells kubeadm the node's CRI socket. kubeadm sets it too on a control plane, in its own spelling, so one that is there
// stays unless it is that of a Docker which the node has left.
func setSocket(node *corev1.Node, c *spec.Cluster, h *spec.Host) {
	key := c.Release.CRISocketAnnotation
	if has := node.Annotations[key]; key != "" && (has == "" || strings.Contains(has, spec.DockerRuntime) && h.Runtime.Name != spec.DockerRuntime) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, h.Runtime.Socket())
	}
}

// NoteRuntime returns the step that has h's Node name the socket of its new runtime.
func NoteRuntime(g *graph.Builder, h *spec.Host) engine.Step {
	return g.API.EditNode(h.NodeName, "note the CRI socket of "+h.NodeName, func(node *corev1.Node) { setSocket(node, g.Cluster, h) }, nil)
}

func setTaints(node *corev1.Node, taints []corev1.Taint) {
	id := func(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }
	var ids []string
	for _, t := range taints {
		ids = append(ids, id(t))
		if i := slices.IndexFunc(node.Spec.Taints, func(has corev1.Taint) bool { return id(has) == id(t) }); i >= 0 {
			node.Spec.Taints[i].Value = t.Value
		} else {
			node.Spec.Taints = append(node.Spec.Taints, t)
		}
	}
	dropped := kube.RecordKeys(node, taintsMark, ids)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(dropped, id(t)) })
}

func describe(node *corev1.Node) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		fmt.Fprintf(&text, "label %s=%s\n", key, node.Labels[key])
	}
	for _, t := range node.Spec.Taints {
		fmt.Fprintf(&text, "taint %s\n", t.ToString())
	}
	return text.String()
}
