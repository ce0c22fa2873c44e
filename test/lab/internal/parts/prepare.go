package parts

import (
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spray/spray/test/lab/internal/mirror"
)

// Pins are the versions that an inventory must name to get what the mirror has.
type Pins struct {
	Kubernetes string `yaml:"kube_version"`
	Etcd       string `yaml:"etcd_version,omitempty"`
	Containerd string `yaml:"containerd_version"`
	Runc       string `yaml:"runc_version"`
	CNI        string `yaml:"cni_version"`
	Crictl     string `yaml:"crictl_version"`
	CoreDNS    string `yaml:"coredns_version"`
	Flannel    string `yaml:"flannel_version"`
	KubeRouter string `yaml:"kube_router_version"`
	Helm       string `yaml:"helm_version,omitempty"`
}

// Kit is all that one lab takes from the cache.
type Kit struct {
	RootFS, Kubectl string
	Pins            Pins
	Catalog         *mirror.Catalog
	Docker          bool // is in the apt repository
	// VirtualRootFS is for a virtual machine, if the lab is to have one.
	VirtualRootFS string
	// Systems has the other kinds of host, by name.
	Systems map[string]System
}

// PrepareVirtual builds a Kit's VirtualRootFS.
func (c *Cache) PrepareVirtual(ctx context.Context) (string, error) {
	if arch != "amd64" {
		return "", fmt.Errorf("the lab's virtual machine is for amd64, not for %s", arch)
	}
	return c.path(virtualSystem(), "rootfs"), c.ensureAll(ctx, []part{virtualSystem()})
}

// Prepare builds what the selection needs and the cache lacks.
func (c *Cache) Prepare(ctx context.Context, s Selection, with Extras) (Kit, error) {
	if triplet == "" {
		return Kit{}, fmt.Errorf("the lab runs on amd64 and arm64, not on %s", arch)
	}
	if err := c.ensureAll(ctx, independent(s)); err != nil {
		return Kit{}, err
	}
	// These are cut from the system's packages.
	derived := []part{c.baseLayers(), c.runc()}
	if s.hasUpTo(22) {
		derived = append(derived, c.oldContainerd())
	}
	if err := c.ensureAll(ctx, append(derived, with.parts(c)...)); err != nil {
		return Kit{}, err
	}
	p := &publisher{cache: c, catalog: mirror.NewCatalog()}
	pins := Pins{
		Kubernetes: s[0], Etcd: s.etcdPin(), Containerd: containerdVersion, Runc: p.read(c.path(c.runc(), "version")),
		CNI: cniVersion, Crictl: crictlVersion, CoreDNS: s.coreDNS()[0], Flannel: flannelVersion, KubeRouter: kubeRouterVersion, Helm: with["helm"],
	}
	if version := with["runc"]; version != "" {
		pins.Runc = version
	}
	if s.hasUpTo(22) {
		pins.Containerd = p.read(c.path(c.oldContainerd(), "version"))
		if p.err == nil && !strings.HasPrefix(pins.Containerd, "1.") {
			return Kit{}, fmt.Errorf("versions up to 1.22 need containerd 1.x, and this distribution has %s: run them on Debian 12", pins.Containerd)
		}
	}
	p.downloads(s, pins)
	p.images(s)
	with.publish(p)
	_, docker := with["docker"]
	return Kit{RootFS: c.path(system(), "rootfs"), Kubectl: c.path(kubernetes(s[0]), "kubectl"), Pins: pins, Catalog: p.catalog, Docker: docker}, p.err
}

func independent(s Selection) []part {
	all := []part{system(), cniPlugins(), crictl(), flannel(), kubeRouter(), ownProgram("pause"), ownProgram("probe")}
	if s.hasFrom(23) {
		all = append(all, containerd())
	}
	for _, v := range s {
		all = append(all, kubernetes(v))
	}
	for _, v := range s.etcd() {
		all = append(all, etcd(v))
	}
	for _, v := range s.coreDNS() {
		all = append(all, coreDNS(v))
	}
	return all
}

// A publisher gives finished parts their publishers' names, and collects any error on the way.
type publisher struct {
	cache   *Cache
	catalog *mirror.Catalog
	err     error
}

func (p *publisher) read(path string) string {
	content, err := os.ReadFile(path)
	p.err = errors.Join(p.err, err)
	return string(content)
}

