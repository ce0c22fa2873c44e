package bundle

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// Archive is a tar archive whose size is known before it is written. The same input gives the same bytes.
type Archive struct {
	texts []text
	blobs []Blob
	open  Opener
}

type text struct {
	name    string
	content []byte
}

// New returns the archive of a bundle.
func New(index Index, open Opener) (*Archive, error) {
	index.Format = formatVersion
	index.Images = slices.SortedFunc(slices.Values(index.Images), func(a, b Image) int { return strings.Compare(a.Name+" "+a.Arch, b.Name+" "+b.Arch) })
	content, err := json.MarshalIndent(index, "", "  ")
	return &Archive{[]text{{indexName, content}, {checksumName, checksumLine(content)}}, index.blobs(), open}, err
}

func checksumLine(index []byte) []byte {
	return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(index), indexName)
}

// blobs returns the blobs of all files and images, each once.
func (index Index) blobs() []Blob {
	all := slices.Collect(maps.Values(index.Files))
	for _, image := range index.Images {
		all = append(all, image.Blobs...)
	}
	slices.SortFunc(all, func(a, b Blob) int { return strings.Compare(a.Digest, b.Digest) })
	return slices.Compact(all)
}

// ForImport returns the images as an OCI layout for containerd, without the blobs that it has already.
func ForImport(images []Image, has map[string]bool, open Opener) (*Archive, error) {
	type descriptor struct {
		MediaType string `json:"mediaType"`
		Blob
		Annotations map[string]string `json:"annotations"`
	}
	list := struct {
		SchemaVersion int          `json:"schemaVersion"`
		Manifests     []descriptor `json:"manifests"`
	}{SchemaVersion: 2}
	for _, image := range images {
		list.Manifests = append(list.Manifests, descriptor{image.MediaType, image.Blobs[0], map[string]string{"io.containerd.image.name": image.Name}})
	}
	content, err := json.Marshal(list)
	lacking := slices.DeleteFunc(Index{Images: images}.blobs(), func(b Blob) bool { return has[b.Digest] })
	return &Archive{[]text{{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}, {"index.json", content}}, lacking, open}, err
}

const block = 512

// Size returns the number of bytes that Open gives.
func (a *Archive) Size() int64 {
	member := func(size int64) int64 { return block + (size+block-1)/block*block }
	size := int64(2 * block)
	for _, t := range a.texts {
		size += member(int64(len(t.content)))
	}
	for _, b := range a.blobs {
		size += member(b.Size)
	}
	return size
}

// Key returns a hash that changes whenever the content does.
func (a *Archive) Key() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, a.texts, a.blobs)))
}

// Open streams the archive.
func (a *Archive) Open() (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() { w.CloseWithError(a.write(w)) }()
	return r, nil
}

func (a *Archive) write(w io.Writer) error {
	out := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) error {
		// GNU's headers take one block whatever the size.
		err := out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatGNU})
		if err == nil {
			_, err = io.CopyN(out, content, size)
		}
		if err == io.EOF { // which a reader would take for a good end
			return fmt.Errorf("%s has shrunk since it was verified; run again", name)
		}
		return err
	}
	for _, t := range a.texts {
		if err := add(t.name, int64(len(t.content)), bytes.NewReader(t.content)); err != nil {
			return err
		}
	}
	for _, b := range a.blobs {
		content, err := a.open(b)
		if err != nil {
			return err
		}
		err = add(blobDir+b.Hex(), b.Size, content)
		if _ = content.Close(); err != nil { // it was only read
			return err
		}
	}
	return out.Close()
}
