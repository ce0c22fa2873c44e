// Package testkit has the assertions and fixtures that the tests of several packages share.
package testkit

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/client-go/util/cert"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
)

func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func Same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// Fails wants an error with each of the parts, or without parts no error.
func Fails(t testing.TB, err error, parts ...string) {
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

var Keys = sync.OnceValue(func() pki.Keys { return Must(pki.Generate(time.Hour)) })

// ServerTLS admits only the CA's clients.
func ServerTLS(ca pki.Pair, name string) *tls.Config {
	p := Must(ca.Issue(pki.Request{CommonName: name, Names: []string{name}, Validity: time.Hour}))
	return &tls.Config{
		Certificates: []tls.Certificate{Must(tls.X509KeyPair(p.Cert, p.Key))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: Must(cert.NewPoolFromBytes(ca.Cert)),
	}
}

// Routes is a host's network: the listeners of this test that stand for the addresses it can dial.
type Routes struct {
	engine.Conn
	To map[string]net.Listener
}

func (r Routes) Dial(ctx context.Context, address string) (net.Conn, error) {
	if l := r.To[address]; l != nil {
		return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
	}
	return nil, errors.New("connection refused")
}

// Tree writes the files into a new directory, and returns its path.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		Fails(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o600)))
	}
	return dir
}
