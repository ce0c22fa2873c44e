package network

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Sentences for the help texts of the plugins' variables.
const (
	FixedHelp   = "It is fixed once the plugin runs."
	VersionHelp = "The default suits the Kubernetes version, or is the running one if that is newer."
)

// PluginImage is the two variables that name one image.
type PluginImage struct{ Repo, Tag *vars.Variable[string] }

// ImageVars declares key_image_repo and key_image_tag. By default the image is name, under the registry that the variable under gives.
func ImageVars(key, name, under string) PluginImage {
	repo := fmt.Sprintf("The repository of the `%s` image. The default is that name under `%s`.", name, under)
	tag := fmt.Sprintf("The tag of the `%s` image. The default is the plugin's version.", name)
	return PluginImage{
		vars.Declare(spec.PluginVars, vars.ImageName, key+"_image_repo", "", repo),
		vars.Declare(spec.PluginVars, vars.ImageTag, key+"_image_tag", "", tag),
	}
}

// Get returns the image that the inventory names, with repo and tag as the defaults.
func (i PluginImage) Get(r *spec.Reader, repo, tag string) string {
	return i.Repo.Or(r, repo) + ":" + i.Tag.Or(r, tag)
}

// Fixed returns a setting that cannot change once the plugin runs: the inventory's, else the running one, else the default.
func Fixed[T comparable](r *spec.Reader, v *vars.Variable[T], standard T) T {
	found := cmp.Or(v.Get(r), standard)
	r.RefuseChange(v, fmt.Sprint(found))
	return found
}

// Multus turns on the add-on that gives pods further interfaces.
var Multus = vars.Declare(spec.PluginVars, vars.Boolean, "kube_network_plugin_multus", "false",
	"Install [Multus](network.md#multus), which gives pods further interfaces beside that of the network plugin.")

// Chosen is kube_network_plugin. New declares it, since its values are the plugins' names.
var Chosen *vars.Variable[string]

func declareChosen(installed []string) *vars.Variable[string] {
	others := slices.DeleteFunc(strings.Fields("cni none kube-ovn cloud canal contiv"), func(name string) bool { return slices.Contains(installed, name) })
	kind := vars.OneOf(slices.Concat(installed, others)...)
	help := "The network plugin. spray installs those before `cni`; for flannel see `enable_network_policy`. With `cni` or `none` you install a plugin. " +
		"The rest are refused for a new cluster. While it is unset, a new cluster whose inventory changes a setting of Calico gets Calico. See [the network](network.md)."
	return spec.DefaultFromCluster(vars.Declare(spec.NetworkVars, kind, "kube_network_plugin", installed[0], help), func(l *spec.Live) string { return l.NetworkPlugin })
}

// Releases lists the releases of a network plugin, oldest first.
type Releases []pluginRelease

type pluginRelease struct {
	version           release.Version
	from, first, last int // see Release
}

// defaultFor returns the version that a cluster gets. It is zero if that Kubernetes is too old.
func (p Releases) defaultFor(kubernetes release.Version) (v release.Version) {
	for _, r := range p {
		if r.from <= kubernetes.Minor {
			v = r.version
		}
	}
	return v
}

// suits reports whether v is meant for that Kubernetes. A line that is newer than all known ones passes.
func (p Releases) suits(v, kubernetes release.Version) bool {
	for _, r := range p {
		if r.version.AtLeast(v.Major, v.Minor) {
			return kubernetes.Minor <= r.last && (kubernetes.Minor >= r.first || !r.version.SameLine(v))
		}
	}
	return true
}

// Release returns an entry of Releases. Kubernetes gets it from the minor 1.from on, and its line is meant for 1.first to 1.last.
func Release(version string, from, first, last int) pluginRelease {
	v, err := release.ParseVersion(version)
	if err != nil {
		panic(err)
	}
	return pluginRelease{v, from, first, last}
}

// PluginVersion returns the plugin's version: the inventory's, else the newer of the running one and the one for that Kubernetes.
func PluginVersion(r *spec.Reader, name string, known Releases, v *vars.Variable[release.Version], running, kubernetes release.Version) release.Version {
	standard := known.defaultFor(kubernetes)
	pinned, set := v.Lookup(r)
	switch {
	case !set && standard.IsZero() && running.IsZero() && !r.Static:
		r.Refuse(fmt.Sprintf("spray knows no %s for Kubernetes %s", name, kubernetes.Line()), "set "+v.Name+", or choose another plugin", Chosen)
	case set && r.KnowsVersion() && !known.suits(pinned, kubernetes):
		r.Warn(fmt.Sprintf("%s %s is not meant for Kubernetes %s", name, pinned.Line(), kubernetes.Line()), "remove it, to get "+standard.Bare(), v)
	}
	if set {
		return pinned
	}
	return release.Newer(standard, running)
}
