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

var (
	addonsAdopt = vars.Declare(spec.AddonVars, vars.Words, "addons_adopt", "", "The add-ons to take over where Kubespray or you installed them. Otherwise such a copy is left alone.")
	addonsWait  = vars.Declare(spec.AddonVars, vars.Boolean, "addons_wait", "true", "Wait until each add-on's pods are ready.")
)

func init() {
	vars.Ignored(`krew_enabled local_volume_provisioner_enabled registry_enabled gateway_api_enabled ingress_alb_enabled ingress_ambassador_enabled dashboard_enabled argocd_enabled deploy_netchecker
		node_feature_discovery_enabled prometheus_operator_crds_enabled cephfs_provisioner_enabled rbd_provisioner_enabled persistent_volumes_enabled efk_enabled istio_enabled
		aws_ebs_csi_enabled azure_csi_enabled cinder_csi_enabled gcp_pd_csi_enabled upcloud_csi_enabled vsphere_csi_enabled csi_snapshot_controller_enabled
		nvidia_accelerator_enabled scheduler_plugins_enabled`,
		"off", "spray does not install this add-on, and leaves it alone if it runs", "list it in helm_releases or addon_manifests")
}

// Settings are what runs in the cluster besides its network and DNS.
type Settings struct {
	// List has the built-in add-ons, and from Own on the operator's, in the order in which they are installed.
	List []addon.Addon
	Own  int
	// Held names those that are on, but that this run can neither install nor change.
	Held []string
	Helm HelmSettings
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
	// Describe returns the add-on, but for its name and files. With false, it is neither installed nor changed.
	Describe func(*spec.Reader, *spec.Cluster, release.Version) (addon.Addon, bool)
}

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

// Fits maps a minor of Kubernetes to the add-on's version from that minor on.
type Fits map[int]string

// Publish declares an add-on's PREFIX_version, PREFIX_manifest_url and PREFIX_manifest_checksum.
func Publish(name, prefix string, base *vars.Variable[string], fits Fits, paths ...string) *Publication {
	newest := slices.Max(slices.Collect(maps.Keys(fits)))
	each := vars.If(len(paths) > 1, fmt.Sprintf(" Give one for each of its %d files.", len(paths)), "")
	p := &Publication{name, base, paths, fits,
		vars.Declare(spec.AddonVars, vars.Version, prefix+"_version", "",
			fmt.Sprintf("The version of %s. The default suits the Kubernetes version: %s from 1.%d.", name, fits[newest], newest)),
		vars.Declare(spec.AddonVars, vars.ListOf(vars.WebURL.Name, vars.WebURL), prefix+"_manifest_url", "",
			"The URL of the "+name+" manifest. The default is the publisher's path under `"+base.Name+"`."+each),
		vars.Declare(spec.AddonVars, vars.ListOf(vars.Checksum.Name, vars.Checksum), prefix+"_manifest_checksum", "",
			"The checksum of the "+name+" manifest. It needs `"+prefix+"_version` or `"+prefix+"_manifest_url`."+each),
	}
	spec.DefaultVersion(p.Version, p.VersionFor)
	return p
}

// VersionFor returns the add-on's version for Kubernetes, or zero if Kubernetes is older than any that the add-on is known to run on.
func (p *Publication) VersionFor(kubernetes release.Version) (v release.Version) {
	for minor := kubernetes.Minor; minor > 0 && v.IsZero(); minor-- {
		v, _ = release.ParseVersion(p.fits[minor]) // most minors have none
	}
	return v
}

func (p *Publication) files(r *spec.Reader, v release.Version) (files []addon.File) {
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
		if names = append(names, b.name); !b.On(r) {
			continue
		}
		v := b.Version.Or(r, b.VersionFor(c.Release.Kubernetes))
		a, ok := b.Describe(r, c, v)
		if v.IsZero() && r.KnowsVersion() {
			r.Warn(fmt.Sprintf("spray knows no %s for Kubernetes %s, so it leaves it as it is", b.name, c.Release.Kubernetes.Line()), "set a version that suits", b.Version)
		}
		if a.Name, a.Files = b.name, b.files(r, v); !ok || v.IsZero() {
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
	all.Helm = readHelm(r, slices.ContainsFunc(all.List, hasChart))
	all.readPatches(r, c)
	spec.SetPart(c, all)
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
		vars.Declare(spec.AddonVars, vars.ImageName, key+"_image_repo", "",
			"The repository of the `"+path+"` image. The default is that path under `"+prefix.Name+"`."),
		vars.Declare(spec.AddonVars, vars.ImageTag, key+"_image_tag", "",
			"The tag of the `"+path+"` image. The default is the one that goes with the add-on's version."),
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
