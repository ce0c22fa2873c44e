package cli

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
)

// openBundle opens the file of --bundle, or returns nil without that flag. It stays open until the process ends.
func (c *call) openBundle() (*bundle.Bundle, error) {
	if c.packed != nil || !c.flags.IsSet("bundle") {
		return c.packed, nil
	}
	if c.flags.String("bundle") == "" {
		return nil, usagef("--bundle is empty; name a file, or leave it out")
	}
	b, err := bundle.Open(c.gentle, c.flags.String("bundle"))
	if err != nil {
		return nil, usagef("--bundle: %w", err)
	}
	c.packed = b
	return b, nil
}

func (c *call) bundle() error {
	request, err := c.bundleRequest()
	if err != nil {
		return err
	}
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		if from := &request.From.Kubernetes; from.IsZero() && !request.To.IsZero() {
			if *from = s.Source.Pins().Kubernetes; from.IsZero() {
				return nil, usagef("the inventory has no kube_version; give the version that the cluster runs with --from")
			}
		}
		if c.flags.IsSet("packages-from") {
			hosts, err := match(s.Source.Inv, "--packages-from", c.flags.String("packages-from"))
			if err != nil {
				return nil, err
			}
			if request.PackagesFrom, err = c.connections(s.Source, hosts); err != nil {
				return nil, err
			}
			maps.DeleteFunc(request.PackagesFrom, func(name string, _ engine.Conn) bool { return !slices.Contains(hosts, name) })
		}
		return playbooks.Bundle(ctx, s, request)
	})
}

func (c *call) bundleRequest() (request playbooks.BundleRequest, _ error) {
	request.File = c.args[0]
	archs, archErr := commaList(c.flags, "arch")
	via, viaErr := commaList(c.flags, "via")
	errs := []error{archErr, viaErr}
	if request.File == "" || request.File == "-" {
		errs = append(errs, usagef("name a file for the bundle: it is read back before it counts as written"))
	}
	if archs == nil {
		archs = []string{"amd64"}
	}
	request.Architectures = slices.Compact(slices.Sorted(slices.Values(archs)))
	for _, arch := range request.Architectures {
		if !spec.KnownArch(arch) {
			errs = append(errs, usagef("--arch is %q; give amd64, arm64 or both", arch))
		}
	}
	for _, text := range via {
		v, err := c.version("--via", text)
		request.Via, errs = append(request.Via, v), append(errs, err)
	}
	read := func(flag string, into *release.Version, kubernetes bool) {
		var err error
		if text := c.flags.String(flag); c.flags.IsSet(flag) && kubernetes {
			*into, err = c.version("--"+flag, text)
		} else if c.flags.IsSet(flag) {
			if *into, err = release.ParseVersion(text); err != nil {
				err = usagef("--%s: %w", flag, err)
			}
		}
		errs = append(errs, err)
	}
	read("to", &request.To, true)
	read("from", &request.From.Kubernetes, true)
	read("from-etcd", &request.From.Etcd, false)
	read("from-containerd", &request.From.Containerd, false)
	for _, flag := range []string{"via", "from", "from-etcd", "from-containerd"} {
		if c.flags.IsSet(flag) && !c.flags.IsSet("to") {
			errs = append(errs, usagef("--%s is for an upgrade, and needs --to", flag))
		}
	}
	return request, errors.Join(errs...)
}
