// Package flannel is the default network plugin. Its objects are spray's own.
package flannel

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

// Plugin is flannel.
var Plugin = &network.Plugin{
	Name: "flannel", Agent: app, Configure: configure, Own: &network.Own{DaemonSet: "kube-flannel", Install: install, Attach: attach},
	Sign: survey.PluginSign{DaemonSet: "kube-flannel", File: "flannel", Read: readRunning},
	Variables: vars.PluginNames{
		All:   "flannel_*",
		Usual: "flannel_cni_version=1.7.1-flannel1 flannel_cpu_limit=300m flannel_cpu_requests=150m flannel_memory_limit=500M flannel_memory_requests=64M",
		Fix:   "remove it",
	},
	Traces: network.Traces{
		Links: []string{"flannel.*", "flannel-wg"}, Chains: []string{"FLANNEL-"}, Tables: []string{"flannel-ipv4", "flannel-ipv6"},
		Routes: `network=$(sed -n 's/^FLANNEL_NETWORK=//p' ` + leaseFile + ` 2>/dev/null) || :
[ -z "$network" ] || ip route show root "$network"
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

type manifestData struct {
	*spec.Cluster
	Config, APIHost, APIPort, Mark, Digest string
	Interfaces                             []string
}

// Manifest returns flannel's objects.
func Manifest(c *spec.Cluster) []byte {
	f := spec.Part[Settings](c)
	backend := fmt.Sprintf(`"Type": %q`, f.Backend)
	if f.Backend == "vxlan" {
		backend += fmt.Sprintf(`, "VNI": %d, "Port": %d`, f.VNI, f.Port)
	}
	d := manifestData{Cluster: c, Mark: layout.InputsMark}
	d.Config = fmt.Sprintf(`{"Network": %q, "EnableNFTables": %t, "Backend": {%s}}`, c.Network.Pods, c.KubeProxy.Mode == "nftables", backend)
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

// install returns the steps that keep those objects in the cluster.
func install(g *graph.Builder) []engine.Step {
	if g.Cluster.Network.Adopt {
		return []engine.Step{g.RetryCrashing(app, removeOtherFlannel(g.API)), g.API.Objects(Manifest(g.Cluster))}
	}
	return []engine.Step{g.RetryCrashing(app, g.API.Objects(Manifest(g.Cluster)))}
}

// removeOtherFlannel deletes DaemonSets whose selectors cannot become spray's. Routes and interfaces outlive their pods.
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

// lease is what flanneld has been given on a node.
type lease struct {
	Subnet netip.Prefix
	MTU    int // the link's, less the overlay's header
	// Network names the store of the addresses that pods hold, so an adopted one keeps it.
	Network string
}

var errNoLease = errors.New("flannel has not written " + leaseFile)

func parseLease(file []byte) (l lease, err error) {
	for line := range strings.Lines(string(file)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "FLANNEL_SUBNET":
			l.Subnet, _ = netip.ParsePrefix(value) // checked below
		case "FLANNEL_MTU":
			l.MTU, _ = strconv.Atoi(value)
		}
	}
	if !l.Subnet.IsValid() || l.MTU <= 0 {
		return l, errNoLease
	}
	l.Subnet = l.Subnet.Masked()
	return l, nil
}

func readLease(ctx context.Context, host engine.Observer) (lease, error) {
	files, err := host.Read(ctx, leaseFile, pluginFile)
	if err != nil {
		return lease{}, err
	}
	l, err := parseLease(files[leaseFile].Content)
	l.Network = cmp.Or(network.NameOf(files[pluginFile].Content), flannelNetwork)
	return l, err
}

// attach returns the steps that let h's pods on the network, once flanneld runs there. They may wait for that.
func attach(g *graph.Builder, h *spec.Host) []engine.Step {
	c, api, wait := g.Cluster, g.API, !g.Skips(graph.NetworkGate)
	pods := &kube.Pods{API: api, App: app, Node: h.NodeName}
	leased := pods.Watch(c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		_, err := readLease(ctx, host)
		if errors.Is(err, errNoLease) {
			return cmp.Or(pods.Check(ctx), err)
		}
		return err
	})
	plugin := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		l, err := readLease(ctx, host)
		if errors.Is(err, errNoLease) && !wait {
			engine.Warn(ctx, "flannel does not run here yet, so the node takes no pods; run `spray cluster` once it does")
			return nil, nil
		} else if errors.Is(err, errNoLease) {
			err = fmt.Errorf("%w: %w", engine.ErrPending, err)
		}
		if err != nil {
			return nil, err
		}
		return steps.File{Path: pluginFile, Content: renderPlugin(l)}.Plan(ctx, host)
	})
	if !wait {
		return []engine.Step{plugin}
	}
	if g.Survey.Host(h.Name).Joined {
		return append(followNode(c, api, h, g.Live.Nodes[h.NodeName]), leased, plugin)
	}
	return []engine.Step{leased, plugin}
}
