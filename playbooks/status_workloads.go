package playbooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/network"
)

// addonComponent and an add-on's name make its component, which is also the name of its node in the graph.
const addonComponent = "addon/"

// workload is a DaemonSet, Deployment or StatefulSet that the cluster needs.
type workload struct {
	addon.Ref
	component string
	// step is the node of the graph that keeps it, or empty for another installer's.
	step string
	// required says that it must exist.
	required bool
}

// workloadFindings checks CoreDNS, its cache, kube-proxy, the network plugin and each add-on.
func (r *run) workloadFindings(ctx context.Context, c *spec.Cluster) []Finding {
	if r.live.APIErr != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	all, err := r.workloads(ctx, c)
	found := make([][]Finding, len(all)+1)
	if err != nil {
		found[len(all)] = []Finding{problemOf("", componentAPI, "the add-ons could not be checked: "+err.Error(), remedy{})}
	}
	var g errgroup.Group
	g.SetLimit(16)
	for i, w := range all {
		g.Go(func() (err error) {
			if found[i], err = r.checkWorkload(ctx, w); err != nil {
				found[i] = []Finding{problemOf("", w.component, fmt.Sprintf("%s could not be checked: %v", w.Ref, err), remedy{})}
			}
			return nil
		})
	}
	_ = g.Wait() // none fails
	return slices.Concat(found...)
}

func (r *run) workloads(ctx context.Context, c *spec.Cluster) (all []workload, _ error) {
	// A faulty variable reads as its default, which may ask for what the cluster never had.
	own := c != nil && c.Faults.Of(spec.Use{}) == nil && len(r.survey.Reachable((*survey.Host).NotTakenOver)) == 0
	system := func(kind, name, step string, wanted bool) {
		w := workload{Ref: addon.Ref{Kind: kind, Namespace: metav1.NamespaceSystem, Name: name}, component: name, required: wanted}
		if wanted {
			w.step = step
		}
		all = append(all, w)
	}
	system("Deployment", "coredns", dnsObjects, own && c.DNS.CoreDNS)
	system("DaemonSet", layout.CacheName, cacheObjects, own && r.usesCache(c))
	system("DaemonSet", "kube-proxy", kubeProxyObjects, own && c.KubeProxy.Enabled)
	system("DaemonSet", "kube-flannel", networkObjects, own && c.Network.Plugin == "flannel")

	var plugins []addon.Addon
	if c != nil {
		plugins = network.Addons(c)
	}
	// Only a plugin has parts that need not be up. An add-on that no run waits for is checked all the same.
	installed, err := (&addons.Installer{API: r.live.API, Wanted: plugins}).Workloads(ctx)
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		w := workload{component: addonComponent + name, step: addonComponent + name, required: true}
		if len(plugins) > 0 && plugins[0].Name == name {
			w.component, w.step = name, networkObjects
		}
		for _, w.Ref = range installed[name] {
			all = append(all, w)
		}
	}
	if err != nil || len(r.live.Settings.Network.Others) == 0 {
		return all, err
	}
	sets, err := r.live.API.AppsV1().DaemonSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	for i := range sets.Items {
		ref, plugin := kube.StandingOf(&sets.Items[i]).Ref, survey.PluginOf(&sets.Items[i])
		if plugin != "" && !slices.ContainsFunc(all, func(w workload) bool { return w.String() == ref.String() }) {
			all = append(all, workload{Ref: ref, component: plugin})
		}
	}
	return all, err
}

// usesCache reports whether a kubelet sends its pods to the DNS cache that the inventory asks for.
func (r *run) usesCache(c *spec.Cluster) bool {
	return c.DNS.Cache != nil && slices.ContainsFunc(r.survey.Reachable(nil), func(h *survey.Host) bool {
		return slices.Contains(r.live.Settings.Network.Resolvers(h.Name), c.DNS.Cache.IP)
	})
}

func (r *run) checkWorkload(ctx context.Context, w workload) ([]Finding, error) {
	s, err := r.live.API.Standing(ctx, w.Ref)
	switch {
	case err != nil, s == nil && !w.required:
		return nil, err
	case s == nil:
		return []Finding{problemOf("", w.component, w.String()+" is gone", runs(clusterCommand, "%s makes it again"))}, nil
	case s.Wanted == 0:
		return r.judgeIdle(w), nil
	case s.Ready >= s.Wanted:
		return nil, nil
	}
	pods, err := r.live.API.PodsWhere(ctx, w.Namespace, s.Selector, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOf(pod) // the selectors of CoreDNS and of its cache may overlap
		return owner != nil && (owner.Kind == "DaemonSet") == (w.Kind == "DaemonSet") && kube.PodProblem(pod) != nil
	})
	if err != nil {
		return nil, err
	}
	f, blamed := r.judgePods(w, s, pods)
	if f == nil {
		return nil, nil
	}
	if blamed != nil && f.isProblem() {
		f.Log = r.podLog(ctx, blamed)
	}
	return []Finding{*f}, nil
}

