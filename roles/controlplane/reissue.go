package controlplane

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
)

// restartOwed exists from before the first new certificate of an inherited control plane until its pods have restarted.
const restartOwed = steps.StateDir + "/controlplane-owed"

// RunsInheritedPods reports whether any of the host's three pods runs from a manifest that spray did not write.
func RunsInheritedPods(has *survey.Host) bool {
	return has.APIServer != nil && slices.ContainsFunc(threePods, func(pod string) bool {
		_, begun := has.Started[pod]
		return !begun
	})
}

// Reissue returns the step that renews the certificates of such a host, and restarts its pods. No setting changes.
func (r Steps) Reissue(has *survey.Host) engine.Step {
	reissue := certfile.Reissue{
		CAs: []pki.Pair{r.Keys.Cluster, r.Keys.FrontProxy, r.Keys.Etcd}, Validity: r.Cluster.CertValidity, Pairs: has.APIServerPairs(),
		Kubeconfigs: []string{
			path.Join(has.Paths.Config, "admin.conf"), path.Join(has.Paths.Config, "super-admin.conf"),
			path.Join(kubeadmDir, "controller-manager.conf"), path.Join(kubeadmDir, "scheduler.conf"), rootConfig,
		},
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		own := reissue
		live, err := host.Read(ctx, restartOwed, rootConfig, own.Kubeconfigs[0])
		if err != nil {
			return nil, err
		}
		// Root's kubeconfig is renewed only while it is the administrator's. It need not have the same certificate:
		// kubeadm renews admin.conf alone, and a run may have died between the two.
		if userOf(live[rootConfig].Content) != userOf(live[own.Kubeconfigs[0]].Content) {
			own.Kubeconfigs = own.Kubeconfigs[:len(own.Kubeconfigs)-1]
		}
		writes, err := own.Plan(ctx, host)
		if _, owed := live[restartOwed]; err != nil || len(writes) == 0 && !owed {
			return nil, err
		}
		note := engine.Change{Summary: "note that the control plane must restart", Kind: engine.Bookkeeping, Apply: steps.File{Path: restartOwed}.Write}
		restart := engine.Change{Summary: "restart the control plane", Kind: engine.Disruptive, Apply: r.restartPods}
		return slices.Concat([]engine.Change{note}, writes, []engine.Change{restart}), nil
	})
}

// userOf returns the subject of the certificate that a kubeconfig has embedded, or nothing.
func userOf(kubeconfig []byte) string {
	leaf, err := pki.Leaf(pki.Client(kubeconfig).Cert)
	if err != nil {
		return ""
	}
	return leaf.Subject.String()
}

// restartPods ends the three processes, and waits for those that the kubelet starts in their place.
func (r Steps) restartPods(ctx context.Context, host engine.Target) error {
	script := findProcesses + `[ -z "$pids" ] || kill $pids 2>/dev/null
for n in 1 2 3 4 5 6 7 8 9 10; do
	left=; for p in $pids; do [ ! -d "/proc/$p/root/." ] || left="$left $p"; done
	[ -n "$left" ] || break
	sleep 1
done
[ -z "$left" ] || kill -9 $left 2>/dev/null
`
	// A pod that has been crashing on its old certificates would otherwise wait for up to five minutes.
	if r.API.Ready(ctx, host.Name(), r.Cluster.Release) != nil {
		script += "systemctl restart kubelet\n"
	}
	if _, err := host.Run(ctx, engine.Command{Script: script + ":"}); err != nil {
		return err
	}
	err := engine.Await(ctx, "the control plane", r.Cluster.StartTimeout, func(ctx context.Context) error {
		if err := r.API.Ready(ctx, host.Name(), r.Cluster.Release); err != nil {
			return err
		}
		pids, err := host.Query(ctx, engine.Command{Script: findProcesses + "echo $pids"})
		if running := len(strings.Fields(pids)); err == nil && running < len(threePods) {
			return fmt.Errorf("only %d of its three pods run", running)
		}
		return err
	})
	if err == nil {
		_, err = host.Run(ctx, engine.Sh("rm -f %s", restartOwed))
	}
	return err
}
