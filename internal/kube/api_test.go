package kube

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

const (
	settingsPath = "/api/v1/namespaces/kube-system/configmaps/settings"
	servicePath  = "/api/v1/namespaces/kube-system/services/dns"
	manifest     = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: kube-system}
data: {a: "1", b: "2"}
---
# nothing
---
apiVersion: v1
kind: Service
metadata: {name: dns, namespace: kube-system}
spec:
  ports: [{port: 53}]
`
)

func installed(t *testing.T) (*store, *API) {
	t.Helper()
	s := stored(nil)
	api := serve(t, s)
	summaries, _ := converge(t, api.Objects([]byte(manifest)))
	testkit.Same(t, summaries, []string{"create ConfigMap kube-system/settings", "create Service kube-system/dns"})
	return s, api
}

func TestObjectsIgnoreWhatTheServerAdds(t *testing.T) {
	s, api := installed(t)
	s.edit(servicePath, `{metadata: {uid: u, labels: {team: a}}, spec: {type: ClusterIP, ports: [{port: 53, protocol: TCP, targetPort: 53}]}, status: {}}`)
	summaries, _ := converge(t, api.Objects([]byte(manifest)))
	testkit.Same(t, summaries, nil)
}

func TestObjectsRepairDrift(t *testing.T) {
	for _, c := range []struct{ path, edit, object, diff string }{
		{settingsPath, `data: {a: "9"}`, "ConfigMap kube-system/settings", `-  a: "9"`},
		{settingsPath, `data: {a: null}`, "ConfigMap kube-system/settings", `+  a: "1"`},
		{servicePath, `spec: {ports: [{port: 53}, {port: 80}]}`, "Service kube-system/dns", "-  - port: 80"},
		{servicePath, `spec: {ports: []}`, "Service kube-system/dns", "+  - port: 53"},
	} {
		s, api := installed(t)
		s.edit(c.path, c.edit)
		summaries, diff := converge(t, api.Objects([]byte(manifest)))
		testkit.Same(t, summaries, []string{"update " + c.object})
		if !strings.Contains(diff, c.diff) {
			t.Errorf("after %s the diff lacks %q:\n%s", c.edit, c.diff, diff)
		}
	}
}

func TestObjectsDropOnlyTheirOwnFields(t *testing.T) {
	s, api := installed(t)
	s.edit(settingsPath, `data: {theirs: "3"}`)
	converge(t, api.Objects([]byte(strings.Replace(manifest, `, b: "2"`, "", 1))))
	live := testkit.Must(api.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "settings", metav1.GetOptions{}))
	testkit.Same(t, live.Data, map[string]string{"a": "1", "theirs": "3"})
}

func TestASecretHasNoDiff(t *testing.T) {
	summaries, diff := converge(t, serve(t, stored(nil)).Objects([]byte("apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: a}\ndata: {key: aGlkZGVu}")))
	testkit.Same(t, summaries, []string{"create Secret a/s"})
	testkit.Same(t, diff, "")
}

func TestObjectsArePendingWithoutAnAPI(t *testing.T) {
	_, err := serve(t, nil, nil).Objects([]byte(manifest)).Plan(t.Context(), nil)
	testkit.Fails(t, err, "no API server answers")
	testkit.Same(t, errors.Is(err, engine.ErrPending), true)
	testkit.Same(t, errors.As(err, new(engine.Outage)), true)
}

func TestPlanningDoesNotWaitForASilentAPI(t *testing.T) {
	_, api := installed(t)
	for _, pending := range []bool{false, true} {
		_, err := api.Objects([]byte(manifest)).Plan(FailFast(t.Context(), pending), nil)
		testkit.Same(t, errors.Is(err, engine.ErrPending), pending)
	}
	testkit.Same(t, ErrSilent.Error(), "no API server answers: the request timed out")
}

func TestServersThatFailAlikeAreNotListed(t *testing.T) {
	refused := []string{"cp1: dial a: connection refused", "cp2: dial b: connection refused"}
	testkit.Same(t, (&APIDownError{refused}).Error(), "no API server answers: connection refused")
	testkit.Fails(t, &APIDownError{append(refused, "cp3: EOF")}, "cp1: dial a: connection refused", "cp3: EOF")
}

func TestRequestsFailOverAndStay(t *testing.T) {
	var asked atomic.Int32
	stopping := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("Retry-After", "5")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	api := serve(t, nil, stopping, stored(nil))
	want := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"the body": "arrives"}}
	testkit.Must(api.CoreV1().ConfigMaps("b").Create(t.Context(), want, metav1.CreateOptions{}))
	testkit.Same(t, testkit.Must(api.CoreV1().ConfigMaps("b").Get(t.Context(), "a", metav1.GetOptions{})).Data, want.Data)
	testkit.Same(t, asked.Load(), 1)
}

func TestAServerAnswersOnlyForItself(t *testing.T) {
	sick := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed", http.StatusInternalServerError)
	})
	api := serve(t, stored(map[string]string{"/readyz": "ok", "/version": "gitVersion: v1.12.7"}), sick, nil)
	r := release.Release{APIServerReadyPath: "/readyz"}
	testkit.Fails(t, api.Ready(t.Context(), "cp1", r))
	testkit.Fails(t, api.Ready(t.Context(), "cp2", r), "its check etcd fails")
	testkit.Fails(t, api.Ready(t.Context(), "cp3", r), "connection refused")
	testkit.Same(t, testkit.Must(api.Version(t.Context(), "cp1")).String(), "v1.12.7")
	_, err := api.Version(t.Context(), "cp3")
	testkit.Fails(t, err, "connection refused")
}

func TestOnlySpraysOwnCordonIsLifted(t *testing.T) {
	for _, operators := range []bool{false, true} {
		api := serve(t, stored(map[string]string{
			"/api/v1/nodes/w1": fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: w1}, spec: {unschedulable: %t}}", operators),
		}))
		state := func() [2]bool {
			node := testkit.Must(api.Node(t.Context(), "w1"))
			return [2]bool{node.Spec.Unschedulable, CordonedBySpray(node)}
		}
		for range 2 { // the second is a run that carries on from an interrupted one
			testkit.Fails(t, testkit.Must(api.Drain("w1", spec.DrainPolicy{}).Plan(t.Context(), nil))[0].Apply(t.Context(), nil))
			testkit.Same(t, state(), [2]bool{true, !operators})
		}
		converge(t, api.Uncordon("w1"))
		testkit.Same(t, state(), [2]bool{operators, false})
	}
}

func TestOnlyAReadIsRepeatedAfterAnInternalError(t *testing.T) {
	var asked atomic.Int32
	s := stored(map[string]string{settingsPath: "{apiVersion: v1, kind: ConfigMap, data: {a: b}}"})
	flaky := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) <= 3 {
			http.Error(w, "etcd has gone", http.StatusInternalServerError)
			return
		}
		s.ServeHTTP(w, r)
	})
	maps := serve(t, flaky, flaky).CoreV1().ConfigMaps("kube-system")
	testkit.Same(t, testkit.Must(maps.Get(t.Context(), "settings", metav1.GetOptions{})).Data["a"], "b")
	testkit.Same(t, asked.Swap(0), 4)
	testkit.Fails(t, maps.Delete(t.Context(), "settings", metav1.DeleteOptions{}), "etcd has gone")
	testkit.Same(t, asked.Load(), 1)
}

func TestReadyAsksAServerBefore116ForItsHealth(t *testing.T) {
	server := func(answers map[string]int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if status, served := answers[r.URL.Path]; served {
				w.WriteHeader(status)
			} else {
				http.NotFound(w, r)
			}
		}
	}
	api := serve(t, server(map[string]int{"/healthz": 200}), server(map[string]int{"/healthz": 500}), server(map[string]int{"/healthz": 200, "/readyz": 500}))
	target := testkit.Must(release.For(release.Version{Major: 1, Minor: 16}))
	testkit.Fails(t, api.Ready(t.Context(), "cp1", target))
	testkit.Fails(t, api.Ready(t.Context(), "cp2", target), "500")
	testkit.Fails(t, api.Ready(t.Context(), "cp3", target), "500")
}
