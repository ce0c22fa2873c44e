// Package probe asks a server on a host for its health or its certificate.
package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// Timeout bounds one question to a service that should answer at once.
const Timeout = 4 * time.Second

// ErrNotFound is Get's error for a 404.
var ErrNotFound = errors.New("404 Not Found")

// Get fetches a URL, and returns the body of a 200 answer. The error of a health endpoint names a check that fails.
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
		return nil, ErrNotFound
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

// Health asks a health endpoint on the host's own loopback address. Components serve
// those with self-signed certificates; nothing secret is sent, so none is checked.
func Health(ctx context.Context, host engine.Observer, url string) error {
	_, err := Get(ctx, &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return host.Dial(ctx, address) },
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives: true,
	}, url)
	return err
}

// Certificate returns the certificate that a TLS server presents to the host, whoever issued it and however old it is.
func Certificate(ctx context.Context, host engine.Observer, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := host.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close() //nolint:errcheck // nothing was sent
	var leaf *x509.Certificate
	// Noted on the way: a server that wants a client's certificate fails the handshake after it has shown its own.
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		leaf = s.PeerCertificates[0]
		return nil
	}}).HandshakeContext(ctx)
	if leaf == nil {
		return nil, err
	}
	return leaf, nil
}
