package download

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/roles/preinstall"
)

// WantPackages queues the packages that the roles may install, for the system of a host that can download them.
func (p *Packer) WantPackages(ctx context.Context, host engine.Target) error {
	has, err := facts.Gather(ctx, host)
	if err != nil {
		return fmt.Errorf("%s: %w", host.Name(), err)
	}
	// The cluster's hosts may have a security module that this one has turned off.
	has.AppArmor, has.SELinux = has.OS.Family == "Debian", "permissive"
	c, err := p.Source.Sketch(p.last, has.Arch, false)
	if err != nil {
		return err
	}
	wanted := steps.Package{HTTP: preinstall.PackageProxy(cmp.Or(c.Host(host.Name()), c.ControlPlanes()[0]))}
	for _, h := range c.Hosts {
		h.Facts, h.Downloads.Supply = has, p.cache
		for _, role := range spec.RolesWith[graph.Packager](p.Source) {
			wanted.Needs = append(wanted.Needs, role.Packages(c, h)...)
		}
	}
	system := supply.System(has)
	p.want("the packages for "+system, func(ctx context.Context) error {
		holds, err := wanted.Gather(ctx, host, func(name string, download func(io.Writer) error) error {
			blob, err := p.cache.Keep(ctx, name, download)
			p.enter(supply.PackageKey(system, name), blob)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s could not download them: %w", host.Name(), err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.index.Packages[system] = holds
		return nil
	})
	return nil
}
