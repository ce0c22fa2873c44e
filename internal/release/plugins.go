package release

import "fmt"

// Plugin is the releases of a network plugin, oldest first.
type Plugin []pluginRelease

type pluginRelease struct {
	version Version
	// from is the first minor of Kubernetes that gets it. Its line is meant for those from first to last.
	from, first, last int
}

// The plugins that follow the Kubernetes version. Cilium moves by at most one line for each minor, since it cannot skip one.
var (
	Calico = Plugin{
		{Version{3, 9, 6}, 12, 12, 16}, {Version{3, 16, 10}, 16, 16, 19}, {Version{3, 20, 6}, 19, 19, 21},
		{Version{3, 24, 6}, 21, 21, 25}, {Version{3, 25, 2}, 23, 23, 28}, {Version{3, 26, 5}, 24, 24, 28}, {Version{3, 27, 5}, 27, 27, 29},
		{Version{3, 28, 5}, 28, 27, 30}, {Version{3, 29, 6}, 29, 29, 32}, {Version{3, 30, 6}, 31, 31, 35}, {Version{3, 31, 7}, 32, 32, 37},
	}
	Cilium = Plugin{
		{Version{1, 13, 18}, 16, 16, 26}, {Version{1, 14, 19}, 19, 19, 27}, {Version{1, 15, 19}, 27, 26, 29}, {Version{1, 16, 15}, 29, 27, 30},
		{Version{1, 17, 9}, 31, 29, 32}, {Version{1, 18, 14}, 33, 30, 33}, {Version{1, 19, 3}, 34, 32, 35}, {Version{1, 20, 1}, 35, 33, 37},
	}
	Weave = Plugin{{Version{2, 8, 1}, 12, 12, 37}}
)

// For returns the version that a cluster gets. It is zero for one that is too old.
func (p Plugin) For(kubernetes Version) (v Version) {
	for _, r := range p {
		if r.from <= kubernetes.Minor {
			v = r.version
		}
	}
	return v
}

// Suits reports whether v is meant for that Kubernetes. A line that is newer than all known ones passes.
func (p Plugin) Suits(v, kubernetes Version) bool {
	for _, r := range p {
		if !lineBefore(r.version, v) {
			return kubernetes.Minor <= r.last && (kubernetes.Minor >= r.first || !r.version.SameLine(v))
		}
	}
	return true
}

// CalicoManifest returns where the manifest is published. raw is the base for files of GitHub's repositories.
func CalicoManifest(raw string, v Version) string {
	if !v.AtLeast(3, 24) {
		return fmt.Sprintf("https://docs.projectcalico.org/archive/v%s/manifests/calico.yaml", v.Line())
	}
	return fmt.Sprintf("%sprojectcalico/calico/%s/manifests/calico.yaml", prefix(raw, raw), v)
}

// WeaveManifest returns where the manifest is published.
func (s Sources) WeaveManifest(v Version) string {
	return s.github("weaveworks/weave", v) + "weave-daemonset-k8s-1.11.yaml"
}

// CNIPlugins are the programs that some release of the standard plugins' archive has.
func CNIPlugins() map[string]string {
	return members("", "bandwidth", "bridge", "dhcp", "dummy", "firewall", "flannel", "host-device", "host-local", "ipvlan", "loopback",
		"macvlan", "portmap", "ptp", "sbr", "static", "tap", "tuning", "vlan", "vrf")
}