// judgeIdle is for a workload that is to have no pod. An add-on may mean that; what every cluster needs cannot.
func (r *run) judgeIdle(w workload) []Finding {
	if !w.required || w.Kind == "DaemonSet" && strings.HasPrefix(w.component, addonComponent) {
		return nil
	}
	name := strings.ToLower(w.Kind) + "/" + w.Name
	f := problemOf("", w.component, w.String()+" is scaled to no pod", runs(r.kubectl("scale", "--namespace", w.Namespace, name, "--replicas", "1"), "%s starts one"))
	if w.Kind == "DaemonSet" {
		f = problemOf("", w.component, w.String()+" selects no node", runs(r.kubectl("rollout", "undo", "--namespace", w.Namespace, name), "%s takes back its last change"))
		f.starting = true // a new one has no status yet
	}
	if f.mendedBy = []string{w.step}; strings.HasPrefix(w.component, addonComponent) || w.step == networkObjects && w.Name != "kube-flannel" {
		f.Severity = severityWarning
	}
	return []Finding{f}
}

// judgePods explains a workload's lack of ready pods by those that are not, and returns the one that it names.
// It has no finding where only nodes that are not Ready are to blame, unless no pod is left.
func (r *run) judgePods(w workload, s *kube.Standing, unready []*corev1.Pod) (*Finding, *corev1.Pod) {
	var stranded int32
	unready = slices.DeleteFunc(unready, func(pod *corev1.Pod) bool {
		node := r.live.Nodes[pod.Spec.NodeName]
		if node != nil && kube.NodeReady(node) != nil {
			stranded++
			return true
		}
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	})
	f := problemOf("", w.component, fmt.Sprintf("%s has %d of %d pods ready", w.Ref, s.Ready, s.Wanted), remedy{})
	// Where each node needs its own pod, another's does not stand in.
	serves := s.Ready > 0 && w.Kind != "DaemonSet"
	if len(unready) == 0 && stranded >= s.Wanted-s.Ready {
		if s.Ready > 0 {
			return nil, nil
		}
		f.Text += ", since their nodes are not Ready"
		return &f, nil
	}
	var blamed *corev1.Pod
	if len(unready) == 0 {
		f.Text, f.starting = f.Text+", and no other has been made", true
		f.Advice = "`" + r.kubectl("describe", "--namespace", w.Namespace, strings.ToLower(w.Kind), w.Name) + "` may say why"
	} else {
		blamed = unready[max(0, slices.IndexFunc(unready, isStuck))]
		f.Text, f.starting = fmt.Sprintf("%s: %s", f.Text, strings.TrimSpace(kube.PodProblem(blamed).Error())), !isStuck(blamed)
		r.advise(&f, w, blamed, unready)
	}
	if serves && (f.starting || blamed.Spec.NodeName == "") {
		f.Severity = severityWarning
	}
	return &f, blamed
}

func (r *run) advise(f *Finding, w workload, blamed *corev1.Pod, unready []*corev1.Pod) {
	const named = 10
	args := []string{"delete", "pod", "--namespace", w.Namespace}
	for _, pod := range unready[:min(named, len(unready))] {
		args = append(args, pod.Name)
	}
	way := runs(r.kubectl(args...), "mend what it names, and %s starts it anew")
	if blamed.Spec.NodeName == "" {
		way = remedy{advice: "it starts once a node can take it"}
	}
	f.Advice, f.Command, f.mendedBy = way.advice, way.command, []string{w.step}
}

// hasFailed reports whether a container of the pod has died, or cannot be made.
func hasFailed(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		waiting, ended := c.State.Waiting, c.State.Terminated
		// A boot ends every container for a reason that is unknown.
		return waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" ||
			ended != nil && ended.ExitCode != 0 && ended.Reason != "Unknown"
	})
}

// isStuck tells a pod that is not ready from one that is not ready yet.
func isStuck(pod *corev1.Pod) bool {
	const longStart = 2 * time.Minute
	since := pod.CreationTimestamp
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			since = c.LastTransitionTime
		}
	}
	return hasFailed(pod) || time.Since(since.Time) > longStart
}

// podLog returns the cause in the log of a pod's first container that is not ready. One that never ran has none.
func (r *run) podLog(ctx context.Context, pod *corev1.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.Ready {
			continue
		}
		options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(30))}
		if log, err := r.live.API.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx); err == nil {
			return causeIn(string(log))
		}
		break
	}
	return ""
}
