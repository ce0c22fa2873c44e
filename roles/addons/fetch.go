package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
)

// fetcher downloads a manifest or a chart. Its caller verifies the file's Checksum.
type fetcher interface {
	Fetch(ctx context.Context, f addon.File) ([]byte, error)
}

// webFetcher is the fetcher that goes to a file's source.
type webFetcher struct {
	Get func(ctx context.Context, url string) ([]byte, error)
	// OCI returns the chart at host/path:tag.
	OCI func(ctx context.Context, ref string) ([]byte, error)
}

// Fetch implements fetcher.
func (w webFetcher) Fetch(ctx context.Context, f addon.File) ([]byte, error) {
	if name, ok := strings.CutPrefix(f.URL, "oci://"); ok {
		return w.OCI(ctx, name+":"+strings.ReplaceAll(f.Version, "+", "_")) // a tag cannot hold a plus
	}
	if f.Repo == "" {
		return w.Get(ctx, f.URL)
	}
	chart, err := w.locate(ctx, f)
	if err != nil {
		return nil, err
	}
	content, err := w.Get(ctx, chart.URL)
	if err != nil {
		return nil, err
	}
	return content, chart.Verify(content)
}

// locate finds a chart's address and checksum in its repository's index.
func (w webFetcher) locate(ctx context.Context, f addon.File) (addon.File, error) {
	repo, err := url.Parse(f.Repo)
	if err != nil {
		return f, errors.New("the repository's address is malformed")
	}
	address := repo.JoinPath("index.yaml")
	name := addon.File{URL: address.String()}.Key()
	content, err := w.Get(ctx, address.String())
	if err != nil {
		return f, err
	}
	var index struct {
		Entries map[string][]struct {
			Version, Digest string
			URLs            []string
		}
	}
	if err := yaml.Unmarshal(content, &index); err != nil || index.Entries == nil {
		return f, fmt.Errorf("%s is not the index of a chart repository", name)
	}
	var others []string
	for _, entry := range index.Entries[f.Chart] {
		if strings.TrimPrefix(entry.Version, "v") != strings.TrimPrefix(f.Version, "v") || len(entry.URLs) == 0 {
			others = append(others, entry.Version)
			continue
		}
		at, err := address.Parse(entry.URLs[0])
		if err != nil || at.Scheme != "http" && at.Scheme != "https" {
			return f, fmt.Errorf("%s has %s %s at %s; give that as the chart, without a repository", name, f.Chart, f.Version, entry.URLs[0])
		}
		// The repository's login goes to no other server.
		if at.Scheme == repo.Scheme && at.Host == repo.Host {
			at.User = repo.User
		}
		chart := addon.File{URL: at.String(), ChecksumVar: "the digest in " + name}
		if entry.Digest != "" {
			chart.Checksum = "sha256:" + strings.TrimPrefix(entry.Digest, "sha256:")
		}
		return chart, nil
	}
	if others == nil {
		return f, fmt.Errorf("%s has no chart %s", name, f.Chart)
	}
	return f, fmt.Errorf("%s has no version %s of %s; its newest are %s", name, f.Version, f.Chart, strings.Join(others[:min(5, len(others))], ", "))
}

// fetch returns a file's content. It downloads and verifies a remote one.
func fetch(ctx context.Context, from fetcher, f addon.File) ([]byte, error) {
	if !f.Remote() {
		return []byte(f.Content), nil
	}
	content, err := from.Fetch(ctx, f)
	if err != nil {
		return nil, err
	}
	return content, f.Verify(content)
}

// imagesOf returns the images that the add-ons run. It fetches all their files, and needs no cluster.
func imagesOf(ctx context.Context, from fetcher, list []addon.Addon) (images []string, _ error) {
	for _, a := range list {
		contents, err := each(a.Sources(), func(f addon.File) ([]byte, error) { return fetch(ctx, from, f) })
		var objects []*addon.Object
		if err == nil && a.Chart == nil {
			objects, err = a.Build(contents)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.Name, err)
		}
		images = slices.Concat(images, a.Images, addon.Images(objects...))
	}
	slices.Sort(images)
	return slices.Compact(images), nil
}

