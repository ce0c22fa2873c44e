package fromdocker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/runtime/containerd"
)

var gateDocker = graph.NewGate("docker")

// Check adds the gates of the move. dockers has each moving host's Docker.
func Check(g *graph.Builder, dockers map[string]*Docker) {
	drained := map[string]bool{}
	for _, h := range movers(g) {
		drained[h.NodeName] = true
		g.HostGate(h.Name, "containerd", func(context.Context, engine.Observer) ([]string, error) { return checkVersion(h) })
		g.HostGate(h.Name, gateDocker, func(ctx context.Context, _ engine.Observer) ([]string, error) {
			problems, warnings := compare(h, g.Survey.Host(h.Name), dockers[h.Name])
			for _, warning := range warnings {
				engine.Warn(ctx, warning)
			}
			return problems, nil
		})
		g.HostGate(h.Name, graph.DiskGate, func(ctx context.Context, host engine.Observer) ([]string, error) {
			const needMB = 1000
			free, err := steps.FreeMB(ctx, host, h.Paths.ContainerdRoot)
			if err != nil || free >= needMB {
				return nil, err
			}
			return []string{fmt.Sprintf("the disk of %s has %d MB free, and containerd's images need %d MB; make room, or set containerd_storage_dir", h.Paths.ContainerdRoot, free, needMB)}, nil
		})
	}
	if g.Live.APIErr != nil { // the run repairs that first, and then asks again
		return
	}
	g.ClusterGate(node.GateBudgets, func(ctx context.Context) ([]string, error) {
		return node.BlockingBudgets(ctx, g, g.Cluster.Release.PolicyAPI, drained)
	})
	g.AddOnce("docker/sockets", engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		pods, err := allPods(ctx, g)
		if users := socketUsers(pods, drained); len(users) > 0 {
			engine.Warn(ctx, "Docker's socket or files are mounted by "+prose.Some(users, 5)+"; Docker keeps running, but no pod will be among its containers")
		}
		return nil, err
	}))
}

// checkVersion refuses a containerd that the node's kubelet cannot use, as one that is pinned for the end of an upgrade.
func checkVersion(h *spec.Host) ([]string, error) {
	rel, err := release.For(h.Release.Kubernetes)
	if rel.Containerd = h.Release.Containerd; err != nil || rel.Workable() == nil {
		return nil, err
	}
	return []string{rel.Workable().Error() + ", or leave containerd_version out until the nodes have moved"}, nil
}

// compare returns what the node would lose with containerd as the inventory has it, and what else its operator should know.
func compare(h *spec.Host, has *survey.Host, d *Docker) (problems, warnings []string) {
	if d.DefaultRuntime != "" && d.DefaultRuntime != "runc" && containerd.Of(h).DefaultHandler == "" {
		problems = append(problems, fmt.Sprintf("Docker runs containers with %s, and containerd would use runc; add that to containerd_additional_runtimes "+
			"and name it in containerd_default_runtime, or set `containerd_default_runtime: runc`", d.DefaultRuntime))
	}
	if d.Proxied && h.Proxy.HTTP+h.Proxy.HTTPS == "" {
		problems = append(problems, "Docker pulls through a proxy, and containerd would not; set http_proxy and https_proxy")
	}
	if len(d.Others) > 0 && (has.Paths.ContainerdRoot != h.Paths.ContainerdRoot || has.Paths.ContainerdState != h.Paths.ContainerdState) {
		problems = append(problems, fmt.Sprintf("the containerd that runs %s would lose sight of them in other directories; set `containerd_storage_dir: %s` "+
			"and `containerd_state_dir: %s`, or stop them", prose.Some(d.Others, 3), has.Paths.ContainerdRoot, has.Paths.ContainerdState))
	}
	if d.DataDir != "/var/lib/docker" && h.Paths.ContainerdRoot == "/var/lib/containerd" {
		warnings = append(warnings, fmt.Sprintf("Docker keeps its images in %s, and containerd will keep its own in %s; containerd_storage_dir chooses another disk", d.DataDir, h.Paths.ContainerdRoot))
	}
	for _, p := range d.Ranges {
		warnings = append(warnings, fmt.Sprintf("containerd has no insecure ranges, so of %s it gets only the registries that Docker has images from; name any other in docker_insecure_registries", p))
	}
	if len(d.HeldElsewhere) > 0 {
		warnings = append(warnings, "Docker's logins for "+prose.Some(d.HeldElsewhere, 3)+" are tokens, or are in a credential helper, so containerd does not get them; see containerd_registry_auth")
	}
	return problems, warnings
}

