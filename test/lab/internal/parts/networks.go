package parts

import (
	"context"
	"path/filepath"

	"github.com/spray/spray/test/lab/internal/mirror"
	"github.com/spray/spray/test/lab/internal/sys"
)

const (
	haproxyTag = "3.2.19-alpine"
	toolsLayer = "tools.tar"
)

// haproxy is the distribution's HAProxy, as a layer above libc.
func (c *Cache) haproxy(string) part {
	return part{"system-haproxy-image", func(ctx context.Context, j job) error {
		debs, err := c.fetchDebs(ctx, j, "haproxy")
		if err != nil {
			return err
		}
		root := filepath.Join(j.scratch, "unpacked")
		for _, deb := range debs {
			if err := sys.Run(ctx, "dpkg-deb", "--extract", deb, root); err != nil {
				return err
			}
		}
		return writeAboveLibc(filepath.Join(j.out, layerFile), tree{root, c.path(system(), "rootfs")}, "haproxy")
	}}
}

func publishHAProxy(p *publisher, of part, _ string) {
	p.image("library/haproxy", mirror.Image{
		Layers: []mirror.File{p.file(p.cache.baseLayers(), "libc.tar"), p.file(of, layerFile)}, Cmd: []string{"haproxy"}, StopSignal: "SIGUSR1",
	}, haproxyTag)
}

// wholeKubeRouter is the publisher's own command, and a layer with the ip command, which its router calls.
func (c *Cache) wholeKubeRouter(string) part {
	const root = "github.com/cloudnativelabs/kube-router/v2"
	program := packed("kube-router-whole-"+kubeRouterVersion, layerFile, "usr/local/bin/", module{
		require:  []string{root + " v" + kubeRouterVersion},
		replace:  shared(),
		packages: []string{root + "/cmd/kube-router"},
	})
	return part{program.name, func(ctx context.Context, j job) error {
		if err := program.build(ctx, j); err != nil {
			return err
		}
		return writeAboveLibc(filepath.Join(j.out, toolsLayer), tree{c.path(system(), "rootfs")}, "ip",
			entry{name: "etc/iproute2/rt_tables", text: "255 local\n254 main\n253 default\n"})
	}}
}

// publishWholeKubeRouter replaces the image that has only the policy controller.
func publishWholeKubeRouter(p *publisher, of part, _ string) {
	base := p.cache.baseLayers()
	p.image("cloudnativelabs/kube-router", mirror.Image{
		Layers:     []mirror.File{p.file(base, "libc.tar"), p.file(base, "netfilter.tar"), p.file(of, toolsLayer), p.file(of, layerFile)},
		Entrypoint: []string{"/usr/local/bin/kube-router"}, Env: []string{plainLists},
	}, "v"+kubeRouterVersion)
}

// writeAboveLibc writes a layer with a command, the libraries that libc.tar lacks for it, and more entries.
func writeAboveLibc(path string, t tree, command string, more ...entry) error {
	libc := &layer{tree: t}
	libc.addLibc()
	l := &layer{tree: t, below: libc.entries, err: libc.err}
	if l.addProgram("usr/sbin/"+command, command, commandDirs...); l.err != nil {
		return l.err
	}
	return writeArchive(path, append(l.entries, more...))
}
