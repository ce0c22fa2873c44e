package dns

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/network"
)

// Examine checks that the cluster's DNS answers a node that is Ready.
func (Role) Examine(e *health.Exam) {
	if e.Node == nil || health.WhyNotReady(e.Has, e.Node) != nil || e.Host == nil || !Runs(e.Cluster) || e.Cluster.Faults.Of(spec.ForDNS) != nil {
		return
	}
	e.Check(health.ComponentDNS, func(ctx context.Context) ([]health.Finding, error) {
		if Ask(ctx, e.Has.Target, e.Cluster) == nil {
			return nil, nil
		}
		pods := "k8s-app in (kube-proxy," + strings.Join(network.Agents(), ",") + ")"
		anew := health.Runs(health.Kubectl(e.State, "delete", "pod", "--namespace", metav1.NamespaceSystem, "--selector", pods,
			"--field-selector", "spec.nodeName="+e.Has.NodeName), "unless a firewall stands between the nodes, %s has its routes and rules made anew")
		f := e.Problem(health.ComponentDNS, "gets no answer from the cluster's DNS", anew)
		if !e.Has.NotTakenOver() {
			f.MendedBy = []graph.Milestone{graph.DNSApplied, graph.KubeProxyApplied, graph.NetworkApplied}
		}
		return []health.Finding{f}, nil
	})
}

// Workloads names CoreDNS and its cache.
func (Role) Workloads(_ context.Context, w *health.Workloads) error {
	w.System("Deployment", "coredns", graph.DNSApplied, w.Own && Of(w.Cluster).CoreDNS)
	w.System("DaemonSet", layout.CacheName, cacheUp, w.Own && usesCache(w.State, w.Cluster))
	return nil
}

// usesCache reports whether a kubelet sends its pods to the DNS cache that the inventory asks for.
func usesCache(r *survey.State, c *spec.Cluster) bool {
	return Of(c).Cache != nil && slices.ContainsFunc(r.Survey.Reachable(nil), func(h *survey.Host) bool {
		return slices.Contains(r.Live.Settings.Network.Resolvers(h.Name), Of(c).Cache.IP)
	})
}
