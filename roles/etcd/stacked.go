package etcd

import (
	"context"
	"errors"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/staticpod"
)

const (
	firstStart     = steps.Unit("etcd-first-start.service")
	firstStartFile = "/run/etcd-first-start.env"
)

// planPod runs the service as a static pod instead.
func (r Steps) planPod(ctx context.Context, host engine.Observer, h *spec.Host, s steps.Service) ([]engine.Change, error) {
	manifest, err := patched(r.manifest(h), r.Cluster.Patches)
	if err == nil {
		s.Files, err = noLooser(ctx, host, s.Files)
	}
	if err != nil {
		return nil, err
	}
	return staticpod.Pod{
		Manifest: manifest, Path: layout.ManifestFile(h.Paths, name), Port: layout.EtcdClientPort,
		Files: s.Files, Hooked: r.Inputs(h).Files, Programs: s.Programs, Healthy: s.Healthy, OneWay: s.OneWay, MayGoBack: s.MayGoBack, Timeout: s.Timeout,
	}.Plan(ctx, host)
}

// startOutside gives a member its first start as a transient unit. A pod has nowhere but its manifest
// for the list of members, where the list would stay, and let a member that lost its disk found a cluster.
func (r Steps) startOutside(h *spec.Host) engine.Step {
	settle := engine.Change{Summary: "hand etcd over to its pod", Kind: engine.Bookkeeping, Apply: func(ctx context.Context, host engine.Target) error {
		// Until it serves, its data may not name its peers.
		err := engine.Await(ctx, "the first start of etcd", r.Cluster.StartTimeout, func(ctx context.Context) error {
			if status, err := firstStart.Status(ctx, host); err == nil && !status.Running {
				return engine.Permanent(errors.New("it has ended; " + firstStart.Log(ctx, host)))
			}
			return r.Client.Serves(ctx, h.Name)
		})
		if err == nil {
			_, err = host.Run(ctx, engine.Sh("systemctl stop %s; rm -f %s", string(firstStart), firstStartFile))
		}
		return err
	}}
	start := engine.Sh(`set -e; umask 077; cat - %s > %s
systemctl reset-failed %s 2>/dev/null || :
systemd-run --quiet --unit %s --property EnvironmentFile=%s %s`,
		bootstrapFile, firstStartFile, string(firstStart), string(firstStart), firstStartFile, path.Join(h.Paths.Bin, name))
	start.Stdin = envFile(r.env(h))
	begin := steps.Run("start etcd for the first time", start)
	begin.Kind = engine.Bookkeeping

	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if status, err := firstStart.Status(ctx, host); err != nil || status.Running {
			return []engine.Change{settle}, err
		}
		changes, err := r.admission(h).Plan(ctx, host)
		if len(changes) == 0 {
			return nil, err
		}
		// A member that has lost its data still has a pod, which would compete for the ports.
		first := steps.Group{stopPod(h.Machine), Download(h).Install()}
		for _, certificate := range r.memberCertificates(h) {
			first = append(first, certificate)
		}
		prepared, err := first.Plan(ctx, host)
		return append(append(prepared, changes...), begin, settle), err
	})
}

// stopPod waits for the member's process, which outlasts its ports. One that no kubelet ends is told to.
func stopPod(m spec.Machine) engine.Step {
	manifest := layout.ManifestFile(m.Paths, name)
	find := engine.Sh(`pids=$(grep -lszxF -e %s /proc/[0-9]*/cmdline | while IFS=/ read -r _ _ p _; do
	! grep -qsx etcd "/proc/$p/comm" || echo "$p"
done)
`, "--data-dir="+m.Paths.EtcdData).Script
	return steps.Command{
		Summary: "stop etcd's pod",
		Unless:  engine.Command{Script: find + engine.Sh(`[ -z "$pids" ] && [ ! -e %s ]`, manifest).Script},
		Run: engine.Command{Script: engine.Sh("rm -f %s %s\n", manifest, steps.LastGood(manifest)).Script + `n=0
while :; do
` + find + `[ -n "$pids" ] || exit 0
n=$((n + 1))
case $n in 5) kill $pids ;; 100) kill -9 $pids ;; 200) echo "the process $pids does not end" >&2; exit 1 ;; esac
sleep 0.2
done`},
	}
}
