// Package supply hands out programs, images and manifests from the operator's machine:
// from a bundle, or from a cache that it fills from the web.
package supply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/localfile"
)

// Cache is a spec.Supply that fetches each thing once, however many hosts ask. Runs may share its directory.
type Cache struct {
	// Dir is the user's own cache directory if it is empty.
	Dir string
	// Refresh asks the registries again what each tag stands for.
	Refresh bool
	// Dial, if set, opens the connections.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// ReadFile, if set, reads the certificates of a registry's mirror that this machine lacks.
	ReadFile func(ctx context.Context, path string) ([]byte, error)

	blobs   memo[bundle.Blob]
	images  memo[bundle.Image]
	checks  memo[struct{}]
	clients memo[*web]
}

// root carries the version of the layout.
func (c *Cache) root() (string, error) {
	if c.Dir != "" {
		return filepath.Join(c.Dir, "v1"), nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set download_cache_dir", err)
	}
	return filepath.Join(dir, "spray", "v1"), nil
}

// Open implements spec.Supply.
func (c *Cache) Open(blob bundle.Blob) (io.ReadCloser, error) {
	root, err := c.root()
	if err != nil {
		return nil, err
	}
	if !blob.Valid() {
		return nil, fmt.Errorf("%q is no SHA-256 digest", blob.Digest)
	}
	return os.Open(filepath.Join(root, "blobs", blob.Hex()))
}

// holds reports whether the blob is there and sound. One that is not is simply fetched again.
func (c *Cache) holds(blob bundle.Blob) bool { return bundle.Verify(blob, c.Open) == nil }

// write gives a file its name, which fill returns, only once it is whole. It does not sync: every reader verifies.
func (c *Cache) write(dir string, fill func(io.Writer) (name string, err error)) error {
	root, err := c.root()
	if err != nil {
		return err
	}
	dir = filepath.Join(root, dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("%w; set download_cache_dir to a directory that you can write", err)
	}
	return localfile.Stage(dir, func(f *os.File) (string, error) { return fill(f) })
}

// store keeps content as a blob, unless accept refuses it.
func (c *Cache) store(ctx context.Context, what string, content io.Reader, size int64, accept func(bundle.Blob) error) (blob bundle.Blob, err error) {
	metered, done := engine.Meter(ctx, what+" to download", content, 0, size)
	defer done()
	err = c.write("blobs", func(w io.Writer) (_ string, err error) {
		hash := sha256.New()
		if blob.Size, err = io.Copy(io.MultiWriter(w, hash), metered); err != nil {
			return "", err
		}
		if blob.Digest = fmt.Sprintf("sha256:%x", hash.Sum(nil)); accept != nil {
			err = accept(blob)
		}
		return blob.Hex(), err
	})
	return blob, err
}

// recordName hides the key, which may hold a password.
func recordName(key string) string { return fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))) }

// recall returns what remember stored.
func recall[T bundle.Blob | bundle.Image](c *Cache, key string) (value T, found bool) {
	root, err := c.root()
	if err != nil {
		return value, false
	}
	text, err := os.ReadFile(filepath.Join(root, "records", recordName(key)))
	return value, err == nil && json.Unmarshal(text, &value) == nil
}

func remember[T bundle.Blob | bundle.Image](c *Cache, key string, value T) error {
	return c.write("records", func(w io.Writer) (string, error) { return recordName(key), json.NewEncoder(w).Encode(value) })
}

// memo does a piece of work once for all who ask. A failure stands too, so that 250 hosts do not each wait for it.
type memo[T any] struct {
	mu      sync.Mutex
	entries map[string]*outcome[T]
}

type outcome[T any] struct {
	turn  chan struct{}
	known bool
	value T
	err   error
}

func (m *memo[T]) do(ctx context.Context, key string, work func() (T, error)) (none T, _ error) {
	m.mu.Lock()
	if m.entries == nil {
		m.entries = map[string]*outcome[T]{}
	}
	o := m.entries[key]
	if o == nil {
		o = &outcome[T]{turn: make(chan struct{}, 1)}
		m.entries[key] = o
	}
	m.mu.Unlock()
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if !o.known {
		o.value, o.err = work()
		o.known = o.err == nil || ctx.Err() == nil // one who gave up speaks for nobody else
	}
	return o.value, o.err
}
