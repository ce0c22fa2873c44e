// Package kube is the client of the Kubernetes API. It dials through SSH, and has the steps that keep objects and drain nodes.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
)

// API is the Kubernetes API, reached through SSH on whichever control plane answers.
type API struct {
	groups
	dynamic   dynamic.Interface
	Servers   []*apiServer
	preferred atomic.Int64
	listeners listeners
	agent     string
}

type apiServer struct {
	host      engine.Target
	transport *http.Transport
}

const apiURL = "https://kubernetes"

// Caller is how the audit log shows a client's requests.
type Caller struct{ User, Agent string }

// New returns a client, with all rights, of the API servers that listen on port on hosts. It connects on first use.
func New(ca pki.Pair, hosts []engine.Target, port int, caller Caller) (*API, error) {
	config, err := ca.ClientTLSAs("kubernetes", cmp.Or(caller.User, "spray"), "system:masters")
	if err != nil {
		return nil, err
	}
	a := &API{agent: cmp.Or(caller.Agent, "spray")}
	for _, h := range hosts {
		a.Servers = append(a.Servers, &apiServer{h, &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return h.Dial(ctx, layout.Loopback(port))
			},
			TLSClientConfig:       config.Clone(),
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: 30 * time.Second,
			ForceAttemptHTTP2:     true,
			MaxConnsPerHost:       1, // else the first requests would each make a handshake
		}})
	}
	client := &http.Client{Transport: transport.NewUserAgentRoundTripper(a.agent, failover{a})}
	rc := &rest.Config{Host: apiURL, QPS: -1, WarningHandler: rest.NoWarnings{}}
	if a.groups, err = newGroups(rc, client); err != nil {
		return nil, err
	}
	a.dynamic, err = dynamic.NewForConfigAndClient(rc, client)
	return a, err
}

// failover sends a request to the server that answered last, and then to the others.
// All of spray's writes are safe to repeat.
type failover struct{ *API }

func (f failover) RoundTrip(request *http.Request) (*http.Response, error) {
	// A read fails once for each connection that a server had to an etcd member which has gone.
	const reads = 5
	if silent, _ := request.Context().Value(silentKey{}).(bool); silent {
		return nil, ErrSilent
	}
	for try := 1; ; try++ {
		response, err := f.tryEach(request)
		if err != nil || try == reads || !failedRead(response) {
			return response, err
		}
		_ = response.Body.Close() // only the last answer counts
		f.preferred.Store((f.preferred.Load() + 1) % int64(len(f.Servers)))
	}
}

// failedRead reports whether a GET got a 500 from the API server itself, and not one that it passed on from a kubelet.
func failedRead(r *http.Response) bool {
	path := r.Request.URL.Path
	return r.Request.Method == http.MethodGet && r.StatusCode == http.StatusInternalServerError &&
		!strings.Contains(path, "/proxy") && !strings.HasSuffix(path, "/log")
}

