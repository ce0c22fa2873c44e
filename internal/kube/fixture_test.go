package kube

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/testkit"
)

// serve returns a client of cp1, cp2 and so on. One with a nil handler is down.
func serve(t *testing.T, handlers ...http.Handler) *API {
	var hosts []engine.Target
	for i, handler := range handlers {
		to := map[string]net.Listener{}
		if handler != nil {
			server := httptest.NewUnstartedServer(handler)
			server.TLS = testkit.ServerTLS(testkit.Keys().Cluster, "kubernetes")
			server.StartTLS()
			t.Cleanup(server.Close)
			to[layout.Loopback(6443)] = server.Listener
		}
		hosts = append(hosts, engine.NewTarget("cp"+string(rune('1'+i)), testkit.Routes{To: to}))
	}
	return testkit.Must(New(testkit.Keys().Cluster, hosts, 6443, Caller{}))
}

// store is an API server that keeps documents by path.
type store struct {
	mu        sync.Mutex
	documents map[string][]byte
}

func stored(documents map[string]string) *store {
	s := &store{documents: map[string][]byte{}}
	for path, document := range documents {
		s.documents[path] = testkit.Must(yaml.YAMLToJSON([]byte(document)))
	}
	return s
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	path, body := r.URL.Path, testkit.Must(io.ReadAll(r.Body))
	if r.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		object, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		testkit.Must(object, err).GetObjectKind().SetGroupVersionKind(*kind)
		body = testkit.Must(json.Marshal(object))
	}
	switch {
	case r.Method == http.MethodPost:
		var object metav1.PartialObjectMetadata
		path += "/" + testkit.Must(&object, json.Unmarshal(body, &object)).Name
		s.documents[path] = body
	case s.documents[path] == nil:
		http.NotFound(w, r)
		return
	case r.Method == http.MethodPut:
		s.documents[path] = body
	case r.Method == http.MethodPatch:
		s.documents[path] = testkit.Must(jsonpatch.MergePatch(s.documents[path], body))
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_, _ = w.Write(s.documents[path])
}

// edit changes a document as someone else would, by a merge patch in YAML.
func (s *store) edit(path, patch string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.documents[path] = testkit.Must(jsonpatch.MergePatch(s.documents[path], testkit.Must(yaml.YAMLToJSON([]byte(patch)))))
}

// converge applies a step, wants it to plan nothing more, and returns its summaries and diffs.
func converge(t *testing.T, step engine.Step) (summaries []string, diffs string) {
	t.Helper()
	for _, change := range testkit.Must(step.Plan(t.Context(), nil)) {
		testkit.Fails(t, change.Apply(t.Context(), nil))
		summaries, diffs = append(summaries, change.Summary), diffs+change.Diff
	}
	for _, change := range testkit.Must(step.Plan(t.Context(), nil)) {
		t.Errorf("a second run would %s\n%s", change.Summary, change.Diff)
	}
	return summaries, diffs
}
