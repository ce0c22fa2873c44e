// Package dns runs CoreDNS and its cache on each node, and points the hosts' resolvers at them.
package dns

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
)

var (
	//go:embed coredns.yaml
	manifestText string
	//go:embed Corefile
	corefileText string

	renderManifest = render.Template[data](manifestText)
	renderCorefile = render.Template[data](corefileText)
)

type data struct {
	*spec.Cluster
	DNS          *Settings
	UpstreamFile string // see mountedUpstreams
	Has          release.CoreDNS
	Replicas     int
	// Budget is false where the pods have one already: the API refuses to evict a pod that has two.
	Budget                 bool
	Corefile, Mark, Digest string
}

// Manifest returns CoreDNS's objects for a cluster that has none.
func Manifest(c *spec.Cluster) []byte { return manifest(c, mountedUpstreams(c, nil), true) }

func manifest(c *spec.Cluster, upstreams string, budget bool) []byte {
	d := data{
		Cluster: c, DNS: Of(c), UpstreamFile: upstreams, Has: release.CoreDNSTraits(c.Release.CoreDNS),
		Replicas: min(Of(c).Replicas, len(c.Nodes())), Budget: budget, Mark: layout.InputsMark,
	}
	d.Corefile = string(renderCorefile(d))
	d.Digest = layout.Digest(d.Corefile)
	return renderManifest(d)
}

// mountedUpstreams returns the node's file that a DNS pod mounts as its resolv.conf, or "" if it uses the node's own.
// volumes are those that the pods have now: only a run that reaches every node takes the mount away.
func mountedUpstreams(c *spec.Cluster, volumes []corev1.Volume) string {
	if Of(c).MountsUpstreams || slices.ContainsFunc(volumes, survey.IsUpstreamVolume) && !Of(c).EveryNode {
		return upstreamFile(c.Paths)
	}
	return ""
}

// installCoreDNS returns the step that keeps CoreDNS's objects in the cluster.
func installCoreDNS(c *spec.Cluster, api *kube.API) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		var others []string
		var listing errgroup.Group
		listing.Go(func() (err error) {
			others, err = api.BudgetsOf(ctx, c.Release.PolicyAPI, Of(c).App)
			return err
		})
		live, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
		if err := errors.Join(kube.IgnoreNotFound(err), listing.Wait()); err != nil {
			return nil, kube.Pending(err)
		}
		if live.Spec.Selector != nil && live.Spec.Selector.MatchLabels["k8s-app"] != Of(c).App {
			return nil, errors.New("the Deployment coredns, which this run could not see when it began, selects other pods; run the command again")
		}
		budget := len(others) == 0 || slices.Contains(others, "coredns")
		return api.EditedObjects(manifest(c, mountedUpstreams(c, live.Spec.Template.Spec.Volumes), budget), keep(c, keptResources), addons.PatchesOf(c, "coredns")...).Plan(ctx, host)
	})
}

// coreDNSRolledOut returns the step that waits until no CoreDNS pod is left from older settings.
func coreDNSRolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	return api.DeploymentRolledOut("coredns", Of(c).App, spec.RolloutTimeout(c))
}

// awaitAnswer returns the step that waits until server, which those pods run, resolves the cluster's names for a host.
func awaitAnswer(c *spec.Cluster, pods *kube.Pods, what string, server netip.Addr) engine.Step {
	return pods.Until(what, c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		if err := ask(ctx, host, c, server, shortWait); err != nil {
			return cmp.Or(pods.Check(ctx), err)
		}
		return nil
	})
}

// Ask looks up the API's own Service in the cluster's DNS, from a host. It uses TCP, which is what SSH carries.
func Ask(ctx context.Context, host engine.Observer, c *spec.Cluster) error {
	return askTwice(ctx, host, c, c.DNS.ServiceIP)
}

const (
	// A packet that is sent before kube-proxy has its rules gets no answer at all.
	shortWait = 2 * time.Second
	// For a host that is far away or busy.
	longWait = 6 * time.Second
)

// askTwice asks again, for longer, before it fails: a replica on a dead node stays in the Service for most of a minute.
func askTwice(ctx context.Context, host engine.Observer, c *spec.Cluster, at netip.Addr) error {
	if ask(ctx, host, c, at, shortWait) == nil {
		return nil
	}
	return ask(ctx, host, c, at, longWait)
}

func ask(ctx context.Context, host engine.Observer, c *spec.Cluster, at netip.Addr, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	server := netip.AddrPortFrom(at, 53).String()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) { return host.Dial(ctx, server) }}
	name := "kubernetes.default.svc." + c.DNS.Domain + "."
	addresses, err := resolver.LookupNetIP(ctx, "ip4", name)
	if err != nil {
		return fmt.Errorf("%s does not answer %s for %s", server, host.Name(), name)
	}
	if !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == c.API.ServiceIP }) {
		return fmt.Errorf("%s gives %v for %s, not %s", server, addresses, name, c.API.ServiceIP)
	}
	return nil
}
