// Package bundle reads and writes the file that holds all that an install without the internet needs.
//
// A bundle is a tar archive: the index, the index's checksum, and then blobs named by their hashes.
// It is read in place and never unpacked, so no name in it becomes a path on any machine.
package bundle

import (
	"io"
	"regexp"
	"strings"
)

// Format is the version that this code reads and writes.
const Format = 1

const (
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
}

// Blob is content, known by its hash.
type Blob struct {
	Digest string `json:"digest"` // "sha256:HEX"
	Size   int64  `json:"size"`
}

// Hex is the hash alone.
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
