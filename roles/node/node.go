// Package node keeps a host's Node object: its labels and taints, and its removal.
package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

const (
	// These list what spray has set, so that it can take off what the inventory drops, and nothing else.
	labelsMark = layout.MarkPrefix + "labels"
	taintsMark = layout.MarkPrefix + "taints"
)

// Registered returns the steps that wait for h's Node, and give it its labels and taints.
// bootID tells its kubelet's reports from those of an earlier boot, or of a machine that it replaces.
func Registered(c *spec.Cluster, api *kube.API, h *spec.Host, bootID string) []engine.Step {
	registered := engine.Watch("the node to register", c.StartTimeout, api.WatchNode(h.NodeName), func(ctx context.Context, _ engine.Observer) error {
		node, err := api.Node(ctx, h.NodeName)
		if err == nil && node.Status.NodeInfo.BootID != bootID {
			err = errors.New("its kubelet has not reported since the host started")
		}
		return err
	})
	return []engine.Step{registered, Labelled(c, api, h)}
}

// Labelled returns the step that gives h's Node its labels and taints.
func Labelled(c *spec.Cluster, api *kube.API, h *spec.Host) engine.Step {
	return api.EditNode(h.NodeName, "set the labels and taints of "+h.NodeName, func(node *corev1.Node) { decorate(node, c, h) }, describe)
}

func decorate(node *corev1.Node, c *spec.Cluster, h *spec.Host) {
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
	maps.Copy(labels, Of(h).Labels)
	for _, t := range Of(h).Taints {
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	setLabels(node, labels)
	setTaints(node, taints)
	// kubeadm sets it too on a control plane, in its own spelling.
	if key := c.Release.CRISocketAnnotation; key != "" && !metav1.HasAnnotation(node.ObjectMeta, key) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, h.Runtime.Socket())
	}
}

// remark records the keys under mark, and returns those that it held and now does not.
func remark(node *corev1.Node, mark string, keys []string) (dropped []string) {
	dropped = slices.DeleteFunc(strings.Fields(node.Annotations[mark]), func(key string) bool { return slices.Contains(keys, key) })
	if delete(node.Annotations, mark); len(keys) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, mark, strings.Join(slices.Compact(slices.Sorted(slices.Values(keys))), " "))
	}
	return dropped
}

func setLabels(node *corev1.Node, labels map[string]string) {
	for _, key := range remark(node, labelsMark, slices.Collect(maps.Keys(labels))) {
		delete(node.Labels, key)
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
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
	dropped := remark(node, taintsMark, ids)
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

// Ready returns the step that waits until h's Node is Ready.
func Ready(c *spec.Cluster, api *kube.API, h *spec.Host) engine.Step {
	return engine.Watch("the node to be Ready", c.StartTimeout, api.WatchNode(h.NodeName), func(ctx context.Context, _ engine.Observer) error {
		node, err := api.Node(ctx, h.NodeName)
		if err != nil {
			return err
		}
		return kube.NodeReady(node)
	})
}

// MarkJoined returns the step that notes on h's Node that it is complete, with these endpoints.
func MarkJoined(api *kube.API, h *spec.Host, endpoints string) engine.Step {
	return api.EditNode(h.NodeName, "mark "+h.NodeName+" as joined", func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, layout.JoinedMark, endpoints)
	}, nil)
}

// JoinedWith returns the endpoints that MarkJoined has noted; it is empty for an unfinished or absent Node.
func JoinedWith(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.Annotations[layout.JoinedMark]
}
