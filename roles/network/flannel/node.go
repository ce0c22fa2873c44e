package flannel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/runtime"
)

// lease is what flanneld has been given on a node.
type lease struct {
	Subnets []netip.Prefix // IPv4 first
	MTU     int            // the link's, less the overlay's header
	// Network names the store of the addresses that pods hold, so an adopted one keeps it.
	Network string
}

var errNoLease = errors.New("flannel has not written " + leaseFile)

func parseLease(file []byte) (l lease, err error) {
	for line := range strings.Lines(string(file)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET":
			if subnet, err := netip.ParsePrefix(value); err == nil {
				l.Subnets = append(l.Subnets, subnet.Masked())
			}
		case "FLANNEL_MTU":
			l.MTU, _ = strconv.Atoi(value)
		}
	}
	if len(l.Subnets) == 0 || l.MTU <= 0 {
		return l, errNoLease
	}
	return l, nil
}

func readLease(ctx context.Context, host engine.Observer, c *spec.Cluster) (lease, error) {
	files, err := host.Read(ctx, leaseFile, pluginFile)
	if err != nil {
		return lease{}, err
	}
	l, err := parseLease(files[leaseFile].Content)
	if c.Network.VXLAN && c.Network.IPv6().Used() {
		l.MTU -= 20 // flanneld allows only for an IPv4 header
	}
	l.Network = cmp.Or(network.NameOf(files[pluginFile].Content), flannelNetwork)
	return l, err
}

// attach returns the steps that write h's CNI configuration once flanneld runs there. They wait for that unless the gate is skipped.
func attach(g *graph.Builder, h *spec.Host) []engine.Step {
	c, api, wait := g.Cluster, g.API, !g.Skips(graph.NetworkGate)
	pods := &kube.Pods{API: api, App: app, Node: h.NodeName, NeedsRange: true}
	leased := pods.Watch(c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		_, err := readLease(ctx, host, c)
		if errors.Is(err, errNoLease) {
			return cmp.Or(pods.Check(ctx), err)
		}
		return err
	})
	plugin := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		l, err := readLease(ctx, host, c)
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

const (
	describeLinks = `grep -hs -e ^FLANNEL_SUBNET= -e ^FLANNEL_IPV6_SUBNET= -e '"subnet"' ` + leaseFile + " " + pluginFile + `
ip -o address show dev cni0 scope global 2>/dev/null; cat /sys/class/net/flannel.*/address /sys/class/net/flannel-v6.*/address 2>/dev/null || :`
)

// leaseMark is an annotation that flanneld sets on its Node with every backend.
const leaseMark = "flannel.alpha.coreos.com/backend-type"

var (
	// backendMarks are the annotations in which a Node has its tunnel's MAC address, for each IP family.
	backendMarks = []string{"flannel.alpha.coreos.com/backend-data", "flannel.alpha.coreos.com/backend-v6-data"}

	rangeText = regexp.MustCompile(`[\da-f.:]+/\d+`)
	macText   = regexp.MustCompile(`([0-9a-f]{2}:){5}[0-9a-f]{2}`)
)

// otherRanges returns the ranges in the output of describeLinks that are not the wanted ones.
func otherRanges(out string, want []netip.Prefix) (others []string) {
	for _, text := range rangeText.FindAllString(out, -1) {
		if has, err := netip.ParsePrefix(text); err == nil && !slices.Contains(want, has.Masked()) {
			others = append(others, has.Masked().String())
		}
	}
	slices.Sort(others)
	return slices.Compact(others)
}

func hasLease(node *corev1.Node) bool { return node.Annotations[leaseMark] != "" }

// announces reports whether the Node tells its peers what is in the output of describeLinks: the lease, and the MAC address where both have one.
func announces(node *corev1.Node, out string) bool {
	if strings.Contains(out, "FLANNEL_") && !hasLease(node) {
		return false
	}
	has := macText.FindAllString(out, -1)
	return !slices.ContainsFunc(backendMarks, func(mark string) bool {
		announced := macText.FindString(node.Annotations[mark])
		return announced != "" && len(has) > 0 && !slices.Contains(has, announced)
	})
}

