// Package flannel is the default network plugin. Its objects are spray's own.
package flannel

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/network"
)

// Plugin is flannel.
var Plugin = &network.Plugin{
	Name: "flannel", Agent: app, Configure: configure, Attach: attach, Own: &network.Own{DaemonSet: "kube-flannel", Manifest: Manifest, Install: install},
	Sign: survey.PluginSign{DaemonSet: "kube-flannel", File: "flannel", Read: readRunning}, Announced: hasLease,
	Variables: vars.PluginNames{
		All:   "flannel_*",
		Usual: "flannel_cni_version=1.7.1-flannel1",
		Fix:   "set that field of its objects with addons_patches",
	},
	Traces: network.Traces{
		Links: []string{"flannel.*", "flannel-v6.*", "flannel-wg", "flannel-wg-v6"}, Chains: []string{"FLANNEL-"}, Tables: []string{"flannel-ipv4", "flannel-ipv6"},
		Routes: `network=$(sed -n 's/^FLANNEL_NETWORK=//p' ` + leaseFile + ` 2>/dev/null) || :
[ -z "$network" ] || ip route show root "$network"
network=$(sed -n 's/^FLANNEL_IPV6_NETWORK=//p' ` + leaseFile + ` 2>/dev/null) || :
[ -z "$network" ] || ip -6 route show root "$network"
`,
		Configs: []string{path.Base(pluginFile)},
		Files:   []string{path.Dir(leaseFile), "/var/lib/cni/flannel", "/var/lib/cni/networks/" + flannelNetwork, "/var/lib/cni/results/" + flannelNetwork + "-*"},
	},
}

// flanneld only routes between the nodes' ranges. Pods are attached by the standard bridge
// plugin, from a configuration that spray writes, so flannel's own CNI plugin is not needed.
const (
	flannelNetwork = "cbr0"
	app            = "flannel"
	leaseFile      = "/run/flannel/subnet.env"
	pluginFile     = "/etc/cni/net.d/10-flannel.conflist"
)

var (
	//go:embed flannel.yaml
	manifestText string
	//go:embed flannel.conflist
	pluginText string

	renderManifest = render.Template[manifestData](manifestText)
	renderPlugin   = render.Template[lease](pluginText)
)

// Settings holds flannel's settings.
type Settings struct {
	Backend                    string // vxlan, host-gw
	VNI, Port                  int
	Interface, InterfaceRegexp string // both empty: the interface that has the node's address
	DirectRouting              bool
	Resources                  *corev1.ResourceRequirements // nil: spray's own
}

var (
	resources     = network.ResourceVars("flannel", "flannel", "150m", "64M", "300m", "500M")
	directRouting = vars.Declare(spec.PluginVars, vars.Boolean, "flannel_vxlan_direct_routing", "false", "With VXLAN, flannel routes without a tunnel between nodes on one link.")
)

func configure(r *spec.Reader, c *spec.Cluster) {
	n, running := &c.Network, spec.Part[Settings](r.LiveNetwork())
	r.Observe(flannelBackend, running.Backend)
	r.Observe(flannelVNI, strconv.Itoa(running.VNI))
	r.Observe(flannelPort, strconv.Itoa(running.Port))
	s := spec.SetPart(c, Settings{network.Fixed(r, flannelBackend, ""), network.Fixed(r, flannelVNI, 0), network.Fixed(r, flannelPort, 0), flannelInterface.Get(r), flannelRegexp.Get(r),
		directRouting.Get(r), resources.Get(r)})
	n.Version, n.Images, n.Link, n.NodeRanges = c.Release.Flannel, []string{c.Images.Flannel}, "flannel."+strconv.Itoa(s.VNI), true
	if n.VXLAN = s.Backend == "vxlan"; n.VXLAN {
		n.Ports = []spec.Port{{Number: s.Port, UDP: true}}
	}
	if s.Backend == "" { // the running one is no value of the variable
		r.Refuse("spray cannot adopt a flannel with the backend "+running.Backend, "take flannel out of addons_adopt", flannelBackend)
	}
	if s.Backend != "host-gw" || s.Interface+s.InterfaceRegexp != "" {
		return
	}
	nodes := slices.DeleteFunc(c.Nodes(), func(h *spec.Host) bool { return h.Facts == nil })
	for _, h := range nodes {
		onLink := func(a facts.Address) bool { return a.Prefix.Addr() == h.IP && a.Prefix.Contains(nodes[0].IP) }
		if !slices.ContainsFunc(h.Facts.Addresses, onLink) {
			r.Warn(fmt.Sprintf("host-gw needs all nodes on one link, and %s (%s) is not on the network of %s (%s)", nodes[0].Name, nodes[0].IP, h.Name, h.IP),
				"unless a route says otherwise, use vxlan", flannelBackend)
			return
		}
	}
}

