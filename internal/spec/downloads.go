package spec

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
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
	Checksum      string // "sha256:HEX" from the inventory, or empty
	// BuiltInChecksum is the publisher's, or empty. It counts only for a file that is being fetched.
	BuiltInChecksum string
	ChecksumURLs    []string // the publisher's, then the one beside URL
	ChecksumName    string   // the file's name in a list of checksums
	ChecksumVar     string   // the variable that sets Checksum
	// AllowHTTPChecksum lets the last of ChecksumURLs come over plain HTTP.
	AllowHTTPChecksum bool
	// Members maps an archive's members to the names that they are installed under. A plain binary has none.
	Members map[string]string
	// Loose lets the archive lack members, and other programs replace those that it has installed.
	Loose bool
	// Installed says that the host has this version from an earlier installer.
	Installed bool
}

func (h HostReader) downloads() Downloads {
	rel := h.Release
	arch, static := h.Arch(), h.oldLibc && release.ContainerdTraits(rel.Containerd).NeedsStatic(release.Version{})
	if h.Facts != nil {
		glibc, _ := release.ParseVersion(h.Facts.Glibc) // zero for another libc
		static = release.ContainerdTraits(rel.Containerd).NeedsStatic(glibc)
	}
	static = staticContainerd.Or(h, static)
	mirror := release.Sources{GitHub: h.HideLogin(GitHubURL.Get(h)), DLK8s: h.HideLogin(dlK8sURL.Get(h))}
	get := func(a artifact, from func(release.Sources, release.Version, string) release.Download) Download {
		v := *a.Pin.Field(&rel.Components)
		return h.Download(a, v, arch, from(mirror, v, arch), from(release.Sources{}, v, arch))
	}
	d := Downloads{SkipTLSVerify: !validateCerts.Get(h), Delivery: h.delivery()}
	if h.EtcdMember {
		d.Etcd = get(etcdFile, release.Sources.Etcd)
	}
	if h.IsNode() {
		d.Kubeadm = get(kubeadmFile, release.Sources.Kubeadm)
		d.Kubelet = get(kubeletFile, release.Sources.Kubelet)
		d.Kubectl = get(kubectlFile, release.Sources.Kubectl)
		d.Runc = get(runcFile, release.Sources.Runc)
		d.CNI = get(cniFile, release.Sources.CNI)
		d.Crictl = get(crictlFile, release.Sources.Crictl)
		ownChecksum := staticContainerdFile.checksum.Get(h) != ""
		ownChecksum = staticContainerdFile.checksums.Get(h) != nil || ownChecksum
		d.Containerd = get(vars.If(static && ownChecksum, staticContainerdFile, containerdFile), func(s release.Sources, v release.Version, arch string) release.Download {
			return s.Containerd(v, arch, static)
		})
	}
	return d
}

// Download returns where the host gets version v of an artifact, and how it is verified. The inventory's URL beats the mirror's.
func (h HostReader) Download(a artifact, v release.Version, arch string, mirrored, publisher release.Download) Download {
	d := Download{
		Name:         publisher.Name,
		Version:      v.String(),
		URL:          h.HideLogin(a.url.Or(h, mirrored.URL)),
		Checksum:     h.checksum(a, v, arch),
		ChecksumName: publisher.File(),
		ChecksumVar:  a.checksum.Name,
		Members:      publisher.Members,
		Installed:    h.Seen.Kept[h.Name].Programs[publisher.Name] == v,
	}
	// A URL of the inventory's decides which build it is.
	if d.Name == "containerd" && d.URL != mirrored.URL && strings.Contains(d.URL, "/containerd-") {
		publisher = release.Sources{}.Containerd(v, arch, strings.Contains(d.URL, "/containerd-static-"))
		d.ChecksumName = publisher.File()
	}
	d.ChecksumURLs = slices.Compact([]string{publisher.ChecksumURL, publisher.ChecksumBeside(d.URL)})
	d.BuiltInChecksum, d.AllowHTTPChecksum = publisher.BuiltInChecksum(), AllowHTTPChecksums.Get(h)
	if pinned := *a.Pin.Field(&h.Source.Versions.standard); pinned != v && NamesVersion(d.URL, pinned) && !NamesVersion(d.URL, v) && h.IsSet(a.url) {
		h.Refuse(fmt.Sprintf("names %s, but %s is needed", pinned.Bare(), v.Bare()), fmt.Sprintf("write the version as {{ %s }}", a.Pin.Name), a.url)
	}
	return d
}

