package cluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// fails wants an error with each of the parts, or without parts no error.
func fails(t *testing.T, err error, parts ...string) {
	t.Helper()
	if len(parts) == 0 && err != nil {
		t.Errorf("unexpected error: %v", err)
	}
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want one with %q", err, part)
		}
	}
}

var keys = sync.OnceValue(func() pki.Keys { return must(pki.Generate(time.Hour)) })

// serverTLS admits only the authority's clients.
func serverTLS(authority pki.Pair, name string) *tls.Config {
	p := must(authority.Issue(pki.Request{CommonName: name, Names: []string{name}, Validity: time.Hour}))
	return &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair(p.Cert, p.Key))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: must(cert.NewPoolFromBytes(authority.Cert)),
	}
}

// routes is a host's network: the listeners of this test that stand for the addresses it can dial.
type routes struct {
	engine.Conn
	to map[string]net.Listener
}

func (r routes) Dial(ctx context.Context, address string) (net.Conn, error) {
	if l := r.to[address]; l != nil {
		return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
	}
	return nil, errors.New("connection refused")
}

func machine(name, address string, to map[string]net.Listener) *Host {
	return &Host{
		Machine: spec.Machine{Name: name, NodeName: name}, Target: engine.NewTarget(name, routes{to: to}),
		Facts: &facts.Facts{Identity: name, Addresses: []facts.Address{{Prefix: netip.MustParsePrefix(address + "/24")}}},
	}
}

// serve returns a client of cp1, cp2 and so on. One with a nil handler is down.
func serve(t *testing.T, handlers ...http.Handler) *API {
	var hosts []*Host
	for i, handler := range handlers {
		to := map[string]net.Listener{}
		if handler != nil {
			server := httptest.NewUnstartedServer(handler)
			server.TLS = serverTLS(keys().Cluster, "kubernetes")
			server.StartTLS()
			t.Cleanup(server.Close)
			to[Loopback(6443)] = server.Listener
		}
		hosts = append(hosts, machine("cp"+string(rune('1'+i)), "10.0.0.1", to))
	}
	return must(newAPI(keys().Cluster, hosts, 6443))
}

// store is an API server that keeps documents by path.
type store struct {
	mu        sync.Mutex
	documents map[string][]byte
}

func stored(documents map[string]string) *store {
	s := &store{documents: map[string][]byte{}}
	for path, document := range documents {
		s.documents[path] = must(yaml.YAMLToJSON([]byte(document)))
	}
	return s
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	path, body := r.URL.Path, must(io.ReadAll(r.Body))
	if r.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		object, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		must(object, err).GetObjectKind().SetGroupVersionKind(*kind)
		body = must(json.Marshal(object))
	}
	switch {
	case r.Method == http.MethodPost:
		var object metav1.PartialObjectMetadata
		path += "/" + must(&object, json.Unmarshal(body, &object)).Name
		s.documents[path] = body
	case s.documents[path] == nil:
		http.NotFound(w, r)
		return
	case r.Method == http.MethodPut:
		s.documents[path] = body
	case r.Method == http.MethodPatch:
		s.documents[path] = must(jsonpatch.MergePatch(s.documents[path], body))
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_, _ = w.Write(s.documents[path])
}

// edit changes a document as someone else would, by a merge patch in YAML.
func (s *store) edit(path, patch string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.documents[path] = must(jsonpatch.MergePatch(s.documents[path], must(yaml.YAMLToJSON([]byte(patch)))))
}

// converge applies a step, wants it to plan nothing more, and returns its summaries and diffs.
func converge(t *testing.T, step engine.Step) (summaries []string, diffs string) {
	t.Helper()
	for _, change := range must(step.Plan(t.Context(), nil)) {
		fails(t, change.Apply(t.Context(), nil))
		summaries, diffs = append(summaries, change.Summary), diffs+change.Diff
	}
	for _, change := range must(step.Plan(t.Context(), nil)) {
		t.Errorf("a second run would %s\n%s", change.Summary, change.Diff)
	}
	return summaries, diffs
}