var (
	flannelBackend = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "host-gw"), "flannel_backend_type", "vxlan",
		"How flannel carries traffic between nodes; `host-gw` needs all nodes on one link. "+network.FixedHelp)
	flannelVNI       = vars.Declare(spec.PluginVars, vars.VXLANID, "flannel_vxlan_vni", "1", "flannel's VXLAN ID. "+network.FixedHelp)
	flannelPort      = vars.Declare(spec.PluginVars, vars.Port, "flannel_vxlan_port", "8472", "flannel's VXLAN port. "+network.FixedHelp)
	flannelInterface = vars.Declare(spec.PluginVars, vars.Word, "flannel_interface", "",
		"The interface that flannel uses between nodes. The default is the one that has the node's address.")
	flannelRegexp = vars.Declare(spec.PluginVars, vars.Regexp, "flannel_interface_regexp", "",
		"A pattern that chooses flannel's interface by its name or address.")
)

func readRunning(ctx context.Context, o survey.PluginObjects, live *spec.LiveNetwork) error {
	if spec.Part[Settings](live).Backend != "" {
		return nil
	}
	var config struct {
		Backend struct {
			Type      string
			VNI, Port int
		}
	}
	data, err := o.ConfigMap(ctx, "kube-flannel-cfg")
	if json.Unmarshal([]byte(data["net-conf.json"]), &config) != nil {
		return err
	}
	if running := spec.SetPart(live, Settings{Backend: config.Backend.Type}); running.Backend == "vxlan" {
		running.VNI, running.Port = cmp.Or(config.Backend.VNI, 1), cmp.Or(config.Backend.Port, 8472)
	}
	return err
}

type manifestData struct {
	*spec.Cluster
	Config, APIHost, APIPort, Mark, Digest, Resources string
	Interfaces                                        []string
}

// Manifest returns flannel's objects.
func Manifest(c *spec.Cluster) []byte {
	f := spec.Part[Settings](c)
	backend := fmt.Sprintf(`"Type": %q`, f.Backend)
	if f.Backend == "vxlan" {
		backend += fmt.Sprintf(`, "VNI": %d, "Port": %d`, f.VNI, f.Port) + vars.If(f.DirectRouting, `, "DirectRouting": true`, "")
	}
	d := manifestData{Cluster: c, Mark: layout.InputsMark, Resources: "{requests: {cpu: 100m, memory: 50Mi}}"}
	if f.Resources != nil {
		d.Resources = string(vars.ValueOf(f.Resources).JSON)
	}
	networks := `"EnableIPv4": false`
	if v4 := c.Network.IPv4(); v4.Used() {
		networks = fmt.Sprintf(`"Network": %q`, v4.Pods)
	}
	if v6 := c.Network.IPv6(); v6.Used() {
		networks += fmt.Sprintf(`, "EnableIPv6": true, "IPv6Network": %q`, v6.Pods)
	}
	d.Config = fmt.Sprintf(`{%s, "EnableNFTables": %t, "Backend": {%s}}`, networks, c.KubeProxy.Mode == "nftables", backend)
	d.Digest = layout.Digest(d.Config)
	d.APIHost, d.APIPort, _ = net.SplitHostPort(spec.NodeEndpoint(c)) // the spec has checked it
	if f.Interface != "" {
		d.Interfaces = append(d.Interfaces, "--iface="+f.Interface)
	}
	if f.InterfaceRegexp != "" {
		d.Interfaces = append(d.Interfaces, "--iface-regex="+f.InterfaceRegexp)
	}
	if d.Interfaces == nil {
		d.Interfaces = []string{"--iface=$(NODE_IP)"}
	}
	return renderManifest(d)
}

// install returns the steps that keep flannel's objects in the cluster.
func install(g *graph.Builder) []engine.Step {
	if g.Cluster.Network.Adopt {
		return []engine.Step{g.RetryCrashing(app, removeOtherFlannel(g.API)), g.API.Objects(Manifest(g.Cluster), addons.PatchesOf(g.Cluster, app)...)}
	}
	return []engine.Step{g.RetryCrashing(app, g.API.Objects(Manifest(g.Cluster), addons.PatchesOf(g.Cluster, app)...))}
}

// removeOtherFlannel returns the step that deletes flannel DaemonSets whose selectors cannot become spray's.
// Routes and interfaces outlive their pods.
func removeOtherFlannel(api *kube.API) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (changes []engine.Change, _ error) {
		sets, err := api.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, kube.Pending(err)
		}
		for _, set := range sets.Items {
			if survey.PluginOf(&set) == app && !survey.IsOwnFlannel(&set) {
				changes = append(changes, engine.Change{Summary: "delete DaemonSet " + set.Namespace + "/" + set.Name, Apply: func(ctx context.Context, _ engine.Target) error {
					return kube.IgnoreNotFound(api.AppsV1().DaemonSets(set.Namespace).Delete(ctx, set.Name, metav1.DeleteOptions{}))
				}})
			}
		}
		return changes, nil
	})
}
