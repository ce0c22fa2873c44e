package spec

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
)

// Flannel holds that plugin's settings.
type Flannel struct {
	Backend                    string // vxlan, host-gw
	VNI, Port                  int
	Interface, InterfaceRegexp string // both empty: the interface that has the node's address
}

func (r *reader) flannel(n *Network, c *Cluster) {
	n.Version = c.Release.Flannel
	n.Flannel = Flannel{kept(r, flannelBackend, ""), kept(r, flannelVNI, 0), kept(r, flannelPort, 0), flannelInterface.get(r), flannelRegexp.get(r)}
	if n.Flannel.Backend == "" { // the running one is no value of the variable
		r.refuse("spray cannot adopt a flannel with the backend "+r.liveNetwork().Flannel.Backend, "take flannel out of addons_adopt", flannelBackend.declaration)
	}
	if n.Flannel.Backend != "host-gw" || n.Flannel.Interface+n.Flannel.InterfaceRegexp != "" {
		return
	}
	nodes := slices.DeleteFunc(c.Nodes(), func(h *Host) bool { return h.Facts == nil })
	for _, h := range nodes {
		onLink := func(a facts.Address) bool { return a.Prefix.Addr() == h.IP && a.Prefix.Contains(nodes[0].IP) }
		if !slices.ContainsFunc(h.Facts.Addresses, onLink) {
			r.warn(fmt.Sprintf("host-gw needs all nodes on one link, and %s (%s) is not on the network of %s (%s)", nodes[0].Name, nodes[0].IP, h.Name, h.IP),
				"unless a route says otherwise, use vxlan", flannelBackend.declaration)
			return
		}
	}
}

// Weave holds that plugin's settings.
type Weave struct {
	Range               netip.Prefix
	MTU                 int
	Password            string
	KubeImage, NPCImage string
}

func (r *reader) weave(n *Network, c *Cluster) {
	r.warn("Weave Net is no longer maintained, and gets no security fixes", "choose another plugin for a new cluster", networkPlugin.declaration)
	n.Version = r.pluginVersion("Weave Net", release.Weave, weaveVersion, release.Version{}, c.Release.Kubernetes)
	published := release.Sources{GitHub: gitHubURL.get(r)}.WeaveManifest(n.Version)
	n.Files = []addon.File{{
		Name: "weave", Version: n.Version.Bare(), URL: r.hideLogin(weaveURL.or(r, published)), Checksum: weaveChecksum.get(r), ChecksumVar: weaveChecksum.name,
	}}
	hub, tag := dockerRepo.get(r)+"/weaveworks/", n.Version.Bare()
	n.Weave = Weave{
		Range: kept(r, weaveRange, n.Pods), MTU: weaveMTU.get(r), Password: r.hide(weavePassword.get(r)),
		KubeImage: weaveKubeImage.get(r, hub+"weave-kube", tag), NPCImage: weaveNPCImage.get(r, hub+"weave-npc", tag),
	}
}

func (r *reader) customCNI(n *Network) {
	n.Release, n.Namespace = customRelease.get(r), customNamespace.get(r)
	manifests := customManifests.get(r)
	if (len(manifests) > 0) == (n.Release != "") {
		r.refuse("custom_cni needs either manifests or a chart", "set one of custom_cni_manifests and custom_cni_chart_release_name",
			networkPlugin.declaration, customManifests.declaration, customRelease.declaration)
		return
	}
	for _, name := range manifests {
		file, err := addon.File{Name: path.Base(name), URL: r.hideLogin(name)}, error(nil)
		if !isURL(name) {
			file, err = r.localManifests(name)
		}
		if err != nil {
			r.refuseRun(err.Error(), "name manifests on this machine, or URLs", customManifests.declaration)
		}
		n.Files = append(n.Files, file)
	}
	if n.Release != "" {
		n.Chart = &addon.Chart{File: r.customChart()}
		if values := customValues.get(r); values != nil {
			n.Chart.Values = r.yaml(valueOf(values))
		}
	}
}

func (r *reader) customChart() addon.File {
	ref, repo := r.hideLogin(customChart.get(r)), r.hideLogin(customRepo.get(r))
	file := addon.File{Name: path.Base(ref), Version: customVersion.get(r)}
	switch {
	case ref == "":
		r.refuse("names no chart", "set custom_cni_chart_ref", customRelease.declaration, customChart.declaration)
		return file
	case isURL(ref):
		file.URL = ref
		return file
	case strings.HasPrefix(ref, "oci://"):
		file.URL = ref
	case repo != "":
		file.Repo, file.Chart = repo, path.Base(ref)
	default:
		file, err := r.localChart(ref)
		if err != nil {
			r.refuseRun(err.Error(), "name a chart on this machine, or set custom_cni_chart_repository_url", customChart.declaration)
		}
		return file
	}
	if file.Version == "" {
		r.refuse("has no version, so a rerun could install another", "set custom_cni_chart_version", customChart.declaration, customVersion.declaration)
	}
	return file
}