// tryEach sends the request to each server in turn, until one answers.
func (f failover) tryEach(request *http.Request) (*http.Response, error) {
	var reasons []string
	first := int(f.preferred.Load())
	for i := range f.Servers {
		index := (first + i) % len(f.Servers)
		server, attempt := f.Servers[index], request.Clone(request.Context())
		if request.GetBody != nil {
			var err error
			if attempt.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := server.transport.RoundTrip(attempt)
		if err == nil && (i == len(f.Servers)-1 || !stopping(response)) {
			f.preferred.Store(int64(index))
			return response, nil
		}
		if err == nil {
			err = errors.Join(errors.New(response.Status), response.Body.Close())
		}
		if request.Context().Err() != nil {
			return nil, request.Context().Err()
		}
		// As text: one control plane's broken link must not pass for that of the step's own host.
		reasons = append(reasons, fmt.Sprintf("%s: %v", server.host.Name(), err))
	}
	return nil, &APIDownError{reasons}
}

// stopping reports whether the response is that of a server which is starting or shutting down.
func stopping(r *http.Response) bool {
	return r.Header.Get("Retry-After") != "" && (r.StatusCode == http.StatusServiceUnavailable ||
		r.StatusCode == http.StatusTooManyRequests && r.Request.Method != http.MethodPost)
}

// APIDownError says that no API server answered.
type APIDownError struct{ reasons []string }

func (e *APIDownError) Error() string {
	if len(e.reasons) == 0 {
		return "no control plane can be reached"
	}
	// Mostly all end alike, as in "connection refused".
	cause := func(reason string) string { return reason[strings.LastIndex(reason, ": "):] }
	if !slices.ContainsFunc(e.reasons, func(r string) bool { return cause(r) != cause(e.reasons[0]) }) {
		return "no API server answers" + cause(e.reasons[0])
	}
	return "no API server answers (" + strings.Join(e.reasons, "; ") + ")"
}

// Service implements engine.Outage. After an etcd of one or two members has restarted, an API server takes up to a
// minute more to reconnect, for each kind of object apart, and its kubelet may restart it meanwhile.
func (*APIDownError) Service() string { return "the API" }

// ErrSilent is the error where the servers take a request and never answer it.
var ErrSilent = &APIDownError{[]string{"all: the request timed out"}}

type silentKey struct{}

// FailFast returns a context in which, if silent is set, each request fails at once with ErrSilent.
func FailFast(ctx context.Context, silent bool) context.Context {
	return context.WithValue(ctx, silentKey{}, silent)
}

// get fetches a path from one host's own API server.
func (a *API) get(ctx context.Context, host, path string) ([]byte, error) {
	for _, server := range a.Servers {
		if server.host.Name() == host {
			return probe.Get(ctx, transport.NewUserAgentRoundTripper(a.agent, server.transport), apiURL+path)
		}
	}
	return nil, fmt.Errorf("%s cannot be reached", host)
}

// Ready fails unless the host's own API server can take traffic.
func (a *API) Ready(ctx context.Context, host string, r release.Release) error {
	_, err := a.get(ctx, host, r.APIServerReadyPath)
	// During an upgrade the server may be older than r, and one before 1.16 has no /readyz.
	if errors.Is(err, probe.ErrNotFound) {
		_, err = a.get(ctx, host, "/healthz")
	}
	return err
}

// Version returns the version that the host's own API server runs.
func (a *API) Version(ctx context.Context, host string) (release.Version, error) {
	body, err := a.get(ctx, host, "/version")
	if err != nil {
		return release.Version{}, err
	}
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return release.Version{}, err
	}
	return release.ParseVersion(info.GitVersion)
}

// Target returns the host of an API server that Ready has answered for.
func (a *API) Target(host string) engine.Target {
	i := slices.IndexFunc(a.Servers, func(s *apiServer) bool { return s.host.Name() == host })
	return a.Servers[i].host
}

// Pending turns the error of an API that is not up into engine.ErrPending.
func Pending(err error) error {
	if down := new(APIDownError); errors.As(err, &down) {
		return fmt.Errorf("%w: %w", engine.ErrPending, down)
	}
	return err
}

// Retry repeats a request through transient failures: an API server that restarts, a leader election, a conflicting write. A
// request that the API has judged and refused fails at once.
func Retry(ctx context.Context, what string, request func(context.Context) error) error {
	return engine.Await(ctx, "the API to take "+what, 90*time.Second, func(ctx context.Context) error {
		err := request(ctx)
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
			return engine.Permanent(err)
		}
		return err
	})
}

// retrying returns the Apply of a change that is one request, made through Retry.
func retrying(what string, request func(context.Context) error) func(context.Context, engine.Target) error {
	return func(ctx context.Context, _ engine.Target) error { return Retry(ctx, what, request) }
}

// IgnoreNotFound returns nil for the API's NotFound error, and any other error as it is.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
