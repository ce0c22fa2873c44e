package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/controlplane"
)

// BundleRequest says what a bundle is for.
type BundleRequest struct {
	File          string
	Architectures []string
	// With a zero To, it is for an install.
	UpgradeRequest
	// From is what the cluster runs. Its etcd and containerd are zero where they are that version's usual ones.
	From release.Components
}

// Bundle packs what the inventory's hosts would download. It contacts none of them.
func Bundle(ctx context.Context, s *Session, request BundleRequest) (*engine.Recap, error) {
	r := s.newRun()
	stages, err := r.stages(request)
	if err := cmp.Or(err, checkDestination(request.File)); err != nil {
		return nil, UsageError{err}
	}
	p := &packer{run: r, cache: &supply.Cache{Refresh: true}, wanted: map[string]want{}, index: bundle.Index{Architectures: request.Architectures, Files: map[string]bundle.Blob{}}}
	for _, components := range stages {
		if v := components.Kubernetes.Bare(); !slices.Contains(p.index.Kubernetes, v) {
			p.index.Kubernetes = append(p.index.Kubernetes, v)
		}
		for _, arch := range request.Architectures {
			if err := p.list(components, arch); err != nil {
				return nil, err
			}
		}
	}
	// Manifests name images, so they are read first.
	if err = r.perform(ctx, []engine.Node{{Name: "bundle/list", Steps: p.listings}}, r.options()); err == nil {
		err = r.perform(ctx, p.graph(request.File), r.options())
	}
	if errors.Is(err, errStopped) {
		err = nil
	}
	return r.recap, err
}

// stages returns each set of versions that a host has at some time.
func (s *Session) stages(request BundleRequest) (all []release.Components, _ error) {
	pins := release.Pins(s.Source.Pins())
	if request.To.IsZero() {
		components, err := s.components(cmp.Or(pins.Kubernetes, release.Default()))
		return append(all, components), err
	}
	state, err := release.Uniform(request.From.Kubernetes, pins)
	if err != nil {
		return nil, err
	}
	for i := range state.Hosts {
		h := &state.Hosts[i]
		if h.Containerd = cmp.Or(request.From.Containerd, h.Containerd); !h.Etcd.IsZero() {
			h.Etcd = cmp.Or(request.From.Etcd, h.Etcd)
		}
	}
	plan, err := release.Upgrade(state, release.Request{To: request.To, Via: request.Via, Pins: pins})
	if err != nil {
		return nil, err
	}
	if len(plan.Hops) == 0 {
		return nil, fmt.Errorf("there is no upgrade from %s to %s; give the version that the cluster runs with --from, or leave out --to to pack an install", plan.From, plan.To)
	}
	before := state.Hosts[0].Etcd
	for _, h := range plan.Hops {
		add := func(etcd, containerd release.Version) {
			components := h.Components
			if components.Etcd, components.Containerd = etcd, containerd; !slices.Contains(all, components) {
				all = append(all, components)
			}
		}
		add(h.Components.Etcd, h.Components.Containerd)
		for _, v := range h.EtcdSteps {
			if refusesV2(v) && !refusesV2(before) { // members that have served v2 restart on the old version first
				add(before, h.Components.Containerd)
			}
			add(v, h.Components.Containerd)
			before = v
		}
		for _, n := range h.Nodes {
			for _, v := range append(slices.Clone(n.ContainerdSteps), n.Containerd) {
				add(h.Components.Etcd, v)
			}
		}
	}
	return all, nil
}

// checkDestination lets a bundle replace only another, since FILE is easily taken for the inventory's place.
func checkDestination(path string) error {
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no directory %s to write the bundle in", filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !bundle.Is(path)) {
		return fmt.Errorf("%s exists and is no bundle; name another file", path)
	}
	return nil
}

// packer gathers a bundle's content in the cache.
type packer struct {
	*run
	cache    *supply.Cache
	listings []engine.Step

	mu     sync.Mutex
	wanted map[string]want
	index  bundle.Index
}

// want is one thing to fetch and enter in the index.
type want func(context.Context) error

func (p *packer) want(name string, fetch want) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wanted[name] == nil {
		p.wanted[name] = fetch
	}
}

func (p *packer) enter(key string, blob bundle.Blob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index.Files[key] = blob
}

