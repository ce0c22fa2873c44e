package supply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
)

func imageKey(h *spec.Host, image string) string {
	return fmt.Sprint(image, " ", h.Facts.Arch, " ", sources(h, split(image)))
}

func (c *Cache) recallImage(key string) (bundle.Image, bool) {
	image, found := recall[bundle.Image](c, key)
	return image, found && !c.Refresh && len(image.Blobs) > 0 && !slices.ContainsFunc(image.Blobs, func(b bundle.Blob) bool { return !c.holds(b) })
}

// Image implements spec.Supply.
func (c *Cache) Image(ctx context.Context, h *spec.Host, reference string) (bundle.Image, error) {
	key := imageKey(h, reference)
	return c.images.do(ctx, key, func() (bundle.Image, error) {
		image, found := c.recallImage(key)
		if found {
			return image, nil
		}
		err := c.ask(ctx, h, reference, func(from repository, ref name.Reference) error {
			image = bundle.Image{Name: reference, Arch: h.Facts.Arch}
			return c.pull(ctx, from, ref, &image)
		})
		if err != nil {
			return image, err
		}
		return image, remember(c, key, image)
	})
}

// HasImage implements spec.Supply.
func (c *Cache) HasImage(ctx context.Context, h *spec.Host, reference string) error {
	key := imageKey(h, reference)
	_, err := c.checks.do(ctx, key, func() (none struct{}, _ error) {
		if _, found := c.recallImage(key); found {
			return none, nil
		}
		return none, c.ask(ctx, h, reference, func(from repository, ref name.Reference) error {
			_, err := from.resolve(ctx, ref, h.Facts.Arch)
			return err
		})
	})
	return err
}

// resolve returns the way from what the name stands for, through any lists, to the architecture's manifest.
func (from repository) resolve(ctx context.Context, ref name.Reference, arch string) (way []*remote.Descriptor, _ error) {
	const deepest = 4
	for range deepest {
		found, err := from.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if way = append(way, found); found.MediaType.IsImage() {
			return way, nil
		}
		list, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err != nil || !found.MediaType.IsIndex() {
			return nil, fmt.Errorf("it is no image that containerd runs, but a %s", found.MediaType)
		}
		// Of several builds for one architecture, the plain one runs everywhere.
		i := slices.IndexFunc(list.Manifests, func(m v1.Descriptor) bool {
			p := m.Platform
			return p == nil && m.MediaType.IsIndex() || p != nil && p.OS == "linux" && p.Architecture == arch && slices.Contains([]string{"", "v1", "v8"}, p.Variant)
		})
		if i < 0 {
			return nil, fmt.Errorf("it has no build for linux/%s", arch)
		}
		ref = from.Digest(list.Manifests[i].Digest.String())
	}
	return nil, errors.New("its lists of manifests do not end")
}

// pull stores an image's blobs unchanged, so that every digest holds.
func (c *Cache) pull(ctx context.Context, from repository, ref name.Reference, image *bundle.Image) error {
	way, err := from.resolve(ctx, ref, image.Arch)
	if err != nil {
		return err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(way[len(way)-1].Manifest))
	if err != nil {
		return err
	}
	// Only a digest needs the list. Older containerds refuse one whose other manifests are absent.
	if !split(image.Name).byDigest {
		way = way[len(way)-1:]
	}
	image.MediaType = string(way[0].MediaType)
	for _, step := range way {
		blob, err := c.store(ctx, image.Name, bytes.NewReader(step.Manifest), -1, nil)
		if err != nil {
			return err
		}
		image.Blobs = append(image.Blobs, blob)
	}
	// The configuration comes first: it shows a single build to be for another architecture.
	config, err := c.layer(ctx, from, image.Name, manifest.Config)
	if err != nil {
		return err
	}
	if err := c.checkArch(config, image.Arch); err != nil {
		return err
	}
	layers := make([]bundle.Blob, len(manifest.Layers))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(3)
	for i, layer := range manifest.Layers {
		g.Go(func() (err error) {
			layers[i], err = c.layer(ctx, from, fmt.Sprintf("layer %d of %s", i+1, image.Name), layer)
			return err
		})
	}
	err = g.Wait()
	image.Blobs = slices.Concat(image.Blobs, []bundle.Blob{config}, layers)
	return err
}

func (c *Cache) checkArch(config bundle.Blob, arch string) error {
	text, err := Read(c, config)
	if err != nil {
		return err
	}
	parsed, err := v1.ParseConfigFile(bytes.NewReader(text))
	if err == nil && parsed.Architecture != "" && parsed.Architecture != arch {
		return fmt.Errorf("it is built for %s alone, not for %s", parsed.Architecture, arch)
	}
	return err
}

// layer fetches a blob unless the cache has it, as it has those that images share.
func (c *Cache) layer(ctx context.Context, from repository, what string, d v1.Descriptor) (bundle.Blob, error) {
	want := bundle.Blob{Digest: d.Digest.String(), Size: d.Size}
	// A failure is one source's, so the source is in the key.
	return c.blobs.do(ctx, from.RegistryStr()+" "+want.Digest, func() (bundle.Blob, error) {
		if c.holds(want) {
			return want, nil
		}
		return want, persistently(ctx, func() error {
			layer, err := from.Layer(ctx, from.Digest(want.Digest))
			if err != nil {
				return err
			}
			content, err := layer.Compressed()
			if err != nil {
				return err
			}
			defer func() { _ = content.Close() }() // it was only read
			_, err = c.store(ctx, what, content, want.Size, func(got bundle.Blob) error {
				if got != want {
					return fmt.Errorf("%s does not match its manifest", what)
				}
				return nil
			})
			return err
		})
	})
}

// Chart returns the Helm chart that a registry holds as "host/path:tag".
func (c *Cache) Chart(ctx context.Context, h *spec.Host, reference string) (chart []byte, _ error) {
	const chartType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	err := c.ask(ctx, h, bundle.Canonical(reference), func(from repository, ref name.Reference) error {
		found, err := from.Get(ctx, ref)
		if err != nil {
			return err
		}
		manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			return err
		}
		i := slices.IndexFunc(manifest.Layers, func(d v1.Descriptor) bool { return d.MediaType == chartType })
		if i < 0 {
			return errors.New("it is no Helm chart")
		}
		blob, err := c.layer(ctx, from, reference, manifest.Layers[i])
		if err == nil {
			chart, err = Read(c, blob)
		}
		return err
	})
	return chart, err
}
