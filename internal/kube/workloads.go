package kube

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
)

// Pods watches the pods of one of spray's workloads in kube-system come up.
type Pods struct {
	API *API
	App string // their k8s-app label
	// Node, if set, narrows them to that node's.
	Node string
	// Needs, if set, are pods without which these cannot work. Their problem is named first, with their log.
	Needs *Pods

	mu       sync.Mutex
	restarts map[string]int32 // as first seen
}

// Check says why no pod is ready, or returns nil. Once a pod has crashed twice under its eyes, its error is permanent.
func (p *Pods) Check(ctx context.Context) error {
	if p.Needs != nil {
		if err := p.Needs.Check(ctx); err != nil {
			return err
		}
	}
	pods, err := p.list(ctx)
	if err != nil {
		return err
	}
	ready, problem := false, fmt.Errorf("no %s pod has been created yet", p.App)
	for i := range pods.Items {
		pod := &pods.Items[i]
		if err := PodProblem(pod); err == nil {
			ready = true
		} else if problem = err; p.crashing(pod) {
			return engine.Permanent(fmt.Errorf("pod %s keeps crashing", pod.Name))
		}
	}
	if ready {
		return nil
	}
	return problem
}

func (p *Pods) list(ctx context.Context) (*corev1.PodList, error) {
	options := metav1.ListOptions{LabelSelector: "k8s-app=" + p.App}
	if p.Node != "" {
		options.FieldSelector = "spec.nodeName=" + p.Node
	}
	return p.API.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, options)
}

func (p *Pods) crashing(pod *corev1.Pod) bool {
	if len(pod.Status.ContainerStatuses) == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	count := pod.Status.ContainerStatuses[0].RestartCount
	if _, seen := p.restarts[pod.Name]; !seen {
		if p.restarts == nil {
			p.restarts = map[string]int32{}
		}
		p.restarts[pod.Name] = count
	}
	return count-p.restarts[pod.Name] >= 2 && pod.Status.ContainerStatuses[0].State.Running == nil
}

// lastWords returns the end of one pod's log, preferring a pod that is not ready.
func (p *Pods) lastWords(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if p.Needs != nil && p.Needs.Check(ctx) != nil {
		return p.Needs.lastWords(ctx)
	}
	pods, err := p.list(ctx)
	if err != nil || len(pods.Items) == 0 {
		return ""
	}
	pod := pods.Items[max(0, slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return PodProblem(&pod) != nil }))]
	log, err := p.API.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(15))}).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("\nthe end of the log of %s:\n%s", pod.Name, bytes.TrimSpace(log))
}

// Until is engine.Until for something that these pods bring about. If it fails, its error holds their log.
func (p *Pods) Until(what string, timeout time.Duration, check func(context.Context, engine.Observer) error) engine.Step {
	return p.explained(engine.Until(what, timeout, check))
}

// Watch is Until for something that shows in the pod of one Node, or in that Node.
func (p *Pods) Watch(timeout time.Duration, check func(context.Context, engine.Observer) error) engine.Step {
	return p.explained(engine.Watch(p.App, timeout, p.API.WatchNode(p.Node), check))
}

func (p *Pods) explained(step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		waits, err := step.Plan(ctx, host)
		for i, wait := range waits {
			waits[i].Apply = func(ctx context.Context, host engine.Target) error {
				if err := wait.Apply(ctx, host); err != nil {
					return fmt.Errorf("%w%s", err, p.lastWords(ctx))
				}
				return nil
			}
		}
		return waits, err
	})
}

// Ready returns the step that waits for a ready pod on the Node.
func (p *Pods) Ready(timeout time.Duration) engine.Step {
	return p.Watch(timeout, func(ctx context.Context, _ engine.Observer) error { return p.Check(ctx) })
}

// rollout is how far a workload has got in replacing its pods.
type rollout struct {
	observed          bool // its controller has seen the newest template
	updated, existing int32
}

// rolledOut waits until no pod is left from an older template. Whether pods are ready is asked
// node by node, so that a dead node fails only its own check. stalls is called while there is such a node.
func (a *API) rolledOut(name, app string, timeout time.Duration, get func(context.Context) (rollout, error),
	stalls func(ctx context.Context, dead map[string]bool) error,
) engine.Step {
	pods := &Pods{API: a, App: app}
	return pods.Until("the rollout of "+name, timeout, func(ctx context.Context, _ engine.Observer) error {
		r, err := get(ctx)
		if err != nil || r.observed && r.updated >= r.existing {
			return err
		}
		// The old pod of a dead node never ends.
		nodes, err := a.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		dead := map[string]bool{}
		for i := range nodes.Items {
			if silent(&nodes.Items[i]) {
				dead[nodes.Items[i].Name] = true
			}
		}
		if err != nil || r.observed && int(r.existing-r.updated) <= len(dead) {
			return err
		}
		if err := pods.Check(ctx); err != nil {
			return err
		}
		if len(dead) > 0 && stalls != nil {
			if err := stalls(ctx, dead); err != nil {
				return err
			}
		}
		return fmt.Errorf("%d of %d pods are new", r.updated, r.existing)
	})
}

func silent(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

// DaemonSetRolledOut returns the step that waits until a DaemonSet in kube-system has replaced its pods.
func (a *API) DaemonSetRolledOut(name, app string, timeout time.Duration) engine.Step {
	var waiting atomic.Bool // a plan must delete nothing
	step := a.rolledOut(name, app, timeout, func(ctx context.Context) (rollout, error) {
		d, err := a.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType { // it has no rollout
			return rollout{observed: true}, err
		}
		return rollout{d.Status.ObservedGeneration >= d.Generation, d.Status.UpdatedNumberScheduled, d.Status.DesiredNumberScheduled}, err
	}, func(ctx context.Context, dead map[string]bool) error {
		if !waiting.Load() {
			return nil
		}
		return a.replaceStalled(ctx, name, dead)
	})
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		waits, err := step.Plan(ctx, host)
		for i, wait := range waits {
			waits[i].Apply = func(ctx context.Context, host engine.Target) error {
				waiting.Store(true)
				defer waiting.Store(false)
				return wait.Apply(ctx, host)
			}
		}
		return waits, err
	})
}

// DeploymentRolledOut is DaemonSetRolledOut for a Deployment.
func (a *API) DeploymentRolledOut(name, app string, timeout time.Duration) engine.Step {
	return a.rolledOut(name, app, timeout, func(ctx context.Context) (rollout, error) {
		d, err := a.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		return rollout{d.Status.ObservedGeneration >= d.Generation, d.Status.UpdatedReplicas, d.Status.Replicas}, err
	}, nil)
}