// list notes what hosts of one architecture need for one set of versions.
func (p *packer) list(components release.Components, arch string) error {
	c, err := p.Source.Sketch(components, arch, false)
	if err != nil {
		return err
	}
	old, err := p.Source.Sketch(components, arch, true)
	if err != nil {
		return err
	}
	for _, secret := range c.Secrets {
		p.Redactor.Add(secret)
	}
	p.cache.Dir = c.ControlPlanes()[0].Downloads.CacheDir
	b := &builder{run: p.run, c: c, planes: map[release.Version]controlplane.Role{c.Release.Kubernetes: {Cluster: c}}}
	for _, h := range c.Hosts {
		h.Downloads.Supply = p.cache
		for _, d := range b.programs(h) {
			p.wantProgram(h, d, false)
		}
	}
	for _, h := range old.Nodes() {
		p.wantProgram(h, h.Downloads.Containerd, true)
	}
	for _, a := range b.allAddons() {
		for _, f := range a.Sources() {
			p.wantFile(c.ControlPlanes()[0], f)
		}
	}
	p.listings = append(p.listings, engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		for _, h := range c.Nodes() {
			images, err := b.allImages(ctx, h)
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

// programs are all that h downloads.
func (b *builder) programs(h *spec.Host) []spec.Download {
	d := h.Downloads
	all := []spec.Download{d.Kubeadm, d.Kubelet, d.Kubectl, d.Etcd, d.Containerd, d.Runc, d.CNI, d.Crictl}
	if helm, needed := addons.Helm(b.c, h, b.allAddons()); needed {
		all = append(all, helm)
	}
	return slices.DeleteFunc(all, func(d spec.Download) bool { return d.URL == "" })
}

// wantProgram takes a spare one only if it is to be had.
func (p *packer) wantProgram(h *spec.Host, d spec.Download, spare bool) {
	key := supply.Key(h, d)
	p.want(key, func(ctx context.Context) error {
		blob, err := p.cache.Program(ctx, h, d)
		if err == nil {
			p.enter(key, blob)
		} else if spare && ctx.Err() == nil {
			engine.Warn(ctx, fmt.Sprintf("the bundle goes without %s, which only hosts with an old C library need: %v", d.ChecksumName, err))
			return nil
		}
		return err
	})
}

func (p *packer) wantFile(h *spec.Host, f addon.File) {
	if !f.Remote() {
		return
	}
	p.want(f.Key(), func(ctx context.Context) error {
		blob, err := suppliedFiles{h}.blob(ctx, f)
		p.enter(f.Key(), blob)
		return err
	})
}

func (p *packer) wantImage(h *spec.Host, name string) {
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

// graph fetches a few things at a time, reports all that fail, and writes the file only if none does.
func (p *packer) graph(file string) (nodes []engine.Node) {
	const atOnce = 6
	turns := make(chan struct{}, min(p.Forks, atOnce))
	once := func(summary string, apply want) []engine.Step {
		return do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
			return []engine.Change{{Summary: summary, Apply: func(ctx context.Context, _ engine.Target) error {
				// Nothing here is worth finishing after an interrupt.
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				go func() {
					select {
					case <-p.Interrupt:
						cancel()
					case <-ctx.Done():
					}
				}()
				turns <- struct{}{}
				defer func() { <-turns }()
				return apply(ctx)
			}}}, nil
		}))
	}
	write := engine.Node{Name: "bundle/write", Steps: once("write "+file, func(ctx context.Context) error { return p.write(ctx, file) })}
	for i, name := range slices.Sorted(maps.Keys(p.wanted)) {
		node := engine.Node{Name: fmt.Sprintf("bundle/%d", i+1), Steps: once("pack "+name, p.wanted[name])}
		nodes, write.Needs = append(nodes, node), append(write.Needs, engine.AfterAll(node.Name))
	}
	return append(nodes, write)
}

// write gives the file its name only once it has been read back and verified.
func (p *packer) write(ctx context.Context, path string) (err error) {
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
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // gone already, unless something failed
	metered, done := engine.Meter(ctx, "the bundle to be written", content, 0, archive.Size())
	defer done()
	_, err = io.Copy(file, metered)
	if err := errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close()); err != nil {
		return err
	}
	written, err := bundle.Open(ctx, file.Name())
	if err != nil {
		return err
	}
	if err := errors.Join(written.Close(), os.Rename(file.Name(), path)); err != nil {
		return err
	}
	p.UI.Info(fmt.Sprintf("%s holds %d files and %d images, in %s.", path, len(p.index.Files), len(p.index.Images), engine.Megabytes(archive.Size())))
	return nil
}
