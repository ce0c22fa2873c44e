package health

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/release"
)

// StaticPod is one that a host should be running.
type StaticPod struct {
	Name, Manifest string
	Probe          func(context.Context) error
	Log            func(context.Context) string
	// NeedsAPI says that it ends when it loses its API server, and so is not to blame while that is down.
	NeedsAPI bool
}

// Pod adds the check that a static pod has its manifest, and serves.
func (e *Exam) Pod(pod StaticPod) { e.pods = append(e.pods, pod) }

// ErrNotListening is a probe's answer where nothing takes its connection.
var ErrNotListening = errors.New("it does not listen")

func (e *Exam) staticPods(ctx context.Context) (found []Finding, _ error) {
	pods := e.pods
	if len(pods) == 0 {
		return nil, nil
	}
	var manifests []string
	for _, pod := range pods {
		manifests = append(manifests, pod.Manifest)
	}
	var present map[string]engine.Stamp
	var looking errgroup.Group
	looking.Go(func() (err error) { present, err = e.Has.Target.Stat(ctx, manifests...); return err })
	faults := parallel.Map(0, pods, func(pod StaticPod) error {
		ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
		defer cancel()
		return pod.Probe(ctx)
	})
	if err := looking.Wait(); err != nil {
		return nil, err
	}
	api := slices.IndexFunc(pods, func(pod StaticPod) bool { return pod.Name == release.APIServer })
	for i, pod := range pods {
		_, own := e.Has.Started[pod.Name]
		switch {
		case present[pod.Manifest] == "":
			way := Runs(ClusterCommand, "%s writes it again")
			if !own && e.Has.NotTakenOver() {
				way = Remedy{Advice: "put it back, or have `spray cluster` take the cluster over and write it"}
			}
			found = append(found, e.Problem(pod.Name, fmt.Sprintf("has no %s, since %s is gone", pod.Name, pod.Manifest), way))
		case faults[i] != nil && (!pod.NeedsAPI || api >= 0 && faults[api] == nil):
			found = append(found, e.PodProblem(ctx, pod, faults[i]))
		}
	}
	return found, nil
}

// PodProblem describes a static pod that does not serve.
func (e *Exam) PodProblem(ctx context.Context, pod StaticPod, fault error) Finding {
	name := pod.Name
	way := Remedy{Advice: "mend what its log names, and the kubelet starts it again within five minutes"}
	if _, own := e.Has.Started[name]; own {
		way = Runs(ClusterCommand, "%s puts back its files and starts it; any other cause that its log names must be mended first")
	}
	if name == release.APIServer && !e.Live.Etcd.HasQuorum() {
		way = Remedy{Advice: "it needs etcd"}
	}
	f := Problem(e.Has.Name, name, fmt.Sprintf("%s on %s does not serve: %v", name, e.Has.Name, fault), way)
	// One that has lost its lease in another host's restart, or its API server in a boot, is back within seconds.
	f.Log, f.Starting = CauseIn(pod.Log(ctx)), e.Live.APIErr == nil && name != release.APIServer
	return f
}
