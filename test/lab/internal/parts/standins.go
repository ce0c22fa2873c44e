package parts

import (
	"context"
	"path/filepath"

	"github.com/spray/spray/test/lab/internal/mirror"
)

// standIns holds two layers: programs/standin, and the names by which it is called.
func (*Cache) standIns(string) part {
	program := ownProgram("standin")
	return part{program.name + "-names", func(ctx context.Context, j job) error {
		if err := program.build(ctx, j); err != nil {
			return err
		}
		var names []entry
		for _, name := range []string{"usr/local/bin/cp", "flannel", "node-cache", "cluster-proportional-autoscaler"} {
			names = append(names, entry{name: name, link: "/standin"})
		}
		return writeArchive(filepath.Join(j.out, "names.tar"), names)
	}}
}

// publishStandIns adds the images that Kubespray 2.30's manifests name, under its tags.
func publishStandIns(p *publisher, of part, _ string) {
	base := p.cache.baseLayers()
	libc := p.file(base, "libc.tar")
	over := func(below ...mirror.File) []mirror.File {
		return append(below, p.file(of, layerFile), p.file(of, "names.tar"))
	}
	p.image("flannel/flannel-cni-plugin", mirror.Image{Layers: over()}, "v1.7.1-flannel1")
	p.image("cpa/cluster-proportional-autoscaler", mirror.Image{Layers: over()}, "v1.8.8")
	p.image("dns/k8s-dns-node-cache", mirror.Image{
		Layers: over(libc, p.file(coreDNS(corednsVersion), layerFile)), Entrypoint: []string{"/node-cache"},
	}, "1.25.0")
	p.image("flannel/flannel", mirror.Image{
		Layers: over(libc, p.file(base, "netfilter.tar"), p.file(flannel(), layerFile)), Entrypoint: []string{"/opt/bin/flanneld"},
		Env: []string{plainLists},
	}, "v"+flannelVersion)
	p.catalog.Manifests["library/nginx:1.28.0-alpine"] = p.catalog.Manifests["library/nginx:"+nginxTag]
}
