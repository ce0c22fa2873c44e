package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/runtime"
	"github.com/spray/spray/roles/staticpod"
)

// sandbox is a pod as crictl lists it.
type sandbox struct {
	ID          string
	Metadata    struct{ Name, Namespace string }
	Annotations map[string]string
}

func readySandboxes(ctx context.Context, host engine.Observer, h *spec.Host) ([]sandbox, error) {
	out, err := host.Query(ctx, engine.Command{Script: runtime.Crictl(h, "10s") + " pods --state ready --output json"})
	if err != nil {
		return nil, err
	}
	var list struct{ Items []sandbox }
	err = json.Unmarshal([]byte(out), &list)
	return list.Items, err
}

// keepsPods returns the check that a restarted containerd has found the pods that run now.
// With new settings some may end meanwhile, but not all. A new version comes with a drain, and may not know the old one's shims.
func keepsPods(ctx context.Context, host engine.Observer, h *spec.Host) func(context.Context) error {
	replaced, _ := host.Stat(ctx, steps.LastGood(path.Join(h.Paths.Bin, "containerd"))) // a broken link fails the restart
	before, _ := readySandboxes(ctx, host, h)
	if len(before) == 0 {
		return nil
	}
	return func(ctx context.Context) error {
		now, err := readySandboxes(ctx, host, h)
		if err != nil {
			return err
		}
		lost := slices.DeleteFunc(slices.Clone(before), func(old sandbox) bool {
			return slices.ContainsFunc(now, func(s sandbox) bool { return s.ID == old.ID })
		})
		if len(lost) == len(before) && len(replaced) == 0 {
			return engine.Permanent(errors.New("it has lost the pods that were running"))
		}
		return staticPodsAreBack(ctx, host, h, lost, now)
	}
}

// staticPodsAreBack fails until the kubelet has replaced each static pod whose sandbox is lost.
//
// On cgroup v1, containerd 1.7 can take a running sandbox for a leaked one as it starts. The pod's containers run on, and look
// healthy, until the kubelet ends them a moment later. By then the next node's API server or etcd member might be stopping too.
func staticPodsAreBack(ctx context.Context, host engine.Observer, h *spec.Host, lost, now []sandbox) error {
	for _, old := range lost {
		if !staticpod.Is(old.Annotations) {
			continue
		}
		runs := "false"
		if i := slices.IndexFunc(now, func(s sandbox) bool { return s.Metadata == old.Metadata }); i >= 0 {
			runs = runtime.Crictl(h, "10s") + engine.Sh(" ps --quiet --pod %s | grep -q .", now[i].ID).Script
		}
		// A kubelet that is stopped replaces nothing.
		_, err := host.Query(ctx, engine.Command{Script: runs + " || ! systemctl is-active --quiet kubelet"})
		if errors.As(err, new(*engine.ExitError)) {
			return fmt.Errorf("the pod %s has not started again yet", old.Metadata.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}
