// Command addhashes adds versions to the built-in hashes, from their publishers' checksum files. It needs the internet.
//
//	go run ./internal/addhashes kubernetes=1.37.2 etcd=3.7.5
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/release"
)

func main() {
	if err := add(context.Background(), http.DefaultTransport, "internal/release/hashes.txt", os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "addhashes:", err)
		os.Exit(1)
	}
}

// add enters the files of each NAME=VERSION in the list at path. It writes nothing unless it finds all, and never changes a hash.
func add(ctx context.Context, transport http.RoundTripper, path string, requests []string) error {
	if len(requests) == 0 {
		return errors.New("name what to add, such as kubernetes=1.37.2")
	}
	list, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%w; run this at the top of the repository", err)
	}
	hashes := release.ParseHashes(string(list))
	for _, request := range requests {
		files, err := filesOf(request)
		if err != nil {
			return err
		}
		for _, d := range files {
			hex, err := published(ctx, transport, d)
			if err != nil {
				return fmt.Errorf("%s: %w", d.ChecksumURL, err)
			}
			if known := hashes[d.URL]; known != "" && known != hex {
				return fmt.Errorf("%s is listed with %s, but its publisher now gives %s; find out why", d.URL, known, hex)
			}
			hashes[d.URL] = hex
		}
	}
	var text []byte
	for _, url := range slices.Sorted(maps.Keys(hashes)) {
		text = fmt.Appendf(text, "%s  %s\n", hashes[url], url)
	}
	return os.WriteFile(path, text, 0o644)
}

// filesOf returns the downloads of NAME=VERSION, for both architectures.
func filesOf(request string) (files []release.Download, _ error) {
	name, version, _ := strings.Cut(request, "=")
	v, err := release.ParseVersion(version)
	if err != nil {
		return nil, fmt.Errorf("%q is not NAME=VERSION: %w", request, err)
	}
	var s release.Sources
	for _, arch := range []string{"amd64", "arm64"} {
		byName := map[string][]release.Download{
			"kubernetes": {s.Kubeadm(v, arch), s.Kubelet(v, arch), s.Kubectl(v, arch)},
			"containerd": {s.Containerd(v, arch, false), s.Containerd(v, arch, release.ContainerdTraits(v).StaticBuild)},
			"etcd":       {s.Etcd(v, arch)}, "runc": {s.Runc(v, arch)}, "cni": {s.CNI(v, arch)}, "crictl": {s.Crictl(v, arch)}, "helm": {s.Helm(v, arch)},
		}
		if byName[name] == nil {
			return nil, fmt.Errorf("there is no download %q; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(byName)), ", "))
		}
		files = append(files, byName[name]...)
	}
	return files, nil
}

// published returns the SHA-256 that d's publisher gives over HTTPS.
func published(ctx context.Context, transport http.RoundTripper, d release.Download) (string, error) {
	client := http.Client{Transport: transport, Timeout: time.Minute, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if r.URL.Scheme != "https" || len(via) >= 10 {
			return errors.New("it redirects to plain HTTP, or without end")
		}
		return nil
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.ChecksumURL, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	if response.StatusCode != http.StatusOK {
		return "", errors.New("the server answers " + response.Status)
	}
	file, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return "", err
	}
	algorithm, hex, err := release.ParseChecksum(file, d.File())
	if err == nil && algorithm != "sha256" {
		err = errors.New("it gives no SHA-256")
	}
	return hex, err
}
