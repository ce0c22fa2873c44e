package fromdocker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/runtime"
	"github.com/spray/spray/roles/runtime/containerd"
)

// images returns the steps that give containerd what the node will start first, while its pods still run on Docker.
// The pulls show that containerd reaches the registries, before any pod depends on that.
func images(g *graph.Builder, h *spec.Host) []engine.Step {
	s := g.Supplies(h)
	own := slices.Concat(s.First, s.Managers, s.Daemons)
	plan := func(step func(copied, pulled []string) engine.Step) engine.Step {
		return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			present, err := runtime.ListImages(ctx, host, h)
			if err != nil {
				return nil, err
			}
			pods, err := allPods(ctx, g)
			if err != nil {
				return nil, err
			}
			inDocker, err := dockerImages(ctx, host)
			if err != nil {
				return nil, err
			}
			copied, pulled := sortImages(h, own, pods, inDocker, h.Downloads.Supply != nil || h.Downloads.SkipImages || g.Skips(graph.DownloadsGate))
			return step(slices.DeleteFunc(copied, func(name string) bool { return present[name] }), pulled).Plan(ctx, host)
		})
	}
	all := graph.Do(plan(func(copied, _ []string) engine.Step { return copyImages(h, copied) }))
	if h.IsSentImages() {
		return append(all, download.Pull(g, h, own...))
	}
	return append(all, graph.OnError(plan(func(_, pulled []string) engine.Step { return download.Pull(g, h, pulled...) }), func(_ context.Context, _ engine.Target, err error) error {
		return fmt.Errorf("%w\n(to take such images from Docker instead: --skip-gate %s)", err, graph.DownloadsGate)
	}))
}

// dockerImages returns the images that Docker has by a tag, and for each whether it came from a registry.
func dockerImages(ctx context.Context, host engine.Observer) (map[string]bool, error) {
	out, err := host.Query(ctx, engine.Command{Script: `timeout 60 docker images --digests --format '{{.Repository}}:{{.Tag}} {{.Digest}}'`})
	pulled := map[string]bool{}
	for line := range strings.Lines(out) {
		if name, digest, _ := strings.Cut(strings.TrimSpace(line), " "); !strings.Contains(name, "<none>") {
			name = bundle.Canonical(name)
			pulled[name] = pulled[name] || strings.HasPrefix(digest, "sha256:")
		}
	}
	return pulled, err
}

// sortImages decides how containerd gets spray's own images, and those of the pods that stay on h through a drain. An image is
// copied from Docker where a pull cannot work: it came from no registry, or it needs a pod's Secret. One that came from no
// registry is copied for any pod of the cluster, which could start nowhere else. With offline, all that Docker has is copied.
func sortImages(h *spec.Host, own []string, pods []corev1.Pod, inDocker map[string]bool, offline bool) (copied, pulled []string) {
	add := func(image string, stays, secret bool) {
		name := bundle.Canonical(image)
		switch fromRegistry, has := inDocker[name]; {
		case has && (!fromRegistry || stays && (secret || offline)):
			copied = append(copied, name)
		case stays && !secret:
			pulled = append(pulled, name)
		}
	}
	for _, image := range own {
		add(image, true, false)
	}
	for _, pod := range pods {
		stays := pod.Spec.NodeName == h.NodeName && pod.Status.Phase == corev1.PodRunning && staysOnNode(&pod)
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			add(c.Image, stays, offline || len(pod.Spec.ImagePullSecrets) > 0 || c.ImagePullPolicy == corev1.PullNever)
		}
	}
	copied = vars.SortedSet(copied)
	return copied, slices.DeleteFunc(vars.SortedSet(pulled), func(name string) bool { return slices.Contains(copied, name) })
}

// staysOnNode reports whether a drain leaves the pod, which is so for a static pod and for a DaemonSet's.
func staysOnNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || owner != nil && owner.Kind == "DaemonSet"
}

func copyImages(h *spec.Host, names []string) engine.Step {
	var changes []engine.Change
	for _, name := range names {
		changes = append(changes, steps.Run("copy "+name+" from Docker", engine.Command{Script: "docker save " + engine.Quote(name) + " | " + containerd.ImportCommand(h, "-")}))
	}
	return graph.Always(changes...)
}
