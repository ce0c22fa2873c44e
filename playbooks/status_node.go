package playbooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/dns"
)

// shortages are the conditions under which a kubelet evicts pods, with what the host lacks.
var shortages = map[corev1.NodeConditionType]string{
	corev1.NodeMemoryPressure: "memory", corev1.NodeDiskPressure: "disk space or inodes", corev1.NodePIDPressure: "process IDs",
}

// nodeFindings checks the host's Node: its conditions, its cordon, and that the cluster's DNS answers it.
func (e *examination) nodeFindings(ctx context.Context) (found []Finding, _ error) {
	if e.node == nil {
		return nil, nil
	}
	if err := whyNotReady(e.has, e.node); err != nil {
		found = append(found, e.notReady(ctx, err))
	} else if e.h != nil && runsDNS(e.c) && e.c.Faults.Of(spec.ForDNS) == nil && dns.Ask(ctx, e.has.Target, e.c) != nil {
		anew := runs(e.kubectl("delete", "pod", "--namespace", metav1.NamespaceSystem, "--selector", "k8s-app in (kube-proxy,flannel,calico-node,cilium,weave-net)",
			"--field-selector", "spec.nodeName="+e.has.NodeName), "unless a firewall stands between the nodes, %s has its routes and rules made anew")
		f := e.problem(componentDNS, "gets no answer from the cluster's DNS", anew)
		if !e.has.NotTakenOver() {
			f.mendedBy = []string{dnsObjects, kubeProxyObjects, networkObjects}
		}
		found = append(found, f)
	}
	for _, c := range e.node.Status.Conditions {
		switch lacks := shortages[c.Type]; {
		case c.Status != corev1.ConditionTrue:
		case lacks != "":
			found = append(found, e.pressure(ctx, c, lacks))
		case c.Type == corev1.NodeNetworkUnavailable:
			found = append(found, e.problem(componentNode, "has no network for its pods: "+c.Message, e.networkRemedy()))
		}
	}
	if e.node.Spec.Unschedulable {
		found = append(found, e.cordon())
	}
	return found, nil
}

func (e *examination) networkRemedy() remedy {
	if e.h == nil || !e.c.Network.Managed() || e.has.NotTakenOver() {
		return remedy{advice: "its network plugin is not spray's: install or mend that"}
	}
	return runs(clusterCommand, "%s puts back the network plugin and its files")
}

func (e *examination) notReady(ctx context.Context, why error) Finding {
	way := runs(clusterCommand, "%s starts what is stopped there, and puts back its files")
	switch {
	case strings.Contains(why.Error(), "container runtime is down"):
		way = e.restart(e.runtimeUnit())
	case strings.Contains(why.Error(), "NetworkPluginNotReady"):
		way = e.networkRemedy()
	case e.has.Inherited("kubelet"):
		way = e.restart(kubeletUnit)
	}
	f := e.problem(componentNode, fmt.Sprintf("is not Ready: %v", why), way)
	if units, err := e.units(); err == nil && units[kubeletUnit].fault()+units[e.runtimeUnit()].fault() != "" {
		f.Advice, f.Command = "", "" // that unit's own finding has them
	} else {
		f.Log = causeIn(kubeletUnit.Log(ctx, e.has.Target))
	}
	return f
}

func (e *examination) pressure(ctx context.Context, c corev1.NodeCondition, lacks string) Finding {
	// A kubelet keeps the condition for five minutes after its cause has gone, unless it restarts.
	way := e.restart(kubeletUnit)
	way.advice = fmt.Sprintf("free some %s there, and `%s` ends the condition at once", lacks, way.command)
	f := e.problem(componentNode, fmt.Sprintf("has %s, so it evicts pods and refuses new ones: %s", c.Type, c.Message), way)
	log, _ := e.has.Target.Query(ctx, engine.Sh("journalctl --unit %s --lines 3000 --no-pager --output cat | grep -i 'eviction manager: attempting' | tail -n 1", string(kubeletUnit))) // it only adds to the condition
	f.Log = strings.TrimSpace(log)
	return f
}

// cordon takes the operator's own for a choice, and spray's for a command that was cut short.
func (e *examination) cordon() Finding {
	lift := e.kubectl("uncordon", e.has.NodeName)
	if !kube.CordonedBySpray(e.node) {
		return e.warning(componentNode, "is cordoned, and takes no new pods", runs(lift, "%s lifts that"))
	}
	way := runs(lift+" && "+e.kubectl("annotate", "node", e.has.NodeName, kube.CordonMark+"-"),
		"run that `upgrade`, `reboot` or `remove-node` again, or give it up with %s")
	oldest, newest := e.planeVersions()
	behind := slices.ContainsFunc(e.survey.Reachable(nil), func(h *survey.Host) bool { return h.Joined && e.versions[h.Name].Kubelet.Before(newest) })
	switch {
	case metav1.HasAnnotation(e.node.ObjectMeta, repinMark):
		way = runs(clusterCommand, "%s finishes it")
	case oldest != newest || behind:
		way = runs("spray upgrade --to "+newest.String(), "%s finishes it")
	}
	return e.problem(componentNode, "is cordoned by a run of spray that has not finished", way)
}
