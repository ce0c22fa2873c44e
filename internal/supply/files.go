package supply

import (
	"bytes"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
)

// linkBroke reports whether the link to the host that relays has broken, after which the command starts again.
func linkBroke(err error) bool { return errors.Is(err, engine.ErrConnectionLost) }

// programKey has the address, since two inventories may name different builds of one version.
func programKey(h *spec.Host, d spec.Download) string {
	return strings.Join([]string{artifact.ID(h, d), d.URL, d.Checksum}, " ")
}

// Program implements spec.Supply.
func (c *Cache) Program(ctx context.Context, h *spec.Host, d spec.Download) (bundle.Blob, error) {
	key := programKey(h, d)
	return c.blobs.do(ctx, key, func() (blob bundle.Blob, _ error) {
		if blob, found := recall[bundle.Blob](c, key); found && c.holds(blob) {
			return blob, nil
		}
		client, checksum, err := c.prepare(ctx, h, d)
		if err != nil {
			return blob, err
		}
		err = client.get(ctx, d.URL, func(r *http.Response) (err error) {
			content, long := io.Reader(r.Body), sha512.New()
			if strings.HasPrefix(checksum, "sha512:") {
				content = io.TeeReader(content, long)
			}
			blob, err = c.store(ctx, artifact.ID(h, d), content, r.ContentLength, func(got bundle.Blob) error {
				if got.Digest != checksum && fmt.Sprintf("sha512:%x", long.Sum(nil)) != checksum {
					return fmt.Errorf("it is damaged, or not the file that was published: its checksum should be %s", checksum)
				}
				return nil
			})
			return err
		})
		if err != nil {
			return blob, fmt.Errorf("%s: %w", artifact.ID(h, d), err)
		}
		return blob, remember(c, key, blob)
	})
}

func (c *Cache) prepare(ctx context.Context, h *spec.Host, d spec.Download) (client *web, checksum string, err error) {
	if client, err = c.webOf(ctx, h); err != nil || d.Checksum != "" {
		return client, d.Checksum, err
	}
	checksum, err = artifact.FindChecksum(ctx, d, func(address string) ([]byte, error) { return c.Get(ctx, h, address) })
	return client, checksum, err
}

// HasProgram implements spec.Supply.
func (c *Cache) HasProgram(ctx context.Context, h *spec.Host, d spec.Download) error {
	_, err := c.checks.do(ctx, programKey(h, d), func() (none struct{}, _ error) {
		if blob, found := recall[bundle.Blob](c, programKey(h, d)); found && c.holds(blob) {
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

// Document keeps what fetch returns. Unless it is fixed, by a version or a checksum, each run fetches it anew.
func (c *Cache) Document(ctx context.Context, key string, fixed bool, fetch func() ([]byte, error)) (bundle.Blob, error) {
	return c.blobs.do(ctx, key, func() (blob bundle.Blob, _ error) {
		if blob, found := recall[bundle.Blob](c, key); fixed && !c.Refresh && found && c.holds(blob) {
			return blob, nil
		}
		text, err := fetch()
		if err != nil {
			return blob, err
		}
		if blob, err = c.store(ctx, "a document", bytes.NewReader(text), -1, nil); err != nil {
			return blob, err
		}
		return blob, remember(c, key, blob)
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
