package network

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// RangesOf returns a Node's pod range of each IP family.
func RangesOf(node *corev1.Node) (ranges []netip.Prefix, _ error) {
	written := node.Spec.PodCIDRs
	if len(written) == 0 { // before 1.16
		written = []string{node.Spec.PodCIDR}
	}
	for _, text := range written {
		p, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, kube.ErrNoPodRange
		}
		ranges = append(ranges, p)
	}
	return ranges, nil
}

// Listed returns ranges as they stand in a sentence.
func Listed(ranges []netip.Prefix) string {
	var texts []string
	for _, p := range ranges {
		texts = append(texts, p.String())
	}
	return strings.Join(texts, " and ")
}

// WithRanges returns the steps that wait until h's Node has its pod ranges, and then plan the step that is made from them.
func WithRanges(g *graph.Builder, h *spec.Host, step func([]netip.Prefix) engine.Step) []engine.Step {
	ranges := func(ctx context.Context) ([]netip.Prefix, error) {
		node, err := g.API.Node(ctx, h.NodeName)
		if err != nil {
			return nil, err
		}
		return RangesOf(node)
	}
	assigned := engine.Until("the node's pod range", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		_, err := ranges(ctx)
		return err
	})
	return graph.Do(assigned, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		has, err := ranges(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", engine.ErrPending, err)
		}
		return step(has).Plan(ctx, host)
	}))
}

// Marks are the labels and annotations from which a plugin reads one node's settings.
type Marks struct{ Labels, Annotations map[string]string }

// Mark returns the step that gives h's Node the Marks that its plugin has stored in h, and takes off those that it no longer has.
func Mark(g *graph.Builder, h *spec.Host) engine.Step {
	m := spec.Part[Marks](h)
	edit := func(node *corev1.Node) {
		kube.SetLabels(node, layout.MarkPrefix+"network-labels", m.Labels)
		kube.SetAnnotations(node, layout.MarkPrefix+"network-annotations", m.Annotations)
	}
	return g.API.EditNode(h.NodeName, "set the routing of "+h.NodeName, edit, func(node *corev1.Node) (text string) {
		for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
			text += fmt.Sprintf("label %s=%s\n", key, node.Labels[key])
		}
		for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
			if !strings.Contains(key, "password") {
				text += fmt.Sprintf("annotation %s=%s\n", key, node.Annotations[key])
			}
		}
		return text
	})
}

// RestartAgent deletes the plugin's pod on h.
func RestartAgent(ctx context.Context, api *kube.API, agent string, h *spec.Host) error {
	own := metav1.ListOptions{LabelSelector: "k8s-app=" + agent, FieldSelector: "spec.nodeName=" + h.NodeName}
	return api.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, own)
}