// socketUsers names the pods on those nodes that mount Docker's socket or its containers' directory.
func socketUsers(pods []corev1.Pod, nodes map[string]bool) (names []string) {
	for _, pod := range pods {
		if nodes[pod.Spec.NodeName] && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && (strings.HasSuffix(v.HostPath.Path, "/docker.sock") || strings.Contains(v.HostPath.Path, "dockershim") || strings.HasPrefix(v.HostPath.Path, "/var/lib/docker"))
		}) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// allPods returns the outlines of the cluster's pods, as they were when the graph first asked.
func allPods(ctx context.Context, g *graph.Builder) ([]corev1.Pod, error) {
	list := graph.Shared(g, func() *podList { return &podList{} })
	list.mu.Lock()
	defer list.mu.Unlock()
	if list.pods == nil {
		found := []corev1.Pod{}
		if err := kube.Each(ctx, g.API.CoreV1().Pods(metav1.NamespaceAll).List, metav1.ListOptions{}, func(pod *corev1.Pod) error {
			found = append(found, outline(pod))
			return nil
		}); err != nil {
			return nil, kube.Pending(err)
		}
		list.pods = found
	}
	return list.pods, nil
}

type podList struct {
	mu   sync.Mutex
	pods []corev1.Pod
}

// outline returns only what the move reads of a pod, since a large cluster's pods take gigabytes.
func outline(pod *corev1.Pod) corev1.Pod {
	o := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, OwnerReferences: pod.OwnerReferences, Annotations: pod.Annotations},
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, ImagePullSecrets: pod.Spec.ImagePullSecrets},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase},
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		o.Spec.Containers = append(o.Spec.Containers, corev1.Container{Image: c.Image, ImagePullPolicy: c.ImagePullPolicy})
	}
	for _, v := range pod.Spec.Volumes {
		if v.HostPath != nil {
			o.Spec.Volumes = append(o.Spec.Volumes, v)
		}
	}
	return o
}

// Describe returns the lines that tell the operator what the move does.
func Describe(dockers map[string]*Docker) []string {
	var mirrors, insecure, certificates, logins []string
	for _, d := range dockers {
		for _, url := range d.Mirrors {
			mirrors = append(mirrors, withoutLogin(url))
		}
		insecure = append(insecure, d.Insecure...)
		for _, files := range d.Certificates {
			certificates = append(certificates, files.Registry)
		}
		for _, l := range d.Logins {
			logins = append(logins, l.Registry)
		}
	}
	lines := []string{
		"The inventory has `container_manager: containerd`. Move " + prose.Some(slices.Sorted(maps.Keys(dockers)), 12) + " from Docker to containerd, one drained node at a time.",
		"Each node's pods restart. Docker stays, with its images, its volumes and your own containers.",
	}
	for i, what := range []string{"mirrors", "insecure registries", "certificates for", "logins, for every pod's pulls, for"} {
		if names := vars.SortedSet([][]string{mirrors, insecure, certificates, logins}[i]); len(names) > 0 {
			lines = append(lines, "containerd gets Docker's "+what+" "+prose.Some(names, 6)+".")
		}
	}
	return lines
}

func withoutLogin(url string) string { return url[strings.LastIndexByte(url, '@')+1:] }
