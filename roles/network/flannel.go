package network

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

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
	f := c.Network.Flannel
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

// Install returns the steps that keep those objects in the cluster.
func Install(c *spec.Cluster, api *kube.API) []engine.Step {
	if c.Network.Adopt {
		return []engine.Step{removeOtherFlannel(api), api.Objects(Manifest(c))}
	}
	return []engine.Step{api.Objects(Manifest(c))}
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

// RolledOut returns the step that waits until no pod is left from older settings.
func RolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	return api.DaemonSetRolledOut("kube-flannel", app, spec.RolloutTimeout(c))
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
	l.Network = cmp.Or(nameOf(files[pluginFile].Content), flannelNetwork)
	return l, err
}

// Attach returns the steps that let h's pods on the network, once flanneld runs there. They may wait for that.
func Attach(c *spec.Cluster, api *kube.API, h *spec.Host, wait bool) []engine.Step {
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
	return []engine.Step{leased, plugin}
}
