package kubelet

import (
	"context"
	"encoding/json"
	"path"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/staticpod"
)

// drainForSettings returns the steps around a kubelet's restart that empty the node, if its new settings need that.
func drainForSettings(g *graph.Builder, h *spec.Host) (drain, uncordon engine.Step) {
	var marked atomic.Bool
	marked.Store(metav1.HasAnnotation(g.Live.Nodes[h.NodeName].ObjectMeta, layout.RepinMark))
	mark := graph.OfKind(engine.Bookkeeping, g.API.EditNode(h.NodeName, "note why "+h.NodeName+" is drained", func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, layout.RepinMark, "true")
	}, nil))
	unmark := graph.OfKind(engine.Bookkeeping, g.API.EditNode(h.NodeName, "forget why "+h.NodeName+" was drained", func(n *corev1.Node) { delete(n.Annotations, layout.RepinMark) }, nil))
	drain = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if needed, err := needsDrain(ctx, host, h); err != nil || !needed {
			return nil, err
		}
		marked.Store(true)
		return steps.Group{mark, g.API.Drain(h.NodeName, g.Cluster.Rollout.Drain)}.Plan(ctx, host)
	})
	isMarked := func(context.Context, engine.Observer) (bool, error) { return marked.Load(), nil }
	return drain, graph.When(isMarked, steps.Group{g.API.Uncordon(h.NodeName), unmark})
}

// needsDrain reports whether h's node must be emptied before its kubelet takes its new settings: they leave less room for pods, which
// the kubelet would then reject, or assign CPUs or memory anew.
func needsDrain(ctx context.Context, host engine.Observer, h *spec.Host) (bool, error) {
	good, written, err := storedSnapshots(ctx, host, h.Paths)
	if err != nil || written.InForce == nil {
		return false, err
	}
	if wantedSnapshot(h).InForce.Shrinks(good.InForce) {
		return true, nil
	}
	stale, err := staleState(ctx, host, h, good, written)
	return len(stale) > 0, err
}

// staleState returns the files in which h's kubelet has saved which pod has which CPUs or memory, if it would
// not start on them with its new settings. They may be deleted only once the node is drained.
func staleState(ctx context.Context, host engine.Observer, h *spec.Host, good, written snapshot) (stale []string, err error) {
	if written.InForce == nil {
		return nil, nil
	}
	wanted := wantedSnapshot(h).InForce.Pinnings()
	var paths []string
	for _, p := range wanted {
		paths = append(paths, path.Join(layout.KubeletDir, p.StateFile))
	}
	files, err := host.Read(ctx, paths...)
	for i, want := range wanted {
		var saved struct {
			Policy string `json:"policyName"`
		}
		other := json.Unmarshal(files[paths[i]].Content, &saved) == nil && saved.Policy != want.Policy
		if other || good.InForce.Pinnings()[i] != want || written.InForce.Pinnings()[i] != want {
			stale = append(stale, paths[i])
		}
	}
	return stale, err
}

// process is the kubelet's unit, which starts without the stale files. So does a rollback, which runs the same script.
type process struct {
	steps.Unit
	stale []string
	// handover is the script of runtime.Handover.
	handover string
	// endsPods says that the static pods end before the new kubelet starts.
	endsPods bool
}

// Restart returns the unit's restart. The other runtime's pods are ended first, and the stale files deleted.
func (p process) Restart() engine.Command {
	restart := p.Unit.Restart()
	if len(p.stale) > 0 {
		restart.Script = engine.Sh("systemctl stop %s; rm -f ", string(p.Unit)).Script + engine.QuoteAll(p.stale) + "\n" + restart.Script
	}
	if p.endsPods {
		restart.Script = engine.Sh("systemctl stop %s\n", string(p.Unit)).Script + staticpod.EndAll + restart.Script
	}
	restart.Script = p.handover + restart.Script
	return restart
}
