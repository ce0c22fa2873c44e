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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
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
	DNS *Settings
	upstreams
	Has      release.CoreDNS
	Replicas int
	// Budget is false where the pods have one already: the API refuses to evict a pod that has two.
	Budget                 bool
	Corefile, Mark, Digest string
}

// Manifest returns CoreDNS's objects for a cluster that has none.
func Manifest(c *spec.Cluster) []byte { return manifest(c, upstreamsOf(c, nil), true) }

func manifest(c *spec.Cluster, u upstreams, budget bool) []byte {
	d := data{
		Cluster: c, DNS: Of(c), upstreams: u, Has: release.CoreDNSTraits(c.Release.CoreDNS),
		Replicas: min(Of(c).Replicas, len(c.Nodes())), Budget: budget, Mark: layout.InputsMark,
	}
	d.Corefile = string(renderCorefile(d))
	d.Digest = layout.Digest(d.Corefile)
	return renderManifest(d)
}

// Install returns the steps that keep CoreDNS's objects in the cluster.
func Install(c *spec.Cluster, api *kube.API) []engine.Step {
	return []engine.Step{engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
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
		return api.EditedObjects(manifest(c, upstreamsOf(c, live.Spec.Template.Spec.Volumes), budget), keep(c, keptResources)).Plan(ctx, host)
	})}
}

// RolledOut returns the step that waits until no pod is left from older settings.
func RolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	return api.DeploymentRolledOut("coredns", Of(c).App, spec.RolloutTimeout(c))
}

// Answers returns the step that waits until the cluster's DNS answers a host. That takes
// CoreDNS, the host's kube-proxy and the pod network between them.
func Answers(c *spec.Cluster, api *kube.API, proxy *kube.Pods) engine.Step {
	return answers(c, &kube.Pods{API: api, App: Of(c).App, Needs: proxy}, "the cluster's DNS", c.DNS.ServiceIP)
}

func answers(c *spec.Cluster, pods *kube.Pods, what string, server netip.Addr) engine.Step {
	return pods.Until(what, c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		if err := ask(ctx, host, c, server, shortWait); err != nil {
			return cmp.Or(pods.Check(ctx), err)
		}
		return nil
	})
}

// IfAnswered holds back, with a warning, a step that points what at a server which does not answer the host now.
func IfAnswered(c *spec.Cluster, server netip.Addr, what string, step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		if err != nil || len(changes) == 0 || askTwice(ctx, host, c, server) == nil {
			return changes, err
		}
		engine.Warn(ctx, fmt.Sprintf("%s does not answer here, so %s does not ask it yet; run `spray cluster` once it does", server, what))
		return nil, nil
	})
}

// Ask looks the API's own Service up from a host, over TCP, which is what SSH carries.
func Ask(ctx context.Context, host engine.Observer, c *spec.Cluster) error {
	return askTwice(ctx, host, c, c.DNS.ServiceIP)
}

const (
	// A packet that is sent before kube-proxy has its rules gets no answer at all.
	shortWait = 2 * time.Second
	// For a host that is far away or busy.
	longWait = 6 * time.Second
)

// askTwice is for a verdict: a replica on a dead node stays in the Service for most of a minute.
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
