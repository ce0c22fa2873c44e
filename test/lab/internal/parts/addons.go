package parts

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spray/spray/test/lab/internal/mirror"
	"github.com/spray/spray/test/lab/internal/sys"
)

const busyboxLayer = "busybox.tar"

// metricsServer keeps its own Kubernetes libraries: its generated OpenAPI definitions fit no others.
func (*Cache) metricsServer(version string) part {
	const root = "sigs.k8s.io/metrics-server"
	return packed("metrics-server-"+version, layerFile, "", module{
		require:  []string{root + " v" + version},
		packages: []string{root + "/cmd/metrics-server"},
		stamps:   map[string]string{"k8s.io/client-go/pkg/version.gitVersion": "v" + version},
	})
}

func publishMetricsServer(p *publisher, of part, version string) {
	p.image("metrics-server/metrics-server", mirror.Image{
		Layers: []mirror.File{p.file(of, layerFile)}, Entrypoint: []string{"/metrics-server"}, User: "65534",
	}, "v"+version)
}

var metalLBPrograms = []string{"controller", "speaker"}

// metalLB is one layer for both of its images.
func (*Cache) metalLB(version string) part {
	const root = "go.universe.tf/metallb"
	return packed("metallb-"+version, layerFile, "", module{
		require:  []string{root + " v" + version},
		replace:  shared(),
		packages: under(root, metalLBPrograms...),
	})
}

func publishMetalLB(p *publisher, of part, version string) {
	for _, name := range metalLBPrograms {
		p.image("metallb/"+name, mirror.Image{Layers: []mirror.File{p.file(of, layerFile)}, Entrypoint: []string{"/" + name}}, "v"+version)
	}
}

// localPath holds the provisioner's layer, and one for the helper pods that make and remove its directories.
func (*Cache) localPath(version string) part {
	const root = "github.com/rancher/local-path-provisioner"
	provisioner := packed("local-path-"+version, layerFile, "usr/bin/", module{
		require:  []string{root + " v" + version},
		replace:  shared(),
		packages: []string{root},
		stamps:   map[string]string{"main.VERSION": "v" + version},
	})
	return part{provisioner.name, func(ctx context.Context, j job) error {
		if err := busybox(ctx, j); err != nil {
			return err
		}
		return provisioner.build(ctx, j)
	}}
}

func busybox(ctx context.Context, j job) error {
	download := sys.Command(ctx, "apt-get", "download", "-o", "APT::Sandbox::User=root", "busybox-static")
	download.Dir = j.scratch
	if _, err := sys.Output(download); err != nil {
		return err
	}
	debs, _ := filepath.Glob(filepath.Join(j.scratch, "busybox-static_*.deb"))
	if len(debs) == 0 {
		return errors.New("apt downloaded no busybox-static")
	}
	root := filepath.Join(j.scratch, "busybox")
	if err := sys.Run(ctx, "dpkg-deb", "--extract", debs[0], root); err != nil {
		return err
	}
	program, err := tree{root}.find("busybox", commandDirs...)
	if err != nil {
		return err
	}
	applets, err := sys.Output(sys.Command(ctx, program, "--list"))
	if err != nil {
		return err
	}
	entries := []entry{{name: "tmp/", mode: 0o1777}, {name: "bin/busybox", from: program}}
	for name := range strings.FieldsSeq(applets) {
		entries = append(entries, entry{name: "bin/" + name, link: "busybox"})
	}
	return writeArchive(filepath.Join(j.out, busyboxLayer), entries)
}

func publishLocalPath(p *publisher, of part, version string) {
	p.image("rancher/local-path-provisioner", mirror.Image{
		Layers: []mirror.File{p.file(of, layerFile)}, Cmd: []string{"local-path-provisioner"},
	}, "v"+version)
	p.image("library/busybox", mirror.Image{Layers: []mirror.File{p.file(of, busyboxLayer)}, Cmd: []string{"sh"}}, "1.37.0", "latest")
}
