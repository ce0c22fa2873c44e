package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
)

// shortages are the conditions under which a kubelet evicts pods, with what the host lacks.
var shortages = map[corev1.NodeConditionType]string{
	corev1.NodeMemoryPressure: "memory", corev1.NodeDiskPressure: "disk space or inodes", corev1.NodePIDPressure: "process IDs",
}

// Examine checks the host's Node: its conditions and its cordon.
func (Role) Examine(e *health.Exam) {
	e.Check(health.ComponentNode, func(ctx context.Context) ([]health.Finding, error) { return findings(ctx, e) })
}

func findings(ctx context.Context, e *health.Exam) (found []health.Finding, _ error) {
	if e.Node == nil {
		return nil, nil
	}
	if err := health.WhyNotReady(e.Has, e.Node); err != nil {
		found = append(found, notReady(ctx, e, err))
	}
	for _, c := range e.Node.Status.Conditions {
		switch lacks := shortages[c.Type]; {
		case c.Status != corev1.ConditionTrue:
		case lacks != "":
			found = append(found, pressure(ctx, e, c, lacks))
		case c.Type == corev1.NodeNetworkUnavailable:
			found = append(found, e.Problem(health.ComponentNode, "has no network for its pods: "+c.Message, networkRemedy(e)))
		}
	}
	if e.Node.Spec.Unschedulable {
		found = append(found, cordon(e))
	}
	return found, nil
}

func networkRemedy(e *health.Exam) health.Remedy {
	if e.Host == nil || !e.Cluster.Network.Managed || e.Has.NotTakenOver() {
		return health.Remedy{Advice: "its network plugin is not spray's: install or fix that"}
	}
	return health.Runs(health.ClusterCommand, "%s puts back the network plugin and its files")
}

func notReady(ctx context.Context, e *health.Exam, why error) health.Finding {
	remedy := health.Runs(health.ClusterCommand, "%s starts what is stopped there, and puts back its files")
	switch {
	case strings.Contains(why.Error(), "container runtime is down"):
		remedy = e.Restart(e.RuntimeUnit())
	case strings.Contains(why.Error(), "NetworkPluginNotReady"):
		remedy = networkRemedy(e)
	case e.Has.Inherited("kubelet"):
		remedy = e.Restart(health.KubeletUnit)
	}
	f := e.Problem(health.ComponentNode, fmt.Sprintf("is not Ready: %v", why), remedy)
	if units, err := e.Units(); err == nil && units[health.KubeletUnit].Fault()+units[e.RuntimeUnit()].Fault() != "" {
		f.Advice, f.Command = "", "" // that unit's own finding has them
	} else {
		f.Log = health.CauseIn(health.KubeletUnit.Log(ctx, e.Has.Target))
	}
	return f
}

func pressure(ctx context.Context, e *health.Exam, c corev1.NodeCondition, lacks string) health.Finding {
	// A kubelet keeps the condition for five minutes after its cause has gone, unless it restarts.
	remedy := e.Restart(health.KubeletUnit)
	remedy.Advice = fmt.Sprintf("free some %s there, and `%s` ends the condition at once", lacks, remedy.Command)
	f := e.Problem(health.ComponentNode, fmt.Sprintf("has %s, so it evicts pods and refuses new ones: %s", c.Type, c.Message), remedy)
	log, _ := e.Has.Target.Query(ctx, engine.Sh("journalctl --unit %s --lines 3000 --no-pager --output cat | grep -i 'eviction manager: attempting' | tail -n 1", string(health.KubeletUnit))) // it only adds to the condition
	f.Log = strings.TrimSpace(log)
	return f
}

// cordon returns the finding for a cordoned Node: a warning if the operator cordoned it, and a problem if an unfinished command did.
func cordon(e *health.Exam) health.Finding {
	lift := health.Kubectl(e.State, "uncordon", e.Has.NodeName)
	if !kube.CordonedBySpray(e.Node) {
		return e.Warning(health.ComponentNode, "is cordoned, and takes no new pods", health.Runs(lift, "%s lifts that"))
	}
	remedy := health.Runs(lift+" && "+health.Kubectl(e.State, "annotate", "node", e.Has.NodeName, kube.CordonMark+"-"),
		"run that `upgrade`, `reboot` or `remove-node` again, or give it up with %s")
	oldest, newest := e.PlaneVersions()
	behind := slices.ContainsFunc(e.Survey.Reachable(nil), func(h *survey.Host) bool { return h.Joined && e.Versions[h.Name].Kubelet.Before(newest) })
	switch {
	case metav1.HasAnnotation(e.Node.ObjectMeta, layout.RepinMark):
		remedy = health.Runs(health.ClusterCommand, "%s finishes it")
	case oldest != newest || behind:
		remedy = health.Runs("spray upgrade --to "+newest.String(), "%s finishes it")
	}
	return e.Problem(health.ComponentNode, "is cordoned by a run of spray that has not finished", remedy)
}
