package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// AddonComponent and an add-on's name make its component, which is also the name of its node in the graph.
const AddonComponent = "addon/"

// Workload is a DaemonSet, Deployment or StatefulSet that the cluster needs.
type Workload struct {
	addon.Ref
	Component string
	// Node is the graph node that keeps it, or empty for another installer's.
	Node graph.Milestone
	// Required says that it must exist. MayBeEmpty says that it may be meant to have no pod.
	Required, MayBeEmpty bool
}

// Workloads gathers the workloads to check.
type Workloads struct {
	*survey.State
	// Cluster is nil where the inventory does not fit. Own says that it is known to be what spray has installed.
	Cluster *spec.Cluster
	Own     bool
	List    []Workload
}

// workloadOwner is a role that has workloads.
type workloadOwner interface {
	Workloads(context.Context, *Workloads) error
}

// System adds a workload in kube-system. Unless it is wanted, it is checked only if it exists.
func (w *Workloads) System(kind, name string, node graph.Milestone, wanted bool) {
	ref := addon.Ref{Kind: kind, Namespace: metav1.NamespaceSystem, Name: name}
	w.List = append(w.List, Workload{Ref: ref, Component: name, Node: vars.If(wanted, node, ""), Required: wanted})
}

// WorkloadFindings checks CoreDNS, its cache, kube-proxy, the network plugin and each add-on.
func WorkloadFindings(ctx context.Context, r *survey.State, c *spec.Cluster) []Finding {
	if r.Live.APIErr != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// A faulty variable reads as its default, which may ask for what the cluster never had.
	all := &Workloads{State: r, Cluster: c, Own: c != nil && c.Faults.Of(spec.Use{}) == nil && len(r.Survey.Reachable((*survey.Host).NotTakenOver)) == 0}
	var failed []Finding
	for _, role := range spec.RolesWith[workloadOwner](r.Source) {
		if err := role.Workloads(ctx, all); err != nil {
			failed = []Finding{Problem("", ComponentAPI, "the add-ons could not be checked: "+err.Error(), Remedy{})}
		}
	}
	list := slices.DeleteFunc(slices.Clone(all.List), func(w Workload) bool { // one that two roles name is its keeper's
		i := slices.IndexFunc(all.List, func(other Workload) bool { return other.String() == w.String() && other.Required })
		return all.List[vars.If(i >= 0, i, slices.IndexFunc(all.List, func(other Workload) bool { return other.String() == w.String() }))] != w
	})
	return append(slices.Concat(parallel.Map(16, list, func(w Workload) []Finding {
		found, err := checkWorkload(ctx, r, w)
		if err != nil {
			return []Finding{Problem("", w.Component, fmt.Sprintf("%s could not be checked: %v", w.Ref, err), Remedy{})}
		}
		return found
	})...), failed...)
}

func checkWorkload(ctx context.Context, r *survey.State, w Workload) ([]Finding, error) {
	s, err := r.Live.API.Standing(ctx, w.Ref)
	switch {
	case err != nil, s == nil && !w.Required:
		return nil, err
	case s == nil:
		return []Finding{Problem("", w.Component, w.String()+" is gone", Runs(ClusterCommand, "%s makes it again"))}, nil
	case s.Wanted == 0:
		return judgeEmpty(r, w), nil
	case s.Ready >= s.Wanted:
		return nil, nil
	}
	pods, err := r.Live.API.PodsWhere(ctx, w.Namespace, s.Selector, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOf(pod) // the selectors of CoreDNS and of its cache may overlap
		return owner != nil && (owner.Kind == "DaemonSet") == (w.Kind == "DaemonSet") && kube.PodProblem(pod) != nil
	})
	if err != nil {
		return nil, err
	}
	f, culprit := judgePods(r, w, s, pods)
	if f == nil {
		return nil, nil
	}
	if culprit != nil && f.IsProblem() {
		f.Log = podLog(ctx, r, culprit)
	}
	return []Finding{*f}, nil
}