func (p *publisher) file(of part, name string) mirror.File {
	f := mirror.File{Path: p.cache.path(of, name)}
	f.SHA256 = p.read(f.Path + sumSuffix)
	if info, err := os.Stat(f.Path); err != nil {
		p.err = errors.Join(p.err, err)
	} else {
		f.Size = info.Size()
	}
	return f
}

func (p *publisher) downloads(s Selection, pins Pins) {
	c := p.catalog
	for _, v := range s {
		for _, name := range kubeBinaries {
			f := p.file(kubernetes(v), name)
			if minor(v) < 16 {
				f.SHA512 = fmt.Sprintf("%x", sha512.Sum512([]byte(p.read(f.Path))))
			}
			c.AddKubernetes(v, arch, name, f)
		}
	}
	for _, v := range s.etcd() {
		c.AddEtcd(v, arch, p.file(etcd(v), releaseFile))
	}
	if s.hasFrom(23) {
		release := p.file(containerd(), releaseFile)
		c.AddContainerd("containerd", containerdVersion, arch, release)
		c.AddContainerd("containerd-static", containerdVersion, arch, release)
	}
	if s.hasUpTo(22) {
		c.AddContainerd("containerd", pins.Containerd, arch, p.file(p.cache.oldContainerd(), releaseFile))
	}
	c.AddRunc(p.read(p.cache.path(p.cache.runc(), "version")), arch, p.file(p.cache.runc(), "runc"))
	c.AddCNI(cniVersion, arch, p.file(cniPlugins(), releaseFile))
	c.AddCrictl(crictlVersion, arch, p.file(crictl(), releaseFile))
	p.apt(system())
}

func (p *publisher) apt(of part) {
	files, _ := filepath.Glob(p.cache.path(of, "apt", "*"))
	for _, path := range files {
		p.catalog.AddApt(path)
	}
}

func (p *publisher) image(repository string, image mirror.Image, tags ...string) {
	p.err = errors.Join(p.err, p.catalog.AddImage(repository, arch, image, tags...))
}

// plainLists keeps a client that was built with the shared modules from waiting for a form of list that older API servers never send.
const plainLists = "KUBE_FEATURE_WatchListClient=false"

func (p *publisher) images(s Selection) {
	base := p.cache.baseLayers()
	libc, netfilter := p.file(base, "libc.tar"), p.file(base, "netfilter.tar")
	for _, v := range s {
		for _, name := range kubeImages {
			layers := []mirror.File{libc}
			if name == "kube-proxy" {
				layers = append(layers, netfilter)
			}
			p.image(name, mirror.Image{Layers: append(layers, p.file(kubernetes(v), imageLayer(v, name))), Cmd: []string{name}}, "v"+v)
		}
	}
	for _, v := range s.etcd() {
		image := mirror.Image{Layers: []mirror.File{libc, p.file(etcd(v), layerFile)}, Cmd: []string{"/usr/local/bin/etcd"}}
		p.image("coreos/etcd", image, "v"+v)
		p.image("etcd", image, v+"-0")
	}
	for _, v := range s.coreDNS() {
		image := mirror.Image{Layers: []mirror.File{libc, p.file(coreDNS(v), layerFile)}, Entrypoint: []string{"/coredns"}}
		p.image("coredns/coredns", image, "v"+v)
		if v == oldCoreDNS {
			p.image("coredns", image, v)
		}
	}
	p.image("flannel/flannel", mirror.Image{
		Layers: []mirror.File{libc, netfilter, p.file(flannel(), layerFile)}, Entrypoint: []string{"/opt/bin/flanneld"},
	}, "v"+flannelVersion)
	p.image("cloudnativelabs/kube-router", mirror.Image{
		Layers: []mirror.File{libc, netfilter, p.file(kubeRouter(), layerFile)}, Entrypoint: []string{"/usr/local/bin/kube-router"},
		Env: []string{plainLists},
	}, "v"+kubeRouterVersion)
	p.image("library/nginx", mirror.Image{
		Layers:     []mirror.File{libc, p.file(base, "nginx.tar")},
		Entrypoint: []string{"nginx", "-g", "load_module /" + nginxStream + "; daemon off;"},
		StopSignal: "SIGQUIT",
	}, nginxTag)
	p.image("pause", mirror.Image{
		Layers: []mirror.File{p.file(ownProgram("pause"), layerFile)}, Entrypoint: []string{"/pause"}, User: "65535:65535",
	}, pauseTags...)
	p.image("lab/probe", mirror.Image{Layers: []mirror.File{p.file(ownProgram("probe"), layerFile)}, Entrypoint: []string{"/probe"}}, "1")
}
