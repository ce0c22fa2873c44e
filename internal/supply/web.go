package supply

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

var (
	// stallTimeout ends a transfer in which nothing has arrived for that long.
	stallTimeout = time.Minute
	retryDelays  = []time.Duration{200 * time.Millisecond, time.Second, 3 * time.Second, 8 * time.Second}
	errStalled   = errors.New("the server has stopped sending")
	errPlainHTTP = errors.New("it leads to plain HTTP")
)

// web is an HTTP client.
type web struct {
	transport *http.Transport
	httpsOnly bool
}

// newWeb returns a client that uses this machine's proxy if it has one, and else the host's.
func (c *Cache) newWeb(h *spec.Host, tlsConfig *tls.Config) *web {
	proxy := httpproxy.FromEnvironment()
	if c.Dial != nil || proxy.HTTPProxy+proxy.HTTPSProxy == "" {
		proxy = &httpproxy.Config{HTTPProxy: h.Proxy.HTTP, HTTPSProxy: h.Proxy.HTTPS, NoProxy: h.Proxy.NoProxy}
	}
	proxyFor := proxy.ProxyFunc()
	transport := &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		DialContext:     (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: 15 * time.Second, IdleConnTimeout: 30 * time.Second,
		DisableCompression: true, // a checksum is of the bytes as they were published
	}
	if c.Dial != nil {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return c.Dial(ctx, address) }
	}
	return &web{transport: transport}
}

// webFor returns the client for h's proxy and a mirror's TLS settings.
func (c *Cache) webFor(ctx context.Context, h *spec.Host, m spec.Mirror) (*web, error) {
	return c.clients.do(ctx, fmt.Sprint(h.Proxy, m), func() (*web, error) {
		tlsConfig, err := c.tlsConfig(ctx, h, m)
		return c.newWeb(h, tlsConfig), err
	})
}

// RoundTrip sends a request, and cancels it when nothing arrives. The whole transfer has no limit: it may take hours on a slow link.
func (w *web) RoundTrip(r *http.Request) (*http.Response, error) {
	if w.httpsOnly && r.URL.Scheme != "https" {
		return nil, errPlainHTTP
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	body := &watched{ctx: ctx, cancel: cancel, timer: time.AfterFunc(stallTimeout, func() { cancel(errStalled) })}
	response, err := w.transport.RoundTrip(r.WithContext(ctx))
	if err != nil {
		defer body.end()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type watched struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (b *watched) Read(p []byte) (int, error) {
	b.timer.Reset(stallTimeout)
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *watched) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *watched) end() {
	b.timer.Stop()
	b.cancel(nil)
}

// withRetries calls try, and again after a transfer that was cut or a server that is busy. Any other failure would only be repeated.
func withRetries(ctx context.Context, try func() error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		failed, answered := errors.AsType[*steps.FetchError](err)
		busy := answered && (failed.Status == http.StatusRequestTimeout || failed.Status == http.StatusTooManyRequests || failed.Status >= 500)
		cut := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, errStalled)
		if !busy && !cut || attempt == len(retryDelays) {
			return err
		}
		select {
		case <-time.After(retryDelays[attempt]):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// get calls read with a good answer, perhaps more than once. A failure of the transfer is a *steps.FetchError.
func (w *web) get(ctx context.Context, address string, read func(*http.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("fetch a malformed address") // which may hold a password
	}
	shown := request.URL.Redacted()
	err = withRetries(ctx, func() error {
		response, err := (&http.Client{Transport: w}).Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }() // it was only read
		if response.StatusCode != http.StatusOK {
			return &steps.FetchError{URL: shown, Status: response.StatusCode, Reason: "the server answers " + response.Status}
		}
		return read(response)
	})
	if failed, ok := errors.AsType[*url.Error](err); ok && ctx.Err() == nil && !connectionLost(err) {
		return &steps.FetchError{URL: shown, Reason: failed.Err.Error(), PlainHTTP: errors.Is(err, errPlainHTTP)}
	}
	return err
}

const largestDocument = 64 << 20

func readDocument(content io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(content, largestDocument+1))
	if len(text) > largestDocument {
		return nil, errors.New("it is larger than 64 MiB")
	}
	return text, err
}

// Get returns a document, and keeps no copy.
func (c *Cache) Get(ctx context.Context, h *spec.Host, address string) (text []byte, err error) {
	client, err := c.webFor(ctx, h, spec.Mirror{SkipVerify: h.Downloads.SkipTLSVerify})
	if err != nil {
		return nil, err
	}
	return client.document(ctx, address, steps.Limits{})
}

// document returns a document within the limits.
func (w *web) document(ctx context.Context, address string, limits steps.Limits) (text []byte, err error) {
	limited := ctx
	if limits.Within > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, limits.Within)
		defer cancel()
	}
	client := web{transport: w.transport, httpsOnly: limits.HTTPSOnly}
	err = client.get(limited, address, func(r *http.Response) (err error) { text, err = readDocument(r.Body); return err })
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		u, _ := url.Parse(address) // get has parsed it
		return nil, &steps.FetchError{URL: u.Redacted(), Reason: "no answer within " + limits.Within.String(), TimedOut: true}
	}
	return text, err
}
