// Package dns runs CoreDNS and its cache on each node, and points the hosts' resolvers at them.
package dns

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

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
	addresses, err := resolver.LookupNetIP(ctx, vars.If(c.API.ServiceIP.Is6(), "ip6", "ip4"), name)
	if err != nil {
		return fmt.Errorf("%s does not answer %s for %s", server, host.Name(), name)
	}
	if !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == c.API.ServiceIP }) {
		return fmt.Errorf("%s gives %v for %s, not %s", server, addresses, name, c.API.ServiceIP)
	}
	return nil
}
