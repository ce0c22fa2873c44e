package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

// Addons are what runs in the cluster besides its network and DNS.
type Addons struct {
	// List has those that spray knows, and from Own on the operator's, in the order in which they are installed.
	List []addon.Addon
	Own  int
	// Held names those that are on, but that this run can neither install nor change.
	Held []string
	Helm Helm
	VIP  VIP
}

// catalog lists the add-ons that spray knows. All else about one is in its own file, addon_NAME.go.
func (r *reader) catalog() []builtin {
	return []builtin{
		{openStackFiles, externalCloud.get(r) == "openstack", r.openStack},
		{metricsServerFiles, metricsServerOn.get(r), r.metricsServer},
		{localPathFiles, localPathOn.get(r), r.localPathProvisioner},
		{metalLBFiles, metalLBOn.get(r), r.metalLB},
		{certManagerFiles, certManagerOn.get(r), r.certManager},
		{ingressFiles, ingressOn.get(r), r.ingressNginx},
	}
}

type builtin struct {
	*publication
	on bool
	// describe returns the add-on, but for its name and files. False holds it.
	describe func(*Cluster, release.Version) (addon.Addon, bool)
}

// publication says where an add-on's manifests are published, and which version suits which Kubernetes.
type publication struct {
	name    string
	base    *variable[string]
	paths   []string // under base, with %s for the version
	fits    []fit    // the newest first
	version *variable[release.Version]
	urls    *variable[[]string]
	sums    *variable[[]string]
}

// fit is the version of an add-on for Kubernetes 1.minor and later.
type fit struct {
	minor   int
	version string
}

var publications []*publication

// publish declares an add-on's PREFIX_version, PREFIX_manifest_url and PREFIX_manifest_checksum.
func publish(name, prefix string, base *variable[string], fits []fit, paths ...string) *publication {
	each := choose(len(paths) > 1, fmt.Sprintf(" One for each of its %d files.", len(paths)), "")
	p := &publication{name, base, paths, fits,
		declare(addonVars, version, prefix+"_version", "", fmt.Sprintf("Else what suits the Kubernetes version; %s from 1.%d.", fits[0].version, fits[0].minor)),
		declare(addonVars, listOf(webURL.name, webURL), prefix+"_manifest_url", "", "Else the publisher's path under `"+base.name+"`."+each),
		declare(addonVars, listOf(checksum.name, checksum), prefix+"_manifest_checksum", "", "Needs `"+prefix+"_version`."+each),
	}
	publications = append(publications, p)
	return p
}

// suiting returns the zero Version if Kubernetes is older than any that the add-on is known to run on.
func (p *publication) suiting(kubernetes release.Version) (v release.Version) {
	if i := slices.IndexFunc(p.fits, func(f fit) bool { return kubernetes.AtLeast(1, f.minor) }); i >= 0 {
		v, _ = release.ParseVersion(p.fits[i].version) // a test reads them all
	}
	return v
}

// addonVersions lets templates name the versions that the inventory leaves unset.
func addonVersions(defaults map[string]any, kubernetes release.Version, tagged bool) {
	for _, p := range publications {
		defaults[p.version.name] = choose(tagged, "v", "") + p.suiting(kubernetes).Bare()
	}
	for _, d := range []*declaration{helmVersion.declaration, vipVersion.declaration} {
		defaults[d.name] = choose(tagged, "v", "") + d.fallback
	}
}

func (r *reader) addonFiles(p *publication, v release.Version) (files []addon.File) {
	urls, sums := p.urls.get(r), p.sums.get(r)
	for _, d := range []*variable[[]string]{p.urls, p.sums} {
		if given := len(d.get(r)); given > 0 && given != len(p.paths) {
			r.refuse(fmt.Sprintf("has %d items, but %s has %d manifests", given, p.name, len(p.paths)), "give one for each", d.declaration)
			return nil
		}
	}
	if sums != nil && urls == nil && !r.isSet(p.version.declaration) {
		r.refuse("would not hold once an upgrade moves "+p.name, "set "+p.version.name+" too", p.sums.declaration)
	}
	for i, path := range p.paths {
		f := addon.File{Name: path[strings.LastIndexByte(path, '/')+1:], Version: v.Bare(), ChecksumVar: p.sums.name}
		if urls != nil {
			f.URL = r.hideLogin(urls[i])
		} else {
			f.URL = strings.TrimRight(r.hideLogin(p.base.get(r)), "/") + "/" + fmt.Sprintf(path, v)
		}
		if sums != nil {
			f.Checksum = sums[i]
		}
		files = append(files, f)
	}
	return files
}