// NamesVersion reports whether the URL holds exactly the version v. It tells 1.30.1 from 1.30.14.
func NamesVersion(url string, v release.Version) bool {
	return slices.ContainsFunc(strings.FieldsFunc(url, func(c rune) bool { return c != '.' && (c < '0' || c > '9') }),
		func(number string) bool { return strings.Trim(number, ".") == v.Bare() })
}

// checksum returns the inventory's checksum for this very version, if it has one.
func (h HostReader) checksum(a artifact, v release.Version, arch string) string {
	if sum := a.checksum.Get(h); sum != "" {
		stale := h.staleChecksum(a, v)
		if stale == "" {
			return sum
		}
		h.Warn(stale, "list checksums by version in "+a.checksums.Name, a.checksum)
	}
	byVersion := a.checksums.Get(h)[arch]
	for _, key := range []string{v.Bare(), v.String()} {
		// Kubespray's tables have 0 where there is no build.
		if entry := byVersion[key]; !entry.Blank() && !entry.Is("0") {
			sum, err := vars.Checksum.Parse(entry)
			if err != nil {
				h.Refuse(fmt.Sprintf("%s, %s %v", arch, key, err), "give "+vars.Checksum.Name, a.checksums)
			}
			return sum
		}
	}
	return ""
}

func (r *Reader) images(rel release.Release) Images {
	kube, core := KubeRepo.Get(r), kubeadmRepo.Get(r)
	for _, retired := range []string{"gcr.io/google-containers", "gcr.io/google_containers", "k8s.gcr.io"} {
		if kube == retired || core == retired {
			r.Warn(retired+" is retired and has no recent images", "remove it, to use "+release.DefaultKubeRepo, kubeadmRepo, KubeRepo)
		}
	}
	own := rel.Images(release.Repos{Kube: core})
	others := rel.Images(release.Repos{Kube: kube, Docker: HubRepo(r)})
	name := func(image release.Image, repo, tag *vars.Variable[string]) string {
		if image.Repo = repo.Or(r, image.Repo); tag != nil {
			image.Tag = tag.Or(r, image.Tag)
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
		PauseRepo:         pauseRepo.Or(r, kube+"/pause"),
		PullPolicy:        pullPolicy.Get(r),
	}
}

// Arch returns the architecture of the host's downloads. The host checks refuse an unsupported one by name.
func (h HostReader) Arch() string {
	if h.Facts == nil {
		return cmp.Or(h.sketchArch, "amd64")
	}
	return cmp.Or(h.Facts.Arch, h.Facts.Machine)
}

// Delivery says how programs and images reach a host.
type Delivery struct {
	// Cached says that the operator's machine fetches them, into CacheDir; Relayed, that it does so through a control plane.
	Cached, Relayed bool
	CacheDir        string // empty: the user's own
	SkipImages      bool
	ExtraImages     []string
	// Supply is nil while the host fetches for itself. The run sets it, from Cached or from a bundle.
	Supply Supply
}

// IsSentImages reports whether the host's images come from its supply. Only containerd can be given them.
func (h *Host) IsSentImages() bool {
	return h.Downloads.Supply != nil && !h.Downloads.SkipImages && !h.Runtime.Foreign()
}

// Supply hands out, from the operator's machine, what a host would otherwise fetch. Images go by their canonical names.
type Supply interface {
	Program(ctx context.Context, h *Host, d Download) (bundle.Blob, error)
	Image(ctx context.Context, h *Host, name string) (bundle.Image, error)
	// HasProgram and HasImage check that those two can succeed, without fetching much.
	HasProgram(ctx context.Context, h *Host, d Download) error
	HasImage(ctx context.Context, h *Host, name string) error
	Open(bundle.Blob) (io.ReadCloser, error)
}

var imageReference = vars.Matching("an image such as registry.example/app:1.2",
	`([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?`)

func (r *Reader) delivery() Delivery {
	here, forced, once := viaLocalhost.Get(r), viaCache.Get(r), viaOneHost.Get(r)
	d := Delivery{
		Cached: here || forced || once, Relayed: once && !here,
		CacheDir: cacheDir.Get(r), SkipImages: !fetchImages.Get(r), ExtraImages: extraImages.Get(r),
	}
	if d.CacheDir != "" && !filepath.IsAbs(d.CacheDir) {
		d.CacheDir = filepath.Join(r.Source.Dir, d.CacheDir)
	}
	return d
}
