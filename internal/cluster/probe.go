package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/spray/spray/engine"
)

// Probe asks a health endpoint on the host's own loopback address. Components serve
// those with self-signed certificates; nothing secret is sent, so none is checked.
func Probe(ctx context.Context, host engine.Observer, url string) error {
	_, err := Get(ctx, &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return host.Dial(ctx, address) },
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives: true,
	}, url)
	return err
}
