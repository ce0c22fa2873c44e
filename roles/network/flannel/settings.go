package flannel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

// Settings holds that plugin's settings.
type Settings struct {
	Backend                    string // vxlan, host-gw
	VNI, Port                  int
	Interface, InterfaceRegexp string // both empty: the interface that has the node's address
}

func configure(r *spec.Reader, c *spec.Cluster) {
	n, running := &c.Network, spec.Part[Settings](r.LiveNetwork())
	r.Observe(flannelBackend, running.Backend)
	r.Observe(flannelVNI, strconv.Itoa(running.VNI))
	r.Observe(flannelPort, strconv.Itoa(running.Port))
	s := spec.SetPart(c, Settings{network.Fixed(r, flannelBackend, ""), network.Fixed(r, flannelVNI, 0), network.Fixed(r, flannelPort, 0), flannelInterface.Get(r), flannelRegexp.Get(r)})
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
	flannelBackend   = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "host-gw"), "flannel_backend_type", "vxlan", "`host-gw` needs all nodes on one link. "+network.FixedHelp)
	flannelVNI       = vars.Declare(spec.PluginVars, vars.VXLANID, "flannel_vxlan_vni", "1", network.FixedHelp)
	flannelPort      = vars.Declare(spec.PluginVars, vars.Port, "flannel_vxlan_port", "8472", network.FixedHelp)
	flannelInterface = vars.Declare(spec.PluginVars, vars.Word, "flannel_interface", "", "Else the interface that has the node's address.")
	flannelRegexp    = vars.Declare(spec.PluginVars, vars.Regexp, "flannel_interface_regexp", "", "Chooses the interface by its name or address.")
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
