// Package supply hands out programs, images and manifests from the operator's machine:
// from a bundle, or from a cache that it fills from the web.
package supply

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/spec"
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

// root returns the cache's directory, whose name has the version of the layout.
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

// holds reports whether the blob is there and intact. One that is not is fetched again.
func (c *Cache) holds(blob bundle.Blob) bool { return bundle.Verify(blob, c.Open) == nil }

// write writes a file, and gives it the name that fill returns only once it is whole. It does not sync: every reader verifies.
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

// Keep stores what fill writes as a blob.
func (c *Cache) Keep(ctx context.Context, what string, fill func(io.Writer) error) (bundle.Blob, error) {
	content, into := io.Pipe()
	defer content.Close() //nolint:errcheck // it only ends a fill that is no longer read
	go func() { into.CloseWithError(fill(into)) }()
	return c.store(ctx, what, content, 0, nil)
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

// recordName returns the name of a key's record file. It is a hash, since the key may hold a password.
func recordName(key string) string { return fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))) }

// loadRecord returns what saveRecord stored.
func loadRecord[T bundle.Blob | bundle.Image](c *Cache, key string) (value T, found bool) {
	root, err := c.root()
	if err != nil {
		return value, false
	}
	text, err := os.ReadFile(filepath.Join(root, "records", recordName(key)))
	return value, err == nil && json.Unmarshal(text, &value) == nil
}

func saveRecord[T bundle.Blob | bundle.Image](c *Cache, key string, value T) error {
	return c.write("records", func(w io.Writer) (string, error) { return recordName(key), json.NewEncoder(w).Encode(value) })
}

// memo does a piece of work once for all callers. It keeps a failure too, so that 250 hosts do not each wait for it.
type memo[T any] struct{ entries sync.Map }

type outcome[T any] struct {
	turn  chan struct{}
	known bool
	value T
	err   error
}

func (m *memo[T]) do(ctx context.Context, key string, work func() (T, error)) (none T, _ error) {
	stored, _ := m.entries.LoadOrStore(key, &outcome[T]{turn: make(chan struct{}, 1)})
	o := stored.(*outcome[T])
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if !o.known {
		o.value, o.err = work()
		o.known = o.err == nil || ctx.Err() == nil // one caller's cancellation must not fail the others
	}
	return o.value, o.err
}

// connectionLost reports whether the link to the host that relays has broken, after which the command starts again.
func connectionLost(err error) bool { return errors.Is(err, engine.ErrConnectionLost) }

// programKey returns a program's key in the cache. It has the URL, since two inventories may name different builds of one version.
// A file whose checksum may have come over plain HTTP has another key than one whose checksum did not.
func programKey(h *spec.Host, d spec.Download) string {
	key := strings.Join([]string{artifact.ID(h, d), d.URL, d.Checksum}, " ")
	if d.Checksum == "" && d.BuiltInChecksum == "" && !d.AllowHTTPChecksum {
		return key + "https"
	}
	return key
}

// cached returns the program if the cache holds it. One that was stored before its hash was built in must have that hash.
func (c *Cache) cached(h *spec.Host, d spec.Download) (bundle.Blob, bool) {
	blob, found := loadRecord[bundle.Blob](c, programKey(h, d))
	if d.Checksum == "" && d.BuiltInChecksum != "" && blob.Digest != d.BuiltInChecksum {
		return blob, false
	}
	return blob, found && c.holds(blob)
}

// Program implements spec.Supply.
func (c *Cache) Program(ctx context.Context, h *spec.Host, d spec.Download) (bundle.Blob, error) {
	key := programKey(h, d)
	return c.blobs.do(ctx, key, func() (blob bundle.Blob, _ error) {
		if blob, found := c.cached(h, d); found {
			return blob, nil
		}
		client, checksum, err := c.prepare(ctx, h, d)
		if err != nil {
			return blob, err
		}
		err = client.get(ctx, d.URL, func(r *http.Response) (err error) {
			content, long := io.Reader(r.Body), sha512.New()
			if strings.HasPrefix(checksum.Sum, "sha512:") {
				content = io.TeeReader(content, long)
			}
			blob, err = c.store(ctx, artifact.ID(h, d), content, r.ContentLength, func(got bundle.Blob) error {
				if got.Digest != checksum.Sum && fmt.Sprintf("sha512:%x", long.Sum(nil)) != checksum.Sum {
					return fmt.Errorf("it is damaged, or not the file that was published: its checksum should be %s; %s", checksum.Sum, checksum.Advice(d))
				}
				return nil
			})
			return err
		})
		if err != nil {
			return blob, fmt.Errorf("%s: %w", artifact.ID(h, d), err)
		}
		return blob, saveRecord(c, key, blob)
	})
}

func (c *Cache) prepare(ctx context.Context, h *spec.Host, d spec.Download) (client *web, checksum artifact.Checksum, err error) {
	if client, err = c.webFor(ctx, h, spec.Mirror{SkipVerify: h.Downloads.SkipTLSVerify}); err != nil {
		return nil, checksum, err
	}
	checksum, err = artifact.FindChecksum(ctx, d, artifact.Fetcher{Get: func(address string, limits steps.Limits) ([]byte, error) {
		return client.document(ctx, address, limits)
	}})
	return client, checksum, err
}

// HasProgram implements spec.Supply.
func (c *Cache) HasProgram(ctx context.Context, h *spec.Host, d spec.Download) error {
	_, err := c.checks.do(ctx, programKey(h, d), func() (none struct{}, _ error) {
		if _, found := c.cached(h, d); found {
			return none, nil
		}
		client, _, err := c.prepare(ctx, h, d)
		if err != nil {
			return none, err
		}
		return none, client.get(ctx, d.URL, func(*http.Response) error { return nil })
	})
	return err
}

// Document caches what fetch returns. Unless it is fixed, by a version or a checksum, each run fetches it anew.
func (c *Cache) Document(ctx context.Context, key string, fixed bool, fetch func() ([]byte, error)) (bundle.Blob, error) {
	return c.blobs.do(ctx, key, func() (blob bundle.Blob, _ error) {
		if blob, found := loadRecord[bundle.Blob](c, key); fixed && !c.Refresh && found && c.holds(blob) {
			return blob, nil
		}
		text, err := fetch()
		if err != nil {
			return blob, err
		}
		if blob, err = c.store(ctx, "a document", bytes.NewReader(text), -1, nil); err != nil {
			return blob, err
		}
		return blob, saveRecord(c, key, blob)
	})
}

// Read returns a small blob's content.
func Read(from spec.Supply, blob bundle.Blob) ([]byte, error) {
	content, err := from.Open(blob)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }() // it was only read
	return readDocument(content)
}
