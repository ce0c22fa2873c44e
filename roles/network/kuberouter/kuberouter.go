// Package kuberouter installs kube-router, which routes between the nodes with BGP, enforces NetworkPolicies, and may replace kube-proxy.
package kuberouter

import (
	"cmp"
	"context"
	_ "embed"
	"net"
	"net/netip"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

const (
	name       = "kube-router"
	pluginFile = layout.CNIConfigDir + "/10-kuberouter.conflist"
	// routingRules lists the rules that send the pods' packets to kube-router's tables. $family is -4 or -6.
	routingRules = `ip $family rule show 2>/dev/null | grep -E 'lookup (77|78|kube-router|kube-router-dsr) *$'`
)

// Plugin is kube-router.
var Plugin = &network.Plugin{
	Name: name, Agent: name, Configure: configure, Attach: attach,
	ReplacesProxy: func(r *spec.Reader) bool { return serviceProxy.Get(r) },
	Sign:          survey.PluginSign{DaemonSet: name, File: "kuberouter", Read: readRunning},
	Variables:     vars.PluginNames{All: "kube_router_*", Fix: "give kube-router's flag in kube_router_extra_args"},
	Traces: network.Traces{
		Links: []string{"tun-[0-9a-f]?????????*"}, Unmanaged: []string{"kube-bridge", "kube-dummy-if", "tun-???????????"},
		// Other routing daemons use the same protocol number.
		Routes: `if [ -e ` + pluginFile + ` ]; then ip route show proto 17; ip -6 route show proto 17; fi
`,
		Rules: []string{
			` --match-set (inet6:)?kube-router-`, ` -[io] kube-bridge `, `"allow outbound node port traffic on node interface with which node ip is associated"`,
			` -m ipvs .*-j SNAT`,
		},
		Configs: []string{"10-kuberouter.conflist"},
		Steps: steps.Group{
			network.Unless("delete kube-router's routing rules", `[ ! -e `+pluginFile+` ] || for family in -4 -6; do ! `+routingRules+` || exit 1; done`,
				`for family in -4 -6; do `+routingRules+` | while read -r rule; do
	table=${rule##*lookup }; ip $family rule delete table $table; ip $family route flush table $table || :
done; done`),
			network.DeleteIPSets(name, `(inet6:)?kube-router-`),
		},
	},
}

var (
	//go:embed kube-router.yaml
	manifestText string
	//go:embed kube-router.conflist
	pluginText string

	renderManifest = render.Template[manifestData](manifestText)
	renderPlugin   = render.Template[pluginData](pluginText)
)

type manifestData struct {
	*spec.Cluster
	Settings
	APIHost, APIPort string
}

type pluginData struct {
	Network string
	Subnets []netip.Prefix
	MTU     int
	Hairpin bool
}

func configure(r *spec.Reader, c *spec.Cluster) {
	n, a := &c.Network, network.Addon(c)
	s := spec.SetPart(c, readSettings(r, c))
	n.Version, n.Images, n.Link, n.NodeRanges = version.Get(r), []string{s.Image}, "kube-bridge", true
	n.ReplacesProxy = s.ServiceProxy
	n.Listens(true, spec.Port{Number: 179})
	n.Listens(true, spec.Port{Number: 20244, Local: true})
	n.Listens(s.MetricsPort != 0, spec.Port{Number: s.MetricsPort, Local: true})

	d := manifestData{Cluster: c, Settings: *s}
	d.APIHost, d.APIPort, _ = net.SplitHostPort(spec.NodeEndpoint(c)) // the spec has checked it
	a.Files, a.Signs = []addon.File{{Name: name, Content: string(renderManifest(d))}}, []string{"cloudnativelabs/kube-router"}
	for _, h := range r.Nodes() {
		spec.SetPart(h.Host, network.Marks{Annotations: readAnnotations(h)})
	}
}

// attach returns the steps that give h's Node its annotations, and write its CNI configuration.
func attach(g *graph.Builder, h *spec.Host) []engine.Step {
	// kube-router reads a Node's annotations only when it starts.
	annotate := graph.Edit(network.Mark(g, h), func(c *engine.Change) {
		apply := c.Apply
		c.Apply = func(ctx context.Context, host engine.Target) error {
			if err := apply(ctx, host); err != nil {
				return err
			}
			return network.RestartAgent(ctx, g.API, name, h)
		}
	})
	// Between subnets a packet gets a second IP header.
	mtu := cmp.Or(h.Link().MTU, 1500) - vars.If(g.Cluster.Network.IPv6().Used(), 40, 20)
	return append(graph.Do(annotate), network.WithRanges(g, h, func(ranges []netip.Prefix) engine.Step {
		return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			files, err := host.Read(ctx, pluginFile)
			if err != nil {
				return nil, err
			}
			// The network's name is that of the store of the addresses that pods hold, so an adopted one keeps it.
			data := pluginData{cmp.Or(network.NameOf(files[pluginFile].Content), "kubernetes"), ranges, mtu, spec.Part[Settings](g.Cluster).Hairpin}
			return steps.File{Path: pluginFile, Content: renderPlugin(data)}.Plan(ctx, host)
		})
	})...)
}