// file returns one of an add-on's files, from its record if that has it.
func (in *Installer) file(ctx context.Context, a addon.Addon, f addon.File) ([]byte, error) {
	if !f.Remote() {
		return []byte(f.Content), nil
	}
	return in.files.get(f, func() ([]byte, error) {
		r, err := in.record(ctx, a.Name)
		if err != nil {
			return nil, err
		}
		for _, kept := range r.Files {
			if kept.Content != "" && (kept.Key == f.Key() || kept.Sum == f.Checksum) && f.Verify([]byte(kept.Content)) == nil {
				return []byte(kept.Content), nil
			}
		}
		from := in.fetcher
		if from == nil {
			from = webFetcher{Get: in.curl, OCI: in.pull}
			if f.Checksum == "" && strings.HasPrefix(cmp.Or(f.Repo, f.URL), "http://") {
				engine.Warn(ctx, fmt.Sprintf("%s comes over plain HTTP, unverified; use HTTPS, or set %s", f, f.ChecksumVar))
			}
		}
		content, err := fetch(ctx, from, f)
		for _, kept := range r.Files {
			same := kept.Key == f.Key() || f.Version != "" && kept.Name == f.Name && kept.Version == f.Version
			if err == nil && same && f.Checksum == "" && kept.Sum != addon.Sum(content) {
				engine.Warn(ctx, fmt.Sprintf("%s is not the file that was applied under this version, which had %s; %s pins one", f, kept.Sum, f.ChecksumVar))
			}
		}
		return content, err
	})
}

// keep returns what an add-on's record holds of its files. old is what it holds now.
func (in *Installer) keep(ctx context.Context, a addon.Addon, old []keptFile) (files []keptFile, err error) {
	for _, f := range a.Files {
		content, err := in.file(ctx, a, f)
		if err != nil {
			return nil, err
		}
		if f.Remote() {
			files = append(files, keptFile{f.Key(), f.Name, f.Version, addon.Sum(content), string(content)})
		}
	}
	if slices.Equal(files, old) {
		return old, nil
	}
	packed, err := pack(files)
	for i := range files {
		if len(packed) > recordRoom {
			files[i].Content = ""
		}
	}
	return files, err
}

// curl downloads a file on a control plane, since the operator's machine may reach no mirror.
func (in *Installer) curl(ctx context.Context, address string) ([]byte, error) {
	h, host, err := in.plane(ctx)
	if err != nil {
		return nil, err
	}
	return artifact.Web(h).Get(ctx, host, address)
}

// SuppliedFiles is the fetcher that takes manifests and charts from a host's supply.
type SuppliedFiles struct{ H *spec.Host }

// Fetch implements fetcher.
func (s SuppliedFiles) Fetch(ctx context.Context, f addon.File) ([]byte, error) {
	blob, err := s.Blob(ctx, f)
	if err != nil {
		return nil, err
	}
	return supply.Read(s.H.Downloads.Supply, blob)
}

// Blob returns a remote file's blob in the supply. A cache downloads it if need be.
func (s SuppliedFiles) Blob(ctx context.Context, f addon.File) (bundle.Blob, error) {
	cache, cached := s.H.Downloads.Supply.(*supply.Cache)
	if !cached {
		return s.H.Downloads.Supply.(supply.Packed).File(f.Key(), f.String())
	}
	web := webFetcher{
		Get: func(ctx context.Context, address string) ([]byte, error) { return cache.Get(ctx, s.H, address) },
		OCI: func(ctx context.Context, ref string) ([]byte, error) { return cache.Chart(ctx, s.H, ref) },
	}
	fixed := f.Version != "" || f.Checksum != ""
	return cache.Document(ctx, f.Key()+" "+f.Checksum, fixed, func() ([]byte, error) { return fetch(ctx, web, f) })
}

// addonFetcher returns the supply of the first control plane that has one, or nil if they download for themselves.
func addonFetcher(g *graph.Builder) fetcher {
	for _, h := range g.Cluster.ControlPlanes() {
		if h.Downloads.Supply != nil {
			return SuppliedFiles{h}
		}
	}
	return nil
}

// ManifestImages returns the images that the add-ons run. It reads their manifests once for all hosts, from h's supply.
func ManifestImages(ctx context.Context, g *graph.Builder, h *spec.Host) ([]string, error) {
	type images struct{ memo[struct{}, []string] }
	once := graph.Shared(g, func() *images { return &images{} })
	return once.get(struct{}{}, func() ([]string, error) { return imagesOf(ctx, SuppliedFiles{h}, All(g.Cluster)) })
}
