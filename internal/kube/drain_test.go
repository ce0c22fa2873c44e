package kube

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

func TestWhichPodsADrainEvicts(t *testing.T) {
	const pod = "{metadata: {name: %s, namespace: shop, uid: %[1]s, %s}, status: {phase: %s}}, "
	ownedBy := func(set string) string {
		return "ownerReferences: [{kind: DaemonSet, name: " + set + ", controller: true}]"
	}
	for _, version := range []string{"v1", "v1beta1"} {
		server := stored(map[string]string{
			"/api/v1": "{kind: APIResourceList, groupVersion: v1, resources: [{name: pods/eviction, kind: Eviction, group: policy, version: " + version + "}]}",
			"/apis/apps/v1/namespaces/shop/daemonsets/agent": "{apiVersion: apps/v1, kind: DaemonSet}",
			"/api/v1/pods": list("v1", "Pod", fmt.Sprintf(pod, "bare", "", "Running")+fmt.Sprintf(pod, "static", "annotations: {kubernetes.io/config.mirror: x}", "Running")+
				fmt.Sprintf(pod, "agent", ownedBy("agent"), "Running")+fmt.Sprintf(pod, "ended", ownedBy("agent"), "Failed")+fmt.Sprintf(pod, "orphan", ownedBy("gone"), "Running")),
		})
		var evicted []string
		api := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost {
				server.ServeHTTP(w, r)
				return
			}
			_, kind, err := scheme.Codecs.UniversalDeserializer().Decode(testkit.Must(io.ReadAll(r.Body)), nil, nil)
			evicted = append(evicted, path.Base(path.Dir(r.URL.Path))+" "+testkit.Must(kind, err).Version)
			server.edit("/api/v1/pods", "{items: []}")
		}))
		testkit.Fails(t, api.evict(t.Context(), "w1", spec.DrainPolicy{Timeout: time.Minute}, false))
		testkit.Same(t, evicted, []string{"bare " + version, "ended " + version, "orphan " + version})
	}
}
