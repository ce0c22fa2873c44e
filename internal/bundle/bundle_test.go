package bundle

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type store map[Blob]string

func (s store) add(content string) Blob {
	blob := Blob{fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))), int64(len(content))}
	s[blob] = content
	return blob
}

func (s store) open(b Blob) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(s[b])), nil }

func bytesOf(t *testing.T, a *Archive, err error) []byte {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	r, _ := a.Open()
	content, err := io.ReadAll(r)
	if err != nil || int64(len(content)) != a.Size() {
		t.Fatalf("%d bytes, %v; want %d", len(content), err, a.Size())
	}
	return content
}

func sample(t *testing.T) (store, Index, []byte) {
	s := store{}
	shared := s.add(strings.Repeat("base", 128))
	index := Index{Files: map[string]Blob{"kubelet": s.add("the kubelet")}, Images: []Image{
		{Name: "r.example/a:1", Arch: "amd64", Blobs: []Blob{s.add("manifest a"), shared}},
		{Name: "r.example/b:1", Arch: "amd64", Blobs: []Blob{s.add("manifest b"), shared}},
	}}
	a, err := New(index, s.open)
	return s, index, bytesOf(t, a, err)
}

func try(t *testing.T, content []byte) (*Bundle, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "b.tar")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	b, err := Open(t.Context(), path)
	if err == nil {
		t.Cleanup(func() { _ = b.Close() })
	}
	return b, err
}

func TestRoundTrip(t *testing.T) {
	s, _, content := sample(t)
	b, err := try(t, content)
	if err != nil {
		t.Fatal(err)
	}
	for blob, want := range s {
		r, _ := b.Open(blob)
		if got, _ := io.ReadAll(r); string(got) != want || bytes.Count(content, []byte(want)) != 1 {
			t.Errorf("%s reads %q, or is not stored once; want %q", blob.Digest, got, want)
		}
	}
}

func TestBadBundlesAreRefused(t *testing.T) {
	_, _, good := sample(t)
	replaced := func(old, with string) []byte { return bytes.Replace(good, []byte(old), []byte(with), 1) }
	with := func(h tar.Header) []byte {
		b := bytes.NewBuffer(slices.Clone(good[:len(good)-2*block]))
		w := tar.NewWriter(b)
		if err := w.WriteHeader(&h); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		return b.Bytes()
	}
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"a changed file":   {replaced("the kubelet", "the kubelot"), "is damaged: kubelet: its content"},
		"a changed image":  {replaced("manifest b", "manifest c"), "is damaged: r.example/b:1"},
		"a changed index":  {replaced("r.example/a:1", "r.example/a:2"), "its index does not match"},
		"a later format":   {replaced(`"format": 1`, `"format": 2`), "has format 2"},
		"another file":     {[]byte("all:\n  hosts:\n"), "is not a bundle"},
		"a path upwards":   {with(tar.Header{Name: "blobs/sha256/../../../x"}), "leads outside"},
		"an absolute path": {with(tar.Header{Name: "/x"}), "leads outside"},
		"a link":           {with(tar.Header{Name: blobDir + strings.Repeat("a", 64), Typeflag: tar.TypeSymlink, Linkname: "/x"}), "is a link"},
		"a stray member":   {with(tar.Header{Name: "notes"}), "belongs in no bundle"},
		"a member twice":   {with(tar.Header{Name: checksumName}), "twice"},
	} {
		if _, err := try(t, c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: error = %v, want one with %q", name, err, c.want)
		}
	}
	// The last blob's padding and the archive's end hold nothing.
	for size := 0; size <= len(good)-3*block; size += block / 2 {
		if _, err := try(t, good[:size]); err == nil {
			t.Errorf("the first %d of %d bytes passed", size, len(good))
		}
	}
}

func TestImportLeavesOutWhatTheHostHas(t *testing.T) {
	s, index, _ := sample(t)
	whole, err := ForImport(index.Images, nil, s.open)
	all := bytesOf(t, whole, err)
	part, err := ForImport(index.Images, map[string]bool{index.Images[0].Blobs[1].Digest: true}, s.open)
	some := bytesOf(t, part, err)
	if !bytes.Contains(all, []byte("basebase")) || bytes.Contains(some, []byte("basebase")) || !bytes.Contains(some, []byte("manifest a")) || part.Key() == whole.Key() {
		t.Error("the shared layer is not left out, or the two archives share a key")
	}
}
