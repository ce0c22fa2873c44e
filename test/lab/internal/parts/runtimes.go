package parts

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/spray/spray/test/lab/internal/sys"
)

// staticRunc is linked as its publisher's is, so that it runs on any kind of host. It takes a C compiler.
func (c *Cache) staticRunc(version string) part {
	const root = "github.com/opencontainers/runc"
	return part{"runc-" + version, func(ctx context.Context, j job) error {
		unpacked, err := c.unpackFetched(ctx, j, "libseccomp-dev")
		if err != nil {
			return err
		}
		bin, err := module{
			require: []string{root + " v" + version}, packages: []string{root}, tags: "seccomp,netgo,osusergo",
			linker: "-linkmode=external -extldflags=-static",
			env: []string{
				"CGO_ENABLED=1", "PKG_CONFIG=true", "CGO_CFLAGS=-O2 -I" + filepath.Join(unpacked, "usr/include"),
				"CGO_LDFLAGS=-L" + filepath.Join(unpacked, libraryDirs[0]) + " -lseccomp",
			},
		}.build(ctx, j)
		if err != nil {
			return err
		}
		return keep(filepath.Join(bin, "runc"), filepath.Join(j.out, "runc"))
	}}
}

func publishStaticRunc(p *publisher, of part, version string) {
	p.catalog.AddRunc(version, arch, p.file(of, "runc"))
}

// containerd17 is the last patch of its line that the lab can get.
const containerd17 = "1.7.32"

// olderContainerds holds 1.7. It comes with the distribution's 1.6.
func (c *Cache) olderContainerds(string) part {
	const root = "github.com/containerd/containerd"
	newer := packed("containerd-"+containerd17, releaseFile, "bin/", module{
		require:  []string{root + " v" + containerd17},
		packages: under(root+"/cmd", "containerd", "containerd-shim-runc-v2", "ctr"),
		tags:     "no_btrfs",
		stamps:   map[string]string{root + "/version.Version": "v" + containerd17},
	})
	return part{newer.name, func(ctx context.Context, j job) error {
		return errors.Join(c.ensure(ctx, c.oldContainerd()), newer.build(ctx, j))
	}}
}

func publishOlderContainerds(p *publisher, of part, _ string) {
	old := p.cache.oldContainerd()
	p.catalog.AddContainerd("containerd", p.read(p.cache.path(old, "version")), arch, p.file(old, releaseFile))
	p.catalog.AddContainerd("containerd", containerd17, arch, p.file(of, releaseFile))
}

// unpackFetched extracts packages, with what a host lacks for them, and returns where.
func (c *Cache) unpackFetched(ctx context.Context, j job, packages ...string) (root string, _ error) {
	debs, err := c.fetchDebs(ctx, j, packages...)
	if err != nil {
		return "", err
	}
	root = filepath.Join(j.scratch, "unpacked")
	for _, deb := range debs {
		if err := sys.Run(ctx, "dpkg-deb", "--extract", deb, root); err != nil {
			return "", err
		}
	}
	return root, nil
}
