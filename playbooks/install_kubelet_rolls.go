package playbooks

import (
	"context"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/kubelet"
)

const (
	kubeletApprover = "kubelet/approver"
	// repinMark is on a Node that is drained for new settings of its kubelet, so that
	// the next run lifts that cordon, and not one that another command has left.
	repinMark = layout.MarkPrefix + "repinning"
)

// kubeletExtras adds what concerns all kubelets together.
func (b *builder) kubeletExtras() {
	// Control planes and workers have their own budgets. This one has a change tried on one of them all, and stops all when it fails.
	for _, name := range []string{containerd.Service, kubeletService} {
		first := &engine.Budget{Size: len(b.c.Hosts), Canary: true}
		b.amend(name, func(n *engine.Node) {
			if n.Roll != nil {
				n.Roll.Budgets = append(n.Roll.Budgets, first)
			}
		})
	}
	b.amend(kubeletService, func(n *engine.Node) {
		if h := hostIn(b.c, n.Host); n.Roll != nil && b.live.Nodes[h.NodeName] != nil {
			drain, uncordon := b.drainForSettings(h)
			n.Roll.Before, n.Roll.After = append(n.Roll.Before, drain), append(n.Roll.After, uncordon)
		}
	})
	b.servingCertificates()
}

// drainForSettings returns the steps around a kubelet's restart that empty the node, if its new settings need that.
func (b *builder) drainForSettings(h *spec.Host) (drain, uncordon engine.Step) {
	var marked atomic.Bool
	marked.Store(metav1.HasAnnotation(b.live.Nodes[h.NodeName].ObjectMeta, repinMark))
	mark := bookkeeping(b.api.EditNode(h.NodeName, "note why "+h.NodeName+" is drained", func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, repinMark, "true")
	}, nil))
	unmark := bookkeeping(b.api.EditNode(h.NodeName, "forget why "+h.NodeName+" was drained", func(n *corev1.Node) { delete(n.Annotations, repinMark) }, nil))
	drain = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if needed, err := kubelet.NeedsDrain(ctx, host, h); err != nil || !needed {
			return nil, err
		}
		marked.Store(true)
		return steps.Group{mark, b.api.Drain(h.NodeName, b.c.Rollout.Drain)}.Plan(ctx, host)
	})
	uncordon = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if !marked.Load() {
			return nil, nil
		}
		return steps.Group{b.api.Uncordon(h.NodeName), unmark}.Plan(ctx, host)
	})
	return drain, uncordon
}

func bookkeeping(step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		for i := range changes {
			changes[i].Kind = engine.Bookkeeping
		}
		return changes, err
	})
}

// servingCertificates lets the kubelets that rotate theirs have them approved by any control plane.
func (b *builder) servingCertificates() {
	nodes := surveyed(b.c.Nodes())
	approved := func(h *spec.Host) bool { return h.Kubelet.RotateServing && b.c.ControlPlane.ApproveServing }
	b.amend(nodeRegistered, func(n *engine.Node) {
		if h := hostIn(b.c, n.Host); approved(h) {
			n.Steps = append(n.Steps, b.kubelet.Allowed(h))
		}
	})
	for _, h := range surveyed(b.c.ControlPlanes()) {
		switch {
		case slices.ContainsFunc(nodes, approved):
			b.add(kubeletApprover, h.Name, kubeletTags, do(b.kubelet.Approver(h)), engine.After(planeConfig), engine.After(tools))
		case len(nodes) == len(b.c.Nodes()) || !b.c.ControlPlane.ApproveServing: // else one that was not asked may need it
			b.add(kubeletApprover, h.Name, kubeletTags, do(kubelet.RemoveApprover(h.Machine)))
		}
	}
}