func (r *reader) addons(c *Cluster) (all Addons) {
	names := []string{vipName, c.Network.Plugin, "calico", "cilium", "weave", "flannel", "custom-cni", "nodelocaldns"}
	if cloud := externalCloud.get(r); cloud != "" && cloud != "openstack" && cloud != "manual" {
		r.warn("names a cloud whose controller spray does not install", "list it in helm_releases or addon_manifests, and set manual", externalCloud.declaration)
	}
	for _, b := range r.catalog() {
		if names = append(names, b.name); !b.on {
			continue
		}
		v := b.version.or(r, b.suiting(c.Release.Kubernetes))
		a, ok := b.describe(c, v)
		if v.IsZero() && r.knowsVersion() {
			r.warn(fmt.Sprintf("spray knows no %s for Kubernetes %s, so it leaves it as it is", b.name, c.Release.Kubernetes.Line()), "set a version that suits", b.version.declaration)
		}
		if a.Name, a.Files = b.name, r.addonFiles(b.publication, v); !ok || v.IsZero() {
			all.Held = append(all.Held, b.name)
			continue
		}
		all.List = append(all.List, a)
	}
	all.VIP, all.Own = r.vip(c), len(all.List)
	// Many install these from a chart, under the same name. That is fine while spray's own is off.
	taken := append(slices.Clone(all.Held), vipName, c.Network.Plugin)
	for _, a := range all.List {
		taken = append(taken, a.Name)
	}
	all.List = append(all.List, r.ownAddons(taken)...)

	// The operator's own cloud controller may be any of them, and no node is ready before it runs.
	wait, early := addonsWait.get(r), cloudProvider.get(r) == "external" && externalCloud.get(r) != "openstack"
	for i := range all.List {
		a := &all.List[i]
		names, a.Adopt, a.Early = append(names, a.Name), r.adopts(a.Name), a.Early || early
		if !wait {
			a.Awaits = addon.Nothing
		}
	}
	for _, name := range addonsAdopt.get(r) {
		if !slices.Contains(names, name) {
			r.refuse(fmt.Sprintf("names %s, which is no add-on", name), nearest(name, names, "give names such as metrics-server"), addonsAdopt.declaration)
		}
	}
	all.Helm = r.helm(c, slices.ContainsFunc(all.List, func(a addon.Addon) bool { return a.Chart != nil }))
	return all
}

// adopts reports whether a copy of the add-on that spray did not install is to become spray's.
func (r *reader) adopts(name string) bool { return slices.Contains(addonsAdopt.get(r), name) }

// addonImage holds the variables of one of an add-on's images.
type addonImage struct {
	prefix    *variable[string]
	path      string
	repo, tag *variable[string]
}

// declareImage declares KEY_image_repo and KEY_image_tag.
func declareImage(key string, prefix *variable[string], path string) addonImage {
	return addonImage{prefix, path,
		declare(addonVars, imageName, key+"_image_repo", "", "Else `"+path+"` under `"+prefix.name+"`."),
		declare(addonVars, imageTag, key+"_image_tag", "", "Else that of the add-on's version."),
	}
}

// get returns the image. tag is its default tag.
func (i addonImage) get(r *reader, tag string) string {
	return i.repo.or(r, i.prefix.get(r)+"/"+i.path) + ":" + i.tag.or(r, tag)
}

// placement says where a workload's pods may run. What is nil stays as the publisher has it.
type placement struct {
	selector    map[string]string
	tolerations []corev1.Toleration
	affinity    *corev1.Affinity
}

func (p placement) apply(pod *corev1.PodSpec) {
	if p.selector != nil {
		pod.NodeSelector = p.selector
	}
	pod.Tolerations = append(pod.Tolerations, p.tolerations...)
	pod.Affinity = cmp.Or(p.affinity, pod.Affinity)
}

// needsStrictARP refuses an address that is announced by ARP while IPVS makes every node answer for it.
func (r *reader) needsStrictARP(c *Cluster, d *declaration) {
	if c.KubeProxy.Enabled && c.KubeProxy.Mode == "ipvs" && !strings.Contains(string(c.KubeProxy.Config), "strictARP: true") {
		r.refuseRun("announces addresses by ARP, and with IPVS every node would answer for them", "set kube_proxy_strict_arp: true", d)
	}
}
