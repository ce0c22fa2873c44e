package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/testkit"
)

func TestAWaitBlamesThePodsThatItsOwnNeed(t *testing.T) {
	var restarts atomic.Int32
	api := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pod, isLog := strings.CutSuffix(r.URL.Path, "/log"); isLog {
			_, _ = fmt.Fprint(w, "the words of ", pod)
			return
		}
		app, count := strings.TrimPrefix(r.URL.Query().Get("labelSelector"), "k8s-app="), int32(0)
		if app == "proxy" {
			count = restarts.Add(2)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": %q, "namespace": "kube-system"},
			"status": {"containerStatuses": [{"restartCount": %d}]}}]}`, app, count)
	}))
	dns := &Pods{API: api, App: "dns", Needs: &Pods{API: api, App: "proxy"}}
	waits := testkit.Must(dns.Until("DNS", time.Minute, func(ctx context.Context, _ engine.Observer) error { return dns.Check(ctx) }).Plan(t.Context(), nil))
	testkit.Fails(t, waits[0].Apply(t.Context(), nil), "pod proxy keeps crashing", "the words of /api/v1/namespaces/kube-system/pods/proxy")
}

func TestCrashesCountOnlyOnceTheNodeHasItsRange(t *testing.T) {
	const pods, node = "/api/v1/namespaces/kube-system/pods", "/api/v1/nodes/worker1"
	cluster := stored(map[string]string{pods: "{kind: PodList, apiVersion: v1}", node: "{kind: Node, apiVersion: v1}"})
	agent := &Pods{API: serve(t, cluster), App: "agent", Node: "worker1", NeedsRange: true}
	after := func(restarts int) error {
		cluster.edit(pods, fmt.Sprintf("items: [{metadata: {name: agent}, status: {containerStatuses: [{restartCount: %d}]}}]", restarts))
		return agent.Check(t.Context())
	}
	testkit.Fails(t, after(0), "pod agent is not ready")
	testkit.Fails(t, after(3), "has not given the node a pod range")
	cluster.edit(node, "spec: {podCIDR: 10.233.65.0/24}")
	testkit.Fails(t, after(3), "pod agent is not ready")
	testkit.Fails(t, after(5), "pod agent keeps crashing")
}
