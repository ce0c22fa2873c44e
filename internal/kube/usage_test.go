package kube

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/testkit"
)

func list(apiVersion, kind, items string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %sList, items: [%s]}", apiVersion, kind, items)
}

func TestBlockingBudgets(t *testing.T) {
	const tight, web = "expectedPods: 2, desiredHealthy: 2", "labels: {app: web}"
	for name, c := range map[string]struct {
		status, metadata, node, phase string
		blocks                        bool
	}{
		"needs every pod":           {tight, web, "w1", "Running", true},
		"needs more than there are": {"expectedPods: 2, desiredHealthy: 3", web, "w1", "Running", true},
		"only for the moment":       {"expectedPods: 2, desiredHealthy: 1, currentHealthy: 1", web, "w1", "Running", false},
		"has no pods":               {"expectedPods: 0, desiredHealthy: 1", web, "w1", "Running", false},
		"another's pod":             {tight, "labels: {app: db}", "w1", "Running", false},
		"a node that stays":         {tight, web, "w2", "Running", false},
		"a finished pod":            {tight, web, "w1", "Succeeded", false},
		"a pod that is ending":      {tight, web + `, deletionTimestamp: "2020-01-01T00:00:00Z"`, "w1", "Running", false},
		"a DaemonSet's pod":         {tight, web + ", ownerReferences: [{kind: DaemonSet, controller: true}]", "w1", "Running", false},
		"a static pod":              {tight, web + ", annotations: {kubernetes.io/config.mirror: x}", "w1", "Running", false},
	} {
		for _, policy := range []string{"policy/v1", "policy/v1beta1"} {
			api := serve(t, stored(map[string]string{
				"/apis/" + policy + "/poddisruptionbudgets": list(policy, "PodDisruptionBudget",
					"{metadata: {name: web, namespace: shop}, spec: {selector: {matchLabels: {app: web}}}, status: {"+c.status+"}}"),
				"/api/v1/namespaces/shop/pods": list("v1", "Pod",
					fmt.Sprintf("{metadata: {name: web-0, %s}, spec: {nodeName: %s}, status: {phase: %s}}", c.metadata, c.node, c.phase)),
			}))
			problems := testkit.Must(api.BlockingBudgets(t.Context(), policy, "", func(node string) bool { return node == "w1" }))
			if (len(problems) > 0) != c.blocks {
				t.Errorf("%s, in %s: %q", name, policy, problems)
			}
			if name == "needs every pod" {
				testkit.Same(t, problems, []string{"the disruption budget shop/web needs 2 of its 2 pods, so the pod web-0 could never leave w1"})
			}
		}
	}
}

func TestTwoBudgetsBlockAPod(t *testing.T) {
	const budget = "{metadata: {name: %s, namespace: shop}, spec: {selector: {matchLabels: {app: web}}}, status: {expectedPods: 2, desiredHealthy: 1}}"
	api := serve(t, stored(map[string]string{
		"/apis/policy/v1/poddisruptionbudgets": list("policy/v1", "PodDisruptionBudget", fmt.Sprintf(budget, "a")+", "+fmt.Sprintf(budget, "b")),
		"/api/v1/namespaces/shop/pods":         list("v1", "Pod", "{metadata: {name: web-0, labels: {app: web}}, spec: {nodeName: w1}, status: {phase: Running}}"),
	}))
	testkit.Same(t, testkit.Must(api.BlockingBudgets(t.Context(), "policy/v1", "", func(string) bool { return true })),
		[]string{"the disruption budgets shop/a and shop/b both cover the pod web-0, and the API evicts no such pod"})
}

