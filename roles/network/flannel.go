// Package network connects the pods of all nodes, with flannel.
//
// flanneld only routes between the nodes' ranges. Pods are attached by the standard bridge
// plugin, from a configuration that spray writes, so flannel's own CNI plugin is not needed.
package network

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

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
)

const (
	app        = "flannel"
	leaseFile  = "/run/flannel/subnet.env"
	pluginFile = "/etc/cni/net.d/10-flannel.conflist"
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

// Managed reports whether spray runs the cluster's network plugin.
func Managed(c *spec.Cluster) bool { return c.Network.Plugin == app }

// Manifest returns flannel's objects.
func Manifest(c *spec.Cluster) []byte {
	f := c.Network.Flannel
	backend := fmt.Sprintf(`"Type": %q`, f.Backend)
	if f.Backend == "vxlan" {
		backend += fmt.Sprintf(`, "VNI": %d, "Port": %d`, f.VNI, f.Port)
	}
	d := manifestData{Cluster: c, Mark: cluster.InputsMark}
	d.Config = fmt.Sprintf(`{"Network": %q, "EnableNFTables": %t, "Backend": {%s}}`, c.Network.Pods, c.KubeProxy.Mode == "nftables", backend)
	d.Digest = cluster.Digest(d.Config)
	d.APIHost, d.APIPort, _ = net.SplitHostPort(cluster.NodeEndpoint(c)) // the spec has checked it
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

// Install returns the steps that keep those objects in the cluster.
func Install(c *spec.Cluster, api *cluster.API) []engine.Step {
	return []engine.Step{api.Objects(Manifest(c))}
}

// RolledOut returns the step that waits until no pod is left from older settings.
func RolledOut(c *spec.Cluster, api *cluster.API) engine.Step {
	return api.DaemonSetRolledOut("kube-flannel", app, cluster.RolloutTimeout(c))
}

// lease is what flanneld has been given on a node.
type lease struct {
	Subnet netip.Prefix
	MTU    int // the link's, less the overlay's header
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
	files, err := host.Read(ctx, leaseFile)
	if err != nil {
		return lease{}, err
	}
	return parseLease(files[leaseFile].Content)
}

// Attach returns the steps that let h's pods on the network, once flanneld runs there.
func Attach(c *spec.Cluster, api *cluster.API, h *spec.Host) []engine.Step {
	pods := &cluster.Pods{API: api, App: app, Node: h.NodeName}
	leased := pods.Until(app, c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		_, err := readLease(ctx, host)
		if errors.Is(err, errNoLease) {
			return cmp.Or(pods.Check(ctx), err)
		}
		return err
	})
	plugin := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		l, err := readLease(ctx, host)
		if errors.Is(err, errNoLease) {
			err = fmt.Errorf("%w: %w", engine.ErrPending, err)
		}
		if err != nil {
			return nil, err
		}
		return steps.File{Path: pluginFile, Content: renderPlugin(l)}.Plan(ctx, host)
	})
	return []engine.Step{leased, plugin}
}

// Ready returns the step that waits for h's pod.
func Ready(c *spec.Cluster, api *cluster.API, h *spec.Host) engine.Step {
	return (&cluster.Pods{API: api, App: app, Node: h.NodeName}).Ready(c.StartTimeout)
}

// Teardown returns the steps that remove the interfaces, routes, rules and files of the pod network.
func Teardown() []engine.Step {
	const links = `/sys/class/net/cni0 /sys/class/net/flannel.*`
	return []engine.Step{
		steps.Command{
			Summary: "delete the pod network's interfaces and routes",
			Unless:  engine.Command{Script: `for f in ` + leaseFile + ` ` + links + `; do [ ! -e "$f" ] || exit 1; done`},
			Run: engine.Command{Script: `set -e
for f in ` + links + `; do [ ! -e "$f" ] || ip link delete "${f##*/}"; done
network=$(sed -n 's/^FLANNEL_NETWORK=//p' ` + leaseFile + ` 2>/dev/null) || :
[ -z "$network" ] || ip route flush root "$network"`},
		},
		engine.StepFunc(planRules),
		steps.Purge{Paths: []string{pluginFile, path.Dir(leaseFile), "/var/lib/cni/networks/cbr0", "/var/lib/cni/results/cbr0-*", "/var/lib/cni/results/cni-loopback-*"}},
		steps.RemoveIfEmpty{"/var/lib/cni/networks", "/var/lib/cni/results", "/var/lib/cni", path.Dir(pluginFile), "/etc/cni"},
	}
}
