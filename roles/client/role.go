// Package client gives the operator's machine a kubeconfig and kubectl.
package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
)

// Install writes what the inventory asks for into the artifacts directory.
func (Role) Install(g *graph.Builder) {
	if Of(g.Cluster).Kubeconfig {
		g.AddOnce("client/kubeconfig", copyKubeconfig(g)).Tags("client").AfterAll(graph.AccessGranted).AfterSettled(graph.PlaneConfigured)
	}
	if Of(g.Cluster).Kubectl {
		g.AddOnce("client/kubectl", copyKubectl(g)...).Tags("client").AfterAnyAPIServer().AfterSettled(graph.ToolsReady)
	}
}

// Renew writes the kubeconfig again, after the control planes.
func (Role) Renew(g *graph.Builder) {
	if Of(g.Cluster).Kubeconfig && g.Limit == nil {
		g.AddOnce("client/kubeconfig", copyKubeconfig(g)).AfterSettled(graph.DownPlaneRenewed, graph.PlaneRenewed)
	}
}

// Kubeconfig points at the load balancer, or else at the first control plane that is ready.
func Kubeconfig(ctx context.Context, g *graph.Builder) ([]byte, error) {
	planes := spec.Surveyed(g.Cluster.ControlPlanes())
	if len(planes) == 0 {
		return nil, errors.New("no control plane can be reached")
	}
	h := planes[0]
	for _, other := range planes {
		if g.API.Ready(ctx, other.Name, g.Cluster.Release) == nil {
			h = other
			break
		}
	}
	address := h.AccessIP.String()
	if Of(g.Cluster).UseSSHHost {
		address = cmp.Or(h.SSH.Address, h.Name)
	}
	server := net.JoinHostPort(address, strconv.Itoa(g.Cluster.API.Port))
	if _, port, err := net.SplitHostPort(g.Cluster.API.LoadBalancer); err == nil {
		// Its name may be known only to the hosts.
		server = g.Cluster.API.LoadBalancer
		if g.Cluster.API.LoadBalancerAddress.IsValid() {
			server = net.JoinHostPort(g.Cluster.API.LoadBalancerAddress.String(), port)
		}
	}
	return controlplane.For(g).OperatorConfig(ctx, g.Survey.Host(h.Name).Target, h, server)
}
