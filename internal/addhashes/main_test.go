package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/testkit"
)

// publishers returns a transport on which every address leads to a server of the test's. A file's hash there is that of its checksum file's address.
func publishers(t *testing.T) http.RoundTripper {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "9.9.9"):
			http.NotFound(w, r)
		case strings.Contains(r.URL.Path, "8.8.8"):
			http.Redirect(w, r, "http://127.0.0.1/sum", http.StatusFound)
		default:
			_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte("https://"+r.Host+r.URL.Path)))
		}
	}))
	t.Cleanup(server.Close)
	transport := server.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "example.com" // the name in httptest's certificate
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	return transport
}

func TestAdd(t *testing.T) {
	transport, runc := publishers(t), release.Sources{}.Runc(release.Version{Major: 1, Minor: 4, Patch: 3}, "amd64")
	before := strings.Repeat("a", 64) + "  " + runc.URL + "\n"
	path := filepath.Join(testkit.Tree(t, map[string]string{"hashes.txt": before}), "hashes.txt")
	read := func() string { return string(testkit.Must(os.ReadFile(path))) }
	for request, want := range map[string]string{
		"etcd=9.9.9": "404", "etcd=8.8.8": "plain HTTP", "runc=1.4.3": "its publisher now gives", "podman=1.0.0": "choose from", "etcd": "NAME=VERSION",
	} {
		testkit.Fails(t, add(t.Context(), transport, path, []string{"cni=1.9.2", request}), want)
		testkit.Same(t, read(), before)
	}

	requests := []string{"kubernetes=1.37.2", "containerd=2.4.2", "etcd=3.7.5", "helm=v3.19.0"}
	testkit.Fails(t, add(t.Context(), transport, path, requests))
	after := read()
	hashes := release.ParseHashes(after)
	const static = "https://github.com/containerd/containerd/releases/download/v2.4.2/containerd-static-2.4.2-linux-arm64.tar.gz"
	testkit.Same(t, len(hashes), 1+2*(3+2+1+1))
	testkit.Same(t, hashes[static], fmt.Sprintf("%x", sha256.Sum256([]byte(static+".sha256sum"))))
	testkit.Same(t, hashes[runc.URL], strings.Repeat("a", 64))
	testkit.Fails(t, add(t.Context(), transport, path, requests))
	testkit.Same(t, read(), after)
}
