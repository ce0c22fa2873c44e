package addons

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Source says where an add-on's manifests or its chart are published, and which version suits which Kubernetes.
type Source struct {
	// Prefix begins the names of its variables.
	Name, Prefix string
	Fits         Fits
	Base         *vars.Variable[string]
	// Paths lie under Base. In them, %s stands for the version, %b for the version without its v, and %v for Variant.
	// An add-on whose objects are spray's own has none.
	Paths   []string
	Variant *vars.Variable[string]
	// Chart says that the one path is a packed chart's.
	Chart bool
	// URLName and ChecksumName are Kubespray's names for the variables of its file, where it has any.
	URLName, ChecksumName string
}

// Fits maps a minor of Kubernetes to the add-on's version from that minor on.
type Fits map[int]string

// Publication is a Source with its variables.
type Publication struct {
	Source
	Version    *vars.Variable[release.Version]
	urls, sums *vars.Variable[[]string]
}

// Publish is Source.Publish for plain manifests.
func Publish(name, prefix string, base *vars.Variable[string], fits Fits, paths ...string) *Publication {
	return Source{Name: name, Prefix: prefix, Base: base, Fits: fits, Paths: paths}.Publish()
}

// Publish declares PREFIX_version, PREFIX_manifest_url and PREFIX_manifest_checksum. For a chart, those have chart in place of manifest.
func (s Source) Publish() *Publication {
	newest := slices.Max(slices.Collect(maps.Keys(s.Fits)))
	p := &Publication{Source: s, Version: vars.Declare(spec.AddonVars, vars.Version, s.Prefix+"_version", "",
		fmt.Sprintf("The version of %s. The default suits the Kubernetes version: %s from 1.%d.", s.Name, s.Fits[newest], newest))}
	spec.DefaultVersion(p.Version, p.VersionFor)
	if len(s.Paths) == 0 {
		return p
	}
	file := vars.If(s.Chart, "chart", "manifest")
	each := vars.If(len(s.Paths) > 1, fmt.Sprintf(" Give one for each of its %d files.", len(s.Paths)), "")
	p.urls = vars.Declare(spec.AddonVars, vars.ListOf(vars.WebURL.Name, vars.WebURL), s.URLName+" "+s.Prefix+"_"+file+"_url", "",
		"The URL of the "+s.Name+" "+file+". The default is the publisher's path under `"+s.Base.Name+"`."+each)
	p.sums = vars.Declare(spec.AddonVars, vars.ListOf(vars.Checksum.Name, vars.Checksum), s.ChecksumName+" "+s.Prefix+"_"+file+"_checksum", "",
		"The checksum of the "+s.Name+" "+file+". It needs `"+p.Version.Name+"` or `"+p.urls.Name+"`."+each)
	return p
}

// VersionFor returns the add-on's version for Kubernetes, or zero if Kubernetes is older than any that the add-on is known to run on.
func (p *Publication) VersionFor(kubernetes release.Version) (v release.Version) {
	for minor := kubernetes.Minor; minor > 0 && v.IsZero(); minor-- {
		v, _ = release.ParseVersion(p.Fits[minor]) // most minors have none
	}
	return v
}

func (p *Publication) files(r *spec.Reader, v release.Version) (files []addon.File) {
	if len(p.Paths) == 0 {
		return nil
	}
	urls, sums := p.urls.Get(r), p.sums.Get(r)
	for _, d := range []*vars.Variable[[]string]{p.urls, p.sums} {
		if given := len(d.Get(r)); given > 0 && given != len(p.Paths) {
			r.Refuse(fmt.Sprintf("has %d items, but %s has %d manifests", given, p.Name, len(p.Paths)), "give one for each", d)
			return nil
		}
	}
	if sums != nil && urls == nil && !r.IsSet(p.Version) {
		r.Refuse("would not hold once an upgrade moves "+p.Name, "set "+p.Version.Name+" too", p.sums)
	}
	var variant string
	if p.Variant != nil {
		variant = p.Variant.Get(r)
	}
	for i, pattern := range p.Paths {
		filled := strings.NewReplacer("%s", v.String(), "%b", v.Bare(), "%v", variant).Replace(pattern)
		f := addon.File{Name: path.Base(filled), Version: v.Bare(), ChecksumVar: p.sums.Name}
		if urls != nil {
			f.URL = r.HideLogin(urls[i])
		} else {
			f.URL = strings.TrimRight(r.HideLogin(p.Base.Get(r)), "/") + "/" + filled
		}
		if sums != nil {
			f.Checksum = sums[i]
		}
		files = append(files, f)
	}
	return files
}

// Image holds the variables of one of an add-on's images.
type Image struct {
	prefix    *vars.Variable[string]
	path      string
	repo, Tag *vars.Variable[string]
}

// DeclareImage declares KEY_image_repo and KEY_image_tag.
func DeclareImage(key string, prefix *vars.Variable[string], path string) Image {
	return Image{prefix, path,
		vars.Declare(spec.AddonVars, vars.ImageName, key+"_image_repo", "",
			"The repository of the `"+path+"` image. The default is that path under `"+prefix.Name+"`."),
		vars.Declare(spec.AddonVars, vars.ImageTag, key+"_image_tag", "",
			"The tag of the `"+path+"` image. The default is the one that goes with the add-on's version."),
	}
}

// Repo returns the image without its tag.
func (i Image) Repo(r *spec.Reader) string { return i.repo.Or(r, i.prefix.Get(r)+"/"+i.path) }

// Get returns the image. tag is its default tag.
func (i Image) Get(r *spec.Reader, tag string) string { return i.Repo(r) + ":" + i.Tag.Or(r, tag) }

// Retag returns the edit for addon.Objects.Images that puts a published image in that repository. An empty tag keeps the publisher's.
func Retag(repo, tag string) func(published string) string {
	return func(published string) string {
		published, _, _ = strings.Cut(published, "@")
		return repo + vars.If(tag == "", published[len(addon.ImageName(published)):], ":"+tag)
	}
}
