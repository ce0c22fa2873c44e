package parts

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/test/lab/internal/sys"
)

// An extra is built and served only on request. It is a package for the apt repository, or a part of its own.
type extra struct {
	deb     string
	version string // the default; empty where there is no choice
	part    func(c *Cache, version string) part
	publish func(p *publisher, of part, version string)
}

var extras = map[string]extra{
	"age":               {deb: "age"},
	"base-packages":     {part: (*Cache).wholeRepository, publish: func(p *publisher, of part, _ string) { p.apt(of) }},
	"rclone":            {version: "1.73.3", part: (*Cache).rclone, publish: publishRclone},
	"chrony":            {deb: "chrony"},
	"crun":              {version: "1.27", part: (*Cache).crun, publish: publishCrun},
	"conformance":       {part: (*Cache).conformance, publish: publishConformance},
	"containerd-1":      {part: (*Cache).olderContainerds, publish: publishOlderContainerds},
	"runc":              {version: "1.4.3", part: (*Cache).staticRunc, publish: publishStaticRunc},
	"docker":            {deb: "docker.io"},
	"network-manager":   {deb: "network-manager"},
	"ntpsec":            {deb: "ntpsec"},
	"systemd-timesyncd": {deb: "systemd-timesyncd"},
	"python":            {deb: "python3-apt"},
	"runsc":             {deb: "runsc"},
	"tzdata":            {deb: "tzdata"},
	"systemd-resolved":  {deb: "systemd-resolved"},
	"helm":              {version: "4.3.2", part: (*Cache).helm, publish: publishHelm},
	"local-path":        {version: "0.0.37", part: (*Cache).localPath, publish: publishLocalPath},
	"metallb":           {version: "0.16.2", part: (*Cache).metalLB, publish: publishMetalLB},
	"metrics-server":    {version: "0.8.1", part: (*Cache).metricsServer, publish: publishMetricsServer},
	"haproxy":           {part: (*Cache).haproxy, publish: publishHAProxy},
	"kube-router":       {part: (*Cache).wholeKubeRouter, publish: publishWholeKubeRouter},
	"stand-ins":         {part: (*Cache).standIns, publish: publishStandIns},
}

// Extras are the optional parts of one lab, and their versions.
type Extras map[string]string

var plainVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// SelectExtras checks requests of the form NAME or NAME=VERSION.
func SelectExtras(requests ...string) (Extras, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	with := Extras{}
	for _, request := range requests {
		name, version, chosen := strings.Cut(request, "=")
		version = strings.TrimPrefix(version, "v")
		switch e, known := extras[name]; {
		case !known:
			return nil, fmt.Errorf("the lab has no part %q; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(extras)), ", "))
		case !chosen:
			version = e.version
		case e.version == "" || !plainVersion.MatchString(version):
			return nil, fmt.Errorf("the lab has no version %q of %s; the name alone gives the usual one", version, name)
		}
		with[name] = version
	}
	return with, nil
}

// debs lists the extras that are packages.
func (with Extras) debs() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(with)), func(name string) bool { return extras[name].deb == "" })
}

func (with Extras) parts(c *Cache) (all []part) {
	if names := with.debs(); len(names) > 0 {
		all = append(all, c.widerRepository(names))
	}
	for name, version := range with {
		if e := extras[name]; e.deb == "" {
			all = append(all, e.part(c, version))
		}
	}
	return all
}

func (with Extras) publish(p *publisher) {
	if names := with.debs(); len(names) > 0 {
		p.apt(p.cache.widerRepository(names))
	}
	for name, version := range with {
		if e := extras[name]; e.deb == "" {
			e.publish(p, e.part(p.cache, version), version)
		}
	}
}

func publishHelm(p *publisher, of part, version string) {
	p.catalog.AddHelm(version, arch, p.file(of, releaseFile))
}

// helm compiles the releases that are too new for conda-forge.
func (*Cache) helm(version string) part {
	if major := version[:1]; major == "3" && minor(version) > 19 || major == "4" && minor(version) > 2 {
		root := "helm.sh/helm/v" + major
		return packed("helm-"+version, releaseFile, "linux-"+arch+"/", module{
			require: []string{root + " v" + version}, packages: []string{root + "/cmd/helm"},
			stamps: map[string]string{root + "/internal/version.version": "v" + version},
		})
	}
	return fromConda("helm-"+version, "kubernetes-helm=="+version, releaseFile, "linux-"+arch+"/", "helm")
}

// widerRepository is the system's apt repository with these extras' packages, and what a host lacks for them.
func (c *Cache) widerRepository(names []string) part {
	return part{"system-" + strings.Join(names, "+"), func(ctx context.Context, j job) error {
		offered := filepath.Join(j.scratch, "offered")
		if err := os.Mkdir(offered, 0o755); err != nil {
			return err
		}
		var packages []string
		for _, name := range names {
			packages = append(packages, extras[name].deb)
		}
		debs, err := c.fetchDebs(ctx, j, packages...)
		if err != nil {
			return err
		}
		// Decompressing them would be most of the time that a host takes to install Docker.
		err = sys.Each(debs, func(deb string) error {
			if err := sys.Run(ctx, "dpkg-deb", "--raw-extract", deb, deb+".d"); err != nil {
				return err
			}
			return sys.Run(ctx, "dpkg-deb", "-Znone", "--build", deb+".d", filepath.Join(offered, filepath.Base(deb)))
		})
		if err != nil {
			return err
		}
		debs, _ = filepath.Glob(c.path(system(), "apt", "*.deb"))
		for _, deb := range debs {
			if err := os.Link(deb, filepath.Join(offered, filepath.Base(deb))); err != nil && !os.IsExist(err) {
				return err
			}
		}
		return writeRepository(ctx, offered, filepath.Join(j.out, "apt"))
	}}
}

// wholeRepository is an apt repository of what spray installs, with all that it depends on. It cannot be combined with an extra that is a package.
func (*Cache) wholeRepository(string) part {
	return part{"system-closure", func(ctx context.Context, j job) error {
		debs, err := fetchDebsFor(ctx, j, os.DevNull, strings.Fields("apparmor conntrack gzip iproute2 iptables libseccomp2 openssl socat tar")...)
		if err != nil {
			return err
		}
		return writeRepository(ctx, filepath.Dir(debs[0]), filepath.Join(j.out, "apt"))
	}}
}

// rclone is an S3 server, for a test to run.
func (*Cache) rclone(version string) part {
	return fromConda("rclone-"+version, "rclone=="+version, releaseFile, "", "rclone")
}

func publishRclone(p *publisher, of part, _ string) {
	p.catalog.AddFile("/lab/rclone.tar.gz", p.cache.path(of, releaseFile))
}
