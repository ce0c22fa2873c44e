package network

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// otherPlugins are those that the survey can tell, and that spray does not install.
var otherPlugins = []survey.PluginSign{
	{Plugin: "canal", DaemonSet: "canal", File: "canal"}, {Plugin: "kube-router", DaemonSet: "kube-router", File: "kuberouter"},
	{Plugin: "kube-ovn", DaemonSet: "kube-ovn-cni", File: "kube-ovn"}, {Plugin: "contiv", DaemonSet: "contiv-netplugin", File: "contiv"},
	{Plugin: "antrea", DaemonSet: "antrea-agent", File: "antrea"}, {Plugin: "kindnet", DaemonSet: "kindnet", File: "kindnet"},
}

func installable(name string) bool { return named(name).Name != "" }

// detectable reports whether the name is a value of the variable that the survey can tell.
func detectable(name string) bool {
	_, err := Chosen.Parse(vars.ValueOf(name))
	return err == nil && (named(name).Sign.DaemonSet != "" || slices.ContainsFunc(otherPlugins, func(s survey.PluginSign) bool { return s.Plugin == name }))
}

// choosePlugin settles which plugin spray manages, if any. One that it did not install stays the operator's, under the name cni.
func choosePlugin(r *spec.Reader, n *spec.Network, kubernetes release.Version) {
	d := Chosen
	wanted, running, others := Chosen.Get(r), r.Observed[d.Decl()], r.LiveNetwork().Others
	n.Plugin = wanted
	switch {
	case running == "cni":
		if i := slices.IndexFunc(others, func(name string) bool { return addons.Adopts(r, name) }); i >= 0 && !r.IsSet(d) {
			wanted = others[i]
		}
		runs := slices.Contains(others, wanted)
		if installable(wanted) && addons.Adopts(r, wanted) && (runs || !detectable(wanted)) {
			n.Plugin, n.Adopt = wanted, true
			others = slices.DeleteFunc(slices.Clone(others), func(other string) bool { return other == wanted || !runs })
			break
		}
		if !runs && detectable(wanted) && len(others) > 0 && detectable(others[0]) {
			r.Refuse(fmt.Sprintf("cannot change on a running cluster, which has %s while the inventory has %s", others[0], wanted),
				fmt.Sprintf("put %s back, or reset the cluster and build it anew", others[0]), d)
		}
		n.Plugin = "cni"
	case running != "":
		r.RefuseChange(d, wanted)
		n.Plugin = running
	case !installable(wanted) && wanted != "cni" && wanted != "none":
		if n.Plugin = "cni"; r.Seen.Live == nil {
			r.RefuseRun(fmt.Sprintf("spray does not install %s: it leaves it alone on a running cluster, and refuses to build a new one", wanted),
				"for a new cluster set custom_cni with its manifests, or set cni and install it yourself", d)
		}
	}
	for _, other := range others {
		p := vars.Problem{Cause: fmt.Sprintf("spray did not install %s, and leaves it as it is", other), Fix: "see that it supports Kubernetes " + kubernetes.Line()}
		if !installable(n.Plugin) && installable(other) {
			p.Fix += ", or list it in addons_adopt"
		}
		r.Warnings.Add(p)
	}
}

// PluginVersion never goes back from the running version unless the inventory asks for that.
func PluginVersion(r *spec.Reader, name string, known Releases, v *vars.Variable[release.Version], running, kubernetes release.Version) release.Version {
	standard := known.For(kubernetes)
	pinned, set := v.Lookup(r)
	switch {
	case !set && standard.IsZero() && running.IsZero() && !r.Static:
		r.Refuse(fmt.Sprintf("spray knows no %s for Kubernetes %s", name, kubernetes.Line()), "set "+v.Name+", or choose another plugin", Chosen)
	case set && r.KnowsVersion() && !known.Suits(pinned, kubernetes):
		r.Warn(fmt.Sprintf("%s %s is not meant for Kubernetes %s", name, pinned.Line(), kubernetes.Line()), "remove it, to get "+standard.Bare(), v)
	}
	if set {
		return pinned
	}
	return release.Newer(standard, running)
}

// checkCapacity checks that every node can get a pod range.
func checkCapacity(r *spec.Reader, c *spec.Cluster) {
	n := c.Network
	spare, nodes := n.NodePrefix-n.Pods.Bits(), len(c.Nodes())
	if spare < 0 || nodes <= 1<<spare {
		return
	}
	r.Limit(n.NodeRanges && (!r.Static || r.IsSet(spec.PodRange)),
		fmt.Sprintf("the pod range %s has room for %d nodes of /%d, and there are %d", n.Pods, 1<<spare, n.NodePrefix, nodes),
		"widen it, or give each node a smaller range", spec.PodRange, spec.NodePrefix)
}
