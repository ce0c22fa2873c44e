// Package custom installs the operator's own network plugin, from manifests or a chart.
package custom

import (
	"cmp"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/network"
)

// Plugin is custom_cni.
var Plugin = &network.Plugin{
	Name: name, Configure: configure, Variables: vars.PluginNames{All: "custom_cni_*", Fix: "give the setting in the manifests, or in custom_cni_chart_values"},
	Prepare: func(g *graph.Builder, _ *spec.Host) []engine.Step {
		return vars.If(g.Cluster.Network.Plugin == name, graph.Do(network.NoteConfigs()), nil)
	},
}

const name = "custom_cni"

func configure(r *spec.Reader, c *spec.Cluster) {
	a, release := network.Addon(c), customRelease.Get(r)
	a.Name, a.Namespace = cmp.Or(release, "custom-cni"), customNamespace.Get(r)
	manifests := customManifests.Get(r)
	if (len(manifests) > 0) == (release != "") {
		r.Refuse("custom_cni needs either manifests or a chart", "set one of custom_cni_manifests and custom_cni_chart_release_name",
			network.Chosen, customManifests, customRelease)
		return
	}
	for _, name := range manifests {
		file, err := addon.File{Name: path.Base(name), URL: r.HideLogin(name)}, error(nil)
		if !vars.IsURL(name) {
			file, err = addons.LocalManifests(r, name)
		}
		if err != nil {
			r.Lacks(err.Error(), "name manifests on this machine, or URLs", customManifests)
		}
		a.Files = append(a.Files, file)
	}
	if release != "" {
		a.Chart = &addon.Chart{File: readChart(r)}
		if values := customValues.Get(r); values != nil {
			a.Chart.Values = r.YAML(vars.ValueOf(values))
		}
	}
}

func readChart(r *spec.Reader) addon.File {
	ref, repo := r.HideLogin(customChart.Get(r)), r.HideLogin(customRepo.Get(r))
	file := addon.File{Name: path.Base(ref), Version: customVersion.Get(r)}
	switch {
	case ref == "":
		r.Refuse("names no chart", "set custom_cni_chart_ref", customRelease, customChart)
		return file
	case vars.IsURL(ref):
		file.URL = ref
		return file
	case strings.HasPrefix(ref, "oci://"):
		file.URL = ref
	case repo != "":
		file.Repo, file.Chart = repo, path.Base(ref)
	default:
		file, err := addons.LocalChart(r, ref)
		if err != nil {
			r.Lacks(err.Error(), "name a chart on this machine, or set custom_cni_chart_repository_url", customChart)
		}
		return file
	}
	if file.Version == "" {
		r.Refuse("has no version, so a rerun could install another", "set custom_cni_chart_version", customChart, customVersion)
	}
	return file
}

var (
	customManifests = vars.Declare(spec.PluginVars, vars.ListOf("a list of files and URLs", vars.Text), "custom_cni_manifests", "",
		"The manifests of a custom network plugin. They are applied as they are: no template in them is filled.")
	customRelease = vars.Declare(spec.PluginVars, vars.VolumeName, "custom_cni_chart_release_name", "",
		"Install a custom network plugin as a Helm release of this name, in place of `custom_cni_manifests`.")
	customNamespace = vars.Declare(spec.PluginVars, vars.VolumeName, "custom_cni_chart_namespace", "kube-system",
		"The namespace of the custom network plugin's release, and of its objects that name none.")
	customRepo = vars.Declare(spec.PluginVars, vars.WebURL, "custom_cni_chart_repository_url", "",
		"The Helm repository that has the custom network plugin's chart.")
	customChart = vars.Declare(spec.PluginVars, vars.Word, "custom_cni_chart_ref", "",
		"The custom network plugin's chart: `REPOSITORY/CHART`, an `oci://` or http URL, or a path on this machine.")
	customVersion = vars.Declare(spec.PluginVars, vars.Word, "custom_cni_chart_version", "",
		"The version of the custom network plugin's chart. It is needed with a repository or a registry.")
	customValues = vars.Declare(spec.PluginVars, vars.AnyMap, "custom_cni_chart_values", "", "The Helm values of the custom network plugin.").Hidden()
)
