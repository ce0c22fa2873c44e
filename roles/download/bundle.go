package download

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
)

// Packer gathers a bundle's content in the cache.
type Packer struct {
	*survey.State
	interrupt <-chan struct{}
	cache     *supply.Cache
	// last are the versions that the cluster ends at.
	last release.Components
	// Listings read the add-ons' manifests, which name images.
	Listings []engine.Step

	mu     sync.Mutex
	wanted map[string]want
	index  bundle.Index
}

// want is one thing to fetch and enter in the index.
type want func(context.Context) error

// NewPacker returns a Packer that has queued what each architecture needs at each stage, as far as that is known without a download.
func NewPacker(s *survey.State, interrupt <-chan struct{}, stages []release.Components, architectures []string) (*Packer, error) {
	p := &Packer{State: s, interrupt: interrupt, cache: &supply.Cache{Refresh: true}, wanted: map[string]want{}, last: stages[len(stages)-1]}
	p.index = bundle.Index{Architectures: architectures, Files: map[string]bundle.Blob{}, Packages: map[string][]string{}}
	for _, components := range stages {
		if v := components.Kubernetes.Bare(); !slices.Contains(p.index.Kubernetes, v) {
			p.index.Kubernetes = append(p.index.Kubernetes, v)
		}
		for _, arch := range architectures {
			if err := p.list(components, arch); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

// Wanted returns the names of all that it will pack. It is complete once Listings have been planned.
func (p *Packer) Wanted() []string { return slices.Sorted(maps.Keys(p.wanted)) }

func (p *Packer) want(name string, fetch want) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wanted[name] == nil {
		p.wanted[name] = fetch
	}
}

func (p *Packer) enter(key string, blob bundle.Blob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index.Files[key] = blob
}

// list queues what hosts of one architecture need for one set of versions.
func (p *Packer) list(components release.Components, arch string) error {
	c, err := p.Source.Sketch(components, arch, false)
	if err != nil {
		return err
	}
	old, err := p.Source.Sketch(components, arch, true)
	if err != nil {
		return err
	}
	for _, secret := range c.Secrets {
		p.Hide(secret)
	}
	p.cache.Dir = c.ControlPlanes()[0].Downloads.CacheDir
	g := graph.New(p.State, c)
	for _, h := range c.Hosts {
		h.Downloads.Supply = p.cache
		for _, d := range g.Supplies(h).Programs {
			if d.URL != "" {
				p.wantProgram(h, d, false)
			}
		}
	}
	for _, h := range old.Nodes() {
		p.wantProgram(h, h.Downloads.Containerd, true)
	}
	for _, a := range addons.All(c) {
		for _, f := range a.Sources() {
			p.wantFile(c.ControlPlanes()[0], f)
		}
	}
	p.Listings = append(p.Listings, engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		for _, h := range c.Nodes() {
			images, err := allImages(ctx, g, h)
			if err != nil {
				return nil, err
			}
			for _, image := range images {
				p.wantImage(h, bundle.Canonical(image))
			}
		}
		return nil, nil
	}))
	return nil
}

// wantProgram queues a download. If an optional one fails, it warns.
func (p *Packer) wantProgram(h *spec.Host, d spec.Download, optional bool) {
	key := supply.Key(h, d)
	p.want(key, func(ctx context.Context) error {
		blob, err := p.cache.Program(ctx, h, d)
		if err == nil {
			p.enter(key, blob)
		} else if optional && ctx.Err() == nil {
			engine.Warn(ctx, fmt.Sprintf("the bundle goes without %s, which only hosts with an old C library need: %v", d.ChecksumName, err))
			return nil
		}
		return err
	})
}

func (p *Packer) wantFile(h *spec.Host, f addon.File) {
	if !f.Remote() {
		return
	}
	p.want(f.Key(), func(ctx context.Context) error {
		blob, err := addons.SuppliedFiles{H: h}.Blob(ctx, f)
		p.enter(f.Key(), blob)
		return err
	})
}

func (p *Packer) wantImage(h *spec.Host, name string) {
	if h.Downloads.SkipImages {
		return
	}
	p.want(fmt.Sprintf("%s (%s)", name, h.Facts.Arch), func(ctx context.Context) error {
		image, err := p.cache.Image(ctx, h, name)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.index.Images = append(p.index.Images, image)
		return err
	})
}

// Graph returns the nodes that fetch a few things at a time, report all that fail, and write the file only if none does.
func (p *Packer) Graph(file string) (nodes []engine.Node) {
	const atOnce = 6
	turns := make(chan struct{}, min(p.Forks, atOnce))
	once := func(summary string, apply want) []engine.Step {
		return graph.Do(graph.Always(engine.Change{Summary: summary, Apply: func(ctx context.Context, _ engine.Target) error {
			// Nothing here is worth finishing after an interrupt.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(wait.ContextForChannel(p.interrupt), cancel)()
			turns <- struct{}{}
			defer func() { <-turns }()
			return apply(ctx)
		}}))
	}
	write := engine.Node{Name: "bundle/write", Steps: once("write "+file, func(ctx context.Context) error { return p.write(ctx, file) })}
	for i, name := range p.Wanted() {
		node := engine.Node{Name: fmt.Sprintf("bundle/%d", i+1), Steps: once("pack "+name, p.wanted[name])}
		nodes, write.Needs = append(nodes, node), append(write.Needs, engine.AfterAll(node.Name))
	}
	return append(nodes, write)
}

// write writes the bundle. The file gets its name only once it has been read back and verified.
func (p *Packer) write(ctx context.Context, path string) error {
	archive, err := bundle.New(p.index, p.cache.Open)
	if err != nil {
		return err
	}
	content, err := archive.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }() // it was only read
	defer context.AfterFunc(ctx, func() { _ = content.Close() })()
	metered, done := engine.Meter(ctx, "the bundle to be written", content, 0, archive.Size())
	defer done()
	if err := localfile.Write(path, 0o644, func(file *os.File) error {
		if _, err := io.Copy(file, metered); err != nil {
			return err
		}
		written, err := bundle.Open(ctx, file.Name())
		if err != nil {
			return err
		}
		return written.Close()
	}); err != nil {
		return err
	}
	p.Info(fmt.Sprintf("%s holds %d files and %d images, in %s.", path, len(p.index.Files), len(p.index.Images), engine.Megabytes(archive.Size())))
	return nil
}
