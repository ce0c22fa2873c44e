package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/roles/containerd"
	"github.com/spray/spray/internal/spec"
)

const (
	listRanges  = `grep -hs -e ^FLANNEL_SUBNET= -e '"subnet"' ` + leaseFile + " " + pluginFile + "; ip -o -4 address show dev cni0 2>/dev/null || :"
	backendMark = "flannel.alpha.coreos.com/backend-data"
)

var rangeText = regexp.MustCompile(`[\d.]+/\d+`)

// otherRanges returns the ranges in the output of listRanges that are not the wanted one.
func otherRanges(out string, want netip.Prefix) (others []string) {
	for _, text := range rangeText.FindAllString(out, -1) {
		if has, err := netip.ParsePrefix(text); err == nil && has.Masked() != want {
			others = append(others, has.Masked().String())
		}
	}
	slices.Sort(others)
	return slices.Compact(others)
}

// FollowRange returns the steps that move a host that has run pods to its Node's pod range. The two differ once the
// Node has been made anew, or restored from before that. surveyed is the Node as the run has found it, or nil.
func FollowRange(c *spec.Cluster, api *cluster.API, h *spec.Host, surveyed *corev1.Node) (all []engine.Step) {
	var want netip.Prefix
	if surveyed != nil {
		want, _ = netip.ParsePrefix(surveyed.Spec.PodCIDR) // else it is awaited
	}
	if !want.IsValid() {
		all = append(all, engine.Until("the node's pod range", c.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
			node, err := api.Node(ctx, h.NodeName)
			if err != nil {
				return err
			}
			if want, err = netip.ParsePrefix(node.Spec.PodCIDR); err != nil {
				return errors.New("the controller manager has not given it one")
			}
			return nil
		}))
	}
	return append(all, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		out, err := host.Query(ctx, engine.Command{Script: listRanges})
		others := otherRanges(out, want)
		if err != nil || len(others) == 0 || !want.IsValid() {
			return nil, err
		}
		return []engine.Change{{
			Summary: fmt.Sprintf("restart the node's pods in its range %s, in place of %s", want, strings.Join(others, " and ")),
			Kind:    engine.Disruptive,
			Apply:   func(ctx context.Context, host engine.Target) error { return moveToRange(ctx, host, c, api, h, want) },
		}}, nil
	}))
}

func moveToRange(ctx context.Context, host engine.Target, c *spec.Cluster, api *cluster.API, h *spec.Host, want netip.Prefix) error {
	// flanneld reads its range only when it starts.
	own := metav1.ListOptions{LabelSelector: "k8s-app=" + app, FieldSelector: "spec.nodeName=" + h.NodeName}
	if err := api.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, own); err != nil {
		return err
	}
	var l lease
	if err := engine.Await(ctx, "flannel to take the range", c.StartTimeout, func(ctx context.Context) (err error) {
		if l, err = readLease(ctx, host); err == nil && l.Subnet != want {
			err = fmt.Errorf("it still has %s", l.Subnet)
		}
		return err
	}); err != nil {
		return err
	}
	// The other nodes' flanneld learns of a range only when this text, which is JSON, changes too.
	if err := api.UpdateNode(ctx, h.NodeName, func(node *corev1.Node) {
		if data, has := node.Annotations[backendMark]; has {
			node.Annotations[backendMark] = data + " "
		}
	}); err != nil {
		return err
	}
	if err := (steps.File{Path: pluginFile, Content: renderPlugin(l)}).Write(ctx, host); err != nil {
		return err
	}
	_, err := host.Run(ctx, engine.Command{Script: fmt.Sprintf(leaveBridge,
		netip.PrefixFrom(want.Addr().Next(), want.Bits()), engine.Quote("/var/lib/cni/networks/"+l.Network), containerd.Crictl(h, "60s"))})
	return err
}

// leaveBridge stops the pods on a bridge that has another address, and deletes it. No pod can start until then.
// Each address that a pod holds is a file that begins with the ID of its sandbox.
const leaveBridge = `set -e
ip -o -4 address show dev cni0 2>/dev/null | grep -qvF ' %s ' || exit 0
for f in %s/[0-9]*; do
	id=$(head -n 1 "$f" 2>/dev/null | tr -d '\r')
	if [ -n "$id" ] && %[3]s inspectp "$id" >/dev/null 2>&1; then %[3]s stopp "$id" >/dev/null; fi
done
ip link delete cni0`
