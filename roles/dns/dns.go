// Package dns runs CoreDNS.
package dns

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
)

const app = "kube-dns"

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
	Has                    release.CoreDNS
	Replicas               int
	Corefile, Mark, Digest string
}

// Manifest returns CoreDNS's objects.
func Manifest(c *spec.Cluster) []byte {
	d := data{Cluster: c, Has: release.CoreDNSTraits(c.Release.CoreDNS), Replicas: min(c.DNS.Replicas, len(c.Nodes())), Mark: cluster.InputsMark}
	d.Corefile = string(renderCorefile(d))
	d.Digest = cluster.Digest(d.Corefile)
	return renderManifest(d)
}

// Install returns the steps that keep those objects in the cluster.
func Install(c *spec.Cluster, api *cluster.API) []engine.Step {
	return []engine.Step{api.Objects(Manifest(c))}
}

// RolledOut returns the step that waits until no pod is left from older settings.
func RolledOut(c *spec.Cluster, api *cluster.API) engine.Step {
	return api.DeploymentRolledOut("coredns", app, cluster.RolloutTimeout(c))
}

// Answers returns the step that waits until the cluster's DNS answers a host. That takes
// CoreDNS, the host's kube-proxy and the pod network between them.
func Answers(c *spec.Cluster, api *cluster.API) engine.Step {
	pods := &cluster.Pods{API: api, App: app}
	return pods.Until("the cluster's DNS", c.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		if err := Ask(ctx, host, c); err != nil {
			return cmp.Or(pods.Check(ctx), err)
		}
		return nil
	})
}

// Ask looks the API's own Service up from a host, over TCP, which is what SSH carries.
func Ask(ctx context.Context, host engine.Observer, c *spec.Cluster) error {
	// Short, because a packet that is sent before kube-proxy has its rules gets no answer at all.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	server := netip.AddrPortFrom(c.DNS.ServiceIP, 53).String()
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
