package staticpod

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// inputs returns the host's files that the container's flags name, and the hooks' files for it.
func (p Pod) inputs() steps.Inputs {
	container := p.Manifest.Spec.Containers[0]
	var volumes []spec.Volume
	for _, mount := range container.VolumeMounts {
		mounted := spec.Volume{MountPath: mount.MountPath}
		for _, v := range p.Manifest.Spec.Volumes {
			if v.Name == mount.Name && v.HostPath != nil {
				mounted.HostPath = v.HostPath.Path + "/" + mount.SubPath
			}
		}
		volumes = append(volumes, mounted)
	}
	in := steps.Inputs{Files: p.Hooked}
	for _, file := range drift.Named(slices.Concat(container.Command, container.Args)) {
		if onHost, mounted := drift.OnHost(file, volumes); mounted {
			in.Paths = append(in.Paths, onHost)
		}
	}
	return in.Except(p.Files)
}

// marker returns the pod's marker, and the inputs that have changed. It begins with base, the digest of the
// pod's own files. What follows stays as the host has it until an input changes, which so makes a new pod.
func (p Pod) marker(ctx context.Context, host engine.Observer, base string, in steps.Inputs) (marker string, changed []string, err error) {
	if in.Empty() {
		return base, nil, nil
	}
	var g errgroup.Group
	g.Go(func() (err error) {
		changed, err = in.Changed(ctx, host, p.Manifest.Name, engine.Sh(
			`m=$(grep -so %s %s) && for d in /proc/[0-9]*; do [ ! -d "$d/root$m" ] || echo "${d##*/}"; done`, MarkerPattern, p.Path))
		return err
	})
	live, readErr := host.Read(ctx, p.Path)
	if err := g.Wait(); err != nil {
		return "", nil, err
	}
	switch has := string(anyMarker.Find(live[p.Path].Content)); {
	case !strings.HasPrefix(has, base):
		return base, changed, readErr
	case len(changed) > 0:
		return base + layout.Digest(has), changed, readErr
	default:
		return has, nil, readErr
	}
}