func TestRequestedGathersEveryServer(t *testing.T) {
	metrics := func(text string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, text) })
	}
	api := serve(t, metrics(`# HELP apiserver_requested_deprecated_apis [STABLE] Gauge of deprecated APIs
# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="batch",removed_release="1.25",resource="cronjobs",subresource="status",version="v1beta1"} 1
apiserver_requested_deprecated_apis{group="node.k8s.io",removed_release="1.25",resource="runtimeclasses",subresource="",version="v1beta1"} 0
apiserver_request_total{code="200",group="apps",resource="deployments",subresource="",verb="GET",version="v1"} 1
`), nil, metrics(`apiserver_requested_deprecated_apis{group="policy",removed_release="1.25",resource="podsecuritypolicies",subresource="",version="v1beta1"} 1
`))
	testkit.Same(t, api.Requested(t.Context()), map[string]bool{"batch/v1beta1/cronjobs": true, "policy/v1beta1/podsecuritypolicies": true})
}

func TestDependents(t *testing.T) {
	applied := func(namespace, name, as string) string {
		return fmt.Sprintf(`{metadata: {namespace: %s, name: %s, annotations: {%s: '{"apiVersion":%q}'}}},`, namespace, name, corev1.LastAppliedConfigAnnotation, as)
	}
	api := serve(t, stored(map[string]string{
		"/apis/policy/v1": "{kind: APIResourceList, groupVersion: policy/v1}",
		// Only through the successor: a look through the old version would count as a use of it.
		"/apis/policy/v1/poddisruptionbudgets": list("policy/v1", "PodDisruptionBudget", applied("shop", "old", "policy/v1beta1")+
			applied("shop", "new", "policy/v1")+applied("kube-system", "coredns", "policy/v1beta1")+"{metadata: {namespace: shop, name: created}}"),
		"/apis/policy/v1beta1/podsecuritypolicies": list("policy/v1beta1", "PodSecurityPolicy", "{metadata: {name: restricted}}"),
		"/apis/batch/v1beta1/cronjobs":             list("batch/v1beta1", "CronJob", applied("shop", "nightly", "batch/v1beta1")),
	}))
	for removed, want := range map[release.RemovedAPI][]string{
		{GroupVersion: "policy/v1beta1", Resource: "poddisruptionbudgets", Successor: "policy/v1"}: {"shop/old"},
		{GroupVersion: "policy/v1beta1", Resource: "podsecuritypolicies"}:                          {"restricted"},
		// Several hops ahead, the successor is not served yet.
		{GroupVersion: "batch/v1beta1", Resource: "cronjobs", Successor: "batch/v1"}: {"shop/nightly"},
		{GroupVersion: "unserved/v1", Resource: "things"}:                            nil,
	} {
		testkit.Same(t, testkit.Must(api.Dependents(t.Context(), removed)), want)
	}
}

func TestUsersOfWhatEnds(t *testing.T) {
	const master, mirror = "node-role.kubernetes.io/master", "annotations: {kubernetes.io/config.mirror: x}"
	api := serve(t, stored(map[string]string{"/api/v1/pods": list("v1", "Pod",
		`{metadata: {namespace: a, name: pinned}, spec: {nodeSelector: {`+master+`: ""}}},
		{metadata: {namespace: a, name: ordinary}, spec: {serviceAccountName: default, volumes: [{secret: {}}]}},
		{metadata: {namespace: a, name: static, `+mirror+`}, spec: {volumes: [{hostPath: {}}]}},
		{metadata: {namespace: a, name: static-with-secret, `+mirror+`}, spec: {volumes: [{secret: {}}]}}`)}))
	nodes := map[string]*corev1.Node{"cp1": {Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://1.7.0"}}}}
	for i := range 7 {
		nodes[fmt.Sprint("w", i)] = &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: "docker://20.10.7"}}}
	}
	for ending, want := range map[release.Ending][]string{
		{Kind: release.EndsDockershim}:              {"node w0", "node w1", "node w2", "node w3", "node w4", "2 more"},
		{Kind: release.EndsDynamicKubelet}:          nil,
		{Kind: release.EndsNodeLabel, Name: master}: {"pod a/pinned"},
		{Kind: release.EndsStaticPodAPIRefs}:        {"pod a/static-with-secret"},
	} {
		testkit.Same(t, testkit.Must(api.Users(t.Context(), ending, nodes)), want)
	}
}
