package recovery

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
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
)

// requireDead fails unless every member and API server is on a host that can be stopped, or
// on one that is declared dead and that no other host can find. No flag passes it.
func (v *recovery) requireDead(ctx context.Context) error {
	var problems []error
	known, absent := map[string]bool{}, map[string][]string{}
	undeclared := func(name, why string) {
		problems = append(problems, fmt.Errorf("%s %s, and may still run etcd or an API server, which would make two clusters; "+
			"bring it back, or power it off and add --dead %[1]s", name, why))
	}
	for _, m := range v.Source.Machines() {
		known[m.Name] = true
		switch h, dead := v.Survey.Host(m.Name), slices.Contains(v.dead, m.Name); {
		case dead && h.Reachable():
			return spec.Usage(fmt.Errorf("%s answers, so it is not dead; leave it out of --dead", m.Name))
		case h.Reachable() || !m.IsCore():
		case dead:
			absent[m.Name] = v.addressesOf(m)
		default:
			undeclared(m.Name, fmt.Sprintf("cannot be reached (%v)", h.WhyUnreachable()))
		}
	}
	for _, s := range v.Strays() {
		known[s.Name] = true
		switch {
		case s.Member == nil && !s.ControlPlane, v.isReachable(s.Address):
		case slices.Contains(v.dead, s.Name):
			absent[s.Name] = []string{s.Address.String()}
		default:
			undeclared(s.Name, "is part of the cluster, but not of the inventory")
		}
	}
	for _, name := range v.dead {
		if !known[name] && (v.earlier == nil || !slices.Contains(v.earlier.Dead, name)) {
			return spec.Usage(fmt.Errorf("--dead names %s, which is neither in the inventory nor known to the cluster", name))
		}
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	return v.requireSilent(ctx, absent)
}

// moveOffDead moves the pods of CoreDNS and the add-ons off the dead hosts now. Kubernetes would take six minutes over that.
func (v *recovery) moveOffDead(ctx context.Context, c *spec.Cluster) error {
	if len(v.dead) == 0 {
		return nil
	}
	g, err := v.NewGraph(c)
	if err != nil {
		return err
	}
	own := func(ctx context.Context, d *appsv1.Deployment) (bool, error) {
		if d.Namespace == metav1.NamespaceSystem && d.Name == "coredns" {
			return true, nil
		}
		return addons.For(g).Owns(ctx, d)
	}
	var marks, moves []engine.Step
	for _, name := range v.dead {
		if known := v.Machines(func(m spec.Machine) bool { return m.Name == name }); len(known) > 0 {
			name = known[0].NodeName
		}
		marks, moves = append(marks, g.API.DeclareDead(name)), append(moves, g.API.MoveDeployments(name, own))
	}
	// All marks come first, or a pod could move from one dead node to the next.
	return v.Execute(ctx, []engine.Node{{Name: nodeDead, Steps: append(marks, moves...)}}, v.Options())
}

// isReachable reports whether the address is that of a control plane or etcd host that answers.
func (v *recovery) isReachable(address netip.Addr) bool {
	return len(v.Survey.Reachable(func(h *survey.Host) bool { return h.IsCore() && h.HasAddress(address) })) > 0
}

// addressesOf returns where the other hosts may find a machine that could not be surveyed.
func (v *recovery) addressesOf(m spec.Machine) (addresses []string) {
	login := cmp.Or(m.SSH.Address, m.Name)
	parsed, err := netip.ParseAddr(login)
	candidates := []netip.Addr{parsed}
	if member := v.MemberOf(m); member != nil {
		candidates = append(candidates, member.Address())
	}
	if node := v.Live.Nodes[m.NodeName]; node != nil {
		candidates = append(candidates, kube.NodeAddress(node))
	}
	if declared, err := v.Declared(); err == nil {
		candidates = append(candidates, declared.Host(m.Name).AccessIP)
	}
	for _, a := range candidates {
		if a.IsValid() && !a.IsLoopback() && !v.isReachable(a) && !slices.Contains(addresses, a.String()) {
			addresses = append(addresses, a.String())
		}
	}
	if len(addresses) == 0 && err != nil && login != "localhost" {
		return []string{login}
	}
	return addresses
}

// requireSilent fails if an absent host accepts a connection from a control plane, an etcd host or one of a few workers.
func (v *recovery) requireSilent(ctx context.Context, absent map[string][]string) error {
	const workers, patience = 3, 3 * time.Second
	from := v.Survey.Reachable(func(h *survey.Host) bool { return !h.IsCore() })
	from = append(from[:min(len(from), workers)], v.Survey.Reachable(func(h *survey.Host) bool { return h.IsCore() })...)
	ports := []int{layout.EtcdPeerPort, layout.EtcdClientPort}
	if port := v.record.Settings.APIPort; port != 0 {
		ports = append(ports, port)
	} else if declared, err := v.Declared(); err == nil {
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
