// Package addon describes an add-on, and edits its objects. It does no I/O: roles/addons installs what it describes.
package addon

import (
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
)

// Addon is a set of manifests, or a Helm release.
type Addon struct {
	// Name is a DNS label that is unique in the cluster. It also names a Chart's release.
	Name string
	// Namespace is the release's, and that of objects that name none. Empty stands for default.
	Namespace string
	Files     []File
	// Adjust edits the objects of Files. It may be called more than once.
	Adjust func(*Objects)
	// Complete edits an object from the cluster's copy, which is nil if there is none. An error keeps both as they are.
	Complete func(want, live *Object) error
	Chart    *Chart
	// Patches are the operator's. They come after Adjust, or after the chart is rendered.
	Patches Patches
	// Images are the images that no pod template of Files shows.
	Images []string

	// RollOnConfig replaces a workload's pods when one of the add-on's ConfigMaps or Secrets that they use changes.
	RollOnConfig bool
	// Awaits chooses the objects that must come up. Nil chooses all.
	Awaits func(kind, name string) bool
	// Early is for an add-on without which no node takes pods.
	Early bool
	// Definitions is for an add-on of CRDs that others use. It goes before the network plugin, and a copy is known by its CRDs.
	Definitions bool
	// After names the add-ons that go first, if they are on.
	After []string
	// HostDirs are made on each node before its kubelet starts.
	HostDirs []HostDir

	// Signs are the endings of the image names by which someone else's copy is known.
	Signs []string
	// Copies are further objects by which one is known. CheckCopy returns an error if such a copy cannot be adopted.
	Copies    []Ref
	CheckCopy func(*Object) error
	// Adopt takes such a copy over. Otherwise it is left alone, and nothing is applied.
	Adopt bool
	// Lasting keeps the add-on in the cluster when the inventory no longer has it.
	Lasting bool
	// Shared are the kinds whose objects also hold what the add-on's users put there. None is pruned, and none is repaired: it changes only with the manifest.
	Shared []string
}

// HostDir is a directory on the nodes. Its Mode applies only if spray makes it.
type HostDir struct {
	Path string
	Mode fs.FileMode
}

// Sources returns the add-on's chart, or else its manifests.
func (a Addon) Sources() []File {
	if a.Chart != nil {
		return []File{a.Chart.File}
	}
	return a.Files
}

// Nothing is the Addon.Awaits that waits for no object.
func Nothing(_, _ string) bool { return false }

// Chart is what a Helm release is made from.
type Chart struct {
	File   File
	Values []byte
}

// File is a manifest or a packed chart. It has one of Content, URL and Repo.
type File struct {
	Name, Version string
	Content       string
	// URL is http or https; for a chart also oci, with Version as the tag.
	URL string
	// Repo is a repository with an index.yaml, which lists Chart at Version.
	Repo, Chart string
	// Checksum is "sha256:HEX", "sha512:HEX" or empty. ChecksumVar says where the inventory would give it.
	Checksum, ChecksumVar string
}

// Remote reports whether the file has to be fetched.
func (f File) Remote() bool { return f.URL != "" || f.Repo != "" }

// OCI reports whether the file is a chart in a registry.
func (f File) OCI() bool { return strings.HasPrefix(f.URL, "oci://") }

// Key identifies a remote file by where it comes from. It holds no password.
func (f File) Key() string {
	switch {
	case f.Repo != "":
		return fmt.Sprintf("%s %s %s", withoutLogin(strings.TrimRight(f.Repo, "/")), f.Chart, f.Version)
	case f.OCI():
		return withoutLogin(f.URL) + ":" + f.Version
	}
	return withoutLogin(f.URL)
}

// String names the file in a message.
func (f File) String() string {
	if f.Remote() {
		return f.Key()
	}
	return f.Name
}

func withoutLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a malformed address"
	}
	u.User = nil
	return u.String()
}

// Verify compares content with the file's checksum, if it has one.
func (f File) Verify(content []byte) error {
	sum := Sum(content)
	if strings.HasPrefix(f.Checksum, "sha512:") {
		sum = fmt.Sprintf("sha512:%x", sha512.Sum512(content))
	}
	if f.Checksum != "" && f.Checksum != sum {
		return fmt.Errorf("%s is damaged, or not the file that %s is for: it should be %s, but is %s", f.Key(), f.ChecksumVar, f.Checksum, sum)
	}
	return nil
}

// Sum returns the SHA-256 of content, in the form of File.Checksum.
func Sum(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Build returns the add-on's objects, adjusted, patched and in the order in which they are applied. contents are those of Files.
func (a Addon) Build(contents [][]byte) ([]*Object, error) {
	var o Objects
	for i, content := range contents {
		list, err := Parse(content)
		if err == nil && len(list) == 0 && a.Files[i].Remote() {
			err = errors.New("it holds no objects")
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", a.Files[i], err)
		}
		o.put(list)
	}
	if a.Adjust != nil {
		a.Adjust(&o)
	}
	for _, object := range o.list {
		o.Fail(tidy(object))
	}
	if a.RollOnConfig {
		o.Fail(markReaders(o.list, o.list, configMark))
	}
	if o.err != nil {
		return nil, fmt.Errorf("adjust %s: %w", a.Name, o.err)
	}
	objects, err := a.Patches.Apply(o.list)
	slices.SortStableFunc(objects, func(a, b *Object) int { return rank(a) - rank(b) })
	return objects, err
}

// MatchesImage reports whether an image belongs to a copy of the add-on.
func (a Addon) MatchesImage(image string) bool {
	return slices.ContainsFunc(a.Signs, func(sign string) bool { return named(image, sign) })
}

// named reports whether an image's name has that ending. Some mirrors turn slashes into underscores.
func named(image, ending string) bool {
	return strings.HasSuffix("/"+strings.ReplaceAll(ImageName(image), "_", "/"), "/"+strings.ReplaceAll(ending, "_", "/"))
}

// ImageName cuts the tag and the digest off an image.
func ImageName(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		return image[:colon]
	}
	return image
}
