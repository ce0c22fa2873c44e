package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
)

// Downloads are the host's files, for its architecture.
type Downloads struct {
	Kubeadm, Kubelet, Kubectl, Etcd, Containerd, Runc, CNI, Crictl Download
	SkipTLSVerify                                                  bool
	Delivery
}

// Download is one file and the ways to verify it, best first.
type Download struct {
	Name, Version string
	URL           string
	Checksum      string   // "sha256:HEX" from the inventory, or empty
	ChecksumURLs  []string // beside URL, then the publisher's
	ChecksumName  string   // the file's name in a list of checksums
	ChecksumVar   string   // the variable that sets Checksum
	// Members maps an archive's members to the names that they are installed under. A plain binary has none.
	Members map[string]string
	// Loose lets the archive lack members, and other programs replace those that it has installed.
	Loose bool
	// Installed says that the host has this version from an earlier installer.
	Installed bool
}

func (h hostReader) downloads() Downloads {
	r, rel := h.reader, h.Release
	arch, static := "amd64", false
	if h.Facts != nil {
		arch = cmp.Or(h.Facts.Arch, h.Facts.Machine)    // the host checks refuse an unsupported one by name
		glibc, _ := release.ParseVersion(h.Facts.Glibc) // zero for another libc
		static = release.ContainerdTraits(rel.Containerd).NeedsStatic(glibc)
	}
	static = staticContainerd.or(r, static)
	mirror := release.Sources{GitHub: r.hideLogin(gitHubURL.get(r)), DLK8s: r.hideLogin(dlK8sURL.get(r))}
	get := func(a artifact, from func(release.Sources, release.Version, string) release.Download) Download {
		v := *a.pin.field(&rel.Components)
		return h.download(a, v, arch, from(mirror, v, arch), from(release.Sources{}, v, arch))
	}
	d := Downloads{SkipTLSVerify: !validateCerts.get(r), Delivery: r.delivery()}
	if h.EtcdMember {
		d.Etcd = get(etcdFile, release.Sources.Etcd)
	}
	if h.IsNode() {
		d.Kubeadm = get(kubeadmFile, release.Sources.Kubeadm)
		d.Kubelet = get(kubeletProgram, release.Sources.Kubelet)
		d.Kubectl = get(kubectlFile, release.Sources.Kubectl)
		d.Runc = get(runcFile, release.Sources.Runc)
		d.CNI = get(cniFile, release.Sources.CNI)
		d.Crictl = get(crictlFile, release.Sources.Crictl)
		d.Containerd = get(containerdFile, func(s release.Sources, v release.Version, arch string) release.Download {
			return s.Containerd(v, arch, static)
		})
	}
	return d
}

func (h hostReader) download(a artifact, v release.Version, arch string, mirrored, publisher release.Download) Download {
	r := h.reader
	d := Download{
		Name:         publisher.Name,
		Version:      v.String(),
		URL:          r.hideLogin(a.url.or(r, mirrored.URL)),
		Checksum:     h.checksum(a, v, arch),
		ChecksumName: publisher.File(),
		ChecksumVar:  a.checksum.name,
		Members:      publisher.Members,
		Installed:    h.seen.Kept[h.Name].Programs[publisher.Name] == v,
	}
	// A URL of the inventory's decides which build it is.
	if d.Name == "containerd" && d.URL != mirrored.URL && strings.Contains(d.URL, "/containerd-") {
		publisher = release.Sources{}.Containerd(v, arch, strings.Contains(d.URL, "/containerd-static-"))
		d.ChecksumName = publisher.File()
	}
	d.ChecksumURLs = slices.Compact([]string{publisher.ChecksumBeside(d.URL), publisher.ChecksumURL})
	if pinned := *a.pin.field(&h.source.versions.standard); pinned != v && namesVersion(d.URL, pinned) && !namesVersion(d.URL, v) && r.isSet(a.url.declaration) {
		r.refuse(fmt.Sprintf("names %s, but %s is needed", pinned.Bare(), v.Bare()), fmt.Sprintf("write the version as {{ %s }}", a.pin.name), a.url.declaration)
	}
	return d
}

// namesVersion tells 1.30.1 from 1.30.14.
func namesVersion(url string, v release.Version) bool {
	return slices.ContainsFunc(strings.FieldsFunc(url, func(c rune) bool { return c != '.' && (c < '0' || c > '9') }),
		func(number string) bool { return strings.Trim(number, ".") == v.Bare() })
}

// checksum returns the inventory's checksum for this very version, if it has one.
func (h hostReader) checksum(a artifact, v release.Version, arch string) string {
	r := h.reader
	if sum := a.checksum.get(r); sum != "" {
		stale := h.staleChecksum(a, v)
		if stale == "" {
			return sum
		}
		r.warn(stale, "list checksums by version in "+a.checksums.name, a.checksum.declaration)
	}
	byVersion := a.checksums.get(r)[arch]
	for _, key := range []string{v.Bare(), v.String()} {
		// Kubespray's tables have 0 where there is no build.
		if entry := byVersion[key]; !entry.blank() && !entry.is("0") {
			sum, err := checksum.parse(entry)
			if err != nil {
				r.refuse(fmt.Sprintf("%s, %s %v", arch, key, err), "give "+checksum.name, a.checksums.declaration)
			}
			return sum
		}
	}
	return ""
}

func (r *reader) images(rel release.Release) Images {
	kube, core := kubeRepo.get(r), kubeadmRepo.get(r)
	for _, retired := range []string{"gcr.io/google-containers", "gcr.io/google_containers", "k8s.gcr.io"} {
		if kube == retired || core == retired {
			r.warn(retired+" is retired and has no recent images", "remove it, to use "+release.DefaultKubeRepo, kubeadmRepo.declaration, kubeRepo.declaration)
		}
	}
	own := rel.Images(release.Repos{Kube: core})
	others := rel.Images(release.Repos{Kube: kube, Docker: dockerRepo.get(r)})
	name := func(image release.Image, repo, tag *variable[string]) string {
		if image.Repo = repo.or(r, image.Repo); tag != nil {
			image.Tag = tag.or(r, image.Tag)
		}
		return image.String()
	}
	return Images{
		Repository:        core,
		APIServer:         own.APIServer.String(),
		ControllerManager: own.ControllerManager.String(),
		Scheduler:         own.Scheduler.String(),
		KubeProxy:         name(own.Proxy, proxyRepo, nil),
		CoreDNS:           name(others.CoreDNS, coreDNSRepo, coreDNSTag),
		Flannel:           name(others.Flannel, flannelRepo, flannelTag),
		Nginx:             name(others.Nginx, nginxRepo, nil),
		PullPolicy:        pullPolicy.get(r),
	}
}
