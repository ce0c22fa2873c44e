package parts

import (
	"context"
	"path/filepath"
)

const crunLibraries = "libraries.tar"

// crun is conda-forge's, since Debian 12's refuses the OCI specs of containerd 2. Unlike the publisher's, it needs two libraries.
func (*Cache) crun(version string) part {
	return part{"crun-" + version, func(ctx context.Context, j job) error {
		bin, err := conda(ctx, j, "crun=="+version, "yajl")
		if err != nil {
			return err
		}
		var libraries []entry
		for _, name := range []string{"libcrun.so.0", "libyajl.so.2"} {
			libraries = append(libraries, entry{name: name, from: filepath.Join(bin, "../lib", name)})
		}
		if err := writeArchive(filepath.Join(j.out, crunLibraries), libraries); err != nil {
			return err
		}
		return keep(filepath.Join(bin, "crun"), filepath.Join(j.out, "crun"))
	}}
}

func publishCrun(p *publisher, of part, version string) {
	p.catalog.AddCrun(version, arch, p.file(of, "crun"), p.file(of, crunLibraries))
}
