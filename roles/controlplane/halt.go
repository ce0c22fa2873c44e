package controlplane

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// findProcesses sets $pids. The test of the network spares a workload that is another cluster's control plane.
const findProcesses = `pids=
for f in $(grep -lsxE 'kube-(apiserver|controller|scheduler)' /proc/[0-9]*/comm); do
	p=${f%/*}
	[ ! "$p/ns/net" -ef /proc/self/ns/net ] || pids="$pids ${p#/proc/}"
done
`

// Halt returns the steps that end the three pods at once, so that only Pods starts them again.
// It needs neither etcd nor a kubelet, without which they would not end in good time.
func Halt(m spec.Machine) []engine.Step {
	var manifests steps.Purge
	for _, name := range []string{release.APIServer, release.ControllerManager, release.Scheduler} {
		manifest := layout.ManifestFile(m.Paths, name)
		manifests.Paths = append(manifests.Paths, manifest, steps.LastGood(manifest))
	}
	kill := engine.Change{Summary: "stop the control plane", Apply: func(ctx context.Context, host engine.Target) error {
		return engine.Await(ctx, "the control plane to stop", time.Minute, func(ctx context.Context) error {
			pids, err := host.Run(ctx, engine.Command{Script: findProcesses + `[ -z "$pids" ] || kill -9 $pids 2>/dev/null; echo $pids`})
			if pids = strings.TrimSpace(pids); err == nil && pids != "" {
				return fmt.Errorf("the processes %s are still there", pids)
			}
			return err
		})
	}}
	return []engine.Step{manifests, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		pids, err := host.Query(ctx, engine.Command{Script: findProcesses + "echo $pids"})
		if err != nil || strings.TrimSpace(pids) == "" {
			return nil, err
		}
		return []engine.Change{kill}, nil
	})}
}
