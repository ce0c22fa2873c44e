package playbooks

import (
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
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/hop"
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
	stages, err := hop.Stages(&r.Request, request.From, request.Request)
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