// judgeEmpty checks a workload that is to have no pod. An add-on may mean that; what every cluster needs cannot.
func judgeEmpty(r *survey.State, w Workload) []Finding {
	if !w.Required || w.Kind == "DaemonSet" && strings.HasPrefix(w.Component, AddonComponent) {
		return nil
	}
	name := strings.ToLower(w.Kind) + "/" + w.Name
	f := Problem("", w.Component, w.String()+" is scaled to no pod", Runs(Kubectl(r, "scale", "--namespace", w.Namespace, name, "--replicas", "1"), "%s starts one"))
	if w.Kind == "DaemonSet" {
		f = Problem("", w.Component, w.String()+" selects no node", Runs(Kubectl(r, "rollout", "undo", "--namespace", w.Namespace, name), "%s takes back its last change"))
		f.Starting = true // a new one has no status yet
	}
	if f.FixedBy = []graph.Milestone{w.Node}; w.MayBeEmpty {
		f.Severity = SeverityWarning
	}
	return []Finding{f}
}

// judgePods explains a workload's lack of ready pods by those that are not, and returns the one that it names.
// It has no finding where only nodes that are not Ready are to blame, unless no pod is left.
func judgePods(r *survey.State, w Workload, s *kube.Readiness, unready []*corev1.Pod) (*Finding, *corev1.Pod) {
	var onUnreadyNodes int32
	unready = slices.DeleteFunc(unready, func(pod *corev1.Pod) bool {
		node := r.Live.Nodes[pod.Spec.NodeName]
		if node != nil && kube.NodeReady(node) != nil {
			onUnreadyNodes++
			return true
		}
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	})
	f := Problem("", w.Component, fmt.Sprintf("%s has %d of %d pods ready", w.Ref, s.Ready, s.Wanted), Remedy{})
	// Where each node needs its own pod, another's does not stand in.
	serves := s.Ready > 0 && w.Kind != "DaemonSet"
	if len(unready) == 0 && onUnreadyNodes >= s.Wanted-s.Ready {
		if s.Ready > 0 {
			return nil, nil
		}
		f.Text += ", since their nodes are not Ready"
		return &f, nil
	}
	var culprit *corev1.Pod
	if len(unready) == 0 {
		f.Text, f.Starting = f.Text+", and no other has been made", true
		f.Advice = "`" + Kubectl(r, "describe", "--namespace", w.Namespace, strings.ToLower(w.Kind), w.Name) + "` may say why"
	} else {
		culprit = unready[max(0, slices.IndexFunc(unready, isStuck))]
		f.Text, f.Starting = fmt.Sprintf("%s: %s", f.Text, strings.TrimSpace(kube.PodProblem(culprit).Error())), !isStuck(culprit)
		advise(r, &f, w, culprit, unready)
	}
	if serves && (f.Starting || culprit.Spec.NodeName == "") {
		f.Severity = SeverityWarning
	}
	return &f, culprit
}

func advise(r *survey.State, f *Finding, w Workload, culprit *corev1.Pod, unready []*corev1.Pod) {
	const named = 10
	args := []string{"delete", "pod", "--namespace", w.Namespace}
	for _, pod := range unready[:min(named, len(unready))] {
		args = append(args, pod.Name)
	}
	remedy := Runs(Kubectl(r, args...), "fix what it names, and %s starts it again")
	if culprit.Spec.NodeName == "" {
		remedy = Remedy{Advice: "it starts once a node can take it"}
	}
	f.Advice, f.Command, f.FixedBy = remedy.Advice, remedy.Command, []graph.Milestone{w.Node}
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

// isStuck reports whether a pod that is not ready has failed, or has taken too long to start.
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
func podLog(ctx context.Context, r *survey.State, pod *corev1.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.Ready {
			continue
		}
		options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(30))}
		if log, err := r.Live.API.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx); err == nil {
			return CauseIn(string(log))
		}
		break
	}
	return ""
}

// finder is a role that checks the cluster as a whole. The spec is nil where the inventory does not fit.
type finder interface {
	Findings(context.Context, *survey.State, *spec.Cluster) []Finding
}

// ClusterFindings returns what the roles find of the cluster as a whole.
func ClusterFindings(ctx context.Context, r *survey.State, c *spec.Cluster) (found []Finding) {
	for _, role := range spec.RolesWith[finder](r.Source) {
		found = append(found, role.Findings(ctx, r, c)...)
	}
	return found
}
