package addons

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings are what runs in the cluster besides its network and DNS.
type Settings struct {
	// List has those that spray knows, and from Own on the operator's, in the order in which they are installed.
	List []addon.Addon
	Own  int
	// Held names those that are on, but that this run can neither install nor change.
	Held []string
	Helm HelmSettings
}

// Builtin is an add-on that spray knows.
type Builtin struct {
	*Publication
	// On reports whether the inventory asks for it.
	On func(vars.From) bool
	// Describe returns the add-on, but for its name and files. With false, it is neither installed nor changed.
	Describe func(*spec.Reader, *spec.Cluster, release.Version) (addon.Addon, bool)
}

// Role installs the add-ons of its catalog, and the operator's own.
type Role struct{ Catalog []Builtin }

// Configure reads its variables.
func (role Role) Configure(r *spec.Reader, c *spec.Cluster) {
	spec.SetPart(c, readSettings(r, c, role.Catalog))
}

// vipName is that of kube-vip's add-on, which is a role of its own.
const vipName = "kube-vip"

// Publication says where an add-on's manifests are published, and which version suits which Kubernetes.
type Publication struct {
	name    string
	base    *vars.Variable[string]
	paths   []string // under base, with %s for the version
	fits    Fits
	Version *vars.Variable[release.Version]
	urls    *vars.Variable[[]string]
	sums    *vars.Variable[[]string]
}

// Fits has the version of an add-on for each minor of Kubernetes from which on it has another.
type Fits map[int]string

// Publish declares an add-on's PREFIX_version, PREFIX_manifest_url and PREFIX_manifest_checksum.
func Publish(name, prefix string, base *vars.Variable[string], fits Fits, paths ...string) *Publication {
	newest := slices.Max(slices.Collect(maps.Keys(fits)))
	each := vars.If(len(paths) > 1, fmt.Sprintf(" One for each of its %d files.", len(paths)), "")
	p := &Publication{name, base, paths, fits,
		vars.Declare(spec.AddonVars, vars.Version, prefix+"_version", "", fmt.Sprintf("Else what suits the Kubernetes version; %s from 1.%d.", fits[newest], newest)),
		vars.Declare(spec.AddonVars, vars.ListOf(vars.WebURL.Name, vars.WebURL), prefix+"_manifest_url", "", "Else the publisher's path under `"+base.Name+"`."+each),
		vars.Declare(spec.AddonVars, vars.ListOf(vars.Checksum.Name, vars.Checksum), prefix+"_manifest_checksum", "", "Needs `"+prefix+"_version`."+each),
	}
	spec.DefaultVersion(p.Version, p.Suiting)
	return p
}

// Suiting returns the add-on's version for Kubernetes, or zero if Kubernetes is older than any that the add-on is known to run on.
func (p *Publication) Suiting(kubernetes release.Version) (v release.Version) {
	for minor := kubernetes.Minor; minor > 0 && v.IsZero(); minor-- {
		v, _ = release.ParseVersion(p.fits[minor]) // most minors have none
	}
	return v
}

func addonFiles(r *spec.Reader, p *Publication, v release.Version) (files []addon.File) {
	urls, sums := p.urls.Get(r), p.sums.Get(r)
	for _, d := range []*vars.Variable[[]string]{p.urls, p.sums} {
		if given := len(d.Get(r)); given > 0 && given != len(p.paths) {
			r.Refuse(fmt.Sprintf("has %d items, but %s has %d manifests", given, p.name, len(p.paths)), "give one for each", d)
			return nil
		}
	}
	if sums != nil && urls == nil && !r.IsSet(p.Version) {
		r.Refuse("would not hold once an upgrade moves "+p.name, "set "+p.Version.Name+" too", p.sums)
	}
	for i, path := range p.paths {
		f := addon.File{Name: path[strings.LastIndexByte(path, '/')+1:], Version: v.Bare(), ChecksumVar: p.sums.Name}
		if urls != nil {
			f.URL = r.HideLogin(urls[i])
		} else {
			f.URL = strings.TrimRight(r.HideLogin(p.base.Get(r)), "/") + "/" + fmt.Sprintf(path, v)
		}
		if sums != nil {
			f.Checksum = sums[i]
		}
		files = append(files, f)
	}
	return files
}

