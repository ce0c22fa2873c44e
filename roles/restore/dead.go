package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
)

// RequireDead fails unless every member and API server is on a host that can be stopped, or
// on one that is declared dead and that no other host can find. No flag passes it.
func (a *Attempt) RequireDead(ctx context.Context) error {
	var problems []error
	known, absent := map[string]bool{}, map[string][]string{}
	undeclared := func(name, why string) {
		problems = append(problems, fmt.Errorf("%s %s, and may still run etcd or an API server, which would make two clusters; "+
			"bring it back, or power it off and add --dead %[1]s", name, why))
	}
	for _, m := range a.Source.Machines() {
		known[m.Name] = true
		switch h, dead := a.Survey.Host(m.Name), slices.Contains(a.Dead, m.Name); {
		case dead && h.Reachable():
			return spec.Usage(fmt.Errorf("%s answers, so it is not dead; leave it out of --dead", m.Name))
		case h.Reachable() || !m.IsCore():
		case dead:
			absent[m.Name] = a.addressesOf(m)
		default:
			undeclared(m.Name, fmt.Sprintf("cannot be reached (%v)", h.WhyUnreachable()))
		}
	}
	for _, s := range a.Strays() {
		known[s.Name] = true
		switch {
		case s.Member == nil && !s.ControlPlane, a.isReachable(s.Address):
		case slices.Contains(a.Dead, s.Name):
			absent[s.Name] = []string{s.Address.String()}
		default:
			undeclared(s.Name, "is part of the cluster, but not of the inventory")
		}
	}
	for _, name := range a.Dead {
		if !known[name] && (a.Earlier == nil || !slices.Contains(a.Earlier.Dead, name)) {
			return spec.Usage(fmt.Errorf("--dead names %s, which is neither in the inventory nor known to the cluster", name))
		}
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	return a.requireSilent(ctx, absent)
}

// isReachable reports whether the address is that of a control plane or etcd host that answers.
func (a *Attempt) isReachable(address netip.Addr) bool {
	return len(a.Survey.Reachable(func(h *survey.Host) bool { return h.IsCore() && h.HasAddress(address) })) > 0
}

// addressesOf returns where the other hosts may find a machine that could not be surveyed.
func (a *Attempt) addressesOf(m spec.Machine) (addresses []string) {
	login := cmp.Or(m.SSH.Address, m.Name)
	parsed, err := netip.ParseAddr(login)
	candidates := []netip.Addr{parsed}
	if member := a.MemberOf(m); member != nil {
		candidates = append(candidates, member.Address())
	}
	if node := a.Live.Nodes[m.NodeName]; node != nil {
		candidates = append(candidates, kube.NodeAddress(node))
	}
	if declared, err := a.Declared(); err == nil {
		candidates = append(candidates, declared.Host(m.Name).AccessIP)
	}
	for _, ip := range candidates {
		if ip.IsValid() && !ip.IsLoopback() && !a.isReachable(ip) && !slices.Contains(addresses, ip.String()) {
			addresses = append(addresses, ip.String())
		}
	}
	if len(addresses) == 0 && err != nil && login != "localhost" {
		return []string{login}
	}
	return addresses
}

// requireSilent fails if an absent host accepts a connection from a control plane, an etcd host or one of a few workers.
func (a *Attempt) requireSilent(ctx context.Context, absent map[string][]string) error {
	const workers, patience = 3, 3 * time.Second
	from := a.Survey.Reachable(func(h *survey.Host) bool { return !h.IsCore() })
	from = append(from[:min(len(from), workers)], a.Survey.Reachable(func(h *survey.Host) bool { return h.IsCore() })...)
	ports := []int{layout.EtcdPeerPort, layout.EtcdClientPort}
	if port := a.Record.Settings.APIPort; port != 0 {
		ports = append(ports, port)
	} else if declared, err := a.Declared(); err == nil {
		ports = append(ports, declared.API.Port)
	}
	dialCtx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var g errgroup.Group
	for name, addresses := range absent {
		for _, address := range addresses {
			for _, port := range ports {
				for _, h := range from {
					g.Go(func() error {
						endpoint := net.JoinHostPort(address, strconv.Itoa(port))
						conn, err := h.Target.Dial(dialCtx, endpoint)
						if err != nil {
							return nil
						}
						_ = conn.Close() // nothing was sent
						return fmt.Errorf("%s is not dead: %s reaches it at %s, and going on would make two clusters; fix its SSH, or power it off", name, h.Name, endpoint)
					})
				}
			}
		}
	}
	return cmp.Or(g.Wait(), ctx.Err())
}

// MoveOffDead returns the node that moves the pods of CoreDNS and the add-ons off the dead hosts. Kubernetes would take six minutes over that.
func (a *Attempt) MoveOffDead(g *graph.Builder) []engine.Node {
	own := func(ctx context.Context, d *appsv1.Deployment) (bool, error) {
		if d.Namespace == metav1.NamespaceSystem && d.Name == "coredns" {
			return true, nil
		}
		return addons.For(g).Owns(ctx, d)
	}
	var marks, moves []engine.Step
	for _, name := range a.Dead {
		if known := a.Machines(func(m spec.Machine) bool { return m.Name == name }); len(known) > 0 {
			name = known[0].NodeName
		}
		marks, moves = append(marks, g.API.DeclareDead(name)), append(moves, g.API.MoveDeployments(name, own))
	}
	// All marks come first, or a pod could move from one dead node to the next.
	return []engine.Node{{Name: nodeDead, Steps: append(marks, moves...)}}
}
