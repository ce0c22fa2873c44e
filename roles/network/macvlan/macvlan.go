// Package macvlan puts pods on the nodes' own link, each with a MAC address of its own. It runs no pod.
//
// The whole pod range is one subnet on that link, and each node hands out its own part. So no node needs a route for another.
package macvlan

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cidrs"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

const (
	unit       = "spray-macvlan.service"
	unitFile   = "/etc/systemd/system/" + unit
	scriptFile = steps.StateDir + "/macvlan.sh"
	pluginFile = layout.CNIConfigDir + "/10-macvlan.conflist"
)

// Plugin is macvlan.
var Plugin = &network.Plugin{
	Name: "macvlan", Configure: configure, Attach: attach,
	Variables: vars.PluginNames{All: "macvlan_* enable_nat_default_gateway", Fix: "for other settings, install your own configuration with kube_network_plugin: cni"},
	Traces: network.Traces{
		Unmanaged: []string{"mac0"}, Chains: []string{"SPRAY-MACVLAN"}, Configs: []string{"10-macvlan.conflist"}, Files: []string{unitFile},
		Steps: steps.Group{network.Unless("delete the pods' gateway mac0", "[ ! -e "+unitFile+" ] || [ ! -e /sys/class/net/mac0 ] && ! systemctl is-enabled --quiet "+unit+" 2>/dev/null",
			"systemctl disable --quiet --now "+unit+"; [ ! -e /sys/class/net/mac0 ] || ip link delete mac0")},
	},
}

var (
	parent = vars.Declare(spec.RoutingVars, vars.Matching("an interface's name", `[\w.@-]{1,15}`), "macvlan_interface", "",
		"The interface on whose link macvlan puts the pods. The default is the one that has the node's address.")
	masquerade = vars.Declare(spec.RoutingVars, vars.Boolean, "enable_nat_default_gateway", "true",
		"With macvlan, masquerade what pods send beyond the nodes' network.")
)

var (
	//go:embed macvlan.conflist
	pluginText string
	//go:embed gateway.sh
	scriptText string

	renderPlugin = render.Template[nodeData](pluginText)
	renderScript = render.Template[nodeData](scriptText)
)

// Settings holds one node's settings.
type Settings struct {
	Parent string
	// Masqueraded is where pods appear with their node's address. It always has the nodes, whose answers would pass by the sender's node.
	Masqueraded netip.Prefix
}

type nodeData struct {
	Settings
	Pods                 netip.Prefix
	Gateway, First, Last netip.Addr
}

func configure(r *spec.Reader, c *spec.Cluster) {
	network.RefuseIPv6(r, c)
	c.Network.NodeRanges, c.Network.Masquerades, c.Network.Link = true, true, "mac0"
	for _, h := range r.Nodes() {
		s := spec.SetPart(h.Host, Settings{parent.Or(h, h.Link().Interface), h.Link().Prefix.Masked()})
		if masquerade.Get(h) {
			s.Masqueraded = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
		}
		if h.Facts != nil && !slices.ContainsFunc(h.Facts.Addresses, func(a facts.Address) bool { return a.Interface == s.Parent }) {
			h.Warn(fmt.Sprintf("the host has no address on %s; it must exist and be up", s.Parent), "the node's own interface is "+h.Link().Interface, parent)
		}
	}
}

// attach returns the steps that give h its pods' gateway, now and at each boot, and then its CNI configuration.
func attach(g *graph.Builder, h *spec.Host) []engine.Step {
	return network.WithRanges(g, h, func(ranges []netip.Prefix) engine.Step {
		own := ranges[0]
		d := nodeData{*spec.Part[Settings](h), g.Cluster.Network.Pods, spec.NthAddress(own, 1), spec.NthAddress(own, 2), cidrs.Last(own).Prev()}
		return steps.Group{gateway(d), steps.File{Path: pluginFile, Content: renderPlugin(d)}}
	})
}

const unitText = `[Unit]
Description=The gateway of the pods on macvlan
Wants=network-online.target
After=network-online.target
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh ` + scriptFile + `

[Install]
WantedBy=multi-user.target
`

func gateway(d nodeData) engine.Step {
	files := steps.Files{{Path: scriptFile, Content: renderScript(d)}, {Path: unitFile, Content: []byte(unitText)}}
	start := steps.Run("start the pods' gateway mac0", engine.Sh("systemctl enable --quiet --no-reload %s && systemctl daemon-reload && systemctl restart %s", unit, unit))
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		state, err := host.Query(ctx, engine.Sh(`systemctl is-enabled --quiet %s 2>/dev/null && ip -o -4 address show dev mac0 2>/dev/null | grep -qF %s && echo up || :`,
			unit, " "+d.Gateway.String()+"/"))
		if err != nil {
			return nil, err
		}
		changes, err := files.Plan(ctx, host)
		if len(changes) > 0 || state == "" {
			changes = append(changes, start)
		}
		return changes, err
	})
}