// followNode returns the steps that make a host that has run pods agree with its Node, in pod range and in MAC address.
// They differ once the Node has been made anew, or restored from before that. surveyed is the Node that the run has found, or nil.
func followNode(c *spec.Cluster, api *kube.API, h *spec.Host, surveyed *corev1.Node) []engine.Step {
	podRange := func(ctx context.Context) (node *corev1.Node, want []netip.Prefix, err error) {
		if node = surveyed; node == nil || node.Spec.PodCIDR == "" {
			if node, err = api.Node(ctx, h.NodeName); err != nil {
				return nil, want, err
			}
		}
		want, err = network.RangesOf(node)
		return node, want, err
	}
	assigned := engine.Until("the node's pod range", c.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		_, _, err := podRange(ctx)
		return err
	})
	return []engine.Step{assigned, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		node, want, err := podRange(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", engine.ErrPending, err)
		}
		out, err := host.Query(ctx, engine.Command{Script: describeLinks})
		if err != nil {
			return nil, err
		}
		if others := otherRanges(out, want); len(others) > 0 {
			return []engine.Change{{
				Summary: fmt.Sprintf("restart the node's pods in its range %s, in place of %s", network.Listed(want), strings.Join(others, " and ")),
				Kind:    engine.Disruptive,
				Apply:   func(ctx context.Context, host engine.Target) error { return moveToRange(ctx, host, c, api, h, want) },
			}}, nil
		}
		if announces(node, out) {
			return nil, nil
		}
		return []engine.Change{{
			Summary: "restart flannel, since the Node does not have its address",
			Apply:   func(ctx context.Context, host engine.Target) error { return announceAgain(ctx, host, c, api, h) },
		}}, nil
	})}
}

// announceAgain restarts flannel on h, and waits until the Node has the host's MAC address.
func announceAgain(ctx context.Context, host engine.Target, c *spec.Cluster, api *kube.API, h *spec.Host) error {
	if err := restartFlannel(ctx, api, h); err != nil {
		return err
	}
	return engine.Await(ctx, "flannel to announce its address", c.StartTimeout, func(ctx context.Context) error {
		node, err := api.Node(ctx, h.NodeName)
		if err != nil {
			return err
		}
		out, err := host.Query(ctx, engine.Command{Script: describeLinks})
		if err == nil && !announces(node, out) {
			err = errors.New("the Node still does not have it")
		}
		return err
	})
}

// restartFlannel deletes flannel's pod on h, since flanneld reads and writes its Node only when it starts.
func restartFlannel(ctx context.Context, api *kube.API, h *spec.Host) error {
	return network.RestartAgent(ctx, api, app, h)
}

// moveToRange has flannel lease the wanted range, rewrites the CNI configuration, and stops the pods of the old range.
func moveToRange(ctx context.Context, host engine.Target, c *spec.Cluster, api *kube.API, h *spec.Host, want []netip.Prefix) error {
	if err := restartFlannel(ctx, api, h); err != nil {
		return err
	}
	var l lease
	if err := engine.Await(ctx, "flannel to take the range", c.StartTimeout, func(ctx context.Context) (err error) {
		if l, err = readLease(ctx, host, c); err == nil && !slices.Equal(l.Subnets, want) {
			err = fmt.Errorf("it still has %s", network.Listed(l.Subnets))
		}
		return err
	}); err != nil {
		return err
	}
	// The other nodes' flanneld learns of a range only when this text, which is JSON, changes too.
	if err := api.UpdateNode(ctx, h.NodeName, func(node *corev1.Node) {
		for _, mark := range backendMarks {
			if data, has := node.Annotations[mark]; has {
				node.Annotations[mark] = data + " "
			}
		}
	}); err != nil {
		return err
	}
	if err := (steps.File{Path: pluginFile, Content: renderPlugin(l)}).Write(ctx, host); err != nil {
		return err
	}
	var gateways string
	for _, p := range want {
		gateways += fmt.Sprintf(" -e ' %s '", netip.PrefixFrom(p.Addr().Next(), p.Bits()))
	}
	_, err := host.Run(ctx, engine.Command{Script: fmt.Sprintf(leaveBridge, gateways, engine.Quote("/var/lib/cni/networks/"+l.Network), runtime.Crictl(h, "60s"))})
	return err
}

// leaveBridge stops the pods on a bridge that has another address, and deletes it. No pod can start until then.
// Each address that a pod holds is a file that begins with the ID of its sandbox.
const leaveBridge = `set -e
ip -o address show dev cni0 scope global 2>/dev/null | grep -qvF%s || exit 0
for f in %s/[0-9a-f]*; do
	id=$(head -n 1 "$f" 2>/dev/null | tr -d '\r')
	if [ -n "$id" ] && %[3]s inspectp "$id" >/dev/null 2>&1; then %[3]s stopp "$id" >/dev/null; fi
done
ip link delete cni0`
