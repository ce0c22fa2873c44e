package addons

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	addonsAdopt = vars.Declare(spec.AddonVars, vars.Words, "addons_adopt", "", "The add-ons to take over where Kubespray or you installed them. Otherwise such a copy is left alone.")
	addonsWait  = vars.Declare(spec.AddonVars, vars.Boolean, "addons_wait", "true", "Wait until each add-on's pods are ready.")
)

// Settings are what runs in the cluster besides its network and DNS.
type Settings struct {
	// List has the built-in add-ons, and from Own on the operator's, in the order in which they are installed.
	List []addon.Addon
	Own  int
	// Held names those that are on, but that this run can neither install nor change.
	Held []string
	Helm HelmSettings
	Krew KrewSettings
	// Patches are the operator's, by the name of the add-on or component.
	Patches map[string]addon.Patches
}

// Of returns the settings of c's add-ons.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }

// Builtin is an add-on that spray knows.
type Builtin struct {
	*Publication
	// On reports whether the inventory asks for it.
	On func(vars.From) bool
	// Describe returns the add-on, but for its name and its files or its chart's file. With false, it is neither installed nor changed.
	Describe func(*spec.Reader, *spec.Cluster, release.Version) (addon.Addon, bool)
	// Off, if set, is called in place of Describe while the add-on is off.
	Off func(*spec.Reader)
}

// vipName is the name of kube-vip's add-on, which is a role of its own.
const vipName = "kube-vip"

// Configure reads which add-ons the inventory asks for, and their settings.
func (role Role) Configure(r *spec.Reader, c *spec.Cluster) {
	var all Settings
	names := append([]string{vipName, c.Network.Plugin, "custom-cni", layout.CacheName}, c.Network.Known...)
	if cloud := spec.ExternalCloud.Get(r); cloud != "" && cloud != "openstack" && cloud != "manual" {
		r.Warn("names a cloud whose controller spray does not install", "list it in helm_releases or addon_manifests, and set manual", spec.ExternalCloud)
	}
	for _, b := range role.Catalog {
		if names = append(names, b.Name); !b.On(r) {
			if b.Off != nil {
				b.Off(r)
			}
			continue
		}
		v := b.Version.Or(r, b.VersionFor(c.Release.Kubernetes))
		a, ok := b.Describe(r, c, v)
		if v.IsZero() && r.KnowsVersion() {
			r.Warn(fmt.Sprintf("spray knows no %s for Kubernetes %s, so it leaves it as it is", b.Name, c.Release.Kubernetes.Line()), "set a version that suits", b.Version)
		}
		if a.Name, a.Files = b.Name, b.files(r, v); !ok || v.IsZero() {
			all.Held = append(all.Held, b.Name)
			continue
		}
		if a.Chart != nil && len(a.Files) > 0 {
			a.Chart.File, a.Files = a.Files[0], nil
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
	all.Helm = readHelm(r, slices.ContainsFunc(all.List, hasChart))
	all.Krew = readKrew(r)
	all.readPatches(r, c)
	spec.SetPart(c, all)
}

// Adopts reports whether a copy of the add-on that spray did not install is to become spray's.
func Adopts(r *spec.Reader, name string) bool { return slices.Contains(addonsAdopt.Get(r), name) }

// NeedsStrictARP refuses an address that is announced by ARP while IPVS makes every node answer for it.
func NeedsStrictARP(r *spec.Reader, c *spec.Cluster, d vars.Var) {
	if c.KubeProxy.Enabled && c.KubeProxy.Mode == "ipvs" && !c.KubeProxy.StrictARP {
		r.RefuseRun("announces addresses by ARP, and with IPVS every node would answer for them", "set kube_proxy_strict_arp: true", d)
	}
}
