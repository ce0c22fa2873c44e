package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/runtime"
)

// BundleRequest says what a bundle is for.
type BundleRequest struct {
	File          string
	Architectures []string
	// PackagesFrom has the hosts that download the packages for their systems.
	PackagesFrom map[string]engine.Conn
	// With a zero To, it is for an install.
	release.Request
	// From is what the cluster runs. Its etcd and containerd are zero where they are that version's usual ones.
	From release.Components
}

// Bundle packs what the inventory's hosts would download. It contacts only those of PackagesFrom.
func Bundle(ctx context.Context, s *run.Session, request BundleRequest) (*engine.Recap, error) {
	r := s.NewRun()
	stages, err := stages(&r.Request, request)
	if err == nil {
		err = checkDestination(request.File)
	}
	if err != nil {
		return nil, spec.Usage(err)
	}
	p, err := download.NewPacker(r.State, r.Interrupt, stages, request.Architectures)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(request.PackagesFrom)) {
		if err := p.WantPackages(ctx, engine.NewTarget(name, request.PackagesFrom[name])); err != nil {
			return nil, err
		}
	}
	// Manifests name images, so they are read first.
	if err = r.Perform(ctx, []engine.Node{{Name: "bundle/list", Steps: p.Listings}}, r.Options()); err == nil {
		err = r.Perform(ctx, p.Graph(request.File), r.Options())
	}
	if errors.Is(err, run.ErrStopped) {
		err = nil
	}
	return r.Recap, err
}

// stages returns each set of versions that a host has at some time.
func stages(s *survey.Request, request BundleRequest) (all []release.Components, _ error) {
	pins := release.Pins(s.Source.Pins())
	if request.To.IsZero() {
		components, err := s.Components(cmp.Or(pins.Kubernetes, release.Default()))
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
	// Nodes that are on Docker move to containerd before the first hop, at the versions that they run.
	if from, _ := release.For(plan.From); from.Dockershim && runtime.Asked(s.Source) { // the planner has accepted it
		components, err := s.Components(plan.From)
		if err != nil {
			return nil, err
		}
		components.Etcd = plan.Hops[0].Components.Etcd
		all = append(all, components)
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
			if etcd.RefusesV2(v) && !etcd.RefusesV2(before) { // members that have served v2 restart on the old version first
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

// checkDestination fails unless the path is free or holds a bundle, since FILE is easily mistaken for the inventory argument.
func checkDestination(path string) error {
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no directory %s to write the bundle in", filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !bundle.Is(path)) {
		return fmt.Errorf("%s exists and is no bundle; name another file", path)
	}
	return nil
}
