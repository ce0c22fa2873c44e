package supply

import (
	"context"
	"crypto/sha512"
	"fmt"
	"io"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Packed is the spec.Supply of a bundle. It opens no connection.
type Packed struct{ *bundle.Bundle }

// Key names a program in a bundle. Where it came from is no part of that, so the bundle serves a site with other mirrors.
func Key(h *spec.Host, d spec.Download) string { return artifact.ID(h, d) + " " + d.ChecksumName }

// Stock returns the versions of the programs that a bundle holds. b may be nil.
func Stock(b *bundle.Bundle) release.Stock {
	if b == nil {
		return nil
	}
	stock := release.Stock{}
	for key := range b.Files {
		if words := strings.Fields(key); len(words) == 4 { // as Key writes it
			if v, err := release.ParseVersion(words[1]); err == nil {
				stock[words[0]] = append(stock[words[0]], v)
			}
		}
	}
	return stock
}

// MissingError says that a bundle does not hold something.
type MissingError struct{ What string }

func (e *MissingError) Error() string { return "the bundle lacks " + e.What }

// File returns the file of that key. what names it for people.
func (p Packed) File(key, what string) (bundle.Blob, error) {
	if blob, ok := p.Files[key]; ok {
		return blob, nil
	}
	return bundle.Blob{}, &MissingError{what}
}

// Program implements spec.Supply. The inventory's checksum holds for a bundle too.
func (p Packed) Program(_ context.Context, h *spec.Host, d spec.Download) (bundle.Blob, error) {
	blob, err := p.File(Key(h, d), Key(h, d))
	if err != nil || d.Checksum == "" {
		return blob, err
	}
	sum := blob.Digest
	if strings.HasPrefix(d.Checksum, "sha512:") {
		content, err := p.Open(blob)
		if err != nil {
			return blob, err
		}
		hash := sha512.New()
		if _, err := io.Copy(hash, content); err != nil {
			return blob, err
		}
		sum = fmt.Sprintf("sha512:%x", hash.Sum(nil))
	}
	if sum != d.Checksum {
		return blob, fmt.Errorf("the bundle's %s has the checksum %s, but the inventory wants %s; correct %s, or make the bundle from this inventory",
			artifact.ID(h, d), sum, d.Checksum, d.ChecksumVar)
	}
	return blob, nil
}

// Image implements spec.Supply.
func (p Packed) Image(_ context.Context, h *spec.Host, name string) (bundle.Image, error) {
	for _, image := range p.Images {
		if SameImage(image.Name, name) && image.Arch == h.Facts.Arch {
			image.Name = name
			return image, nil
		}
	}
	return bundle.Image{}, &MissingError{fmt.Sprintf("%s (%s)", name, h.Facts.Arch)}
}

// HasProgram implements spec.Supply.
func (p Packed) HasProgram(ctx context.Context, h *spec.Host, d spec.Download) error {
	_, err := p.Program(ctx, h, d)
	return err
}

// HasImage implements spec.Supply.
func (p Packed) HasImage(ctx context.Context, h *spec.Host, name string) error {
	_, err := p.Image(ctx, h, name)
	return err
}

// SameImage reports whether two canonical names stand for one image. A bundle serves Docker Hub's under either of their names.
func SameImage(a, b string) bool {
	pathA, hubA := spec.HubPath(a)
	pathB, hubB := spec.HubPath(b)
	return a == b || hubA && hubB && pathA == pathB
}

// System names the hosts that take the same packages, as in ubuntu-24.04-amd64 or rocky-9-arm64.
func System(f *facts.Facts) string {
	version := f.OS.Version
	if f.OS.Family == "RedHat" {
		version, _, _ = strings.Cut(version, ".")
	}
	return f.OS.ID + "-" + version + "-" + f.Arch
}

// PackageKey names a file of a system's package repository in a bundle.
func PackageKey(system, file string) string { return "packages " + system + "/" + file }

// Repository returns the packages that the bundle holds for a host, or nil.
func (p Packed) Repository(f *facts.Facts) *steps.Repository {
	r := &steps.Repository{Holds: p.Packages[System(f)]}
	if r.Holds == nil {
		return nil
	}
	for key, blob := range p.Files {
		if name, found := strings.CutPrefix(key, PackageKey(System(f), "")); found {
			r.Files = append(r.Files, steps.Parcel{Name: name, Key: blob.Hex(), Size: blob.Size, Open: func() (io.ReadCloser, error) { return p.Open(blob) }})
		}
	}
	return r
}
