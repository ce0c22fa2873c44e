package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
)

// API is the Kubernetes API, reached through SSH on whichever control plane answers.
type API struct {
	kubernetes.Interface
	dynamic   dynamic.Interface
	servers   []*apiServer
	preferred atomic.Int64
	listeners listeners
}

type apiServer struct {
	host      *Host
	transport *http.Transport
}

const apiURL = "https://kubernetes"

// newAPI returns a client, with all rights, of the API servers that listen on port on hosts. It connects on first use.
func newAPI(authority pki.Pair, hosts []*Host, port int) (*API, error) {
	config, err := authority.ClientTLS("kubernetes", "system:masters")
	if err != nil {
		return nil, err
	}
	a := &API{}
	for _, h := range current(hosts) {
		a.servers = append(a.servers, &apiServer{h, &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return h.Target.Dial(ctx, Loopback(port))
			},
			TLSClientConfig:       config.Clone(),
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: 30 * time.Second,
			ForceAttemptHTTP2:     true,
			MaxConnsPerHost:       1, // else the first requests would each make a handshake
		}})
	}
	client := &http.Client{Transport: failover{a}}
	rc := &rest.Config{Host: apiURL, QPS: -1, UserAgent: "spray", WarningHandler: rest.NoWarnings{}}
	if a.Interface, err = kubernetes.NewForConfigAndClient(rc, client); err != nil {
		return nil, err
	}
	a.dynamic, err = dynamic.NewForConfigAndClient(rc, client)
	return a, err
}

// Loopback is a port on the host that dials it.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// failover sends a request to the server that answered last, and then to the others.
// All of spray's writes are safe to repeat.
type failover struct{ *API }

func (f failover) RoundTrip(request *http.Request) (*http.Response, error) {
	// A read fails once for each connection that a server had to an etcd member which has gone.
	const reads = 5
	if silent, _ := request.Context().Value(silentKey{}).(bool); silent {
		return nil, errSilent
	}
	for try := 1; ; try++ {
		response, err := f.inTurn(request)
		if err != nil || try == reads || !failedRead(response) {
			return response, err
		}
		_ = response.Body.Close() // only the last answer counts
		f.preferred.Store((f.preferred.Load() + 1) % int64(len(f.servers)))
	}
}

// failedRead leaves out what the API only passes on from a kubelet.
func failedRead(r *http.Response) bool {
	path := r.Request.URL.Path
	return r.Request.Method == http.MethodGet && r.StatusCode == http.StatusInternalServerError &&
		!strings.Contains(path, "/proxy") && !strings.HasSuffix(path, "/log")
}

func (f failover) inTurn(request *http.Request) (*http.Response, error) {
	var reasons []string
	first := int(f.preferred.Load())
	for i := range f.servers {
		index := (first + i) % len(f.servers)
		server, attempt := f.servers[index], request.Clone(request.Context())
		if request.GetBody != nil {
			var err error
			if attempt.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := server.transport.RoundTrip(attempt)
		if err == nil && (i == len(f.servers)-1 || !stopping(response)) {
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
		reasons = append(reasons, fmt.Sprintf("%s: %v", server.host.Name, err))
	}
	return nil, &APIDownError{reasons}
}

// stopping recognises a server that is starting or shutting down.
func stopping(r *http.Response) bool {
	return r.Header.Get("Retry-After") != "" && (r.StatusCode == http.StatusServiceUnavailable ||
		r.StatusCode == http.StatusTooManyRequests && r.Request.Method != http.MethodPost)
}

// APIDownError says that no API server answered.
type APIDownError struct{ reasons []string }

// errSilent is of servers that take a request and keep it waiting.
var errSilent = &APIDownError{[]string{"all: the request timed out"}}

type silentKey struct{}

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

// get asks one host's own API server.
func (a *API) get(ctx context.Context, host, path string) ([]byte, error) {
	for _, server := range a.servers {
		if server.host.Name == host {
			return Get(ctx, server.transport, apiURL+path)
		}
	}
	return nil, fmt.Errorf("%s cannot be reached", host)
}

var errNotFound = errors.New("404 Not Found")

// Get returns the body of a 200 answer.
func Get(ctx context.Context, transport http.RoundTripper, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<20))
	if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	if response.StatusCode == http.StatusNotFound {
		return nil, errNotFound
	}
	reason := response.Status
	for line := range strings.Lines(string(body)) {
		if failed, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(failed, " ")
			reason = "its check " + name + " fails"
		}
	}
	return nil, errors.New(reason)
}

// Ready says whether the host's own API server can take traffic.
func (a *API) Ready(ctx context.Context, host string, r release.Release) error {
	_, err := a.get(ctx, host, r.APIServerReadyPath)
	// During an upgrade the server may be older than r, and one before 1.16 has no /readyz.
	if errors.Is(err, errNotFound) {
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
	i := slices.IndexFunc(a.servers, func(s *apiServer) bool { return s.host.Name == host })
	return a.servers[i].host.Target
}

// Pending turns the error of an API that is not up into engine.ErrPending.
func Pending(err error) error {
	if down := new(APIDownError); errors.As(err, &down) {
		return fmt.Errorf("%w: %w", engine.ErrPending, down)
	}
	return err
}
