// Package mirror is the lab's stand-in for the internet: downloads, an image registry and a name server.
package mirror

import (
	"fmt"
	"path/filepath"

	"github.com/opencontainers/go-digest"
)

// File is a file on disk.
type File struct {
	Path, SHA256 string
	Size         int64
	SHA512       string // only where a publisher gives that
}

// Content is what one address answers: a file, or else text.
type Content struct {
	Path, Text string
}

// Catalog lists all that a lab serves.
type Catalog struct {
	Downloads map[string]Content // by /<original host>/<original path>
	Manifests map[string]string  // by repository:tag and repository:digest
	Blobs     map[string]Content // by digest
	Checksums Checksums
}

// Checksums holds the programs' hashes as an inventory gives them: by variable, architecture and version.
type Checksums map[string]map[string]map[string]string

func (c Checksums) add(variable, version, arch string, f File) {
	if c[variable] == nil {
		c[variable] = map[string]map[string]string{}
	}
	if c[variable][arch] == nil {
		c[variable][arch] = map[string]string{}
	}
	c[variable][arch][version] = "sha256:" + f.SHA256
}

// NewCatalog returns an empty catalog.
func NewCatalog() *Catalog {
	return &Catalog{map[string]Content{}, map[string]string{}, map[string]Content{}, Checksums{}}
}

// AddKubernetes publishes one binary. Its checksum file is the bare hash: SHA-512 where f has that, as before 1.16.
func (c *Catalog) AddKubernetes(version, arch, name string, f File) {
	c.Checksums.add(name+"_checksums", version, arch, f)
	path := fmt.Sprintf("/dl.k8s.io/release/v%s/bin/linux/%s/%s", version, arch, name)
	c.Downloads[path] = Content{Path: f.Path}
	if f.SHA512 != "" {
		c.Downloads[path+".sha512"] = Content{Text: f.SHA512}
	} else {
		c.Downloads[path+".sha256"] = Content{Text: f.SHA256}
	}
}

// AddEtcd publishes a release archive. Its checksum is one of a list.
func (c *Catalog) AddEtcd(version, arch string, f File) {
	c.Checksums.add("etcd_binary_checksums", version, arch, f)
	name := fmt.Sprintf("etcd-v%s-linux-%s.tar.gz", version, arch)
	list := otherLine("etcd-v"+version+"-darwin-amd64.zip") + sumLine(f.SHA256, name) + otherLine("etcd-v"+version+"-windows-amd64.zip")
	c.addRelease("etcd-io/etcd", version, name, f, "SHA256SUMS", list)
}

// AddContainerd publishes the archive of a build: containerd or containerd-static. An inventory has one hash for both.
func (c *Catalog) AddContainerd(build, version, arch string, f File) {
	c.Checksums.add("containerd_archive_checksums", version, arch, f)
	name := fmt.Sprintf("%s-%s-linux-%s.tar.gz", build, version, arch)
	c.addRelease("containerd/containerd", version, name, f, name+".sha256sum", sumLine(f.SHA256, name))
}

// AddRunc publishes the binary. Its checksum is in a list inside a PGP wrapper, whose signature here is filler.
func (c *Catalog) AddRunc(version, arch string, f File) {
	c.Checksums.add("runc_checksums", version, arch, f)
	name := "runc." + arch
	list := "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" +
		otherLine("runc.tar.xz") + sumLine(f.SHA256, name) + otherLine("runc.s390x") +
		"-----BEGIN PGP SIGNATURE-----\n\nVGhlIGxhYiBzaWducyBub3RoaW5nLg==\n=AAAA\n-----END PGP SIGNATURE-----\n"
	c.addRelease("opencontainers/runc", version, name, f, "runc.sha256sum", list)
}

// AddCNI publishes the plugins' archive.
func (c *Catalog) AddCNI(version, arch string, f File) {
	c.Checksums.add("cni_binary_checksums", version, arch, f)
	name := fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", arch, version)
	c.addRelease("containernetworking/plugins", version, name, f, name+".sha256", sumLine(f.SHA256, name))
}

// AddCrictl publishes crictl's archive.
func (c *Catalog) AddCrictl(version, arch string, f File) {
	c.Checksums.add("crictl_checksums", version, arch, f)
	name := fmt.Sprintf("crictl-v%s-linux-%s.tar.gz", version, arch)
	c.addRelease("kubernetes-sigs/cri-tools", version, name, f, name+".sha256", f.SHA256+"\n")
}

// AddHelm publishes Helm's archive.
func (c *Catalog) AddHelm(version, arch string, f File) {
	c.Checksums.add("helm_archive_checksums", version, arch, f)
	name := fmt.Sprintf("helm-v%s-linux-%s.tar.gz", version, arch)
	c.Downloads["/get.helm.sh/"+name] = Content{Path: f.Path}
	c.Downloads["/get.helm.sh/"+name+".sha256sum"] = Content{Text: sumLine(f.SHA256, name)}
	c.Downloads["/get.helm.sh/"+name+".sha256"] = Content{Text: f.SHA256 + "\n"}
}

// AddCrun publishes the binary, which has no checksum file, and the libraries that the lab's build needs.
func (c *Catalog) AddCrun(version, arch string, f, libraries File) {
	c.Checksums.add("crun_checksums", version, arch, f)
	c.Downloads[fmt.Sprintf("%scontainers/crun/releases/download/%s/crun-%[2]s-linux-%s", githubPrefix, version, arch)] = Content{Path: f.Path}
	c.Downloads["/lab/crun-libraries.tar"] = Content{Path: libraries.Path}
}

// AddApt publishes one file of the hosts' package repository.
func (c *Catalog) AddApt(path string) { c.AddFile(AptPath+"/"+filepath.Base(path), path) }

// AddFile publishes the file at path under that address.
func (c *Catalog) AddFile(address, path string) { c.Downloads[address] = Content{Path: path} }

func (c *Catalog) addRelease(repository, version, name string, f File, sumName, sumText string) {
	dir := githubPrefix + repository + "/releases/download/v" + version + "/"
	c.Downloads[dir+name] = Content{Path: f.Path}
	c.Downloads[dir+sumName] = Content{Text: sumText}
}

func sumLine(sum, name string) string { return sum + "  " + name + "\n" }

// otherLine stands for another platform's file, so that a reader must pick its line by name.
func otherLine(name string) string { return sumLine(digest.FromString(name).Encoded(), name) }
