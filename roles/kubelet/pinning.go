package kubelet

import (
	"context"
	"encoding/json"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// NeedsDrain reports whether h's node must be emptied before its kubelet takes its new settings: they
// leave less room for pods, which the kubelet would then reject, or assign CPUs or memory anew.
func NeedsDrain(ctx context.Context, host engine.Observer, h *spec.Host) (bool, error) {
	good, written, err := Stored(ctx, host, h.Paths)
	if err != nil || written.InForce == nil {
		return false, err
	}
	if Wanted(h).InForce.Shrinks(good.InForce) {
		return true, nil
	}
	stale, err := staleState(ctx, host, h, good, written)
	return len(stale) > 0, err
}

// staleState returns the files in which h's kubelet has saved which pod has which CPUs or memory, if it would
// not start on them with its new settings. They may be deleted only once the node is drained.
func staleState(ctx context.Context, host engine.Observer, h *spec.Host, good, written Snapshot) (stale []string, err error) {
	if written.InForce == nil {
		return nil, nil
	}
	wanted := Wanted(h).InForce.Pinnings()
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
}

func (p process) Restart() engine.Command {
	restart := p.Unit.Restart()
	if len(p.stale) > 0 {
		restart.Script = engine.Sh("systemctl stop %s; rm -f ", string(p.Unit)).Script + engine.QuoteAll(p.stale) + "\n" + restart.Script
	}
	return restart
}
