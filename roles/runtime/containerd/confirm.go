package containerd

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/runtime"
)

// keepsPods returns the check that a containerd with new settings has found the pods that run now.
// Some may end meanwhile, but not all. A new version comes with a drain, and may not know the old one's shims.
func keepsPods(ctx context.Context, host engine.Observer, h *spec.Host) func(context.Context) error {
	ready := func(ctx context.Context) ([]string, error) {
		out, err := host.Query(ctx, engine.Command{Script: runtime.Crictl(h, "10s") + " pods --quiet --state ready"})
		return strings.Fields(out), err
	}
	replaced, _ := host.Stat(ctx, steps.LastGood(path.Join(h.Paths.Bin, "containerd"))) // a broken link fails the restart
	before, _ := ready(ctx)
	if len(before) == 0 || len(replaced) > 0 {
		return nil
	}
	return func(ctx context.Context) error {
		now, err := ready(ctx)
		if err == nil && !slices.ContainsFunc(before, func(pod string) bool { return slices.Contains(now, pod) }) {
			return engine.Permanent(errors.New("it has lost the pods that were running"))
		}
		return err
	}
}

// fixed returns the snapshotter that a host's containerd is configured with, if its file says.
func fixed(ctx context.Context, host engine.Observer, h *spec.Host) ([]survey.FixedSetting, error) {
	files, err := host.Read(ctx, configFile)
	config := configSettings(files[configFile].Content)
	return []survey.FixedSetting{{Name: snapshotter.Name, Has: cmp.Or(config["snapshotter"], config["containerd.snapshotter"]), Wanted: Of(h).Snapshotter}}, err
}
