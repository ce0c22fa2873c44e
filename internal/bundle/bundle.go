// Package bundle reads and writes the file that holds all that an install without the internet needs.
//
// A bundle is a tar archive: the index, the index's checksum, and then blobs named by their hashes.
// It is read in place and never unpacked, so no name in it becomes a path on any machine.
package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	// formatVersion is the format that this code reads and writes.
	formatVersion = 1

	indexName    = "spray-bundle.json"
	checksumName = indexName + ".sha256"
	blobDir      = "blobs/sha256/"
)

// Index lists what a bundle holds.
type Index struct {
	Format int `json:"format"`
	// Kubernetes and Architectures say what it was made for. Only people read them.
	Kubernetes    []string `json:"kubernetes"`
	Architectures []string `json:"architectures"`
	// Files are programs, manifests and charts, each under a key that holds no password.
	Files  map[string]Blob `json:"files"`
	Images []Image         `json:"images"`
	// Packages names the packages that it holds for each system. The files of their repository are among Files.
	Packages map[string][]string `json:"packages,omitempty"`
}

// Blob is content, known by its hash.
type Blob struct {
	Digest string `json:"digest"` // "sha256:HEX"
	Size   int64  `json:"size"`
}

// Hex returns the hash without its algorithm.
func (b Blob) Hex() string { return strings.TrimPrefix(b.Digest, "sha256:") }

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Valid reports whether the digest is well formed, and so safe as a file's name.
func (b Blob) Valid() bool { return digestPattern.MatchString(b.Digest) && b.Size >= 0 }

// Image is an image for one architecture, with its blobs as the registry gave them.
type Image struct {
	Name string `json:"name"` // canonical
	Arch string `json:"architecture"`
	// MediaType is that of the first blob, which the name stands for: a manifest, or for a name with a digest perhaps a list of them.
	MediaType string `json:"mediaType"`
	Blobs     []Blob `json:"blobs"`
}

// Opener returns a blob's content.
type Opener func(Blob) (io.ReadCloser, error)

// Canonical spells an image's reference as containerd lists it.
func Canonical(image string) string {
	name, digest, pinned := strings.Cut(image, "@")
	domain, rest, nested := strings.Cut(name, "/")
	if !nested || !strings.ContainsAny(domain, ".:") && domain != "localhost" {
		domain, rest = "docker.io", name
	}
	if domain == "index.docker.io" {
		domain = "docker.io"
	}
	if domain == "docker.io" && !strings.Contains(rest, "/") {
		rest = "library/" + rest
	}
	repository, tag, tagged := strings.Cut(rest, ":")
	switch {
	case pinned:
		return domain + "/" + repository + "@" + digest
	case !tagged:
		tag = "latest"
	}
	return domain + "/" + repository + ":" + tag
}

// Bundle is an open bundle, all of which has been verified.
type Bundle struct {
	Index
	Path    string
	file    *os.File
	members map[string]*io.SectionReader
}

const largestIndex = 16 << 20

// Open reads all of a bundle, and refuses it unless every byte is as it was written.
func Open(ctx context.Context, path string) (*Bundle, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Path: path, file: file, members: map[string]*io.SectionReader{}}
	if err = b.scan(); err == nil {
		err = b.verify(ctx)
	}
	if err != nil {
		_ = file.Close() // it was only read
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return b, nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("is damaged: "+format+"; copy it again, or make a new one with `spray bundle`", args...)
}

// scan reads the index, and notes where each member lies.
func (b *Bundle) scan() error {
	if info, err := b.file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.New("is no regular file; a bundle is read in place, so it cannot be a pipe or a directory")
	}
	archive := tar.NewReader(b.file)
	header, err := archive.Next()
	if err != nil || header.Name != indexName || header.Size > largestIndex {
		return errors.New("is not a bundle; `spray bundle` makes one, and one that was compressed afterwards must be uncompressed")
	}
	index, err := io.ReadAll(archive)
	if err != nil {
		return damaged("its index cannot be read (%w)", err)
	}
	// The version comes first: a later format may lay out everything else in another way.
	var version struct{ Format int }
	if json.Unmarshal(index, &version) == nil && version.Format > formatVersion {
		return fmt.Errorf("has format %d, and this spray reads format %d; use the spray that made it", version.Format, formatVersion)
	}
	for {
		if header, err = archive.Next(); err == io.EOF {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return damaged("it is cut short, or a header is broken (%w)", err)
		}
		if err := b.note(header); err != nil {
			return err
		}
	}
	want := checksumLine(index)
	sum := b.members[checksumName]
	if sum == nil {
		return damaged("it lacks %s", checksumName)
	}
	if got, _ := io.ReadAll(io.LimitReader(sum, int64(len(want))+1)); !bytes.Equal(got, want) {
		return damaged("its index does not match its checksum")
	}
	if err := json.Unmarshal(index, &b.Index); err != nil || b.Format != formatVersion {
		return damaged("its index is not one of format %d", formatVersion)
	}
	return nil
}

func (b *Bundle) note(header *tar.Header) error {
	name := header.Name
	hex, isBlob := strings.CutPrefix(name, blobDir)
	switch {
	case !filepath.IsLocal(name) || header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink:
		return fmt.Errorf("has the member %q, which is a link or leads outside it; spray did not write that, so do not trust the file", name)
	case header.Typeflag != tar.TypeReg || name != checksumName && (!isBlob || !Blob{Digest: "sha256:" + hex}.Valid()):
		return damaged("it has the member %q, which belongs in no bundle", name)
	case b.members[name] != nil:
		return damaged("it has %s twice", name)
	}
	offset, err := b.file.Seek(0, io.SeekCurrent)
	b.members[name] = io.NewSectionReader(b.file, offset, header.Size)
	return err
}

func (b *Bundle) verify(ctx context.Context) error {
	owners := map[Blob]string{}
	for key, blob := range b.Files {
		owners[blob] = key
	}
	for _, image := range b.Images {
		if len(image.Blobs) == 0 {
			return damaged("%s has no content", image.Name)
		}
		for _, blob := range image.Blobs {
			owners[blob] = image.Name
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, blob := range b.blobs() {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("was not read to its end: %w", err)
			}
			if err := Verify(blob, b.Open); err != nil {
				return damaged("%s: %w", owners[blob], err)
			}
			return nil
		})
	}
	return g.Wait()
}

// Verify reads a blob, and checks its size and hash.
func Verify(blob Blob, open Opener) error {
	content, err := open(blob)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }() // it was only read
	hash := sha256.New()
	size, err := io.Copy(hash, content)
	if err == nil && (size != blob.Size || fmt.Sprintf("%x", hash.Sum(nil)) != blob.Hex()) {
		return errors.New("its content does not match its checksum")
	}
	return err
}

// Open returns a blob's content. It is an Opener.
func (b *Bundle) Open(blob Blob) (io.ReadCloser, error) {
	member := b.members[blobDir+blob.Hex()]
	if member == nil || !blob.Valid() {
		return nil, fmt.Errorf("the blob %q is missing", blob.Digest)
	}
	return io.NopCloser(io.NewSectionReader(member, 0, member.Size())), nil
}

// Close releases the file.
func (b *Bundle) Close() error { return b.file.Close() }

// Is reports whether a file begins as a bundle does.
func Is(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // it was only read
	header, err := tar.NewReader(file).Next()
	return err == nil && header.Name == indexName
}
