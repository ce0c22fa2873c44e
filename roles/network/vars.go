package network

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const (
	FixedHelp   = "Fixed once the plugin runs."
	FollowsKube = "Else what suits the Kubernetes version, or the running one if that is newer."
)

// PluginImage is the two variables that name one image.
type PluginImage struct{ Repo, Tag *vars.Variable[string] }

func ImageVars(key, under string) PluginImage {
	return PluginImage{
		vars.Declare(spec.PluginVars, vars.ImageName, key+"_image_repo", "", "Else the publisher's name under "+under+"."),
		vars.Declare(spec.PluginVars, vars.ImageTag, key+"_image_tag", "", "Else the version."),
	}
}

func (i PluginImage) Get(r *spec.Reader, repo, tag string) string {
	return i.Repo.Or(r, repo) + ":" + i.Tag.Or(r, tag)
}

// Fixed returns a setting that cannot change once the plugin runs: the inventory's, else the running one, else the default.
func Fixed[T comparable](r *spec.Reader, v *vars.Variable[T], standard T) T {
	found := cmp.Or(v.Get(r), standard)
	r.RefuseChange(v, fmt.Sprint(found))
	return found
}

var routerReplaces = vars.Declare(spec.ProxyVars, vars.Boolean, "kube_router_run_service_proxy", "false", "With that plugin, true does the same.")

func init() {
	vars.Refused("kube_network_plugin_multus", "off", "spray does not install Multus", "remove it, and apply Multus's manifest yourself")
}

// Chosen is kube_network_plugin. New declares it, since its values are the plugins' names.
var Chosen *vars.Variable[string]

func declareChosen(installed []string) *vars.Variable[string] {
	kind := vars.OneOf(slices.Concat(installed, strings.Fields("cni none kube-router kube-ovn macvlan cloud canal contiv"))...)
	help := "The network plugin. spray installs those before `cni`; flannel enforces no NetworkPolicy. With `cni` or `none` you install a plugin. " +
		"The rest are refused for a new cluster. See [the network](network.md)."
	return spec.Running(vars.Declare(spec.NetworkVars, kind, "kube_network_plugin", installed[0], help), func(l *spec.Live) string { return l.NetworkPlugin })
}