func readSettings(r *spec.Reader, c *spec.Cluster, catalog []Builtin) (all Settings) {
	names := append([]string{vipName, c.Network.Plugin, "custom-cni", layout.CacheName}, c.Network.Known...)
	if cloud := spec.ExternalCloud.Get(r); cloud != "" && cloud != "openstack" && cloud != "manual" {
		r.Warn("names a cloud whose controller spray does not install", "list it in helm_releases or addon_manifests, and set manual", spec.ExternalCloud)
	}
	for _, b := range catalog {
		if names = append(names, b.name); !b.On(r) {
			continue
		}
		v := b.Version.Or(r, b.Suiting(c.Release.Kubernetes))
		a, ok := b.Describe(r, c, v)
		if v.IsZero() && r.KnowsVersion() {
			r.Warn(fmt.Sprintf("spray knows no %s for Kubernetes %s, so it leaves it as it is", b.name, c.Release.Kubernetes.Line()), "set a version that suits", b.Version)
		}
		if a.Name, a.Files = b.name, addonFiles(r, b.Publication, v); !ok || v.IsZero() {
			all.Held = append(all.Held, b.name)
			continue
		}
		all.List = append(all.List, a)
	}
	all.Own = len(all.List)
	// Many install these from a chart, under the same name. That is fine while spray's own is off.
	taken := append(slices.Clone(all.Held), vipName, c.Network.Plugin)
	for _, a := range all.List {
		taken = append(taken, a.Name)
	}
	all.List = append(all.List, ownAddons(r, taken)...)

	// The operator's own cloud controller may be any of them, and no node is ready before it runs.
	wait, early := addonsWait.Get(r), spec.CloudProvider.Get(r) == "external" && spec.ExternalCloud.Get(r) != "openstack"
	for i := range all.List {
		a := &all.List[i]
		names, a.Adopt, a.Early = append(names, a.Name), Adopts(r, a.Name), a.Early || early
		if !wait {
			a.Awaits = addon.Nothing
		}
	}
	for _, name := range addonsAdopt.Get(r) {
		if !slices.Contains(names, name) {
			r.Refuse(fmt.Sprintf("names %s, which is no add-on", name), vars.Nearest(name, names, "give names such as metrics-server"), addonsAdopt)
		}
	}
	all.Helm = readHelm(r, slices.ContainsFunc(all.List, func(a addon.Addon) bool { return a.Chart != nil }))
	return all
}

// Adopts reports whether a copy of the add-on that spray did not install is to become spray's.
func Adopts(r *spec.Reader, name string) bool { return slices.Contains(addonsAdopt.Get(r), name) }

// addonImage holds the variables of one of an add-on's images.
type addonImage struct {
	prefix    *vars.Variable[string]
	path      string
	repo, Tag *vars.Variable[string]
}

// DeclareImage declares KEY_image_repo and KEY_image_tag.
func DeclareImage(key string, prefix *vars.Variable[string], path string) addonImage {
	return addonImage{prefix, path,
		vars.Declare(spec.AddonVars, vars.ImageName, key+"_image_repo", "", "Else `"+path+"` under `"+prefix.Name+"`."),
		vars.Declare(spec.AddonVars, vars.ImageTag, key+"_image_tag", "", "Else that of the add-on's version."),
	}
}

// Get returns the image. tag is its default tag.
func (i addonImage) Get(r *spec.Reader, tag string) string {
	return i.repo.Or(r, i.prefix.Get(r)+"/"+i.path) + ":" + i.Tag.Or(r, tag)
}

// NeedsStrictARP refuses an address that is announced by ARP while IPVS makes every node answer for it.
func NeedsStrictARP(r *spec.Reader, c *spec.Cluster, d vars.Var) {
	if c.KubeProxy.Enabled && c.KubeProxy.Mode == "ipvs" && !c.KubeProxy.StrictARP {
		r.RefuseRun("announces addresses by ARP, and with IPVS every node would answer for them", "set kube_proxy_strict_arp: true", d)
	}
}

// Of returns the settings of c's add-ons.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }
