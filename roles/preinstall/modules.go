package preinstall

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

// extraModules returns the package that has the bridge's and iptables' modules on h, where the kernel's own package lacks them.
func extraModules(h *spec.Host) (name string, separate bool) {
	kernel, variant, hasVariant := strings.Cut(h.Facts.Kernel, "+")
	switch name = "kernel"; {
	case hasVariant:
		name += "-" + variant
	case strings.Contains(kernel, "uek"):
		name += "-uek"
	}
	return name + "-modules-extra-" + kernel, h.Facts.OS.EnterpriseLinux() >= 10
}

// modulePackage returns the step that installs extraModules, or nil if h lacks no module or has that package.
func modulePackage(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host) (*steps.Package, error) {
	name, separate := extraModules(h)
	if !separate {
		return nil, nil
	}
	// The kernel loads these itself, for the rules of kube-proxy and the network plugin.
	needed := Modules(c, h)
	needed.Load = append(needed.Load, steps.Module{Name: "xt_conntrack"}, steps.Module{Name: "xt_comment"})
	if absent, err := needed.Absent(ctx, host); err != nil || len(absent) == 0 {
		return nil, err
	}
	install := new(Install(h, steps.Named(name)))
	if lacking, err := install.Lacking(ctx, host); err != nil || len(lacking) == 0 {
		return nil, err
	}
	return install, nil
}

// MissingModules returns the modules that the node h needs and lacks, unless spray is going to install more.
func MissingModules(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host) ([]steps.Module, error) {
	if install, err := modulePackage(ctx, host, c, h); err != nil || install != nil {
		return nil, err
	}
	return Modules(c, h).Absent(ctx, host)
}

// installModules returns the steps that install modulePackage, and then load the modules.
func installModules(c *spec.Cluster, h *spec.Host) []engine.Step {
	return []engine.Step{engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		install, err := modulePackage(ctx, host, c, h)
		if install == nil {
			return nil, err
		}
		return install.Plan(ctx, host)
	}), engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		switch install, err := modulePackage(ctx, host, c, h); {
		case err != nil:
			return nil, err
		case install != nil:
			return nil, fmt.Errorf("%w: the kernel's extra modules", engine.ErrPending)
		}
		return Modules(c, h).Plan(ctx, host)
	})}
}
